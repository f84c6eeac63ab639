use anyhow::{Context, Result};
use hawser_local_cluster::rig::azure_files::AzureFiles;
use hawser_mock_cloud::storage_accounts::{Config, Delays};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{CLOUD_DELAY, Quick};
use crate::life_cycle;
use crate::support::Cluster;

impl Quick for AzureFiles {
    async fn quick() -> Result<Self> {
        Self::start(Config { delays: Delays::all(CLOUD_DELAY), ..Config::default() }).await
    }

    async fn prepare(cluster: &Cluster<Self>) -> Result<()> {
        let (rbac, metadata) = ("rbac.authorization.k8s.io", json!({"name": "hawser-keys"}));
        let version = format!("{rbac}/v1");
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "create"]});
        let role =
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]});
        let binding = json!({
            "apiVersion": version,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": metadata["name"]},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "hawser"}],
        });
        cluster.apply([role, binding]).await?;
        cluster.wait_for_right(json!({"verb": "create", "resource": "secrets"}), true).await
    }
}

#[tokio::test]
async fn a_share_lives_in_the_vendors_form() -> Result<()> {
    let cluster = Cluster::<AzureFiles>::start().await?;
    life_cycle::live(&cluster, async || {
        let (volume, azure) = (cluster.volume_of("data").await?, cluster.cloud.accounts());
        let (name, share) = (volume.name_any(), azure.shares().pop().context("no share")?);
        let mut spec = json!(volume.spec);
        let attributes = spec["csi"]["volumeAttributes"].as_object_mut().context("no attributes")?;
        attributes.remove("storage.kubernetes.io/csiProvisionerIdentity").context("no identity")?;
        assert_eq!(
            spec["csi"],
            json!({
                "driver": "file.csi.azure.com",
                "volumeHandle": format!("cluster#{}#{name}###default", share.account),
                "volumeAttributes": {
                    "skuName": "Standard_LRS",
                    "secretnamespace": "default",
                    "csi.storage.k8s.io/pv/name": name,
                    "csi.storage.k8s.io/pvc/name": "data",
                    "csi.storage.k8s.io/pvc/namespace": "default",
                },
            })
        );
        assert!(spec["nodeAffinity"].is_null(), "{spec}");

        let system = Api::<Namespace>::all(cluster.cluster.client()).get("kube-system").await?;
        assert_eq!(
            json!(share.metadata),
            json!({
                "createdBy": "file.csi.azure.com",
                "hawser_cluster_id": system.uid(),
                "hawser_volume": name,
                "hawser_claim": "default/data",
            })
        );

        let account =
            azure.accounts().into_iter().find(|account| account.name == share.account).context("none")?;
        let secrets = Api::<Secret>::namespaced(cluster.cluster.client(), "default");
        let secret = secrets.get(&format!("azure-storage-account-{}-secret", account.name)).await?;
        assert_eq!(secret.data.context("no data")?["azurestorageaccountkey"].0, account.keys[0].as_bytes());
        Ok(())
    })
    .await
}
