//! Which resource groups an audit lists, and a vendor's disk with hardly a tag.

use hawser_mock_cloud::arm::{Arm, Effect, Fault, NewDisk};
use hawser_provider::{Call, DiskId, DiskName, Owner, Premises, Secrets};

use crate::adapter::Adapter;

#[tokio::test]
async fn each_group_that_the_cluster_names_is_listed_though_one_is_denied() {
    let azure = Arm::default();
    let add = |group: &str| {
        let tags = [("Hawser.dev-Cluster-ID".into(), "here".into())].into();
        let new = NewDisk { tags, resource_group: Some(group.into()), ..NewDisk::new("Data", None, 10) };
        DiskId::new(azure.create_disk(new).unwrap().to_lowercase())
    };
    let [classed, used, ..] = ["Classed", "Used", "denied", "Unrelated"].map(add);
    azure.add_fault(Fault::on("Disks.ListByResourceGroup", Effect::Deny).when("resourceGroupName", "denied"));
    let classes = ["Classed", "CLASSED", "denied", "missing", "../bad"]
        .map(|group| [("resourcegroup".into(), group.into())].into());
    let disks = [used.clone(), DiskId::new("malformed")];

    let server = azure.listen().await;
    let account = Arm::provider(&server.url()).account(&Secrets::default()).unwrap();
    let premises = Premises { cluster_id: "here", classes: &classes, disks: &disks, snapshots: &[] };
    let stock = account.inventory().unwrap().stock(Call::UNPACED, premises).await;
    let ours = || Owner::ThisCluster("tag hawser.dev-cluster-id=here".into());
    let found = Vec::from_iter(stock.disks.into_iter().map(|disk| (disk.item.id, disk.owner)));
    assert_eq!(found, [(classed, ours()), (used, ours())]);
    assert_eq!(stock.failures.len(), 1, "{:?}", stock.failures);
}

/// Without `--extra-create-metadata`, the vendor's controller does not tag a disk with its volume.
#[tokio::test]
async fn a_vendors_disk_is_found_by_its_name_and_creator_alone() {
    let azure = Arm::default();
    let tags = [("k8s-azure-created-by".into(), "kubernetes-azure-dd".into())].into();
    azure.create_disk(NewDisk { tags, ..NewDisk::new("pvc-1", None, 10) }).unwrap();
    azure.create_disk(NewDisk::new("pvc-2", None, 10)).unwrap();
    let server = azure.listen().await;
    let account = Arm::provider(&server.url()).account(&Secrets::default()).unwrap();
    let count = async |name| account.find(Call::UNPACED, &DiskName::new(name), &[]).await.unwrap().len();
    assert_eq!((count("pvc-1").await, count("pvc-2").await), (1, 0));
}
