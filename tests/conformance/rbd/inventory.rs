//! Which images are listed, and whose they are.

use hawser_controller::inspect::FindingKind;
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{
    ceph::{Ceph, Mirror},
    faults::{Effect, Fault},
};
use hawser_provider::{DiskId, DiskSpec, Owner, Premises, Properties, Stock};
use hawser_rbd::Options;
use serde_json::json;

use super::{
    World,
    bench::{Bench, CALL, cluster},
    image_of, spec_of,
};
use crate::{
    adapter::Adapter,
    world::clouds::rbd::{cloned, disk_spec, properties},
};

const CLUSTER_ID: &str = "hawser.dev/cluster-id";
const CLUSTER_NAME: &str = "csi.ceph.com/cluster/name";

fn class(cluster: &str, pool: &str) -> Properties {
    properties(&[("clusterID", cluster), ("pool", pool)])
}

async fn stock(bench: &Bench, classes: &[Properties], disks: &[DiskId]) -> Stock {
    let premises = Premises { cluster_id: "cluster", classes, disks, snapshots: &[] };
    bench.account.inventory().unwrap().stock(CALL, premises).await
}

fn whose(stock: &Stock, id: &str) -> &'static str {
    match stock.disks.iter().find(|it| it.item.id.as_str() == id).map(|it| &it.owner) {
        Some(Owner::ThisCluster(_)) => "ours",
        Some(Owner::AnotherCluster(_)) => "theirs",
        Some(Owner::Unknown) => "unknown",
        None => "left out",
    }
}

#[tokio::test]
async fn a_mark_counts_only_on_the_image_that_it_was_written_for() {
    let bench = Bench::with(|_, options| Options { cluster_name: Some("blue".into()), ..options });
    let marked = |handle: String, marks: &[(&str, &str)]| {
        let spec = spec_of(&bench.ceph, &handle);
        bench.ceph.edit_image(&spec, |image| image.metadata.extend(properties(marks))).unwrap();
        handle
    };
    let vendors = |name, marks| marked(bench.ceph.add_vendors_disk(name, 0), marks);
    let own = async |name| bench.create(&disk_spec(name, &[("volumeNamePrefix", "db-")])).await.unwrap();
    let (plain, relabelled, unlisted) = (own("plain").await, own("relabelled").await, own("unlisted").await);
    assert_eq!(image_of(&bench.ceph, plain.as_str()).metadata[CLUSTER_NAME], "blue");
    bench.administer("rados rmomapkey --pool=rbd csi.volumes.default csi.volume.unlisted");
    bench.administer("rbd create --size=1M rbd/copy");
    let inherited = [(CLUSTER_NAME, "blue"), ("csi.storage.k8s.io/pv/name", "parent")];
    let expected = [
        (plain.to_string(), "ours"),
        (vendors("named", &[(CLUSTER_NAME, "blue")]), "ours"),
        (vendors("named-by-id", &[(CLUSTER_NAME, "cluster")]), "ours"),
        (vendors("unnamed", &[]), "unknown"),
        (vendors("restored-by-ceph-csi", &[(CLUSTER_ID, "cluster")]), "unknown"),
        (vendors("restored-without-metadata", &inherited), "unknown"),
        (unlisted.to_string(), "unknown"),
        (format!("static/ceph/rbd/{}", marked("copy".into(), &[(CLUSTER_ID, "cluster")])), "unknown"),
        (vendors("green", &[(CLUSTER_NAME, "green")]), "theirs"),
        (vendors("both", &[(CLUSTER_NAME, "blue"), (CLUSTER_ID, "other")]), "theirs"),
        (marked(relabelled.to_string(), &[(CLUSTER_NAME, "green")]), "theirs"),
    ];
    let stock = stock(&bench, &[class("ceph", "rbd")], &[]).await;
    assert_eq!(expected.clone().map(|(id, _)| (id.clone(), whose(&stock, &id))), expected);
    assert_eq!((stock.disks.len(), stock.failures), (expected.len(), vec![]));
}

#[tokio::test]
async fn hidden_images_mirrors_and_what_others_have_open_are_left_out() {
    let bench = Bench::new();
    let source = bench.create(&disk_spec("source", &[])).await.unwrap();
    let clone = bench.create(&DiskSpec { origin: cloned(&source), ..disk_spec("clone", &[]) }).await.unwrap();
    let mirror = bench.create(&disk_spec("mirror", &[])).await.unwrap();
    let snapshot = bench.snapshot("snapshot", &source).await.unwrap();
    let secondary = Mirror { is_primary: false, daemon: "192.0.2.9:0/9".into() };
    bench.ceph.edit_image(&spec_of(&bench.ceph, mirror.as_str()), |it| it.mirror = Some(secondary)).unwrap();
    for line in ["create --size=1M rbd/root-disk", "create --size=1M rbd/deleted", "trash mv rbd/deleted"] {
        bench.administer(&format!("rbd {line}"));
    }
    for spec in ["rbd/root-disk", &spec_of(&bench.ceph, clone.as_str())] {
        bench.ceph.edit_image(spec, |image| image.watchers.push("192.0.2.1:0/11".into())).unwrap();
    }

    let stock = stock(&bench, &[class("ceph", "rbd")], &[]).await;
    let mut owners = Vec::from_iter(stock.disks.into_iter().map(|it| (it.made_as.unwrap(), it.owner)));
    owners.sort_by(|a, b| a.0.cmp(&b.0));
    let ours = |more| Owner::ThisCluster(format!("metadata {CLUSTER_ID}=cluster{more}"));
    assert_eq!(owners, [("clone".into(), ours("; open at 192.0.2.1:0/11")), ("source".into(), ours(""))]);
    let [listed] = stock.snapshots.try_into().unwrap();
    assert_eq!(
        (listed.item.id, listed.made_for, listed.owner),
        (snapshot, Some("default/backup".into()), ours(""))
    );
}

