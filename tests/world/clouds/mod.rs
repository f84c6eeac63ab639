//! What the harness needs of a simulated cloud.

pub(crate) mod arm;
pub(crate) mod azure_files;
pub(crate) mod cinder;
mod ec2;
mod gce;
pub(crate) mod rbd;
pub(crate) mod vsphere;

use hawser_local_cluster::rig::Reach;
use hawser_mock_cloud::calls::Call;
use serde_json::Value;

pub(crate) trait Cloud: Clone + Send + Sync + 'static {
    const DRIVER: &str;
    const ZONE_KEY: &str;
    const ZONES: [&str; 3];
    /// The field of a PersistentVolume that holds an in-tree source, and the key in it that names the disk.
    const IN_TREE_SOURCE: (&str, &str);

    const REACH: Reach = Reach::Attached;
    /// If not, nodes register no topology, and [`Disk::zone`] means nothing.
    const HAS_ZONES: bool = true;
    /// What every StorageClass needs, and every VolumeSnapshotClass.
    const CLASS_PARAMETERS: &[(&str, &str)] = &[];
    const SNAPSHOT_PARAMETERS: &[(&str, &str)] = &[];
    /// The contents of the Secret that every class and volume names, if they need one.
    const SECRET: &[(&str, &str)] = &[];

    /// The attributes that a volume needs if it is written by hand.
    fn static_attributes() -> Value {
        Value::Null
    }

    /// Returns the ID that the node plugin would register.
    fn add_machine(&self, zone: &str) -> String;

    /// The Node's `spec.providerID`.
    fn provider_id(&self, machine: &str) -> Option<String>;

    /// The true state of a disk, by its volume handle or by the name that an in-tree source has for it.
    fn disk(&self, handle: &str) -> Option<Disk>;

    /// Every disk that was made for a claim.
    fn provisioned(&self) -> Vec<Disk>;

    /// Where the node plugin would look for a disk, given a VolumeAttachment's `attachmentMetadata`. It is
    /// `None` only where nothing is attached.
    fn published_device(_handle: &str, _metadata: &Value) -> Option<String> {
        None
    }

    fn log(&self) -> Vec<Call>;

    fn is_change(call: &Call) -> bool;

    fn is_forced(call: &Call) -> bool;
}

/// How a volume's spec names its disk, if that is one of this cloud's.
pub(super) fn handle<C: Cloud>(spec: &Value) -> Option<&str> {
    let (field, key) = C::IN_TREE_SOURCE;
    if spec["csi"]["driver"] == C::DRIVER { &spec["csi"]["volumeHandle"] } else { &spec[field][key] }.as_str()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Disk {
    pub(crate) handle: String,
    pub(crate) zone: String,
    pub(crate) gib: u32,
    pub(crate) stage: Stage,
    pub(crate) holders: Vec<Holder>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Creating,
    Usable,
    Deleting,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    pub(crate) machine: String,
    pub(crate) device: String,
    /// Neither attaching nor detaching.
    pub(crate) attached: bool,
}

impl Disk {
    pub(crate) fn machines(&self) -> Vec<&str> {
        self.holders.iter().map(|holder| holder.machine.as_str()).collect()
    }
}
