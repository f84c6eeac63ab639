//! What a provider knows without asking its cloud.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    Account, Attachment, Device, Disk, DiskId, DiskSpec, Error, InTree, Machine, MachineId, Operation,
    Properties, RetiredPlugin, Secrets, Segment, Size, SnapshotRules, Source, Volume,
};

/// One kind of cloud disk. No method here does I/O.
pub trait Provider: Send + Sync + 'static {
    fn driver(&self) -> &Driver;

    fn policy(&self) -> &Policy;

    /// The account that a volume's secrets select. The controller keeps the first that it gets under each ID, so
    /// either the ID changes with the credentials or the account follows them.
    fn account(&self, secrets: &Secrets) -> Result<Arc<dyn Account>, Error>;

    /// Checks the whole of `spec` and chooses where the disk goes. What cannot be honoured is an `Invalid` error
    /// that names the key and the allowed values, or `WrongMachine` if another node would do.
    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error>;

    /// A new disk as the vendor's controller would put it in a PersistentVolume.
    fn describe(&self, spec: &DiskSpec, placement: &[Segment], disk: &Disk) -> Result<Description, Error>;

    /// The likely cause when the cloud accepts a create and the disk then fails or vanishes.
    fn explain_lost_disk(&self, spec: &DiskSpec) -> Error;

    /// The disk that a volume names. A handle that cannot be read is an `Invalid` error.
    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error>;

    /// Where a handle can leave out the disk's place: the ID that such a handle to this disk gives. Volumes
    /// under either ID are then taken to name the same disk.
    fn placeless_id(&self, _disk: &DiskId) -> Option<DiskId> {
        None
    }

    /// `None` where volumes are mounted without being attached.
    fn attach_rules(&self) -> Option<&dyn AttachRules>;

    /// `None` where Kubernetes migrates no plugin to this driver.
    fn in_tree(&self) -> Option<&dyn InTree>;

    /// `None` where the cloud has no snapshots.
    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        None
    }

    /// Whether a [`crate::Gatekeeper`] answers VolumeAttachments. Only where there are no [`AttachRules`].
    fn has_gate(&self) -> bool {
        false
    }

    /// Whether the cloud itself keeps two overlapping creates of one attempt from making two disks. If not, the
    /// controller asks again only after [`Account::find`] has found nothing, a read lag later.
    fn create_is_repeatable(&self) -> bool {
        true
    }

    /// For a cloud whose disks take tags.
    fn tag_rules(&self) -> Option<&dyn crate::TagRules> {
        None
    }

    /// Annotations of a claim that bear on its disk. They join [`DiskSpec::parameters`], and tenants write them.
    fn claim_annotations(&self) -> &[&str] {
        &[]
    }

    /// Its volumes and claims get a warning, and are otherwise left alone.
    fn retired_plugin(&self) -> Option<RetiredPlugin> {
        None
    }
}

/// How the provider appears in Kubernetes.
#[derive(Clone, Debug)]
pub struct Driver {
    /// The vendor's CSI driver name.
    pub name: &'static str,
    pub default_fs_type: Option<&'static str>,
    /// Whether a disk is reachable from only some nodes, so that it needs a place.
    pub has_topology: bool,
    /// Whether [`Provider::account`] looks at secrets. If not, the controller reads none.
    pub takes_secrets: bool,
}

/// How the cloud wants to be called.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The most IDs or operations in one bulk read or poll.
    pub read_batch: usize,
    /// The least time between two merged reads of one kind. Polls are twice as far apart.
    pub read_spacing: Duration,
    /// How long reads may trail a change, and how late a request with no reply may still take effect.
    /// Within this time, a read alone proves neither that a disk is absent nor who holds it.
    pub read_lag: Duration,
    /// How long one request may take.
    pub request_deadline: Duration,
    /// How long an attach may stay unfinished before it is undone.
    pub attach_deadline: Duration,
    pub machine_updates: MachineUpdates,
    /// A disk names only its holders, and it takes a read of each machine to learn the device, the mode and
    /// whether the attach worked. The controller then follows each read of attached disks with one of machines.
    pub details_on_machine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineUpdates {
    /// Each attach or detach is a request of its own, and they may overlap.
    Parallel,
    /// A machine takes `at_once` updates at a time, each until its operation ends. Changes that arrive within
    /// `gather`, or while it is busy, share the next update, up to `batch` of them.
    Queued { at_once: usize, batch: usize, gather: Duration },
}

/// Where a new disk may go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Places<'a> {
    /// Best first. With a selected node, the first is that node's.
    pub candidates: &'a [Segment],
    /// All labels of the node that the scheduler selected, if it did.
    pub node_labels: Option<&'a Segment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Where the disk goes, as node labels and whatever else it takes to find it. It is stored on the claim,
    /// where a tenant can edit it. [`Account::create`] gets it only while it matches a fresh plan.
    pub placement: Vec<Segment>,
    /// What was tolerated or adjusted. Each becomes an event.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub source: Source,
    /// The volume's node affinity: any one of these. Empty means anywhere.
    pub reachable_from: Vec<Segment>,
}

/// What the cluster knows about the machine behind a Node.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeIdentity<'a> {
    /// What the node plugin registered. Absent until it has.
    pub node_id: Option<&'a str>,
    /// The Node's `spec.providerID`.
    pub provider_id: Option<&'a str>,
    /// Like `provider_id`, absent when all that is left of a node is the ID that a sidecar recorded.
    pub labels: Option<&'a Segment>,
}

/// The rules for attaching.
pub trait AttachRules: Send + Sync {
    /// An `Invalid` error if the node is not one of this cloud's machines, or of a kind that is not served.
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error>;

    /// The disk that an ID means on this machine, where the ID leaves out the place.
    fn localize(&self, disk: &DiskId, _machine: &MachineId) -> DiskId {
        disk.clone()
    }

    /// [`Machine::slots`], unless the labels of the machine's Node override them.
    fn slots(&self, machine: &Machine, _labels: &Segment) -> Option<u32> {
        machine.slots
    }

    /// Refuses a volume that cannot be attached in its mode.
    fn check(&self, volume: &Volume) -> Result<(), Error>;

    /// The first usable device outside `taken`, or `None` where the cloud chooses. `MachineFull` if there
    /// is none left.
    fn pick_device(&self, disk: &DiskId, taken: &BTreeSet<Device>) -> Result<Option<Device>, Error>;

    /// What else must finish, once the disk is attached, before a pod may use it.
    fn readiness(&self, _volume: &Volume) -> Option<Operation> {
        None
    }

    /// Where reads can show a new size before the machine does: what to poll to learn that the disk has `size`.
    fn growth(&self, _disk: &DiskId, _size: Size) -> Option<Operation> {
        None
    }

    /// What the node plugin needs in order to find the device. It refuses an attachment that the volume cannot
    /// use, such as one in the wrong mode.
    fn publish(&self, volume: &Volume, attachment: &Attachment) -> Result<Properties, Error>;

    /// The device in what [`AttachRules::publish`], or the vendor's controller, returned.
    fn published_device(&self, published: &Properties) -> Option<Device>;
}
