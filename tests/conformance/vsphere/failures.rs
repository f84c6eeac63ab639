//! The ways in which the vendor's controller has been reported to fail.

use hawser_controller::Reason::{
    ProvisioningFailed, VolumeAttachFailed, VolumeDetachFailed, VolumeFailedDelete,
};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::vcenter::{Config, Effect, VCenter};
use hawser_provider::{Call, DiskId, Size};
use serde_json::json;

use super::{ATTACH, CREATE, Site, World, ZONED};
use crate::{
    adapter::Adapter,
    world::{STANDARD, Volume, finalizers},
};

const WAITING: &[&str] = &["may still be creating", "starts no other"];

pub(super) fn in_tree(world: &World, name: &str, path: &str) -> Volume {
    world.import_with(name, path, json!({"spec": {"vsphereVolume": {"volumePath": path}}}))
}

#[tokio::test]
async fn c07_a_long_restore_is_found_again_without_its_task_id() {
    tokio::join!(long_restore(false), long_restore(true));
}

async fn long_restore(shows_operation_ids: bool) {
    let (world, node) = World::running().await;
    world.cloud.set_echoing(shows_operation_ids);
    let snapshot = world.snapshot("backup", &world.volume_on("data", &node).await);
    world.ready(&snapshot).await;

    world.cloud.set_stalled(CREATE, true);
    let unanswered = world.fail_once(CREATE, Effect::Hold);
    let copy = world.restore("copy", STANDARD, &snapshot, "10Gi");
    world.soon("the request", unanswered.caught()).await;
    world.cloud.end_sessions();
    world.crash_and_restart();
    world.settle().await;
    world.event("copy", ProvisioningFailed, WAITING).await;
    let looks = world.calls_to("CnsQueryVolume").len();
    world.until("more searches", || world.calls_to("CnsQueryVolume").len() > looks + 1).await;

    world.cloud.set_stalled(CREATE, false);
    world.bound(&copy).await;
    assert_eq!((world.calls_to(CREATE).len(), world.cloud.disks().len()), (2, 2));
    world.rest().await;
}

#[tokio::test]
async fn c07_a_deleted_claim_waits_for_its_task_and_leaves_no_disk() {
    let (world, node) = World::running().await;
    world.cloud.set_stalled(CREATE, true);
    world.fail_once(CREATE, Effect::LoseReply);
    let claim = world.claim_on("data", &node);
    world.event("data", ProvisioningFailed, WAITING).await;
    world.delete_claim(&claim);
    let looks = world.calls_to("CnsQueryVolume").len();
    world.until("more searches", || world.calls_to("CnsQueryVolume").len() > looks + 2).await;
    assert!(
        finalizers(&world.get(Kind::Claim, &claim.key)).iter().any(|name| name.starts_with("hawser.dev/"))
    );

    world.cloud.set_stalled(CREATE, false);
    world.gone(Kind::Claim, &claim.key).await;
    assert_eq!((world.calls_to(CREATE).len(), world.cloud.disks()), (1, vec![]));
}

#[tokio::test]
async fn an_attach_that_is_still_queued_holds_up_the_end_of_its_attachment() {
    let (world, node) = World::running().await;
    world.cloud.set_stalled(ATTACH, true);
    let (unanswered, volume) = (world.fail_once(ATTACH, Effect::Hold), world.old_volume("data"));
    let attachment = world.ask_attach(&volume, &node);
    world.soon("the request", unanswered.caught()).await;
    world.crash();
    world.ask_detach(&attachment);
    world.start();
    world.event("data", VolumeDetachFailed, &["may yet attach"]).await;

    world.cloud.set_stalled(ATTACH, false);
    world.gone(Kind::Attachment, &attachment.name).await;
    assert_eq!(world.disk(&volume).holders, []);
    world.rest().await;
}

#[tokio::test]
async fn c30_a_disk_that_the_catalogue_has_lost_is_registered_again_for_each_change() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    let unlist = || world.cloud.edit_disk(&volume.handle, |disk| disk.is_listed = false).unwrap();
    unlist();
    let attachment = world.attach(&volume, &node).await;
    unlist();
    world.request(&volume, "20Gi");
    world.grown(&volume).await;
    unlist();
    world.detach(&attachment).await;
    assert_eq!((world.disk(&volume).gib, world.disk(&volume).holders), (20, vec![]));

    unlist();
    world.cloud.set_inaccessible("ds-zone-a", true);
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["inaccessible datastore ds-zone-a"]).await;
    world.cloud.set_inaccessible("ds-zone-a", false);
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!(world.cloud.disks(), []);
    world.rest().await;
}

#[tokio::test]
async fn c30_a_rebuilt_cluster_uses_old_volumes_whatever_a_task_says_of_them() {
    let (world, node) = World::running().await;
    let volume = world.old_volume("data");
    assert_eq!(world.cloud.disks()[0].cluster_id.as_deref(), Some("another"));
    let attachment = world.attach(&volume, &node).await;
    world.cloud.fail_next_task("CnsDetachVolume", "NotFound", "No such volume");
    world.detach(&attachment).await;
    assert_eq!((world.calls_to("CnsDetachVolume").len(), world.disk(&volume).holders), (2, vec![]));
    world.rest().await;
}

