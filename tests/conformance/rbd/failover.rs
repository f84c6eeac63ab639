//! C33: failover from a node that may still be running, by fencing it first.

use std::time::Duration;

use hawser_controller::Reason::{
    ClientFenced, FailoverFailed, NodeFailedOver, NodeRestored, VolumeDetachFailed, Waiting,
};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::Effect;
use serde_json::{Value, json};

use super::{World, spec_of};
use crate::world::{Attachment, Node, STANDARD, Volume};

const CLIENT: &str = "192.0.2.1:0/11";
const FENCE: &str = "ceph osd blocklist add";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// Node `a` has mapped the volume `data`, and recorded [`CLIENT`].
async fn mapped(fence_after: Option<Duration>) -> (World, Node, Volume, Attachment) {
    let mut world = World::new().await;
    (world.setup.settings.failover, world.setup.settings.fence_after) = (true, fence_after);
    let node = world.node("a", 0);
    world.start();
    let (volume, attachment) = world.mounted("data", &node).await;
    set_metadata(&world, &volume, ".rbd.hawser.dev/client/a", CLIENT);
    run_pod(&world, "data", "a");
    world.report_in_use(&node, &[&volume]);
    (world, node, volume, attachment)
}

fn set_metadata(world: &World, volume: &Volume, key: &str, value: &str) {
    let spec = spec_of(&world.cloud, &volume.handle);
    world.cloud.administer(&format!("rbd image-meta set {spec} {key} {value}")).unwrap();
}

/// It is named after its claim.
fn run_pod(world: &World, claim: &str, node: &str) {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    let spec = json!({"nodeName": node, "containers": [{"name": "app"}], "volumes": volumes});
    world.api.create(Kind::Pod, json!({"metadata": {"name": claim}, "spec": spec})).unwrap();
}

fn fenced(world: &World) -> Vec<String> {
    world.cloud.blocklist().into_keys().collect()
}

#[track_caller]
fn assert_untouched(world: &World, node: &Node) {
    assert_eq!((world.is_out_of_service(node), fenced(world)), (false, vec![]));
}

pub(super) async fn the_recorded_client_is_fenced_before_the_taint_and_the_volume_moves() {
    let (world, a, volume, old) = mapped(Some(Duration::ZERO)).await;
    // Neither another node's pod nor a watcher has a bearing on it.
    run_pod(&world, "unrelated", "b");
    let spec = spec_of(&world.cloud, &volume.handle);
    world.cloud.edit_image(&spec, |image| image.watchers.push("192.0.2.2:0/22".into())).unwrap();
    let denial = world.fail(FENCE, Effect::Deny);
    world.set_ready(&a, false);
    world.event("a", FailoverFailed, &["blocklist", "denied"]).await;
    assert_untouched(&world, &a);

    denial.remove();
    world.until("the taint", || world.is_out_of_service(&a)).await;
    assert_eq!(fenced(&world), [CLIENT]);
    world.event("a", ClientFenced, &[CLIENT]).await;
    world.event("a", NodeFailedOver, &["fenced"]).await;

    world.cloud.edit_image(&spec, |image| image.watchers.clear()).unwrap();
    world.detach(&old).await;
    world.attach(&volume, &world.node("b", 0)).await;
    world.set_ready(&a, true);
    world.event("a", NodeRestored, &[]).await;
    assert_eq!((world.is_out_of_service(&a), fenced(&world)), (false, vec![CLIENT.into()]));
    world.rest().await;
}

pub(super) async fn nobody_is_fenced_while_most_nodes_are_down() {
    let (world, a, ..) = mapped(Some(Duration::ZERO)).await;
    let [b, _] = ["b", "c"].map(|name| world.node(name, 0));
    world.set_ready(&b, false);
    world.set_ready(&a, false);
    world.event("a", FailoverFailed, &["2 of 3 nodes"]).await;
    assert_untouched(&world, &a);
    world.set_ready(&b, true);
    world.event("a", NodeFailedOver, &[]).await;
}

pub(super) async fn a_node_with_any_other_volume_is_neither_fenced_nor_tainted() {
    let (world, a, volume, _) = mapped(Some(Duration::ZERO)).await;
    let is_refused_for = async |words: &str| {
        world.set_ready(&a, false);
        world.event("a", FailoverFailed, &["would not cover", words]).await;
        assert_untouched(&world, &a);
        world.set_ready(&a, true);
        world.idle().await;
    };
    let spec = json!({"attacher": "disks.example", "nodeName": "a", "source": {"persistentVolumeName": "x"}});
    world.api.create(Kind::Attachment, json!({"metadata": {"name": "other"}, "spec": spec})).unwrap();
    world.idle().await;
    is_refused_for("a volume of disks.example").await;
    world.api.delete(Kind::Attachment, "other").unwrap();

    let share = json!({"driver": "files.example", "volumeHandle": "share"});
    let share = world.import_with("share", "share", json!({"spec": {"csi": share}}));
    world.until("the share to be bound", || world.claim_status(&share.claim)["phase"] == "Bound").await;
    run_pod(&world, "share", "a");
    world.idle().await;
    is_refused_for("claim default/share of pod default/share").await;
    world.api.patch_status(Kind::Pod, "default/share", json!({"status": {"phase": "Succeeded"}})).unwrap();

    let spec = json!({"nodeName": "a", "containers": [{"name": "app"}], "volumes": [{"name": "files", "nfs": {"server": "nas", "path": "/"}}]});
    world.api.create(Kind::Pod, json!({"metadata": {"name": "nas"}, "spec": spec})).unwrap();
    is_refused_for("the inline nfs volume of pod default/nas").await;
    world.api.patch_status(Kind::Pod, "default/nas", json!({"status": {"phase": "Succeeded"}})).unwrap();

    let inline = json!({"status": {"volumesInUse": ["kubernetes.io/iscsi/target"]}});
    world.api.patch_status(Kind::Node, "a", inline).unwrap();
    is_refused_for("kubernetes.io/iscsi/target").await;

    world.report_in_use(&a, &[&volume]);
    world.set_ready(&a, false);
    world.event("a", NodeFailedOver, &[]).await;
}

