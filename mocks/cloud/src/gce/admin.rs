//! The JSON admin API, for those who run the simulator as a program.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{Error, Result};
use super::{Gce, Instance, InstanceStatus, Mode, NewDisk, NewInstance};

pub(super) fn routes(gce: Gce) -> Router {
    Router::new()
        .route("/disks", get(async |State(gce): State<Gce>| Json(gce.disks())).post(create_disk))
        .route("/instances", get(async |State(gce): State<Gce>| Json(gce.instances())).post(add_instance))
        .route("/snapshots", get(async |State(gce): State<Gce>| Json(gce.snapshots())))
        .route("/operations", get(async |State(gce): State<Gce>| Json(gce.operations())))
        .route("/world", post(change_world))
        .with_state(gce)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST), Json(self)).into_response()
    }
}

async fn create_disk(State(gce): State<Gce>, Json(new): Json<NewDisk>) -> Result<Json<Value>> {
    Ok(Json(json!({ "path": gce.create_disk(new)? })))
}

async fn add_instance(State(gce): State<Gce>, Json(new): Json<NewInstance>) -> Result<Json<Instance>> {
    gce.add_instance(new).map(Json)
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
enum Change {
    DeleteInstance { instance: String },
    ReplaceInstance { instance: String },
    SetStatus { instance: String, status: InstanceStatus },
    Attach { disk: String, instance: String, device: String, mode: Option<Mode> },
    Detach { disk: String, instance: String },
    Delete { disk: String },
    FailSnapshot { snapshot: String },
    DeleteSnapshot { snapshot: String },
    SetCapacity { zone: String, disk_type: String, out: bool },
    SetQuota { disk_type: String, gib: Option<u64> },
    SetZone { zone: String, down: bool },
    FailOperation { action: String, code: String, message: String },
    HoldOperation { action: String },
    ReleaseOperation { hold: usize },
}

async fn change_world(State(gce): State<Gce>, Json(change): Json<Change>) -> Result<Response> {
    match change {
        Change::DeleteInstance { instance } => gce.delete_instance(&instance)?,
        Change::ReplaceInstance { instance } => drop(gce.replace_instance(&instance)?),
        Change::SetStatus { instance, status } => gce.set_status(&instance, status)?,
        Change::Attach { disk, instance, device, mode } => {
            gce.attach_disk(&disk, &instance, &device, mode.unwrap_or_default())?;
        }
        Change::Detach { disk, instance } => gce.detach_disk(&disk, &instance)?,
        Change::Delete { disk } => gce.delete_disk(&disk)?,
        Change::FailSnapshot { snapshot } => gce.fail_snapshot(&snapshot)?,
        Change::DeleteSnapshot { snapshot } => gce.delete_snapshot(&snapshot)?,
        Change::SetCapacity { zone, disk_type, out } => gce.set_out_of_capacity(&zone, &disk_type, out)?,
        Change::SetQuota { disk_type, gib } => gce.set_storage_quota(&disk_type, gib)?,
        Change::SetZone { zone, down } => gce.set_zone_down(&zone, down)?,
        Change::FailOperation { action, code, message } => {
            drop(gce.fail_next_operation(&action, &code, &message)?)
        }
        Change::HoldOperation { action } => {
            return Ok(Json(json!({ "hold": gce.hold_next_operation(&action)?.fault.id() })).into_response());
        }
        Change::ReleaseOperation { hold } => gce.lock().world.release(hold)?,
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}
