//! Azure Files. The shared cases run in a storage account that the class names.

mod accounts;
mod credentials;
mod input;
mod inventory;
mod shares;
mod tags;

use std::{sync::Arc, time::Duration};

use hawser_azure_files::AzureFiles;
use hawser_mock_cloud::{
    faults::{Fault, FaultHandle},
    server::Server,
    storage_accounts::{Config, Delays, Share, StorageAccounts},
};
use hawser_provider::{Properties, Provider};
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Copies, DELAY, Migrates, Step, Tags},
    cases::Cases,
    world::{
        Claim, Volume,
        clouds::azure_files::{self, ACCOUNT},
    },
};

type World = crate::world::World<StorageAccounts>;

const GROUP: &str = "cluster";
const CREATE_SHARE: &str = "FileShares.Create";

#[test]
fn conforms() {
    Cases::<StorageAccounts>::basic().in_tree().snapshots().dependent_snapshots().tags().finish();
}

fn azure_json(endpoint: &str) -> Value {
    let account = Config::default();
    json!({
        "tenantId": account.tenant_id,
        "subscriptionId": account.subscription_id,
        "resourceGroup": account.resource_group,
        "location": account.location,
        "aadClientId": account.client_id,
        "aadClientSecret": account.client_secret,
        "resourceManagerEndpoint": endpoint,
        "vnetName": "net",
        "subnetName": "nodes",
    })
}

fn signing_in_at(endpoint: &str) -> impl Fn(&str) -> Option<String> + Send + Sync + use<> {
    let endpoint = endpoint.to_owned();
    move |name| (name == "AZURE_AUTHORITY_HOST").then(|| endpoint.clone())
}

/// As the in-tree plugin named them.
fn provisioned_name(number: usize) -> String {
    format!("kubernetes-dynamic-pvc-00000000-0000-4000-8000-{number:012}")
}

impl Adapter for StorageAccounts {
    const READS: &[&str] = &[
        "FileShares.Get",
        "FileShares.List",
        "StorageAccounts.GetProperties",
        "StorageAccounts.List",
        "StorageAccounts.ListByResourceGroup",
        "StorageAccounts.ListKeys",
    ];
    const STEPS: &[Step] = &[Step::Create, Step::Resize, Step::Delete];
    const FAIL_LATE: &[Step] = &[];

    fn simulator() -> Self {
        let azure = Self::new(Config { delays: Delays::all(DELAY), ..Config::default() });
        azure.add_account(GROUP, ACCOUNT, "Standard_LRS").unwrap();
        azure
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        let file = azure_json(endpoint).to_string();
        let config = hawser_azure::Config::parse(file.as_bytes(), &signing_in_at(endpoint)).unwrap();
        Arc::new(AzureFiles::new(&config).unwrap())
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => CREATE_SHARE,
            Step::Resize => "FileShares.Update",
            Step::Delete => "FileShares.Delete",
            Step::Attach | Step::Detach => unreachable!("a share is not attached"),
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, _step: Step, _disk: &str, _words: &str) {
        unreachable!("Azure changes a share before it answers");
    }

    fn delay_replies(&self, latency: Duration) {
        self.set_delays(Delays { latency, ..Delays::all(DELAY) });
    }

    fn add_disk(&self) -> String {
        azure_files::handle(&self.add_share(ACCOUNT, &provisioned_name(self.shares().len()), 10).unwrap())
    }

    fn outline() -> hawser_provider::Outline {
        hawser_azure_files::AzureFiles::outline()
    }

    fn add_vendors_disk(&self, volume: &str, _zone: usize) -> String {
        let metadata = [("createdBy".into(), "file.csi.azure.com".into())].into();
        azure_files::handle(&self.add_share_with(ACCOUNT, volume, 10, metadata).unwrap())
    }

    fn remove_disk(&self, handle: &str) {
        let share = azure_files::share(self, handle).unwrap();
        self.remove_share(&share.account, &share.name);
    }
}

impl Copies for StorageAccounts {
    const TAKE_SNAPSHOT: &str = CREATE_SHARE;
    const DELETE_SNAPSHOT: &str = "FileShares.Delete";

    fn snapshot_handles(&self) -> Vec<String> {
        let subscription = self.config().subscription_id;
        let handle = |of: &Share| {
            format!("{}####{}#{subscription}", azure_files::handle(of), of.snapshot.as_ref().unwrap())
        };
        self.snapshots().iter().map(handle).collect()
    }

    fn origin_of(&self, _handle: &str) -> Option<String> {
        None
    }
}

impl Tags for StorageAccounts {
    fn tags_of(&self, handle: &str) -> Properties {
        azure_files::share(self, handle).unwrap().metadata
    }
}

impl Migrates for StorageAccounts {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/azure-file";
    const REGION: &str = "eastus";

    fn in_tree_source(handle: &str) -> Value {
        let fields = Vec::from_iter(handle.split('#'));
        json!({"secretName": format!("azure-storage-account-{}-secret", fields[1]), "shareName": fields[2]})
    }

    fn inline_source(_handle: &str) -> Value {
        unreachable!("a share is not attached");
    }
}

impl World {
    /// In a class of the same name. A null takes a parameter away.
    fn claim_for(&self, name: &str, parameters: Value) -> Claim {
        self.class(name, json!({"parameters": parameters}));
        self.claim(name, name)
    }

    async fn volume_for(&self, name: &str, parameters: Value) -> Volume {
        self.bound(&self.claim_for(name, parameters)).await
    }

    fn share(&self, volume: &Volume) -> Share {
        azure_files::share(&self.cloud, &volume.handle).unwrap()
    }
}
