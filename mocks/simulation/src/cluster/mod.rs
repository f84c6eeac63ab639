//! The API server's objects as of the last step, read from their JSON with none of the controller's code.

mod nodes;
mod snapshots;

use std::collections::BTreeMap;

use hawser_mock_apiserver::{Change, Kind};
use hawser_provider::{AttachmentState, DiskId, MachineId, Size};
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use self::{
    nodes::{OUT_OF_SERVICE, Taints},
    snapshots::{Content, DataSource, VolumeSnapshot},
};
use crate::cloud::Truth;

pub(crate) const DRIVER: &str = "sim.csi";
pub(crate) const OWN_LEASE: &str = "hawser-sim-csi";
pub(crate) const SIDECAR_LEASES: [&str; 4] = [
    "sim-csi",
    "external-attacher-leader-sim-csi",
    "external-resizer-sim-csi",
    "external-snapshotter-leader-sim-csi",
];
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const ZONE: &str = "zone";

/// Each by its name.
#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) claims: BTreeMap<String, Claim>,
    pub(crate) volumes: BTreeMap<String, Volume>,
    pub(crate) attachments: BTreeMap<String, Attachment>,
    pub(crate) nodes: BTreeMap<String, Taints>,
    pub(crate) snapshots: BTreeMap<String, VolumeSnapshot>,
    pub(crate) contents: BTreeMap<String, Content>,
    /// The holder, and the resource version.
    pub(crate) leases: BTreeMap<String, (String, String)>,
}

#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) uid: String,
    pub(crate) labels: Value,
    /// That of its disk, and of its volume.
    pub(crate) disk_name: String,
    pub(crate) deleting: bool,
    /// It has Hawser's finalizer.
    pub(crate) guarded: bool,
    /// The attempt and the zone on record. One copied from another claim does not count.
    pub(crate) intent: Option<(u64, String)>,
    pub(crate) waits_for_scheduler: bool,
    pub(crate) selected_node: String,
    /// Empty until it is bound.
    pub(crate) volume: String,
    /// The volume that it was made to name, until it is bound.
    pub(crate) asks_for: String,
    pub(crate) request: Size,
    /// The size that a resize has put on record.
    pub(crate) allocated: Size,
    pub(crate) capacity: Size,
    pub(crate) waits_for_node: bool,
    pub(crate) source: Option<DataSource>,
    /// It has the finalizer of a clone's source.
    pub(crate) protected: bool,
    /// The attributes class that it asks for. This and the next two are empty for none.
    pub(crate) class: String,
    pub(crate) current_class: String,
    pub(crate) target_class: String,
    /// The change to the target is in progress.
    pub(crate) modifying: bool,
}

#[derive(Debug)]
pub(crate) struct Volume {
    pub(crate) disk: DiskId,
    pub(crate) deleting: bool,
    /// By a person, and for good.
    pub(crate) retained: bool,
    /// It is retained for a holding period.
    pub(crate) held: bool,
    /// The volume that a restore puts in its place, if any.
    pub(crate) successor: String,
    /// The name and the UID.
    pub(crate) claim: (String, String),
    pub(crate) recorded_tags: Vec<String>,
    pub(crate) bound: bool,
    pub(crate) released: bool,
    pub(crate) zone: String,
    pub(crate) capacity: Size,
    pub(crate) class: String,
    pub(crate) marked_as_copy: bool,
}

#[derive(Debug)]
pub(crate) struct Attachment {
    pub(crate) uid: String,
    pub(crate) made: Instant,
    pub(crate) volume: String,
    /// Kept from when the volume last existed.
    pub(crate) disk: Option<DiskId>,
    pub(crate) node: String,
    pub(crate) deleting: bool,
    /// The machine on record for its disk, while the attacher's finalizer is there.
    pub(crate) recorded: Option<MachineId>,
    pub(crate) attached: bool,
    /// Hawser has taken its detach for a forced one.
    pub(crate) forced: bool,
    pub(crate) device: String,
    pub(crate) size: Size,
}

