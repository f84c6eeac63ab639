use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{
    objects::{Class, VolumeAttachment},
    records::Trashed,
    testing::{
        Cluster, DRIVER,
        objects::{ATTACHER, With, attachment, claim, class, volume},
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

const HOUR: i64 = 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// With `--hold-for 1h`, and the class `fast` if it has a period.
fn next_at(second: i64, of_class: Option<&str>, pv: Value) -> Option<Result<Action, Problem>> {
    let mut cluster = Cluster::new();
    if let Some(period) = of_class {
        cluster.put::<Class>(class().with(annotation(names::HOLD_FOR, period)));
    }
    cluster.put::<PersistentVolume>(pv.with(json!({"spec": {"storageClassName": "fast"}})));
    let holding = Holding { period: Duration::from_secs(3600), now: at(second) };
    Some(decide(cluster.view(), &Key::cluster("pv"), holding)?.next.map(|step| step.action))
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

fn policy(name: &str) -> Value {
    json!({"spec": {"persistentVolumeReclaimPolicy": name}})
}

fn record(expires: i64) -> Trashed {
    Trashed { claim: "u".into(), policy: "Delete".into(), since: at(0), expires: at(expires), expired: false }
}

/// For an hour.
fn held() -> Value {
    released().with(Move::Hold(record(HOUR)).patch())
}

fn moves(change: Move) -> Option<Result<Action, Problem>> {
    Some(Ok(Action::Trash(change)))
}

#[test]
fn the_period_is_the_classs_then_the_volumes_then_the_controllers() {
    let own = |period| released().with(annotation(names::HOLD_FOR, period));
    assert_eq!(next_at(0, Some("3h"), own("2h")), moves(Move::Hold(record(3 * HOUR))));
    assert_eq!(next_at(0, None, own(" 2H ")), moves(Move::Hold(record(2 * HOUR))));
    assert_eq!(next_at(0, None, released()), moves(Move::Hold(record(HOUR))));
    assert_eq!(next_at(0, Some("0"), own("2h")), delete_disk().map(Ok));
    assert_eq!(next_at(0, Some("3h"), released().with(policy("Retain")).with(finalizers(&[]))), None);

    assert_eq!(next_at(0, Some("3h"), bound()), moves(Move::Remember(Some("3h".into()))));
    assert_eq!(next_at(0, Some("3h"), bound().with(Move::Remember(Some("3h".into())).patch())), None);
    let copied = bound().with(annotation(names::HOLD_FOR, "3h"));
    assert_eq!(next_at(0, Some("0"), copied.clone()), moves(Move::Remember(None)));
    assert_eq!([next_at(0, Some("0"), bound()), next_at(0, Some("soon"), copied)], [None, None]);
}

#[test]
fn a_period_that_cannot_be_read_keeps_the_disk() {
    for period in ["7", "soon", "-1d", "3651d", "1M", "99999999999999999999d"] {
        let own = released().with(annotation(names::HOLD_FOR, period));
        for next in [next_at(0, Some(period), released()), next_at(0, None, own)] {
            assert!(matches!(next, Some(Err(Problem::Malformed(_)))), "{period}: {next:?}");
        }
    }
}

#[test]
fn a_hold_ends_at_its_recorded_time_whatever_becomes_of_the_class_or_the_object() {
    for pv in [held(), held().deleting()] {
        assert_eq!(next_at(HOUR - 1, Some("0"), pv.clone()), None);
        assert_eq!(next_at(HOUR, Some("7d"), pv.clone()), moves(Move::Expire(record(HOUR))));
        let expired = pv.with(Move::Expire(record(HOUR)).patch());
        assert_eq!(next_at(HOUR, None, expired.clone().with(policy("Retain"))), None, "a rescue stands");
        assert_eq!(next_at(HOUR, Some("7d"), expired), delete_disk().map(Ok));
    }
}

#[test]
fn a_damaged_or_newer_record_keeps_the_disk_under_either_policy() {
    for text in ["{", r#"{"v":1,"claim":"u"}"#, r#"{"v":2}"#] {
        for name in ["Retain", "Delete"] {
            let next =
                next_at(2 * HOUR, None, held().with(annotation(records::TRASH, text)).with(policy(name)));
            let is_kept = matches!(next, Some(Err(Problem::Malformed(_) | Problem::NewerRecord { .. })));
            assert!(is_kept, "{text}, {name}: {next:?}");
        }
    }
}

#[test]
fn an_operator_ends_a_hold_by_the_policy_or_makes_it_last_by_removing_the_record() {
    assert_eq!(next_at(1, None, held().with(policy("Delete"))), delete_disk().map(Ok));

    let kept = held().with(annotation(records::TRASH, Value::Null));
    let let_go = Action::RemoveFinalizer(PROVISIONER_FINALIZER.into());
    assert_eq!(next_at(2 * HOUR, None, kept.clone()), Some(Ok(let_go)));
    assert_eq!(next_at(2 * HOUR, None, kept.with(finalizers(&[]))), None);
    assert_eq!(next_at(2 * HOUR, None, held().deleting().with(finalizers(&["someone/else"]))), None);
}

#[test]
fn a_volume_that_is_being_restored_does_not_expire_and_has_its_policy_back_once_bound() {
    let offered = held().with(json!({"spec": {"claimRef": {"uid": "new"}}}));
    let anew = Trashed { claim: "new".into(), since: at(2 * HOUR), ..record(3 * HOUR) };
    assert_eq!(next_at(2 * HOUR, None, offered.clone()), moves(Move::HoldAgain(anew)));
    let mut cluster = Cluster::new();
    cluster.put::<Claim>(claim("data").with(json!({"metadata": {"uid": "new"}})));
    assert_eq!(next_in(&mut cluster, offered.clone()), None);
    let taken = offered.with(json!({"status": {"phase": "Bound"}}));
    assert_eq!(next_at(2 * HOUR, None, taken), moves(Move::Revive(record(HOUR))));
}
