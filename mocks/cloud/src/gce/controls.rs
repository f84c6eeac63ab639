//! Changes to the world from outside the API.
//!
//! None of these is logged, throttled or caught by a fault, and none makes an operation. What they add under
//! a new name was always there, so even a stale list has it. What they change reaches stale lists late.

use serde::Deserialize;

use super::attach::{self, Attach};
use super::config::{Delays, Rates};
use super::disk_types::{self, Wanted};
use super::error::{Error, Result};
use super::model::{
    AccessMode, Attachment, Disk, Instance, InstanceStatus, Labels, Mode, Scope, SnapshotStatus, region_of,
};
use super::routes::{self, Handler};
use super::world::{World, check_labels};
use super::{Gce, Paging, disks, machine_types, snapshots};
use crate::bucket::Buckets;
use crate::faults::{Effect, Fault, FaultHandle};
use crate::history::{Staleness, Store};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewInstance {
    /// By default it comes from the seed.
    pub name: Option<String>,
    pub zone: String,
    pub machine_type: String,
    #[serde(default)]
    pub labels: Labels,
}

impl NewInstance {
    pub fn new(zone: impl Into<String>, machine_type: impl Into<String>) -> Self {
        Self { name: None, zone: zone.into(), machine_type: machine_type.into(), labels: Labels::new() }
    }

    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewDisk {
    pub name: String,
    pub zone: String,
    /// A second zone makes it regional.
    pub replica_zone: Option<String>,
    pub size_gib: u64,
    pub disk_type: String,
    pub access_mode: Option<AccessMode>,
    pub description: Option<String>,
    #[serde(default)]
    pub labels: Labels,
}

impl NewDisk {
    /// A zonal `pd-balanced` disk with no labels.
    pub fn new(name: impl Into<String>, zone: impl Into<String>, size_gib: u64) -> Self {
        Self {
            name: name.into(),
            zone: zone.into(),
            replica_zone: None,
            size_gib,
            disk_type: disk_types::BALANCED.to_owned(),
            access_mode: None,
            description: None,
            labels: Labels::new(),
        }
    }
}

/// Keeps one operation `PENDING` while later ones overtake it. Dropping this leaves it there.
#[derive(Clone)]
pub struct HeldOperation {
    gce: Gce,
    pub(super) fault: FaultHandle,
}

impl HeldOperation {
    /// Waits until the operation has been accepted.
    pub async fn caught(&self) {
        self.fault.caught().await;
    }

    /// Lets it run after those already queued on its target.
    pub fn release(&self) {
        // The only error is that it was released before.
        let _ = self.gce.lock().world.release(self.fault.id());
    }
}

/// Instances.
impl Gce {
    /// Adds a running instance with a boot disk of the same name.
    pub fn add_instance(&self, new: NewInstance) -> Result<Instance> {
        add_instance(&mut self.lock().world, new)
    }

    /// It keeps its disks.
    pub fn set_status(&self, path: &str, status: InstanceStatus) -> Result<()> {
        let world = &mut self.lock().world;
        world.instance(path)?;
        world.instances.update(path, world.now, |instance| instance.status = status);
        Ok(())
    }

    /// Deletes an instance and its auto-delete disks. The other disks come free.
    pub fn delete_instance(&self, path: &str) -> Result<()> {
        delete_instance(&mut self.lock().world, path).map(drop)
    }

