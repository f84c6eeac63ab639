//! The `Disks` actions.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::checks::{check_name, check_tags, keep_settings};
use super::error::{Error, Result, ensure};
use super::model::{Background, Caching, Disk, Power, Provisioning, Shape, Tags, key, last_segment};
use super::operations::Work;
use super::origins::{self, Creation};
use super::rations::Rationed;
use super::request::{Input, Reply};
use super::world::{World, guid};
use super::{paging, render, skus};

/// Properties that are kept as given.
const SETTINGS: &str = "burstingEnabled dataAccessAuthMode diskAccessId encryption hyperVGeneration \
                        networkAccessPolicy optimizedForFrequentAttach osType publicNetworkAccess tier";

#[derive(Deserialize)]
struct Body {
    location: Option<String>,
    zones: Option<Vec<String>>,
    sku: Option<Sku>,
    tags: Option<Tags>,
    #[serde(default)]
    properties: Properties,
}

#[derive(Deserialize)]
struct Sku {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    creation_data: Option<Value>,
    #[serde(rename = "diskSizeGB")]
    size_gib: Option<u32>,
    #[serde(rename = "diskIOPSReadWrite")]
    iops: Option<u32>,
    #[serde(rename = "diskMBpsReadWrite")]
    mbps: Option<u32>,
    max_shares: Option<u32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Body {
    /// The disk with what this body sets.
    fn applied_to(&self, disk: &Disk) -> Result<Disk> {
        let (given, old) = (&self.properties, disk.shape);
        let shape = Shape {
            sku: self.sku.as_ref().map_or(Ok(old.sku), |sku| skus::find(&sku.name))?,
            size_gib: given.size_gib.unwrap_or(old.size_gib),
            iops: given.iops.or(old.iops),
            mbps: given.mbps.or(old.mbps),
            max_shares: given.max_shares.unwrap_or(old.max_shares),
        };
        let tags = self.tags.as_ref().unwrap_or(&disk.tags).clone();
        let mut disk = Disk { shape, tags, ..disk.clone() };
        keep_settings(&mut disk.settings, &given.rest, SETTINGS, "DiskProperties")?;
        checked(disk)
    }

    fn zone(&self) -> Result<Option<String>> {
        let zones = self.zones.as_deref().unwrap_or_default();
        ensure!(zones.len() <= 1, Error::invalid("A disk can be in only one availability zone."));
        Ok(zones.first().cloned())
    }
}

pub(super) fn checked(disk: Disk) -> Result<Disk> {
    let shape = disk.shape.checked()?;
    ensure!(
        !shape.is_zone_redundant() || disk.zone.is_none(),
        Error::invalid(format!("Availability zone is not supported for disks with SKU {}.", shape.sku))
    );
    check_tags(&disk.tags)?;
    Ok(Disk { shape, ..disk })
}

/// An empty Standard disk that is not stored yet.
pub(super) fn blank(
    world: &mut World,
    group: &str,
    name: &str,
    zone: Option<String>,
    size_gib: u32,
) -> Result<Disk> {
    check_name(name)?;
    world.check_zone(zone.as_deref())?;
    let group = world.ensure_group(Some(group));
    Ok(Disk {
        id: world.config.resource_id(&group, &format!("disks/{name}")),
        name: name.to_owned(),
        unique_id: guid(&mut world.rng),
        zone,
        shape: Shape { sku: skus::DEFAULT, size_gib, iops: None, mbps: None, max_shares: 1 },
        sector_size: 512,
        tags: Tags::new(),
        provisioning: Provisioning::Succeeded,
        background: Background::None,
        managed_by: Vec::new(),
        created_at: world.clock(),
        creation_data: json!({ "createOption": "Empty" }),
        settings: Map::new(),
    })
}

pub(super) fn id(world: &World, input: &Input) -> String {
    world.id_in(input, &format!("disks/{}", input.text("diskName")))
}

pub(super) fn get(world: &mut World, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(render::disk(world, world.disk(&id(world, input))?)))
}

pub(super) fn list(world: &mut World, input: &Input) -> Result<Reply> {
    let disks = world.disks.iter_at(input.seen, "").map(|disk| (disk.id.as_str(), disk));
    paging::page(world, input, disks, |disk| render::disk(world, disk))
}

