use anyhow::{Context, Result};
use hawser_local_cluster::rig::{Disk, Gce, REGION_LABEL, ZONE_LABEL, last_segment};
use hawser_mock_cloud::gce::{Config, Delays};
use serde_json::{Value, json};

use super::{CLOUD_DELAY, Quick, Vendor};

impl Quick for Gce {
    async fn quick() -> Result<Self> {
        Self::start(Config { delays: Delays::all(CLOUD_DELAY), ..Config::default() }).await
    }
}

impl Vendor for Gce {
    const ZONE_KEY: &str = "topology.gke.io/zone";
    const ATTACHER_FINALIZER: &str = "external-attacher/pd-csi-storage-gke-io";
    const IN_TREE_PLUGIN: &str = "kubernetes.io/gce-pd";
    const IN_TREE_FIELD: &str = "gcePersistentDisk";
    const TRANSLATED_ZONE_KEY: &str = ZONE_LABEL;

    fn parameters() -> Value {
        json!({"type": "pd-ssd"})
    }

    fn attributes(_volume: &str) -> Value {
        json!({})
    }

    fn handle(&self, volume: &str, disk: &Disk) -> String {
        format!("projects/simulated/zones/{}/disks/{volume}", disk.zone)
    }

    /// The node plugin needs none, since it takes the disk's name for the device's.
    fn attachment_metadata(disk: &Disk) -> Value {
        assert_eq!(disk.attachments[0].device, disk.name());
        Value::Null
    }

    fn assert_marks(&self, disk: &Disk, volume: &str, cluster_id: &str) -> Result<()> {
        let disk = self.compute().disk(&disk.id).context("no disk")?;
        assert_eq!(
            serde_json::from_str::<Value>(&disk.description.context("no description")?)?,
            json!({
                "kubernetes.io/created-for/pv/name": volume,
                "kubernetes.io/created-for/pvc/name": "data",
                "kubernetes.io/created-for/pvc/namespace": "default",
                "storage.gke.io/created-by": "pd.csi.storage.gke.io",
            })
        );
        assert_eq!(json!(disk.labels), json!({"hawser-cluster-id": cluster_id}));
        Ok(())
    }

    fn in_tree_parameters() -> Value {
        json!({"type": "pd-ssd", "fstype": "ext4", "replication-type": "none"})
    }

    fn in_tree_source(id: &str, _zone: &str) -> Value {
        json!({"pdName": last_segment(id), "fsType": "ext4"})
    }

    fn translated_source(disk: &Disk) -> Value {
        Self::in_tree_source(&disk.id, &disk.zone)
    }

    fn translated_labels(disk: &Disk) -> Value {
        json!({ZONE_LABEL: disk.zone, REGION_LABEL: "us-central1"})
    }
}
