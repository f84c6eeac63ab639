//! Cinder's volumes, with their attachments, messages and zones.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::config::{DEFAULT_TYPE, MULTIATTACH_TYPE};
use super::error::{Error, Result};
use super::model::Volume;
use super::paging::page;
use super::request::{Request, text};
use super::world::{Change, World};

const SOURCES: [&str; 3] = ["snapshot_id", "source_volid", "backup_id"];

/// What a new volume takes from its source.
struct Source {
    gib: u32,
    /// The volume that it is, or that it is a snapshot of.
    volume: Option<Volume>,
}

pub(super) fn create(world: &mut World, request: &Request) -> Result<Value> {
    let plain = ["name", "description", "size", "volume_type", "availability_zone", "metadata"];
    let sources = if request.version >= 47 { &SOURCES[..] } else { &SOURCES[..2] };
    let asked = request.object("volume", &[&plain[..], sources].concat())?;
    let gib = size(&asked["size"])?;
    let origin = SOURCES.into_iter().find_map(|field| Some((field, asked[field].as_str()?.to_owned())));
    let source = origin.as_ref().map(|(field, id)| source(world, field, id)).transpose()?;
    if source.as_ref().is_some_and(|source| source.gib > gib) {
        return Err(Error::bad(format!(
            "Invalid input received: Volume size '{gib}'GB cannot be smaller than its source"
        )));
    }
    let parent = source.and_then(|source| source.volume);
    let volume_type = asked["volume_type"].as_str().or(parent.as_ref().map(|parent| &*parent.volume_type));
    let volume_type = volume_type.unwrap_or(DEFAULT_TYPE);
    if ![DEFAULT_TYPE, MULTIATTACH_TYPE].contains(&volume_type) {
        return Err(Error::missing("Volume type with name", volume_type));
    }
    let zone = zone(world, asked["availability_zone"].as_str(), parent.as_ref())?;
    let hints =
        request.body["OS-SCH-HNT:scheduler_hints"].as_object().into_iter().flat_map(|hints| hints.values());
    for id in hints.filter_map(Value::as_array).flatten() {
        world.volume(text(id)).map_err(|error| Error::bad(error.message))?;
    }
    check_quota(world, gib)?;
    let volume = Volume {
        id: world.uuid(),
        name: text(&asked["name"]).into(),
        status: "creating",
        gib,
        zone,
        volume_type: volume_type.into(),
        metadata: metadata(asked)?,
        created_at: world.timestamp(world.now),
        origin,
        attachments: Vec::new(),
    };
    world.begin(request.route.action, Change::Create(volume.id.clone()));
    Ok(json!({"volume": render(world.volumes.entry(volume.id.clone()).or_insert(volume))}))
}

fn source(world: &mut World, field: &str, id: &str) -> Result<Source> {
    if field == "source_volid" {
        let volume = world.volume(id)?.clone();
        require_status(&volume, &["available", "in-use"], "be cloned")?;
        return Ok(Source { gib: volume.gib, volume: Some(volume) });
    }
    let snapshot = world.snapshot(id, field == "backup_id")?.clone();
    if snapshot.status != "available" {
        return Err(Error::bad(
            "Invalid snapshot: Originating snapshot status must be one of 'available' values",
        ));
    }
    Ok(Source {
        gib: snapshot.gib,
        volume: world.volumes.get(&snapshot.volume).filter(|_| !snapshot.is_backup).cloned(),
    })
}

fn zone(world: &World, asked: Option<&str>, parent: Option<&Volume>) -> Result<String> {
    let zones = &world.config.storage_zones;
    let zone = match asked.or(parent.map(|parent| &*parent.zone)) {
        Some(zone) if zones.iter().any(|known| known == zone) => zone,
        Some(zone) if !world.config.zone_fallback => {
            return Err(Error::bad(format!("Availability zone '{zone}' is invalid.")));
        }
        _ => zones.first().map_or("nova", String::as_str),
    };
    if parent.is_some_and(|parent| parent.zone != zone) {
        return Err(Error::bad(
            "Invalid input received: Volume must be in the same availability zone as its source",
        ));
    }
    Ok(zone.into())
}

fn size(value: &Value) -> Result<u32> {
    let gib = i32::deserialize(value).ok().filter(|gib| *gib > 0);
    gib.map(i32::unsigned_abs).ok_or_else(|| Error::bad("Invalid input for field/attribute size."))
}

pub(super) fn metadata(asked: &Value) -> Result<BTreeMap<String, String>> {
    let is_key = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || "-_:. /".contains(c));
    let metadata = Option::<BTreeMap<String, String>>::deserialize(&asked["metadata"])
        .ok()
        .map(Option::unwrap_or_default);
    let metadata =
        metadata.filter(|all| all.iter().all(|(key, value)| is_key(key) && value.chars().count() <= 255));
    metadata.ok_or_else(|| Error::bad("Invalid input for field/attribute metadata."))
}

