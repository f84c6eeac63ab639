//! ceph-csi's layout, and what is left when a step stops short.

use std::{
    io, slice,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use hawser_mock_cloud::{
    ceph::Mirror,
    faults::{Effect, Fault},
};
use hawser_provider::{
    DiskId, DiskName, DiskSpec, DiskState, ErrorClass, Places, Provider, Reply, Size, Volume,
};
use hawser_rbd::{Invocation, Options, Output, Runner};
use serde_json::{Value, json};

use super::{
    bench::{Bench, CALL, Direct, cluster},
    image_of, is_empty, spec_of,
};
use crate::world::clouds::rbd::{cloned, disk_spec, properties, restored, snapshot_spec, visit};

fn uuid(handle: &str) -> &str {
    &handle[handle.len() - 36..]
}

#[tokio::test(start_paused = true)]
async fn volumes_snapshots_and_clones_have_ceph_csis_layout() {
    let bench = Bench::with(|_, options| Options { instance: "two".into(), ..options });
    let mut entry = cluster("ceph");
    entry["rbd"] = json!({"radosNamespace": "tenant"});
    bench.reconfigure(json!([entry])).await;
    bench.ceph.add_namespace("rbd", "tenant");
    let disk = bench.create(&disk_spec("pvc-1", &[("volumeNamePrefix", "db-")])).await.unwrap();
    let snapshot = bench.snapshot("snapshot-1", &disk).await.unwrap();

    let (volume, taken, images) = (uuid(disk.as_str()), uuid(snapshot.as_str()), bench.ceph.images());
    let omaps = bench.ceph.omaps();
    assert!(omaps.keys().all(|(place, _)| place.namespace == "tenant"));
    let expected = json!({
        "csi.volumes.two": {"csi.volume.pvc-1": volume},
        format!("csi.volume.{volume}"): {
            "csi.volname": "pvc-1",
            "csi.imagename": format!("db-{volume}"),
            "csi.imageid": images[0].id,
            "csi.volume.owner": "default",
        },
        "csi.snaps.two": {"csi.snap.snapshot-1": taken},
        format!("csi.snap.{taken}"): {
            "csi.snapname": "snapshot-1",
            "csi.imagename": format!("csi-snap-{taken}"),
            "csi.imageid": images[1].id,
            "csi.source": format!("db-{volume}"),
            "csi.volume.owner": "default",
        },
    });
    assert_eq!(Value::from_iter(omaps.into_iter().map(|((_, name), omap)| (name, json!(omap)))), expected);
    assert!(images[0].snapshots[0].is_trashed && images[1].snapshot(&images[1].name).is_some());
    assert_eq!(json!(images[1].features), json!(["deep-flatten", "layering"]));

    let copy =
        bench.create(&DiskSpec { origin: restored(&snapshot), ..disk_spec("pvc-2", &[]) }).await.unwrap();
    let marks = json!({
        "csi.storage.k8s.io/pv/name": "pvc-2",
        "csi.storage.k8s.io/pvc/name": "data",
        "csi.storage.k8s.io/pvc/namespace": "default",
        "hawser.dev/cluster-id": "cluster",
    });
    assert_eq!(json!(image_of(&bench.ceph, copy.as_str()).metadata), marks);
    let clone = bench.create(&DiskSpec { origin: cloned(&disk), ..disk_spec("pvc-3", &[]) }).await.unwrap();
    let (clone, temp) = (image_of(&bench.ceph, clone.as_str()), bench.ceph.images().remove(3));
    assert_eq!((temp.name, temp.id), (format!("{}-temp", clone.name), clone.parent.unwrap().0));
}

#[tokio::test]
async fn a_volume_of_ceph_csis_with_its_directory_in_another_pool_is_found_and_deleted() {
    const UUID: &str = "0b1c2d3e-0000-4000-8000-00000000000f";
    let bench = Bench::new();
    bench.administer(&format!(
        "rados setomapval --pool=rbd csi.volumes.default csi.volume.pvc-1 {:016x}/{UUID}",
        2
    ));
    let record = format!("rados setomapval --pool=fast csi.volume.{UUID}");
    for entry in ["csi.volname pvc-1", "csi.journalpool 0000000000000001", "csi.imageid 1"] {
        bench.administer(&format!("{record} {entry}"));
    }
    bench.administer(&format!("rbd create --size=1024M fast/csi-vol-{UUID}"));

    let [disk] = bench.account.find(CALL, &DiskName::new("pvc-1"), &[]).await.unwrap().try_into().unwrap();
    assert_eq!(
        (disk.id.as_str(), disk.state),
        (&*format!("0001-0004-ceph-{:016x}-{UUID}", 2), DiskState::Usable)
    );
    assert_eq!(bench.create(&disk_spec("pvc-1", &[])).await.as_ref(), Ok(&disk.id));
    assert_eq!(bench.account.delete(CALL, &disk.id).await, Ok(Reply::Accepted));
    assert!(is_empty(&bench.ceph));
}

#[tokio::test]
async fn a_migrated_volume_is_grown_and_deleted_and_a_static_one_only_grown() {
    let bench = Bench::new();
    let by_hand = properties(&[("staticVolume", "true"), ("clusterID", "ceph"), ("pool", "rbd")]);
    for (handle, image, attributes, deletion) in [
        (
            "mig_mons-ceph_image-e0b4_726264",
            "kubernetes-dynamic-pvc-e0b4",
            properties(&[]),
            Ok(Reply::Accepted),
        ),
        ("data", "data", by_hand, Err(ErrorClass::Invalid)),
    ] {
        bench.administer(&format!("rbd create --size=1M rbd/{image}"));
        let id = bench
            .provider
            .disk_id(&Volume { handle: handle.into(), attributes, ..visit("a").volume })
            .unwrap();
        bench.account.resizer().unwrap().resize(CALL, &id, Size::from_bytes((1 << 30) + 1)).await.unwrap();
        assert_eq!(bench.ceph.images()[0].size, 2 << 30);
        assert_eq!(bench.account.delete(CALL, &id).await.map_err(|error| error.class), deletion);
        assert_eq!(bench.ceph.images().is_empty(), deletion.is_ok());
    }
}

#[tokio::test]
async fn an_image_that_is_open_encrypted_or_a_mirror_is_not_deleted() {
    let bench = Bench::new();
    let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
    let spec = spec_of(&bench.ceph, disk.as_str());
    let refusal = async || bench.account.delete(CALL, &disk).await.unwrap_err().cause;
    bench.ceph.edit_image(&spec, |image| image.watchers.push("192.0.2.1:0/1".into())).unwrap();
    assert!(refusal().await.ends_with("still open at 192.0.2.1:0/1"));
    let mirror = Mirror { is_primary: false, daemon: "192.0.2.9:0/9".into() };
    bench.ceph.edit_image(&spec, |image| image.mirror = Some(mirror)).unwrap();
    assert!(refusal().await.contains("is a mirror"));
    let uuid = uuid(disk.as_str());
    bench.administer(&format!("rados setomapval --pool=rbd csi.volume.{uuid} csi.volume.encryptKMS vault"));
    assert_eq!(refusal().await, "encrypted RBD volumes are not supported");
}

#[tokio::test]
async fn a_pool_is_chosen_by_topology_and_found_without_a_hint() {
    const ZONE: &str = "topology.rbd.csi.ceph.com/zone";
    let bench =
        Bench::with(|_, options| Options { domain_labels: vec!["example.com/zone".into()], ..options });
    let pools = json!([{"poolName": "fast", "dataPool": "rbd", "domainSegments": [{"domainLabel": "zone", "value": "b"}]}]);
    let spec = disk_spec("pvc-1", &[("topologyConstrainedPools", &pools.to_string())]);
    let zones = ["a", "b"].map(|zone| properties(&[(ZONE, zone)]));
    let plan = |node_labels| bench.provider.plan(&spec, Places { candidates: &zones, node_labels });
    assert_eq!(plan(Some(&zones[0])).unwrap_err().class, ErrorClass::WrongMachine);
    let placement = plan(None).unwrap().placement;
    bench.account.create(CALL, &spec, &placement, 1).await.unwrap();

    bench.ceph.inject(Fault::on_every_action(Effect::Deny).when("pool", "rbd")).unwrap();
    let [disk] = bench.account.find(CALL, &spec.name, &[]).await.unwrap().try_into().unwrap();
    let description = bench.provider.describe(&spec, &placement, &disk).unwrap();
    assert_eq!(description.reachable_from, zones[1..]);
    let image = bench.ceph.images().remove(0);
    let attributes = json!({"clusterID": "ceph", "pool": "fast", "journalPool": "fast", "dataPool": "rbd", "imageName": image.name});
    assert_eq!(json!(description.source.attributes), attributes);
    assert_eq!((&*image.place.pool, image.data_pool.as_deref()), ("fast", Some("rbd")));

    bench.ceph.set_key("b3RoZXI=");
    assert_eq!(bench.account.find(CALL, &spec.name, &[]).await.unwrap_err().class, ErrorClass::Denied);
}

/// Runs so many more commands, like a process that is about to die.
struct Mortal(Direct, Arc<AtomicIsize>);

#[async_trait]
impl Runner for Mortal {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        if self.1.fetch_sub(1, Relaxed) > 0 { self.0.run(invocation).await } else { Ok(Output::default()) }
    }
}

