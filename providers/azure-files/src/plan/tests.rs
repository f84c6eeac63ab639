use hawser_provider::{DiskId, SnapshotId};

use super::*;
use crate::fixtures::{home, map, spec};

fn plan(parameters: &[(&str, &str)]) -> Blueprint {
    Blueprint::new(&spec(parameters), &home()).unwrap()
}

fn stem(parameters: &[(&str, &str)]) -> String {
    plan(parameters).site.share.account.name
}

#[test]
fn an_accounts_name_follows_its_properties_and_not_their_spelling() {
    // A change of this name strands the accounts that earlier releases made.
    assert_eq!(stem(&[]), "f89b7666c8bea1aecefc4");
    assert_eq!(
        stem(&[("SKUNAME", "standard_lrs"), ("location", "East US"), ("shareNamePrefix", "a")]),
        stem(&[])
    );
    for other in [
        ("skuName", "Standard_ZRS"),
        ("protocol", "nfs"),
        ("resourceGroup", "other"),
        ("tags", "team=db"),
        ("requireInfraEncryption", "true"),
        ("disableDeleteRetentionPolicy", "true"),
    ] {
        assert_ne!(stem(&[other]), stem(&[]), "{other:?}");
    }
    let elsewhere = DiskSpec { cluster_id: "other".into(), ..spec(&[]) };
    assert_ne!(Blueprint::new(&elsewhere, &home()).unwrap().site.share.account.name, stem(&[]));
    assert!(plan(&[]).site.series().all(|account| is_account(&account.name)));
}

#[test]
fn a_share_is_no_smaller_than_its_type_allows() {
    let quota = |sku| plan(&[]).share(Sku(sku)).unwrap()["properties"]["shareQuota"].take();
    assert_eq!(
        ["Standard_LRS", "Premium_ZRS", "PremiumV2_LRS", "StandardV2_GRS"].map(quota),
        [10, 100, 32, 32]
    );
    let huge = DiskSpec { size: Size::from_gib(102_401), ..spec(&[]) };
    assert!(Blueprint::new(&huge, &home()).unwrap_err().cause.ends_with("100Ti"));
}

#[test]
fn a_volume_has_the_vendors_form() {
    let class = [
        ("storageAccount", "acct"),
        ("subscriptionID", "other"),
        ("resourceGroup", "Files"),
        ("shareName", "${pvc.metadata.namespace}-all"),
        ("FolderName", "${pvc.metadata.name}"),
        ("fsType", "nfs"),
    ];
    let china = Home { storage_suffix: "core.chinacloudapi.cn", ..home() };
    let blueprint = plan(&class);
    let path = blueprint.site.share.clone();
    let Source { handle, attributes, .. } = blueprint.source(&spec(&class), &china, path.clone());
    assert_eq!(handle, "Files#acct#shop-all##pvc-1#shop#other");
    let mut expected = map(&class);
    expected.extend(map(&[
        ("FolderName", "data"),
        ("protocol", "nfs"),
        ("secretnamespace", "shop"),
        ("storageendpointsuffix", "core.chinacloudapi.cn"),
        (handle::CLAIM_NAME, "data"),
        (handle::CLAIM_NAMESPACE, "shop"),
        (handle::VOLUME_NAME, "pvc-1"),
    ]));
    assert_eq!(attributes, expected);
    assert_eq!(Handle::of_volume(&handle, &attributes).unwrap().path(&china).unwrap(), path);
}

#[test]
fn what_is_left_out_or_wrong_is_refused_by_name() {
    for (key, value) in [
        ("networkEndpointType", "privateEndpoint"),
        ("vnetLinkName", "link"),
        ("fsType", "xfs"),
        ("diskName", "a.vhd"),
        ("mountWithWorkloadIdentityToken", "true"),
        ("clientID", "c"),
        ("accountQuota", "500"),
        ("colour", "blue"),
        ("skuName", "Fast"),
        ("shareName", "a/b"),
        ("shareNamePrefix", "Upper"),
        ("storageAccount", "a#b"),
        ("resourceGroup", "a/b"),
        ("subscriptionID", "other"),
        ("subnetName", "nodes"),
        ("provisionedIOPS", "3000"),
        ("enableMultichannel", "true"),
        ("allowSharedKeyAccess", "false"),
        ("storeAccountKey", "no"),
        ("tags", "hawser.dev-cluster-id=x"),
    ] {
        let error = Blueprint::new(&spec(&[(key, value)]), &home()).unwrap_err();
        assert!(
            error.cause.contains(key) && (key == "colour" || !error.cause.starts_with("unknown")),
            "{error}"
        );
    }
    let clone = Origin::Disk { id: DiskId::new("d"), size: Size::GIB, reachable_from: Vec::new() };
    let restore = Origin::Snapshot { id: SnapshotId::new("s"), size: None };
    for (spec, word) in [
        (DiskSpec { origin: Some(clone), ..spec(&[]) }, "clone"),
        (DiskSpec { origin: Some(restore), ..spec(&[]) }, "restore"),
        (DiskSpec { mode: VolumeMode::Block, ..spec(&[]) }, "Block"),
        (spec(&[("protocol", "nfs"), ("skuName", "Standard_LRS")]), "Premium"),
    ] {
        assert!(Blueprint::new(&spec, &home()).unwrap_err().cause.contains(word));
    }
    let error = Blueprint::new(&spec(&[("protocol", "nfs")]), &Home { subnet: None, ..home() }).unwrap_err();
    assert!(error.cause.starts_with("subnetName is needed"), "{error}");
}

#[test]
fn what_has_no_effect_gives_a_warning() {
    assert_eq!(plan(&[("matchTags", "true"), ("useDataPlaneAPI", "false")]).warnings, [""; 0]);
    for (key, value) in
        [("useDataPlaneAPI", "oauth"), ("selectRandomMatchingAccount", "true"), ("shareName", "all")]
    {
        assert!(matches!(&plan(&[(key, value)]).warnings[..], [warning] if warning.starts_with(key)));
    }
}