    /// Recreates an instance as a managed group does: the same name, a new ID and no data disks.
    pub fn replace_instance(&self, path: &str) -> Result<Instance> {
        let world = &mut self.lock().world;
        let Instance { name, zone, machine_type, labels, .. } = delete_instance(world, path)?;
        add_instance(world, NewInstance { name: Some(name), zone, machine_type, labels })
    }
}

/// Disks, as if someone else changed them.
impl Gce {
    /// Adds a ready disk and returns its path. Quotas and stock-outs do not apply.
    pub fn create_disk(&self, new: NewDisk) -> Result<String> {
        let world = &mut self.lock().world;
        let (scope, replicas) = match new.replica_zone {
            Some(other) => {
                let replicas = vec![format!("zones/{}", new.zone), format!("zones/{other}")];
                (Scope::Region(region_of(&new.zone).to_owned()), replicas)
            }
            None => (Scope::Zone(new.zone), Vec::new()),
        };
        world.check_scope(&scope)?;
        check_labels(&new.labels)?;
        let wanted =
            Wanted { size_gib: Some(new.size_gib), access_mode: new.access_mode, ..Wanted::default() };
        let shape = disk_types::find(&new.disk_type)?.shape(&scope, wanted)?;
        let zones = disks::zones(world, &scope, &replicas)?;
        let disk = world.new_disk(&new.name, scope, zones, shape)?;
        let path = disk.path.clone();
        let disk = Disk { description: new.description, labels: new.labels, ..disk };
        backdate(&mut world.disks, &path, world.now, disk);
        Ok(path)
    }

    pub fn set_label(&self, disk: &str, key: &str, value: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let mut labels = world.disk(disk)?.labels.clone();
        labels.insert(key.into(), value.into());
        check_labels(&labels)?;
        world.disks.update(disk, world.now, |disk| disk.labels = labels);
        Ok(())
    }

    pub fn attach_disk(&self, disk: &str, instance: &str, device_name: &str, mode: Mode) -> Result<()> {
        let device_name = Some(device_name.to_owned());
        let wanted = Attach { source: disk.to_owned(), device_name, mode, ..Attach::default() };
        attach::link(&mut self.lock().world, instance, &wanted)
    }

    pub fn detach_disk(&self, disk: &str, instance: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let found = world.instance(instance)?.disks.iter().find(|attached| attached.disk == disk).cloned();
        let attached = found.ok_or_else(|| Error::usage(format!("{disk} is not attached to {instance}")))?;
        attach::unlink(world, instance, &attached.device_name)
    }

    /// The disk must have no users.
    pub fn delete_disk(&self, path: &str) -> Result<()> {
        disks::remove(&mut self.lock().world, path)
    }
}

/// Snapshots and images, as if someone else changed them.
impl Gce {
    pub fn fail_snapshot(&self, path: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let id = world.snapshot(path)?.id;
        snapshots::set_status(world, path, id, SnapshotStatus::Failed);
        Ok(())
    }

    pub fn delete_snapshot(&self, path: &str) -> Result<()> {
        let world = &mut self.lock().world;
        world.snapshot(path)?;
        world.snapshots.remove(path, world.now);
        Ok(())
    }
}

/// Troubles.
impl Gce {
    /// While a zone is out of a type, creating or growing one there ends in `ZONE_RESOURCE_POOL_EXHAUSTED`.
    pub fn set_out_of_capacity(&self, zone: &str, disk_type: &str, out: bool) -> Result<()> {
        let world = &mut self.lock().world;
        world.check_scope(&Scope::Zone(zone.to_owned()))?;
        let key = (zone.to_owned(), disk_types::find(disk_type)?.name);
        world.troubles.stock_outs.remove(&key);
        world.troubles.stock_outs.extend(out.then_some(key));
        Ok(())
    }

    /// Limits the total size of a type's data disks. Creating or growing past it ends in `QUOTA_EXCEEDED`.
    pub fn set_storage_quota(&self, disk_type: &str, gib: Option<u64>) -> Result<()> {
        let name = disk_types::find(disk_type)?.name;
        let quotas = &mut self.lock().world.troubles.quotas;
        quotas.remove(name);
        quotas.extend(gib.map(|gib| (name, gib)));
        Ok(())
    }

    /// Calls to a zone that is down get a 503. So does an aggregated list, unless it asks for partial success.
    pub fn set_zone_down(&self, zone: &str, down: bool) -> Result<()> {
        let world = &mut self.lock().world;
        world.check_scope(&Scope::Zone(zone.to_owned()))?;
        world.troubles.zones_down.remove(zone);
        world.troubles.zones_down.extend(down.then(|| zone.to_owned()));
        Ok(())
    }

