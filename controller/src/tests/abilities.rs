//! The parts of the provider contract that only some clouds use.

use hawser_provider::{MachineId, Member, Segment};
use tokio::time::Instant;

use super::*;

const READ_LAG: Duration = Duration::from_secs(40);

fn unusual() -> World {
    let mut cloud = FakeCloud::new();
    (cloud.is_unusual, cloud.policy.read_lag) = (true, READ_LAG);
    World::new(cloud, class())
}

#[tokio::test(start_paused = true)]
async fn a_create_that_is_not_repeatable_waits_until_the_last_can_no_longer_land() {
    let world = unusual();
    world.cloud.state().drops_next_create = true;
    world.claim("data");
    world.event("no answer").await;
    let lost_at = Instant::now();
    world.until("the second create", || world.cloud.calls_to("create").pop()).await;
    assert!(lost_at.elapsed() > READ_LAG - Duration::from_secs(2), "{:?}", lost_at.elapsed());
    world.volume_of("data").await;
}

#[tokio::test(start_paused = true)]
async fn a_key_is_stored_before_its_volume_and_never_replaced() {
    let world = unusual();
    let key = || world.api.get(Kind::Secret, "default/key").unwrap()["data"].take();
    world.claim("first");
    let first = world.volume_of("first").await;
    assert_eq!(key(), json!({"for": k8s_openapi::ByteString(first.clone().into())}));
    let created = Vec::from_iter(world.api.journal().iter().map(|entry| entry.request.kind));
    let at = |kind| created.iter().position(|written| *written == kind).unwrap();
    assert!(at(Kind::Secret) < at(Kind::Volume));

    world.claim("second");
    world.volume_of("second").await;
    assert_eq!(key(), json!({"for": k8s_openapi::ByteString(first.into())}));
}

#[tokio::test(start_paused = true)]
async fn a_node_is_told_its_place_and_a_create_is_told_the_nodes() {
    let world = unusual();
    let place = || {
        Some(
            world.api.get(Kind::Node, "a")?["metadata"]["annotations"]
                .get("hawser.dev/place.fake.csi")?
                .clone(),
        )
    };
    assert_eq!(world.until("a place", place).await, r#"{"v":1,"machine":"m","place":{"rack":"m"}}"#);

    world.api.create(Kind::Node, node("unregistered").with(json!({"spec": {"providerID": "n"}}))).unwrap();
    world.claim("data");
    world.volume_of("data").await;
    let place = Segment::from([("zone".into(), "a".into())]);
    assert_eq!(world.cloud.state().members, [Member { machine: MachineId::new("m"), place }]);
}

#[tokio::test(start_paused = true)]
async fn a_claims_annotation_reaches_the_provider_whole_or_not_at_all() {
    let world = unusual();
    for (name, value) in [("short", "worse".to_owned()), ("long", "x".repeat(254))] {
        let annotated = json!({"metadata": {"uid": null, "annotations": {"bad": value}}});
        world.api.create(Kind::Claim, claim(name).with(annotated)).unwrap();
    }
    world.event("bad is worse").await;
    world.event("annotation bad is over 253 bytes").await;
}

#[tokio::test(start_paused = true)]
async fn a_retired_plugins_objects_get_one_warning_and_nothing_else() {
    let world = World::new(FakeCloud::new(), class().with(json!({"provisioner": "kubernetes.io/rbd"})));
    let old = volume("old", "").with(json!({
        "metadata": {"finalizers": null, "annotations": {"pv.kubernetes.io/provisioned-by": "kubernetes.io/rbd"}},
        "spec": {"csi": null, "claimRef": null, "rbd": {"image": "i", "monitors": ["m"]}},
    }));
    world.api.create(Kind::Volume, old).unwrap();
    world.event("does not serve this volume, since Kubernetes translates kubernetes.io/rbd to no CSI driver. Move it").await;
    world
        .api
        .create(Kind::Claim, claim("data").with(json!({"metadata": {"uid": null, "annotations": null}})))
        .unwrap();
    world.event("does not serve this claim's class").await;

    world
        .api
        .patch(Kind::Volume, "old", json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .unwrap();
    tokio::time::sleep(READ_LAG).await;
    let journal = world.api.journal();
    let ours = journal.iter().filter(|entry| entry.request.user == "hawser").map(|entry| entry.request.kind);
    let about_storage = Vec::from_iter(ours.filter(|kind| [Kind::Volume, Kind::Claim].contains(kind)));
    assert_eq!(about_storage, []);
    let warnings =
        world.api.list(Kind::Event).into_iter().filter(|event| event["reason"] == "InTreeVolumeRefused");
    assert_eq!(Vec::from_iter(warnings.map(|event| event["count"].clone())), [1, 1]);
}
