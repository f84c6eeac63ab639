//! The way from ceph-csi, and the way back.

use hawser_controller::{Reason, inspect::Remark};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{
    ceph::{Ceph, Lock, Mirror},
    faults::Effect,
};
use hawser_provider::{Places, Provider};
use serde_json::json;

use super::{
    World,
    bench::{Bench, CALL},
    spec_of,
};
use crate::{
    adapter::Adapter,
    world::{
        Cloud, SECRET, Volume,
        clouds::rbd::{disk_spec, properties},
        finalizers,
    },
};

const ATTACHER: &str = "external-attacher/rbd-csi-ceph-com";

/// Its pod has the same name, and runs on node `a`.
fn vendors_volume(world: &World, name: &str, attributes: &[(&str, &str)]) -> Volume {
    let handle = world.cloud.add_vendors_disk(name, 0);
    let csi = json!({
        "driver": Ceph::DRIVER,
        "volumeHandle": handle,
        "volumeAttributes": properties(attributes),
        "nodeStageSecretRef": {"namespace": "default", "name": SECRET},
    });
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    let spec = json!({"nodeName": "a", "containers": [{"name": "app"}], "volumes": volumes});
    let pod = json!({"metadata": {"namespace": "default", "name": name}, "spec": spec});
    world.api.create(Kind::Pod, pod).unwrap();
    world.import_with(name, &handle, json!({"spec": {"csi": csi}}))
}

#[track_caller]
fn assert_says(remarks: &[Remark], expected: &[(&str, &str)]) {
    let fits =
        |(it, (object, words)): (&Remark, &(&str, &str))| it.object == *object && it.text.contains(words);
    assert!(remarks.len() == expected.len() && remarks.iter().zip(expected).all(fits), "{remarks:#?}");
}

pub(super) async fn c51_the_plan_names_what_blocks_and_whom_to_drain() {
    let world = World::new().await;
    world.node("a", 0);
    let volumes = [
        ("encrypted", &[("encrypted", "true")][..]),
        ("encrypted-in-journal", &[]),
        ("locked", &[]),
        ("mirror", &[]),
        ("plain", &[("mounter", "rbd"), ("encrypted", "false"), ("tryOtherMounters", "false")]),
        ("falls-back", &[("tryOtherMounters", "true")]),
        ("nbd", &[("mounter", "rbd-nbd")]),
        ("nbd-unused", &[("mounter", "rbd-nbd")]),
        ("own-mkfs", &[("mkfsOptions", "-m0")]),
    ]
    .map(|(name, attributes)| vendors_volume(&world, name, attributes));
    let [encrypted, in_journal, locked, mirror, plain, ..] = &volumes;
    for Volume { handle, .. } in [encrypted, in_journal] {
        let record = format!("--pool=rbd csi.volume.{}", &handle[handle.len() - 36..]);
        world.cloud.administer(&format!("rados setomapval {record} csi.volume.encryptKMS vault")).unwrap();
    }
    let spec = |volume: &Volume| spec_of(&world.cloud, &volume.handle);
    for (volume, id) in [(locked, "kubelet_lock_magic_a"), (plain, "auto 1")] {
        let lock = Lock { id: id.into(), locker: "client.7".into(), address: "192.0.2.1:0/11".into() };
        world.cloud.edit_image(&spec(volume), |image| image.locks.push(lock)).unwrap();
    }
    let secondary = Mirror { is_primary: false, daemon: "192.0.2.9:0/9".into() };
    world.cloud.edit_image(&spec(mirror), |image| image.mirror = Some(secondary)).unwrap();
    world.api.delete(Kind::Pod, "default/nbd-unused").unwrap();
    world.gone(Kind::Pod, "default/nbd-unused").await;
    for volume in &volumes {
        world.bound(&volume.claim).await;
    }

    let inspector = world.inspector(Ceph::outline()).await;
    let fitness = inspector.fitness(Ceph::DRIVER).await;
    assert_eq!((inspector.unread(), world.changes()), (vec![], vec![]));
    let blockers = [("pv/encrypted", "is encrypted"), ("pv/encrypted-in-journal", "is encrypted")];
    assert_says(&fitness.blockers, &blockers);
    let warnings = [("pv/mirror", "Promote"), ("pv/nbd-unused", "rbd-nbd"), ("pv/own-mkfs", "mkfsOptions")];
    assert_says(&fitness.warnings, &warnings);
    let drain = fitness.drain.iter().map(|it| Remark::new(format!("{} on {}", it.pod, it.node), &it.text));
    let pods = [
        ("default/falls-back on a", "may be mapped with rbd-nbd"),
        ("default/locked on a", "kubelet of node a has locked"),
        ("default/nbd on a", "is mapped with rbd-nbd"),
    ];
    assert_says(&Vec::from_iter(drain), &pods);

    // Locks that cannot be read are not taken for none.
    let _denial = world.fail("rbd lock ls", Effect::Deny);
    let fitness = inspector.fitness(Ceph::DRIVER).await;
    assert!(inspector.unread().iter().any(|what| what.contains("rbd lock ls")), "{fitness:#?}");
}

