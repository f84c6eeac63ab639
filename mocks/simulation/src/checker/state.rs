//! What must hold between the cluster and the cloud at every moment.

use hawser_provider::{AttachmentState, DiskId, DiskState};

use super::{Checker, Rule, Verdict, Violation, require};
use crate::{
    cloud::{DiskRecord, Truth},
    cluster::{Attachment, Cluster, Volume},
};

impl Checker {
    pub(super) fn agreement(&self, cluster: &Cluster, cloud: &Truth) -> Verdict {
        cloud.disks.iter().try_for_each(|(id, disk)| self.disk(id, disk, cluster, cloud))?;
        cluster.volumes.iter().try_for_each(|(name, volume)| self.volume(name, volume, cluster, cloud))?;
        for (name, claim) in &cluster.claims {
            let offered = cluster.volumes.get(&claim.volume).map_or(claim.capacity, |volume| volume.capacity);
            require!(claim.capacity <= offered, Untruth, "claim {name} has {} of {offered}", claim.capacity);
        }
        let mut live = cluster.attachments.values().filter(|one| one.is_live());
        live.try_for_each(|one| self.live(one, cluster, cloud))
    }

    fn disk(&self, id: &DiskId, disk: &DiskRecord, cluster: &Cluster, cloud: &Truth) -> Verdict {
        let is_claimed = cluster.claims.values().any(|claim| claim.guarded && claim.disk_name == disk.name);
        let is_named = cluster.volumes_of(id).next().is_some() || self.kept.contains(id);
        require!(
            is_claimed || is_named || disk.state == DiskState::Deleting,
            Leak,
            "nothing answers for disk {id}"
        );

        let is_sound = |disk: &DiskRecord| matches!(disk.state, DiskState::Creating | DiskState::Usable);
        let twins = cloud.disks.values().filter(|other| other.name == disk.name && is_sound(other));
        require!(twins.count() <= 1, Duplicate, "{} has two disks", disk.name);

        let ours = || disk.holders.iter().filter(|holder| !holder.by_hand);
        for holder in ours() {
            let is_recorded =
                cluster.attachments_of(id).any(|one| one.recorded.as_ref() == Some(&holder.machine));
            require!(is_recorded, Leak, "no attachment answers for disk {id} on {}", holder.machine);
        }
        let writers = ours().filter(|holder| holder.state != AttachmentState::Failed);
        require!(writers.count() <= 1, TwoWriters, "disk {id} is on two machines");
        Ok(())
    }

    fn volume(&self, name: &str, volume: &Volume, cluster: &Cluster, cloud: &Truth) -> Verdict {
        // A write that lands late can bring a volume back after its claim has gone. Nothing can bind it.
        let is_spent = || {
            !volume.retained
                && cluster.claims.values().all(|claim| claim.disk_name != name && claim.volume != name)
        };
        let disk = cloud.disks.get(&volume.disk);
        let is_so = disk.is_some_and(|disk| {
            disk.state == DiskState::Usable && disk.size >= volume.capacity && disk.zone == volume.zone
        });
        require!(
            is_so || self.deleted_by_hand.contains(&volume.disk) || is_spent(),
            Untruth,
            "{name} offers {} in {:?} of {disk:?}",
            volume.capacity,
            volume.zone
        );
        Ok(())
    }

    fn live(&self, attachment: &Attachment, cluster: &Cluster, cloud: &Truth) -> Verdict {
        let (Some(id), node) = (&attachment.disk, &attachment.node) else { return Ok(()) };
        let rivals = cluster.attachments_of(id).filter(|other| other.is_live() && other.node != *node);
        require!(rivals.count() == 0, TwoWriters, "disk {id} is reported attached to two nodes");
        if self.deleted_by_hand.contains(id) {
            return Ok(());
        }
        let (disk, machine) = (cloud.disks.get(id), self.machines.get(node).or(attachment.recorded.as_ref()));
        let is_so = machine.is_some_and(|machine| attachment.is_in_place(machine, cloud));
        require!(
            is_so || self.disturbed.contains(&attachment.uid),
            Untruth,
            "a pod is promised disk {id} on {node} as {}, but it is {disk:?}",
            attachment.device
        );
        require!(
            disk.is_some_and(|disk| disk.size >= attachment.size),
            Untruth,
            "disk {id} is published too large"
        );
        Ok(())
    }
}
