//! Snapshots, the disks that are made from them or from other disks, and modification.

use hawser_controller::Reason;
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::Effect;
use hawser_provider::COPIED_FROM;
use serde_json::{Value, json};

use crate::{
    adapter::{Copies, Migrates, Step, Tunes},
    world::{STANDARD, Volume, World},
};

async fn with_a_volume<C: Copies>() -> (World<C>, Volume) {
    let (world, node) = World::<C>::running().await;
    let volume = world.volume_on("data", &node).await;
    (world, volume)
}

fn accepted<C: Copies>(world: &World<C>, action: &str) -> usize {
    world.calls_to(action).iter().filter(|call| call.succeeded()).count()
}

#[track_caller]
fn assert_is_copy<C: Copies>(world: &World<C>, copy: &Volume, of: &str, gib: u32, zone: usize) {
    let disk = world.disk(copy);
    assert!(disk.gib == gib && (!C::HAS_ZONES || disk.zone == C::ZONES[zone]), "{disk:?}");
    assert_eq!(
        world.cloud.origin_of(&copy.handle).map(|origin| origin.to_lowercase()),
        Some(of.to_lowercase())
    );
    assert!(world.get(Kind::Volume, &copy.name)["spec"]["csi"]["volumeAttributes"][COPIED_FROM].is_string());
}

pub(super) async fn a_snapshot_outlives_its_disk_and_is_restored_larger_in_another_zone<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    let snapshot = world.snapshot("backup", &volume);
    let handle = world.ready(&snapshot).await;
    assert_eq!(world.cloud.snapshot_handles(), [handle.as_str()]);
    let status = world.content(&snapshot)["status"].take();
    assert!(status["restoreSize"] == 10u64 << 30 && status["creationTime"].as_i64() > Some(0), "{status}");
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;

    let elsewhere = json!([{"matchLabelExpressions": [{"key": C::ZONE_KEY, "values": [C::ZONES[1]]}]}]);
    world.class("elsewhere", json!({"allowedTopologies": C::HAS_ZONES.then_some(elsewhere)}));
    let copy = world.bound(&world.restore("copy", "elsewhere", &snapshot, "20Gi")).await;
    assert_is_copy(&world, &copy, &handle, 20, 1);

    world.delete_snapshot(&snapshot);
    world.snapshot_gone(&snapshot).await;
    assert_eq!(world.cloud.snapshot_handles(), [""; 0]);
    assert_eq!([C::TAKE_SNAPSHOT, C::DELETE_SNAPSHOT].map(|action| accepted(&world, action)), [1, 1]);
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

pub(super) async fn a_snapshot_is_restored_beside_its_disk<C: Copies>(gib: u32) {
    let (world, volume) = with_a_volume::<C>().await;
    let snapshot = world.snapshot("backup", &volume);
    let handle = world.ready(&snapshot).await;
    let copy = world.bound(&world.restore("copy", STANDARD, &snapshot, &format!("{gib}Gi"))).await;
    assert_is_copy(&world, &copy, &handle, gib, 0);
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

pub(super) async fn a_disk_stays_until_its_snapshot_has_gone<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    let snapshot = world.snapshot("backup", &volume);
    let handle = world.ready(&snapshot).await;
    world.delete_claim(&volume.claim);
    world.event(&volume.name, Reason::VolumeFailedDelete, &["snapshot"]).await;
    assert_eq!(world.cloud.snapshot_handles(), [handle]);

    world.delete_snapshot(&snapshot);
    world.snapshot_gone(&snapshot).await;
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!((world.cloud.snapshot_handles(), world.cloud.provisioned()), (vec![], vec![]));
    world.rest().await;
}

pub(super) async fn a_clone_is_made_beside_its_source<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    world.node("b", 1);
    // Without a source, these two would go to different zones.
    for name in ["copy-0", "copy-1"] {
        let copy = world.bound(&world.clone_of(name, STANDARD, &volume, "20Gi")).await;
        assert_is_copy(&world, &copy, &volume.handle, 20, 0);
    }
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    world.rest().await;
}

