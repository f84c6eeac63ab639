//! `audit`, and the other commands that only read, with the rights of deploy/reader.yaml.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Change, Cloud};
use hawser_local_cluster::{PATIENCE, wait_for, wait_for_object, wait_until_gone};
use hawser_mock_cloud::faults::Effect;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::row;
use crate::support::operator::Outcome;
use crate::support::{Cluster, Manifest, ZONE_A, claim, class};

const READER: &str = include_str!("../../../deploy/reader.yaml");

#[tokio::test]
async fn a_reader_finds_each_fault_and_changes_nothing() -> Result<()> {
    let cluster = Cluster::with_nodes(&[("a", ZONE_A)]).await?;
    let mut hawser = cluster.hawser().await?;
    cluster.enable_snapshots().await?;
    add_reader(&cluster).await?;
    let kubeconfig = cluster.cluster.kubeconfig_for("default", "reader").await?;
    let read = async |args: &[&str]| cluster.operator(args)?.detecting().kubeconfig(&kubeconfig).run().await;

    cluster
        .apply([class("now", json!({})), class("keep", json!({})).with("reclaimPolicy", "Retain")])
        .await?;
    cluster.apply([claim("orphan", "keep"), claim("lost", "now"), claim("stuck", "now")]).await?;
    cluster.run_pod("sound").await?;
    let both = async |claim| {
        anyhow::Ok((cluster.volume_of(claim).await?.name_any(), cluster.disk_of(claim).await?.id))
    };
    let (orphan, lost, stuck) = tokio::try_join!(both("orphan"), both("lost"), both("stuck"))?;
    let clean = wait_for("the role to hold", async || read(&["audit"]).await?.exited(0)).await?;
    assert!(
        clean.stdout.contains("4 volumes against 4 disks") && clean.stdout.contains("0 faults"),
        "{clean}"
    );

    cluster.cloud.ec2().delete_volume(&lost.1)?;
    cluster.cloud.inject(Change::Delete, Effect::Deny, None)?;
    for (claim, volume) in [("orphan", &orphan.0), ("stuck", &stuck.0)] {
        cluster.claims().delete(claim, &DeleteParams::default()).await?;
        wait_for_object(&cluster.volumes(), volume, "released", |pv| {
            json!(pv)["status"]["phase"] == "Released"
        })
        .await?;
    }
    cluster.event(&cluster.volumes().get(&stuck.0).await?, "VolumeFailedDelete", &[]).await?;
    for volume in [&orphan.0, &stuck.0] {
        cluster.volumes().delete(volume, &DeleteParams::default()).await?;
    }
    wait_until_gone(&cluster.volumes(), &orphan.0).await?;
    // From here on, every call to the cloud is the reader's.
    hawser.process.terminate(PATIENCE).await?;
    let (disks, calls) = (cluster.cloud.disks(), cluster.cloud.ec2().calls().len());

    let (table, young) =
        tokio::try_join!(read(&["audit", "--stuck-after=0s"]), read(&["audit", "-o", "json"]))?;
    let table = table.exited(3)?.stdout;
    eprintln!("$ hawser audit --stuck-after=0s\n{table}");
    assert!(row(&table, &[&format!("pv/{}", lost.0), "4Gi"])[3].contains(&lost.1), "{table}");
    assert!(row(&table, &[&format!("pv/{}", stuck.0)])[3].contains("external-provisioner"), "{table}");
    assert!(row(&table, &[&orphan.1, "4Gi"])[3].contains("default/orphan"), "{table}");
    assert!(table.contains("3 faults") && !table.contains("Not read"), "{table}");
    assert_eq!(kinds(young.exited(3)?)?, ["missing-disk", "orphaned-disk"]);

    for (args, code) in [
        (&["why", "pod/sound"][..], 0),
        (&["why", "node/a"], 0),
        (&["why", &format!("pv/{}", stuck.0)], 3),
        (&["status"], 0),
    ] {
        let outcome = read(args).await?.exited(code)?;
        assert!(!outcome.stdout.contains("Not read"), "{outcome}");
    }
    cluster.apply([hawser_without_rights()]).await?;
    let plan = read(&["upgrade", "plan", "-o", "json"]).await?.exited(3)?;
    assert!(plan.stdout.contains("its ServiceAccount may not"), "{plan}");
    assert_eq!(plan.json()?["unread"], json!([]), "{plan}");

    let made = cluster.cloud.ec2().calls().split_off(calls);
    assert!(!made.is_empty() && made.iter().all(|call| call.action.starts_with("Describe")), "{made:?}");
    assert_eq!(cluster.cloud.disks(), disks);
    Ok(())
}

/// Fails if the role could change anything, or read a Secret.
async fn add_reader(cluster: &Cluster) -> Result<()> {
    cluster.cluster.apply(READER).await?;
    let role = Api::<ClusterRole>::all(cluster.cluster.client()).get("hawser-reader").await?;
    for rule in role.rules.context("no rules")? {
        let resources = rule.resources.unwrap_or_default();
        let only_reads = rule.verbs.iter().all(|verb| verb == "get" || verb == "list");
        ensure!(only_reads || resources == ["subjectaccessreviews"], "{resources:?}: {:?}", rule.verbs);
        ensure!(!resources.iter().any(|it| it == "secrets" || it.contains(['*', '/'])), "{resources:?}");
    }
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "reader"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "hawser-reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    });
    cluster.apply([account, binding]).await
}

/// Nothing runs it, but the plan reviews its ServiceAccount.
fn hawser_without_rights() -> Value {
    let labels = json!({"app.kubernetes.io/name": "hawser", "app.kubernetes.io/component": "controller"});
    let container = json!({"name": "hawser", "image": "hawser", "args": ["controller", "--provider=aws"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "hawser", "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

fn kinds(audit: Outcome) -> Result<Vec<Value>> {
    let report = audit.json()?;
    Ok(report["findings"].as_array().context("no findings")?.iter().map(|it| it["kind"].clone()).collect())
}
