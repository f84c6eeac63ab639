use anyhow::{Context, Result};
use hawser_local_cluster::rig::{Azure, Disk, last_segment};
use hawser_mock_cloud::arm::{Config, Delays, Rate, Rates};
use serde_json::{Value, json};

use super::{CLOUD_DELAY, Quick, Vendor};

impl Quick for Azure {
    async fn quick() -> Result<Self> {
        // The tests verify every second, and Azure allows a read of a VM every five.
        let rates = Some(Rates { get_per_vm: Rate::new(36, 12.0), ..Rates::default() });
        Self::start(Config { delays: Delays::all(CLOUD_DELAY), rates, ..Config::default() }).await
    }
}

impl Vendor for Azure {
    const ZONE_KEY: &str = "topology.disk.csi.azure.com/zone";
    const ATTACHER_FINALIZER: &str = "external-attacher/disk-csi-azure-com";
    const IN_TREE_PLUGIN: &str = "kubernetes.io/azure-disk";
    const IN_TREE_FIELD: &str = "azureDisk";
    const TRANSLATED_ZONE_KEY: &str = Self::ZONE_KEY;

    fn parameters() -> Value {
        json!({"skuName": "Premium_LRS", "cachingMode": "None"})
    }

    fn attributes(volume: &str) -> Value {
        json!({
            "skuName": "Premium_LRS",
            "cachingMode": "None",
            "csi.storage.k8s.io/pv/name": volume,
            "csi.storage.k8s.io/pvc/name": "data",
            "csi.storage.k8s.io/pvc/namespace": "default",
            "requestedsizegib": "2",
        })
    }

    fn handle(&self, volume: &str, _disk: &Disk) -> String {
        let subscription = self.arm().config().subscription_id;
        format!(
            "/subscriptions/{subscription}/resourceGroups/cluster/providers/Microsoft.Compute/disks/{volume}"
        )
    }

    fn attachment_metadata(disk: &Disk) -> Value {
        json!({"LUN": disk.attachments[0].device})
    }

    fn assert_marks(&self, disk: &Disk, volume: &str, cluster_id: &str) -> Result<()> {
        assert_eq!(
            json!(self.arm().disk(&disk.id).context("no disk")?.tags),
            json!({
                "k8s-azure-created-by": "kubernetes-azure-dd",
                "kubernetes.io-created-for-pv-name": volume,
                "kubernetes.io-created-for-pvc-name": "data",
                "kubernetes.io-created-for-pvc-namespace": "default",
                "hawser.dev-cluster-id": cluster_id,
            })
        );
        Ok(())
    }

    fn in_tree_parameters() -> Value {
        json!({"storageaccounttype": "Premium_LRS", "kind": "Managed", "cachingmode": "ReadOnly", "fsType": "ext4"})
    }

    fn in_tree_source(id: &str, _zone: &str) -> Value {
        json!({
            "kind": "Managed",
            "diskName": last_segment(id),
            "diskURI": id,
            "cachingMode": "ReadOnly",
            "fsType": "ext4",
            "readOnly": false,
        })
    }

    fn translated_source(disk: &Disk) -> Value {
        Self::in_tree_source(&disk.id, &disk.zone)
    }

    fn translated_labels(_disk: &Disk) -> Value {
        json!({})
    }
}
