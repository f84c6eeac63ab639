//! Changes to the world from outside the API.
//!
//! None of these is logged, throttled or caught by a fault. What they add was always there, so even a stale
//! read sees it. What they change takes effect at once, and reaches stale reads late.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Paging;
use super::actions::{attach, create};
use super::config::{Delays, Rates};
use super::error::{Error, Kind, Result};
use super::model::{
    Attachment, AttachmentState, Instance, InstanceState, StopReason, Tags, Volume, VolumeState,
};
use super::world::{Event, ROOT_DEVICE, World};
use super::{Ec2, instance_types, volume_types};
use crate::bucket::Buckets;
use crate::history::Staleness;

const ROOT_GIB: u32 = 8;
const ALIVE: [InstanceState; 3] = [InstanceState::Running, InstanceState::Stopping, InstanceState::Stopped];

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewInstance {
    /// `i-` and 8 or 17 hex digits. By default it comes from the seed.
    pub id: Option<String>,
    pub zone: String,
    pub instance_type: String,
    pub outpost_arn: Option<String>,
    #[serde(default)]
    pub tags: Tags,
}

impl NewInstance {
    pub fn new(zone: impl Into<String>, instance_type: impl Into<String>) -> Self {
        Self {
            id: None,
            zone: zone.into(),
            instance_type: instance_type.into(),
            outpost_arn: None,
            tags: Tags::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct NewVolume {
    pub zone: String,
    pub size_gib: u32,
    pub volume_type: String,
    pub iops: Option<u32>,
    pub multi_attach: bool,
    pub tags: Tags,
}

impl NewVolume {
    /// An untagged gp3 volume.
    pub fn new(zone: impl Into<String>, size_gib: u32) -> Self {
        let volume_type = "gp3".to_owned();
        Self { zone: zone.into(), size_gib, volume_type, iops: None, multi_attach: false, tags: Tags::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    Running,
    /// It stays so, as an instance that is stuck does.
    Stopping,
    Stopped,
    Hibernated,
}

/// Instances.
impl Ec2 {
    /// Adds a running instance with one interface and a gp2 root disk on `/dev/xvda`, and returns its ID.
    pub fn add_instance(&self, new: NewInstance) -> Result<String> {
        let world = &mut self.lock().world;
        let instance_type = instance_types::find(&new.instance_type)?.name;
        let zone_id = world.zone_id(&new.zone)?;
        let id = new.id.unwrap_or_else(|| world.new_id("i"));
        Kind::Instance.check_id(&id)?;
        if world.instances.ever_held(&id) {
            return Err(Error::invalid_value(format!("The instance ID '{id}' is taken")));
        }
        let instance = Instance {
            id: id.clone(),
            instance_type,
            zone: new.zone,
            zone_id,
            state: InstanceState::Running,
            stop_reason: None,
            outpost_arn: new.outpost_arn,
            launched_at: world.clock(),
            interfaces: vec![world.new_id("eni")],
            tags: new.tags,
        };
        let mut root = Volume { root: true, state: VolumeState::InUse, ..disk_beside(world, &instance)? };
        root.attachments.push(Attachment {
            state: AttachmentState::Attached,
            delete_on_termination: true,
            reached_guest: true,
            ..world.new_attachment(&root.id, &id, ROOT_DEVICE)
        });
        world.volumes.put(&root.id.clone(), None, root);
        world.instances.put(&id, None, instance);
        Ok(id)
    }

    /// Stops an instance after the `stop` delay. It keeps its volumes.
    pub fn stop_instance(&self, id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        change_state(world, id, &[InstanceState::Running], InstanceState::Stopping)?;
        world.schedule(world.config.delays.stop, Event::Stopped(id.to_owned()));
        Ok(())
    }

    pub fn start_instance(&self, id: &str) -> Result<()> {
        change_state(&mut self.lock().world, id, &[InstanceState::Stopped], InstanceState::Running)
    }

    /// At once, unless it has been terminated. It keeps its volumes.
    pub fn set_power(&self, id: &str, power: Power) -> Result<()> {
        let world = &mut self.lock().world;
        let state = match power {
            Power::Running => InstanceState::Running,
            Power::Stopping => InstanceState::Stopping,
            Power::Stopped | Power::Hibernated => InstanceState::Stopped,
        };
        let reason = if power == Power::Hibernated { StopReason::Hibernate } else { StopReason::Shutdown };
        change_state_for(world, id, &ALIVE, state, reason)
    }

    /// After the `terminate` delay the root disk is gone and the other volumes are free. An hour later EC2
    /// forgets the instance.
    pub fn terminate_instance(&self, id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        change_state(world, id, &ALIVE, InstanceState::ShuttingDown)?;
        world.schedule(world.config.delays.terminate, Event::Terminated(id.to_owned()));
        Ok(())
    }

    /// Adds a network interface, which takes a volume's slot on a type with a shared limit.
    pub fn add_interface(&self, instance_id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let instance = world.instance(instance_id)?;
        let (kind, count) = (instance_types::find(instance.instance_type)?, instance.interfaces.len() + 1);
        if count > kind.max_interfaces || world.mappings(instance_id).len() > kind.volume_slots(count) {
            let message = format!("Interface count {count} exceeds the limit for {}", kind.name);
            return Err(Error::client("AttachmentLimitExceeded", message));
        }
        let interface = world.new_id("eni");
        world.instances.update(instance_id, world.now, |instance| instance.interfaces.push(interface));
        Ok(())
    }

    /// Attaches a new, untagged gp2 volume, and returns its ID.
    pub fn add_foreign_disk(&self, instance_id: &str, device: &str) -> Result<String> {
        let world = &mut self.lock().world;
        let volume = disk_beside(world, &world.instance(instance_id)?.clone())?;
        let id = volume.id.clone();
        world.volumes.put(&id, Some(world.now), volume);
        attach_now(world, &id, instance_id, device).inspect_err(|_| world.volumes.remove(&id, world.now))?;
        Ok(id)
    }
}

/// Volumes, as if someone else changed them.
impl Ec2 {
    /// Adds an available volume and returns its ID. Quotas and stock-outs do not apply.
    pub fn create_volume(&self, new: NewVolume) -> Result<String> {
        let world = &mut self.lock().world;
        let shape =
            volume_types::find(&new.volume_type)?.shape(new.size_gib, new.iops, None, new.multi_attach)?;
        let volume = world.new_volume(&new.zone, shape, new.tags)?;
        let id = volume.id.clone();
        world.volumes.put(&id, None, volume);
        Ok(id)
    }

    pub fn attach_volume(&self, volume_id: &str, instance_id: &str, device: &str) -> Result<()> {
        attach_now(&mut self.lock().world, volume_id, instance_id, device)
    }

    pub fn detach_volume(&self, volume_id: &str, instance_id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        let serial = attach::detachable(world, volume_id, Some(instance_id), None)?.serial;
        world.apply(Event::Detached(volume_id.to_owned(), serial));
        Ok(())
    }

    /// The volume must be available.
    pub fn delete_volume(&self, id: &str) -> Result<()> {
        let world = &mut self.lock().world;
        create::check_deletable(world.volume(id)?)?;
        world.apply(Event::Gone(id.to_owned()));
        Ok(())
    }
}

/// Troubles.
impl Ec2 {
    /// While a zone is out of capacity for a type, creating one there is `InsufficientVolumeCapacity`.
    pub fn set_out_of_capacity(&self, zone: &str, volume_type: &str, out: bool) -> Result<()> {
        let world = &mut self.lock().world;
        world.zone_id(zone)?;
        let key = (zone.to_owned(), volume_types::find(volume_type)?.name);
        set_member(&mut world.troubles.stock_outs, key, out);
        Ok(())
    }

    /// Limits the total size of a type's volumes. Creating or growing past it is `VolumeLimitExceeded`.
    pub fn set_storage_quota(&self, volume_type: &str, gib: Option<u64>) -> Result<()> {
        let name = volume_types::find(volume_type)?.name;
        let quotas = &mut self.lock().world.troubles.quotas;
        match gib {
            Some(gib) => quotas.insert(name, gib),
            None => quotas.remove(name),
        };
        Ok(())
    }

    /// A volume created with a denied key gets an ID, and vanishes instead of becoming available.
    pub fn set_key_denied(&self, key: &str, denied: bool) {
        let world = &mut self.lock().world;
        let arn = world.key_arn(key);
        set_member(&mut world.troubles.denied_keys, arn, denied);
    }

    /// An attach that starts on a stuck device name stays `attaching` until it is detached.
    pub fn set_device_stuck(&self, instance_id: &str, device: &str, stuck: bool) -> Result<()> {
        let world = &mut self.lock().world;
        world.instance(instance_id)?;
        set_member(&mut world.troubles.stuck_devices, (instance_id.to_owned(), device.to_owned()), stuck);
        Ok(())
    }

    /// The volume's next modification to leave `modifying` becomes `failed`, with this message.
    pub fn fail_next_modification(&self, volume_id: &str, message: &str) -> Result<()> {
        let world = &mut self.lock().world;
        world.volume(volume_id)?;
        world.troubles.doomed_modifications.insert(volume_id.to_owned(), message.to_owned());
        Ok(())
    }

    /// Applies to changes that start from now on.
    pub fn set_delays(&self, delays: Delays) {
        self.lock().world.config.delays = delays;
    }

    /// Also refills every bucket.
    pub fn set_rates(&self, rates: Option<Rates>) {
        let mut front = self.lock();
        front.world.config.rates = rates;
        front.buckets = Buckets::default();
    }

    pub fn set_staleness(&self, staleness: Staleness) {
        self.lock().world.config.staleness = staleness;
    }

    pub fn set_paging(&self, paging: Paging) {
        self.lock().world.config.paging = paging;
    }
}

/// A small volume that the instance could attach.
fn disk_beside(world: &mut World, instance: &Instance) -> Result<Volume> {
    let shape = volume_types::find("gp2")?.shape(ROOT_GIB, None, None, false)?;
    Ok(Volume {
        outpost_arn: instance.outpost_arn.clone(),
        ..world.new_volume(&instance.zone, shape, Tags::new())?
    })
}

fn attach_now(world: &mut World, volume_id: &str, instance_id: &str, device: &str) -> Result<()> {
    let attachment = attach::begin(world, volume_id, instance_id, device, 0)?;
    world.apply(Event::Attached(attachment.volume_id, attachment.serial));
    Ok(())
}

fn change_state(world: &mut World, id: &str, from: &[InstanceState], to: InstanceState) -> Result<()> {
    change_state_for(world, id, from, to, StopReason::Shutdown)
}

fn change_state_for(
    world: &mut World,
    id: &str,
    from: &[InstanceState],
    to: InstanceState,
    reason: StopReason,
) -> Result<()> {
    let state = world.instance(id)?.state;
    if !from.contains(&state) {
        return Err(Error::client("IncorrectInstanceState", format!("The instance '{id}' is '{state}'.")));
    }
    let reason = (to != InstanceState::Running).then_some(reason);
    world.instances.update(id, world.now, |instance| (instance.state, instance.stop_reason) = (to, reason));
    Ok(())
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, member: bool) {
    if member {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
