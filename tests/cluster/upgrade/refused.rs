//! Upgrades that do not begin, and one that goes back.

use anyhow::Result;
use hawser_local_cluster::rig::{Aws, Change, Cloud};
use hawser_local_cluster::wait_for_object;
use hawser_mock_cloud::faults::Effect;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::json;

use super::vendor::VendorModel;
use super::{APPLY, ROLLBACK, expect, manifests, wait_for_leading};
use crate::support::{Cluster, Manifest, ZONE_A, claim, class};

#[tokio::test]
async fn a_blocker_changes_nothing_and_a_failed_canary_goes_back() -> Result<()> {
    let cluster = Cluster::with_nodes(&[("a", ZONE_A)]).await?;
    let vendor = VendorModel::start(&cluster.cluster, Aws::DRIVER, manifests::ebs()).await?;
    let hawser = cluster.hawser_to_upgrade_to().await?;

    flawed_objects_block(&cluster).await?;
    a_managed_controller_blocks(&cluster, &vendor).await?;
    a_tenants_imitations_steer_nothing(&cluster).await?;
    let before = cluster.objects().await?;
    let as_hawser = cluster.operator(APPLY)?.kubeconfig(cluster.hawser_kubeconfig());
    expect(as_hawser, 1, &["cannot list deployments"]).await?;
    a_reader_is_told_what_it_may_not_do(&cluster).await?;
    assert_eq!(cluster.objects().await?, before);

    let spec = vendor.deployment().await?.spec;
    cluster.cloud.inject(Change::Create, Effect::Deny, None)?;
    cluster.hawser_says(APPLY, 5, &["the canary has no volume", "the vendor's controller acts for"]).await?;
    vendor.wait_until_leading().await?;
    wait_for_leading(&hawser, false).await?;
    assert_eq!(vendor.deployment().await?.spec, spec);
    cluster.wait_until_empty().await?;
    cluster.assert_nowhere(&["canary", "hawser.dev/"]).await?;

    sidecars_that_take_no_lease_start_only_after_hawser_has_stopped(&cluster, &vendor).await
}

async fn is_blocked(cluster: &Cluster, words: &[&str]) -> Result<()> {
    let before = cluster.objects().await?;
    cluster.hawser_says(&["upgrade", "plan"], 3, words).await?;
    cluster.hawser_says(APPLY, 3, &[words, &["Nothing was changed"]].concat()).await?;
    assert_eq!(cluster.objects().await?, before);
    Ok(())
}

async fn flawed_objects_block(cluster: &Cluster) -> Result<()> {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "4Gi"},
        "csi": {"driver": Aws::DRIVER, "volumeHandle": "vol-0123456789abcdef0"},
    });
    let lost =
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "lost"}, "spec": spec});
    cluster.apply([class("fast", json!({"type": "gp9"})), lost, manifests::hawser("default")]).await?;
    let is_available = |volume: &PersistentVolume| json!(volume.status)["phase"] == "Available";
    wait_for_object(&cluster.volumes(), "lost", "available", is_available).await?;
    is_blocked(cluster, &["gp9", "vol-0123456789abcdef0", "its ServiceAccount may not"]).await?;

    cluster.apply([manifests::hawser("hawser")]).await?;
    Api::<StorageClass>::all(cluster.cluster.client()).delete("fast", &DeleteParams::default()).await?;
    cluster.volumes().delete("lost", &DeleteParams::default()).await?;
    cluster.wait_until_empty().await
}

