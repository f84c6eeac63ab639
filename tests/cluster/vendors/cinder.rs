use anyhow::{Context, Result};
use hawser_local_cluster::rig::cinder::{Cinder, DRIVER_ZONE_LABEL};
use hawser_mock_cloud::openstack::Config;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{CLOUD_DELAY, Quick};
use crate::life_cycle::live;
use crate::support::Cluster;

impl Quick for Cinder {
    async fn quick() -> Result<Self> {
        Self::start(Config { delay: CLOUD_DELAY, ..Config::default() }).await
    }
}

#[tokio::test]
async fn a_volume_lives_its_life_in_the_vendors_form() -> Result<()> {
    let cluster = Cluster::<Cinder>::start().await?;
    live(&cluster, async || {
        let (volume, disk) = (cluster.volume_of("data").await?, cluster.disk_of("data").await?);
        let spec = json!(volume.spec);
        assert_eq!([&spec["csi"]["volumeHandle"], &spec["csi"]["fsType"]], [&*disk.id, "ext4"]);
        assert_eq!(
            spec["nodeAffinity"]["required"]["nodeSelectorTerms"],
            json!([{"matchExpressions": [{"key": DRIVER_ZONE_LABEL, "operator": "In", "values": ["az2"]}]}])
        );

        let attachment =
            cluster.attachments().list(&ListParams::default()).await?.items.pop().context("none")?;
        assert_eq!(attachment.finalizers(), ["external-attacher/cinder-csi-openstack-org"]);
        assert_eq!(json!(attachment.status)["attachmentMetadata"]["DevicePath"], "/dev/vdb");

        let system = Api::<Namespace>::all(cluster.cluster.client()).get("kube-system").await?;
        let in_cinder = cluster.cloud.openstack().volume(&disk.id).context("no volume")?;
        assert_eq!(in_cinder.name, volume.name_any());
        assert_eq!(
            json!(in_cinder.metadata),
            json!({
                "cinder.csi.openstack.org/cluster": "kubernetes",
                "csi.storage.k8s.io/pv/name": volume.name_any(),
                "csi.storage.k8s.io/pvc/name": "data",
                "csi.storage.k8s.io/pvc/namespace": "default",
                "hawser.dev/cluster-id": system.uid(),
            })
        );
        Ok(())
    })
    .await
}
