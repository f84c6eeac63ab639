//! Each cloud's word on whether a machine runs.

use hawser_controller::Reason::{NodeFailedOver, NodeRestored, VolumeDetachFailed, Waiting};
use hawser_controller::inspect::Target;
use hawser_mock_apiserver::Kind;
use hawser_provider::Power;
use serde_json::json;

use crate::{
    adapter::{PowersOff, Step},
    world::{Attachment, Node, Volume, World},
};

async fn in_use_on_a_lost_node<C: PowersOff>(failover: bool) -> (World<C>, Node, Volume, Attachment) {
    let mut world = World::<C>::new().await;
    (world.setup.settings.failover, world.setup.settings.hold_forced_detach) = (failover, true);
    let node = world.node("a", 0);
    world.start();
    let (volume, attachment) = world.mounted("data", &node).await;
    world.report_in_use(&node, &[&volume]);
    world.set_ready(&node, false);
    (world, node, volume, attachment)
}

async fn why<C: PowersOff>(world: &World<C>) -> String {
    let explanation = world.inspector(C::outline()).await.why(&Target::Node("a".into())).await.unwrap();
    explanation.chains.into_iter().find_map(|chain| chain.verdict).unwrap().cause
}

pub(super) async fn c18_only_a_machine_that_is_off_loses_its_volumes<C: PowersOff>() {
    let (world, node, volume, attachment) = in_use_on_a_lost_node::<C>(true).await;
    for power in [Power::Running, Power::Asleep, Power::Uncertain] {
        world.cloud.set_power(&node.machine, power);
        world.event("a", Waiting, &[&format!("is {power}")]).await;
        assert!(!world.is_out_of_service(&node));
    }
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec = json!({"nodeName": "a", "containers": [{"name": "app"}], "volumes": volumes});
    world.api.create(Kind::Pod, json!({"metadata": {"name": "app"}, "spec": spec})).unwrap();
    world.cloud.set_power(&node.machine, Power::Running);
    assert!(why(&world).await.contains("is running and may still write"));

    world.cloud.set_power(&node.machine, Power::Off);
    world.event("a", NodeFailedOver, &["powered off"]).await;
    assert!(why(&world).await.contains("powered off, so Hawser has tainted it"));
    assert!(world.inspector(C::outline()).await.left_standing(C::DRIVER)[0].starts_with("Node a keeps"));
    assert!(world.is_out_of_service(&node));
    world.detach(&attachment).await;
    let other = world.node("b", 0);
    world.attach(&volume, &other).await;
    assert_eq!(world.disk(&volume).machines(), [&other.machine]);

    world.cloud.set_power(&node.machine, Power::Running);
    world.set_ready(&node, true);
    world.event("a", NodeRestored, &[]).await;
    assert!(!world.is_out_of_service(&node));
    world.rest().await;
}

pub(super) async fn c16_a_machine_that_is_gone_loses_its_volumes<C: PowersOff>() {
    let (world, node, _, attachment) = in_use_on_a_lost_node::<C>(true).await;
    world.cloud.remove_machine(&node.machine);
    if !C::ABSENT_IS_GONE {
        world.event("a", Waiting, &["not known to be off"]).await;
        return assert!(!world.is_out_of_service(&node));
    }
    world.event("a", NodeFailedOver, &["no longer exists"]).await;
    world.detach(&attachment).await;
    world.rest().await;
}

pub(super) async fn c17_a_forced_detach_is_held_until_the_machine_is_off<C: PowersOff>() {
    let (world, node, volume, attachment) = in_use_on_a_lost_node::<C>(false).await;
    let before = world.calls_to(C::action(Step::Detach)).len();
    world.ask_detach(&attachment);
    world.event("data", VolumeDetachFailed, &["is running", "held"]).await;
    assert_eq!(world.calls_to(C::action(Step::Detach)).len(), before);

    world.cloud.set_power(&node.machine, Power::Off);
    world.gone(Kind::Attachment, &attachment.name).await;
    assert_eq!((world.disk(&volume).holders, world.is_out_of_service(&node)), (vec![], false));
    world.rest().await;
}
