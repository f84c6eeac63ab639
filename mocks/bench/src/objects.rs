//! The objects that the scheduler, the attach/detach controller and an earlier driver would have made.

use anyhow::{Context, Result};
use hawser_local_cluster::Machine;
use serde_json::{Value, json};

use crate::cloud::Simulated;

pub(crate) const CLASS: &str = "standard";
pub(crate) const SIZE_GIB: u32 = 4;

/// A node, and the machine behind it.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) zone: String,
    /// As its node plugin reports it.
    pub(crate) machine: String,
}

impl Host {
    pub(crate) fn of(machine: &Machine, zone: &str) -> Result<Self> {
        let plugin = machine.plugins.first().context("the machine has no node plugin")?;
        Ok(Self { name: machine.name.clone(), zone: zone.to_owned(), machine: plugin.node_id.clone() })
    }
}

/// A claim whose pod has been given a node.
pub(crate) fn claim<C: Simulated>(name: &str, host: &Host) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "namespace": "default",
            "annotations": {
                "volume.kubernetes.io/selected-node": host.name,
                "volume.kubernetes.io/storage-provisioner": C::DRIVER,
                "volume.beta.kubernetes.io/storage-provisioner": C::DRIVER,
            },
        },
        "spec": {
            "storageClassName": CLASS,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{SIZE_GIB}Gi")}},
        },
    })
}

/// A claim for the volume of the same name.
pub(crate) fn claim_of_volume<C: Simulated>(name: &str, host: &Host) -> Value {
    let mut claim = claim::<C>(name, host);
    claim["spec"]["volumeName"] = name.into();
    claim
}

/// The volume of the claim of the same name, as the sidecars leave one that has been attached.
pub(crate) fn volume<C: Simulated>(name: &str, disk: &str, host: &Host) -> Value {
    let in_zone = json!({"key": C::ZONE_KEY, "operator": "In", "values": [host.zone]});
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {
            "name": name,
            "annotations": {
                "pv.kubernetes.io/provisioned-by": C::DRIVER,
                "volume.kubernetes.io/provisioner-deletion-secret-name": "",
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
            },
            "finalizers": ["external-provisioner.volume.kubernetes.io/finalizer", attacher_finalizer(C::DRIVER)],
        },
        "spec": {
            "storageClassName": CLASS,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": format!("{SIZE_GIB}Gi")},
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": "default",
                "name": name,
            },
            "csi": {"driver": C::DRIVER, "volumeHandle": disk, "fsType": "ext4"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}},
        },
    })
}

pub(crate) fn attachment_name(volume: &str, host: &Host) -> String {
    format!("{volume}-on-{}", host.name)
}

/// A request to attach.
pub(crate) fn attachment<C: Simulated>(volume: &str, host: &Host) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": attachment_name(volume, host)},
        "spec": {"attacher": C::DRIVER, "nodeName": host.name, "source": {"persistentVolumeName": volume}},
    })
}

/// One that the sidecar has fulfilled. An API server takes its status only in a second write.
pub(crate) fn fulfilled_attachment<C: Simulated>(volume: &str, host: &Host, published: &Value) -> Value {
    let mut attachment = attachment::<C>(volume, host);
    attachment["metadata"]["finalizers"] = json!([attacher_finalizer(C::DRIVER)]);
    attachment["metadata"]["annotations"] = json!({"csi.alpha.kubernetes.io/node-id": host.machine});
    attachment["status"] = json!({"attached": true, "attachmentMetadata": published});
    attachment
}

pub(crate) fn attacher_finalizer(driver: &str) -> String {
    format!("external-attacher/{}", driver.replace('.', "-"))
}
