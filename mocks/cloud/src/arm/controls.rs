//! Changes to the world from outside the API.
//!
//! None of these is logged, throttled or caught by a fault, and each takes effect at once. Resources are
//! named by their IDs, in any case.

use serde::Deserialize;

use super::data_disks::{self, Attach};
use super::error::{Error, Result, ensure};
use super::model::{DataDiskState, Disk, Power, Provisioning, Shape, Tags, Vm, VmKind, key};
use super::throttle::Throttle;
use super::world::{ScaleSet, World, guid};
use super::{Arm, Delays, Overlap, Paging, Rates, Staleness, disks, render, sizes, skus, snapshots};
use crate::history::{Moment, Store};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewVm {
    /// A uniform scale set names its VMs itself.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub kind: VmKind,
    /// A zone's number.
    pub zone: Option<String>,
    pub size: String,
    /// Created if need be. By default, the configured group.
    pub resource_group: Option<String>,
    #[serde(default)]
    pub ultra_ssd: bool,
}

impl NewVm {
    /// A standalone VM.
    pub fn new(name: impl Into<String>, zone: Option<&str>, size: impl Into<String>) -> Self {
        let (name, zone, size) = (name.into(), zone.map(str::to_owned), size.into());
        Self { name, kind: VmKind::Standalone, zone, size, resource_group: None, ultra_ssd: false }
    }

    pub fn uniform(
        scale_set: impl Into<String>,
        instance: u32,
        zone: Option<&str>,
        size: impl Into<String>,
    ) -> Self {
        Self { kind: VmKind::Uniform { scale_set: scale_set.into(), instance }, ..Self::new("", zone, size) }
    }
}

#[derive(Debug, Clone)]
pub struct NewDisk {
    pub name: String,
    /// A zone's number.
    pub zone: Option<String>,
    pub size_gib: u32,
    pub sku: String,
    pub max_shares: u32,
    pub tags: Tags,
    /// Created if need be. By default, the configured group.
    pub resource_group: Option<String>,
}

impl NewDisk {
    /// An untagged `StandardSSD_LRS` disk.
    pub fn new(name: impl Into<String>, zone: Option<&str>, size_gib: u32) -> Self {
        let (name, zone, sku) = (name.into(), zone.map(str::to_owned), "StandardSSD_LRS".to_owned());
        Self { name, zone, size_gib, sku, max_shares: 1, tags: Tags::new(), resource_group: None }
    }
}

/// VMs.
impl Arm {
    pub fn add_resource_group(&self, name: &str) {
        self.lock().world.ensure_group(Some(name));
    }

    /// Adds a running VM, and its scale set if that is new.
    pub fn add_vm(&self, new: NewVm) -> Result<Vm> {
        let world = &mut self.lock().world;
        let size = sizes::find(&new.size)?.name;
        world.check_zone(new.zone.as_deref())?;
        let (path, name, node_name) = match &new.kind {
            VmKind::Uniform { scale_set, instance } => (
                format!("virtualMachineScaleSets/{scale_set}/virtualMachines/{instance}"),
                format!("{scale_set}_{instance}"),
                format!("{scale_set}{}", base36(*instance)),
            ),
            _ => (format!("virtualMachines/{}", new.name), new.name.clone(), new.name),
        };
        ensure!(
            !name.is_empty() && !name.contains('/'),
            Error::invalid(format!("The VM name '{name}' is invalid."))
        );
        ensure!(
            new.zone.is_none() || !matches!(new.kind, VmKind::AvailabilitySet(_)),
            Error::invalid("A VM in an availability set cannot have a zone.")
        );
        let resource_group = world.ensure_group(new.resource_group.as_deref());
        let vm = Vm {
            id: world.config.resource_id(&resource_group, &path),
            resource_group,
            name,
            node_name: node_name.to_lowercase(),
            vm_id: guid(&mut world.rng),
            kind: new.kind,
            size,
            location: world.config.location.clone(),
            zone: new.zone,
            ultra_ssd: new.ultra_ssd,
            power: Power::Running,
            provisioning: Provisioning::Succeeded,
            failure: None,
            data_disks: Vec::new(),
        };
        let since = vacancy(world, &world.vms, &vm.id)?;
        if let Some(id) = render::scale_set_id(world, &vm) {
            let uniform = vm.kind.is_uniform();
            let set = world.scale_sets.entry(key(&id)).or_insert(ScaleSet { id, uniform, size });
            ensure!(set.uniform == uniform, Error::immutable("orchestrationMode"));
        }
        world.vms.put(&key(&vm.id), since, vm.clone());
        Ok(vm)
    }

