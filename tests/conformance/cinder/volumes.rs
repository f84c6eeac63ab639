//! Making volumes: failures, zones, hints and backups.

use std::time::Duration;

use hawser_controller::Reason::{ProvisioningFailed, VolumeAttachFailed};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{
    faults::Effect,
    openstack::{Mishap, OpenStack},
};
use serde_json::{Value, json};

use super::{CREATE, DELETE, World, usual_conf, world_with};
use crate::{
    adapter::Copies,
    world::{Cloud, Node, STANDARD, Volume},
};

#[tokio::test]
async fn c08_a_volume_that_ends_in_error_is_reported_deleted_and_made_again() {
    let (world, node) = World::running().await;
    world.cloud.configure(|config| config.delay = Duration::from_millis(1500));
    world.cloud.doom_next(CREATE, Mishap::Fails("create volume:Driver failed to create the volume.".into()));
    let claim = world.claim_on("data", &node);
    let dead = world.until_some("the volume", || world.cloud.volumes().pop()).await;
    world.cloud.configure(|config| config.delay = Duration::ZERO);
    world.event("data", ProvisioningFailed, &["status error", "Driver failed to create"]).await;
    assert_eq!(world.cloud.volume(&dead.id), None);

    assert_ne!(world.bound(&claim).await.handle, dead.id);
    assert_eq!(world.changes_since(Duration::ZERO), [CREATE, DELETE, CREATE]);
    world.rest().await;
}

#[tokio::test]
async fn a_create_that_lands_late_is_not_sent_again() {
    let (world, node) = World::running().await;
    world.fail_once(CREATE, Effect::LandLate(Duration::from_millis(800)));
    let volume = world.volume_on("data", &node).await;
    assert_eq!((world.cloud.provisioned(), world.calls_to(CREATE).len()), (vec![world.disk(&volume)], 1));
}

/// Compute has three zones, and storage one of another name.
async fn with_one_storage_zone(options: &'static str, cross_zone_attach: bool) -> (World, [Node; 3]) {
    let world = world_with(move |url| usual_conf(url) + options).await;
    world.cloud.configure(|config| {
        (config.storage_zones, config.cross_zone_attach) = (vec!["nova".into()], cross_zone_attach);
        config.zone_fallback = options.is_empty();
    });
    let nodes = [("a", 0), ("b", 1), ("c", 2)].map(|(name, zone)| world.node(name, zone));
    world.start();
    (world, nodes)
}

fn zones_of(world: &World, volume: &Volume) -> Vec<Value> {
    let terms =
        world.get(Kind::Volume, &volume.name)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
    let requirements = terms.as_array().unwrap().iter().map(|term| &term["matchExpressions"][0]);
    let zones = requirements.filter(|requirement| requirement["key"] == OpenStack::ZONE_KEY);
    zones.flat_map(|requirement| requirement["values"].as_array().unwrap().clone()).collect()
}

#[tokio::test]
async fn c09_zones_that_differ_are_explained_and_no_unreachable_volume_is_made() {
    let (world, [node, ..]) = with_one_storage_zone("", true).await;
    world.claim_on("data", &node);
    world.event("data", ProvisioningFailed, &["no zone \"az1\", only \"nova\"", "ignore-volume-az"]).await;
    world.class("pinned", json!({"parameters": {"availability": "nova"}}));
    world.claim("pinned", "pinned");
    world.event("pinned", ProvisioningFailed, &["az1", "az2", "az3", "ignore-volume-az"]).await;
    assert_eq!(world.changes(), []);
}

#[tokio::test]
async fn c09_with_ignore_volume_az_every_compute_zone_can_use_the_volume() {
    let (world, [a, b, _]) = with_one_storage_zone("ignore-volume-az = true", true).await;
    let volume = world.volume_on("data", &a).await;
    assert_eq!(
        (world.disk(&volume).zone, zones_of(&world, &volume)),
        ("nova".into(), OpenStack::ZONES.map(Value::from).into())
    );
    world.attach(&volume, &b).await;
    assert_eq!(world.warnings(), [""; 0]);
}

#[tokio::test]
async fn c09_a_cloud_that_forbids_attaching_across_zones_is_explained() {
    let (world, [node, ..]) = with_one_storage_zone("ignore-volume-az = true", false).await;
    let attachment = world.ask_attach(&world.volume_on("data", &node).await, &node);
    world.event("data", VolumeAttachFailed, &["Volume is in nova", "cross_az_attach"]).await;
    world.detach(&attachment).await;
}

#[tokio::test]
async fn a_hint_names_only_volumes_of_the_claims_own_namespace() {
    let (world, node) = World::running().await;
    let (own, foreign) = (world.volume_on("own", &node).await, world.old_volume("foreign"));
    let hinting = |name, value: &str| {
        let annotations = json!({"cinder.csi.openstack.org/anti-affinity": value});
        world.claim_with(name, STANDARD, json!({"metadata": {"annotations": annotations}}))
    };
    for (name, value) in [("spy", &*foreign.handle), ("typo", "a&all_tenants=1")] {
        hinting(name, value);
        world.event(name, ProvisioningFailed, &[value, "not one volume of a claim in this namespace"]).await;
    }
    assert!(world.cloud.log().iter().all(|call| call.param("all_tenants").is_none()));

    world.bound(&hinting("apart", &own.name)).await;
    let body: Value = serde_json::from_str(&world.calls_to(CREATE)[1].params["body"]).unwrap();
    assert_eq!(body["OS-SCH-HNT:scheduler_hints"], json!({"different_host": [own.handle]}));
}

#[tokio::test]
async fn a_backup_of_the_vendors_is_restored_and_deleted_but_none_is_made() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    let backup = world.cloud.add_backup("old", &volume.handle).unwrap();
    let snapshot = world.import_snapshot("old", &backup, "Delete");
    assert_eq!(world.ready(&snapshot).await, backup);
    let copy = world.bound(&world.restore("copy", STANDARD, &snapshot, "20Gi")).await;
    assert_eq!(world.cloud.volume(&copy.handle).unwrap().origin, Some(("backup_id", backup)));
    let attributes = &world.get(Kind::Volume, &copy.name)["spec"]["csi"]["volumeAttributes"];
    assert_eq!(attributes["cinder.csi.openstack.org/resizeRequired"], "true");

    let unreadable = world.fail("backups.get", Effect::Deny);
    world.delete_snapshot(&snapshot);
    world.soon("two attempts", unreadable.caught_times(2)).await;
    assert!(!world.content(&snapshot).is_null());
    unreadable.remove();
    world.snapshot_gone(&snapshot).await;

    world.snapshot_class("backups", "Delete", json!({"type": "backup"}));
    world.snapshot_in("new", "backups", &volume);
    world
        .until("the refusal", || world.warnings().iter().any(|warning| warning.contains("makes no backups")))
        .await;
    assert_eq!(world.cloud.snapshot_handles(), [""; 0]);
}
