//! What users, the scheduler, kubelet and the attach/detach controller do to the cluster.

use hawser_mock_apiserver::{ApiServer, Kind, attachment_name};
use hawser_provider::{Access, Call, PUBLISHED_SIZE, Size, VolumeMode};
use serde_json::{Value, json};

use super::{Cloud, Disk, Reach, World, clouds::handle, text};

/// A class that binds at once.
pub(crate) const STANDARD: &str = "standard";
/// A class that waits for the scheduler.
pub(crate) const LATE: &str = "late";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) machine: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(crate) uid: String,
}

/// A bound PersistentVolume.
#[derive(Clone, Debug)]
pub(crate) struct Volume {
    pub(crate) name: String,
    pub(crate) handle: String,
    pub(crate) claim: Claim,
}

#[derive(Clone, Debug)]
pub(crate) struct Attachment {
    pub(crate) name: String,
}

/// Nodes.
impl<C: Cloud> World<C> {
    /// On a new machine in the zone of that number.
    pub(crate) fn node(&self, name: &str, zone: usize) -> Node {
        self.register(name, zone, &self.cloud.add_machine(C::ZONES[zone]))
    }

    pub(crate) fn register(&self, name: &str, zone: usize, machine: &str) -> Node {
        let metadata = json!({"name": name, "labels": {C::ZONE_KEY: C::ZONES[zone]}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let spec = json!({"providerID": self.cloud.provider_id(machine)});
        let node = json!({"metadata": metadata, "spec": spec, "status": status});
        self.api.create(Kind::Node, node).unwrap();
        let keys = C::HAS_ZONES.then_some([C::ZONE_KEY]);
        let driver = json!({"name": C::DRIVER, "nodeID": machine, "topologyKeys": keys});
        self.api
            .create(Kind::CsiNode, json!({"metadata": {"name": name}, "spec": {"drivers": [driver]}}))
            .unwrap();
        Node { name: name.into(), machine: machine.into() }
    }

    /// The machine stays.
    pub(crate) fn remove_node(&self, node: &Node) {
        self.api.delete(Kind::Node, &node.name).unwrap();
        self.api.delete(Kind::CsiNode, &node.name).unwrap();
    }

    pub(crate) fn set_ready(&self, node: &Node, is_ready: bool) {
        let conditions = json!([{"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }}]);
        self.api.patch_status(Kind::Node, &node.name, json!({"status": {"conditions": conditions}})).unwrap();
    }

    pub(crate) fn is_out_of_service(&self, node: &Node) -> bool {
        let taints = self.get(Kind::Node, &node.name)["spec"]["taints"].take();
        taints
            .as_array()
            .into_iter()
            .flatten()
            .any(|taint| taint["key"] == "node.kubernetes.io/out-of-service")
    }

    pub(crate) fn report_in_use(&self, node: &Node, volumes: &[&Volume]) {
        let name = |volume: &&Volume| format!("kubernetes.io/csi/{}^{}", C::DRIVER, volume.handle);
        let status = json!({"status": {"volumesInUse": Vec::from_iter(volumes.iter().map(name))}});
        self.api.patch_status(Kind::Node, &node.name, status).unwrap();
    }

    pub(crate) fn volume_limit(&self, node: &Node) -> Option<u64> {
        let (node, key) =
            (self.get(Kind::Node, &node.name), format!("hawser.dev/volume-limit.{}", C::DRIVER));
        serde_json::from_str::<Value>(node["metadata"]["annotations"][key].as_str()?).unwrap()["limit"]
            .as_u64()
    }
}

/// Classes, claims and volumes.
impl<C: Cloud> World<C> {
    /// Replaces any class of that name.
    pub(crate) fn class(&self, name: &str, fields: Value) {
        _ = self.api.delete(Kind::StorageClass, name);
        let mut class =
            json!({"metadata": {"name": name}, "provisioner": C::DRIVER, "allowVolumeExpansion": true});
        let parameters =
            Self::with_secret(C::CLASS_PARAMETERS, &["provisioner", "controller-expand", "node-stage"]);
        if parameters != json!({}) {
            class["parameters"] = parameters;
        }
        self.api.create(Kind::StorageClass, merged(class, fields)).unwrap();
    }

    /// For 10 GiB.
    pub(crate) fn claim(&self, name: &str, class: &str) -> Claim {
        self.claim_with(name, class, json!({}))
    }

    pub(crate) fn claim_with(&self, name: &str, class: &str, fields: Value) -> Claim {
        let spec = json!({
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "10Gi"}},
        });
        let claim = merged(json!({"metadata": {"name": name}, "spec": spec}), fields);
        let created = self.api.create(Kind::Claim, claim).unwrap();
        Claim {
            name: name.into(),
            key: format!("default/{name}"),
            uid: text(&created["metadata"]["uid"]).into(),
        }
    }

    /// A claim that the scheduler has placed.
    pub(crate) fn claim_on(&self, name: &str, node: &Node) -> Claim {
        self.claim_with(
            name,
            self.late_class,
            json!({"metadata": {"annotations": {SELECTED_NODE: node.name}}}),
        )
    }

    pub(crate) fn annotate(&self, claim: &Claim, key: &str, value: &str) {
        self.api.patch(Kind::Claim, &claim.key, json!({"metadata": {"annotations": {key: value}}})).unwrap();
    }

    pub(crate) fn label(&self, claim: &Claim, labels: Value) {
        self.api.patch(Kind::Claim, &claim.key, json!({"metadata": {"labels": labels}})).unwrap();
    }

    pub(crate) fn annotation(&self, claim: &Claim, key: &str) -> Option<String> {
        self.get(Kind::Claim, &claim.key)["metadata"]["annotations"][key].as_str().map(str::to_owned)
    }

    pub(crate) fn claim_status(&self, claim: &Claim) -> Value {
        self.get(Kind::Claim, &claim.key)["status"].take()
    }

    pub(crate) async fn bound(&self, claim: &Claim) -> Volume {
        self.until(&format!("{} to be bound", claim.name), || self.claim_status(claim)["phase"] == "Bound")
            .await;
        let name = text(&self.get(Kind::Claim, &claim.key)["spec"]["volumeName"]).to_owned();
        let handle = handle::<C>(&self.get(Kind::Volume, &name)["spec"]).unwrap().into();
        Volume { name, handle, claim: claim.clone() }
    }

    pub(crate) async fn volume_on(&self, name: &str, node: &Node) -> Volume {
        self.bound(&self.claim_on(name, node)).await
    }

    /// A volume written by hand, with the policy Retain, and a claim of the same name that asks for it.
    pub(crate) fn import(&self, name: &str, handle: &str) -> Volume {
        let csi = json!({
            "driver": C::DRIVER,
            "volumeHandle": handle,
            "volumeAttributes": C::static_attributes(),
            "nodeStageSecretRef": Self::secret_ref(),
        });
        self.import_with(name, handle, json!({"spec": {"csi": csi}}))
    }

    /// `fields` gives the source.
    pub(crate) fn import_with(&self, name: &str, handle: &str, fields: Value) -> Volume {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}});
        self.api
            .create(Kind::Volume, merged(json!({"metadata": {"name": name}, "spec": spec}), fields))
            .unwrap();
        let claim = self.claim_with(name, "", json!({"spec": {"volumeName": name}}));
        Volume { name: name.into(), handle: handle.into(), claim }
    }

