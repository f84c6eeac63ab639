//! A holding period, which asks nothing of the cloud until it ends.

use std::time::Duration;

use hawser_controller::Reason::{VolumeExpired, VolumeHeld};
use hawser_mock_apiserver::Kind;
use serde_json::json;

use crate::{adapter::Adapter, world::World};

pub(super) async fn a_held_disk_comes_back_or_expires<C: Adapter>() {
    let mut world = World::<C>::new().await.verifying_often();
    world.setup.settings.hold_for = Duration::from_secs(3600);
    let node = world.node("a", 0);
    world.start();
    let (kept, brief) = futures::join!(world.volume_on("kept", &node), world.volume_on("brief", &node));
    world
        .api
        .patch(Kind::Volume, &brief.name, json!({"metadata": {"annotations": {"hawser.dev/hold-for": "1s"}}}))
        .unwrap();
    for volume in [&kept, &brief] {
        world.delete_claim(&volume.claim);
        world.event(&volume.name, VolumeHeld, &["hawser trash restore"]).await;
    }
    world.event(&brief.name, VolumeExpired, &[]).await;
    world.gone(Kind::Volume, &brief.name).await;

    let inspector = world.inspector(C::outline()).await;
    let [held] = &inspector.held()[..] else { panic!("{:?}", inspector.held()) };
    inspector.restore(held, "default", "kept", world.setup.pace.deadline).await.unwrap();
    assert_eq!(world.bound(&kept.claim).await.handle, kept.handle);
    assert_eq!(world.get(Kind::Volume, &kept.name)["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    world.rest().await;
}
