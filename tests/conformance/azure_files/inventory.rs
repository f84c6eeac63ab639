//! Whose a share is, and what a takeover makes of the vendor's.

use hawser_azure_files::AzureFiles;
use hawser_controller::inspect::FindingKind::{OrphanedDisk, UnattributedDisk};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{
    faults::{Effect, Fault},
    storage_accounts::StorageAccounts,
};
use serde_json::json;

use super::{ACCOUNT, GROUP, World};
use crate::{adapter::Adapter, world::clouds::azure_files::handle};

const DRIVER: &str = "file.csi.azure.com";
const OURS: (&str, &str) = ("hawser_cluster_id", "here");

fn add(azure: &StorageAccounts, account: &str, name: &str, metadata: &[(&str, &str)]) -> String {
    let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    handle(&azure.add_share_with(account, name, 10, metadata).unwrap())
}

async fn here() -> World {
    let mut world = World::new().await;
    world.setup.settings.cluster_id = Some(OURS.1.into());
    world
}

#[tokio::test]
async fn only_a_share_that_no_other_cluster_or_volume_could_use_is_an_orphan() {
    let world = here().await;
    let azure = &world.cloud;
    for account in ["denied", "theirs"] {
        azure.add_account(GROUP, account, "Standard_LRS").unwrap();
    }
    azure.add_fault(Fault::on("FileShares.List", Effect::Deny).when("accountName", "denied"));
    azure.change_account("theirs", |it| _ = it.tags.insert("hawser.dev-cluster-id".into(), "there".into()));
    add(azure, "theirs", "in-their-account", &[OURS]);
    add(azure, ACCOUNT, "leaked", &[OURS]);
    add(azure, ACCOUNT, "joined", &[OURS, ("hawser_shared", "true")]);
    add(azure, ACCOUNT, "payroll", &[]);
    for (name, place) in [("whole", "cluster#files"), ("groupless", "#files"), ("misplaced", "cluster#")] {
        add(azure, ACCOUNT, name, &[OURS]);
        world.import(name, &format!("{place}#{name}"));
    }

    let audit = world.audit(AzureFiles::outline()).await;
    let found =
        Vec::from_iter(audit.findings.iter().map(|it| (it.kind, it.object.rsplit('/').next().unwrap())));
    assert_eq!(found, [(OrphanedDisk, "leaked"), (UnattributedDisk, "joined")]);
    assert!(format!("{:?}", audit.unread).contains("FileShares.List"), "{audit:#?}");
    let reads = azure.calls().into_iter().filter(|call| call.action == "FileShares.Get");
    let mut read = Vec::from_iter(reads.map(|call| call.param("shareName").unwrap().to_owned()));
    read.sort();
    read.dedup();
    assert_eq!(read, ["joined", "leaked", "payroll"]);
}

#[tokio::test]
async fn a_share_that_only_a_secret_locates_is_not_reported() {
    let world = here().await;
    let name = "imported";
    add(&world.cloud, ACCOUNT, name, &[OURS]);
    let key = world.cloud.accounts().remove(0).keys[0].clone();
    let data = json!({"azurestorageaccountname": ACCOUNT, "azurestorageaccountkey": key});
    let secret = json!({"namespace": "default", "name": "key"});
    world.api.create(Kind::Secret, json!({"metadata": secret, "stringData": data})).unwrap();
    let handle = format!("{GROUP}##{name}");
    let csi = json!({"driver": DRIVER, "volumeHandle": handle, "nodeStageSecretRef": secret});
    world.import_with("by-hand", &handle, json!({"spec": {"csi": csi}}));

    let audit = world.audit(AzureFiles::outline()).await;
    assert!(audit.findings.is_empty() && audit.unread.is_empty(), "{audit:#?}");
}

#[tokio::test]
async fn the_plan_blocks_on_a_disk_image_and_warns_of_a_share_that_would_stay() {
    let world = here().await;
    for (volume, share, rest) in
        [("plain", "old", ""), ("named", "reports", "#named#shop"), ("image", "images", "disk.vhd")]
    {
        let handle = format!("{}#{rest}", add(&world.cloud, ACCOUNT, share, &[]));
        world.import(volume, &handle);
    }
    let fitness = world.inspector(AzureFiles::outline()).await.fitness(DRIVER).await;
    let ([blocker], [warning]) = (&fitness.blockers[..], &fitness.warnings[..]) else {
        panic!("{fitness:#?}")
    };
    assert!(blocker.object.ends_with("image") && blocker.text.contains("VHD"), "{blocker:?}");
    assert!(warning.object.ends_with("named") && warning.text.contains("not delete"), "{warning:?}");
}