    pub(crate) fn disk(&self, volume: &Volume) -> Disk {
        self.cloud.disk(&volume.handle).unwrap_or_else(|| panic!("disk {} is gone", volume.handle))
    }

    pub(crate) fn request(&self, volume: &Volume, size: &str) {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        self.api.patch(Kind::Claim, &volume.claim.key, patch).unwrap();
    }

    /// Waits for the controller's part of a resize, then does kubelet's.
    pub(crate) async fn grown(&self, volume: &Volume) {
        if C::REACH == Reach::Mounted {
            let wanted = self.get(Kind::Claim, &volume.claim.key)["spec"]["resources"]["requests"].take();
            return self
                .until("the new size", || self.claim_status(&volume.claim)["capacity"] == wanted)
                .await;
        }
        let what = format!("{} to wait for its node", volume.claim.name);
        self.until(&what, || self.api.finish_node_resize(&volume.claim.key).unwrap()).await;
    }

    /// Begins a resize that the cluster knows nothing of.
    pub(crate) async fn grow_from_outside(&self, volume: &Volume, gib: u32) {
        let provider = (self.setup.providers)().remove(0);
        let source = hawser_provider::Volume {
            handle: volume.handle.clone(),
            attributes: Default::default(),
            mode: VolumeMode::Filesystem,
            access: Access::ReadWriteOnce,
            read_only: false,
        };
        let (disk, account) =
            (provider.disk_id(&source).unwrap(), provider.account(&self.secrets()).unwrap());
        account.resizer().unwrap().resize(Call::UNPACED, &disk, Size::from_gib(gib)).await.unwrap();
    }