    /// The next operation that the action begins ends with this error. It changes nothing, except that a
    /// snapshot or an image is left `FAILED`.
    pub fn fail_next_operation(&self, action: &str, code: &str, message: &str) -> Result<FaultHandle> {
        self.catch_next_operation(action, Effect::error(Error::late(code, message).status, code, message))
    }

    /// The next operation that the action begins stays `PENDING` until it is released.
    pub fn hold_next_operation(&self, action: &str) -> Result<HeldOperation> {
        Ok(HeldOperation { gce: self.clone(), fault: self.catch_next_operation(action, Effect::Hold)? })
    }

    /// Applies to changes that start from now on.
    pub fn set_delays(&self, delays: Delays) {
        self.lock().world.config.delays = delays;
    }

    /// Also refills every bucket.
    pub fn set_rates(&self, rates: Option<Rates>) {
        let mut front = self.lock();
        (front.world.config.rates, front.buckets) = (rates, Buckets::default());
    }

    pub fn set_staleness(&self, staleness: Staleness) {
        self.lock().world.config.staleness = staleness;
    }

    pub fn set_paging(&self, paging: Paging) {
        self.lock().world.config.paging = paging;
    }

    fn catch_next_operation(&self, action: &str, effect: Effect) -> Result<FaultHandle> {
        if !matches!(routes::named(action)?.handler, Handler::Mutate(_)) {
            return Err(Error::bad_request(format!("The action '{action}' begins no operation.")));
        }
        Ok(self.lock().world.operations.faults.add(Fault::on(action, effect).times(1)))
    }
}

fn add_instance(world: &mut World, new: NewInstance) -> Result<Instance> {
    let scope = Scope::Zone(new.zone.clone());
    world.check_scope(&scope)?;
    check_labels(&new.labels)?;
    let boot_type = machine_types::find(&new.machine_type)?.disk_types[0];
    let id = world.new_id();
    let name = new.name.unwrap_or_else(|| format!("vm-{id:x}"));
    let path = world.path(&scope, "instances", &name);
    if world.instances.get(&path).is_some() {
        return Err(Error::exists(&path));
    }
    let shape = disk_types::find(boot_type)?.shape(&scope, Wanted::default())?;
    let boot = world.new_disk(&name, scope, vec![new.zone.clone()], shape)?;
    let attachment = Attachment {
        disk: boot.path.clone(),
        device_name: "persistent-disk-0".to_owned(),
        mode: Mode::ReadWrite,
        index: 0,
        auto_delete: true,
    };
    let boot = Disk { boot: true, users: vec![path.clone()], ..boot };
    backdate(&mut world.disks, &attachment.disk, world.now, boot);
    let instance = Instance {
        provider_id: format!("gce://{}/{}/{name}", world.config.project, new.zone),
        path,
        id,
        name,
        zone: new.zone,
        machine_type: new.machine_type,
        status: InstanceStatus::Running,
        labels: new.labels,
        disks: vec![attachment],
        created_at: world.clock(),
    };
    backdate(&mut world.instances, &instance.path, world.now, instance.clone());
    Ok(instance)
}

fn delete_instance(world: &mut World, path: &str) -> Result<Instance> {
    let instance = world.instance(path)?.clone();
    world.instances.remove(path, world.now);
    for attached in &instance.disks {
        world.disks.update(&attached.disk, world.now, |disk| disk.users.retain(|user| user != path));
        if attached.auto_delete && world.disk(&attached.disk)?.users.is_empty() {
            world.disks.remove(&attached.disk, world.now);
        }
    }
    Ok(instance)
}

/// Stores a resource as if it had always been there, unless its name has a past.
fn backdate<T: Clone>(store: &mut Store<T>, path: &str, now: std::time::Duration, value: T) {
    store.put(path, store.ever_held(path).then_some(now), value);
}
