use anyhow::{Context, Result};
use hawser_local_cluster::rig::rbd::Rbd;
use hawser_mock_cloud::ceph::{Config, KEY, USER};
use serde_json::json;

use super::{CLOUD_DELAY, Quick};
use crate::{life_cycle::live, support::Cluster};

impl Quick for Rbd {
    async fn quick() -> Result<Self> {
        Self::start(Config { task_delay: CLOUD_DELAY, ..Config::default() }).await
    }

    async fn prepare(cluster: &Cluster<Self>) -> Result<()> {
        let metadata = json!({"name": "csi-rbd-secret", "namespace": "kube-system"});
        let data = json!({"userID": USER, "userKey": KEY});
        cluster
            .apply([json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})])
            .await
    }
}

#[tokio::test]
async fn a_volume_lives_in_the_form_that_ceph_csi_gives_it() -> Result<()> {
    let cluster = Cluster::<Rbd>::start().await?;
    live(&cluster, async || {
        let volume = json!(cluster.volume_of("data").await?);
        let (csi, image) = (&volume["spec"]["csi"], cluster.cloud.ceph().images().remove(0));
        let uuid = image.name.strip_prefix("csi-vol-").context("the image has another prefix")?;
        assert_eq!(csi["volumeHandle"], format!("0001-0004-ceph-0000000000000001-{uuid}"));
        assert_eq!(csi["nodeStageSecretRef"], json!({"name": "csi-rbd-secret", "namespace": "kube-system"}));
        let identity = "storage.kubernetes.io/csiProvisionerIdentity";
        let attributes = json!({
            "clusterID": "ceph",
            "imageFeatures": "layering,deep-flatten",
            "imageName": image.name,
            "journalPool": "rbd",
            "pool": "rbd",
            identity: csi["volumeAttributes"][identity],
        });
        assert_eq!(csi["volumeAttributes"], attributes);
        assert_eq!([&csi["fsType"], &volume["spec"]["nodeAffinity"]], [&json!("ext4"), &json!(null)]);
        assert_eq!(volume["metadata"]["name"], image.metadata["csi.storage.k8s.io/pv/name"]);
        Ok(())
    })
    .await?;
    assert!(cluster.cloud.ceph().omaps().is_empty());
    Ok(())
}
