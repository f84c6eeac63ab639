//! Undo for deletion, beside Kubernetes' own binder and namespace controller.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Change, Cloud};
use hawser_local_cluster::{PATIENCE, wait_for, wait_for_object, wait_until_gone};
use hawser_mock_cloud::faults::Effect;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim, Pod, ServiceAccount};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::support::operator::Outcome;
use crate::support::{Cluster, Manifest, ZONE_A, claim, class, pod};

const HOLD_FOR: &str = "hawser.dev/hold-for";
const SHOP: &str = "shop";

#[tokio::test]
async fn a_deleted_claim_comes_back_with_its_disk_until_its_period_is_over() -> Result<()> {
    let cluster = &Cluster::with_nodes(&[("a", ZONE_A)]).await?;
    let mut hawser = cluster.hawser().await?;
    let (client, volumes, now) = (cluster.cluster.client(), cluster.volumes(), &DeleteParams::default());
    let holding =
        |name, period| class(name, json!({})).with("metadata.annotations", json!({HOLD_FOR: period}));
    cluster
        .apply([holding("kept", "7d"), holding("brief", "10s"), shop(), in_shop(claim("data", "kept"))])
        .await?;
    cluster.apply([claim("logs", "kept"), claim("cache", "kept"), claim("scratch", "brief")]).await?;
    let data = bound_in_shop(cluster, "data").await?;
    let (logs, cache) = (cluster.volume_of("logs").await?, cluster.volume_of("cache").await?);
    cluster.apply([claim("half", "brief")]).await?;
    let (scratch, half) = (cluster.volume_of("scratch").await?, cluster.volume_of("half").await?);

    // The period outlives its class, and the disk its namespace.
    for pv in [&data, &logs, &cache] {
        let has_period = |pv: &PersistentVolume| pv.annotations().contains_key(HOLD_FOR);
        wait_for_object(&volumes, &pv.name_any(), "given its class's period", has_period).await?;
    }
    Api::<StorageClass>::all(client.clone()).delete("kept", now).await?;
    let namespaces = Api::<Namespace>::all(client.clone());
    namespaces.delete(SHOP, now).await?;
    for name in ["logs", "cache"] {
        cluster.claims().delete(name, now).await?;
    }
    for pv in [&data, &logs, &cache] {
        cluster.event(pv, "VolumeHeld", &[&format!("hawser trash restore pv/{}", pv.name_any())]).await?;
    }
    volumes.delete(&cache.name_any(), now).await?;
    wait_until_gone(&namespaces, SHOP).await?;

    let table = trash(cluster, "list", 0).await?.stdout;
    eprintln!("{table}");
    let words = |line: &str| Vec::from_iter(line.split_whitespace().map(String::from));
    let row = words(table.lines().find(|line| line.starts_with("shop/data")).context(table.clone())?);
    assert_eq!([&row[1], &row[3], &row[4], &row[5]], ["4Gi", "6d", "held", &data.name_any()], "{table}");
    assert_eq!(table.lines().count(), 4, "{table}");
    let listed = held(cluster, "-n shop").await?;
    assert_eq!(Vec::from_iter(listed.keys()), ["data"]);
    assert_eq!(
        (&listed["data"]["volume"], &listed["data"]["bytes"]),
        (&json!(data.name_any()), &json!(4u64 << 30))
    );
    let period = time(&listed["data"]["expires"])?.duration_since(time(&listed["data"]["since"])?);
    assert_eq!(period.as_hours(), 7 * 24);
    refused(cluster, "restore pvc/data -n shop", "namespace shop does not exist").await?;
    for (args, code, words) in [
        (&["why", &format!("pv/{}", data.name_any())][..], 3, "its disk is held until"),
        (&["audit", "--stuck-after=0s"], 0, "released by pvc/shop/data; held until"),
        (&["uninstall", "--dry-run"], 0, "Held volumes no longer expire: 3"),
        (&["uninstall", "--dry-run"], 0, &format!("pv/{} is held but deleted", cache.name_any())),
    ] {
        let outcome = cluster.operator(args)?.run().await?.exited(code)?;
        assert!(outcome.stdout.contains(words), "{outcome}");
    }

    // Neither a claim of the same name nor one that asks for the volume gets it.
    let asking = claim("asking", "kept").with("spec.volumeName", data.name_any());
    cluster
        .apply([class("kept", json!({})), shop(), in_shop(claim("data", "kept")), in_shop(asking)])
        .await?;
    let rival = bound_in_shop(cluster, "data").await?;
    assert_ne!(handle(&rival), handle(&data));
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), SHOP);
    cluster.event(&claims.get("asking").await?, "FailedBinding", &["already bound"]).await?;
    refused(cluster, "restore pvc/data -n shop", "another claim is named data").await?;
    claims.delete("data", now).await?;
    wait_until_gone(&volumes, &rival.name_any()).await?;

    for (name, pv) in [("scratch", &scratch), ("half", &half)] {
        cluster.claims().delete(name, now).await?;
        cluster.event(pv, "VolumeHeld", &[]).await?;
    }
    hawser.process.terminate(PATIENCE).await?;
    let expires = held(cluster, "").await?["scratch"]["expires"].clone();

    // A restore needs no controller, and a repeat comes to the same end.
    begin_restore(cluster, &half, "half", "whole").await?;
    assert_eq!(held(cluster, "").await?["whole"]["state"], "restoring");
    let copy = format!("restored-{}", cache.uid().context("no UID")?);
    for (args, namespace, name, volume) in [
        ("pvc/data -n shop".into(), SHOP, "data", data.name_any()),
        (format!("pv/{} --to shop/recovered", logs.name_any()), SHOP, "recovered", logs.name_any()),
        ("pvc/cache".into(), "default", "cache", copy),
        ("pvc/half --to whole".into(), "default", "whole", half.name_any()),
    ] {
        for _ in 0..2 {
            let outcome = trash(cluster, &format!("restore {args} -o json"), 0).await?.json()?;
            assert_eq!(outcome, json!({"namespace": namespace, "claim": name, "volume": volume}));
            let claim = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace).get(name).await?;
            assert_eq!(json!(claim)["status"]["phase"], "Bound", "{args}");
        }
        let pv = volumes.get(&volume).await?;
        assert_eq!(json!(pv)["spec"]["persistentVolumeReclaimPolicy"], "Delete");
        assert!(!pv.labels().contains_key("hawser.dev/held"), "{args}");
    }
    wait_until_gone(&volumes, &cache.name_any()).await?;
    refused(cluster, "restore pvc/logs --to elsewhere", "nothing is held").await?;
    assert_eq!(json!(claims.get("asking").await?)["status"]["phase"], "Pending");

    // The next leader keeps to the expiry that was recorded.
    let is_over = async || (Timestamp::now() > time(&expires)?).then_some(()).context("not yet");
    wait_for("the period to end", is_over).await?;
    let left = held(cluster, "").await?;
    assert_eq!((left.len(), &left["scratch"]["state"], cluster.cloud.disks().len()), (1, &json!("held"), 5));
    let denied = cluster.cloud.inject(Change::Delete, Effect::Deny, None)?;
    let _hawser = cluster.hawser().await?;
    cluster.event(&scratch, "VolumeExpired", &[]).await?;
    let left = held(cluster, "").await?;
    assert_eq!((&left["scratch"]["state"], &left["scratch"]["expires"]), (&json!("deleting"), &expires));
    refused(cluster, "restore pvc/scratch", "no longer held").await?;
    denied.remove();

    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), SHOP);
    wait_for_object(&accounts, "default", "there", |_| true).await?;
    cluster.apply([in_shop(pod("db", "data")), pod("web", "cache")]).await?;
    cluster.wait_until_using("web", "cache").await?;
    let pods = Api::<Pod>::namespaced(client, SHOP);
    wait_for_object(&pods, "db", "running", |pod| json!(pod)["status"]["phase"] == "Running").await?;
    wait_until_gone(&volumes, &scratch.name_any()).await?;
    let disks =
        BTreeMap::from_iter(cluster.cloud.disks().into_iter().map(|it| (it.id, it.attachments.len())));
    let expected = [(&data, 1), (&cache, 1), (&logs, 0), (&half, 0)];
    assert_eq!(disks, expected.map(|(pv, attachments)| (handle(pv), attachments)).into());
    assert!(trash(cluster, "list", 0).await?.stdout.contains("No volume is held."));
    Ok(())
}

