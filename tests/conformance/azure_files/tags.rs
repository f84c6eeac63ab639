//! Labels as metadata, which Azure replaces whole.

use hawser_controller::Reason::{ProvisioningFailed, TagRefused, VolumeTagFailed, VolumeTagged};
use hawser_mock_cloud::faults::Effect;
use serde_json::json;

use super::{ACCOUNT, World};
use crate::world::clouds::azure_files::handle;

async fn copying_labels() -> World {
    let mut world = World::new().await;
    world.setup.settings.copied_labels = vec!["team".into(), "tier".into()];
    world.start();
    world
}

#[tokio::test]
async fn an_empty_value_is_refused_and_the_other_tags_are_written() {
    let world = copying_labels().await;
    let volume = world.volume_for("data", json!({})).await;
    world.label(&volume.claim, json!({"team": "", "tier": "gold"}));
    world.event("data", TagRefused, &["team=", "needs a value"]).await;
    world.event("data", VolumeTagged, &["tier=gold"]).await;
    let metadata = world.share(&volume).metadata;
    assert_eq!((metadata.get("team"), &*metadata["tier"]), (None, "gold"));
}

#[tokio::test]
async fn tags_that_do_not_fit_are_not_sent() {
    let world = copying_labels().await;
    let share = world.cloud.add_share_with(ACCOUNT, "full", 10, [("notes".into(), "x".repeat(8185))].into());
    let volume = world.import("data", &handle(&share.unwrap()));
    world.label(&volume.claim, json!({"team": "blue"}));
    world.event("data", VolumeTagFailed, &["8 KiB"]).await;
    assert_eq!(world.calls_to("FileShares.Update").len(), 0);
}

#[tokio::test]
async fn no_volume_joins_a_share_while_a_late_tag_could_erase_its_mark() {
    let world = copying_labels().await;
    let first = world.volume_for("first", json!({"shareName": "common"})).await;
    world.fail_once("FileShares.Update", Effect::LoseReply);
    world.label(&first.claim, json!({"team": "blue"}));
    world.event("first", VolumeTagged, &["blue"]).await;
    world.claim_for("second", json!({"shareName": "common"}));
    world.event("second", ProvisioningFailed, &["got no answer"]).await;
    assert_eq!(world.calls_to("FileShares.Update").len(), 1);
}
