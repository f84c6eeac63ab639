//! Cinder's snapshots and backups.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::error::{Error, Result};
use super::model::Snapshot;
use super::paging::page;
use super::request::{Request, text};
use super::volumes::{metadata, require_status};
use super::world::{Change, World};

impl World {
    pub(super) fn snapshot(&mut self, id: &str, is_backup: bool) -> Result<&mut Snapshot> {
        let found = self.snapshots.get_mut(id).filter(|snapshot| snapshot.is_backup == is_backup);
        found.ok_or_else(|| Error::missing(if is_backup { "Backup" } else { "Snapshot" }, id))
    }

    pub(super) fn add_snapshot(&mut self, name: &str, volume: &str) -> Result<&mut Snapshot> {
        let snapshot = Snapshot {
            gib: self.volume(volume)?.gib,
            id: self.uuid(),
            name: name.into(),
            status: "creating",
            volume: volume.into(),
            metadata: BTreeMap::new(),
            created_at: self.timestamp(self.now),
            is_backup: false,
        };
        Ok(self.snapshots.entry(snapshot.id.clone()).or_insert(snapshot))
    }
}

fn is_about_backups(request: &Request) -> bool {
    request.route.action.starts_with("backups.")
}

pub(super) fn create(world: &mut World, request: &Request) -> Result<Value> {
    let asked = request.object("snapshot", &["name", "description", "volume_id", "force", "metadata"])?;
    let (volume, metadata) = (text(&asked["volume_id"]), metadata(asked)?);
    let allowed: &[&str] = if asked["force"] == true { &["available", "in-use"] } else { &["available"] };
    require_status(world.volume(volume)?, allowed, "be snapshotted")?;
    let snapshot = world.add_snapshot(text(&asked["name"]), volume)?;
    snapshot.metadata = metadata;
    let (id, reply) = (snapshot.id.clone(), json!({"snapshot": render(snapshot, request)}));
    world.begin(request.route.action, Change::TakeSnapshot(id));
    Ok(reply)
}

pub(super) fn get(world: &mut World, request: &Request) -> Result<Value> {
    let is_backup = is_about_backups(request);
    let key = if is_backup { "backup" } else { "snapshot" };
    Ok(json!({key: render(world.snapshot(request.param("snapshot"), is_backup)?, request)}))
}

pub(super) fn list(world: &mut World, request: &Request) -> Result<Value> {
    let is_backup = is_about_backups(request);
    let is_wanted =
        |snapshot: &&Snapshot| snapshot.is_backup == is_backup && request.admits("name", &snapshot.name);
    let all = world.snapshots.values().filter(is_wanted).map(|snapshot| render(snapshot, request)).collect();
    page(world, request, if is_backup { "backups" } else { "snapshots" }, all)
}

pub(super) fn delete(world: &mut World, request: &Request) -> Result<Value> {
    let id = request.param("snapshot");
    let snapshot = world.snapshot(id, is_about_backups(request))?;
    if !["available", "error"].contains(&snapshot.status) {
        return Err(Error::bad("Invalid snapshot: Snapshot status must be available or error."));
    }
    snapshot.status = "deleting";
    world.begin(request.route.action, Change::DeleteSnapshot(id.into()));
    Ok(Value::Null)
}

fn render(snapshot: &Snapshot, request: &Request) -> Value {
    let mut shown = json!({
        "id": snapshot.id,
        "name": snapshot.name,
        "status": snapshot.status,
        "size": snapshot.gib,
        "volume_id": snapshot.volume,
        "created_at": snapshot.created_at,
    });
    if !snapshot.is_backup || request.version >= 43 {
        shown["metadata"] = json!(snapshot.metadata);
    }
    shown
}
