use anyhow::{Context, Result};
use hawser_local_cluster::rig::{Aws, Disk, REGION_LABEL, ZONE_LABEL};
use hawser_mock_cloud::ec2::{Config, Delays};
use serde_json::{Value, json};

use super::{CLOUD_DELAY, Quick, Vendor};

impl Quick for Aws {
    async fn quick() -> Result<Self> {
        Self::start(Config { delays: Delays::all(CLOUD_DELAY), ..Config::default() }).await
    }
}

impl Vendor for Aws {
    const ZONE_KEY: &str = ZONE_LABEL;
    const ATTACHER_FINALIZER: &str = "external-attacher/ebs-csi-aws-com";
    const IN_TREE_PLUGIN: &str = "kubernetes.io/aws-ebs";
    const IN_TREE_FIELD: &str = "awsElasticBlockStore";
    const TRANSLATED_ZONE_KEY: &str = ZONE_LABEL;

    fn parameters() -> Value {
        json!({"inodeSize": "512"})
    }

    fn attributes(_volume: &str) -> Value {
        json!({"inodesize": "512"})
    }

    fn handle(&self, _volume: &str, disk: &Disk) -> String {
        disk.id.clone()
    }

    fn attachment_metadata(disk: &Disk) -> Value {
        json!({"devicePath": disk.attachments[0].device})
    }

    fn assert_marks(&self, disk: &Disk, volume: &str, cluster_id: &str) -> Result<()> {
        let disk = self.ec2().volume(&disk.id).context("no disk")?;
        assert_eq!(disk.tag("CSIVolumeName"), Some(volume));
        assert_eq!(disk.tag("ebs.csi.aws.com/cluster-name"), Some(cluster_id));
        Ok(())
    }

    fn in_tree_parameters() -> Value {
        json!({"type": "gp2", "fsType": "ext4"})
    }

    fn in_tree_source(id: &str, zone: &str) -> Value {
        json!({"volumeID": format!("aws://{zone}/{id}"), "fsType": "ext4"})
    }

    fn translated_source(disk: &Disk) -> Value {
        json!({"volumeID": disk.id, "fsType": "ext4"})
    }

    fn translated_labels(disk: &Disk) -> Value {
        json!({ZONE_LABEL: disk.zone, REGION_LABEL: "us-east-1"})
    }
}
