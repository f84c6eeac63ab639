//! What kube-controller-manager and kubelet do for claims and volumes, in a cluster with no pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;

use crate::object::{self, bytes, finalizers, is_deleting, meta, text};
use crate::{ApiServer, Kind, Refusal, Request, Verb, snapshot_controller};

const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const ATTRIBUTES_CLASS: &str = "volumeAttributesClassName";

/// The in-tree plugins whose claims go to a CSI driver.
const MIGRATED: [(&str, &str); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

/// The name that kube-controller-manager gives a VolumeAttachment.
pub fn attachment_name(volume_handle: &str, driver: &str, node: &str) -> String {
    format!("csi-{}", hex::encode(Sha256::digest([volume_handle, driver, node].concat())))
}

impl ApiServer {
    /// Starts a task that asks for provisioning, binds, releases and lifts the protection finalizers. It also
    /// runs the [`snapshot_controller`], which is journalled under that name.
    ///
    /// It reacts at once, meets no faults and is journalled as `kube-controller-manager`. It binds only a
    /// pair in which one names the other. Abort it to model an outage; a new one catches up.
    pub fn spawn_storage_controllers(&self) -> JoinHandle<()> {
        let mut controllers = Controllers { server: self.clone(), volumes_of_claim: BTreeMap::new() };
        let mut changes = self.lock().store.subscribe(|change| {
            change.kind == Kind::StorageClass || snapshot_controller::KINDS.contains(&change.kind)
        });
        tokio::spawn(async move {
            controllers.sync_all(Kind::Volume);
            controllers.sync_all(Kind::Claim);
            let mut snapshots_due = controllers.server.has_snapshots();
            loop {
                // A round reads every claim and volume, so one serves a whole burst of changes.
                if changes.is_empty() && std::mem::take(&mut snapshots_due) {
                    controllers.server.sync_snapshots();
                }
                let Some(change) = changes.recv().await else { return };
                controllers.sync(change.kind, &change.key);
                snapshots_due |= change.kind == Kind::Snapshot || controllers.server.has_snapshots();
            }
        })
    }

    /// Does what kubelet does once it has grown a claim's filesystem: the claim takes its volume's size.
    /// Returns false, having done nothing, unless the claim was waiting for the node.
    pub fn finish_node_resize(&self, claim_key: &str) -> Result<bool, Refusal> {
        let Some(claim) = self.get(Kind::Claim, claim_key) else { return Ok(false) };
        let conditions = || claim["status"]["conditions"].as_array().into_iter().flatten();
        let waiting = claim["status"]["allocatedResourceStatuses"]["storage"] == "NodeResizePending"
            || conditions().any(|condition| condition["type"] == "FileSystemResizePending");
        let volume = self.get(Kind::Volume, text(&claim["spec"]["volumeName"]));
        let Some(volume) = volume.filter(|_| waiting) else { return Ok(false) };
        let unrelated: Vec<_> =
            conditions().filter(|condition| !text(&condition["type"]).contains("Resiz")).collect();
        let patch = json!({"status": {
            "capacity": volume["spec"]["capacity"],
            "conditions": unrelated,
            "allocatedResourceStatuses": {"storage": null},
        }});
        let request =
            Request { status: true, ..Request::new("kubelet", Verb::Patch, Kind::Claim, claim_key, patch) };
        self.lock().write(&request, None).map(|_| true)
    }
}

struct Controllers {
    server: ApiServer,
    /// The volumes that have ever named each claim, or been named by it.
    volumes_of_claim: BTreeMap<String, BTreeSet<String>>,
}

impl Controllers {
    fn sync_all(&mut self, kind: Kind) {
        let keys: Vec<_> = self.server.lock().store.all(kind).keys().cloned().collect();
        for key in keys {
            self.sync(kind, &key);
        }
    }

    fn sync(&mut self, kind: Kind, key: &str) {
        match kind {
            Kind::Claim => self.claim_changed(key),
            Kind::Volume => self.volume_changed(key),
            Kind::StorageClass => self.sync_all(Kind::Claim),
            _ => {}
        }
    }

    fn claim_changed(&mut self, key: &str) {
        let named = self
            .get(Kind::Claim, key)
            .and_then(|claim| Some(claim["spec"]["volumeName"].as_str()?.to_owned()));
        let volumes = self.volumes_of_claim.entry(key.into()).or_default();
        volumes.extend(named);
        self.sync_claim(key);
        for volume in &self.volumes_of_claim[key] {
            self.sync_volume(volume);
        }
    }

    fn volume_changed(&mut self, name: &str) {
        self.sync_volume(name);
        if let Some(claim) = self.get(Kind::Volume, name).and_then(|volume| claim_key(&volume)) {
            self.volumes_of_claim.entry(claim.clone()).or_default().insert(name.into());
            self.sync_claim(&claim);
        } else {
            for (claim, _) in self.volumes_of_claim.iter().filter(|(_, volumes)| volumes.contains(name)) {
                self.sync_claim(claim);
            }
        }
    }

    fn sync_claim(&self, key: &str) {
        let Some(claim) = self.get(Kind::Claim, key) else { return };
        if is_deleting(&claim) {
            return self.lift_protection(Kind::Claim, &claim);
        }
        let named = text(&claim["spec"]["volumeName"]);
        if named.is_empty() {
            let volumes = self.volumes_of_claim.get(key).into_iter().flatten();
            let mut volumes = volumes.filter_map(|name| self.get(Kind::Volume, name));
            return match volumes.find(|volume| is_reserved_for(volume, &claim) && fits(volume, &claim)) {
                Some(volume) => self.bind(&volume, &claim),
                None => self.request_provisioning(&claim),
            };
        }
        let is_free = |volume: &Value| claim_key(volume).is_none() && fits(volume, &claim);
        match self.get(Kind::Volume, named) {
            Some(volume) if is_reserved_for(&volume, &claim) || is_free(&volume) => {
                self.bind(&volume, &claim)
            }
            _ if !annotation(&claim, BIND_COMPLETED).is_empty() => {
                self.set_phase(Kind::Claim, &claim, "Lost")
            }
            _ => {}
        }
    }

    fn sync_volume(&self, name: &str) {
        let Some(volume) = self.get(Kind::Volume, name) else { return };
        let phase = text(&volume["status"]["phase"]);
        if is_deleting(&volume) && phase != "Bound" {
            self.lift_protection(Kind::Volume, &volume);
        }
        let uid = text(&volume["spec"]["claimRef"]["uid"]);
        if uid.is_empty() {
            return self.set_phase(Kind::Volume, &volume, "Available");
        }
        let claim = claim_key(&volume).and_then(|key| self.get(Kind::Claim, &key));
        let released = claim.filter(|claim| meta(claim, "uid") == uid).is_none_or(|claim| {
            // A provisioned volume whose claim was bound to another meanwhile is surplus.
            !["", name].contains(&text(&claim["spec"]["volumeName"]))
                && !annotation(&volume, PROVISIONED_BY).is_empty()
                && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        });
        if released && phase != "Failed" {
            self.set_phase(Kind::Volume, &volume, "Released");
        }
    }

    fn request_provisioning(&self, claim: &Value) {
        let Some(class) = self.get(Kind::StorageClass, text(&claim["spec"]["storageClassName"])) else {
            return;
        };
        let named = text(&class["provisioner"]);
        let provisioner =
            MIGRATED.iter().find(|(plugin, _)| *plugin == named).map_or(named, |(_, driver)| driver);
        let waiting = class["volumeBindingMode"] == "WaitForFirstConsumer"
            && annotation(claim, SELECTED_NODE).is_empty();
        if !waiting && annotation(claim, PROVISIONER) != provisioner {
            let annotations = json!({PROVISIONER: provisioner, BETA_PROVISIONER: provisioner});
            self.patch(Kind::Claim, claim, json!({"metadata": {"annotations": annotations}}));
        }
    }

    fn bind(&self, volume: &Value, claim: &Value) {
        if volume["spec"]["claimRef"]["uid"] != claim["metadata"]["uid"] {
            let reference = json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": meta(claim, "namespace"), "name": meta(claim, "name"), "uid": meta(claim, "uid"),
            });
            self.patch(Kind::Volume, volume, json!({"spec": {"claimRef": reference}}));
        }
        self.set_phase(Kind::Volume, volume, "Bound");
        if annotation(claim, BIND_COMPLETED).is_empty() || claim["spec"]["volumeName"].is_null() {
            let chosen_here = claim["spec"]["volumeName"].is_null().then_some("yes");
            let patch = json!({
                "metadata": {"annotations": {BIND_COMPLETED: "yes", BOUND_BY_CONTROLLER: chosen_here}},
                "spec": {"volumeName": meta(volume, "name")},
            });
            self.patch(Kind::Claim, claim, patch);
        }
        // The capacity is copied only now: afterwards it is the resizer's and kubelet's to change.
        if claim["status"]["phase"] != "Bound" {
            let spec = &volume["spec"];
            let mut status =
                json!({"phase": "Bound", "capacity": spec["capacity"], "accessModes": spec["accessModes"]});
            if let Some(class) = spec.get(ATTRIBUTES_CLASS).filter(|_| claim["status"]["phase"] == "Pending")
            {
                status["currentVolumeAttributesClassName"] = class.clone();
            }
            self.patch(Kind::Claim, claim, json!({"status": status}));
        }
    }

    fn lift_protection(&self, kind: Kind, object: &Value) {
        let others: Vec<_> =
            finalizers(object).filter(|name| Some(*name) != kind.protection_finalizer()).collect();
        if others.len() < finalizers(object).count() {
            self.patch(kind, object, json!({"metadata": {"finalizers": others}}));
        }
    }

    fn set_phase(&self, kind: Kind, object: &Value, phase: &str) {
        if object["status"]["phase"] != phase {
            self.patch(kind, object, json!({"status": {"phase": phase}}));
        }
    }

    fn get(&self, kind: Kind, key: &str) -> Option<Arc<Value>> {
        self.server.lock().store.get(kind, key)
    }

    fn patch(&self, kind: Kind, object: &Value, patch: Value) {
        let key = object::key(meta(object, "namespace"), meta(object, "name"));
        let status = patch.get("status").is_some();
        let request =
            Request { status, ..Request::new("kube-controller-manager", Verb::Patch, kind, &key, patch) };
        let state = &mut *self.server.lock();
        // An earlier step of this pass may have lifted the object's last finalizer.
        if state.store.get(kind, &key).is_some() {
            // A refusal is in the journal, and the object's next change brings another try.
            let _ = state.write(&request, None);
        }
    }
}

fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    text(&object["metadata"]["annotations"][name])
}

fn claim_key(volume: &Value) -> Option<String> {
    let reference = &volume["spec"]["claimRef"];
    Some(object::key(text(&reference["namespace"]), reference["name"].as_str()?))
}

fn is_reserved_for(volume: &Value, claim: &Value) -> bool {
    let reference = |field| text(&volume["spec"]["claimRef"][field]);
    ["namespace", "name"].into_iter().all(|field| reference(field) == meta(claim, field))
        && ["", meta(claim, "uid")].contains(&reference("uid"))
}

fn fits(volume: &Value, claim: &Value) -> bool {
    let (offer, want) = (&volume["spec"], &claim["spec"]);
    let sizes = bytes(&offer["capacity"]["storage"]).zip(bytes(&want["resources"]["requests"]["storage"]));
    let offers = |mode| offer["accessModes"].as_array().is_some_and(|modes| modes.contains(mode));
    !is_deleting(volume)
        && offer["volumeMode"] == want["volumeMode"]
        && text(&offer[ATTRIBUTES_CLASS]) == text(&want[ATTRIBUTES_CLASS])
        && want["accessModes"].as_array().into_iter().flatten().all(offers)
        && sizes.is_none_or(|(offered, wanted)| offered >= wanted)
}
