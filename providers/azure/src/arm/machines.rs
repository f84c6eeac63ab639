//! What a VM holds.
//!
//! A VM lists a disk from the moment that an attach is accepted, and still lists it if the attach fails. A VM
//! also fails for reasons that leave its disks working, so its own state never condemns one.

use hawser_provider::{
    Attachment, AttachmentState, Call, Device, DiskId, Error, ErrorClass, Machine, MachineId, Presence,
};

use super::{
    Arm,
    disk_record::DiskRecord,
    vm_record::{DataDisk, InstanceView, VmRecord},
};
use crate::{manager::mentions, slots};

impl Arm {
    pub(super) async fn machine(
        &self,
        call: Call<'_>,
        id: &MachineId,
        vm: Option<VmRecord>,
    ) -> Result<Option<Machine>, Error> {
        let vm = match vm {
            // A list leaves out the state of each disk.
            Some(vm) if needs_view(&vm) => self.get(call, id.as_str()).await?,
            vm => vm,
        };
        let Some(vm) = vm else { return Ok(None) };

        let states: Vec<_> = vm.data_disks().iter().map(|entry| state_on(&vm, entry)).collect();
        let entries = || vm.data_disks().iter().zip(&states);
        let doubtful = entries().filter(|(_, state)| state.is_none());
        let doubtful: Vec<_> = doubtful.map(|(entry, _)| disk_id(id, entry)).collect();
        let doubtful: Vec<_> = doubtful.iter().map(DiskId::as_str).collect();
        let mut holders = self.read(call, &doubtful, |disk: DiskRecord| disk.holders()).await.into_iter();

        let mut attachments = Vec::new();
        for (entry, state) in entries() {
            let state = match state {
                Some(state) => *state,
                None => match holders.next().map(Presence::known) {
                    Some(Ok(Some(holders))) if holders.contains(id) => AttachmentState::Attached,
                    // The disk's own record says that this VM does not have it.
                    Some(Ok(_)) => AttachmentState::Failed,
                    Some(Err(error)) if error.class != ErrorClass::Denied => return Err(error),
                    // Another owner's disk, which must not stop the VM's others from being served.
                    _ => AttachmentState::Attaching,
                },
            };
            let device = Some(Device::new(entry.lun.to_string()));
            attachments.push(Attachment {
                disk: disk_id(id, entry),
                machine: id.clone(),
                device,
                state,
                read_only: false,
            });
        }
        Ok(Some(Machine {
            id: id.clone(),
            uid: vm.properties.vm_id.as_deref().map(str::to_lowercase),
            kind: vm.size().into(),
            slots: Some(slots::of(vm.size())),
            attachments,
        }))
    }
}

fn needs_view(vm: &VmRecord) -> bool {
    (vm.is("Failed") || vm.is("Updating"))
        && vm.properties.instance_view.is_none()
        && !vm.data_disks().is_empty()
}

/// A disk in a storage account has no resource ID, but takes a slot and a LUN like any other.
fn disk_id(machine: &MachineId, entry: &DataDisk) -> DiskId {
    DiskId::new(entry.id().map_or_else(|| format!("{machine}/luns/{}", entry.lun), str::to_lowercase))
}

/// `None` where the VM has failed and does not say how this disk fared.
fn state_on(vm: &VmRecord, entry: &DataDisk) -> Option<AttachmentState> {
    if entry.to_be_detached == Some(true) {
        return Some(AttachmentState::Detaching);
    }
    let view = vm.properties.instance_view.as_ref();
    let own = view.into_iter().flat_map(|view| view.disks.iter().flatten()).find_map(|disk| {
        disk.name.as_ref().filter(|name| name.eq_ignore_ascii_case(entry.name())).and(provisioning(disk))
    });
    let blames_the_attach =
        |(state, message): (String, &str)| state.contains("attach") && mentions(message, entry.name());
    match own.as_ref().map(|(state, _)| state.as_str()) {
        Some("succeeded") => Some(AttachmentState::Attached),
        _ if vm.is("Updating") && view.is_some_and(|view| view.disks.is_some()) => {
            Some(AttachmentState::Attaching)
        }
        _ if !vm.is("Failed") || entry.id().is_none() => Some(AttachmentState::Attached),
        Some(state) if state.starts_with("failed") => Some(AttachmentState::Failed),
        _ if view.and_then(provisioning).is_some_and(blames_the_attach) => Some(AttachmentState::Failed),
        _ => None,
    }
}

fn provisioning(view: &InstanceView) -> Option<(String, &str)> {
    view.status("provisioningstate/")
}
