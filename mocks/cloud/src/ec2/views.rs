//! The true state, whatever a read through the API would show.

use super::Ec2;
use super::model::{Attachment, Instance, Volume};

impl Ec2 {
    /// Every volume but the root disks, in the order of IDs.
    pub fn volumes(&self) -> Vec<Volume> {
        self.lock().world.volumes.iter().filter(|volume| !volume.root).cloned().collect()
    }

    pub fn volume(&self, id: &str) -> Option<Volume> {
        self.lock().world.volumes.get(id).cloned()
    }

    pub fn instances(&self) -> Vec<Instance> {
        self.lock().world.instances.iter().cloned().collect()
    }

    pub fn instance(&self, id: &str) -> Option<Instance> {
        self.lock().world.instances.get(id).cloned()
    }

    /// An instance's block device mappings, the root disk included, oldest first.
    pub fn attachments(&self, instance_id: &str) -> Vec<Attachment> {
        self.lock().world.mappings(instance_id).into_iter().cloned().collect()
    }
}
