//! What `hawser audit` makes of each cloud's listings.

use hawser_controller::inspect::{Audit, FindingKind, FindingKind::*};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::{Effect, Fault};
use serde_json::json;

use crate::{
    adapter::{Adapter, Attaches, Copies},
    world::{Node, Snapshot, Volume, World, text},
};

const OURS: &str = "this-cluster";

async fn running_as<C: Adapter>(cluster: &str) -> (World<C>, Node) {
    let mut world = World::<C>::new().await;
    world.setup.settings.cluster_id = Some(cluster.into());
    let node = world.node("a", 0);
    world.start();
    (world, node)
}

async fn become_ours<C: Adapter>(world: &mut World<C>) {
    world.shut_down().await;
    world.setup.settings.cluster_id = Some(OURS.into());
    world.start();
}

/// Its disk stays, with nothing in the cluster to name it.
async fn forget<C: Adapter>(world: &World<C>, volume: &Volume) {
    world
        .api
        .patch(Kind::Volume, &volume.name, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .unwrap();
    world.delete_claim(&volume.claim);
    world.api.delete(Kind::Volume, &volume.name).unwrap();
    world.gone(Kind::Volume, &volume.name).await;
}

async fn forgotten_snapshot<C: Copies>(world: &World<C>, name: &str, of: &Volume) -> Snapshot {
    world.snapshot_class("kept", "Retain", json!({}));
    let snapshot = world.snapshot_in(name, "kept", of);
    world.ready(&snapshot).await;
    world.delete_snapshot(&snapshot);
    world.gone(Kind::Snapshot, &snapshot.key).await;
    world.api.delete(Kind::SnapshotContent, &snapshot.content).unwrap();
    world.snapshot_gone(&snapshot).await;
    snapshot
}

#[track_caller]
fn assert_finds(audit: &Audit, expected: &[(FindingKind, &str)]) {
    let is_expected = audit.findings.len() == expected.len()
        && audit.findings.iter().zip(expected).all(|(found, (kind, words))| {
            found.kind == *kind && format!("{} {}", found.object, found.evidence).contains(words)
        });
    assert!(is_expected && audit.unread.is_empty(), "expected {expected:?} in {audit:#?}");
}

pub(super) async fn each_disk_is_told_by_its_marks_and_nothing_is_changed<C: Adapter>() {
    let (mut world, node) = running_as::<C>("another-cluster").await;
    forget(&world, &world.volume_on("theirs", &node).await).await;
    become_ours(&mut world).await;
    let volume = |name| world.volume_on(name, &node);
    let (_sound, lost, grown, leaked) =
        futures::join!(volume("sound"), volume("lost"), volume("grown"), volume("leaked"));
    forget(&world, &leaked).await;
    world.shut_down().await;

    world.cloud.remove_disk(&lost.handle);
    world.grow_from_outside(&grown, 30).await;
    world.until("the new size", || world.disk(&grown).gib == 30).await;
    let unmarked = "pvc-00000000-0000-4000-8000-000000000001";
    world.cloud.add_vendors_disk(unmarked, 1);
    world.until("the cloud to settle", || world.cloud.disk(&lost.handle).is_none()).await;

    let audit = world.audit(C::outline()).await;
    let expected = [
        (MissingDisk, &*lost.name),
        (SizeDiffers, "30Gi"),
        (OrphanedDisk, OURS),
        (UnattributedDisk, "no cluster's mark"),
    ];
    assert_finds(&audit, &expected);
    let orphan = &audit.findings[2];
    assert!(
        orphan.evidence.contains("default/leaked") || orphan.evidence.contains(&leaked.name),
        "{orphan:?}"
    );
    assert_eq!((orphan.bytes, orphan.since.is_some()), (Some(10 << 30), true));
}

pub(super) async fn what_cannot_be_read_is_not_reported_as_missing<C: Adapter>() {
    let (world, node) = running_as::<C>(OURS).await;
    world.volume_on("data", &node).await;
    world.shut_down().await;
    world.cloud.add_fault(Fault::on_every_action(Effect::Deny));
    let audit = world.audit(C::outline()).await;
    assert!(audit.findings.is_empty() && !audit.unread.is_empty(), "{audit:#?}");
}

pub(super) async fn one_sided_attachments_show_through_awkward_pages<C: Attaches>() {
    let (world, node) = running_as::<C>(OURS).await;
    let mounted = |name| world.mounted(name, &node);
    let (_sound, (pulled, attachment), plugged, leaked) = futures::join!(
        mounted("sound"),
        mounted("pulled"),
        world.volume_on("plugged", &node),
        world.volume_on("leaked", &node)
    );
    let moved = world.volume_on("moved", &node).await;
    futures::join!(forget(&world, &leaked), forget(&world, &moved));
    world.shut_down().await;

    world.cloud.plug(&moved.handle, &world.cloud.add_machine(C::ZONES[0]));
    world.cloud.unplug(&pulled.handle, &node.machine);
    world.cloud.plug(&plugged.handle, &node.machine);
    world.until("the cloud to settle", || world.disk(&pulled).holders.is_empty()).await;
    world.cloud.page_awkwardly();
    let expected = [
        (AttachedOnlyInCluster, &*attachment.name),
        (AttachedOnlyInCloud, "pvc/default/plugged"),
        (OrphanedDisk, OURS),
        (UnattributedDisk, "attached to"),
    ];
    assert_finds(&world.audit(C::outline()).await, &expected);
}

pub(super) async fn only_this_clusters_unnamed_snapshot_is_an_orphan<C: Copies>() {
    let (mut world, node) = running_as::<C>("another-cluster").await;
    let theirs = world.volume_on("theirs", &node).await;
    forgotten_snapshot(&world, "theirs", &theirs).await;
    forget(&world, &theirs).await;
    become_ours(&mut world).await;
    let volume = world.volume_on("data", &node).await;
    let sound = world.snapshot("sound", &volume);
    world.ready(&sound).await;
    forgotten_snapshot(&world, "leaked", &volume).await;
    world.shut_down().await;

    let audit = world.audit(C::outline()).await;
    assert_finds(&audit, &[(OrphanedSnapshot, OURS)]);
    assert_ne!(audit.findings[0].object, text(&world.content(&sound)["status"]["snapshotHandle"]));
    assert!(audit.findings[0].since.is_some());
}
