//! The true state of the simulated storage accounts. There are no machines, so a node's ID is made up.

use hawser_mock_cloud::{
    calls::Call,
    storage_accounts::{Share, StorageAccounts},
};

use super::{Cloud, Disk, Reach, Stage};

/// It exists from the start.
pub(crate) const ACCOUNT: &str = "files";

impl Cloud for StorageAccounts {
    const DRIVER: &str = "file.csi.azure.com";
    const ZONE_KEY: &str = "topology.kubernetes.io/zone";
    const ZONES: [&str; 3] = ["eastus-1", "eastus-2", "eastus-3"];
    const IN_TREE_SOURCE: (&str, &str) = ("azureFile", "shareName");
    const REACH: Reach = Reach::Mounted;
    const HAS_ZONES: bool = false;
    const CLASS_PARAMETERS: &[(&str, &str)] = &[("storageAccount", ACCOUNT)];

    fn add_machine(&self, zone: &str) -> String {
        format!("node-in-{zone}")
    }

    fn provider_id(&self, _machine: &str) -> Option<String> {
        None
    }

    fn disk(&self, handle: &str) -> Option<Disk> {
        share(self, handle).as_ref().map(disk)
    }

    fn provisioned(&self) -> Vec<Disk> {
        self.shares().iter().filter(|share| share.metadata.contains_key("createdBy")).map(disk).collect()
    }

    fn log(&self) -> Vec<Call> {
        self.calls()
    }

    fn is_change(call: &Call) -> bool {
        !call.action.contains(".Get") && !call.action.contains(".List")
    }

    /// It would take the share's snapshots along.
    fn is_forced(call: &Call) -> bool {
        call.action == "FileShares.Delete" && call.param("$include") != Some("none")
    }
}

/// By a volume's handle, or by its bare name.
pub(crate) fn share(azure: &StorageAccounts, handle: &str) -> Option<Share> {
    let is_it = |share: &Share| match Vec::from_iter(handle.split('#'))[..] {
        [_, account, name, ..] => share.name == name && (account.is_empty() || share.account == account),
        _ => share.name == handle,
    };
    azure.shares().into_iter().find(is_it)
}

pub(crate) fn handle(Share { group, account, name, .. }: &Share) -> String {
    format!("{group}#{account}#{name}")
}

fn disk(share: &Share) -> Disk {
    Disk {
        handle: handle(share),
        zone: String::new(),
        gib: share.quota_gib,
        stage: Stage::Usable,
        holders: Vec::new(),
    }
}
