//! Updates of a VM: their LUNs, their size and their number.

use std::collections::BTreeSet;

use futures::future::join_all;
use hawser_controller::Reason::{VolumeAttachFailed, VolumeReattached};
use hawser_mock_cloud::arm::{DataDiskState, Effect, NewDisk, Provisioning, Rate, Rates};

use super::{UPDATE_VM, World};
use crate::{
    adapter::{Adapter, Attaches, RESOURCE_EXHAUSTED, Step},
    world::{Attachment, Node, Volume},
};

fn old_volumes(world: &World, count: usize) -> Vec<Volume> {
    (0..count).map(|number| world.old_volume(&format!("data-{number}"))).collect()
}

#[tokio::test]
async fn sixteen_disks_wanted_at_once_take_at_most_two_updates() {
    let (world, node) = World::running().await;
    let volumes = old_volumes(&world, 16);
    let all = Vec::from_iter(volumes.iter().map(|volume| world.ask_attach(volume, &node)));
    let luns = BTreeSet::from_iter(join_all(all.iter().map(|one| world.attached(one))).await);
    assert_eq!((luns.len(), world.vm(&node).data_disks.len()), (16, 16));
    let to_attach = world.changes().len();
    assert!(to_attach <= 2, "{to_attach} updates to attach");

    join_all(all.iter().map(|one| world.detach(one))).await;
    let to_detach = world.changes().len() - to_attach;
    assert!(to_detach <= 2, "{to_detach} updates to detach");
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

#[tokio::test]
async fn c25_the_lun_of_a_disk_detached_in_the_portal_is_kept_for_it() {
    let (world, node) = World::running().await;
    let (a, b) = (world.old_volume("a"), world.old_volume("b"));
    let lun = world.attached(&world.ask_attach(&a, &node)).await;
    world.cloud.unplug(&a.handle, &node.machine);

    // A new process knows of the LUN only from the attachment.
    world.shut_down().await;
    world.start();
    assert_ne!(world.attached(&world.ask_attach(&b, &node)).await, lun);
    assert_eq!(world.disk(&a).holders, []);

    world.shut_down().await;
    let world = world.verifying_often();
    world.start();
    world.event("a", VolumeReattached, &[]).await;
    assert_eq!(world.disk(&a).holders[0].device, lun);
    world.rest().await;
}

#[tokio::test]
async fn c26_a_disk_that_a_failed_vm_lists_is_not_attached() {
    let (world, node) = World::running().await;
    let (neighbour, volume) = (world.old_volume("neighbour"), world.old_volume("data"));
    world.attach(&neighbour, &node).await;
    world.cloud.fail_late(Step::Attach, &volume.handle, "The host did not take the disk");
    let first_update = world.fail_once(UPDATE_VM, Effect::LoseReply);
    let later_updates = world.fail(UPDATE_VM, Effect::Deny);

    // With the reply goes the operation, so the VM's model is all there is to go by.
    let attachment = world.ask_attach(&volume, &node);
    world.event("data", VolumeAttachFailed, &["denied"]).await;
    let vm = world.vm(&node);
    assert_eq!((first_update.count(), vm.provisioning), (1, Provisioning::Failed));
    assert_eq!(vm.data_disk(&volume.handle).unwrap().state, DataDiskState::AttachFailed);
    assert!(!world.is_attached(&attachment));

    later_updates.remove();
    world.attached(&attachment).await;
    assert_eq!(world.vm(&node).provisioning, Provisioning::Succeeded);
    assert!(world.disk(&neighbour).holders[0].attached);
    world.rest().await;
}

#[tokio::test]
async fn c27_of_five_attaches_for_two_slots_two_are_made() {
    let world = World::new().await;
    let node = world.register("small", 0, &world.cloud.add_small_machine());
    (0..2).for_each(|_| world.cloud.plug(&world.cloud.add_disk(), &node.machine));
    let all = Vec::from_iter(old_volumes(&world, 5).iter().map(|volume| world.ask_attach(volume, &node)));
    world.start();

    let is_refused = |one: &&Attachment| world.status(one)["attachError"]["errorCode"] == RESOURCE_EXHAUSTED;
    let tally =
        || (all.iter().filter(|one| world.is_attached(one)).count(), all.iter().filter(is_refused).count());
    world.until("two attaches and three refusals", || tally() == (2, 3)).await;
    assert_eq!(world.warnings().iter().filter(|warning| warning.contains("is full")).count(), 3);
    assert!(world.changes().iter().all(|update| update.succeeded()), "Azure was asked for too many");
    all.iter().filter(is_refused).for_each(|one| world.ask_detach(one));
    world.rest().await;
}

#[tokio::test]
async fn c34_a_pool_moves_under_a_throttled_subscription() {
    const DISKS: usize = 60;
    let world = World::new().await;
    let pool = |name: &str| Vec::from_iter((0..5).map(|number| world.node(&format!("{name}-{number}"), 0)));
    let (old, new, volumes) = (pool("old"), pool("new"), old_volumes(&world, DISKS));
    let onto = |pool: &[Node]| Vec::from_iter(volumes.iter().zip(pool.iter().cloned().cycle()));
    world.start();
    let attachments = join_all(onto(&old).iter().map(|(volume, node)| world.attach(volume, node))).await;

    // Other software has spent nearly all of the subscription's budgets.
    let (updates, reads) = (Rate::new(2, 1.0), Rate::new(4, 3.0));
    world.cloud.set_rates(Some(Rates {
        update_vm: updates,
        read_disk: reads,
        list: reads,
        ..Rates::default()
    }));
    let before = world.cloud.calls().len();
    join_all(onto(&new).iter().zip(&attachments).map(async |((volume, node), attachment)| {
        world.detach(attachment).await;
        world.attach(volume, node).await;
        assert_eq!(world.disk(volume).machines(), [&node.machine]);
    }))
    .await;

    let calls = world.cloud.calls().split_off(before);
    let throttled = calls.iter().filter(|call| !call.succeeded()).count();
    assert!((1..DISKS).contains(&throttled), "{throttled} of {} calls were throttled", calls.len());
    let updates = calls.iter().filter(|call| call.action == UPDATE_VM && call.succeeded()).count();
    assert!(updates < DISKS / 2, "{updates} updates");
    assert!(!world.has_failed_a_pod());
    world.rest().await;
}

#[tokio::test]
async fn a_disk_that_azure_refuses_does_not_fail_the_rest_of_its_update() {
    let (world, node) = World::running().await;
    let stranger =
        world.import("stranger", &world.cloud.create_disk(NewDisk::new("far", Some("2"), 10)).unwrap());
    let refused = world.ask_attach(&stranger, &node);
    join_all(old_volumes(&world, 3).iter().map(|volume| world.attach(volume, &node))).await;
    world.event("stranger", VolumeAttachFailed, &["not in the same zone"]).await;
    assert_eq!(world.warnings().len(), 1, "{:#?}", world.warnings());
    world.detach(&refused).await;
    world.rest().await;
}
