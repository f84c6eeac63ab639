//! Shares that a class names, and quotas.

use std::time::Duration;

use hawser_controller::Reason::{ProvisioningFailed, VolumeFailedDelete};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{faults::Effect, storage_accounts::Delays};
use hawser_provider::{Call, DiskId, ErrorClass, Secrets, Size};
use serde_json::json;

use super::{ACCOUNT, CREATE_SHARE, GROUP, World};
use crate::adapter::DELAY;

#[tokio::test]
async fn a_share_that_was_there_before_is_neither_changed_nor_deleted() {
    let (world, _) = World::running().await;
    let before =
        [("old", 50), ("small", 5)].map(|(name, gib)| world.cloud.add_share(ACCOUNT, name, gib).unwrap());
    let small = world.claim_for("small", json!({"shareName": "small"}));
    world.event("small", ProvisioningFailed, &["5Gi is less than the 10Gi"]).await;
    world.delete_claim(&small);

    // This claim goes between the create and the volume.
    let stuck = world.fail("StorageAccounts.ListKeys", Effect::Deny);
    let abandoned = world.claim_for("abandoned", json!({"shareName": "old"}));
    world.soon("the request", stuck.caught()).await;
    world.delete_claim(&abandoned);
    world.gone(Kind::Claim, &abandoned.key).await;
    stuck.remove();

    let volume = world.volume_for("data", json!({"shareName": "old"})).await;
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["was not made for this volume", "Retain"]).await;
    assert_eq!((world.cloud.shares(), world.changes()), (before.into(), vec![]));
}

#[tokio::test]
async fn a_share_of_two_volumes_outlives_both() {
    let (world, _) = World::running().await;
    let claims = [world.claim_for("a", json!({"shareName": "both"})), world.claim("b", "a")];
    let (a, b) = (world.bound(&claims[0]).await, world.bound(&claims[1]).await);
    assert_eq!(a.handle, format!("{GROUP}#{ACCOUNT}#both##{}#default", a.name));
    assert_eq!(world.calls_to(CREATE_SHARE).len(), 1);

    world.delete_claim(&a.claim);
    world.event(&a.name, VolumeFailedDelete, &["also named by", &b.name]).await;
    world
        .api
        .patch(Kind::Volume, &b.name, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .unwrap();
    world.delete_claim(&b.claim);
    world.api.delete(Kind::Volume, &b.name).unwrap();
    world.event(&a.name, VolumeFailedDelete, &["more than one volume"]).await;
    assert_eq!(world.share(&a).name, "both");
}

#[tokio::test]
async fn a_named_share_of_one_volume_is_deleted_and_its_name_used_again() {
    let (world, _) = World::running().await;
    world.cloud.set_delays(Delays { delete: Duration::from_secs(4), ..Delays::all(DELAY) });
    let first = world.volume_for("data", json!({"shareName": "of-${pvc.metadata.name}"})).await;
    world.delete_claim(&first.claim);
    world.gone(Kind::Volume, &first.name).await;
    assert_eq!(world.cloud.shares(), []);

    let second = world.bound(&world.claim("data", "data")).await;
    let share = world.share(&second);
    assert_eq!((&*share.name, &share.metadata["hawser_volume"]), ("of-data", &second.name));
    world.rest().await;
}

#[tokio::test]
async fn no_resize_follows_a_smaller_one_that_may_yet_land() {
    let world = World::new().await;
    world.cloud.add_share(ACCOUNT, "data", 10).unwrap();
    let id = DiskId::new(format!("{}/{GROUP}/{ACCOUNT}/data", world.cloud.config().subscription_id));
    let account = (world.setup.providers)().remove(0).account(&Secrets::default()).unwrap();
    let resize = async |gib| account.resizer().unwrap().resize(Call::UNPACED, &id, Size::from_gib(gib)).await;

    world.fail_once("FileShares.Update", Effect::LandLate(Duration::from_secs(10)));
    assert!(resize(20).await.unwrap_err().may_have_happened);
    resize(20).await.unwrap();
    assert_eq!(resize(30).await.unwrap_err().class, ErrorClass::Conflict);
    assert_eq!(world.cloud.shares()[0].quota_gib, 20);
}
