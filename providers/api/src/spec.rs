//! What the cluster wants.

use std::{collections::BTreeMap, fmt};

use crate::{DiskId, DiskName, Size, SnapshotId};

/// Free-form settings: class parameters, volume attributes, or what an attach publishes.
pub type Properties = BTreeMap<String, String>;

/// A place, as the node labels that describe it, such as one zone.
pub type Segment = BTreeMap<String, String>;

/// The node label for a zone that no driver owns.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// What [`ZONE_LABEL`] replaced. Older nodes and volumes have only this one.
pub const BETA_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VolumeMode {
    #[default]
    Filesystem,
    Block,
}

/// A Kubernetes access mode. It prints under its Kubernetes name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    ReadWriteOncePod,
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
}

impl Access {
    /// Whether several machines may hold the disk at once.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::ReadOnlyMany | Self::ReadWriteMany)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimName {
    pub namespace: String,
    pub name: String,
}

/// A disk to be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskSpec {
    /// Also the name of the PersistentVolume.
    pub name: DiskName,
    pub claim: ClaimName,
    /// Goes on the disk, so that it can be traced to this cluster.
    pub cluster_id: String,
    /// As requested. The provider rounds it up.
    pub size: Size,
    pub mode: VolumeMode,
    /// Never empty.
    pub access: Vec<Access>,
    /// The class's choice, else the driver's default. `None` in block mode.
    pub fs_type: Option<String>,
    /// The class's parameters, less those under `csi.storage.k8s.io/`.
    pub parameters: Properties,
    /// Those of the claim's VolumeAttributesClass. They win over `parameters`.
    pub mutable_parameters: Properties,
    /// `None` for a blank disk.
    pub origin: Option<Origin>,
}

/// What a new disk is a copy of. It is never larger than [`DiskSpec::size`], as far as the cluster knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Snapshot {
        id: SnapshotId,
        /// `None` where the cluster does not say.
        size: Option<Size>,
    },
    Disk {
        id: DiskId,
        size: Size,
        /// Its volume's node affinity, in the driver's keys or Kubernetes' own. Empty if that says nothing.
        reachable_from: Vec<Segment>,
    },
}

/// What a disk is to become.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Modification {
    /// The name of the PersistentVolume.
    pub name: String,
    pub claim: ClaimName,
    pub cluster_id: String,
    /// The least size, if it is to grow as well. The provider rounds it up.
    pub size: Option<Size>,
    /// Those of the VolumeAttributesClass. What they do not name stays as it is.
    pub mutable_parameters: Properties,
}

/// How a PersistentVolume names its disk, in CSI's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub handle: String,
    pub attributes: Properties,
    pub read_only: bool,
}

/// A disk as its PersistentVolume describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub handle: String,
    pub attributes: Properties,
    pub mode: VolumeMode,
    /// The widest of the volume's access modes.
    pub access: Access,
    pub read_only: bool,
}