#[tokio::test]
async fn c31_no_disk_is_attached_until_it_would_outlive_its_vm() {
    let (world, node) = World::running().await;
    let file = world.cloud.add_file("kubevols/old.vmdk", "zone-a", 10 << 10).unwrap();
    let denial = world.fail("SetVStorageObjectControlFlags", Effect::Deny);
    let attachment = world.ask_attach(&in_tree(&world, "data", &file.path()), &node);
    world.event("data", VolumeAttachFailed, &["destroyed with its VM", "keepAfterDeleteVm"]).await;
    assert_eq!(world.calls_to(ATTACH), []);

    denial.remove();
    world.attached(&attachment).await;
    world.cloud.destroy_vm(&node.machine).unwrap();
    world.detach(&attachment).await;
    assert_eq!(world.cloud.disks().len(), 1);
    world.rest().await;
}

#[tokio::test]
async fn c32_a_snapshot_of_the_vm_is_named_and_left_alone() {
    let (world, node) = World::running().await;
    let attachment = world.attach(&world.old_volume("data"), &node).await;
    world.cloud.set_vm_snapshot(&node.machine, Some("nightly <backup>")).unwrap();
    world.ask_detach(&attachment);
    world.event("data", VolumeDetachFailed, &["nightly <backup>", "Remove the VM's snapshot"]).await;
    assert!(world.is_attached(&attachment) && world.cloud.vms()[0].snapshot.is_some());

    world.cloud.set_vm_snapshot(&node.machine, None).unwrap();
    world.gone(Kind::Attachment, &attachment.name).await;
    world.rest().await;
}

#[tokio::test]
async fn c37_a_password_that_changes_before_the_secret_locks_nothing() {
    const NEW: &str = r"n#w;p\ass<&>word";
    let (world, site) = Site::world(VCenter::simulator(), ZONED).await;
    let node = world.node("a", 0);
    world.volume_on("first", &node).await;
    world.cloud.end_sessions();
    world.attach(&world.old_volume("renewed"), &node).await;
    assert_eq!((world.calls_to("Login").len(), world.warnings()), (2, vec![]));

    world.cloud.set_password(NEW);
    world.cloud.end_sessions();
    let claims = ["a", "b", "c", "d", "e", "f"].map(|name| world.claim_on(name, &node));
    for claim in &claims {
        world.event(&claim.name, ProvisioningFailed, &["InvalidLogin", "not locked"]).await;
    }
    assert_eq!((world.calls_to("Login").len(), world.cloud.is_locked_out()), (3, false));

    let rotated = site.file.lock().replace(&Config::default().password, NEW);
    *site.file.lock() = rotated;
    for claim in &claims {
        world.bound(claim).await;
    }
    assert_eq!(world.calls_to("Login").len(), 4);
    assert!(!world.trace().concat().contains(&Config::default().password));
    world.rest().await;
}

#[tokio::test]
async fn c43_paths_resolve_in_a_nested_datacenter_and_registrations_are_reused() {
    let (world, site) = Site::world(VCenter::simulator(), ZONED).await;
    let node = world.node("a", 0);
    let [plain, registered, moved] = ["a b#?/plain.vmdk", "registered.vmdk", "moved.vmdk"]
        .map(|file| world.cloud.add_file(file, "zone-a", 10 << 10).unwrap().id);
    for id in [&registered, &moved] {
        world.cloud.edit_disk(id, |disk| disk.is_first_class = true).unwrap();
    }

    world.attach(&in_tree(&world, "plain", "[pod/ds-zone-a] a b#?/plain"), &node).await;
    world.fail_once("RegisterDisk", Effect::error(500, "NotFound", "The object could not be found"));
    world.attach(&in_tree(&world, "registered", "[ds-zone-a] registered.vmdk"), &node).await;
    let recorded =
        [(plain, "[pod/ds-zone-a] a b#?/plain".into()), (registered, "[ds-zone-a] registered.vmdk".into())];
    assert_eq!((site.records.paths.lock().clone(), world.warnings()), (recorded.into(), vec![]));

    // The vendor's syncer recorded this one, and Storage vMotion has moved its file since.
    site.records.paths.lock().insert(moved.clone(), "[ds-zone-a] elsewhere.vmdk".into());
    let account = site.provider().account(&world.secrets()).unwrap();
    let path = DiskId::new("[ds-zone-a] elsewhere.vmdk");
    let size = Size::from_gib(20);
    let resize = async || account.resizer().unwrap().resize(Call::UNPACED, &path, size).await;
    assert!(resize().await.unwrap_err().cause.contains(&moved));
    world.until("its registration", || world.cloud.disk(&moved).unwrap().is_listed).await;
    resize().await.unwrap();
    world.until("its new size", || world.cloud.disk(&moved).unwrap().mib == 20 << 10).await;
    assert_eq!(world.calls_to("RegisterDisk").len(), 2);

    world.ask_attach(&in_tree(&world, "lost", "[unknown] x.vmdk"), &node);
    world.event("lost", VolumeAttachFailed, &["[unknown] x.vmdk cannot be resolved"]).await;
}
