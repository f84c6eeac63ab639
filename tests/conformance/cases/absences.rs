//! No disk, no machine, or no room.

use hawser_controller::Reason::{ProvisioningFailed, VolumeAttachFailed, VolumeResizeFailed};
use hawser_mock_apiserver::Kind;

use crate::{
    adapter::{Adapter, Attaches, NOT_FOUND, RESOURCE_EXHAUSTED, Step, StocksOut},
    world::{Reach, SELECTED_NODE, World},
};

pub(super) async fn a_missing_disk<C: Adapter>() {
    let (world, node) = World::<C>::running().await;
    let volume = world.volume_on("data", &node).await;
    world.cloud.remove_disk(&volume.handle);

    if C::REACH != Reach::Mounted {
        let attachment = world.ask_attach(&volume, &node);
        world.event("data", VolumeAttachFailed, &["disk", "does not exist in the cloud"]).await;
        assert_eq!(world.error(&attachment, "attachError").await["errorCode"], NOT_FOUND);
        world.detach(&attachment).await;
    }

    world.request(&volume, "20Gi");
    world.event("data", VolumeResizeFailed, &[]).await;
    assert_eq!(world.get(Kind::Volume, &volume.name)["spec"]["capacity"]["storage"], "10Gi");

    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!(world.cloud.provisioned(), [], "a change brought the disk back");
    world.rest().await;
}

pub(super) async fn a_missing_machine<C: Attaches>() {
    let (world, node) = World::<C>::running().await;
    let (held, old) = world.mounted("held", &node).await;
    world.cloud.remove_machine(&node.machine);
    world.until("the machine to go", || world.disk(&held).holders.is_empty()).await;

    let new = world.ask_attach(&world.old_volume("new"), &node);
    world.event("new", VolumeAttachFailed, &["machine", "does not exist in the cloud"]).await;
    assert_eq!(world.error(&new, "attachError").await["errorCode"], NOT_FOUND);
    world.detach(&new).await;
    world.detach(&old).await;

    let other = world.node("b", 0);
    world.attach(&held, &other).await;
    assert_eq!(world.disk(&held).machines(), [&other.machine]);
    world.rest().await;
}

pub(super) async fn a_full_machine<C: Attaches>() {
    let world = World::<C>::new().await;
    let node = world.register("small", 0, &world.cloud.add_small_machine());
    for _ in 1..C::SMALL_SLOTS {
        world.cloud.plug(&world.cloud.add_disk(), &node.machine);
    }
    let (last, extra) = (world.old_volume("last"), world.old_volume("extra"));
    world.start();
    let in_the_last_slot = world.attach(&last, &node).await;
    assert_eq!(world.until_some("the node's limit", || world.volume_limit(&node)).await, 1);

    let refused = world.ask_attach(&extra, &node);
    assert_eq!(world.error(&refused, "attachError").await["errorCode"], RESOURCE_EXHAUSTED);
    world.event("extra", VolumeAttachFailed, &["node small", "is full"]).await;
    assert_eq!(world.calls_to(C::action(Step::Attach)).len(), 1, "the cloud was asked for what cannot be");

    world.detach(&in_the_last_slot).await;
    world.attached(&refused).await;
    world.rest().await;
}

pub(super) async fn a_zone_out_of_capacity<C: StocksOut>() {
    let (world, node) = World::<C>::running().await;
    world.cloud.exhaust_zone();
    let claim = world.claim_on("data", &node);
    world.event("data", ProvisioningFailed, &["out of capacity", "back to the scheduler"]).await;
    assert_eq!(world.annotation(&claim, SELECTED_NODE), None);

    world.annotate(&claim, SELECTED_NODE, &world.node("b", 1).name);
    let disk = world.disk(&world.bound(&claim).await);
    assert_eq!(disk.zone, C::ZONES[1]);
    assert_eq!(world.cloud.provisioned(), [disk]);
    world.rest().await;
}