pub(super) async fn a_snapshot_from_elsewhere_is_served_and_a_retained_one_stays<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    world.snapshot_class("keep", "Retain", json!({}));
    let first = world.snapshot_in("first", "keep", &volume);
    let handle = world.ready(&first).await;
    world.delete_snapshot(&first);
    world.gone(Kind::Snapshot, &first.key).await;
    world.api.delete(Kind::SnapshotContent, &first.content).unwrap();
    world.snapshot_gone(&first).await;
    assert_eq!(world.cloud.snapshot_handles(), [handle.as_str()]);

    let again = world.import_snapshot("again", &handle, "Delete");
    assert_eq!(world.ready(&again).await, handle);
    world.delete_snapshot(&again);
    world.snapshot_gone(&again).await;
    assert_eq!(world.cloud.snapshot_handles(), [""; 0]);

    world.import_snapshot("gone", &handle, "Delete");
    world.event("gone", Reason::SnapshotContentCheckandUpdateFailed, &["does not exist"]).await;
}

pub(super) async fn lost_replies_make_no_second_snapshot<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    for action in [C::TAKE_SNAPSHOT, C::DELETE_SNAPSHOT] {
        world.fail_once(action, Effect::LoseReply);
    }
    let snapshot = world.snapshot("backup", &volume);
    assert_eq!([world.ready(&snapshot).await], *world.cloud.snapshot_handles());
    world.delete_snapshot(&snapshot);
    world.snapshot_gone(&snapshot).await;
    assert_eq!(world.cloud.snapshot_handles(), [""; 0]);
    world.rest().await;
}

pub(super) async fn a_snapshot_and_its_class_go_while_the_request_is_unanswered<C: Copies>() {
    let (world, volume) = with_a_volume::<C>().await;
    let held = world.fail_once(C::TAKE_SNAPSHOT, Effect::Hold);
    let snapshot = world.snapshot("backup", &volume);
    world.soon("the request", held.caught()).await;
    assert_eq!(world.cloud.snapshot_handles().len(), 1);
    world.crash();
    world.delete_snapshot(&snapshot);
    world.api.delete(Kind::SnapshotClass, STANDARD).unwrap();
    world.start();
    world.snapshot_gone(&snapshot).await;
    assert_eq!(world.cloud.snapshot_handles(), [""; 0]);
    world.rest().await;
}

pub(super) async fn an_in_tree_volume_is_snapshotted<C: Copies + Migrates>() {
    let (world, _) = World::<C>::running().await;
    world.class("old", json!({"provisioner": C::IN_TREE_PLUGIN}));
    let claim = world.claim("data", "old");
    let volume = world.bound(&claim).await;
    assert_eq!(world.get(Kind::Volume, &volume.name)["spec"]["csi"], Value::Null);
    let snapshot = world.snapshot("backup", &volume);
    let handle = world.ready(&snapshot).await;
    let copy = world.bound(&world.restore("copy", STANDARD, &snapshot, "20Gi")).await;
    assert_is_copy(&world, &copy, &handle, 20, 0);
    world.rest().await;
}

pub(super) async fn a_class_applies_at_creation_and_in_one_change_with_a_size<C: Tunes>() {
    let ((world, _), (faster, iops)) = (World::<C>::running().await, C::FASTER);
    world.class("tunable", json!({"parameters": Value::from_iter(C::TUNABLE.iter().copied())}));
    world.attributes_class("faster", faster);
    let born = world.claim_with("born", "tunable", json!({"spec": {"volumeAttributesClassName": "faster"}}));
    let (volume, born) = (world.bound(&world.claim("data", "tunable")).await, world.bound(&born).await);
    world.retuned(&born, "faster").await;
    assert_eq!(world.cloud.iops_of(&born.handle), Some(iops));
    assert_ne!(world.cloud.iops_of(&volume.handle), Some(iops));

    let since = world.now();
    world.retune(&volume, Some("faster"), "20Gi");
    world.retuned(&volume, "faster").await;
    world.grown(&volume).await;
    assert_eq!((world.cloud.iops_of(&volume.handle), world.disk(&volume).gib), (Some(iops), 20));
    let mut changes = world.changes_since(since);
    changes.retain(|action| [C::MODIFY, C::action(Step::Resize)].contains(&action.as_str()));
    assert_eq!(changes, [C::MODIFY]);

    world.attributes_class("nonsense", &[("colour", "blue")]);
    world.retune(&volume, Some("nonsense"), "20Gi");
    world.event("data", Reason::VolumeModifyFailed, &["colour"]).await;
    assert_eq!(world.claim_status(&volume.claim)["modifyVolumeStatus"]["status"], "Infeasible");
    world.retune(&volume, Some("faster"), "20Gi");
    world.until("the way back", || world.claim_status(&volume.claim)["modifyVolumeStatus"].is_null()).await;
    world.rest().await;
}