pub(super) fn put(world: &mut World, input: &Input) -> Result<Reply> {
    let mut body: Body = input.json()?;
    world.check_location(body.location.as_deref().ok_or_else(Error::no_location)?)?;
    let creation = body.properties.creation_data.clone().ok_or_else(|| Error::missing("creationData"))?;
    // Unlike a PATCH, a PUT with no tags removes them.
    body.tags.get_or_insert_default();
    if let Ok(old) = world.disk(&id(world, input)) {
        ensure!(body.zone()? == old.zone, Error::immutable("zones"));
        origins::check_same(&creation, &old.creation_data)?;
        let goal = body.applied_to(old)?;
        return change(world, input, goal);
    }
    let given = Creation::read(&creation)?;
    let source = match given.create_option.as_str() {
        "Empty" => None,
        "Copy" => Some(given.source()?),
        _ => return Err(Error::invalid("The simulator takes only the createOption values Empty and Copy.")),
    };
    let content = source.map(|source| origins::content(world, source)).transpose()?;
    let size = body.properties.size_gib.or(content.as_ref().map(|content| content.size_gib));
    let size = size.ok_or_else(|| Error::missing("diskSizeGB"))?;
    let blank = blank(world, input.text("resourceGroupName"), input.text("diskName"), body.zone()?, size)?;
    let mut disk = Disk { creation_data: creation, ..body.applied_to(&blank)? };
    let sector_size = given.logical_sector_size.or(content.map(|content| content.sector_size));
    disk.sector_size = sector_size.unwrap_or(disk.shape.default_sector_size());
    ensure!(
        !disk.shape.has_own_rates() || disk.zone.is_some() || world.config.zones.is_empty(),
        Error::invalid(format!(
            "Disks with SKU {} need an availability zone in this region.",
            disk.shape.sku
        ))
    );
    source.map_or(Ok(()), |source| origins::check_copy(world, source, &disk))?;
    if disk.shape.has_own_rates() {
        disk.background = source.map_or(Background::None, |_| Background::Running);
    }
    if disk.shape.has_own_rates() && !disk.shape.is_ultra() {
        world.rations.spend(&disk.unique_id, Rationed::Tuning, world.now)?;
    }
    let (id, reply) = (disk.id.clone(), create(world, input, disk));
    if let Some(source) = source {
        world.copy_bytes(source, &id);
    }
    reply
}

fn create(world: &mut World, input: &Input, disk: Disk) -> Result<Reply> {
    let id = disk.id.clone();
    world.disks.put(&key(&id), Some(world.now), Disk { provisioning: Provisioning::Updating, ..disk });
    let operation = world.start(&id, Work::CreateDisk, world.config.delays.create);
    accepted(world, input, &operation)
}

fn accepted(world: &World, input: &Input, operation: &str) -> Result<Reply> {
    let body = render::disk(world, world.disk(&id(world, input))?);
    Ok(world.accepted(input, operation, Reply::new(202, body)))
}

pub(super) fn patch(world: &mut World, input: &Input) -> Result<Reply> {
    let goal = input.json::<Body>()?.applied_to(world.disk(&id(world, input))?)?;
    change(world, input, goal)
}

fn change(world: &mut World, input: &Input, goal: Disk) -> Result<Reply> {
    let (id, old) = (goal.id.clone(), world.disk(&goal.id)?);
    match world.operations.running(&id) {
        Some((operation, Work::CreateDisk)) if goal == *old => return accepted(world, input, operation),
        Some((_, Work::DeleteDisk)) => {
            return Err(Error::not_allowed(format!("Disk {} is marked for deletion.", old.name)));
        }
        Some(_) => return Err(Error::concurrent()),
        None if old.provisioning == Provisioning::Failed => return create(world, input, goal),
        None => check_change(world, old, goal.shape)?,
    }
    let (old, new) = (old.shape, goal.shape);
    if new.sku != old.sku {
        world.rations.spend(&goal.unique_id, Rationed::Conversion, world.now)?;
    } else if (new.iops, new.mbps) != (old.iops, old.mbps) {
        world.rations.spend(&goal.unique_id, Rationed::Tuning, world.now)?;
    }
    set_state(world, &id, Provisioning::Updating);
    let operation = world.start(&id, Work::UpdateDisk(Box::new(goal)), world.config.delays.modify);
    accepted(world, input, &operation)
}

fn check_change(world: &World, disk: &Disk, new: Shape) -> Result<()> {
    let (name, old) = (&disk.name, disk.shape);
    ensure!(
        new.size_gib >= old.size_gib,
        Error::bad_request(format!("Disk '{name}' cannot be shrunk: its size can only be increased."))
    );
    ensure!(
        new.sku == old.sku || !(old.has_own_rates() || new.is_ultra()),
        Error::not_allowed(format!(
            "Changing a disk's account type from {} to {} is not supported.",
            old.sku, new.sku
        ))
    );
    let is_allocated = |id: &&String| world.vm(id).is_ok_and(|vm| vm.power != Power::Deallocated);
    let Some(vm) = disk.managed_by.iter().find(is_allocated) else { return Ok(()) };
    ensure!(
        new.sku == old.sku && new.max_shares == old.max_shares,
        Error::not_allowed(format!(
            "Cannot change the account type or maxShares of disk {name} while it is attached to running VM {vm}."
        ))
    );
    if new.size_gib == old.size_gib {
        return Ok(());
    }
    let cached = world.vm(vm)?.data_disk(&disk.id).is_some_and(|entry| entry.caching != Caching::None);
    ensure!(
        old.has_own_rates() || old.size_gib > 4096 || new.size_gib <= 4096,
        Error::not_allowed(format!(
            "Disks cannot be resized beyond 4096 GiB when attached to a VM. Detach disk {name} from VM {vm} \
             and try again."
        ))
    );
    ensure!(
        old.max_shares == 1 && !world.troubles.offline_resize.contains(&key(&disk.id)),
        Error::not_allowed(format!(
            "Cannot resize disk {name} while it is attached to running VM {vm}. Resizing a disk of an Azure \
             Virtual Machine requires the virtual machine to be deallocated."
        ))
    );
    ensure!(
        !cached || new.can_cache(),
        Error::bad_request(
            "Only Disk CachingType 'None' is supported for disk with size greater than 4095 GB."
        )
    );
    Ok(())
}

