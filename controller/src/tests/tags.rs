//! Tags, where a volume changes hands or shares its disk.

use super::*;

impl World {
    async fn until_team_is(&self, team: Option<&str>) {
        let is_so = || {
            let state = self.cloud.state();
            state.tags.last().is_some_and(|(_, tags)| tags["team"].as_deref() == team).then_some(())
        };
        self.until("the tag", is_so).await;
    }
}

/// With the claim's volume, whose disk has just been sent its tag.
async fn tagged() -> (World, String) {
    let world = World::set(|it| (it.copied_labels, it.hold_for) = (vec!["team".into()], READ_LAG * 100));
    world.claim("data");
    let volume = world.volume_of("data").await;
    tokio::time::sleep(READ_LAG).await;
    world.api.patch(Kind::Claim, "default/data", json!({"metadata": {"labels": {"team": "red"}}})).unwrap();
    world.until_team_is(Some("red")).await;
    (world, volume)
}

#[tokio::test(start_paused = true)]
async fn a_volumes_next_claim_does_not_trust_a_read_from_before_the_last_ones_tag() {
    let (world, volume) = tagged().await;
    world.release(&volume).await;
    world.restore(&volume, "next").await.unwrap();
    world.until_team_is(None).await;
}

#[tokio::test(start_paused = true)]
async fn tags_follow_a_second_volume_of_the_disk_as_it_comes_and_goes() {
    let (world, disk) = tagged().await;
    world.event("has team=red").await;
    let twin = json!({"metadata": {"finalizers": null}, "spec": {"claimRef": null, "persistentVolumeReclaimPolicy": "Retain"}});
    world.api.create(Kind::Volume, volume("twin", &disk).with(twin)).unwrap();
    world.event("has no tag").await;
    world.api.delete(Kind::Volume, "twin").unwrap();
    world.until_team_is(Some("red")).await;
}