pub(super) async fn one_client_that_cannot_be_fenced_spares_the_others_and_the_node() {
    let (world, a, data, _) = mapped(Some(Duration::ZERO)).await;
    // A watcher on the host that ceph-csi recorded is not enough, and nor is it that many may write.
    let (vendors, first) = world.mounted("vendors", &a).await;
    set_metadata(&world, &vendors, ".rbd.csi.ceph.com/clientAddress/a", "192.0.2.1:0/999");
    let spec = spec_of(&world.cloud, &vendors.handle);
    world.cloud.edit_image(&spec, |image| image.watchers.push("192.0.2.1:0/12".into())).unwrap();
    let for_many = json!({"spec": {"accessModes": ["ReadWriteMany"], "volumeMode": "Block"}});
    let shared = world.bound(&world.claim_with("shared", STANDARD, for_many)).await;
    let second = world.attach(&shared, &a).await;
    // Kubelet never heard of this one, so it has no client.
    world.mounted("late", &a).await;
    world.report_in_use(&a, &[&data, &vendors, &shared]);

    let vouch = |attachment: &Attachment, word: Value| {
        let patch = json!({"metadata": {"annotations": {"hawser.dev/unmapped": word}}});
        world.api.patch(Kind::Attachment, &attachment.name, patch).unwrap();
    };
    for (volume, own, other) in [(&vendors, &first, &second), (&shared, &second, &first)] {
        vouch(own, Value::Null);
        vouch(other, "true".into());
        world.idle().await;
        world.set_ready(&a, false);
        world.event("a", FailoverFailed, &[&spec_of(&world.cloud, &volume.handle), "cannot be fenced"]).await;
        assert_untouched(&world, &a);
        world.set_ready(&a, true);
        world.idle().await;
    }
    vouch(&second, "true".into());
    world.set_ready(&a, false);
    world.event("a", NodeFailedOver, &[]).await;
    assert_eq!(fenced(&world), [CLIENT]);
}

pub(super) async fn a_node_that_comes_back_in_time_is_left_alone() {
    const PATIENCE: Duration = Duration::from_secs(6);
    let (world, a, ..) = mapped(Some(PATIENCE)).await;
    world.set_ready(&a, false);
    world.event("a", Waiting, &["may yet come back"]).await;
    world.set_ready(&a, true);
    world.idle().await;
    assert_untouched(&world, &a);

    // Its next absence is counted from the start.
    let since = world.now();
    world.set_ready(&a, false);
    world.event("a", NodeFailedOver, &[]).await;
    assert!(world.now() - since >= PATIENCE);
}

pub(super) async fn failover_alone_fences_nobody() {
    let (world, a, ..) = mapped(None).await;
    world.set_ready(&a, false);
    world.rest().await;
    assert_untouched(&world, &a);
}

/// As a pod that tolerates the taint may do, the node takes another volume, and records no client of it.
pub(super) async fn the_taint_after_a_fence_is_no_word_that_the_machine_is_off() {
    let (world, a, data, _) = mapped(Some(Duration::ZERO)).await;
    world.set_ready(&a, false);
    world.event("a", NodeFailedOver, &[]).await;
    let (late, old) = world.mounted("late", &a).await;
    world.report_in_use(&a, &[&data, &late]);

    world.ask_detach(&old);
    let new = world.ask_attach(&late, &world.node("b", 0));
    world.event("late", VolumeDetachFailed, &["cannot be fenced"]).await;
    assert!(world.is_out_of_service(&a) && world.is_attached(&old) && !world.is_attached(&new));

    let taint = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"});
    world.api.patch(Kind::Node, "a", json!({"spec": {"taints": [taint]}})).unwrap();
    world.attached(&new).await;
}

pub(super) async fn another_drivers_taint_for_a_machine_that_is_off_counts_until_the_node_is_back() {
    let (world, a, data, _) = mapped(None).await;
    let (unrecorded, old) = world.mounted("unrecorded", &a).await;
    world.report_in_use(&a, &[&data, &unrecorded]);
    let record = json!({"v": 1, "driver": "ebs.csi.aws.com", "cause": "it is powered off", "off": true});
    let patch = json!({
        "metadata": {"annotations": {"hawser.dev/failover": record.to_string()}},
        "spec": {"taints": [{"key": OUT_OF_SERVICE, "value": "hawser", "effect": "NoExecute"}]},
    });
    world.api.patch(Kind::Node, "a", patch).unwrap();
    world.ask_detach(&old);
    world.event("unrecorded", VolumeDetachFailed, &["cannot be fenced"]).await;

    world.set_ready(&a, false);
    world.gone(Kind::Attachment, &old.name).await;
}
