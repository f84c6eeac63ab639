//! The Ceph simulator's true state, and requests for tests of the provider alone.

use hawser_local_cluster::rig::rbd::{CLUSTER_ID, volumes};
use hawser_mock_cloud::{
    calls::Call,
    ceph::{Ceph, Image, KEY, USER},
};
use hawser_provider::{
    Access, ClaimName, DiskId, DiskName, DiskSpec, Origin, Properties, Size, SnapshotId, SnapshotName,
    SnapshotOwner, SnapshotSpec, Visit, Volume, VolumeMode,
};
use serde_json::{Value, json};

use super::{Cloud, Disk, Reach, Stage};

impl Cloud for Ceph {
    const DRIVER: &str = "rbd.csi.ceph.com";
    const ZONE_KEY: &str = "topology.rbd.csi.ceph.com/zone";
    const ZONES: [&str; 3] = ["a", "b", "c"];
    const IN_TREE_SOURCE: (&str, &str) = ("rbd", "image");
    const REACH: Reach = Reach::Admitted;
    const HAS_ZONES: bool = false;
    const CLASS_PARAMETERS: &[(&str, &str)] = &[("clusterID", CLUSTER_ID), ("pool", "rbd")];
    const SNAPSHOT_PARAMETERS: &[(&str, &str)] = &[("clusterID", CLUSTER_ID)];
    const SECRET: &[(&str, &str)] = &[("userID", USER), ("userKey", KEY)];

    fn static_attributes() -> Value {
        json!({"staticVolume": "true", "clusterID": CLUSTER_ID, "pool": "rbd"})
    }

    /// Ceph knows no machines.
    fn add_machine(&self, zone: &str) -> String {
        format!("machine-in-{zone}")
    }

    fn provider_id(&self, _machine: &str) -> Option<String> {
        None
    }

    fn disk(&self, handle: &str) -> Option<Disk> {
        volumes(self).into_iter().find(|(own, _)| own == handle).map(disk)
    }

    fn provisioned(&self) -> Vec<Disk> {
        volumes(self).into_iter().filter(|(handle, image)| *handle != image.name).map(disk).collect()
    }

    /// A snapshot takes the same commands as a volume. The writes to its directory get names of their own.
    fn log(&self) -> Vec<Call> {
        let mut calls = self.calls();
        for call in &mut calls {
            if call.param("object") == Some("csi.snaps.default") && Self::is_change(call) {
                call.action += " csi.snaps.default";
            }
        }
        calls
    }

    fn is_change(call: &Call) -> bool {
        let reads = [
            "children",
            "getomapval",
            "info",
            "list",
            "listomapvals",
            "listwatchers",
            "ls",
            "lspools",
            "status",
        ];
        !reads.iter().any(|read| call.action.rsplit(' ').next() == Some(read))
    }

    fn is_forced(call: &Call) -> bool {
        call.param("force").is_some()
    }
}

fn disk((handle, image): (String, Image)) -> Disk {
    let gib = (image.size >> 30).try_into().unwrap();
    Disk { handle, zone: String::new(), gib, stage: Stage::Usable, holders: Vec::new() }
}

/// A request for 1 GiB in the pool `rbd`, for tests that have no controller.
pub(crate) fn disk_spec(name: &str, parameters: &[(&str, &str)]) -> DiskSpec {
    DiskSpec {
        name: DiskName::new(name),
        claim: ClaimName { namespace: "default".into(), name: "data".into() },
        cluster_id: "cluster".into(),
        size: Size::GIB,
        mode: VolumeMode::Filesystem,
        access: vec![Access::ReadWriteOnce],
        fs_type: Some("ext4".into()),
        parameters: properties(&[Ceph::CLASS_PARAMETERS, parameters].concat()),
        mutable_parameters: Properties::new(),
        origin: None,
    }
}

pub(crate) fn snapshot_spec(name: &str, disk: &DiskId) -> SnapshotSpec {
    SnapshotSpec {
        name: SnapshotName::new(name),
        disk: disk.clone(),
        cluster_id: "cluster".into(),
        owner: SnapshotOwner {
            namespace: "default".into(),
            name: "backup".into(),
            content: "content".into(),
        },
        parameters: Properties::new(),
    }
}

pub(crate) fn restored(id: &SnapshotId) -> Option<Origin> {
    Some(Origin::Snapshot { id: id.clone(), size: None })
}

pub(crate) fn cloned(id: &DiskId) -> Option<Origin> {
    Some(Origin::Disk { id: id.clone(), size: Size::default(), reachable_from: Vec::new() })
}

pub(crate) fn visit(node: &str) -> Visit {
    let (mode, access) = (VolumeMode::Block, Access::ReadWriteOnce);
    let volume =
        Volume { handle: String::new(), attributes: Properties::new(), mode, access, read_only: false };
    Visit { node: node.into(), addresses: Vec::new(), volume }
}

pub(crate) fn properties(entries: &[(&str, &str)]) -> Properties {
    entries.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}
