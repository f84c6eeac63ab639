//! Resources as the API writes them: int64 as text, links in full, and nothing that is empty.

use http::StatusCode;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::{Value, json};

use super::labels;
use super::model::{Attachment, Disk, Instance, Operation, Scope, Snapshot, SnapshotStatus, region_of};
use super::world::World;

pub(super) fn link(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/{path}")
}

/// Drops an object's null and empty fields.
pub(super) fn sparse(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            other => !other.is_null(),
        });
    }
    object
}

pub(super) fn disk(world: &World, disk: &Disk) -> Value {
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    let zone_link = |zone: &String| link(&world.scope_path(&Scope::Zone(zone.clone())));
    let replicas: Vec<_> = disk.zones.iter().filter(|_| disk.zones.len() > 1).map(zone_link).collect();
    let mut object = json!({
        "kind": "compute#disk",
        "id": disk.id.to_string(),
        "creationTimestamp": time(disk.created_at),
        "name": disk.name,
        "description": disk.description,
        "sizeGb": disk.shape.size_gib.to_string(),
        "status": disk.status,
        "selfLink": link(&disk.path),
        "type": link(&world.path(&disk.scope, "diskTypes", disk.shape.disk_type)),
        "users": disk.users.iter().map(|user| link(user)).collect::<Vec<_>>(),
        "labels": disk.labels,
        "labelFingerprint": labels::fingerprint(&disk.labels),
        "replicaZones": replicas,
        "physicalBlockSizeBytes": "4096",
        "provisionedIops": text(disk.shape.iops),
        "provisionedThroughput": text(disk.shape.throughput),
        "accessMode": disk.shape.access_mode,
        "diskEncryptionKey": disk.kms_key.as_ref().map(|key| json!({ "kmsKeyName": key })),
        "enableConfidentialCompute": disk.confidential,
        "storagePool": disk.storage_pool.as_deref().map(link),
    });
    if let Some(source) = &disk.source {
        object[source.kind.field()] = link(&source.path).into();
        object[format!("{}Id", source.kind.field())] = source.id.to_string().into();
    }
    scoped(world, &disk.scope, object)
}

pub(super) fn snapshot(_: &World, snapshot: &Snapshot) -> Value {
    let status = match snapshot.status {
        SnapshotStatus::Creating | SnapshotStatus::Uploading if snapshot.is_image => json!("PENDING"),
        status => json!(status),
    };
    sparse(json!({
        "kind": if snapshot.is_image { "compute#image" } else { "compute#snapshot" },
        "id": snapshot.id.to_string(),
        "creationTimestamp": time(snapshot.created_at),
        "name": snapshot.name,
        "description": snapshot.description,
        "status": status,
        "sourceDisk": link(&snapshot.source_disk),
        "sourceDiskId": snapshot.source_disk_id.to_string(),
        "diskSizeGb": snapshot.size_gib.to_string(),
        "labels": snapshot.labels,
        "storageLocations": [snapshot.storage_location],
        "family": snapshot.family,
        "selfLink": link(&snapshot.path),
    }))
}

pub(super) fn instance(world: &World, instance: &Instance) -> Value {
    let attached = |attached: &Attachment| {
        sparse(json!({
            "kind": "compute#attachedDisk",
            "type": "PERSISTENT",
            "mode": attached.mode,
            "source": link(&attached.disk),
            "deviceName": attached.device_name,
            "index": attached.index,
            "boot": attached.index == 0,
            "autoDelete": attached.auto_delete,
            "diskSizeGb": world.disks.get(&attached.disk).map(|disk| disk.shape.size_gib.to_string()),
        }))
    };
    let scope = Scope::Zone(instance.zone.clone());
    let object = json!({
        "kind": "compute#instance",
        "id": instance.id.to_string(),
        "creationTimestamp": time(instance.created_at),
        "name": instance.name,
        "machineType": link(&world.path(&scope, "machineTypes", &instance.machine_type)),
        "status": instance.status,
        "disks": instance.disks.iter().map(attached).collect::<Vec<_>>(),
        "labels": instance.labels,
        "selfLink": link(&instance.path),
    });
    scoped(world, &scope, object)
}

pub(super) fn operation(world: &World, operation: &Operation) -> Value {
    let error = operation.error.as_ref();
    let phrase = error.and_then(|error| StatusCode::from_u16(error.status).ok()?.canonical_reason());
    let object = json!({
        "kind": "compute#operation",
        "id": operation.id.to_string(),
        "name": operation.name,
        "clientOperationId": operation.request_id,
        "operationType": operation.action.rsplit('.').next(),
        "targetLink": link(&operation.target),
        "targetId": operation.target_id.to_string(),
        "status": operation.status,
        "progress": if operation.is_done() { 100 } else { 0 },
        "insertTime": time(operation.inserted_at),
        "startTime": operation.started_at.map(time),
        "endTime": operation.ended_at.map(time),
        "error": error.map(|error| json!({ "errors": [{ "code": error.code, "message": error.message }] })),
        "httpErrorStatusCode": error.map(|error| error.status),
        "httpErrorMessage": phrase.map(str::to_uppercase),
        "selfLink": link(&operation.path),
    });
    scoped(world, &operation.scope, object)
}

pub(super) fn zone(world: &World, name: &str) -> Value {
    let scope = Scope::Zone(name.to_owned());
    json!({
        "kind": "compute#zone",
        "name": name,
        "description": name,
        "status": if world.is_down(&scope) { "DOWN" } else { "UP" },
        "region": link(&world.scope_path(&Scope::Region(region_of(name).to_owned()))),
        "selfLink": link(&world.scope_path(&scope)),
    })
}

fn scoped(world: &World, scope: &Scope, mut object: Value) -> Value {
    let field = match scope {
        Scope::Zone(_) => "zone",
        Scope::Region(_) => "region",
        Scope::Global => return sparse(object),
    };
    object[field] = link(&world.scope_path(scope)).into();
    sparse(object)
}

/// The API writes Pacific time.
fn time(at: Timestamp) -> String {
    format!("{:.3}", at.display_with_offset(Offset::constant(-8)))
}
