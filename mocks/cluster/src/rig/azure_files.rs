//! All that the rig knows of Azure Files.

use std::path::Path;

use anyhow::{Context, Result};
use hawser_mock_cloud::faults::{Effect, Fault, FaultHandle};
use hawser_mock_cloud::server::Server;
use hawser_mock_cloud::storage_accounts::{Config, Share, StorageAccounts};
use serde_json::json;

use super::{Change, Cloud, Disk, Reach, Snapshot, ZONE_LABEL, write_file};
use crate::{Machine, NodePlugin};

/// Holds the shares that Kubernetes knows nothing of.
const OLD_ACCOUNT: &str = "oldfiles";

/// The simulator of Azure's storage accounts.
pub struct AzureFiles {
    accounts: StorageAccounts,
    config: Config,
    server: Server,
}

impl AzureFiles {
    pub async fn start(config: Config) -> Result<Self> {
        let accounts = StorageAccounts::new(config.clone());
        accounts.add_account(&config.resource_group, OLD_ACCOUNT, "Standard_LRS")?;
        let server = accounts.serve().await.context("cannot start the Azure Files simulator")?;
        Ok(Self { accounts, config, server })
    }

    pub fn accounts(&self) -> &StorageAccounts {
        &self.accounts
    }
}

impl Cloud for AzureFiles {
    const PROVIDER: &str = "azure-files";
    const NAME: &str = "Azure Files";
    const DRIVER: &str = "file.csi.azure.com";
    const STORAGE_CLASS: &str = include_str!("../../../../deploy/examples/azure-files/storageclass.yaml");
    const SNAPSHOT_CLASS: &str =
        include_str!("../../../../deploy/examples/azure-files/volumesnapshotclass.yaml");
    const DISKS_PATH: &str = "/_sim/shares";
    const REACH: Reach = Reach::Mounted;
    const HAS_ZONES: bool = false;

    fn action(change: Change) -> &'static str {
        match change {
            Change::Create => "FileShares.Create",
            Change::Resize => "FileShares.Update",
            Change::Delete => "FileShares.Delete",
            Change::Attach | Change::Detach => "no request",
        }
    }

    fn url(&self) -> String {
        self.server.url()
    }

    fn environment(&self, dir: &Path) -> Result<Vec<(&'static str, String)>> {
        let file = json!({
            "tenantId": self.config.tenant_id,
            "subscriptionId": self.config.subscription_id,
            "resourceGroup": self.config.resource_group,
            "location": self.config.location,
            "resourceManagerEndpoint": self.url(),
            "aadClientId": self.config.client_id,
            "aadClientSecret": self.config.client_secret,
        });
        let path = write_file(dir, "azure.json", &file.to_string())?;
        Ok(vec![("AZURE_CREDENTIAL_FILE", path), ("AZURE_AUTHORITY_HOST", self.url())])
    }

    fn zones(&self) -> Vec<String> {
        self.config.zones.iter().map(|number| format!("{}-{number}", self.config.location)).collect()
    }

    fn add_machine(&self, node: &str, zone: &str) -> Result<Machine> {
        let plugin =
            NodePlugin { driver: Self::DRIVER.into(), node_id: node.into(), ..NodePlugin::default() };
        Ok(Machine::new(node).label(ZONE_LABEL, zone).plugin(plugin))
    }

    fn add_disk(&self, name: &str, _zone: &str, size_gib: u32) -> Result<String> {
        Ok(disk(&self.accounts.add_share(OLD_ACCOUNT, name, size_gib)?).id)
    }

    fn disks(&self) -> Vec<Disk> {
        self.accounts.shares().iter().map(disk).collect()
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        let snapshot = |share: Share| Snapshot {
            id: format!(
                "{}#{}#{}",
                handle(&share, ""),
                share.snapshot.as_deref().unwrap_or_default(),
                self.config.subscription_id
            ),
            name: share.metadata.get("initiator").cloned().unwrap_or_default(),
            is_ready: true,
            is_being_deleted: false,
        };
        self.accounts.snapshots().into_iter().map(snapshot).collect()
    }

    fn inject(&self, change: Change, effect: Effect, times: Option<usize>) -> Result<FaultHandle> {
        Ok(self.accounts.inject(Fault { times, ..Fault::on(Self::action(change), effect) })?)
    }

    fn requests(&self, change: Change) -> usize {
        self.accounts.calls_to(Self::action(change)).len()
    }
}

fn handle(Share { group, account, name, .. }: &Share, namespace: &str) -> String {
    format!("{group}#{account}#{name}###{namespace}")
}

fn disk(share: &Share) -> Disk {
    let (namespace, claim) =
        share.metadata.get("hawser_claim").and_then(|claim| claim.split_once('/')).unzip();
    Disk {
        id: handle(share, namespace.unwrap_or_default()),
        claim: claim.map(String::from),
        zone: String::new(),
        size_gib: share.quota_gib,
        iops: None,
        origin: None,
        state: "available".into(),
        attachments: Vec::new(),
    }
}
