//! A claim's labels, under Compute Engine's rules.

use hawser_controller::Reason::{TagRefused, VolumeTagFailed, VolumeTagged};
use hawser_mock_cloud::gce::{Effect, Fault};
use serde_json::json;

use super::World;
use crate::{
    adapter::{Adapter, Tags},
    world::Volume,
};

const SET_LABELS: &str = "disks.setLabels";

async fn copying_labels() -> (World, Volume) {
    let mut world = World::new().await;
    world.setup.settings.copied_labels = vec!["team".into(), "version".into()];
    let node = world.node("a", 0);
    world.start();
    let volume = world.volume_on("data", &node).await;
    (world, volume)
}

#[tokio::test]
async fn a_value_that_no_label_can_hold_is_an_event_and_the_rest_are_copied() {
    let (world, volume) = copying_labels().await;
    world.label(&volume.claim, json!({"team": "blue", "version": "1.2"}));
    world.event("data", TagRefused, &["version=1.2", "lower-case"]).await;
    world.event("data", VolumeTagged, &["team=blue"]).await;
    assert_eq!(
        Vec::from_iter(world.cloud.tags_of(&volume.handle).into_keys()),
        ["hawser-cluster-id", "team"]
    );
}

#[tokio::test]
async fn a_label_that_is_set_after_the_read_survives() {
    let (world, volume) = copying_labels().await;
    let read = world.cloud.add_fault(Fault::on("disks.get", Effect::Hold));
    world.label(&volume.claim, json!({"team": "blue"}));
    world.soon("the read of the labels", read.caught()).await;
    world.cloud.set_label(&volume.handle, "backup", "daily").unwrap();
    read.remove();
    world.event("data", VolumeTagged, &["team=blue"]).await;
    assert_eq!(world.cloud.tags_of(&volume.handle)["backup"], "daily");
    assert_eq!(world.calls_to(SET_LABELS).len(), 2);
}

#[tokio::test]
async fn nothing_is_sent_for_a_disk_that_has_no_room() {
    let (world, volume) = copying_labels().await;
    for n in world.cloud.tags_of(&volume.handle).len()..64 {
        world.cloud.set_label(&volume.handle, &format!("k{n}"), "").unwrap();
    }
    world.label(&volume.claim, json!({"team": "blue"}));
    world.event("data", VolumeTagFailed, &["65 labels"]).await;
    assert!(world.calls_to(SET_LABELS).is_empty());
}
