//! Virtual machines and their disks.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hawser_provider::{Call, Device, Error, MachineId, Power, Presence, Size};
use tokio::time::Instant;

use super::{
    VCenter,
    methods::Service,
    properties::{Object, Query, Start},
    xml::{Element, Ref},
};
use crate::ids::{self, DiskPath};

/// Unlike `config`, the summary outlasts the connection to the VM's host.
const UUID: &str = "summary.config.uuid";
const DEVICES: &str = "config.hardware.device";
const HOST: &str = "runtime.host";
const POWER: &str = "runtime.powerState";
const CONNECTION: &str = "runtime.connectionState";
const WANTED: &[(&str, &[&str])] = &[("VirtualMachine", &[UUID, HOST, POWER, CONNECTION, DEVICES])];
const SCSI_BUSES: usize = 4;
const OTHER_CONTROLLERS: [&str; 3] =
    ["VirtualLsiLogicController", "VirtualLsiLogicSASController", "VirtualBusLogicController"];
const JUST_NOW: Duration = Duration::from_secs(5);

pub(super) struct Sighting {
    reference: Ref,
    host: Option<String>,
    at: Instant,
}

pub(crate) struct Vm {
    pub(crate) id: MachineId,
    pub(crate) reference: Ref,
    pub(crate) host: Option<String>,
    pub(crate) power: Power,
    pub(crate) disks: Vec<VirtualDisk>,
    /// How many SCSI buses have a paravirtual controller, or could. CNS uses no other kind.
    pub(crate) usable_buses: usize,
    /// Why its devices are not known.
    pub(crate) doubt: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct VirtualDisk {
    /// Only a first-class disk has one.
    pub(crate) id: Option<String>,
    pub(crate) path: Option<DiskPath>,
    pub(crate) wwn: Option<Device>,
    pub(crate) size: Size,
    pub(crate) is_paravirtual: bool,
}

impl Vm {
    fn new(object: Object) -> Option<Self> {
        let (id, devices) = (MachineId::new(ids::uuid(object.text(UUID)?)?), object.items(DEVICES));
        let of_kind = |kind: &'static str| devices.iter().filter(move |device| device.kind == kind);
        let paravirtual =
            BTreeSet::from_iter(of_kind("ParaVirtualSCSIController").filter_map(|bus| bus.text("key")));
        let disk = |device: &Element| VirtualDisk {
            id: device.text("vDiskId/id").and_then(ids::uuid),
            path: device.text("backing/fileName").and_then(DiskPath::parse),
            wwn: device.text("backing/uuid").and_then(ids::wwn).map(Device::new),
            size: Size::from_bytes(device.number("capacityInKB").unwrap_or(0).saturating_mul(1024)),
            is_paravirtual: device.text("controllerKey").is_some_and(|key| paravirtual.contains(key)),
        };
        let doubt = devices.is_empty().then(|| match &object.fault {
            Some(fault) => fault.error(&format!("reading VM {id}")),
            None => {
                Error::unavailable(format!("vCenter shows no devices for VM {id}, which may be inaccessible"))
            }
        });
        Some(Self {
            disks: of_kind("VirtualDisk").map(disk).collect(),
            usable_buses: SCSI_BUSES.saturating_sub(OTHER_CONTROLLERS.into_iter().flat_map(of_kind).count()),
            host: object.link(HOST).map(|host| host.id),
            power: power(object.text(CONNECTION), object.text(POWER)),
            reference: object.reference.clone(),
            id,
            doubt,
        })
    }
}

/// Unless the VM is connected, its power state is only the last that vCenter heard, or a default.
fn power(connection: Option<&str>, state: Option<&str>) -> Power {
    match state.filter(|_| connection == Some("connected")) {
        Some("poweredOn") => Power::Running,
        Some("poweredOff") => Power::Off,
        Some("suspended") => Power::Asleep,
        _ => Power::Uncertain,
    }
}

impl VCenter {
    pub(crate) async fn all_vms(&self, call: Call<'_>) -> Result<Vec<Vm>, Error> {
        self.read_vms(call, Start::Session(|login| &login.vms, "view")).await
    }

    /// Those that have a file on any of `datastores`.
    pub(crate) async fn vms_on(&self, call: Call<'_>, datastores: &[Ref]) -> Result<Vec<Vm>, Error> {
        self.read_vms(call, Start::Through(datastores, "vm")).await
    }

    async fn read_vms(&self, call: Call<'_>, from: Start<'_>) -> Result<Vec<Vm>, Error> {
        self.collect(call, Query { service: Service::Vim, wanted: WANTED, from }, Vm::new).await
    }

