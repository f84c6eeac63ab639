//! The disks that a VM sees.

use super::front::Front;
use super::inventory::unit;
use super::model::{Disk, Vm};
use super::world::World;
use crate::guest::hardware::{Bus, Copies, Designator, Device, Inventory, Medium, Owner, Scsi};

impl World {
    /// Each is a disk's or a snapshot's handle.
    pub(super) fn copy_bytes(&mut self, from: &str, to: &str) {
        if let Some((from, to)) = self.medium(from).zip(self.medium(to)) {
            self.copies.record(from, to);
        }
    }

    fn medium(&self, handle: &str) -> Option<Medium> {
        let (disk, unique) = match handle.split_once('+') {
            Some((disk, snapshot)) => (self.disk(disk).ok()?, self.snapshots.get(snapshot)?.handle()),
            None => self.disk(handle).ok().map(|disk| (disk, disk.id.clone()))?,
        };
        Some(Medium { owner: Owner::Disk(unique.clone()), unique, bytes: disk.mib << 20 })
    }
}

impl Inventory for Front {
    fn medium(&self, disk: &str) -> Option<Medium> {
        self.world.medium(disk)
    }

    fn copies(&self) -> Option<&Copies> {
        Some(&self.world.copies)
    }

    fn devices(&self, machine: &str) -> Option<Vec<Device>> {
        let device = |disk: &Disk| {
            let controller = disk.slot / Vm::UNITS;
            let bus = Bus::Scsi(Scsi {
                adapter: format!("pci0000:00/0000:00:15.{controller}"),
                host: controller as u32,
                target: unit(disk),
                lun: 0,
                vendor: "VMware",
                model: "Virtual disk",
                serial: Some(disk.wwn.clone()),
                designators: vec![Designator::Naa(hex::decode(&disk.wwn).ok()?)],
            });
            let links =
                vec![format!("disk/by-id/wwn-0x{}", disk.wwn), format!("disk/by-id/scsi-3{}", disk.wwn)];
            Some(Device { medium: self.medium(&disk.id)?, bus, read_only: false, links })
        };
        Some(self.world.disks_of(self.world.vms.get(machine)?).filter_map(device).collect())
    }
}
