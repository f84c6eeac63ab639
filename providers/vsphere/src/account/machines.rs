//! The VMs of nodes: how many disks they take, whether they run, and where they are.

use std::collections::BTreeMap;

use futures::future::join_all;
use hawser_provider::{Call, DiskId, Error, Machine, MachineId, Power, Presence, Segment};

use super::{Cns, read::attachment};
use crate::{
    ids::DiskPath,
    vcenter::{VCenter, VirtualDisk, Vm},
};

const DISKS_ON_A_BUS: usize = 15;
const DISKS_ON_A_DENSE_BUS: usize = 64;

type Found<'a, T = Vm> = Result<Option<(&'a VCenter, T)>, Error>;

impl Cns {
    /// One answer for each of `ids`, which are distinct.
    pub(super) async fn vms(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Found<'_>> {
        let mut found = BTreeMap::<MachineId, Found<'_>>::new();
        let mut doubt = None;
        // Each vCenter is asked for the VMs that it had, and then all are asked for the rest.
        for is_search in [false, true] {
            let open = Vec::from_iter(ids.iter().filter(|id| !found.contains_key(*id)));
            let share = |vcenter: &VCenter| {
                Vec::from_iter(
                    open.iter().filter(|id| is_search || vcenter.has_seen(id)).map(|&id| id.clone()),
                )
            };
            let shares = Vec::from_iter(self.vcenters.iter().map(share));
            let asking = Vec::from_iter(
                self.vcenters.iter().zip(&shares).map(|(vcenter, ids)| vcenter.vms(call, ids)),
            );
            for ((vcenter, share), answer) in self.vcenters.iter().zip(&shares).zip(join_all(asking).await) {
                match answer {
                    Ok(vms) => found.extend(
                        vms.into_iter().map(|(id, vm)| (id, vm.known().map(|vm| Some((vcenter, vm?))))),
                    ),
                    Err(error) if is_search => doubt = Some(error),
                    Err(error) => found.extend(share.iter().map(|id| (id.clone(), Err(error.clone())))),
                }
            }
        }
        ids.iter().map(|id| found.remove(id).unwrap_or_else(|| doubt.clone().map_or(Ok(None), Err))).collect()
    }

    pub(super) async fn read_machines(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Presence<Machine>> {
        let (vms, paths) = (self.vms(call, ids).await, self.paths.all().await);
        let per_bus = if self.config.current().high_density { DISKS_ON_A_DENSE_BUS } else { DISKS_ON_A_BUS };
        let presence = |found: Found<'_>| match found {
            Err(error) | Ok(Some((_, Vm { doubt: Some(error), .. }))) => Presence::Unknown(error),
            Ok(Some((_, vm))) => Presence::Present(machine(&vm, per_bus, &paths)),
            Ok(None) => Presence::Absent,
        };
        vms.into_iter().map(presence).collect()
    }

    pub(super) async fn read_power(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Presence<Power>> {
        // A running VM is missing too if it is hidden from our user, or its host was taken out of the inventory.
        let presence = |found: Found<'_>| {
            Presence::from(found.map(|found| Some(found.map_or(Power::Uncertain, |(_, vm)| vm.power))))
        };
        self.vms(call, ids).await.into_iter().map(presence).collect()
    }

    pub(super) async fn read_places(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Presence<Segment>> {
        if !self.vcenters.iter().any(VCenter::has_zones) {
            return vec![Presence::Present(Segment::new()); ids.len()];
        }
        let (hosts, mut zones) = (self.hosts_of(call, ids).await, BTreeMap::new());
        for vcenter in &self.vcenters {
            let own = hosts.iter().flatten().flatten().filter(|(home, _)| home.host() == vcenter.host());
            let own = Vec::from_iter(own.map(|(_, host)| host));
            if !own.is_empty() {
                let read =
                    vcenter.zones(call, |known| own.iter().all(|host| known.place_of(host).is_some())).await;
                zones.insert(vcenter.host(), read);
            }
        }
        let place = |found: Found<'_, String>| {
            let Some((vcenter, host)) = found? else { return Ok(Presence::Absent) };
            let zones = zones[vcenter.host()].clone()?;
            zones.place_of(&host).cloned().map(Presence::Present).ok_or_else(|| vcenter.untagged(&host))
        };
        hosts.into_iter().map(|found| place(found).unwrap_or_else(Presence::Unknown)).collect()
    }

    /// Places are asked for just after machines, so this seldom takes a read.
    async fn hosts_of(&self, call: Call<'_>, ids: &[MachineId]) -> Vec<Found<'_, String>> {
        let seen =
            |id| self.vcenters.iter().find_map(|vcenter| Some(Ok(Some((vcenter, vcenter.host_of(id)?)))));
        if let Some(all) = ids.iter().map(seen).collect() {
            return all;
        }
        let vms = self.vms(call, ids).await.into_iter();
        vms.map(|found| Ok(found?.map(|(vcenter, vm)| (vcenter, vm.host.unwrap_or_default())))).collect()
    }
}

fn machine(vm: &Vm, per_bus: usize, paths: &BTreeMap<String, DiskPath>) -> Machine {
    // As its volume would name it.
    let name = |index: usize, disk: &VirtualDisk| match (&disk.id, &disk.path) {
        (Some(id), _) => paths.get(id).map_or_else(|| id.clone(), DiskPath::to_string),
        (None, Some(path)) => path.to_string(),
        (None, None) => format!("disk {index} of {}", vm.id),
    };
    let held =
        |(index, disk): (usize, &VirtualDisk)| attachment(DiskId::new(name(index, disk)), &vm.id, disk);
    let elsewhere = vm.disks.iter().filter(|disk| !disk.is_paravirtual).count();
    Machine {
        id: vm.id.clone(),
        uid: None,
        kind: "VM".into(),
        slots: Some(u32::try_from(vm.usable_buses * per_bus + elsewhere).unwrap_or(u32::MAX)),
        attachments: vm.disks.iter().enumerate().map(held).collect(),
    }
}