/// What a restore leaves if it is stopped just after it has given the volume to its claim.
async fn begin_restore(cluster: &Cluster, pv: &PersistentVolume, from: &str, to: &str) -> Result<()> {
    let record = json!({"v": 1, "volume": pv.name_any(), "namespace": "default", "claim": from});
    let new =
        claim(to, "brief").with("metadata.annotations", json!({"hawser.dev/restored": record.to_string()}));
    cluster.apply([new.with("spec.volumeName", pv.name_any())]).await?;
    let patch = json!({"spec": {"claimRef": {"name": to, "uid": cluster.claims().get(to).await?.uid()}}});
    cluster.volumes().patch(&pv.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}

fn shop() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SHOP}})
}

fn in_shop(object: Value) -> Value {
    object.with("metadata.namespace", SHOP)
}

async fn bound_in_shop(cluster: &Cluster, name: &str) -> Result<PersistentVolume> {
    let claims = Api::<PersistentVolumeClaim>::namespaced(cluster.cluster.client(), SHOP);
    let claim = wait_for_object(&claims, name, "bound", |it| json!(it)["status"]["phase"] == "Bound").await?;
    Ok(cluster.volumes().get(&claim.spec.and_then(|spec| spec.volume_name).context("no volume")?).await?)
}

fn handle(pv: &PersistentVolume) -> String {
    json!(pv)["spec"]["csi"]["volumeHandle"].as_str().expect("a handle").into()
}

fn time(text: &Value) -> Result<Timestamp> {
    Ok(text.as_str().context("no time")?.parse()?)
}

/// Spaces separate the arguments.
async fn trash(cluster: &Cluster, args: &str, code: i32) -> Result<Outcome> {
    let args = Vec::from_iter(["trash"].into_iter().chain(args.split_whitespace()));
    cluster.operator(&args)?.run().await?.exited(code)
}

async fn refused(cluster: &Cluster, args: &str, words: &str) -> Result<()> {
    let outcome = trash(cluster, args, 1).await?;
    ensure!(outcome.stderr.contains(words), "{args}: {outcome}");
    Ok(())
}

/// By the claim's name.
async fn held(cluster: &Cluster, args: &str) -> Result<BTreeMap<String, Value>> {
    let listed = trash(cluster, &format!("list -o json {args}"), 0).await?.json()?;
    let named = |one: &Value| Some((one["claim"].as_str()?.to_owned(), one.clone()));
    listed["held"].as_array().and_then(|all| all.iter().map(named).collect()).context("not a list of claims")
}
