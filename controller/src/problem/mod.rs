//! Every reason why work waits or fails, with what an operator should do about it.

mod handling;

use std::time::Duration;

use hawser_provider::{Device, DiskId, Error, ErrorClass, MachineId, Power, Ration, Size, SnapshotId};

pub(crate) use self::handling::{GrpcCode, Retry, Severity};
use crate::{
    kube_api::ApiError,
    objects::{Key, SourceKey},
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{}. {}", cause(.0), advice(.0).trim_end_matches('.'))]
    Cloud(#[from] Error),
    #[error("the cloud took the change and then gave up: {}. Hawser retries", .0.cause.trim_end_matches('.'))]
    GaveUp(Error),
    #[error("the Kubernetes API failed: {}. {}", .0, api_advice(.0))]
    Api(#[from] ApiError),
    #[error("the watch on the Kubernetes API is behind. Hawser retries; check the API server if this lasts")]
    WatchBehind,
    #[error("Secret {secret} cannot be read: {cause}. Hawser goes on once it can be")]
    SecretUnreadable { secret: String, cause: String, is_missing: bool },
    #[error("{0}. Correct the object")]
    Malformed(String),
    #[error("Hawser does not support {0}")]
    Unsupported(String),
    #[error("annotation {key} has format {version}, which this release cannot read. Upgrade Hawser")]
    NewerRecord { key: String, version: u32 },
    #[error("internal error: {0}. Other volumes are not affected; please report this")]
    Bug(String),
    #[error("the same step keeps being needed. Check for an admission webhook that undoes Hawser's writes")]
    NoProgress,

    #[error(
        "{0} cannot be listed. Check that the cluster has that API, and that the controller's RBAC rules allow it"
    )]
    Unlisted(&'static str),
    #[error("{kind} {class:?} does not exist. Create it, or use another")]
    NoClass { kind: ClassKind, class: String },
    #[error("{kind} {class:?} cannot serve this {user}: {cause}. Correct the class or the {user}", user = kind.user())]
    BadClass { kind: ClassKind, class: String, cause: String },
    #[error(
        "{of} cannot be copied: {cause}. Mend that, or make the claim again with another size, mode or source"
    )]
    BadSource { of: SourceKey, cause: String },
    #[error("no node has registered the driver's topology. Check that its node plugin is running")]
    NoTopology,
    #[error("node {0} is outside the allowedTopologies of the StorageClass. Use a class that covers it")]
    NodeNotAllowed(String),
    #[error("selected node {0} or its CSINode is gone, so the claim goes back to the scheduler")]
    SelectedNodeGone(String),
    #[error("{}. Nothing was created, and the claim goes back to the scheduler{}", cause(.0), own_advice(.0))]
    HandedBack(Error),

    #[error("volume {0} does not exist. Hawser goes on if it comes back")]
    NoVolume(String),
    #[error("volume {0} is being deleted, and takes no new attachment")]
    VolumeDeleting(String),
    #[error(
        "node {0} has not registered the driver. Check that the node exists and that its node plugin is running"
    )]
    NodeUnregistered(String),
    #[error("disk {0} does not exist in the cloud. Restore it from a backup, or delete the claim")]
    DiskGone(DiskId),
    #[error(
        "disk {0} has failed or is being deleted in the cloud. Restore it from a backup, or delete the claim"
    )]
    DiskUnusable(DiskId),
    #[error("machine {0} does not exist in the cloud. Delete its Node, so that the pod moves")]
    MachineGone(MachineId),
    #[error(
        "disk {disk} is attached to {machine}, {why}. Hawser leaves it alone: detach it there once nothing uses it"
    )]
    HeldElsewhere { disk: DiskId, machine: MachineId, why: Holder },
    #[error("node {node} ({kind}) is full: it holds {disks} disks. The pod needs another node")]
    NodeFull { node: String, kind: String, disks: usize },
    #[error(
        "device {0}, under which the node knows this volume, belongs to another disk. Restart the pod on another node"
    )]
    DeviceInUse(Device),
    #[error("disk {disk} is attached as {actual}, not as {published}. Restart the pod on another node")]
    WrongDevice { disk: DiskId, actual: Device, published: Device },
    #[error("something other than Hawser is detaching disk {0}. Hawser attaches it again once it is free")]
    BeingDetached(DiskId),
    #[error(
        "the attach of disk {disk} was stuck for {after:?} and has been undone. Hawser retries under another device name"
    )]
    AttachStuck { disk: DiskId, after: Duration },
    #[error("the cloud accepted the attach of disk {0} but did not make it. Hawser retries")]
    AttachLost(DiskId),
    #[error(
        "machine {machine} lists disk {disk}, but its attach has failed or is stuck. Restart the pod, so that it is attached afresh"
    )]
    AttachFailed { disk: DiskId, machine: MachineId },
    #[error(
        "machine {machine} has not let go of disk {disk}. Hawser never forces a detach: unmount the disk there, or stop the machine"
    )]
    DetachStuck { disk: DiskId, machine: MachineId },
    #[error(
        "node {node} still reports the volume in use and its machine is {power}, so the forced detach is held. Power the machine off, or once nothing there writes, annotate the VolumeAttachment hawser.dev/unmapped=true"
    )]
    DetachHeld { node: String, power: Power },
    #[error(
        "fencing would not cover {0}, which the taint would release too. Power the machine off, and taint the node yourself"
    )]
    Unfenceable(String),
    #[error(
        "{0} of {1} nodes are not ready, which points to the network or the control plane, so none is fenced. Mend that, or taint the dead ones yourself"
    )]
    MostNodesDown(usize, usize),
    #[error("{0}, and that has lasted minutes. Look for a failing detach, or a pod that tolerates the taint")]
    FailoverStalled(String),
    #[error("disk {disk} is also named by volume {volume}. Set one of the two to Retain and delete it")]
    DiskShared { disk: DiskId, volume: String },
    #[error(
        "{size} is not possible: {}. Lower the request to any size above the present one, or mend the cause",
        cause(error)
    )]
    Infeasible { size: Size, error: Error },

    #[error(
        "snapshot {0} does not exist in the cloud, or is being deleted. Check its handle, account and region"
    )]
    SnapshotGone(SnapshotId),
    #[error("snapshot {snapshot} has failed: {cause}. Delete the VolumeSnapshot, and take another")]
    SnapshotFailed { snapshot: SnapshotId, cause: String },
    #[error(
        "snapshot {snapshot} is also named by content {content}. Set one of the two to Retain and delete it"
    )]
    SnapshotShared { snapshot: SnapshotId, content: String },

    #[error("{0} is not ready to be copied")]
    SourceNotReady(SourceKey),
    #[error("the cloud is still taking it")]
    Cutting,
    #[error("the cloud is still copying it")]
    Copying,
    #[error("the cloud takes {} of one disk in {:?}, and that many have just been asked for", .0.count, .0.period)]
    Rationed(Ration),
    #[error("claim {0} is still being restored from it")]
    Restoring(Key),
    #[error("its VolumeSnapshot is gone or being deleted, or has yet to show")]
    Unowned,
    #[error("it has to be detached from node {0} first")]
    StillAttached(String),
    #[error("node {0} has no free slot, but its disks are changing")]
    NodeCrowded(String),
    #[error("the cloud is still {0}")]
    InProgress(&'static str),
    #[error("an earlier request may still take effect, and the cloud's reads must catch up first")]
    Confirming,
    #[error("Hawser is handing this driver to another controller, which will make the disk")]
    HandingOver,
    #[error("machine {machine} is {power}, and a node that is only out of reach may still write")]
    MachineAlive { machine: MachineId, power: Power },
    #[error("the node may yet come back, so it is not fenced before --failover-fence-after has passed")]
    NotYetFenced,
    #[error("as many nodes as --failover-max-nodes allows are still losing their volumes: {0}")]
    FailoverCapped(String),
    #[error("attachment {0} has yet to leave the node")]
    Evacuating(String),
    #[error("a populator has to fill this claim from its {0}")]
    Populator(String),

    #[error("the scheduler has not selected a node")]
    Unscheduled,
    #[error("the source has yet to get its finalizer")]
    Unprotected,

    #[error("the disk is being attached")]
    Attaching,
    #[error("the object has changed")]
    Outdated,
    #[error("this replica is not leading")]
    NotLeading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ClassKind {
    #[error("StorageClass")]
    Storage,
    #[error("VolumeAttributesClass")]
    Attributes,
    #[error("VolumeSnapshotClass")]
    Snapshot,
}

impl ClassKind {
    pub(crate) fn missing(self, class: &str) -> Problem {
        Problem::NoClass { kind: self, class: class.into() }
    }

    pub(crate) fn refusal(self, class: &str, cause: String) -> Problem {
        Problem::BadClass { kind: self, class: class.into(), cause }
    }

    fn user(self) -> &'static str {
        if self == Self::Snapshot { "snapshot" } else { "claim" }
    }
}