    /// Deletes a VM and makes another of the same name, with a new `vmId` and no data disks.
    pub fn replace_vm(&self, id: &str) -> Result<Vm> {
        let world = &mut self.lock().world;
        let old = remove_vm(world, id)?;
        let vm = Vm {
            vm_id: guid(&mut world.rng),
            power: Power::Running,
            provisioning: Provisioning::Succeeded,
            failure: None,
            ..old
        };
        data_disks::store(world, vm.clone());
        Ok(vm)
    }

    /// Its disks stay attached.
    pub fn set_power(&self, id: &str, power: Power) -> Result<()> {
        let world = &mut self.lock().world;
        let vm = Vm { power, ..world.vm(id)?.clone() };
        data_disks::store(world, vm);
        Ok(())
    }

    /// Its disks come free, or go with it if their `deleteOption` says so.
    pub fn delete_vm(&self, id: &str) -> Result<()> {
        remove_vm(&mut self.lock().world, id).map(drop)
    }
}

/// Disks and snapshots, as if someone else changed them.
impl Arm {
    /// Adds an unattached disk and returns its ID. Quotas and stock-outs do not apply.
    pub fn create_disk(&self, new: NewDisk) -> Result<String> {
        let world = &mut self.lock().world;
        let group = world.ensure_group(new.resource_group.as_deref());
        let blank = disks::blank(world, &group, &new.name, new.zone, new.size_gib)?;
        let shape = Shape { sku: skus::find(&new.sku)?, max_shares: new.max_shares, ..blank.shape };
        let sector_size = shape.default_sector_size();
        let disk = disks::checked(Disk { shape, sector_size, tags: new.tags, ..blank })?;
        let (id, since) = (disk.id.clone(), vacancy(world, &world.disks, &disk.id)?);
        world.disks.put(&key(&id), since, disk);
        Ok(id)
    }

    /// With no LUN it takes the lowest free one.
    pub fn attach_disk(&self, disk_id: &str, vm_id: &str, lun: Option<u32>) -> Result<()> {
        let world = &mut self.lock().world;
        let mut vm = world.vm(vm_id)?.clone();
        data_disks::attach(world, &mut vm, Attach { disk_id: disk_id.to_owned(), lun, ..Attach::default() })?;
        for entry in vm.data_disks.iter_mut().filter(|entry| entry.is(disk_id)) {
            entry.state = DataDiskState::Attached;
        }
        data_disks::store(world, vm);
        Ok(())
    }

    pub fn detach_disk(&self, disk_id: &str, vm_id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let mut vm = world.vm(vm_id)?.clone();
        data_disks::detach(&mut vm, disk_id, false)?;
        vm.data_disks.retain(|entry| !entry.is(disk_id));
        data_disks::store(world, vm);
        Ok(())
    }

    /// The disk must be unattached.
    pub fn delete_disk(&self, id: &str) -> Result<()> {
        remove_disk(&mut self.lock().world, id)
    }

    pub fn delete_snapshot(&self, id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        world.snapshot(id)?;
        snapshots::remove(world, id);
        Ok(())
    }
}

/// Troubles.
impl Arm {
    /// While a zone is out of capacity for a SKU, creating one there fails late. `None` is for unzoned disks.
    pub fn set_out_of_capacity(&self, zone: Option<&str>, sku: &str, out: bool) -> Result<()> {
        let world = &mut self.lock().world;
        world.check_zone(zone)?;
        let place = (zone.map(str::to_owned), skus::find(sku)?);
        world.troubles.stock_outs.remove(&place);
        world.troubles.stock_outs.extend(out.then_some(place));
        Ok(())
    }