pub(super) fn delete(world: &mut World, input: &Input) -> Result<Reply> {
    let id = id(world, input);
    let Ok(disk) = world.disk(&id) else { return Ok(Reply::new(204, Value::Null)) };
    check_unattached(disk)?;
    let operation = match world.operations.running(&id) {
        Some((operation, Work::DeleteDisk)) => operation.clone(),
        Some(_) => return Err(Error::concurrent()),
        None => {
            set_state(world, &id, Provisioning::Deleting);
            world.start(&id, Work::DeleteDisk, world.config.delays.delete)
        }
    };
    Ok(world.accepted(input, &operation, Reply::new(202, Value::Null)))
}

pub(super) fn check_unattached(disk: &Disk) -> Result<()> {
    let attached =
        |vm| Error::not_allowed(format!("Disk {} is attached to VM {vm}.", last_segment(&disk.id)));
    disk.managed_by.first().map(attached).map_or(Ok(()), Err)
}

fn set_state(world: &mut World, id: &str, state: Provisioning) {
    world.disks.update(&key(id), world.now, |disk| disk.provisioning = state);
}

pub(super) fn finish_create(world: &mut World, id: &str, doom: Option<Error>) -> Result<Value> {
    let disk = world.disk(id)?;
    let failure = doom.or_else(|| stock_out(world, disk)).or_else(|| over_quota(world, disk));
    set_state(world, id, if failure.is_some() { Provisioning::Failed } else { Provisioning::Succeeded });
    if failure.is_none() && world.disk(id)?.background == Background::Running {
        world.start_background(id);
    }
    failure.map_or_else(|| Ok(render::disk(world, world.disk(id)?)), Err)
}

pub(super) fn finish_update(world: &mut World, goal: Disk, doom: Option<Error>) -> Result<Value> {
    let (id, old) = (key(&goal.id), world.disk(&goal.id)?.shape);
    let needs_room = goal.shape.size_gib > old.size_gib || goal.shape.sku != old.sku;
    if let Some(error) = doom.or_else(|| over_quota(world, &goal).filter(|_| needs_room)) {
        set_state(world, &id, Provisioning::Succeeded);
        return Err(error);
    }
    let converts = goal.shape.has_own_rates() && !old.has_own_rates();
    world.disks.update(&id, world.now, |disk| {
        let background = if converts { Background::Running } else { disk.background };
        *disk = Disk { managed_by: disk.managed_by.clone(), background, ..goal };
    });
    if converts {
        world.start_background(&id);
    }
    Ok(render::disk(world, world.disk(&id)?))
}

pub(super) fn finish_background(world: &mut World, id: &str) {
    world.disks.update(id, world.now, |disk| disk.background = Background::Done);
}

pub(super) fn finish_delete(world: &mut World, id: &str, doom: Option<Error>) -> Result<Value> {
    if let Some(error) = doom {
        set_state(world, id, Provisioning::Succeeded);
        return Err(error);
    }
    world.abandon(id);
    world.disks.remove(id, world.now);
    Ok(Value::Null)
}

fn stock_out(world: &World, disk: &Disk) -> Option<Error> {
    let sku = disk.shape.sku;
    let (code, place) =
        if disk.zone.is_some() { ("ZonalAllocationFailed", "zone") } else { ("AllocationFailed", "region") };
    let message = format!("Allocation failed. We do not have sufficient capacity for {sku} in this {place}.");
    world.troubles.stock_outs.contains(&(disk.zone.clone(), sku)).then(|| Error::new(409, code, message))
}

fn over_quota(world: &World, disk: &Disk) -> Option<Error> {
    let Shape { sku, size_gib, .. } = disk.shape;
    let limit = *world.troubles.quotas.get(sku)?;
    let counts = |other: &&Disk| {
        let unborn = matches!(world.operations.running(&other.id), Some((_, Work::CreateDisk)));
        other.shape.sku == sku && other.id != disk.id && other.provisioning != Provisioning::Failed && !unborn
    };
    let used: u64 = world.disks.iter().filter(counts).map(|other| u64::from(other.shape.size_gib)).sum();
    (used + u64::from(size_gib) > limit).then(|| {
        Error::not_allowed(format!(
            "Operation could not be completed as it results in exceeding approved {sku} quota. Current Limit: \
             {limit}, Current Usage: {used}, Additional Required: {size_gib}."
        ))
    })
}
