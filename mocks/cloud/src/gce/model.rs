//! The resources, as the true-state views show them.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Error;

pub type Labels = BTreeMap<String, String>;

/// Where a resource lives. It displays as in a path: `zones/us-central1-a`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Zone(String),
    Region(String),
    Global,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zone(zone) => write!(f, "zones/{zone}"),
            Self::Region(region) => write!(f, "regions/{region}"),
            Self::Global => f.write_str("global"),
        }
    }
}

pub(super) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Disk {
    /// The volume handle.
    pub path: String,
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    /// Its zone, or the two of a regional disk.
    pub zones: Vec<String>,
    pub shape: Shape,
    pub status: DiskStatus,
    pub description: Option<String>,
    pub labels: Labels,
    pub resource_tags: Labels,
    pub kms_key: Option<String>,
    pub confidential: bool,
    pub storage_pool: Option<String>,
    /// The paths of the instances that have it attached.
    pub users: Vec<String>,
    pub boot: bool,
    pub created_at: Timestamp,
    /// When its IOPS or throughput last changed.
    pub tuned_at: Option<Timestamp>,
    /// `None` for a disk that began blank.
    pub source: Option<Source>,
}

/// What a disk was made from. It may be gone since.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Source {
    pub kind: SourceKind,
    pub path: String,
    pub id: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Snapshot,
    Image,
    Disk,
}

impl SourceKind {
    /// The disk's field that names such a source.
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Snapshot => "sourceSnapshot",
            Self::Image => "sourceImage",
            Self::Disk => "sourceDisk",
        }
    }
}

/// A snapshot or an image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    /// The snapshot handle.
    pub path: String,
    pub id: u64,
    pub name: String,
    pub is_image: bool,
    pub status: SnapshotStatus,
    pub source_disk: String,
    pub source_disk_id: u64,
    pub size_gib: u64,
    pub description: Option<String>,
    pub labels: Labels,
    pub resource_tags: Labels,
    pub storage_location: String,
    pub family: Option<String>,
    pub created_at: Timestamp,
}

/// The API shows an image as `PENDING` in the first two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SnapshotStatus {
    Creating,
    Uploading,
    Ready,
    Failed,
    Deleting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Shape {
    pub disk_type: &'static str,
    pub size_gib: u64,
    pub iops: Option<u64>,
    /// MiB a second.
    pub throughput: Option<u64>,
    /// Only a Hyperdisk has one.
    pub access_mode: Option<AccessMode>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DiskStatus {
    Creating,
    Ready,
    Deleting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AccessMode {
    ReadWriteSingle,
    ReadWriteMany,
    ReadOnlyMany,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Mode {
    #[default]
    ReadWrite,
    ReadOnly,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Attachment {
    /// The disk's path.
    pub disk: String,
    pub device_name: String,
    pub mode: Mode,
    /// Its slot. The boot disk has 0.
    pub index: usize,
    pub auto_delete: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum InstanceStatus {
    Running,
    Stopping,
    /// Stopped. It still exists, and keeps its disks.
    Terminated,
    Suspended,
    Repairing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Instance {
    /// The CSI node ID.
    pub path: String,
    /// A Node's `spec.providerID`.
    pub provider_id: String,
    pub id: u64,
    pub name: String,
    pub zone: String,
    pub machine_type: String,
    pub status: InstanceStatus,
    pub labels: Labels,
    /// The boot disk included, oldest first.
    pub disks: Vec<Attachment>,
    pub created_at: Timestamp,
}

impl Instance {
    /// The labels that its Node would have.
    pub fn node_labels(&self) -> Labels {
        let labels = [
            ("topology.gke.io/zone", self.zone.as_str()),
            ("topology.kubernetes.io/zone", &self.zone),
            ("topology.kubernetes.io/region", region_of(&self.zone)),
            ("node.kubernetes.io/instance-type", &self.machine_type),
        ];
        labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Operation {
    pub path: String,
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    /// The action that began it, such as `instances.detachDisk`.
    pub action: &'static str,
    /// The path of the disk or snapshot, or of the instance for an attach or a detach.
    pub target: String,
    pub target_id: u64,
    pub request_id: Option<String>,
    pub status: OperationStatus,
    pub error: Option<Error>,
    pub inserted_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Operation {
    pub fn is_done(&self) -> bool {
        self.status == OperationStatus::Done
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OperationStatus {
    Pending,
    Running,
    Done,
}
