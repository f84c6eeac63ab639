//! Where a disk is, which machines take it, and in which mode.

use hawser_controller::Reason::{
    ProvisioningFailed, VolumeAttachFailed, VolumeDetachFailed, VolumeFailedDelete,
};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::gce::{Gce, Mode, NewDisk, NewInstance};
use serde_json::{Value, json};

use super::{World, without_zone};
use crate::{
    adapter::Adapter,
    world::{Cloud, LATE, Node, SELECTED_NODE, Volume, life_cycle::live},
};

const ZONES: [&str; 3] = Gce::ZONES;

impl World {
    fn node_of_type(&self, name: &str, machine_type: &str) -> Node {
        let instance = self.cloud.add_instance(NewInstance::new(ZONES[0], machine_type)).unwrap();
        let node = self.register(name, 0, &instance.path);
        self.label_node(&node, json!(instance.node_labels()));
        node
    }

    fn label_node(&self, node: &Node, labels: Value) {
        self.api.patch(Kind::Node, &node.name, json!({"metadata": {"labels": labels}})).unwrap();
    }

    fn late_class_with(&self, parameters: Value) {
        self.class(LATE, json!({"volumeBindingMode": "WaitForFirstConsumer", "parameters": parameters}));
    }

    fn read_only_volume(&self, handle: &str) -> Volume {
        let csi = json!({"driver": Gce::DRIVER, "volumeHandle": handle, "readOnly": true});
        self.import_with("data", handle, json!({"spec": {"csi": csi, "accessModes": ["ReadOnlyMany"]}}))
    }