    /// Limits the total size of a SKU's disks. Creating or growing past it fails late.
    pub fn set_storage_quota(&self, sku: &str, gib: Option<u64>) -> Result<()> {
        let (sku, quotas) = (skus::find(sku)?, &mut self.lock().world.troubles.quotas);
        quotas.remove(sku);
        quotas.extend(gib.map(|gib| (sku, gib)));
        Ok(())
    }

    /// The next operation to end on a VM, disk or snapshot fails with this error. Only a VM must exist already.
    pub fn fail_next_operation(&self, id: &str, error: Error) -> Result<()> {
        Error::check_status(error.status)?;
        let world = &mut self.lock().world;
        if !["disks", "snapshots"].iter().any(|kind| key(id).contains(&format!("/microsoft.compute/{kind}/")))
        {
            world.vm(id)?;
        }
        world.troubles.doomed.insert(key(id), error);
        Ok(())
    }

    /// Makes growing this disk a 409 for as long as it is attached.
    pub fn set_offline_resize_only(&self, disk_id: &str, only: bool) -> Result<()> {
        let world = &mut self.lock().world;
        let id = key(&world.disk(disk_id)?.id);
        world.troubles.offline_resize.remove(&id);
        world.troubles.offline_resize.extend(only.then_some(id));
        Ok(())
    }

    /// Detaching a stuck disk fails late, unless it is a `ForceDetach`.
    pub fn set_detach_stuck(&self, disk_id: &str, stuck: bool) -> Result<()> {
        let world = &mut self.lock().world;
        let id = key(&world.disk(disk_id)?.id);
        world.troubles.stuck_detaches.remove(&id);
        world.troubles.stuck_detaches.extend(stuck.then_some(id));
        Ok(())
    }

    /// Every token issued so far stops working.
    pub fn expire_tokens(&self) {
        self.lock().world.expire_tokens();
    }

    /// Rotates the service principal's secret, and ends the tokens that the old one got.
    pub fn set_client_secret(&self, secret: &str) {
        self.lock().world.set_client_secret(secret);
    }

    /// Applies to changes that start from now on.
    pub fn set_delays(&self, delays: Delays) {
        self.lock().world.config.delays = delays;
    }

    /// Also refills every bucket.
    pub fn set_rates(&self, rates: Option<Rates>) {
        let mut front = self.lock();
        front.world.config.rates = rates;
        front.gateway.throttle = Throttle::default();
    }

    pub fn set_staleness(&self, staleness: Staleness) {
        self.lock().world.config.staleness = staleness;
    }

    pub fn set_paging(&self, paging: Paging) {
        self.lock().world.config.paging = paging;
    }

    pub fn set_overlap(&self, overlap: Overlap) {
        self.lock().world.config.overlap = overlap;
    }
}

/// Since when a resource added under this ID has existed: always, unless the ID has had another owner.
fn vacancy<T: Clone>(world: &World, store: &Store<T>, id: &str) -> Result<Moment> {
    ensure!(store.get(&key(id)).is_none(), Error::new(409, "Conflict", format!("'{id}' already exists.")));
    Ok(store.ever_held(&key(id)).then_some(world.now))
}

/// Returns the VM without its disks.
fn remove_vm(world: &mut World, id: &str) -> Result<Vm> {
    let mut vm = world.vm(id)?.clone();
    let entries = std::mem::take(&mut vm.data_disks);
    world.preempt(id);
    data_disks::store(world, vm.clone());
    world.vms.remove(&key(id), world.now);
    for entry in entries.iter().filter(|entry| entry.delete_with_vm) {
        if world.disk(&entry.disk_id)?.managed_by.is_empty() {
            remove_disk(world, &entry.disk_id)?;
        }
    }
    Ok(vm)
}

fn remove_disk(world: &mut World, id: &str) -> Result<()> {
    disks::check_unattached(world.disk(id)?)?;
    world.abandon(id);
    world.disks.remove(&key(id), world.now);
    Ok(())
}

/// The six digits that end the computer name of a scale set's VM.
fn base36(number: u32) -> String {
    (0..6).rev().filter_map(|place| char::from_digit(number / 36_u32.pow(place) % 36, 36)).collect()
}