    pub(crate) fn delete_claim(&self, claim: &Claim) {
        self.api.delete(Kind::Claim, &claim.key).unwrap();
    }
}

/// Attachments.
impl<C: Cloud> World<C> {
    pub(crate) fn ask_attach(&self, volume: &Volume, node: &Node) -> Attachment {
        self.ask_attach_from(&volume.handle, json!({"persistentVolumeName": volume.name}), node)
    }

    pub(crate) fn ask_attach_from(&self, handle: &str, source: Value, node: &Node) -> Attachment {
        let name = attachment_name(handle, C::DRIVER, &node.name);
        let spec = json!({"attacher": C::DRIVER, "nodeName": node.name, "source": source});
        self.api.create(Kind::Attachment, json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        Attachment { name }
    }

    pub(crate) fn status(&self, attachment: &Attachment) -> Value {
        self.get(Kind::Attachment, &attachment.name)["status"].take()
    }

    /// As a quantity, or empty if there is none.
    pub(crate) fn published_size(&self, attachment: &Attachment) -> String {
        let bytes = text(&self.status(attachment)["attachmentMetadata"][PUBLISHED_SIZE]).parse();
        bytes.map(|bytes| Size::from_bytes(bytes).to_string()).unwrap_or_default()
    }

    pub(crate) fn is_attached(&self, attachment: &Attachment) -> bool {
        self.status(attachment)["attached"] == true
    }

    /// Returns the published device, which is empty where the cloud attaches nothing.
    pub(crate) async fn attached(&self, attachment: &Attachment) -> String {
        self.until(&format!("{} to be attached", attachment.name), || self.is_attached(attachment)).await;
        if C::REACH != Reach::Attached {
            return String::new();
        }
        let attachment = self.get(Kind::Attachment, &attachment.name);
        let handle = attached_handle::<C>(&self.api, &attachment).unwrap();
        C::published_device(&handle, &attachment["status"]["attachmentMetadata"]).unwrap()
    }

    pub(crate) async fn attach(&self, volume: &Volume, node: &Node) -> Attachment {
        let attachment = self.ask_attach(volume, node);
        self.attached(&attachment).await;
        attachment
    }

    /// A new claim, provisioned and attached.
    pub(crate) async fn mounted(&self, name: &str, node: &Node) -> (Volume, Attachment) {
        let volume = self.volume_on(name, node).await;
        let attachment = self.attach(&volume, node).await;
        (volume, attachment)
    }

    /// Waits for the status to have an `attachError` or a `detachError`.
    pub(crate) async fn error(&self, attachment: &Attachment, field: &str) -> Value {
        self.until_some(field, || self.status(attachment).get(field).cloned()).await
    }

    pub(crate) fn ask_detach(&self, attachment: &Attachment) {
        self.api.delete(Kind::Attachment, &attachment.name).unwrap();
    }

    pub(crate) async fn detach(&self, attachment: &Attachment) {
        self.ask_detach(attachment);
        self.gone(Kind::Attachment, &attachment.name).await;
    }
}

/// The disk that a VolumeAttachment is about, if it is one of this cloud's.
pub(super) fn attached_handle<C: Cloud>(api: &ApiServer, attachment: &Value) -> Option<String> {
    let source = &attachment["spec"]["source"];
    let spec = match source["persistentVolumeName"].as_str() {
        Some(name) => &api.get(Kind::Volume, name)?["spec"],
        None => &source["inlineVolumeSpec"],
    };
    handle::<C>(spec).map(str::to_owned)
}

pub(super) fn merged(mut object: Value, fields: Value) -> Value {
    json_patch::merge(&mut object, &fields);
    object
}
