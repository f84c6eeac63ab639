//! The JSON admin API, for those who run the simulator as a program.

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;

use super::{Power, VCenter};

pub(super) fn routes(vcenter: VCenter) -> Router {
    Router::new()
        .route("/disks", get(async |State(vcenter): State<VCenter>| Json(vcenter.disks())))
        .route("/vms", get(async |State(vcenter): State<VCenter>| Json(vcenter.vms())))
        .route("/snapshots", get(async |State(vcenter): State<VCenter>| Json(vcenter.snapshots())))
        .route("/world", post(change_world))
        .with_state(vcenter)
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
enum Change {
    Attach { disk: String, vm: String },
    Detach { disk: String, vm: String },
    Delete { disk: String },
    Unlist { disk: String },
    DestroyVm { vm: String },
    SetVmSnapshot { vm: String, name: Option<String> },
    SetVmPower { vm: String, power: Power },
    SetVmDisconnected { vm: String, disconnected: bool },
    EndSessions,
}

async fn change_world(
    State(vcenter): State<VCenter>,
    Json(change): Json<Change>,
) -> Result<StatusCode, (StatusCode, String)> {
    let outcome = match change {
        Change::Attach { disk, vm } => vcenter.attach_disk(&disk, &vm),
        Change::Detach { disk, vm } => vcenter.detach_disk(&disk, &vm),
        Change::Delete { disk } => vcenter.delete_disk(&disk),
        Change::Unlist { disk } => vcenter.edit_disk(&disk, |disk| disk.is_listed = false),
        Change::DestroyVm { vm } => vcenter.destroy_vm(&vm),
        Change::SetVmSnapshot { vm, name } => vcenter.set_vm_snapshot(&vm, name.as_deref()),
        Change::SetVmPower { vm, power } => vcenter.set_vm_power(&vm, power),
        Change::SetVmDisconnected { vm, disconnected } => vcenter.set_vm_disconnected(&vm, disconnected),
        Change::EndSessions => {
            vcenter.end_sessions();
            Ok(())
        }
    };
    outcome.map(|()| StatusCode::NO_CONTENT).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}
