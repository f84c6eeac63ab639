//! Snapshots, images, clones and modification, asked of the provider itself.

use std::{sync::Arc, time::Duration};

use hawser_mock_cloud::gce::{Config, Delays, Gce, Mode, NewDisk, NewInstance, Server};
use hawser_provider::{
    Access, Account, Call, ClaimName, Created, DiskId, DiskName, DiskSpec, Error, ErrorClass, Modification,
    OperationState, Origin, Places, Presence, Properties, Provider, Reply, Secrets, Size, Snapshot,
    SnapshotId, SnapshotName, SnapshotOwner, SnapshotSpec, SnapshotState, Snapshotter, VolumeMode,
};
use serde_json::{Value, json};

use super::{name, without_zone};
use crate::{
    adapter::{Adapter, Attaches},
    world::Cloud,
};

const CALL: Call<'static> = Call::UNPACED;
const ZONES: [&str; 3] = Gce::ZONES;
const HOUR: Duration = Duration::from_secs(3600);

/// Every operation has ended by the next request, unless it is held.
struct Rig {
    gce: Gce,
    provider: Arc<dyn Provider>,
    account: Arc<dyn Account>,
    _server: Server,
}

impl Rig {
    async fn new() -> Self {
        let gce = Gce::new(Config::instant());
        let server = gce.listen().await;
        let provider = Gce::provider(&server.url());
        Self { account: provider.account(&Secrets::default()).unwrap(), gce, provider, _server: server }
    }

    fn snapshotter(&self) -> &dyn Snapshotter {
        self.account.snapshotter().unwrap()
    }

    async fn end(&self, reply: Result<Reply, Error>) -> Result<(), Error> {
        let Reply::Pending(operation) = reply? else { panic!("nothing was begun") };
        match self.account.poll(CALL, &[operation]).await.unwrap().remove(0) {
            OperationState::Done => Ok(()),
            OperationState::Failed(error) => Err(error),
            state => panic!("{state:?}"),
        }
    }

    async fn take(&self, spec: &SnapshotSpec) -> Result<Snapshot, Error> {
        self.end(self.snapshotter().take_snapshot(CALL, spec).await).await?;
        Ok(self.find(spec).await.remove(0))
    }

    async fn find(&self, spec: &SnapshotSpec) -> Vec<Snapshot> {
        self.snapshotter().find_snapshots(CALL, spec).await.unwrap()
    }

    /// Makes a disk of 20 GiB, by preference in the second zone.
    async fn create(&self, name: &str, class: &[(&str, &str)], origin: Origin) -> Result<String, Error> {
        let spec = DiskSpec {
            name: DiskName::new(name),
            claim: claim(),
            cluster_id: "prod".into(),
            size: Size::from_gib(20),
            mode: VolumeMode::Filesystem,
            access: vec![Access::ReadWriteOnce],
            fs_type: None,
            parameters: map(class),
            mutable_parameters: Properties::new(),
            origin: Some(origin),
        };
        let candidates = [1, 2, 0].map(|zone| map(&[(Gce::ZONE_KEY, ZONES[zone])]));
        let plan = self.provider.plan(&spec, Places { candidates: &candidates, node_labels: None })?;
        if let Created::Pending(operation) = self.account.create(CALL, &spec, &plan.placement, 1).await? {
            self.end(Ok(Reply::Pending(operation))).await?;
        }
        Ok(self.gce.disks().into_iter().find(|disk| disk.name == name).unwrap().path)
    }

    async fn modify(&self, disk: &str, gib: Option<u32>, class: &[(&str, &str)]) -> Result<Reply, Error> {
        let wanted = Modification {
            name: name(disk).into(),
            claim: claim(),
            cluster_id: "prod".into(),
            size: gib.map(Size::from_gib),
            mutable_parameters: map(class),
        };
        self.account.modifier().unwrap().modify(CALL, &DiskId::new(disk), &wanted).await
    }

    fn changes(&self) -> Vec<&'static str> {
        self.gce.operations().iter().map(|operation| operation.action).collect()
    }
}

