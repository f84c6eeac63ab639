//! Reads of many disks at once.

use futures::future::join_all;
use hawser_controller::Reason::{VolumeReattached, VolumeVerified};

use crate::{
    adapter::Attaches,
    world::{Node, Volume, World, life_cycle::live},
};

/// Twelve volumes on four machines, each confirmed by a verify round.
async fn populate<C: Attaches>(world: &World<C>) -> Vec<(Volume, Node)> {
    let nodes = ["a", "b", "c", "d"].map(|name| world.node(name, 0));
    let place = |number: usize| (world.old_volume(&format!("data-{number}")), nodes[number % 4].clone());
    let placed = Vec::from_iter((0..12).map(place));
    world.start();
    join_all(placed.iter().map(|(volume, node)| world.attach(volume, node))).await;
    for (volume, _) in &placed {
        world.event(&volume.claim.name, VolumeVerified, &[]).await;
    }
    placed
}

async fn end_of_a_round<C: Attaches>(world: &World<C>) {
    let rounds = world.metric("verify_rounds_total");
    world.until("a verify round", || world.metric("verify_rounds_total") > rounds).await;
}

pub(super) async fn small_and_empty_pages_hide_nothing<C: Attaches>() {
    let world = World::<C>::new().await.verifying_often();
    world.cloud.page_awkwardly();
    let placed = populate(&world).await;
    live(&world, "late", &world.node("e", 0), async |_| ()).await;
    assert!(world.cloud.log().iter().any(C::asks_for_a_later_page));
    assert!(placed.iter().all(|(_, node)| world.volume_limit(node).is_some()));
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

pub(super) async fn a_verify_round_takes_few_calls<C: Attaches>() {
    let world = World::<C>::new().await.verifying_often();
    let placed = populate(&world).await;

    end_of_a_round(&world).await;
    let before = world.cloud.log().len();
    end_of_a_round(&world).await;
    let actions = Vec::from_iter(world.cloud.log().drain(before..).map(|call| call.action));
    // The nodes' limits are read on a timer of their own, which may fire twice meanwhile or not at all.
    let with_limits = |rounds| sorted([C::VERIFY_ROUND, &C::LIMIT_ROUND.repeat(rounds)].concat());
    let actions = sorted(actions);
    assert!((0..=2).any(|rounds| actions == with_limits(rounds)), "a round took {actions:?}");

    let (volume, node) = &placed[7];
    world.cloud.unplug(&volume.handle, &node.machine);
    world.event(&volume.claim.name, VolumeReattached, &[]).await;
    assert_eq!(world.disk(volume).machines(), [&node.machine]);
    world.rest().await;
}

pub(super) async fn verify_publishes_a_size_that_was_changed_from_outside<C: Attaches>() {
    let world = World::<C>::new().await.verifying_often();
    let (node, volume) = (world.node("a", 0), world.old_volume("data"));
    world.start();
    let attachment = world.attach(&volume, &node).await;
    world.grow_from_outside(&volume, 30).await;
    world.until("the new size", || world.published_size(&attachment) == "30Gi").await;
    assert_eq!((world.disk(&volume).gib, world.warnings()), (30, vec![]));
    world.rest().await;
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