async fn a_managed_controller_blocks(cluster: &Cluster, vendor: &VendorModel) -> Result<()> {
    for (label, value, words) in [
        ("argocd.argoproj.io/instance", "storage", "Argo CD manages it"),
        ("app.kubernetes.io/managed-by", "EKS", "delete-addon"),
    ] {
        vendor.patch(json!({"metadata": {"labels": {label: value}}})).await?;
        is_blocked(cluster, &[words]).await?;
        vendor.patch(json!({"metadata": {"labels": {label: null}}})).await?;
    }

    // Its leases are renewed, but from outside the cluster.
    vendor.hold_rollout(true);
    let deployments = Api::<Deployment>::namespaced(cluster.cluster.client(), "kube-system");
    deployments.delete("ebs-csi-controller", &DeleteParams::default()).await?;
    is_blocked(cluster, &["the platform runs it"]).await?;
    cluster
        .hawser_says(&[APPLY, &["--allow-blockers"]].concat(), 1, &["no workload that can be stopped"])
        .await?;
    cluster.hawser_says(ROLLBACK, 1, &["no workload is the vendor's controller"]).await?;
    cluster.apply([manifests::ebs()]).await?;
    vendor.hold_rollout(false);
    let is_ready = |it: &Deployment| json!(it.status)["readyReplicas"] == 2;
    wait_for_object(&deployments, "ebs-csi-controller", "ready", is_ready).await.map(drop)
}

async fn a_tenants_imitations_steer_nothing(cluster: &Cluster) -> Result<()> {
    const CANARY: &str = "hawser-canary-ebs-csi-aws-com";
    let leases = Api::<Lease>::default_namespaced(cluster.cluster.client());
    for name in ["ebs-csi-aws-com", "hawser-ebs-csi-aws-com"] {
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": {"holderIdentity": "tenant"}});
        cluster.apply([lease]).await?;
        cluster
            .hawser_says(&[APPLY, &["--allow-blockers"]].concat(), 1, &["default", "--lease-namespaces"])
            .await?;
        cluster.hawser_says(&["upgrade", "plan", "--lease-namespaces=kube-system"], 0, &[]).await?;
        leases.delete(name, &DeleteParams::default()).await?;
    }

    let metadata =
        json!({"namespace": "default", "name": "imitation", "annotations": {"hawser.dev/upgrade": "x"}});
    let imitation = manifests::ebs()
        .with("metadata", metadata)
        .with("spec.template.spec.containers", json!([{"name": "a", "image": "a"}]));
    cluster
        .apply([
            imitation,
            claim(CANARY, CANARY).with("metadata.labels", json!({"hawser.dev/canary": Aws::DRIVER})),
        ])
        .await?;
    let steps = cluster.hawser_says(&[APPLY, &["--dry-run", "--skip-canary"]].concat(), 0, &[]).await?;
    assert!(!steps.stdout.contains("canary"), "{steps}");
    cluster.claims().delete(CANARY, &DeleteParams::default()).await?;
    Api::<Deployment>::default_namespaced(cluster.cluster.client())
        .delete("imitation", &DeleteParams::default())
        .await?;
    cluster.wait_until_empty().await
}

async fn a_reader_is_told_what_it_may_not_do(cluster: &Cluster) -> Result<()> {
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}});
    let role = rbac("ClusterRole")
        .with("rules", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let binding = rbac("ClusterRoleBinding")
        .with(
            "roleRef",
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"}),
        )
        .with("subjects", json!([{"kind": "ServiceAccount", "namespace": "kube-system", "name": "hawser"}]));
    cluster.apply([role, binding]).await?;
    cluster.wait_for_right(json!({"verb": "list", "group": "apps", "resource": "deployments"}), true).await?;
    // It may not ask about Hawser's rights either, which leaves its plan incomplete.
    let as_reader =
        cluster.operator(&[APPLY, &["--allow-blockers"]].concat())?.kubeconfig(cluster.hawser_kubeconfig());
    expect(as_reader, 1, &["you may not", "patch deployments named ebs-csi-controller"]).await.map(drop)
}

async fn sidecars_that_take_no_lease_start_only_after_hawser_has_stopped(
    cluster: &Cluster,
    vendor: &VendorModel,
) -> Result<()> {
    let mut spec = json!(vendor.deployment().await?.spec).with("replicas", 0);
    spec["template"]["spec"]["containers"][1]["args"] = json!([]);
    vendor.patch(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "ebs", "hawser.dev/upgrade": r#"{"v":1}"#}}, "spec": spec})).await?;
    let steps = ["2. Have Hawser let go", "3. Restore", "stopped in the Helm release ebs too"];
    cluster.hawser_says(&["upgrade", "rollback", "--dry-run"], 0, &steps).await.map(drop)
}
