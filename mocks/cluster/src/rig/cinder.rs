//! All that the rig knows of OpenStack.

use std::path::Path;

use anyhow::{Context, Result};
use hawser_mock_cloud::faults::{Effect, Fault, FaultHandle};
use hawser_mock_cloud::openstack::{self, Config, OpenStack, Volume, cloud_conf};
use hawser_mock_cloud::server::Server;

use super::{Attachment, Change, Cloud, Disk, Snapshot, ZONE_LABEL, write_file};
use crate::{Machine, NodePlugin};

pub const DRIVER_ZONE_LABEL: &str = "topology.cinder.csi.openstack.org/zone";

/// The OpenStack simulator, with nodes as the Cinder node plugin registers them.
pub struct Cinder {
    openstack: OpenStack,
    zones: Vec<String>,
    server: Server,
}

impl Cinder {
    pub async fn start(config: Config) -> Result<Self> {
        let zones = config.compute_zones.clone();
        let openstack = OpenStack::new(config);
        let server = openstack.serve().await.context("cannot start the OpenStack simulator")?;
        Ok(Self { openstack, zones, server })
    }

    pub fn openstack(&self) -> &OpenStack {
        &self.openstack
    }
}

impl Cloud for Cinder {
    const PROVIDER: &str = "cinder";
    const NAME: &str = "OpenStack";
    const DRIVER: &str = "cinder.csi.openstack.org";
    const STORAGE_CLASS: &str = include_str!("../../../../deploy/examples/cinder/storageclass.yaml");
    const SNAPSHOT_CLASS: &str = include_str!("../../../../deploy/examples/cinder/volumesnapshotclass.yaml");
    const DISKS_PATH: &str = "/_sim/volumes";

    fn action(change: Change) -> &'static str {
        match change {
            Change::Create => "volumes.create",
            Change::Attach => "servers.attach",
            Change::Resize => "volumes.extend",
            Change::Detach => "servers.detach",
            Change::Delete => "volumes.delete",
        }
    }

    fn url(&self) -> String {
        self.server.url()
    }

    fn environment(&self, dir: &Path) -> Result<Vec<(&'static str, String)>> {
        let config = format!("[Global]\n{}", cloud_conf(&self.url()));
        Ok(vec![("HAWSER_CINDER_CLOUD_CONFIG", write_file(dir, "cloud.conf", &config)?)])
    }

    fn zones(&self) -> Vec<String> {
        self.zones.clone()
    }

    fn add_machine(&self, node: &str, zone: &str) -> Result<Machine> {
        let server = self.openstack.add_server(zone)?;
        let machine = Machine::new(node).label(ZONE_LABEL, zone).label(DRIVER_ZONE_LABEL, zone);
        Ok(machine.provider_id(format!("openstack:///{server}")).plugin(NodePlugin {
            driver: Self::DRIVER.into(),
            node_id: server,
            topology_keys: vec![DRIVER_ZONE_LABEL.into()],
            allocatable: None,
        }))
    }

    fn destroy_machine(&self, machine: &str) -> Result<()> {
        Ok(self.openstack.remove_server(machine)?)
    }

    fn add_disk(&self, name: &str, zone: &str, size_gib: u32) -> Result<String> {
        Ok(self.openstack.add_volume(name, zone, size_gib)?)
    }

    fn disks(&self) -> Vec<Disk> {
        self.openstack.volumes().into_iter().map(disk).collect()
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |snapshot: openstack::Snapshot| Snapshot {
            is_ready: snapshot.status == "available",
            is_being_deleted: snapshot.status == "deleting",
            id: snapshot.id,
            name: snapshot.name,
        };
        self.openstack.snapshots().into_iter().map(snapshot).collect()
    }

    fn detach(&self, disk: &str, machine: &str) -> Result<()> {
        Ok(self.openstack.unplug(disk, machine)?)
    }

    fn set_quota(&self, gib: Option<u64>) -> Result<()> {
        self.openstack.configure(|config| config.quota_gib = gib);
        Ok(())
    }

    fn exhaust(&self, zone: &str) -> Result<()> {
        self.openstack.exhaust_zone(zone);
        Ok(())
    }

    fn inject(&self, change: Change, effect: Effect, times: Option<usize>) -> Result<FaultHandle> {
        Ok(self.openstack.inject(Fault { times, ..Fault::on(Self::action(change), effect) })?)
    }

    fn requests(&self, change: Change) -> usize {
        self.openstack.calls_to(Self::action(change)).len()
    }
}

fn disk(mut volume: Volume) -> Disk {
    let complete = volume.attachments.into_iter().filter(|held| held.status == "attached");
    Disk {
        attachments: complete.map(|held| Attachment { machine: held.server, device: held.device }).collect(),
        claim: volume.metadata.remove("csi.storage.k8s.io/pvc/name"),
        zone: volume.zone,
        size_gib: volume.gib,
        iops: None,
        origin: volume.origin.map(|(_, id)| id),
        state: volume.status.into(),
        id: volume.id,
    }
}
