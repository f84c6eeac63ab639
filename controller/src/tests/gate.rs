//! A driver whose nodes map their volumes themselves.

use hawser_provider::Departure;

use super::*;
use crate::testing::objects::ATTACHER;

/// With nodes `a` and `b`, and a volume `pv` whose only secret is the node's.
fn gated() -> World {
    let mut cloud = FakeCloud::new();
    (cloud.attaches, cloud.is_unusual) = (false, true);
    let world = World::new(cloud, class());
    let secret =
        json!({"metadata": {"namespace": "default", "name": "stage"}, "stringData": {"account": "nodes"}});
    let pv = volume("pv", "image").with(json!({"spec": {
        "claimRef": null,
        "csi": {"nodeStageSecretRef": {"namespace": "default", "name": "stage"}},
    }}));
    for (kind, object) in [(Kind::Secret, secret), (Kind::Volume, pv), (Kind::Node, node("b"))] {
        world.api.create(kind, object).unwrap();
    }
    let addresses =
        json!([{"type": "Hostname", "address": "a"}, {"type": "InternalIP", "address": "10.0.0.1"}]);
    world.api.patch_status(Kind::Node, "a", json!({"status": {"addresses": addresses}})).unwrap();
    world
}

impl World {
    async fn admit_a(&self) {
        self.api.create(Kind::Attachment, attachment("va", "pv", "a")).unwrap();
        self.attached().await;
    }

    fn report_in_use(&self) {
        let status = json!({"status": {"volumesInUse": ["kubernetes.io/csi/fake.csi^image"]}});
        self.api.patch_status(Kind::Node, "a", status).unwrap();
    }

    async fn departure(&self) -> Departure {
        self.until("the detach", || self.api.get(Kind::Attachment, "va").is_none().then_some(())).await;
        self.cloud.state().departures.pop().unwrap().1
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_waits_for_another_client_to_go_and_leaves_cleanly() {
    let world = gated();
    world.cloud.state().intruder = Some("10.9.9.9");
    world.api.create(Kind::Attachment, attachment("va", "pv", "a")).unwrap();
    world.event("10.9.9.9 has it open").await;
    assert_ne!(world.api.get(Kind::Attachment, "va").unwrap()["status"]["attached"], true);

    world.cloud.state().intruder = None;
    let attached = world.attached().await;
    assert_eq!(
        (&attached["metadata"]["finalizers"], &attached["status"]),
        (&json!([ATTACHER]), &json!({"attached": true}))
    );
    assert_eq!(world.cloud.calls_to("admit")[0], "nodes admit 1");
    world.api.delete(Kind::Attachment, "va").unwrap();
    assert_eq!(world.departure().await, Departure::Clean);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_still_uses_the_volume_is_fenced_before_the_next_is_admitted() {
    let world = gated();
    world.admit_a().await;
    world.report_in_use();
    world.api.create(Kind::Attachment, attachment("next", "pv", "b")).unwrap();
    world.event("detached from node a first").await;

    world.api.delete(Kind::Attachment, "va").unwrap();
    world.event("client 10.0.0.1 was fenced").await;
    world.event("free for node b").await;
    assert_eq!(world.cloud.state().calls, ["nodes admit 1", "nodes dismiss 1", "nodes admit 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_fenced_keeps_its_attachment_until_an_operator_vouches() {
    let world = gated();
    world.admit_a().await;
    world.api.delete(Kind::Node, "a").unwrap();
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.event("no address to fence").await;

    let vouch = json!({"metadata": {"annotations": {"hawser.dev/unmapped": "True"}}});
    world.api.patch(Kind::Attachment, "va", vouch).unwrap();
    assert_eq!(world.departure().await, Departure::Clean);
}

#[tokio::test(start_paused = true)]
async fn an_attachment_that_the_vendor_made_is_seen_out_too() {
    let world = gated();
    world.api.create(Kind::Attachment, attachment("va", "pv", "a")).unwrap();
    world.api.patch_status(Kind::Attachment, "va", json!({"status": {"attached": true}})).unwrap();
    world.report_in_use();
    let is_guarded = |object: &Value| object["metadata"]["finalizers"].to_string().contains(ATTACHER);
    world.until("the finalizer", || world.api.get(Kind::Attachment, "va").filter(is_guarded)).await;
    assert!(is_guarded(&world.api.get(Kind::Volume, "pv").unwrap()));

    world.api.delete(Kind::Attachment, "va").unwrap();
    assert_eq!(world.departure().await, Departure::Unclean);
    assert_eq!(world.cloud.calls_to("admit"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_report_of_a_successor_under_the_same_name_proves_nothing() {
    let world = gated();
    let become_machine = |uuid| {
        world
            .api
            .patch_status(Kind::Node, "a", json!({"status": {"nodeInfo": {"systemUUID": uuid}}}))
            .unwrap()
    };
    become_machine("first");
    world.admit_a().await;
    become_machine("second");
    world.api.delete(Kind::Attachment, "va").unwrap();
    assert_eq!(world.departure().await, Departure::Unclean);
}

#[tokio::test(start_paused = true)]
async fn the_out_of_service_taint_frees_a_volume_whose_client_is_unknown() {
    let world = gated();
    world.admit_a().await;
    world.report_in_use();
    world.api.patch_status(Kind::Node, "a", json!({"status": {"addresses": null}})).unwrap();
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.event("no address to fence").await;

    let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    world.api.patch(Kind::Node, "a", json!({"spec": {"taints": taints}})).unwrap();
    assert_eq!(world.departure().await, Departure::Clean);
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_gone_holds_up_only_a_node_that_has_to_be_fenced() {
    let world = gated();
    world.admit_a().await;
    world.report_in_use();
    world.api.delete(Kind::Secret, "default/stage").unwrap();
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.event("Secret default/stage cannot be read").await;

    world.api.patch_status(Kind::Node, "a", json!({"status": {"volumesInUse": null}})).unwrap();
    world.event("since Secret default/stage is gone").await;
    assert_eq!(world.api.get(Kind::Attachment, "va"), None);
}
