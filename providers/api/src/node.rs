//! What a provider knows of its machines from the inside.

use crate::{Error, MachineId, Properties, Reach, Segment};

/// The key under which the controller publishes an attached disk's size, in bytes. It follows a resize.
pub const PUBLISHED_SIZE: &str = "hawser.dev/size";

/// A volume with this attribute, whatever its value, began as a copy of other data and is never formatted.
pub const COPIED_FROM: &str = "hawser.dev/copied-from";

/// The rules for a node plugin. No method here does I/O or needs credentials.
pub trait NodeRules: Send + Sync + 'static {
    /// The vendor's CSI driver name.
    fn driver(&self) -> &'static str;

    /// The keys of the taints that keep pods off a node until the plugin is registered.
    fn startup_taints(&self) -> &'static [&'static str];

    fn reach(&self) -> Reach<'_> {
        Reach::Attached
    }

    /// Whether the topology to register is what the controller publishes from [`crate::Attacher::places`]. Until
    /// it has, the plugin waits, unless [`NodeRules::enrol`] finds one in the Node's labels.
    fn is_told_its_place(&self) -> bool {
        false
    }

    /// What the vendor's node plugin would register on this node. An `Invalid` error names what the Node lacks.
    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error>;

    /// How to find a volume's disk. `published` is what either controller's attach returned. It is empty at
    /// teardown, where an error only means that the disk cannot be found by its handle alone.
    fn locator(&self, _handle: &str, _published: &Properties) -> Result<Box<dyn Locator>, Error> {
        Err(Error::invalid("this driver attaches no disks"))
    }

    /// What a volume's attributes ask of the node. What cannot be honoured is an `Invalid` error that names it.
    fn layout(&self, _attributes: &Properties) -> Result<Layout, Error> {
        Ok(Layout::default())
    }

    /// Whether a new disk may read as random bytes. If not, a disk that does holds someone's ciphertext.
    fn new_disks_may_be_noise(&self) -> bool {
        false
    }
}

/// A node plugin's own Node object.
#[derive(Clone, Copy, Debug)]
pub struct NodeFacts<'a> {
    pub name: &'a str,
    pub provider_id: Option<&'a str>,
    pub labels: &'a Segment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolment {
    pub node_id: String,
    pub topology: Segment,
    /// As [`crate::AttachRules::machine_id`] gives it. A limit published for another machine is out of date.
    /// `None` where that takes the controller's configuration.
    pub machine: Option<MachineId>,
    /// How many volumes a machine of this type takes, for when the controller has not said. 0 is no limit.
    pub volume_limit: u32,
}

/// Tells one disk from the others on a machine.
pub trait Locator: Send + Sync {
    /// Where the disk is said to appear, relative to `/dev`, best first. These can be stale, so whatever they
    /// lead to is put to [`Locator::recognize`], as is every other disk.
    fn paths(&self) -> Vec<String>;

    fn recognize(&self, hardware: &Hardware) -> Recognition;

    /// What is looked for, to follow "no disk has": `serial vol0123`, or `LUN 3`.
    fn sought(&self) -> String;

    /// Whether recognizing this disk takes [`Hardware::nvme_vendor_data`], which costs a command to the device.
    fn needs_nvme_vendor_data(&self, _hardware: &Hardware) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recognition {
    /// The disk itself says that it is the volume.
    Proven,
    /// It is in the slot that the volume was attached to, which another disk may have had before.
    InSlot,
    /// A disk of its kind shows neither. It is accepted only at one of [`Locator::paths`].
    Anonymous,
    /// It is not the volume. The text follows "it has": `serial vol0456`.
    Other(String),
}

/// What the kernel shows of a whole disk. Paths are under the disk's folder in sysfs, and text is trimmed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    /// The kernel's name, such as `nvme1n1`, `sdc` or `xvdba`.
    pub name: String,
    /// That folder with its links resolved, relative to sysfs. It names each bus on the way to the disk.
    pub bus_path: String,
    /// `device/vendor`.
    pub vendor: Option<String>,
    /// `device/model`.
    pub model: Option<String>,
    /// `device/serial` (NVMe), `serial` (virtio), or the text of `device/vpd_pg80` (SCSI).
    pub serial: Option<String>,
    /// The designators in `device/vpd_pg83` (SCSI): the ASCII ones, and a WWN as `naa.` and lower-case hex.
    pub designators: Vec<String>,
    /// The last part of the SCSI address that `device` links to.
    pub lun: Option<u32>,
    /// `nsid`.
    pub nvme_namespace: Option<u32>,
    /// The vendor's part of NVMe's Identify Namespace data (from byte 384), up to the first NUL.
    pub nvme_vendor_data: Option<String>,
}

/// How a volume lies on its disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Counted from 1. `None` is the whole disk.
    pub partition: Option<u32>,
    /// Takes the place of the volume's own `fsType`.
    pub fs_type: Option<String>,
    /// The vendor's attributes show it to be a clone or a restored snapshot.
    pub is_copy: bool,
    pub format: FormatOptions,
}

/// Choices for a new filesystem. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FormatOptions {
    pub block_size: Option<u64>,
    pub inode_size: Option<u64>,
    pub bytes_per_inode: Option<u64>,
    pub inodes: Option<u64>,
    pub bigalloc: bool,
    pub cluster_size: Option<u64>,
    pub encryption: bool,
}