/// Why a machine keeps a disk that is wanted elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Holder {
    #[error("a machine outside this cluster")]
    Outsider,
    #[error("the machine of node {0}, which may be using it")]
    Node(String),
    #[error("the former machine of this node")]
    Predecessor,
}

/// For a provider that has no rules for attaching.
pub(crate) fn attaches_nothing() -> Error {
    Error::invalid("this driver attaches nothing")
}

pub(crate) fn takes_no_snapshots() -> Error {
    Error::invalid("this driver takes no snapshots")
}

fn cause(error: &Error) -> String {
    let headline = match error.class {
        ErrorClass::Throttled => "throttled",
        ErrorClass::Denied => "denied",
        ErrorClass::NotFound => "not found",
        ErrorClass::Invalid => "refused",
        ErrorClass::OutOfCapacity => "the zone is out of capacity",
        ErrorClass::OverQuota => "over the account's quota",
        ErrorClass::MachineFull => "the machine takes no more disks",
        ErrorClass::WrongMachine => "the machine cannot take this disk",
        ErrorClass::DeviceTaken => "the device name is taken",
        ErrorClass::Conflict => "not possible yet",
        ErrorClass::Unavailable => "the cloud failed",
    };
    format!("{headline}: {}", error.cause.trim_end_matches('.'))
}

