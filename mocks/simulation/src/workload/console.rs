//! What people do to disks in the cloud's console.

use std::time::Duration;

use hawser_provider::{DiskId, DiskState, MachineId, Power};
use tokio::time::Instant;

use super::{Workload, bound_volume};
use crate::world::State;

impl Workload {
    pub(super) fn attach_by_hand(&mut self, state: &mut State) -> Option<String> {
        let (_, id) = bound_volume(state)?;
        let State { cloud, dice, checker, .. } = state;
        let disk = cloud.truth().disks.get(&id).filter(|disk| disk.state == DiskState::Usable)?;
        if !disk.holders.is_empty() && !cloud.permissive {
            return None;
        }
        let machines = cloud.truth().machines.iter();
        let fitting = machines.filter(|(id, machine)| machine.zone == disk.zone && disk.holder(id).is_none());
        let machine = dice.pick(fitting)?.0.clone();
        // Had the disk been there before, the controller might already have seen it unused and be taking it.
        let is_node = checker.machines.values().any(|node| *node == machine);
        let runs = cloud.truth().power(&machine) == Some(Power::Running);
        let mounts = is_node && runs && !cloud.has_ever_held(&id, &machine) && dice.chance(0.5);
        if mounts {
            checker.mounted_by_hand.insert((id.clone(), machine.clone()));
        }
        attach(&id, &machine, state);
        Some(format!("attaches {id} to {machine}{}", if mounts { " and mounts it" } else { "" }))
    }

    pub(super) fn detach_by_hand(&mut self, state: &mut State) -> Option<String> {
        let held = state.cloud.truth().disks.iter().filter(|(_, disk)| !disk.holders.is_empty());
        let disk = state.dice.pick(held)?.0.clone();
        take_away(&disk, state);
        Some(format!("detaches {disk}"))
    }

    pub(super) fn delete_by_hand(&mut self, state: &mut State) -> Option<String> {
        let (_, disk) = bound_volume(state)?;
        state.checker.deleted_by_hand.insert(disk.clone());
        state.cloud.delete_by_hand(&disk);
        Some(format!("detaches and deletes {disk}"))
    }
}

pub(super) fn attach(disk: &DiskId, machine: &MachineId, state: &mut State) {
    // For one read lag after a detach, a disk that is put back looks just like a stale read.
    let is_back = state.cloud.has_ever_held(disk, machine);
    let doubt = if is_back { state.cloud.flavour.policy().read_lag } else { Duration::ZERO };
    let plain_from = Instant::now() + state.weather.staleness + doubt;
    state.checker.plain_from.insert((disk.clone(), machine.clone()), plain_from);
    state.cloud.attach_by_hand(disk, machine);
}

pub(super) fn take_away(disk: &DiskId, state: &mut State) {
    state.checker.disturbed.extend(state.cluster.attachments_of(disk).map(|one| one.uid.clone()));
    state.cloud.detach_by_hand(disk);
}
