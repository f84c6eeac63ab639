//! The vCenter's state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::inventory::Inventory;
use super::model::{Config, Disk, Snapshot, Vm};
use super::sessions::Sessions;
use super::soap::{Error, Result};
use super::tasks::Tasks;
use crate::guest::hardware::Copies;

pub(super) struct World {
    pub(super) config: Config,
    /// Time since the start.
    pub(super) now: Duration,
    pub(super) inventory: Inventory,
    pub(super) sessions: Sessions,
    pub(super) tasks: Tasks,
    pub(super) disks: BTreeMap<String, Disk>,
    pub(super) snapshots: BTreeMap<String, Snapshot>,
    /// By UUID.
    pub(super) vms: BTreeMap<String, Vm>,
    pub(super) full_datastores: BTreeSet<String>,
    pub(super) inaccessible_datastores: BTreeSet<String>,
    /// Those on which the user lacks `Datastore.FileManagement`.
    pub(super) forbidden_datastores: BTreeSet<String>,
    pub(super) copies: Copies,
    ids: Rng,
}

impl World {
    pub(super) fn new(config: Config) -> Self {
        Self {
            now: Duration::ZERO,
            inventory: Inventory::new(&config),
            sessions: Sessions::default(),
            tasks: Tasks::default(),
            disks: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            vms: BTreeMap::new(),
            full_datastores: BTreeSet::new(),
            inaccessible_datastores: BTreeSet::new(),
            forbidden_datastores: BTreeSet::new(),
            copies: Copies::default(),
            ids: Rng::with_seed(config.seed),
            config,
        }
    }

    pub(super) fn new_uuid(&mut self) -> String {
        dashed(&format!("{:032x}", self.ids.u128(..)))
    }

    pub(super) fn serial(&mut self) -> u32 {
        self.ids.u32(100..)
    }

    /// A finished, plain file that is not yet stored.
    pub(super) fn new_disk(&mut self, name: &str, datastore: &str, mib: u64) -> Disk {
        let id = self.new_uuid();
        Disk {
            name: name.into(),
            datastore: datastore.into(),
            file: format!("fcd/{}.vmdk", id.replace('-', "")),
            wwn: format!("6000c29{:025x}", self.ids.u128(..1 << 100)),
            mib,
            is_made: true,
            created_at: jiff::Timestamp::now(),
            id,
            ..Disk::default()
        }
    }

    /// By its ID or its path.
    pub(super) fn disk(&self, name: &str) -> Result<&Disk> {
        let by_path = || self.disks.values().find(|disk| disk.path() == name);
        self.disks.get(name).or_else(by_path).ok_or_else(|| Error::not_found(name))
    }

    pub(super) fn disk_mut(&mut self, name: &str) -> Result<&mut Disk> {
        let id = self.disk(name)?.id.clone();
        self.disks.get_mut(&id).ok_or_else(|| Error::not_found(name))
    }

    pub(super) fn vm_at(&self, reference: &str) -> Result<&Vm> {
        let vm = self.vms.values().find(|vm| vm.reference == reference);
        vm.ok_or_else(|| Error::no_object("VirtualMachine", reference))
    }

    pub(super) fn disks_of<'a>(&'a self, vm: &'a Vm) -> impl Iterator<Item = &'a Disk> {
        self.disks.values().filter(|disk| disk.holder.as_ref() == Some(&vm.uuid))
    }

    pub(super) fn plug(&mut self, disk: &str, uuid: &str) -> Result<()> {
        let (found, vm) = (self.disk(disk)?, self.vms.get(uuid).ok_or_else(|| Error::not_found(uuid))?);
        if found.holder.is_some() {
            return Err(Error::new("ResourceInUse", "The resource 'volume' is in use."));
        }
        if !["", &*vm.zone].contains(&found.zone()) {
            return Err(Error::new("InvalidDatastore", "The VM's host does not mount the disk's datastore."));
        }
        let taken = BTreeSet::from_iter(self.disks_of(vm).map(|held| held.slot));
        let slot = vm.slots().find(|slot| !taken.contains(slot));
        let slot = slot.ok_or_else(|| {
            Error::new("TooManyDevices", "The VM has no free unit on a paravirtual controller.")
        })?;
        let disk = self.disk_mut(disk)?;
        (disk.holder, disk.slot) = (Some(uuid.into()), slot);
        Ok(())
    }

    pub(super) fn unplug(&mut self, disk: &str, uuid: &str) -> Result<()> {
        self.disk_mut(disk)?
            .holder
            .take_if(|holder| holder == uuid)
            .map(drop)
            .ok_or_else(|| Error::not_found(disk))
    }
}

/// 32 digits as a UUID.
pub(super) fn dashed(digits: &str) -> String {
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}