fn check_quota(world: &World, more: u32) -> Result<()> {
    let used: u64 = world.volumes.values().map(|volume| u64::from(volume.gib)).sum();
    match world.config.quota_gib {
        Some(quota) if used + u64::from(more) > quota => Err(Error::new(
            413,
            format!("Requested {more}G exceeds allowed gigabytes quota: {used}G of {quota}G are used."),
        )),
        _ => Ok(()),
    }
}

pub(super) fn require_status(volume: &Volume, allowed: &[&str], to: &str) -> Result<()> {
    let Volume { id, status, .. } = volume;
    if allowed.contains(status) {
        return Ok(());
    }
    Err(Error::invalid_volume(format!(
        "Volume {id} status must be {} to {to}, but it is {status}.",
        allowed.join(" or ")
    )))
}

pub(super) fn get(world: &mut World, request: &Request) -> Result<Value> {
    Ok(json!({"volume": render(world.volume(request.param("volume"))?)}))
}

pub(super) fn list(world: &mut World, request: &Request) -> Result<Value> {
    let volumes = world.volumes.values().filter(|volume| request.admits("name", &volume.name));
    page(world, request, "volumes", volumes.map(render).collect())
}

pub(super) fn extend(world: &mut World, request: &Request) -> Result<Value> {
    let (id, gib) =
        (request.param("volume"), size(&request.object("os-extend", &["new_size"])?["new_size"])?);
    let volume = world.volume(id)?;
    require_status(
        volume,
        if request.version >= 42 { &["available", "in-use"] } else { &["available"] },
        "extend",
    )?;
    let more = gib.checked_sub(volume.gib).filter(|more| *more > 0);
    check_quota(
        world,
        more.ok_or_else(|| Error::bad("Invalid input received: New size for extend must be greater"))?,
    )?;
    world.volume(id)?.status = "extending";
    world.begin(request.route.action, Change::Extend(id.into(), gib));
    Ok(Value::Null)
}

/// Cinder does not ask Nova.
pub(super) fn delete(world: &mut World, request: &Request) -> Result<Value> {
    let id = request.param("volume");
    let has_snapshots = world.snapshots.values().any(|snapshot| snapshot.volume == id && !snapshot.is_backup);
    let volume = world.volume(id)?;
    if has_snapshots || !["available", "error"].contains(&volume.status) {
        return Err(Error::invalid_volume(
            "Volume status must be available or error and must not be attached or have snapshots.",
        ));
    }
    volume.status = "deleting";
    world.begin(request.route.action, Change::Delete(id.into()));
    Ok(Value::Null)
}

pub(super) fn list_attachments(world: &mut World, request: &Request) -> Result<Value> {
    request.require_version(27)?;
    let volumes = world.volumes.values().filter(|volume| request.admits("volume_id", &volume.id));
    let attachments = volumes.flat_map(|volume| {
        let attachments = volume.attachments.iter();
        attachments.map(|held| json!({"id": held.id, "status": held.status, "instance": held.server, "volume_id": volume.id}))
    });
    page(world, request, "attachments", attachments.collect())
}

pub(super) fn list_messages(world: &mut World, request: &Request) -> Result<Value> {
    request.require_version(3)?;
    let messages =
        world.messages.iter().rev().filter(|message| request.admits("resource_uuid", &message.resource));
    let messages = messages.map(|message| {
        json!({"id": message.id, "resource_uuid": message.resource, "created_at": message.created_at, "user_message": message.text})
    });
    page(world, request, "messages", messages.collect())
}

pub(super) fn list_zones(world: &mut World, _: &Request) -> Result<Value> {
    let zones = world
        .config
        .storage_zones
        .iter()
        .map(|zone| json!({"zoneName": zone, "zoneState": {"available": true}}));
    Ok(json!({"availabilityZoneInfo": Vec::from_iter(zones)}))
}

/// Only complete attachments show.
fn render(volume: &Volume) -> Value {
    let attachments = volume.attachments.iter().filter(|held| held.status == "attached").map(|held| {
        json!({"id": volume.id, "attachment_id": held.id, "volume_id": volume.id, "server_id": held.server, "device": held.device})
    });
    let origin = |field| volume.origin.as_ref().filter(|(used, _)| *used == field).map(|(_, id)| id);
    json!({
        "id": volume.id,
        "name": volume.name,
        "status": volume.status,
        "size": volume.gib,
        "availability_zone": volume.zone,
        "volume_type": volume.volume_type,
        "multiattach": volume.volume_type == MULTIATTACH_TYPE,
        "metadata": volume.metadata,
        "created_at": volume.created_at,
        "snapshot_id": origin("snapshot_id"),
        "source_volid": origin("source_volid"),
        "attachments": Vec::from_iter(attachments),
    })
}
