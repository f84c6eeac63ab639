//! Attaches and detaches, as one update of a VM. It names only the disks that change, so it cannot undo
//! another writer's work.

use hawser_provider::{Call, Change, Device, DiskId, Error, ErrorClass, MachineId, Reply, Scope, Volume};

use super::{Arm, actions, disk_record::DiskRecord, missing, sdk::Attach, vm_record::VmRecord};
use crate::{
    ids::VmPath,
    manager::errors::{NOT_ATTACHED, mentions},
    plan::{self, tags::WRITE_ACCELERATOR},
};

impl Arm {
    pub(super) async fn update_vm(
        &self,
        call: Call<'_>,
        machine: &MachineId,
        changes: &[Change],
    ) -> Result<Reply, Error> {
        let path = VmPath::parse(machine.as_str())?;
        let vm: VmRecord = self.get(call, machine.as_str()).await?.ok_or_else(|| missing(machine))?;
        let (mut wanted, mut detach) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Attach { disk, volume, device } => {
                    let lun = free_lun(&vm, disk, device.as_ref()).map_err(|error| blame(error, disk))?;
                    wanted.push((disk, volume, lun));
                }
                Change::Detach { disk } => detach.extend(to_detach(&vm, disk)?),
            }
        }
        if wanted.is_empty() && detach.is_empty() {
            return Ok(Reply::AlreadySo);
        }

        let ids: Vec<_> = wanted.iter().map(|(disk, ..)| disk.as_str()).collect();
        let records = self.read(call, &ids, |disk: DiskRecord| disk).await;
        let mut attach = Vec::new();
        for ((disk, volume, lun), record) in wanted.into_iter().zip(records) {
            let entry = record
                .known()
                .and_then(|record| entry_for(&record.ok_or_else(|| missing(disk))?, volume, lun, &vm));
            attach.push(entry.map_err(|error| blame(error, disk))?);
        }

        let call = call.on(machine.as_str(), actions::UPDATES_OF_A_VM);
        let request = self.sdk.attach_detach(&path, attach, detach);
        let reply = self.change(call, &actions::ATTACH_DETACH, Some(machine), request).await;
        reply.or_else(|error| match (changes, culprit(&error, changes)) {
            // The disk left after the VM was read.
            ([Change::Detach { .. }], _)
                if error.class == ErrorClass::Conflict && error.cause.contains(NOT_ATTACHED) =>
            {
                Ok(Reply::AlreadySo)
            }
            (_, Some(disk)) => Err(blame(error, disk)),
            (_, None) => Err(error),
        })
    }
}

/// The disk's ID as the VM spells it, if the VM lists it.
fn to_detach(vm: &VmRecord, disk: &DiskId) -> Result<Option<String>, Error> {
    let Some(entry) = vm.listed(disk) else { return Ok(None) };
    // Asking again would preempt the detach that is running.
    if entry.to_be_detached == Some(true) && vm.is("Updating") {
        return Err(blame(
            Error::new(ErrorClass::Conflict, format!("{disk} is already being detached")),
            disk,
        ));
    }
    Ok(entry.id().map(Into::into))
}

fn free_lun(vm: &VmRecord, disk: &DiskId, device: Option<&Device>) -> Result<i32, Error> {
    if let Some(entry) = vm.listed(disk) {
        return Err(Error::new(
            ErrorClass::Conflict,
            format!("the VM already lists {disk} at LUN {}", entry.lun),
        ));
    }
    let lun = device.and_then(|device| device.as_str().parse().ok());
    let lun = lun.ok_or_else(|| Error::invalid(format!("no LUN was chosen for {disk}")))?;
    match vm.data_disks().iter().find(|entry| entry.lun == lun) {
        Some(other) => {
            Err(Error::new(ErrorClass::DeviceTaken, format!("LUN {lun} is taken by {:?}", other.name())))
        }
        None => Ok(lun),
    }
}

fn entry_for(disk: &DiskRecord, volume: &Volume, lun: i32, vm: &VmRecord) -> Result<Attach, Error> {
    // Azure could accept this, fail it later, and leave the whole VM failed.
    let holders = disk.holders();
    if holders.len() >= disk.max_shares().try_into().unwrap_or(1).max(1) {
        let holders: Vec<_> = holders.iter().map(MachineId::as_str).collect();
        let cause = format!("{} is already attached to {}", disk.disk_id(), holders.join(", "));
        return Err(Error::new(ErrorClass::Conflict, cause));
    }
    let caching = plan::caching(&volume.attributes)?.unwrap_or("ReadOnly");
    Ok(Attach {
        disk: disk.id.clone(),
        lun,
        caching: if disk.sku().can_cache(disk.gib(), disk.max_shares()) { caching } else { "None" },
        encryption_set: disk.encryption_set().or(vm.os_encryption_set()).map(Into::into),
        write_accelerator: disk.tag(WRITE_ACCELERATOR).is_some_and(|on| on.eq_ignore_ascii_case("true")),
    })
}

/// The one disk that an error names, by its name or by its LUN.
fn culprit<'a>(error: &Error, changes: &'a [Change]) -> Option<&'a DiskId> {
    let mut named = changes.iter().filter(|change| match change {
        Change::Attach { device: Some(lun), .. } if error.class == ErrorClass::DeviceTaken => {
            mentions(&error.cause, lun.as_str())
        }
        _ => change.disk().as_str().rsplit('/').next().is_some_and(|name| mentions(&error.cause, name)),
    });
    named.next().filter(|_| named.next().is_none()).map(Change::disk)
}

/// A throttle or an outage is no disk's fault.
fn blame(error: Error, disk: &DiskId) -> Error {
    match error.class {
        ErrorClass::Throttled | ErrorClass::Unavailable => error,
        _ => error.only(Scope::Disk(disk.clone())),
    }
}
