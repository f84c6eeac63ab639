//! The JSON admin API, for those who run the simulator as a program.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{Error, Result};
use super::{Arm, NewDisk, NewVm, Power};

pub(super) fn routes(arm: Arm) -> Router {
    Router::new()
        .route("/disks", get(async |State(arm): State<Arm>| Json(arm.disks())))
        .route("/snapshots", get(async |State(arm): State<Arm>| Json(arm.snapshots())))
        .route("/vms", get(async |State(arm): State<Arm>| Json(arm.vms())).post(add_vm))
        .route("/world", post(change_world))
        .with_state(arm)
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST), Json(self)).into_response()
    }
}

async fn add_vm(State(arm): State<Arm>, Json(new): Json<NewVm>) -> Result<Json<Value>> {
    let vm = arm.add_vm(new)?;
    Ok(Json(json!({
        "id": vm.id, "node_name": vm.node_name, "provider_id": vm.provider_id(), "labels": vm.node_labels(),
    })))
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
enum Change {
    ReplaceVm { vm: String },
    DeleteVm { vm: String },
    SetPower { vm: String, power: Power },
    Create { name: String, zone: Option<String>, size_gib: u32 },
    Attach { disk: String, vm: String, lun: Option<u32> },
    Detach { disk: String, vm: String },
    Delete { disk: String },
    DeleteSnapshot { id: String },
    FailNextOperation { id: String, error: Error },
    SetCapacity { zone: Option<String>, sku: String, out: bool },
    SetQuota { sku: String, gib: Option<u64> },
    SetOfflineResize { disk: String, only: bool },
    SetDetach { disk: String, stuck: bool },
}

async fn change_world(State(arm): State<Arm>, Json(change): Json<Change>) -> Result<()> {
    match change {
        Change::ReplaceVm { vm } => arm.replace_vm(&vm).map(drop),
        Change::DeleteVm { vm } => arm.delete_vm(&vm),
        Change::SetPower { vm, power } => arm.set_power(&vm, power),
        Change::Create { name, zone, size_gib } => {
            arm.create_disk(NewDisk::new(name, zone.as_deref(), size_gib)).map(drop)
        }
        Change::Attach { disk, vm, lun } => arm.attach_disk(&disk, &vm, lun),
        Change::Detach { disk, vm } => arm.detach_disk(&disk, &vm),
        Change::Delete { disk } => arm.delete_disk(&disk),
        Change::DeleteSnapshot { id } => arm.delete_snapshot(&id),
        Change::FailNextOperation { id, error } => arm.fail_next_operation(&id, error),
        Change::SetCapacity { zone, sku, out } => arm.set_out_of_capacity(zone.as_deref(), &sku, out),
        Change::SetQuota { sku, gib } => arm.set_storage_quota(&sku, gib),
        Change::SetOfflineResize { disk, only } => arm.set_offline_resize_only(&disk, only),
        Change::SetDetach { disk, stuck } => arm.set_detach_stuck(&disk, stuck),
    }
}