    fn affinity(&self, volume: &Volume) -> Vec<Value> {
        let pv = self.get(Kind::Volume, &volume.name);
        let terms = pv["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].as_array().unwrap();
        terms.iter().map(|term| term["matchExpressions"].clone()).collect()
    }
}

fn requires(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

#[tokio::test]
async fn c10_a_disk_type_that_the_machine_cannot_take_is_named_or_kept_away() {
    const TYPE_LABEL: &str = "disk-type.gke.io/pd-balanced";
    let world = World::new().await;
    let (classic, modern) =
        (world.node_of_type("classic", "e2-standard-4"), world.node_of_type("modern", "n4-standard-4"));
    world.label_node(&classic, json!({TYPE_LABEL: "true"}));
    world.late_class_with(json!({"type": "pd-balanced"}));
    world.start();

    let claim = world.claim_on("data", &modern);
    world.event("data", ProvisioningFailed, &["n4-standard-4", "pd-balanced", "back to the scheduler"]).await;
    assert_eq!(world.annotation(&claim, SELECTED_NODE), None);
    assert_eq!(world.changes(), []);

    world.annotate(&claim, SELECTED_NODE, &classic.name);
    let volume = world.bound(&claim).await;
    assert_eq!(
        world.affinity(&volume),
        [json!([requires(TYPE_LABEL, "true"), requires(Gce::ZONE_KEY, ZONES[0])])]
    );

    // As happens to a volume whose affinity has only the zone.
    let attachment = world.ask_attach(&volume, &modern);
    world.event("data", VolumeAttachFailed, &["the machine cannot take this disk", "pd-balanced"]).await;
    world.detach(&attachment).await;
    assert!(!world.has_failed_a_pod());
    world.rest().await;
}

#[tokio::test]
async fn c20_a_zone_that_does_not_answer_may_have_the_disk_of_a_zoneless_handle() {
    let (world, _) = World::running().await;
    let node = world.node("c", 2);
    let handle = without_zone(&world.cloud.create_disk(NewDisk::new("old", ZONES[2], 10)).unwrap());
    let csi = json!({"driver": Gce::DRIVER, "volumeHandle": handle});
    let volume = world.import_with(
        "data",
        &handle,
        json!({"spec": {"csi": csi, "persistentVolumeReclaimPolicy": "Delete"}}),
    );
    let attachment = world.attach(&volume, &node).await;

    world.cloud.set_zone_down(ZONES[2], true).unwrap();
    world.ask_detach(&attachment);
    world.event("data", VolumeDetachFailed, &["the cloud failed"]).await;
    assert!(world.is_attached(&attachment));
    world.cloud.set_zone_down(ZONES[2], false).unwrap();
    world.gone(Kind::Attachment, &attachment.name).await;

    world.settle().await;
    world.cloud.set_zone_down(ZONES[2], true).unwrap();
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["the cloud failed"]).await;
    assert_eq!(world.get(Kind::Volume, &volume.name)["status"]["phase"], "Released");
    world.cloud.set_zone_down(ZONES[2], false).unwrap();
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!(world.cloud.disks(), []);
    world.rest().await;
}

#[tokio::test]
async fn a_regional_disk_moves_between_its_zones() {
    let (world, a) = World::running().await;
    let b = world.node("b", 1);
    world.late_class_with(json!({"type": "pd-balanced", "replication-type": "regional-pd"}));
    let (volume, on_a) = world.mounted("data", &a).await;
    assert!(volume.handle.contains("/regions/us-central1/"), "{}", volume.handle);
    assert_eq!(world.cloud.disks()[0].zones, ZONES[..2]);
    assert_eq!(world.affinity(&volume), [0, 1].map(|zone| json!([requires(Gce::ZONE_KEY, ZONES[zone])])));

    world.detach(&on_a).await;
    world.attach(&volume, &b).await;
    world.request(&volume, "20Gi");
    world.grown(&volume).await;
    assert_eq!((world.disk(&volume).gib, world.disk(&volume).machines()), (20, vec![&*b.machine]));
    world.delete_everything().await;
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

#[tokio::test]
async fn a_read_only_disk_is_on_two_machines() {
    let (world, a) = World::running().await;
    let (b, volume) = (world.node("b", 0), world.read_only_volume(&world.cloud.add_disk()));
    let (on_a, _) = tokio::join!(world.attach(&volume, &a), world.attach(&volume, &b));
    for node in [&a, &b] {
        assert_eq!(world.cloud.attachments(&node.machine)[1].mode, Mode::ReadOnly);
    }
    world.detach(&on_a).await;
    assert_eq!(world.disk(&volume).machines(), [&b.machine]);
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

/// The disk has to be made read-only first, so the attach takes two operations.
#[tokio::test]
async fn a_hyperdisk_ml_is_attached_read_only_without_a_warning() {
    let (world, _) = World::running().await;
    let node = world.node_of_type("modern", "c3-standard-4");
    let new = NewDisk { disk_type: "hyperdisk-ml".into(), ..NewDisk::new("model", ZONES[0], 10) };
    let handle = world.cloud.create_disk(new).unwrap();
    world.attach(&world.read_only_volume(&handle), &node).await;
    assert_eq!(world.cloud.attachments(&node.machine)[1].mode, Mode::ReadOnly);
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

#[tokio::test]
async fn a_hyperdisk_lives_on_a_machine_that_takes_nothing_else() {
    let (world, _) = World::running().await;
    world.late_class_with(json!({"type": "hyperdisk-balanced"}));
    live(&world, "data", &world.node_of_type("modern", "n4-standard-4"), async |_| ()).await;
    assert_eq!(world.warnings(), [""; 0]);
    world.rest().await;
}

#[tokio::test]
async fn a_label_overrides_a_nodes_limit_and_a_lower_one_refuses_no_attach() {
    let world = World::new().await;
    let nodes =
        [("raised", "n4-standard-2", "31"), ("lowered", "n2-standard-4", "1")].map(|(name, kind, limit)| {
            let node = world.node_of_type(name, kind);
            world.label_node(
                &node,
                json!({"node-restriction.kubernetes.io/gke-volume-attach-limit-override": limit}),
            );
            node
        });
    world.start();
    let limits = || nodes.each_ref().map(|node| world.volume_limit(node));
    world.until("the labels' limits", || limits() == [Some(31), Some(1)]).await;
    for name in ["first", "second"] {
        world.attach(&world.old_volume(name), &nodes[1]).await;
    }
    world.rest().await;
}