    /// One that has ceased to exist is left out. One that can no longer be read may still hold its disks.
    async fn read_again(
        &self,
        call: Call<'_>,
        seen: &BTreeMap<Ref, MachineId>,
    ) -> Result<BTreeMap<MachineId, Presence<Vm>>, Error> {
        let references = Vec::from_iter(seen.keys().cloned());
        let presence = |object: Object| {
            let id = seen.get(&object.reference)?.clone();
            let fault = object.fault.as_ref().map(|fault| fault.error(&format!("reading VM {id}")));
            let presence = match Vm::new(object) {
                Some(vm) if vm.id == id => self.sighted(vm),
                Some(_) => return None,
                None => {
                    Presence::Unknown(fault.unwrap_or_else(|| self.garbled(&format!("VM {id} has no UUID"))))
                }
            };
            Some((id, presence))
        };
        let query = Query { service: Service::Vim, wanted: WANTED, from: Start::These(&references) };
        Ok(self.collect(call, query, presence).await?.into_iter().collect())
    }

    pub(crate) fn has_seen(&self, id: &MachineId) -> bool {
        self.vms.lock().contains_key(id)
    }

    /// The VM's host, if it has just been read.
    pub(crate) fn host_of(&self, id: &MachineId) -> Option<String> {
        self.vms.lock().get(id).filter(|seen| seen.at.elapsed() < JUST_NOW)?.host.clone()
    }

    fn sighted(&self, vm: Vm) -> Presence<Vm> {
        let sighting =
            Sighting { reference: vm.reference.clone(), host: vm.host.clone(), at: Instant::now() };
        self.vms.lock().insert(vm.id.clone(), sighting);
        Presence::Present(vm)
    }

    /// Those of `ids` that are here. It takes one query while each is where it last was.
    pub(crate) async fn vms(
        &self,
        call: Call<'_>,
        ids: &[MachineId],
    ) -> Result<BTreeMap<MachineId, Presence<Vm>>, Error> {
        let hint = |id: &MachineId| Some((self.vms.lock().get(id)?.reference.clone(), id.clone()));
        let seen = BTreeMap::from_iter(ids.iter().filter_map(hint));
        let mut found = self.read_again(call, &seen).await?;
        let sought = BTreeSet::from_iter(ids.iter().filter(|id| !found.contains_key(*id)).cloned());
        if sought.is_empty() {
            return Ok(found);
        }
        self.vms.lock().retain(|id, _| !sought.contains(id));
        let candidates = self.vms_with_uuids(call, &sought).await?;
        for vm in self.read_vms(call, Start::These(&candidates)).await? {
            let id = vm.id.clone();
            let presence = if found.contains_key(&id) {
                self.vms.lock().remove(&id);
                let error =
                    Error::unavailable(format!("several VMs in vCenter {} have the UUID {id}", self.host()));
                Presence::Unknown(
                    error.advise("Give the copy a BIOS UUID of its own, or hide it from Hawser's user"),
                )
            } else {
                self.sighted(vm)
            };
            found.insert(id, presence);
        }
        Ok(found)
    }

    async fn vms_with_uuids(&self, call: Call<'_>, sought: &BTreeSet<MachineId>) -> Result<Vec<Ref>, Error> {
        let (wanted, from) = (&[("VirtualMachine", &[UUID][..])], Start::Session(|login| &login.vms, "view"));
        let keep = |vm: Object| match (vm.text(UUID).and_then(ids::uuid), &vm.fault) {
            (Some(uuid), _) => sought.contains(&MachineId::new(uuid)).then(|| Ok(vm.reference.clone())),
            // It might be the one. One that Hawser may not read is no node.
            (None, Some(fault)) if fault.kind() != "NoPermission" => Some(Err(fault.error("reading a VM"))),
            (None, _) => None,
        };
        let (found, doubts): (Vec<_>, Vec<_>) = self
            .collect(call, Query { service: Service::Vim, wanted, from }, keep)
            .await?
            .into_iter()
            .partition(Result::is_ok);
        let is_complete = found.len() >= sought.len();
        found.into_iter().chain(doubts.into_iter().filter(|_| !is_complete)).collect()
    }

    /// The names of a VM's own snapshots, less those that descend from another.
    pub(crate) async fn snapshots_of_vm(&self, call: Call<'_>, vm: &Ref) -> Result<Vec<String>, Error> {
        let (wanted, from) =
            (&[("VirtualMachine", &["snapshot"][..])], Start::These(std::slice::from_ref(vm)));
        let names = |vm: Object| {
            let roots = vm.get("snapshot")?.all("rootSnapshotList");
            Some(Vec::from_iter(roots.filter_map(|root| root.text("name")).map(str::to_owned)))
        };
        Ok(self.collect(call, Query { service: Service::Vim, wanted, from }, names).await?.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_state_counts_only_while_the_vm_is_connected() {
        let states = [Some("poweredOn"), Some("poweredOff"), Some("suspended"), Some("new"), None];
        assert_eq!(
            states.map(|state| power(Some("connected"), state)),
            [Power::Running, Power::Off, Power::Asleep, Power::Uncertain, Power::Uncertain]
        );
        for connection in
            [Some("disconnected"), Some("orphaned"), Some("inaccessible"), Some("invalid"), None]
        {
            assert_eq!(states.map(|state| power(connection, state)), [Power::Uncertain; 5], "{connection:?}");
        }
    }
}