impl Attachment {
    /// A pod may be writing to it.
    pub(crate) fn is_live(&self) -> bool {
        self.attached && !self.deleting
    }

    /// Whether the machine has the disk, as the device that was published.
    pub(crate) fn is_in_place(&self, machine: &MachineId, cloud: &Truth) -> bool {
        let holder = self.disk.as_ref().and_then(|disk| cloud.disks.get(disk)?.holder(machine));
        holder.is_some_and(|held| {
            held.state == AttachmentState::Attached && held.device.as_str() == self.device
        })
    }
}

impl Cluster {
    /// Returns whether the checker has anything new to look at.
    pub(crate) fn apply(&mut self, change: &Change) -> bool {
        let name = change.key.rsplit('/').next().unwrap_or_default();
        let object = change.after.as_deref();
        match change.kind {
            Kind::Claim => set(&mut self.claims, name, object.map(claim)),
            Kind::Volume => set(&mut self.volumes, name, object.map(Volume::of)),
            Kind::Attachment => {
                let known = self.attachments.get(name);
                let attachment = object.map(|object| attachment(object, known, &self.volumes));
                set(&mut self.attachments, name, attachment);
            }
            Kind::Snapshot => set(&mut self.snapshots, name, object.map(snapshots::snapshot)),
            Kind::SnapshotContent => set(&mut self.contents, name, object.map(snapshots::content)),
            Kind::Node => {
                set(&mut self.nodes, name, object.map(Taints::of));
                return false;
            }
            Kind::Lease => {
                let lease = |lease: &Value| {
                    (text(&lease["spec"]["holderIdentity"]), text(&lease["metadata"]["resourceVersion"]))
                };
                set(&mut self.leases, name, object.map(lease));
                return false;
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn attachments_of(&self, disk: &DiskId) -> impl Iterator<Item = &Attachment> {
        self.attachments.values().filter(move |attachment| attachment.disk.as_ref() == Some(disk))
    }

    pub(crate) fn attachments_on(&self, node: &str) -> impl Iterator<Item = &Attachment> {
        self.attachments.values().filter(move |attachment| attachment.node == node)
    }

    pub(crate) fn is_out_of_service(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|taints| taints.has_hawsers() || taints.has_operators())
    }

    pub(crate) fn claims_of(&self, disk: &DiskId) -> impl Iterator<Item = &Claim> {
        let has_disk = move |name| self.volumes.get(name).is_some_and(|volume| volume.disk == *disk);
        self.claims.values().filter(move |claim| has_disk(&claim.volume))
    }

    pub(crate) fn volumes_of(&self, disk: &DiskId) -> impl Iterator<Item = (&String, &Volume)> {
        self.volumes.iter().filter(move |(_, volume)| volume.disk == *disk)
    }
}

fn set<T>(table: &mut BTreeMap<String, T>, name: &str, value: Option<T>) {
    match value {
        Some(value) => table.insert(name.into(), value),
        None => table.remove(name),
    };
}

fn claim(object: &Value) -> Claim {
    let (meta, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let intent = record(object, "hawser.dev/intent");
    let (named, is_bound) =
        (text(&spec["volumeName"]), !meta["annotations"]["pv.kubernetes.io/bind-completed"].is_null());
    let (volume, asks_for) = if is_bound { (named, String::new()) } else { (String::new(), named) };
    Claim {
        uid: text(&meta["uid"]),
        labels: meta["labels"].clone(),
        disk_name: format!("pvc-{}", text(&meta["uid"])),
        deleting: is_deleting(object),
        guarded: has_finalizer(object, "hawser.dev/"),
        intent: (intent["attempt"].as_u64().filter(|_| intent["claim"] == meta["uid"]))
            .map(|attempt| (attempt, text(&intent["placement"][0][ZONE]))),
        waits_for_scheduler: spec["storageClassName"] == "late",
        selected_node: text(&meta["annotations"][SELECTED_NODE]),
        volume,
        asks_for,
        request: gib(&spec["resources"]["requests"]["storage"]),
        allocated: gib(&status["allocatedResources"]["storage"]),
        capacity: gib(&status["capacity"]["storage"]),
        waits_for_node: status["allocatedResourceStatuses"]["storage"] == "NodeResizePending",
        source: snapshots::data_source(&spec["dataSource"]),
        protected: has_finalizer(object, "provisioner.storage.kubernetes.io/cloning-protection"),
        class: text(&spec["volumeAttributesClassName"]),
        current_class: text(&status["currentVolumeAttributesClassName"]),
        target_class: text(&status["modifyVolumeStatus"]["targetVolumeAttributesClassName"]),
        modifying: status["modifyVolumeStatus"]["status"] == "InProgress",
    }
}

impl Claim {
    /// It was given a volume that was made for another.
    pub(crate) fn is_restored(&self) -> bool {
        !self.volume.is_empty() && self.volume != self.disk_name
    }
}

impl Volume {
    pub(crate) fn of(object: &Value) -> Self {
        let (spec, annotations) = (&object["spec"], &object["metadata"]["annotations"]);
        let (keeps, is_trash) =
            (spec["persistentVolumeReclaimPolicy"] != "Delete", !annotations["hawser.dev/trash"].is_null());
        let (successor, tags) =
            (text(&annotations["hawser.dev/restored-as"]), record(object, "hawser.dev/tags"));
        Self {
            disk: DiskId::new(text(&spec["csi"]["volumeHandle"])),
            deleting: is_deleting(object),
            retained: keeps && !is_trash && successor.is_empty(),
            held: keeps && is_trash,
            successor,
            claim: (text(&spec["claimRef"]["name"]), text(&spec["claimRef"]["uid"])),
            recorded_tags: tags["tags"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key.clone())
                .collect(),
            bound: object["status"]["phase"] == "Bound",
            released: object["status"]["phase"] == "Released",
            zone: text(
                &spec["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"][0],
            ),
            capacity: gib(&spec["capacity"]["storage"]),
            class: text(&spec["volumeAttributesClassName"]),
            marked_as_copy: !text(&spec["csi"]["volumeAttributes"]["hawser.dev/copied-from"]).is_empty(),
        }
    }
}

fn attachment(object: &Value, known: Option<&Attachment>, volumes: &BTreeMap<String, Volume>) -> Attachment {
    let (meta, status) = (&object["metadata"], &object["status"]);
    let volume = text(&object["spec"]["source"]["persistentVolumeName"]);
    let disk =
        known.and_then(|known| known.disk.clone()).or_else(|| Some(volumes.get(&volume)?.disk.clone()));
    let target = record(object, "hawser.dev/target");
    let is_recorded = has_finalizer(object, "external-attacher/")
        && disk.as_ref().is_some_and(|disk| target["disk"] == disk.as_str());
    Attachment {
        uid: text(&meta["uid"]),
        made: known.map_or_else(Instant::now, |known| known.made),
        disk,
        volume,
        node: text(&object["spec"]["nodeName"]),
        deleting: is_deleting(object),
        recorded: target["machine"].as_str().filter(|_| is_recorded).map(MachineId::new),
        attached: status["attached"] == true,
        forced: !meta["annotations"]["hawser.dev/forced"].is_null(),
        device: text(&status["attachmentMetadata"]["device"]),
        size: Size::from_bytes(text(&status["attachmentMetadata"]["hawser.dev/size"]).parse().unwrap_or(0)),
    }
}

fn record(object: &Value, annotation: &str) -> Value {
    let json = object["metadata"]["annotations"][annotation].as_str();
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn has_finalizer(object: &Value, prefix: &str) -> bool {
    let finalizers = object["metadata"]["finalizers"].as_array().into_iter().flatten();
    finalizers.filter_map(Value::as_str).any(|name| name.starts_with(prefix))
}

/// Every size in a run is in whole GiB.
fn gib(quantity: &Value) -> Size {
    Size::from_gib(text(quantity).trim_end_matches("Gi").parse().unwrap_or(0))
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
