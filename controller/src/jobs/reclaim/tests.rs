use serde_json::{Value, json};

use super::*;
use crate::{
    objects::VolumeAttachment,
    testing::{
        Cluster, DRIVER,
        objects::{ATTACHER, With, attachment, volume},
    },
};

fn next_in(cluster: &mut Cluster, pv: Value) -> Option<Result<Action, Problem>> {
    cluster.put::<PersistentVolume>(pv);
    Some(decide(cluster.view(), &Key::cluster("pv"), Holding::default())?.next.map(|step| step.action))
}

fn next(pv: Value) -> Option<Action> {
    next_in(&mut Cluster::new(), pv).map(Result::unwrap)
}

fn bound() -> Value {
    volume("pv", "d")
}

fn released() -> Value {
    bound().with(json!({"status": {"phase": "Released"}}))
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

fn delete_disk() -> Option<Action> {
    Some(Action::DeleteDisk { disk: DiskId::new("d"), secret: None })
}

#[test]
fn the_disk_goes_once_released_in_either_order_of_deletion() {
    assert_eq!(next(bound()), None);
    assert_eq!(next(bound().deleting()), None);
    assert_eq!(next(released()), delete_disk());
    assert_eq!(next(released().deleting()), delete_disk());
    assert_eq!(next(released().deleting().with(finalizers(&["someone/else"]))), None);
}

#[test]
fn the_finalizer_follows_the_policy() {
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    assert_eq!(next(bound().with(finalizers(&[]))), Some(Action::Protect));
    assert_eq!(
        next(released().with(retain.clone())),
        Some(Action::RemoveFinalizer(PROVISIONER_FINALIZER.into()))
    );
    assert_eq!(next(released().with(retain).with(finalizers(&[]))), None);
}

#[test]
fn only_our_own_volumes_are_deleted() {
    let provisioned_by = |name: &str| json!({"metadata": {"annotations": {names::PROVISIONED_BY: name}}});
    assert_eq!(next(released().with(provisioned_by(DRIVER))), delete_disk());
    assert_eq!(next(released().with(provisioned_by("other"))), None);
    let foreign = released().with(json!({"spec": {"csi": {"driver": "other"}}}));
    assert_eq!(next(foreign.clone()), None);
    assert!(matches!(
        next_in(&mut Cluster::new(), foreign.with(provisioned_by(DRIVER))),
        Some(Err(Problem::Malformed(_)))
    ));
}

#[test]
fn a_volume_that_no_claim_released_keeps_its_disk() {
    let unclaimed = json!({"spec": {"claimRef": null}});
    assert_eq!(next(released().with(unclaimed.clone())), None);
    assert_eq!(next(released().with(unclaimed).deleting()), Some(Action::LetGoAndKeepDisk));
    assert_eq!(next(bound().with(json!({"status": {"phase": "Pending"}})).deleting()), None);
}

#[test]
fn an_attachment_holds_back_the_disk_and_the_attachers_finalizer() {
    let mut cluster = Cluster::new();
    let pv = released().deleting().with(finalizers(&[PROVISIONER_FINALIZER, ATTACHER]));
    cluster.put::<VolumeAttachment>(attachment("va", "pv", "a"));
    assert!(matches!(next_in(&mut cluster, pv.clone()), Some(Err(Problem::StillAttached(_)))));
    cluster.remove::<VolumeAttachment>("va");
    assert_eq!(next_in(&mut cluster, pv), Some(Ok(Action::RemoveFinalizer(ATTACHER.into()))));
}

#[test]
fn a_disk_that_another_volume_names_in_any_spelling_stays() {
    let mut cluster = Cluster::new();
    cluster.put::<PersistentVolume>(volume("twin", "D"));
    let shared = Problem::DiskShared { disk: DiskId::new("d"), volume: "twin".into() };
    assert_eq!(next_in(&mut cluster, released()), Some(Err(shared)));
}

fn in_tree(pv: Value, zone: Option<&str>) -> Value {
    pv.with(json!({
        "metadata": {"labels": {names::ZONE_LABELS[0]: zone}, "annotations": {names::PROVISIONED_BY: "kubernetes.io/fake"}},
        "spec": {"csi": null, "fakeDisk": {"name": "d"}},
    }))
}

#[test]
fn an_in_tree_volume_is_deleted_if_the_plugin_made_it() {
    let pv = in_tree(released(), Some("a"));
    assert_eq!(next(pv.clone()), Some(Action::DeleteDisk { disk: DiskId::new("a/d"), secret: None }));
    assert_eq!(next(pv.clone().with(json!({"metadata": {"annotations": null}}))), None);
    let broken = next_in(&mut Cluster::new(), pv.with(json!({"spec": {"fakeDisk": {"name": null}}})));
    assert_eq!(broken, Some(Err(Problem::Malformed("fakeDisk has no name".into()))));
}

#[test]
fn a_handle_without_a_zone_may_name_the_disk_of_any_zone() {
    let is_shared = |zone, other: &str| {
        let mut cluster = Cluster::new();
        cluster.put::<PersistentVolume>(volume("twin", other));
        next_in(&mut cluster, in_tree(released(), zone)).unwrap().is_err()
    };
    assert!(is_shared(Some("a"), "a/d") && is_shared(Some("a"), "?/d") && is_shared(None, "b/d"));
    assert!(!is_shared(Some("a"), "b/d"));
}

#[test]
fn a_pods_inline_volume_holds_back_the_disk() {
    let mut cluster = Cluster::new();
    let source = json!({"persistentVolumeName": null, "inlineVolumeSpec": bound()["spec"]});
    cluster.put::<VolumeAttachment>(attachment("va", "", "a").with(json!({"spec": {"source": source}})));
    assert!(matches!(next_in(&mut cluster, released()), Some(Err(Problem::StillAttached(_)))));
}