fn map(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn claim() -> ClaimName {
    ClaimName { namespace: "shop".into(), name: "data".into() }
}

fn spec(name: &str, disk: &str, class: &[(&str, &str)]) -> SnapshotSpec {
    SnapshotSpec {
        name: SnapshotName::new(name),
        disk: DiskId::new(disk),
        cluster_id: "Prod.1".into(),
        owner: SnapshotOwner {
            namespace: "shop".into(),
            name: "daily".into(),
            content: "snapcontent-1".into(),
        },
        parameters: map(class),
    }
}

#[tokio::test]
async fn an_attached_disk_of_no_stated_zone_is_restored_elsewhere_from_either_kind() {
    for (kind, family) in [("snapshots", None), ("images", Some("golden"))] {
        let rig = Rig::new().await;
        let disk = rig.gce.add_disk();
        let machine = rig.gce.add_instance(NewInstance::new(ZONES[0], "e2-small")).unwrap();
        rig.gce.attach_disk(&disk, &machine.path, "data", Mode::ReadWrite).unwrap();
        let class = [
            ("Snapshot-Type", kind),
            ("storage-locations", "US-Central1"),
            ("image-family", "golden"),
            ("labels", "team=shop"),
            ("resource-tags", "42/env/prod"),
        ];
        let wanted = spec("s", &without_zone(&disk), &class);
        let taken = rig.take(&wanted).await.unwrap();
        assert_eq!(taken.handle, format!("projects/simulated/global/{kind}/s"));
        assert_eq!((taken.size, &taken.state), (Size::from_gib(10), &SnapshotState::Ready));
        assert!(taken.taken_at >= Some(Config::default().start.into()));
        assert_eq!(rig.snapshotter().take_snapshot(CALL, &wanted).await, Ok(Reply::AlreadySo));

        let stored = rig.gce.snapshots().remove(0);
        assert_eq!((stored.storage_location.as_str(), stored.family.as_deref()), ("us-central1", family));
        assert_eq!(stored.labels, map(&[("team", "shop"), ("hawser-cluster-id", "prod-1")]));
        assert_eq!(stored.resource_tags, map(&[("42/env", "prod")]));
        let description = json!({
            "kubernetes.io/created-for/volumesnapshot/name": "daily",
            "kubernetes.io/created-for/volumesnapshot/namespace": "shop",
            "kubernetes.io/created-for/volumesnapshotcontent/name": "snapcontent-1",
            "storage.gke.io/created-by": Gce::DRIVER,
        });
        assert_eq!(serde_json::from_str::<Value>(&stored.description.unwrap()).unwrap(), description);

        rig.gce.delete_instance(&machine.path).unwrap();
        rig.gce.delete_disk(&disk).unwrap();
        assert_eq!(rig.find(&spec("s", &disk, &[("no", "such")])).await, std::slice::from_ref(&taken));
        assert_eq!(rig.find(&spec("s", &format!("{disk}-other"), &class)).await, []);
        for (name, replication, zones) in
            [("zonal", "none", &ZONES[1..2]), ("regional", "regional-pd", &ZONES[1..])]
        {
            let origin = Origin::Snapshot { id: taken.id.clone(), size: None };
            let copy =
                rig.create(name, &[("type", "pd-ssd"), ("replication-type", replication)], origin).await;
            let copy = Gce::disk(&rig.gce, &copy.unwrap()).unwrap();
            assert_eq!((&copy.source.unwrap().path, copy.shape.size_gib), (&taken.handle, 20));
            assert_eq!(copy.zones, zones);
        }
        rig.end(rig.snapshotter().delete_snapshot(CALL, &taken.id).await).await.unwrap();
        assert_eq!(rig.snapshotter().delete_snapshot(CALL, &taken.id).await, Ok(Reply::AlreadySo));
    }
}

#[tokio::test]
async fn a_failed_snapshot_is_really_taken_again() {
    let rig = Rig::new().await;
    let wanted = spec("s", &rig.gce.add_disk(), &[]);
    rig.gce.fail_next_operation("snapshots.insert", "INTERNAL_ERROR", "Oops.").unwrap();
    assert!(rig.take(&wanted).await.unwrap_err().cause.contains("Oops."));
    let failed = rig.find(&wanted).await.remove(0);
    assert!(matches!(failed.state, SnapshotState::Failed(_)));
    rig.end(rig.snapshotter().delete_snapshot(CALL, &failed.id).await).await.unwrap();
    assert_eq!(rig.take(&wanted).await.unwrap().state, SnapshotState::Ready);
}

#[tokio::test]
async fn c40_a_snapshot_whose_operation_has_not_begun_is_neither_absent_nor_deleted() {
    let rig = Rig::new().await;
    let wanted = spec("s", &rig.gce.add_disk(), &[]);
    let held = rig.gce.hold_next_operation("snapshots.insert").unwrap();
    rig.snapshotter().take_snapshot(CALL, &wanted).await.unwrap();
    let queued = rig.find(&wanted).await.remove(0);
    assert_eq!((queued.state, rig.gce.snapshots()), (SnapshotState::Cutting, vec![]));
    let refusal = rig.snapshotter().delete_snapshot(CALL, &queued.id).await.unwrap_err();
    assert_eq!(refusal.class, ErrorClass::Conflict);

    held.release();
    rig.end(rig.snapshotter().delete_snapshot(CALL, &queued.id).await).await.unwrap();
    assert_eq!(rig.find(&wanted).await, []);
}

#[tokio::test]
async fn the_ration_is_the_clouds_and_many_snapshots_are_read_by_the_page() {
    let rig = Rig::new().await;
    let (disk, ration) = (rig.gce.add_disk(), rig.provider.snapshot_rules().unwrap().ration());
    rig.gce.set_delays(Delays { snapshot_window: ration.period, ..Delays::all(Duration::ZERO) });
    let mut taken = Vec::new();
    for number in 0..ration.count {
        let kind = if number == 0 { "images" } else { "snapshots" };
        taken.push(rig.take(&spec(&format!("s{number}"), &disk, &[("snapshot-type", kind)])).await.unwrap());
    }
    let refusal = rig.take(&spec("more", &disk, &[])).await.unwrap_err();
    assert!(refusal.class == ErrorClass::Conflict && refusal.advice.unwrap().contains("6 snapshots"));

    rig.gce.page_awkwardly();
    let others = ["projects/simulated/global/snapshots/more", "nonsense"].map(SnapshotId::new);
    let ids = Vec::from_iter(taken.iter().map(|snapshot| snapshot.id.clone()).chain(others));
    let before = rig.gce.calls().len();
    let mut read = rig.snapshotter().snapshots(CALL, &ids).await.unwrap();
    assert!(matches!(read.pop(), Some(Presence::Unknown(_))));
    assert_eq!(read, Vec::from_iter(taken.into_iter().map(Presence::Present).chain([Presence::Absent])));
    assert!(rig.gce.calls()[before..].iter().all(|call| call.action != "snapshots.get"));
}

#[tokio::test]
async fn a_clone_is_checked_against_its_source_before_it_is_asked_for() {
    let rig = Rig::new().await;
    let disk = rig.gce.add_disk();
    let of =
        |id: &str| Origin::Disk { id: DiskId::new(id), size: Size::from_gib(10), reachable_from: vec![] };
    let balanced = ("type", "pd-balanced");
    let key = ("disk-encryption-kms-key", "projects/p/locations/us/keyRings/r/cryptoKeys/k");
    for (class, source, expected, words) in [
        (&[("type", "pd-ssd")][..], disk.clone(), ErrorClass::Invalid, "pd-balanced"),
        (&[balanced, key], disk.clone(), ErrorClass::Invalid, key.0),
        (&[balanced], without_zone(&disk), ErrorClass::WrongMachine, ZONES[0]),
        (&[balanced], format!("{disk}-gone"), ErrorClass::NotFound, "-gone"),
    ] {
        let error = rig.create("refused", class, of(&source)).await.unwrap_err();
        assert!(
            error.class == expected && error.cause.contains(words) && !error.may_have_happened,
            "{error}"
        );
    }
    assert_eq!(rig.changes(), [""; 0]);

    let regional = [balanced, ("replication-type", "regional-pd")];
    let clone = rig.create("regional", &regional, of(&disk)).await.unwrap();
    let stored = Gce::disk(&rig.gce, &clone).unwrap();
    assert_eq!(stored.zones, [ZONES[1], ZONES[0]]);
    assert_eq!(stored.source.unwrap().path, disk);
    assert_eq!(rig.take(&spec("s", &clone, &[])).await.unwrap().size, Size::from_gib(20));
}

#[tokio::test]
async fn c39_size_and_performance_are_one_change_and_a_wait_is_explained() {
    for (disk_type, replica_zone, api) in [
        ("hyperdisk-balanced", None, "disks"),
        ("hyperdisk-balanced-high-availability", Some(ZONES[1].into()), "regionDisks"),
    ] {
        let rig = Rig::new().await;
        rig.gce.set_delays(Delays { cooldown: 4 * HOUR, ..Delays::all(Duration::ZERO) });
        let (disk_type, labels) = (disk_type.into(), map(&[("hawser-cluster-id", "prod"), ("tier", "slow")]));
        let new = NewDisk { disk_type, replica_zone, labels, ..NewDisk::new("d", ZONES[0], 10) };
        let disk = rig.gce.create_disk(new).unwrap();
        let too_fast = rig.modify(&disk, Some(20), &[("iops", "1M"), ("labels", "tier=fast")]).await;
        assert_eq!(too_fast.unwrap_err().class, ErrorClass::Invalid);

        let class = [("iops", "8000"), ("throughput", "200Mi"), ("labels", "tier=fast")];
        for _ in ["update", "setLabels"] {
            rig.end(rig.modify(&disk, Some(20), &class).await).await.unwrap();
        }
        assert_eq!(rig.modify(&disk, Some(20), &class).await, Ok(Reply::AlreadySo));
        let wait = rig.modify(&disk, None, &[("iops", "9000")]).await.unwrap_err();
        assert!(wait.class == ErrorClass::Conflict && wait.retry_after.is_some() && wait.advice.is_some());
        let resizer = rig.account.resizer().unwrap();
        rig.end(resizer.resize(CALL, &DiskId::new(disk.as_str()), Size::from_gib(30)).await).await.unwrap();

        assert_eq!(rig.changes(), ["update", "setLabels", "resize"].map(|verb| format!("{api}.{verb}")));
        let stored = Gce::disk(&rig.gce, &disk).unwrap();
        assert_eq!(
            (stored.shape.size_gib, stored.shape.iops, stored.shape.throughput),
            (30, Some(8000), Some(200))
        );
        assert_eq!(stored.labels, map(&[("hawser-cluster-id", "prod"), ("tier", "fast")]));
    }
}

#[tokio::test]
async fn a_persistent_disk_takes_labels_but_no_performance() {
    let rig = Rig::new().await;
    let disk = without_zone(&rig.gce.add_disk());
    let refusal = rig.modify(&disk, Some(20), &[("iops", "4000"), ("labels", "a=b")]).await.unwrap_err();
    assert!(refusal.class == ErrorClass::Invalid && refusal.cause.contains("pd-balanced"), "{refusal}");
    let held = rig.gce.hold_next_operation("disks.setLabels").unwrap();
    let first = rig.modify(&disk, None, &[("labels", "a=b")]).await;
    assert_eq!(rig.modify(&disk, None, &[("labels", "a=b")]).await, first);
    held.release();
    rig.end(first).await.unwrap();
    assert_eq!((rig.changes(), &rig.gce.disks()[0].labels), (vec!["disks.setLabels"], &map(&[("a", "b")])));
}
