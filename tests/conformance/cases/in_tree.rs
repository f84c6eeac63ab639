//! Volumes and classes from before CSI.

use hawser_mock_apiserver::Kind;
use serde_json::json;

use crate::{
    adapter::Migrates,
    world::{Node, Volume, World, life_cycle},
};

const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const CLASS: &str = "old";

pub(super) async fn c42_an_in_tree_volume_is_attached_grown_and_deleted<C: Migrates>() {
    let (world, node) = World::<C>::running().await;
    world.class(CLASS, json!({"provisioner": C::IN_TREE_PLUGIN}));
    let (handle, (field, _)) = (world.cloud.add_disk(), C::IN_TREE_SOURCE);
    let in_zone =
        json!({"matchExpressions": [{"key": BETA_ZONE, "operator": "In", "values": [C::ZONES[0]]}]});
    let pv = json!({
        "metadata": {
            "name": "pv-old",
            "labels": {BETA_ZONE: C::ZONES[0], BETA_REGION: C::REGION},
            "annotations": {PROVISIONED_BY: C::IN_TREE_PLUGIN, "pv.kubernetes.io/migrated-to": C::DRIVER},
        },
        "spec": {
            field: C::in_tree_source(&handle),
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "claimRef": {"namespace": "default", "name": "data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": CLASS,
        },
    });
    world.api.create(Kind::Volume, pv).unwrap();
    let claim = world.claim_with("data", CLASS, json!({"spec": {"volumeName": "pv-old"}}));
    use_up(&world, &world.bound(&claim).await, &node).await;
    assert_eq!(world.cloud.disk(&handle), None);
}

pub(super) async fn c42_an_inline_volume_is_attached_and_detached<C: Migrates>() {
    let (world, node) = World::<C>::running().await;
    let handle = world.cloud.add_disk();
    let mut csi = C::inline_source(&handle);
    csi["driver"] = C::DRIVER.into();
    let spec = json!({"csi": csi, "accessModes": ["ReadWriteOnce"]});
    let attachment = world.ask_attach_from(&handle, json!({"inlineVolumeSpec": spec}), &node);
    world.attached(&attachment).await;
    assert_eq!(world.cloud.disk(&handle).unwrap().machines(), [&node.machine]);
    world.detach(&attachment).await;
    assert_eq!(world.cloud.disk(&handle).unwrap().holders, []);
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

pub(super) async fn c42_an_in_tree_class_gives_an_in_tree_volume<C: Migrates>() {
    let (world, _) = World::<C>::running().await;
    let node = world.node("b", 1);
    let allowed = json!([{"matchLabelExpressions": [{"key": BETA_ZONE, "values": [C::ZONES[1]]}]}]);
    let zoned = json!({"provisioner": C::IN_TREE_PLUGIN, "parameters": {"fsType": "xfs"}, "allowedTopologies": allowed});
    world.class(CLASS, if C::HAS_ZONES { zoned } else { json!({"provisioner": C::IN_TREE_PLUGIN}) });
    let volume = world.bound(&world.claim("data", CLASS)).await;
    let (pv, (field, _)) = (world.get(Kind::Volume, &volume.name), C::IN_TREE_SOURCE);
    assert_eq!(pv["metadata"]["annotations"][PROVISIONED_BY], C::IN_TREE_PLUGIN);
    assert!(pv["spec"]["csi"].is_null() && pv["spec"][field].is_object(), "{pv}");
    if C::HAS_ZONES {
        assert_eq!(world.disk(&volume).zone, C::ZONES[1]);
        assert_eq!(pv["spec"][field]["fsType"], "xfs");
        let terms = &pv["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"];
        let mut requirements = terms[0]["matchExpressions"].as_array().into_iter().flatten();
        assert!(requirements.any(|requirement| requirement["values"] == json!([C::ZONES[1]])), "{terms}");
    }
    use_up(&world, &volume, &node).await;
}

async fn use_up<C: Migrates>(world: &World<C>, volume: &Volume, node: &Node) {
    life_cycle::use_up(world, volume, node, async |_| ()).await;
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}