/// Deletes what a search by name finds, as the controller does.
async fn sweep(bench: &Bench, source: &DiskId) {
    for disk in bench.account.find(CALL, &DiskName::new("copy"), &[]).await.unwrap() {
        assert_eq!(
            bench.account.disks(CALL, slice::from_ref(&disk.id)).await.unwrap().remove(0).known(),
            Ok(Some(disk.clone()))
        );
        bench.account.delete(CALL, &disk.id).await.unwrap();
    }
    let snapshotter = bench.account.snapshotter().unwrap();
    for snapshot in snapshotter.find_snapshots(CALL, &snapshot_spec("backup", source)).await.unwrap() {
        bench.delete_snapshot(&snapshot.id).await;
    }
}

#[tokio::test]
async fn c11_nothing_is_stranded_whichever_command_is_the_last() {
    let left = Arc::new(AtomicIsize::new(isize::MAX));
    let mortal = |ceph: &_| Arc::new(Mortal(Direct(Clone::clone(ceph)), Arc::clone(&left)));
    let bench = Bench::with(|ceph, options| Options { runner: mortal(ceph), ..options });
    let source = bench.create(&disk_spec("source", &[])).await.unwrap();
    let before = (bench.ceph.images(), bench.ceph.omaps());
    let life = async || {
        let clone = bench.create(&DiskSpec { origin: cloned(&source), ..disk_spec("copy", &[]) }).await?;
        bench.account.delete(CALL, &clone).await?;
        let snapshot = bench.snapshot("backup", &source).await?;
        let copy = bench.create(&DiskSpec { origin: restored(&snapshot), ..disk_spec("copy", &[]) }).await?;
        bench.account.snapshotter().unwrap().delete_snapshot(CALL, &snapshot).await?;
        bench.account.delete(CALL, &copy).await
    };
    for commands in 0.. {
        left.store(commands, Relaxed);
        let outcome = life().await;
        left.store(isize::MAX, Relaxed);
        sweep(&bench, &source).await;
        assert_eq!((bench.ceph.images(), bench.ceph.omaps()), before, "after {commands} commands");
        if outcome.is_ok() {
            return assert!(commands > 50);
        }
    }
}

#[tokio::test]
async fn a_refused_create_is_undone_or_says_that_it_is_not() {
    let bench = Bench::new();
    let spec = disk_spec("pvc-1", &[("dataPool", "absent")]);
    let error = bench.create(&spec).await.unwrap_err();
    assert!(
        error.cause.contains("pool absent") && !error.may_have_happened && is_empty(&bench.ceph),
        "{error:?}"
    );
    bench.ceph.inject(Fault::on("rados rm", Effect::Deny)).unwrap();
    assert!(bench.create(&spec).await.unwrap_err().may_have_happened);
}
