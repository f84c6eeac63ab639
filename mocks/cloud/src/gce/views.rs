//! The true state, whatever a read through the API would show.

use super::Gce;
use super::model::{Attachment, Disk, Instance, Operation, Snapshot};

impl Gce {
    /// Every disk but the boot disks, in the order of paths.
    pub fn disks(&self) -> Vec<Disk> {
        self.lock().world.disks.iter().filter(|disk| !disk.boot).cloned().collect()
    }

    pub fn disk(&self, path: &str) -> Option<Disk> {
        self.lock().world.disks.get(path).cloned()
    }

    /// Every snapshot and image, in the order of paths.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.lock().world.snapshots.iter().cloned().collect()
    }

    pub fn instances(&self) -> Vec<Instance> {
        self.lock().world.instances.iter().cloned().collect()
    }

    pub fn instance(&self, path: &str) -> Option<Instance> {
        self.lock().world.instances.get(path).cloned()
    }

    /// An instance's disks, the boot disk included, oldest first.
    pub fn attachments(&self, instance: &str) -> Vec<Attachment> {
        self.instance(instance).map(|instance| instance.disks).unwrap_or_default()
    }

    /// Every operation so far, oldest first.
    pub fn operations(&self) -> Vec<Operation> {
        self.lock().world.operations.all.clone()
    }
}
