//! Restores that are interrupted, or that meet an expiry.

use hawser_mock_apiserver::{Fault, Requests, Verb};
use hawser_provider::{Outline, Provider};

use super::*;
use crate::inspect::{InspectError, Inspector, Served};

const PERIOD: Duration = Duration::from_secs(60);

impl World {
    /// Deletes the claim `data`, and waits for the hold.
    pub(super) async fn release(&self, volume: &str) {
        self.api.delete(Kind::Claim, "default/data").unwrap();
        self.event(&format!("restore pv/{volume}")).await;
    }

    pub(super) async fn restore(&self, volume: &str, claim: &str) -> Result<String, InspectError> {
        static IN_TREE: std::sync::LazyLock<FakeCloud> = std::sync::LazyLock::new(FakeCloud::new);
        let outline = Outline::of_disks(self.cloud.driver().clone(), &*IN_TREE);
        let served = vec![Served { outline, provider: Ok(Arc::new(self.cloud.clone())) }];
        let inspector =
            Inspector::open(self.api.client("operator"), None, served, Arc::new(|_: &str| ())).await?;
        let held = inspector.held().into_iter().find(|held| held.volume == volume).unwrap();
        inspector.restore(&held, "default", claim, PERIOD).await
    }

    async fn restore_until(&self, volume: &str, verb: Verb, kind: Kind) {
        self.api.inject(Requests::to(verb, kind).once(), Fault::Fail(500));
        self.restore(volume, "data").await.unwrap_err();
    }

    async fn until_nothing_is_left(&self) {
        self.until("the volumes to go", || self.api.list(Kind::Volume).is_empty().then_some(())).await;
        assert!(self.cloud.state().disks.is_empty());
    }
}

async fn held() -> (World, String) {
    let world = World::set(|it| (it.hold_for, it.verify_interval) = (PERIOD, PERIOD / 10));
    world.claim("data");
    let volume = world.volume_of("data").await;
    world.release(&volume).await;
    (world, volume)
}

#[tokio::test(start_paused = true)]
async fn a_deleted_volume_does_not_expire_under_the_restore_that_replaces_it() {
    let (world, volume) = held().await;
    world.api.delete(Kind::Volume, &volume).unwrap();
    world.restore_until(&volume, Verb::Create, Kind::Volume).await;
    tokio::time::sleep(PERIOD * 2).await;
    let copy = world.restore(&volume, "data").await.unwrap();
    tokio::time::sleep(PERIOD).await;
    assert_eq!(world.api.get(Kind::Volume, &copy).unwrap()["status"]["phase"], "Bound");
    assert_eq!((world.api.list(Kind::Volume).len(), world.cloud.state().disks.len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_is_deleted_before_it_has_a_claim_leaks_no_disk() {
    let (world, volume) = held().await;
    world.api.delete(Kind::Volume, &volume).unwrap();
    world.restore_until(&volume, Verb::Create, Kind::Claim).await;
    let copy = world.api.list(Kind::Volume).pop().unwrap();
    world.api.delete(Kind::Volume, copy["metadata"]["name"].as_str().unwrap()).unwrap();
    world.until_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn a_volume_and_its_copy_do_not_keep_each_others_disk_for_ever() {
    let (world, volume) = held().await;
    let mut copy = world.api.get(Kind::Volume, &volume).unwrap();
    copy = copy.with(json!({"metadata": {"name": "restored-twice", "resourceVersion": null}}));
    world.api.delete(Kind::Volume, &volume).unwrap();
    let mark = json!({"metadata": {"annotations": {names::RESTORED_AS: "restored-once"}}});
    world.api.patch(Kind::Volume, &volume, mark).unwrap();
    world.api.create(Kind::Volume, copy).unwrap();

    // Until the controller has ended the old one, it is still listed.
    world.api.inject(Requests::to(Verb::Patch, Kind::Volume), Fault::Fail(500));
    let refusal = world.restore(&volume, "data").await.unwrap_err().to_string();
    assert!(refusal.contains("restored-twice has taken the place"), "{refusal}");
    world.api.clear_faults();
    world.until_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn a_volume_expires_although_the_claim_of_its_restore_went_too_soon() {
    let (world, volume) = held().await;
    world.api.patch(Kind::Volume, &volume, json!({"spec": {"claimRef": {"uid": "gone"}}})).unwrap();
    world.until_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn a_held_volume_gets_the_finalizer_that_it_lacks() {
    let (world, volume) = held().await;
    world.api.patch(Kind::Volume, &volume, json!({"metadata": {"finalizers": null}})).unwrap();
    tokio::time::sleep(PERIOD / 2).await;
    world.api.delete(Kind::Volume, &volume).unwrap();
    world.until_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn a_clone_does_not_keep_a_claim_that_only_asks_for_a_held_volume() {
    let (world, volume) = held().await;
    world.api.create(Kind::Claim, claim("source").with(json!({"spec": {"volumeName": volume}}))).unwrap();
    let source = json!({"kind": "PersistentVolumeClaim", "name": "source"});
    let clone = claim("clone").with(json!({"metadata": {"uid": null}, "spec": {"dataSource": source}}));
    world.api.create(Kind::Claim, clone).unwrap();
    tokio::time::sleep(PERIOD / 2).await;
    world.api.delete(Kind::Claim, "default/source").unwrap();
    world
        .until("the source to go", || world.api.get(Kind::Claim, "default/source").is_none().then_some(()))
        .await;
}