fn advice(error: &Error) -> &str {
    error.advice.as_deref().unwrap_or(match error.class {
        ErrorClass::Throttled => "Hawser slows down and retries",
        ErrorClass::Denied => "Check the controller's cloud credentials and permissions",
        ErrorClass::NotFound => "Check that it exists in this account and region",
        ErrorClass::Invalid => "Correct the request",
        ErrorClass::OutOfCapacity => "Hawser retries, in another zone if it may",
        ErrorClass::WrongMachine => "Run the pod on another type of machine, or use another type of disk",
        ErrorClass::OverQuota => "Raise the quota, or free some of it",
        ErrorClass::MachineFull | ErrorClass::DeviceTaken | ErrorClass::Conflict => "Hawser retries",
        ErrorClass::Unavailable => "Hawser retries; check the cloud and the network if this lasts",
    })
}

fn own_advice(error: &Error) -> String {
    error.advice.as_ref().map(|advice| format!(". {advice}")).unwrap_or_default()
}

fn api_advice(error: &ApiError) -> &'static str {
    match error.code {
        Some(401 | 403) => "Check the controller's RBAC rules",
        _ => "Hawser retries",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_failure_gives_its_kind_its_cause_and_what_to_do() {
        let error = Error::new(ErrorClass::OverQuota, "50 TiB reached.");
        assert_eq!(
            Problem::Cloud(error.clone()).to_string(),
            "over the account's quota: 50 TiB reached. Raise the quota, or free some of it"
        );
        assert!(Problem::Cloud(error.advise("Ask for more")).to_string().ends_with("reached. Ask for more"));
    }
}
