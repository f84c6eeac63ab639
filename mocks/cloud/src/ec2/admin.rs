//! The JSON admin API, for those who run the simulator as a program.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{Error, Result};
use super::{Ec2, NewInstance, Power};

pub(super) fn routes(ec2: Ec2) -> Router {
    Router::new()
        .route("/volumes", get(async |State(ec2): State<Ec2>| Json(ec2.volumes())))
        .route("/snapshots", get(async |State(ec2): State<Ec2>| Json(ec2.snapshots())))
        .route("/instances", get(async |State(ec2): State<Ec2>| Json(ec2.instances())).post(add_instance))
        .route("/world", post(change_world))
        .with_state(ec2)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        (status, Json(json!({ "code": self.code, "message": self.message }))).into_response()
    }
}

async fn add_instance(State(ec2): State<Ec2>, Json(new): Json<NewInstance>) -> Result<Json<Value>> {
    Ok(Json(json!({ "id": ec2.add_instance(new)? })))
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
enum Change {
    Stop { instance: String },
    Start { instance: String },
    SetPower { instance: String, power: Power },
    Terminate { instance: String },
    AddInterface { instance: String },
    Attach { volume: String, instance: String, device: String },
    Detach { volume: String, instance: String },
    Delete { volume: String },
    FailModification { volume: String, message: String },
    DeleteSnapshot { snapshot: String },
    FailSnapshot { volume: String, message: String },
    SetSnapshotQuota { count: Option<usize> },
    SetCapacity { zone: String, volume_type: String, out: bool },
    SetQuota { volume_type: String, gib: Option<u64> },
    SetKey { key: String, denied: bool },
    SetDevice { instance: String, device: String, stuck: bool },
}

async fn change_world(State(ec2): State<Ec2>, Json(change): Json<Change>) -> Result<StatusCode> {
    match change {
        Change::Stop { instance } => ec2.stop_instance(&instance)?,
        Change::Start { instance } => ec2.start_instance(&instance)?,
        Change::SetPower { instance, power } => ec2.set_power(&instance, power)?,
        Change::Terminate { instance } => ec2.terminate_instance(&instance)?,
        Change::AddInterface { instance } => ec2.add_interface(&instance)?,
        Change::Attach { volume, instance, device } => ec2.attach_volume(&volume, &instance, &device)?,
        Change::Detach { volume, instance } => ec2.detach_volume(&volume, &instance)?,
        Change::Delete { volume } => ec2.delete_volume(&volume)?,
        Change::FailModification { volume, message } => ec2.fail_next_modification(&volume, &message)?,
        Change::DeleteSnapshot { snapshot } => ec2.delete_snapshot(&snapshot)?,
        Change::FailSnapshot { volume, message } => ec2.fail_next_snapshot(&volume, &message)?,
        Change::SetSnapshotQuota { count } => ec2.set_snapshot_quota(count),
        Change::SetCapacity { zone, volume_type, out } => {
            ec2.set_out_of_capacity(&zone, &volume_type, out)?
        }
        Change::SetQuota { volume_type, gib } => ec2.set_storage_quota(&volume_type, gib)?,
        Change::SetKey { key, denied } => ec2.set_key_denied(&key, denied),
        Change::SetDevice { instance, device, stuck } => ec2.set_device_stuck(&instance, &device, stuck)?,
    }
    Ok(StatusCode::NO_CONTENT)
}
