//! Metadata that has other writers.

use hawser_mock_cloud::faults::Effect;
use hawser_provider::{Call, DiskId, Error, ErrorClass, Reply};
use serde_json::{Value, from_value, json};

use super::{World, usual_conf, world_with};
use crate::adapter::{Adapter, Tags};

async fn retag(world: &World, disk: &str, changes: Value) -> Result<Reply, Error> {
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    account.tagger().unwrap().retag(Call::UNPACED, &DiskId::new(disk), &from_value(changes).unwrap()).await
}

#[tokio::test]
async fn a_removal_does_not_undo_what_was_written_after_its_read() {
    let world = World::new().await;
    let disk = world.cloud.add_disk();
    world.cloud.mark(&disk, &[("team", "blue")]).unwrap();
    let held = world.fail_once("metadata.get", Effect::Hold);
    let (stale, ()) = tokio::join!(retag(&world, &disk, json!({"team": null})), async {
        world.soon("the read", held.caught()).await;
        world.cloud.mark(&disk, &[("backup", "daily")]).unwrap();
        held.remove();
    });
    assert_eq!(stale.unwrap_err().class, ErrorClass::Conflict);
    assert_eq!(retag(&world, &disk, json!({"team": null})).await, Ok(Reply::Accepted));
    assert_eq!(json!(world.cloud.tags_of(&disk)), json!({"backup": "daily"}));
}

#[tokio::test]
async fn without_microversions_a_key_is_written_but_not_removed() {
    let world = world_with(|url| usual_conf(url) + "ignore-volume-microversion = true\n").await;
    let (disk, changes) = (world.cloud.add_disk(), json!({"team": null, "tier": "gold"}));
    world.cloud.mark(&disk, &[("team", "blue")]).unwrap();
    assert_eq!(retag(&world, &disk, changes.clone()).await, Ok(Reply::Accepted));
    assert!(retag(&world, &disk, changes).await.unwrap_err().cause.contains("no ETag"));
    assert_eq!(json!(world.cloud.tags_of(&disk)), json!({"team": "blue", "tier": "gold"}));
}
