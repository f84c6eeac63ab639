//! All that the rig knows of vSphere.

use std::path::Path;

use anyhow::{Context, Result};
use hawser_mock_cloud::vcenter::{self, Config, Effect, Fault, FaultHandle, Server, VCenter};

use super::{Attachment, Change, Cloud, Disk, Snapshot, ZONE_LABEL, write_file};
use crate::{Machine, NodePlugin};

pub const ZONE_KEY: &str = "topology.csi.vmware.com/zone";
/// What the node plugin reports.
const DATA_DISKS: i32 = 59;

/// The vCenter simulator, with zones from tags. Its config file leaves the cluster's ID to Hawser.
pub struct Vsphere {
    vcenter: VCenter,
    config: Config,
    server: Server,
}

impl Vsphere {
    pub async fn start(config: Config) -> Result<Self> {
        let vcenter = VCenter::new(config.clone());
        let server = vcenter.serve().await.context("cannot start the vCenter simulator")?;
        Ok(Self { vcenter, config, server })
    }

    pub fn vcenter(&self) -> &VCenter {
        &self.vcenter
    }
}

impl Cloud for Vsphere {
    const PROVIDER: &str = "vsphere";
    const NAME: &str = "vCenter";
    const DRIVER: &str = "csi.vsphere.vmware.com";
    const STORAGE_CLASS: &str = include_str!("../../../../deploy/examples/vsphere/storageclass.yaml");
    const SNAPSHOT_CLASS: &str = include_str!("../../../../deploy/examples/vsphere/volumesnapshotclass.yaml");
    const DISKS_PATH: &str = "/_sim/disks";

    fn action(change: Change) -> &'static str {
        match change {
            Change::Create => "CnsCreateVolume",
            Change::Attach => "CnsAttachVolume",
            Change::Resize => "CnsExtendVolume",
            Change::Detach => "CnsDetachVolume",
            Change::Delete => "CnsDeleteVolume",
        }
    }

    fn url(&self) -> String {
        self.server.url()
    }

    fn environment(&self, dir: &Path) -> Result<Vec<(&'static str, String)>> {
        let (Config { user, password, .. }, url) = (&self.config, self.url());
        let config = format!(
            "[VirtualCenter \"{url}\"]\nuser = {user}\npassword = {password}\n[Labels]\ntopology-categories = zone\n"
        );
        Ok(vec![("HAWSER_VSPHERE_CONFIG", write_file(dir, "csi-vsphere.conf", &config)?)])
    }

    fn zones(&self) -> Vec<String> {
        self.config.zones.clone()
    }

    fn add_machine(&self, node: &str, zone: &str) -> Result<Machine> {
        let uuid = self.vcenter.add_vm(zone, 4)?;
        Ok(Machine::new(node)
            .label(ZONE_KEY, zone)
            .label(ZONE_LABEL, zone)
            .provider_id(format!("vsphere://{uuid}"))
            .plugin(NodePlugin {
                driver: Self::DRIVER.into(),
                node_id: uuid,
                topology_keys: vec![ZONE_KEY.into()],
                allocatable: Some(DATA_DISKS),
            }))
    }

    fn destroy_machine(&self, machine: &str) -> Result<()> {
        Ok(self.vcenter.destroy_vm(machine)?)
    }

    fn add_disk(&self, name: &str, zone: &str, size_gib: u32) -> Result<String> {
        Ok(self.vcenter.add_volume(name, zone, u64::from(size_gib) << 10)?)
    }

    fn disks(&self) -> Vec<Disk> {
        self.vcenter.disks().into_iter().map(disk).collect()
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |snapshot: vcenter::Snapshot| Snapshot {
            id: snapshot.handle(),
            name: snapshot.description,
            is_ready: snapshot.is_made,
            is_being_deleted: false,
        };
        self.vcenter.snapshots().into_iter().map(snapshot).collect()
    }

    fn detach(&self, disk: &str, machine: &str) -> Result<()> {
        Ok(self.vcenter.detach_disk(disk, machine)?)
    }

    fn exhaust(&self, zone: &str) -> Result<()> {
        self.vcenter.set_full(&format!("ds-{zone}"), true);
        Ok(())
    }

    fn inject(&self, change: Change, effect: Effect, times: Option<usize>) -> Result<FaultHandle> {
        Ok(self.vcenter.inject(Fault { times, ..Fault::on(Self::action(change), effect) })?)
    }

    fn requests(&self, change: Change) -> usize {
        self.vcenter.calls_to(Self::action(change)).len()
    }
}

/// CNS learns of claims only from the vendor's syncer.
fn disk(disk: vcenter::Disk) -> Disk {
    Disk {
        claim: None,
        zone: disk.zone().into(),
        size_gib: (disk.mib >> 10).try_into().unwrap_or(u32::MAX),
        iops: None,
        state: if disk.is_made { "made" } else { "creating" }.into(),
        attachments: Vec::from_iter(disk.holder.map(|machine| Attachment { machine, device: disk.wwn })),
        origin: disk.origin,
        id: disk.id,
    }
}
