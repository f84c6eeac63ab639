//! The true state of disks, snapshots and VMs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::{Error, Result};
use super::sizes;

pub type Tags = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Provisioning {
    Updating,
    Succeeded,
    Failed,
    Deleting,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Disk {
    pub id: String,
    pub name: String,
    pub unique_id: String,
    /// A zone's number.
    pub zone: Option<String>,
    pub shape: Shape,
    pub sector_size: u32,
    pub tags: Tags,
    pub provisioning: Provisioning,
    pub background: Background,
    /// The IDs of the VMs that list it, whatever the state of their entries.
    pub managed_by: Vec<String>,
    pub created_at: Timestamp,
    pub creation_data: Value,
    /// Properties that are stored and shown but have no effect, such as `networkAccessPolicy`.
    pub settings: Map<String, Value>,
}

impl Disk {
    /// The ID of the disk or snapshot that it was copied from.
    pub fn source(&self) -> Option<&str> {
        self.creation_data["sourceResourceId"].as_str()
    }

    pub(super) fn content(&self) -> Content {
        let (size_gib, has_own_rates) = (self.shape.size_gib, self.shape.has_own_rates());
        Content { disk: self.unique_id.clone(), size_gib, sector_size: self.sector_size, has_own_rates }
    }
}

/// The copy of data that goes on after an operation has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Background {
    None,
    Running,
    Done,
    SourceLost,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub id: String,
    pub name: String,
    pub unique_id: String,
    pub location: String,
    pub incremental: bool,
    pub content: Content,
    pub tags: Tags,
    pub provisioning: Provisioning,
    pub background: Background,
    /// Since the simulator's start.
    pub instant_until: Option<Duration>,
    pub created_at: Timestamp,
    pub creation_data: Value,
    pub settings: Map<String, Value>,
}

impl Snapshot {
    /// The ID of the disk that it was taken of, or of the snapshot that it was copied from.
    pub fn source(&self) -> Option<&str> {
        self.creation_data["sourceResourceId"].as_str()
    }

    /// Whether it is a copy from another region.
    pub(super) fn crosses(&self) -> bool {
        self.creation_data["createOption"] == "CopyStart"
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self.background, Background::None | Background::Done)
    }

    pub(super) fn has_instant_access(&self, now: Duration) -> bool {
        self.instant_until.is_some_and(|until| now < until)
    }
}

/// What a copy inherits from the disk that its data came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Content {
    /// That disk's unique ID.
    pub disk: String,
    pub size_gib: u32,
    pub sector_size: u32,
    /// Whether it was an Ultra or Premium v2 disk.
    pub has_own_rates: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Shape {
    pub sku: &'static str,
    pub size_gib: u32,
    /// Only Ultra and Premium v2 disks have rates of their own.
    pub iops: Option<u32>,
    pub mbps: Option<u32>,
    pub max_shares: u32,
}

/// What a VM belongs to, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VmKind {
    #[default]
    Standalone,
    AvailabilitySet(String),
    Flexible(String),
    Uniform {
        scale_set: String,
        instance: u32,
    },
}

impl VmKind {
    pub fn scale_set(&self) -> Option<&str> {
        match self {
            Self::Flexible(scale_set) | Self::Uniform { scale_set, .. } => Some(scale_set),
            Self::Standalone | Self::AvailabilitySet(_) => None,
        }
    }

    pub(super) fn is_uniform(&self) -> bool {
        matches!(self, Self::Uniform { .. })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Vm {
    pub id: String,
    pub resource_group: String,
    pub name: String,
    /// Its computer name, which is what Kubernetes calls the node.
    pub node_name: String,
    pub vm_id: String,
    pub kind: VmKind,
    pub size: &'static str,
    pub location: String,
    /// A zone's number.
    pub zone: Option<String>,
    pub ultra_ssd: bool,
    pub power: Power,
    pub provisioning: Provisioning,
    /// Why the last update failed.
    pub failure: Option<Error>,
    pub data_disks: Vec<DataDisk>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    Starting,
    Running,
    Stopping,
    Stopped,
    Deallocating,
    Deallocated,
    /// Shows as deallocated, with a further status.
    Hibernated,
}

impl Vm {
    /// The node's `spec.providerID`, whose group is in lower case.
    pub fn provider_id(&self) -> String {
        format!("azure://{}", respell_group(&self.id, str::to_lowercase))
    }

    /// The node's zone label: `eastus-1`, or a fault domain for a VM with no zone.
    pub fn zone_label(&self) -> String {
        self.zone.as_ref().map_or_else(|| "0".to_owned(), |zone| format!("{}-{zone}", self.location))
    }

    /// The labels that Azure's cloud provider and disk driver give the node.
    pub fn node_labels(&self) -> BTreeMap<String, String> {
        let disk_zone = if self.zone.is_some() { self.zone_label() } else { String::new() };
        let labels = [
            ("node.kubernetes.io/instance-type", self.size.to_owned()),
            ("topology.kubernetes.io/region", self.location.clone()),
            ("topology.kubernetes.io/zone", self.zone_label()),
            ("topology.disk.csi.azure.com/zone", disk_zone),
        ];
        labels.map(|(name, value)| (name.to_owned(), value)).into()
    }

    pub fn max_data_disks(&self) -> Result<usize> {
        Ok(sizes::find(self.size)?.max_data_disks)
    }

    pub fn data_disk(&self, disk_id: &str) -> Option<&DataDisk> {
        self.data_disks.iter().find(|entry| entry.is(disk_id))
    }
}

/// An entry in a VM's `dataDisks`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct DataDisk {
    pub disk_id: String,
    pub lun: u32,
    pub caching: Caching,
    pub write_accelerator: bool,
    pub delete_with_vm: bool,
    pub state: DataDiskState,
}

impl DataDisk {
    pub(super) fn is(&self, disk_id: &str) -> bool {
        key(&self.disk_id) == key(disk_id)
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.state, DataDiskState::Detaching | DataDiskState::ForceDetaching)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DataDiskState {
    Attaching,
    Attached,
    /// Listed, though the guest does not have it.
    AttachFailed,
    /// Also after a detach has failed.
    Detaching,
    ForceDetaching,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caching {
    None,
    ReadOnly,
    ReadWrite,
}

/// IDs compare without case.
pub(super) fn key(id: &str) -> String {
    id.to_lowercase()
}

pub(super) fn last_segment(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

pub(super) fn respell_group(id: &str, respell: fn(&str) -> String) -> String {
    let segment =
        |(index, segment): (usize, &str)| if index == 4 { respell(segment) } else { segment.into() };
    id.split('/').enumerate().map(segment).collect::<Vec<_>>().join("/")
}
