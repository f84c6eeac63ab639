//! All that the rig knows of Ceph, and of how ceph-csi names things in it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use hawser_mock_cloud::ceph::{Ceph, Config, Image};
use hawser_mock_cloud::faults::{Effect, Fault, FaultHandle};
use hawser_mock_cloud::server::Server;
use serde_json::json;

use super::{Change, Cloud, Disk, Reach, Snapshot, ZONE_LABEL, built_program, write_file};
use crate::{Machine, NodePlugin};

/// That of the example class.
pub const CLUSTER_ID: &str = "ceph";

const UUID_LENGTH: usize = 36;

/// The Ceph simulator, with stand-ins for the programs that reach it.
pub struct Rbd {
    ceph: Ceph,
    server: Server,
}

impl Rbd {
    pub async fn start(config: Config) -> Result<Self> {
        let ceph = Ceph::new(config);
        let server = ceph.serve().await.context("cannot start the Ceph simulator")?;
        Ok(Self { ceph, server })
    }

    pub fn ceph(&self) -> &Ceph {
        &self.ceph
    }
}

impl Cloud for Rbd {
    const PROVIDER: &str = "rbd";
    const NAME: &str = "Ceph";
    const DRIVER: &str = "rbd.csi.ceph.com";
    const STORAGE_CLASS: &str = include_str!("../../../../deploy/examples/rbd/storageclass.yaml");
    const SNAPSHOT_CLASS: &str = include_str!("../../../../deploy/examples/rbd/volumesnapshotclass.yaml");
    const DISKS_PATH: &str = "/_sim/images";
    const REACH: Reach = Reach::Admitted;
    const HAS_ZONES: bool = false;

    fn action(change: Change) -> &'static str {
        match change {
            Change::Create => "rbd create",
            Change::Attach | Change::Detach => "rbd status",
            Change::Resize => "rbd resize",
            Change::Delete => "rbd trash mv",
        }
    }

    fn url(&self) -> String {
        self.server.url()
    }

    fn environment(&self, dir: &Path) -> Result<Vec<(&'static str, String)>> {
        let (stand_in, programs) = (built_program("hawser-mock-ceph")?, dir.join("ceph-programs"));
        if !programs.exists() {
            fs::create_dir(&programs)?;
            ["rbd", "rados", "ceph"]
                .into_iter()
                .try_for_each(|name| symlink(&stand_in, programs.join(name)))?;
        }
        let clusters = json!([{"clusterID": CLUSTER_ID, "monitors": [self.server.address()]}]);
        Ok(vec![
            ("HAWSER_RBD_CONFIG", write_file(dir, "ceph-csi.json", &clusters.to_string())?),
            ("PATH", format!("{}:{}", programs.display(), env::var("PATH").context("there is no PATH")?)),
        ])
    }

    /// They mean nothing to Ceph.
    fn zones(&self) -> Vec<String> {
        ["a", "b", "c"].map(String::from).into()
    }

    fn add_machine(&self, node: &str, zone: &str) -> Result<Machine> {
        Ok(Machine::new(node).label(ZONE_LABEL, zone).plugin(NodePlugin {
            driver: Self::DRIVER.into(),
            node_id: node.into(),
            topology_keys: Vec::new(),
            allocatable: None,
        }))
    }

    fn add_disk(&self, name: &str, _zone: &str, size_gib: u32) -> Result<String> {
        let mib = u64::from(size_gib) << 10;
        self.ceph.administer(&format!("rbd create --size={mib}M rbd/{name}")).map(|_| name.into())
    }

    fn disks(&self) -> Vec<Disk> {
        let disk = |(id, image): (String, Image)| Disk {
            id,
            claim: image.metadata.get("csi.storage.k8s.io/pvc/name").cloned(),
            zone: String::new(),
            size_gib: (image.size >> 30).try_into().unwrap_or(u32::MAX),
            iops: None,
            origin: origin(&self.ceph, &image),
            state: "exists".into(),
            attachments: Vec::new(),
        };
        volumes(&self.ceph).into_iter().map(disk).collect()
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        snapshots(&self.ceph)
    }

    fn inject(&self, change: Change, effect: Effect, times: Option<usize>) -> Result<FaultHandle> {
        Ok(self.ceph.inject(Fault { times, ..Fault::on(Self::action(change), effect) })?)
    }

    fn requests(&self, change: Change) -> usize {
        self.ceph.calls_to(Self::action(change)).len()
    }
}

/// The images that are neither hidden nor in the trash, each with its volume's handle.
pub fn volumes(ceph: &Ceph) -> Vec<(String, Image)> {
    let is_hidden = |image: &Image| image.name.ends_with("-temp") || image.name.starts_with("csi-snap-");
    let shown = ceph.images().into_iter().filter(|image| !image.is_trashed && !is_hidden(image));
    shown.map(|image| (handle(ceph, &image.place.pool, &image.name), image)).collect()
}

/// Those that have a record in the journal.
pub fn snapshots(ceph: &Ceph) -> Vec<Snapshot> {
    let (images, mut found) = (ceph.images(), Vec::new());
    for ((place, _), record) in ceph.omaps() {
        if let Some((name, image)) = record.get("csi.snapname").zip(record.get("csi.imagename")) {
            let is_ready = images.iter().any(|it| it.name == *image && it.snapshot(image).is_some());
            let id = handle(ceph, &place.pool, image);
            found.push(Snapshot { id, name: name.clone(), is_ready, is_being_deleted: false });
        }
    }
    found
}

/// The handle of the snapshot or volume that it was cloned from.
pub fn origin(ceph: &Ceph, image: &Image) -> Option<String> {
    let (id, _) = image.parent.as_ref()?;
    let parent = ceph.images().into_iter().find(|other| other.id == *id)?;
    if parent.name.ends_with("-temp") {
        return origin(ceph, &parent);
    }
    Some(handle(ceph, &parent.place.pool, &parent.name))
}

/// An image whose name ends in no UUID is a static volume's, and that name is its handle.
fn handle(ceph: &Ceph, pool: &str, image: &str) -> String {
    let uuid = image.len().checked_sub(UUID_LENGTH).and_then(|start| image.get(start..));
    match uuid.zip(ceph.pool_id(pool)) {
        Some((uuid, pool)) => format!("0001-{:04x}-{CLUSTER_ID}-{pool:016x}-{uuid}", CLUSTER_ID.len()),
        None => image.into(),
    }
}
