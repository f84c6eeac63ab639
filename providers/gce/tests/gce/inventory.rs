use hawser_provider::{Owner, Premises};
use serde_json::{Value, json};

use crate::rig::{A, B, CALL, REGION, Rig, disk, id, link, ok, refusal, with};

fn volume(name: &str, gke_name: &str) -> Value {
    let description = json!({"kubernetes.io/created-for/pv/name": name}).to_string();
    let labels = json!({"hawser-cluster-id": "ours", "goog-k8s-cluster-name": gke_name});
    with(disk(name), json!({"description": description, "labels": labels}))
}

#[tokio::test]
async fn only_what_kubernetes_made_here_is_ours_and_a_failure_hides_nothing_else() {
    let rig = Rig::start().await;
    let labelled = json!({"labels": {"hawser-cluster-id": "ours"}});
    let zonal = [
        volume("used", "blue"),
        volume("moved", "green"),
        with(disk("copy"), labelled.clone()),
        with(disk("boot"), json!({"users": [link(&format!("{A}/instances/node"))]})),
        with(volume("unwell", "blue"), json!({"status": "UNAVAILABLE"})),
    ];
    let regional = with(volume("leaked", "blue"), json!({"replicaZones": [link(A), link(B)]}));
    let scopes = json!({A: {"disks": zonal}, REGION: {"disks": [regional]}});
    rig.on("GET", "aggregated/disks", ok(json!({"items": scopes}))).await;
    rig.on("GET", "global/snapshots", refusal(403, "forbidden", "Required 'compute.snapshots.list'")).await;
    let image = "snapshot-00000000-0000-4000-8000-000000000001";
    let images =
        [image, "backup"].map(|name| with(json!({"name": name, "status": "READY"}), labelled.clone()));
    rig.on("GET", "global/images", ok(json!({"items": images}))).await;

    let disks = [id("zones/UNSPECIFIED", "used")];
    let premises = Premises { cluster_id: "ours", disks: &disks, ..Premises::default() };
    let stock = rig.account.inventory().unwrap().stock(CALL, premises).await;

    let whose = |owner: &Owner| match owner {
        Owner::ThisCluster(_) => "ours",
        Owner::AnotherCluster(_) => "theirs",
        Owner::Unknown => "unknown",
    };
    let expected = [
        (id(REGION, "leaked"), "ours"),
        (id(A, "used"), "ours"),
        (id(A, "moved"), "theirs"),
        (id(A, "copy"), "unknown"),
    ];
    assert_eq!(Vec::from_iter(stock.disks.iter().map(|it| (it.item.id.clone(), whose(&it.owner)))), expected);
    let images = Vec::from_iter(stock.snapshots.iter().map(|it| (it.item.id.to_string(), whose(&it.owner))));
    assert_eq!(images, [(format!("projects/acme/global/images/{image}"), "ours")]);
    assert_eq!(stock.failures.len(), 2, "{:?}", stock.failures);
}
