//! The claim's status at each stage of a resize or a modification, as kubelet and quota expect it.

use hawser_provider::Size;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::{names, objects::Claim, problem::GrpcCode};

pub(super) const RESIZING: &str = "Resizing";
pub(crate) const FILE_SYSTEM_PENDING: &str = "FileSystemResizePending";
pub(crate) const CONTROLLER_ERROR: &str = "ControllerResizeError";
pub(crate) const NODE_ERROR: &str = "NodeResizeError";
const MODIFYING: &str = "ModifyingVolume";
pub(crate) const MODIFY_ERROR: &str = "ModifyVolumeError";

pub(super) const IN_PROGRESS: &str = "ControllerResizeInProgress";
pub(super) const INFEASIBLE: &str = "ControllerResizeInfeasible";
pub(super) const NODE_PENDING: &str = "NodeResizePending";
pub(super) const NODE_IN_PROGRESS: &str = "NodeResizeInProgress";
pub(super) const NODE_INFEASIBLE: &str = "NodeResizeInfeasible";

pub(super) const MODIFY_PENDING: &str = "Pending";
pub(super) const MODIFY_IN_PROGRESS: &str = "InProgress";
pub(super) const MODIFY_INFEASIBLE: &str = "Infeasible";

pub(super) fn started(claim: &Claim, target: Size, now: &Time) -> Value {
    let mut patch = at_stage(claim, Some(IN_PROGRESS), &[(RESIZING, None)], now);
    patch["status"]["allocatedResources"] = json!({"storage": target.to_string()});
    patch["metadata"] = json!({"annotations": {names::NODE_EXPANSION_NOT_REQUIRED: null}});
    patch
}

pub(super) fn refused(claim: &Claim, message: &str, infeasible: bool, now: &Time) -> Value {
    let stage = if infeasible { INFEASIBLE } else { IN_PROGRESS };
    at_stage(claim, Some(stage), &[(RESIZING, None), (CONTROLLER_ERROR, Some(message))], now)
}

/// The cloud may be working on it, so an earlier refusal no longer stands.
pub(super) fn uncertain(claim: &Claim, now: &Time) -> Value {
    at_stage(claim, Some(IN_PROGRESS), &[(RESIZING, None)], now)
}

pub(super) fn waiting_for_node(claim: &Claim, now: &Time) -> Value {
    let message = "The disk has grown. The node grows the file system while a pod uses the volume.";
    at_stage(claim, Some(NODE_PENDING), &[(FILE_SYSTEM_PENDING, Some(message))], now)
}

pub(super) fn finished(claim: &Claim, size: Size, now: &Time) -> Value {
    let mut patch = at_stage(claim, None, &[], now);
    patch["status"]["capacity"] = json!({"storage": size.to_string()});
    patch["metadata"] = json!({"annotations": {names::NODE_EXPANSION_NOT_REQUIRED: "true"}});
    patch
}

/// `target` is the stage and the class.
pub(super) fn modifying(
    claim: &Claim,
    target: Option<(&str, &str)>,
    error: Option<(GrpcCode, &str)>,
    now: &Time,
) -> Value {
    let begun = target.filter(|(stage, _)| *stage != MODIFY_PENDING).map(|_| (MODIFYING, None));
    let wanted =
        Vec::from_iter(begun.into_iter().chain(error.map(|(_, message)| (MODIFY_ERROR, Some(message)))));
    let mut conditions = conditions(claim, &[MODIFYING, MODIFY_ERROR], &wanted, now);
    if let (Some((code, _)), Some(last)) = (error, conditions.last_mut()) {
        last["reason"] = json!(format!("{code:?}"));
    }
    let target =
        target.map(|(stage, class)| json!({"status": stage, "targetVolumeAttributesClassName": class}));
    json!({"status": {"conditions": conditions, "modifyVolumeStatus": target}})
}

pub(super) fn modified(claim: &Claim, class: &str, now: &Time) -> Value {
    let mut patch = modifying(claim, None, None, now);
    patch["status"]["currentVolumeAttributesClassName"] = json!(class);
    patch
}

fn at_stage(claim: &Claim, stage: Option<&str>, wanted: &[(&str, Option<&str>)], now: &Time) -> Value {
    let conditions =
        conditions(claim, &[RESIZING, FILE_SYSTEM_PENDING, CONTROLLER_ERROR, NODE_ERROR], wanted, now);
    json!({"status": {"conditions": conditions, "allocatedResourceStatuses": {"storage": stage}}})
}

/// Replaces the conditions of some `kinds` and keeps the rest. One that stays as it was keeps its time.
fn conditions(claim: &Claim, kinds: &[&str], wanted: &[(&str, Option<&str>)], now: &Time) -> Vec<Value> {
    let present = &claim.status.conditions;
    let others = present.iter().filter(|old| !kinds.contains(&old.kind.as_str())).map(|old| json!(old));
    let ours = wanted.iter().map(|&(kind, message)| {
        let same = present
            .iter()
            .find(|old| old.kind == kind && old.rest.get("message").and_then(Value::as_str) == message);
        let new = || json!({"type": kind, "status": "True", "lastTransitionTime": now, "message": message});
        same.map_or_else(new, |old| json!(old))
    });
    others.chain(ours).collect()
}