#[tokio::test]
async fn a_half_made_image_keeps_the_pool_and_the_zone_that_ceph_csi_chose() {
    let bench = Bench::new();
    let pool =
        |name, zone| json!({"poolName": name, "domainSegments": [{"domainLabel": "zone", "value": zone}]});
    let pools = json!([pool("fast", "a"), pool("rbd", "b")]).to_string();
    let spec = disk_spec("pvc-1", &[("topologyConstrainedPools", &pools)]);
    let zones = ["a", "b"].map(|zone| properties(&[(Ceph::ZONE_KEY, zone)]));
    let plan = bench.provider.plan(&spec, Places { candidates: &zones, node_labels: None }).unwrap();
    assert_eq!(plan.placement[0]["pool"], "fast");

    let handle = bench.ceph.add_vendors_disk("pvc-1", 1);
    let [disk] = bench.account.find(CALL, &spec.name, &[]).await.unwrap().try_into().unwrap();
    let adopted = bench.provider.describe(&spec, &plan.placement, &disk).unwrap();
    assert_eq!((&adopted.source.handle, &*adopted.source.attributes["pool"]), (&handle, "rbd"));
    assert_eq!(adopted.reachable_from, zones[1..]);
}

pub(super) async fn the_attachers_finalizer_stays_only_where_an_image_may_be_mapped() {
    let (world, a) = World::running().await;
    let lost = world.node("lost", 0);
    let (live, doubtful) = futures::join!(world.mounted("live", &a), world.mounted("doubtful", &lost));
    // A ceph-csi that has an attach step guards its attachments itself.
    world.shut_down().await;
    let vendors = world.ask_attach(&world.old_volume("vendors"), &a);
    world
        .api
        .patch(Kind::Attachment, &vendors.name, json!({"metadata": {"finalizers": [ATTACHER]}}))
        .unwrap();
    world.start();
    world.attached(&vendors).await;
    // Its node has recorded no client, so Hawser cannot fence it.
    world.remove_node(&lost);
    world.ask_detach(&doubtful.1);
    world.event("doubtful", Reason::VolumeDetachFailed, &["may still have image"]).await;
    world.shut_down().await;

    let is_guarded = |kind, name: &str| finalizers(&world.get(kind, name)).contains(&ATTACHER);
    let guards = || {
        [&live, &doubtful].map(|(volume, attachment)| {
            (is_guarded(Kind::Attachment, &attachment.name), is_guarded(Kind::Volume, &volume.name))
        })
    };
    assert_eq!(guards(), [(true, true); 2]);
    let (changes, mut inspector) = (world.changes(), world.inspector(Ceph::outline()).await);
    assert!(inspector.remove_settled_marks(Ceph::DRIVER).await.unwrap() >= 2);
    assert_eq!(guards(), [(false, false), (true, true)]);
    assert!(is_guarded(Kind::Attachment, &vendors.name) && is_guarded(Kind::Volume, "vendors"));
    assert!(world.is_attached(&live.1) && world.is_attached(&doubtful.1));
    let [unfinished] = inspector.unfinished(Ceph::DRIVER).try_into().unwrap();
    assert!(unfinished.needs_hawser && unfinished.object.ends_with(&doubtful.1.name), "{unfinished:?}");
    assert_eq!(inspector.remove_settled_marks(Ceph::DRIVER).await.unwrap(), 0);

    // ceph-csi's attacher would not have removed it.
    world.detach(&live.1).await;
    let vouch = json!({"metadata": {"annotations": {"hawser.dev/unmapped": "true"}}});
    world.api.patch(Kind::Attachment, &doubtful.1.name, vouch).unwrap();
    assert_eq!(inspector.remove_settled_marks(Ceph::DRIVER).await.unwrap(), 2);
    world.gone(Kind::Attachment, &doubtful.1.name).await;
    assert!(!is_guarded(Kind::Volume, &doubtful.0.name));
    assert_eq!(world.changes(), changes);
}
