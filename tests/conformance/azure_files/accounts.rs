//! Which storage account a share goes in.

use base64::{Engine, engine::general_purpose::STANDARD};
use hawser_controller::Reason::{ProvisioningFailed, VolumeFailedDelete};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::Effect;
use hawser_provider::{Call, DiskName, Secrets};
use serde_json::{Value, json};

use super::{ACCOUNT, CREATE_SHARE, GROUP, World, provisioned_name};
use crate::world::{Cloud, text};

fn made_accounts(world: &World) -> Vec<String> {
    let made = world
        .cloud
        .accounts()
        .into_iter()
        .filter(|account| account.tags.contains_key("hawser.dev-cluster-id"));
    made.map(|account| account.name).collect()
}

fn premium() -> Value {
    json!({"storageAccount": null, "skuName": "Premium_LRS"})
}

#[tokio::test]
async fn crashes_make_one_account_one_share_and_the_key_secret() {
    let (world, _) = World::running().await;
    let holds = ["StorageAccounts.Create", CREATE_SHARE].map(|action| world.fail_once(action, Effect::Hold));
    let parameters =
        json!({"storageAccount": null, "tags": "team=db", "disableDeleteRetentionPolicy": "true"});
    let claim = world.claim_for("data", parameters);
    for held in holds {
        world.soon("the request", held.caught()).await;
        world.crash_and_restart();
        held.remove();
    }
    let share = world.share(&world.bound(&claim).await);
    assert_eq!(
        (made_accounts(&world), world.cloud.shares()),
        (vec![share.account.clone()], vec![share.clone()])
    );

    let account = world.cloud.accounts().into_iter().find(|account| account.name == share.account).unwrap();
    assert_eq!((&*account.tags["k8s-azure-created-by"], &*account.tags["team"]), ("azure", "db"));
    assert_eq!(account.properties["allowBlobPublicAccess"], false);
    assert_eq!(account.file_service["shareDeleteRetentionPolicy"]["enabled"], false);
    let secret = world.get(Kind::Secret, &format!("default/azure-storage-account-{}-secret", account.name));
    let entry = |key: &str| String::from_utf8(STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap();
    assert_eq!(
        [entry("azurestorageaccountname"), entry("azurestorageaccountkey")],
        [&*account.name, &*account.keys[0]]
    );
    world.rest().await;
}

#[tokio::test]
async fn a_full_account_gets_a_successor_unless_that_would_be_full_too() {
    let (world, _) = World::running().await;
    world.cloud.set_account_capacity(50);
    let claims = [world.claim_for("a", premium()), world.claim("b", "a"), world.claim("c", "a")];
    world.event("a", ProvisioningFailed, &["ExceedsAccountLimit"]).await;
    assert_eq!(made_accounts(&world).len(), 1);

    world.cloud.set_account_capacity(200);
    for claim in &claims {
        assert_eq!(world.share(&world.bound(claim).await).quota_gib, 100);
    }
    let [first, second] = made_accounts(&world).try_into().unwrap();
    assert_eq!(
        Vec::from_iter(world.cloud.shares().iter().map(|share| &share.account)),
        [&first, &first, &second]
    );
    world.rest().await;
}

#[tokio::test]
async fn no_share_goes_in_an_account_that_does_not_match() {
    let (world, _) = World::running().await;
    let named = world.claim_for("named", json!({"requireInfraEncryption": "true"}));
    world.event("named", ProvisioningFailed, &[ACCOUNT, "requireInfraEncryption"]).await;
    world.delete_claim(&named);

    let first = world.share(&world.volume_for("first", premium()).await).account;
    world.cloud.change_account(&first, |account| account.sku = "Premium_ZRS".into());
    let second = world.claim("second", "first");
    world.event("second", ProvisioningFailed, &["Premium_ZRS", "skip-matching"]).await;
    assert_eq!(world.cloud.shares().len(), 1);
    world
        .cloud
        .change_account(&first, |account| _ = account.tags.insert("skip-matching".into(), String::new()));
    assert_ne!(world.share(&world.bound(&second).await).account, first);
    world.rest().await;
}

#[tokio::test]
async fn an_nfs_account_admits_only_the_nodes_subnet_once_that_is_prepared() {
    let (world, _) = World::running().await;
    let claim = world.claim_for("data", json!({"storageAccount": null, "protocol": "nfs"}));
    world.event("data", ProvisioningFailed, &["service endpoint Microsoft.Storage"]).await;
    let group = format!("/subscriptions/{}/resourceGroups/{GROUP}", world.cloud.config().subscription_id);
    let subnet = format!("{group}/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes");
    world.cloud.prepare_subnet(&subnet);

    let share = world.share(&world.bound(&claim).await);
    assert_eq!((share.is_nfs, share.name), (true, format!("pvcn-{}", claim.uid)));
    let account = world.cloud.accounts().into_iter().find(|account| account.name == share.account).unwrap();
    let rules = json!({"defaultAction": "Deny", "virtualNetworkRules": [{"id": subnet, "action": "Allow"}]});
    assert_eq!(account.properties["networkAcls"], rules);
    assert_eq!(account.properties["supportsHttpsTrafficOnly"], false);
    assert_eq!(world.api.list(Kind::Secret), [Value::Null; 0]);
    world.rest().await;
}

#[tokio::test]
async fn a_share_is_found_without_a_hint_whatever_its_name_and_account() {
    let (world, _) = World::running().await;
    world.cloud.add_account("other", "far", "Standard_LRS").unwrap();
    let claims = [
        world.claim_for("made", json!({"storageAccount": null, "shareNamePrefix": "team"})),
        world
            .claim_for("far", json!({"storageAccount": "far", "resourceGroup": "other", "shareName": "own"})),
    ];
    let account = (world.setup.providers)().remove(0).account(&Secrets::default()).unwrap();
    for claim in claims {
        let volume = world.bound(&claim).await;
        let found = account.find(Call::UNPACED, &DiskName::new(&*volume.name), &[]).await.unwrap();
        let share = world.share(&volume);
        let place = format!("/{}/{}/{}", share.group, share.account, share.name);
        assert!(matches!(&found[..], [disk] if disk.id.as_str().ends_with(&place)), "{found:?}");
    }
}

#[tokio::test]
async fn a_provisioner_secret_names_the_account_also_where_the_vendors_handle_does_not() {
    let (world, _) = World::running().await;
    world.cloud.add_account("other", "far", "Standard_LRS").unwrap();
    let entries = json!({"azurestorageaccountname": "far", "azurestorageaccountkey": "dummy"});
    world.api.create(Kind::Secret, json!({"metadata": {"name": "key"}, "stringData": entries})).unwrap();
    let parameters = json!({
        "storageAccount": null,
        "csi.storage.k8s.io/provisioner-secret-name": "key",
        "csi.storage.k8s.io/provisioner-secret-namespace": "default",
    });
    let claim = world.claim_for("new", parameters);
    world.event("new", ProvisioningFailed, &["does not hold a key of storage account far"]).await;
    assert_eq!(world.changes(), []);
    let far = world.cloud.accounts().into_iter().find(|account| account.name == "far").unwrap();
    let mended = json!({"data": {"azurestorageaccountkey": STANDARD.encode(&far.keys[1])}});
    world.api.patch(Kind::Secret, "default/key", mended).unwrap();
    let new = world.bound(&claim).await;
    assert_eq!(new.handle, format!("other#far#{}###default", new.name));
    assert_eq!(world.api.list(Kind::Secret).len(), 1);

    let handle = format!(
        "{GROUP}##{}###default",
        world.cloud.add_share("far", &provisioned_name(1), 10).unwrap().name
    );
    let annotations = json!({
        "volume.kubernetes.io/provisioner-deletion-secret-name": "key",
        "volume.kubernetes.io/provisioner-deletion-secret-namespace": "default",
    });
    let csi = json!({"driver": "file.csi.azure.com", "volumeHandle": handle});
    let spec = json!({"csi": csi, "persistentVolumeReclaimPolicy": "Delete"});
    let old =
        world.import_with("old", &handle, json!({"metadata": {"annotations": annotations}, "spec": spec}));
    world.bound(&old.claim).await;
    for volume in [new, old] {
        world.delete_claim(&volume.claim);
        world.gone(Kind::Volume, &volume.name).await;
    }
    assert_eq!(world.cloud.shares(), []);
}

#[tokio::test]
async fn a_share_whose_account_has_moved_is_not_taken_for_gone() {
    let (world, _) = World::running().await;
    let volume = world.volume_for("data", json!({})).await;
    world.cloud.change_account(ACCOUNT, |account| account.group = "moved".into());
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["is in resource group moved"]).await;
    assert_eq!(world.cloud.shares().len(), 1);
}

#[tokio::test]
async fn an_in_tree_volume_records_its_group_and_is_found_there() {
    let (world, _) = World::running().await;
    world.cloud.add_account("other", "far", "Standard_LRS").unwrap();
    let parameters = json!({"storageAccount": "far", "resourceGroup": "other"});
    world.class("old", json!({"provisioner": "kubernetes.io/azure-file", "parameters": parameters}));
    let volume = world.bound(&world.claim("data", "old")).await;
    let pv = world.get(Kind::Volume, &volume.name);
    assert_eq!(pv["metadata"]["annotations"]["kubernetes.io/azure-file-resource-group"], "other");
    let secret = "azure-storage-account-far-secret";
    let source = json!({"secretName": secret, "secretNamespace": "default", "shareName": volume.name, "readOnly": false});
    assert_eq!(pv["spec"]["azureFile"], source);

    let snapshot = world.snapshot("backup", &volume);
    assert!(world.ready(&snapshot).await.starts_with("other#far#"));
    world.delete_snapshot(&snapshot);
    world.snapshot_gone(&snapshot).await;
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!((world.cloud.provisioned(), world.warnings()), (vec![], vec![]));
}
