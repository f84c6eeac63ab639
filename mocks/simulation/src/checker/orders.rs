//! What must hold of each change that the controller sends to the cloud.

use hawser_provider::{Change, DiskId, MachineId, Size};

use super::{Checker, Rule, Verdict, Violation, classes, copies, require, snapshots, tags};
use crate::{
    cloud::{Blueprint, Order, Original, Truth},
    cluster::{Attachment, Cluster},
};

pub(super) fn recorded(order: &Order, cluster: &Cluster) -> Verdict {
    match order {
        Order::Create(blueprint @ Blueprint { name, zone, size, attempt, tier, .. }) => {
            let claim = cluster.claims.values().find(|claim| claim.guarded && claim.disk_name == *name);
            require!(claim.is_some(), Unrecorded, "no claim has the finalizer for {name}");
            let intent = Some((u64::from(*attempt), zone.clone()));
            let is_so = claim.is_some_and(|claim| {
                claim.intent == intent && claim.request == *size && claim.class == *tier
            });
            require!(is_so, Unrecorded, "{order} is not what {claim:?} records");
            claim.map_or(Ok(()), |claim| copies::source_is_protected(blueprint, claim, cluster))?;
        }
        Order::Resize(id, size) => growth_is_recorded(id, *size, cluster)?,
        Order::Modify { disk, tier, size } => {
            classes::change_is_recorded(disk, tier, cluster)?;
            size.map_or(Ok(()), |size| growth_is_recorded(disk, size, cluster))?;
        }
        Order::Take { name, disk, .. } => snapshots::take_is_recorded(name, disk, cluster)?,
        Order::Update(..) => {
            for (id, machine) in attaches(order) {
                let is_recorded =
                    cluster.attachments_of(id).any(|one| one.recorded.as_ref() == Some(machine));
                require!(is_recorded, Unrecorded, "no attachment records {id} on {machine}");
            }
        }
        Order::Tag(disk, changes) => tags::change_is_recorded(disk, changes, cluster)?,
        Order::Delete(_) | Order::DeleteSnapshot(_) => {}
    }
    Ok(())
}

fn growth_is_recorded(id: &DiskId, size: Size, cluster: &Cluster) -> Verdict {
    // The claim may have been deleted since it was read.
    for claim in cluster.claims_of(id) {
        let is_so = size <= claim.allocated.min(claim.request);
        require!(is_so, Unrecorded, "growing {id} to {size} is not what {claim:?} records");
    }
    Ok(())
}

impl Checker {
    /// A disk that was attached by hand before an attachment was made shows in every read for that attachment.
    pub(super) fn exclusive(&self, order: &Order, cluster: &Cluster, cloud: &Truth) -> Verdict {
        for (id, machine) in attaches(order) {
            let holders = cloud.disks.get(id).into_iter().flat_map(|disk| &disk.holders);
            for other in holders.filter(|held| held.by_hand && held.machine != *machine) {
                let plain_from = self.plain_from[&(id.clone(), other.machine.clone())];
                let may_not_know =
                    |one: &Attachment| one.recorded.as_ref() == Some(machine) && one.made <= plain_from;
                require!(
                    cluster.attachments_of(id).any(may_not_know),
                    TwoWriters,
                    "a second machine is sent disk {id}: {machine}, while {} has it",
                    other.machine
                );
            }
        }
        Ok(())
    }

    pub(super) fn harmless(&self, order: &Order, cluster: &Cluster, cloud: &Truth) -> Verdict {
        match order {
            Order::Delete(id) if cloud.disks.contains_key(id) => {
                require!(!self.kept.contains(id), WrongDelete, "disk {id} was to be kept");
                self.has_expired(id, cluster)?;
                require!(
                    cluster.attachments_of(id).next().is_none(),
                    WrongDelete,
                    "disk {id} has an attachment"
                );
                for (name, volume) in cluster.volumes_of(id) {
                    require!(
                        volume.released && !volume.retained,
                        WrongDelete,
                        "{name} still needs disk {id}"
                    );
                }
                copies::is_not_being_copied(&Original::Disk(id.clone()), cluster, cloud)?;
            }
            Order::DeleteSnapshot(id) => {
                snapshots::may_delete(id, cluster, cloud)?;
                copies::is_not_being_copied(&Original::Snapshot(id.clone()), cluster, cloud)?;
            }
            Order::Update(machine, changes) => {
                let detaches = changes.iter().filter(|change| matches!(change, Change::Detach { .. }));
                let is_held =
                    |id: &&DiskId| cloud.disks.get(*id).is_some_and(|disk| disk.holder(machine).is_some());
                for id in detaches.map(Change::disk).filter(is_held) {
                    self.forced_detach(id, machine)?;
                    let relies =
                        |one: &Attachment| one.is_live() && self.machines.get(&one.node) == Some(machine);
                    require!(
                        !cluster.attachments_of(id).any(relies),
                        WrongDetach,
                        "a pod uses disk {id} on {machine}"
                    );
                    require!(
                        !self.outsiders.contains(machine),
                        WrongDetach,
                        "an outside machine, {machine}, has disk {id}"
                    );
                    require!(
                        !self.mounted_by_hand.contains(&(id.clone(), machine.clone())),
                        WrongDetach,
                        "someone has mounted disk {id} on {machine}"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn attaches(order: &Order) -> Vec<(&DiskId, &MachineId)> {
    let Order::Update(machine, changes) = order else { return Vec::new() };
    let attaches = changes.iter().filter(|change| matches!(change, Change::Attach { .. }));
    attaches.map(|change| (change.disk(), machine)).collect()
}