#[tokio::test(start_paused = true)]
async fn each_pool_is_listed_once_and_one_that_fails_hides_no_other() {
    let bench = Bench::new();
    bench.reconfigure(json!([cluster("ceph"), cluster("same")])).await;
    let fast = bench.create(&disk_spec("pvc-1", &[("pool", "fast")])).await.unwrap();
    let pools = json!([{"poolName": "fast", "domainSegments": []}]).to_string();
    let constrained = properties(&[("clusterID", "ceph"), ("topologyConstrainedPools", &pools)]);
    let classes = [
        class("ceph", "rbd"),
        constrained,
        class("same", "fast"),
        class("ceph", "--help"),
        class("absent", "rbd"),
    ];
    let _denial = bench.ceph.inject(Fault::on("rbd ls", Effect::Deny).when("pool", "rbd")).unwrap();

    let stock = stock(&bench, &classes, &[DiskId::new("malformed")]).await;
    assert_eq!((stock.disks.len(), whose(&stock, fast.as_str())), (1, "ours"));
    let [absent, denied] = stock.failures.try_into().unwrap();
    assert!(absent.cause.contains("\"absent\"") && denied.cause.contains("rbd ls"), "{absent} {denied}");
}

#[tokio::test]
async fn images_in_use_take_no_commands_of_their_own_and_failing_ones_are_given_up() {
    let bench = Bench::new();
    let disks =
        Vec::from_iter((0..100).map(|it| DiskId::new(bench.ceph.add_vendors_disk(&format!("pvc-{it}"), 0))));
    assert_eq!(stock(&bench, &[], &disks).await.disks.len(), 100);
    assert!(bench.ceph.calls().len() < 10, "{:#?}", bench.ceph.calls());

    let _denial = bench.ceph.inject(Fault::on("rbd image-meta list", Effect::Deny)).unwrap();
    let stock = stock(&bench, &[class("ceph", "rbd")], &[]).await;
    assert!(stock.disks.is_empty() && !stock.failures.is_empty());
    assert!(bench.ceph.calls_to("rbd image-meta list").len() < 20);
}

/// As under Rook, where nodes have a Secret of their own, the volume is not among those of the class's account.
pub(super) async fn an_image_that_a_static_volume_names_is_no_orphan() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    world.shut_down().await;
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    world.api.patch(Kind::Claim, &volume.claim.key, no_finalizers.clone()).unwrap();
    world.delete_claim(&volume.claim);
    world.api.patch(Kind::Volume, &volume.name, no_finalizers).unwrap();
    world.api.delete(Kind::Volume, &volume.name).unwrap();
    world.gone(Kind::Volume, &volume.name).await;
    let kinds = async || Vec::from_iter(world.audit(Ceph::outline()).await.findings.iter().map(|it| it.kind));
    assert_eq!(kinds().await, [FindingKind::OrphanedDisk]);

    let image = image_of(&world.cloud, &volume.handle).name;
    let csi = json!({
        "driver": "rbd.csi.ceph.com",
        "volumeHandle": image,
        "volumeAttributes": {"staticVolume": "true", "clusterID": "ceph", "pool": "rbd"},
        "nodeStageSecretRef": {"namespace": "default", "name": "for-nodes"},
    });
    world.import_with("rescued", &image, json!({"spec": {"csi": csi}}));
    assert_eq!(kinds().await, []);
}

pub(super) async fn a_snapshot_whose_image_was_removed_is_missing() {
    let (world, node) = World::running().await;
    world.snapshot_class("kept", "Retain", json!({}));
    let snapshot = world.snapshot_in("backup", "kept", &world.volume_on("data", &node).await);
    let handle = world.ready(&snapshot).await;
    world.shut_down().await;
    world.cloud.administer(&format!("rbd trash mv rbd/csi-snap-{}", &handle[handle.len() - 36..])).unwrap();
    let [finding] = world.audit(Ceph::outline()).await.findings.try_into().unwrap();
    assert!(
        finding.kind == FindingKind::MissingSnapshot && finding.evidence.contains(&handle),
        "{finding:?}"
    );
}
