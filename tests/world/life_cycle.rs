//! A volume's whole life, on any cloud.

use hawser_controller::Reason;
use hawser_mock_apiserver::Kind;

use super::{Attachment, Cloud, Node, Reach, Volume, World};

/// Provision, attach, grow, detach and delete, with the cloud's true state checked after each.
/// `dwell` runs while the volume is attached.
pub(crate) async fn live<C: Cloud>(
    world: &World<C>,
    name: &str,
    node: &Node,
    dwell: impl AsyncFnOnce(&Volume),
) {
    let volume = world.volume_on(name, node).await;
    let zone = &world.get(Kind::Node, &node.name)["metadata"]["labels"][C::ZONE_KEY];
    assert!(!C::HAS_ZONES || *zone == world.disk(&volume).zone, "{zone}");
    use_up(world, &volume, node, dwell).await;
}

/// All of that which follows provisioning.
pub(crate) async fn use_up<C: Cloud>(
    world: &World<C>,
    volume: &Volume,
    node: &Node,
    dwell: impl AsyncFnOnce(&Volume),
) {
    let attachment = if C::REACH == Reach::Mounted { None } else { Some(world.attach(volume, node).await) };
    let in_cloud: Option<&Attachment> = attachment.as_ref().filter(|_| C::REACH == Reach::Attached);
    if let Some(attachment) = in_cloud {
        assert_eq!(world.disk(volume).machines(), [&node.machine]);
        assert_eq!(world.published_size(attachment), "10Gi");
    }
    dwell(volume).await;

    let is_in_tree = || world.get(Kind::Volume, &volume.name)["spec"]["csi"].is_null();
    let was_in_tree = is_in_tree();
    world.request(volume, "20Gi");
    world.grown(volume).await;
    assert_eq!((world.disk(volume).gib, is_in_tree()), (20, was_in_tree));
    assert!(in_cloud.is_none_or(|attachment| world.published_size(attachment) == "20Gi"));
    assert_eq!(world.claim_status(&volume.claim)["capacity"]["storage"], "20Gi");

    if let Some(attachment) = &attachment {
        world.detach(attachment).await;
    }
    assert_eq!(world.disk(volume).holders, []);

    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    world.until("the disk to go", || world.cloud.disk(&volume.handle).is_none()).await;
}

pub(crate) async fn verified<C: Cloud>(world: &World<C>, volume: &Volume) {
    world.event(&volume.claim.name, Reason::VolumeVerified, &[&volume.handle]).await;
}
