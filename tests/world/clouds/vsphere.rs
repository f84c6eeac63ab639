//! The vCenter simulator's true state, and the vendor's records.

use std::collections::BTreeMap;

use async_trait::async_trait;
use hawser_mock_cloud::vcenter::{self, Call, VCenter};
use hawser_provider::Error;
use hawser_vsphere::{Migration, VendorRecords};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Cloud, Disk, Holder, Stage};

impl Cloud for VCenter {
    const DRIVER: &str = "csi.vsphere.vmware.com";
    const ZONE_KEY: &str = "topology.csi.vmware.com/zone";
    const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
    const IN_TREE_SOURCE: (&str, &str) = ("vsphereVolume", "volumePath");

    fn add_machine(&self, zone: &str) -> String {
        self.add_vm(zone, 4).unwrap()
    }

    fn provider_id(&self, machine: &str) -> Option<String> {
        Some(format!("vsphere://{machine}"))
    }

    /// A path may name the datastore's cluster, and may lack its extension.
    fn disk(&self, handle: &str) -> Option<Disk> {
        let plain = handle.replace("[pod/", "[");
        self.disk(&plain).or_else(|| self.disk(&format!("{plain}.vmdk"))).map(disk)
    }

    fn provisioned(&self) -> Vec<Disk> {
        self.disks()
            .into_iter()
            .filter(|disk| disk.labels.contains_key("hawser.dev/cluster-id") || disk.name.starts_with("pvc-"))
            .map(disk)
            .collect()
    }

    fn published_device(_handle: &str, metadata: &Value) -> Option<String> {
        metadata["diskUUID"].as_str().map(Into::into)
    }

    fn log(&self) -> Vec<Call> {
        self.calls()
    }

    fn is_change(call: &Call) -> bool {
        ["Cns", "Register", "Set"].iter().any(|verb| call.action.starts_with(verb))
            && !call.action.starts_with("CnsQuery")
    }

    fn is_forced(_call: &Call) -> bool {
        false
    }
}

fn disk(disk: vcenter::Disk) -> Disk {
    Disk {
        zone: disk.zone().into(),
        gib: (disk.mib >> 10).try_into().unwrap(),
        stage: if disk.is_made { Stage::Usable } else { Stage::Creating },
        holders: Vec::from_iter(disk.holder.map(|machine| Holder {
            machine,
            device: disk.wwn,
            attached: true,
        })),
        handle: disk.id,
    }
}

/// By volume.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) paths: Mutex<BTreeMap<String, String>>,
    pub(crate) homes: Mutex<BTreeMap<String, String>>,
}

#[async_trait]
impl VendorRecords for Records {
    async fn cluster_id(&self) -> Result<String, Error> {
        Ok("recorded".into())
    }

    async fn migrations(&self) -> Result<Vec<Migration>, Error> {
        Ok(self.paths.lock().clone().into_iter().map(|(volume, path)| Migration { path, volume }).collect())
    }

    async fn add_migration(&self, migration: &Migration) -> Result<(), Error> {
        self.paths.lock().entry(migration.volume.clone()).or_insert_with(|| migration.path.clone());
        Ok(())
    }

    async fn remove_migration(&self, volume: &str) -> Result<(), Error> {
        self.paths.lock().remove(volume);
        Ok(())
    }

    async fn add_home(&self, volume: &str, vcenter: &str) -> Result<(), Error> {
        self.homes.lock().insert(volume.into(), vcenter.into());
        Ok(())
    }

    async fn remove_home(&self, volume: &str) -> Result<(), Error> {
        self.homes.lock().remove(volume);
        Ok(())
    }
}
