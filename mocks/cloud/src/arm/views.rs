//! The true state, whatever a read through the API would show.

use super::model::{Disk, Snapshot, Vm};
use super::{Arm, Config};

impl Arm {
    pub fn config(&self) -> Config {
        self.lock().world.config.clone()
    }

    /// The ID that a disk of this name has, or would have, in the configured group.
    pub fn disk_id(&self, name: &str) -> String {
        let config = &self.lock().world.config;
        config.resource_id(&config.resource_group, &format!("disks/{name}"))
    }

    /// The same for a snapshot.
    pub fn snapshot_id(&self, name: &str) -> String {
        let config = &self.lock().world.config;
        config.resource_id(&config.resource_group, &format!("snapshots/{name}"))
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.lock().world.snapshots.iter().cloned().collect()
    }

    /// In the order of IDs.
    pub fn disks(&self) -> Vec<Disk> {
        self.lock().world.disks.iter().cloned().collect()
    }

    pub fn disk(&self, id: &str) -> Option<Disk> {
        self.lock().world.disk(id).ok().cloned()
    }

    pub fn vms(&self) -> Vec<Vm> {
        self.lock().world.vms.iter().cloned().collect()
    }

    pub fn vm(&self, id: &str) -> Option<Vm> {
        self.lock().world.vm(id).ok().cloned()
    }
}
