//! Kubernetes' CSI migration, as far as a kubelet needs it to name an in-tree volume.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    AWSElasticBlockStoreVolumeSource, AzureDiskVolumeSource, GCEPersistentDiskVolumeSource, PersistentVolume,
    Volume,
};

/// On a CSINode. The scheduler translates only the volumes of the plugins that it lists.
pub(super) const ANNOTATION: &str = "storage.alpha.kubernetes.io/migrated-plugins";
pub(super) const PLUGINS: &str =
    "kubernetes.io/aws-ebs,kubernetes.io/azure-disk,kubernetes.io/azure-file,kubernetes.io/gce-pd";

const ZONE_LABELS: [&str; 2] = ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"];

/// A volume in the terms of the CSI driver that serves it.
#[derive(Debug, PartialEq)]
pub(crate) struct CsiVolume {
    pub(crate) driver: String,
    pub(crate) handle: String,
}

impl CsiVolume {
    pub(crate) fn persistent(volume: &PersistentVolume) -> Option<Self> {
        let spec = volume.spec.as_ref()?;
        let zones = volume.metadata.labels.as_ref().and_then(zone_label);
        (spec.csi.as_ref().map(|csi| Self::new(&csi.driver, &csi.volume_handle)))
            .or_else(|| spec.aws_elastic_block_store.as_ref().map(Self::aws))
            .or_else(|| spec.azure_disk.as_ref().map(Self::azure))
            .or_else(|| {
                spec.azure_file.as_ref().map(|file| Self::azure_file(&file.secret_name, &file.share_name))
            })
            .or_else(|| spec.gce_persistent_disk.as_ref().map(|disk| Self::gce(disk, zones)))
    }

    /// An in-tree volume that is written out in a pod.
    pub(super) fn inline(volume: &Volume) -> Option<Self> {
        (volume.aws_elastic_block_store.as_ref().map(Self::aws))
            .or_else(|| volume.azure_disk.as_ref().map(Self::azure))
            .or_else(|| volume.gce_persistent_disk.as_ref().map(|disk| Self::gce(disk, None)))
    }

    /// Its name in a Node's status.
    pub(super) fn unique_name(&self) -> String {
        format!("kubernetes.io/csi/{}^{}", self.driver, self.handle)
    }

    fn new(driver: &str, handle: &str) -> Self {
        Self { driver: driver.into(), handle: handle.into() }
    }

    fn aws(source: &AWSElasticBlockStoreVolumeSource) -> Self {
        let id = source.volume_id.trim_end_matches('/');
        Self::new("ebs.csi.aws.com", id.rsplit_once('/').map_or(id, |(_, id)| id))
    }

    fn azure(source: &AzureDiskVolumeSource) -> Self {
        Self::new("disk.csi.azure.com", &source.disk_uri)
    }

    /// Only as much of the handle as names the share, since nothing is attached.
    fn azure_file(secret: &str, share: &str) -> Self {
        let account =
            secret.strip_prefix("azure-storage-account-").and_then(|rest| rest.strip_suffix("-secret"));
        Self::new("file.csi.azure.com", &format!("#{}#{share}", account.unwrap_or(secret)))
    }

    fn gce(source: &GCEPersistentDiskVolumeSource, zones: Option<&str>) -> Self {
        let zones = zones.unwrap_or("UNSPECIFIED");
        let place = match zones.split_once("__").and_then(|(first, _)| first.rsplit_once('-')) {
            Some((region, _)) => format!("regions/{region}"),
            None => format!("zones/{zones}"),
        };
        Self::new("pd.csi.storage.gke.io", &format!("projects/UNSPECIFIED/{place}/disks/{}", source.pd_name))
    }
}

fn zone_label(labels: &BTreeMap<String, String>) -> Option<&str> {
    ZONE_LABELS.into_iter().find_map(|key| labels.get(key)).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn handle(spec: &Value, labels: Value) -> String {
        let volume = from_value(json!({"metadata": {"labels": labels}, "spec": spec})).unwrap();
        CsiVolume::persistent(&volume).unwrap().handle
    }

    #[test]
    fn an_ebs_volume_goes_by_its_bare_id() {
        for id in ["vol-1", "aws://us-east-1a/vol-1"] {
            assert_eq!(handle(&json!({"awsElasticBlockStore": {"volumeID": id}}), json!({})), "vol-1");
        }
    }

    #[test]
    fn a_persistent_disk_is_placed_by_its_zone_label() {
        let ([beta, stable], spec) = (ZONE_LABELS, json!({"gcePersistentDisk": {"pdName": "d"}}));
        for (labels, place) in [
            (json!({}), "zones/UNSPECIFIED"),
            (json!({beta: "us-east1-b", stable: "us-east1-c"}), "zones/us-east1-b"),
            (json!({stable: "us-east1-b__us-east1-c"}), "regions/us-east1"),
        ] {
            assert_eq!(handle(&spec, labels), format!("projects/UNSPECIFIED/{place}/disks/d"));
        }
    }
}
