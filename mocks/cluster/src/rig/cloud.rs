//! What a rig needs from a simulated cloud.

use std::path::Path;

use anyhow::{Result, bail};
use hawser_mock_cloud::faults::{Effect, FaultHandle};

use crate::Machine;

/// What a VolumeAttachment stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The cloud puts the disk on the machine.
    Attached,
    /// The node may map the disk itself.
    Admitted,
    /// There is none.
    Mounted,
}

/// A simulated cloud that is being served on loopback. Machines go by the ID that their node plugin reports.
pub trait Cloud {
    /// The value of `--provider`.
    const PROVIDER: &str;
    /// What the simulator stands in for.
    const NAME: &str;
    const DRIVER: &str;
    /// The cloud's example of a StorageClass, which is named `standard`.
    const STORAGE_CLASS: &str;
    /// And of a VolumeSnapshotClass.
    const SNAPSHOT_CLASS: &str;
    /// Where under [`url`](Self::url) the simulator lists its disks.
    const DISKS_PATH: &str;
    const REACH: Reach = Reach::Attached;
    /// Whether a disk is within reach of only one zone.
    const HAS_ZONES: bool = true;

    /// The simulator's name for such a request. Several changes may share one.
    fn action(change: Change) -> &'static str;

    fn url(&self) -> String;

    /// The variables that lead Hawser to this cloud and to no other. The files that they name are put in `dir`.
    fn environment(&self, dir: &Path) -> Result<Vec<(&'static str, String)>>;

    fn zones(&self) -> Vec<String>;

    /// Starts a machine, and returns what its kubelet would register.
    fn add_machine(&self, node: &str, zone: &str) -> Result<Machine>;

    fn destroy_machine(&self, _machine: &str) -> Result<()> {
        bail!("{} has no machines", Self::NAME)
    }

    /// Makes a disk that Kubernetes knows nothing of, and returns its ID.
    fn add_disk(&self, name: &str, zone: &str, size_gib: u32) -> Result<String>;

    /// Every disk but the machines' own, as it truly is.
    fn disks(&self) -> Vec<Disk>;

    /// Every snapshot, as it truly is.
    fn snapshots(&self) -> Vec<Snapshot>;

    /// Takes a disk off a machine at once, as someone at the cloud's console might.
    fn detach(&self, _disk: &str, _machine: &str) -> Result<()> {
        bail!("{} attaches nothing", Self::NAME)
    }

    /// Limits the total size of the example class's disks.
    fn set_quota(&self, _gib: Option<u64>) -> Result<()> {
        bail!("{} has no quota", Self::NAME)
    }

    /// Leaves a zone with no room for the example class's disks.
    fn exhaust(&self, _zone: &str) -> Result<()> {
        bail!("{} has no zone that fills up", Self::NAME)
    }

    /// Makes such requests go wrong: the next `times` of them, or all until the fault is removed.
    fn inject(&self, change: Change, effect: Effect, times: Option<usize>) -> Result<FaultHandle>;

    /// How many such requests have arrived, whatever came of them.
    fn requests(&self, change: Change) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    Attach,
    Resize,
    Detach,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    /// As a CSI volume's handle has it.
    pub id: String,
    /// The name of the claim that it was made for.
    pub claim: Option<String>,
    pub zone: String,
    pub size_gib: u32,
    pub iops: Option<u64>,
    /// The handle of the snapshot or disk that it was made from.
    pub origin: Option<String>,
    /// In the cloud's own words.
    pub state: String,
    /// Only those that are complete.
    pub attachments: Vec<Attachment>,
}

impl Disk {
    /// Its ID without the path that some clouds put first.
    pub fn name(&self) -> &str {
        last_segment(&self.id)
    }
}

pub fn last_segment(id: &str) -> &str {
    id.rsplit_once('/').map_or(id, |(_, name)| name)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub machine: String,
    pub device: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// As a VolumeSnapshotContent's handle has it.
    pub id: String,
    /// The one that the controller gave it.
    pub name: String,
    pub is_ready: bool,
    pub is_being_deleted: bool,
}
