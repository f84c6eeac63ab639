//! Why a call failed, in the words that kubelet puts in the pod's events.

use std::{io, path::PathBuf};

use hawser_provider::{ErrorClass, Size};

use crate::own_node::UNSTAGE_BUSY;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Invalid(String),

    #[error(
        "no disk on this node has {sought}{}. Check the attachment's events, and that the cloud shows the disk on this \
         machine",
        .misled.as_ref().map(|misled| format!(" ({misled})")).unwrap_or_default()
    )]
    NoDisk { sought: String, misled: Option<String> },

    #[error("{} all have {sought}, so none is used. One may be left over from an earlier attach", .disks.join(" and "))]
    SeveralDisks { sought: String, disks: Vec<String> },

    #[error("{disk} has no partition {partition}")]
    NoPartition { disk: String, partition: u32 },

    #[error(
        "{disk} is {actual} even after a rescan, but the volume is {published}, so it is left untouched. Unless a resize \
         is under way, the kernel still shows an earlier disk: move the pod to another node"
    )]
    WrongSize { disk: String, actual: Size, published: Size },

    #[error("{disk} is still {actual} after a rescan, and has to reach {required} first")]
    NotGrownYet { disk: String, actual: Size, required: Size },

    #[error("{disk} is already in use for another volume or by the host ({holder}), so it is left untouched")]
    Taken { disk: String, holder: String },

    #[error(
        "{} is a mount of {mounted}, which is not this volume. Stop whatever uses that mount, then unmount it",
        .path.display()
    )]
    Occupied { path: PathBuf, mounted: String },

    #[error(
        "the volume is already mounted {how} at {}. Stop its pods on this node to mount it another way",
        .path.display()
    )]
    OtherMode { path: PathBuf, how: String },

    #[error(
        "{device} holds {found}, but the volume asks for {wanted}. It is left untouched; correct the volume's fsType"
    )]
    OtherFilesystem { device: String, found: String, wanted: &'static str },

    #[error("{device} has no filesystem that can be mounted, and is not formatted because {because}")]
    NotFormatted { device: String, because: Refusal },

    #[error(
        "the filesystem on {device} has errors that need a person. Take a snapshot, then run e2fsck on it: {output}"
    )]
    NeedsRepair { device: String, output: String },

    #[error("cannot mount {device} as {fs_type} with options [{options}]: {cause}")]
    Mount { device: String, fs_type: String, options: String, cause: String },

    #[error(
        "the filesystem on {device} is out of order ({cause}). Stop every pod that uses the volume on this node"
    )]
    Broken { device: String, cause: String },

    #[error(
        "{device} is still in use ({holder}), and detaching it could lose writes. Stop that user, or accept the risk by \
         annotating this Node with {UNSTAGE_BUSY}={handle}"
    )]
    Busy { device: String, holder: String, handle: String },

    #[error("{} is unmounted but holds files of its own, which are on the node's disk. Move them away", .0.display())]
    Leftovers(PathBuf),

    #[error("the volume is not mounted at {}", .0.display())]
    NotMounted(PathBuf),

    #[error("{device} cannot grow now: {because}")]
    CannotGrow { device: String, because: String },

    /// A provider's own words, for a failure that may pass.
    #[error("{0}")]
    Backend(String),

    #[error(
        "the volume is not mapped on this node, and only a stage has the key to map it. Delete its pods on this node, so \
         that kubelet stages it again"
    )]
    NotMapped,

    #[error("{device} is still in use ({holder}), and is never unmapped by force")]
    InUse { device: String, holder: String },

    #[error("{fault}. The volume may still be mapped: {because}")]
    LeftMapped { fault: Box<Fault>, because: Box<Fault> },

    #[error("cannot read the share's key from Secret {secret}: {cause}")]
    Key { secret: String, cause: String },

    #[error("cannot reach {server} on port {port}: {cause}. Check the name, and the firewalls on the way")]
    Unreachable { server: String, port: u16, cause: String },

    #[error("{0} does not answer. Check the server, and the network between it and this node")]
    Hung(String),

    #[error(
        "the share has no working mount at {}, and mounting it again failed: {fault}. If it has a node-stage secret, \
         delete its pods on this node, so that kubelet stages it again",
        .path.display()
    )]
    NotStaged { path: PathBuf, fault: Box<Fault> },

    #[error("{command} failed: {output}")]
    Tool { command: String, output: String },

    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: String },

    #[error("the plugin is stopping")]
    Stopping,

    #[error("the plugin hit a bug; its log has the details")]
    Panic,
}

/// Why a disk without a usable filesystem is not given one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it has partitions. Name one in the volume's `partition` attribute")]
    Partitioned,
    #[error("it is a partition. Make its filesystem by hand")]
    Partition,
    #[error("it holds {0}")]
    Signature(String),
    #[error(
        "it has data at byte {0}. Its superblock may be damaged, or an earlier format was cut short. Take a snapshot and \
         repair it, or delete the claim if it never held anything"
    )]
    Data(u64),
    #[error("the volume is read-only. Mount it for writing once, or make it from a snapshot")]
    ReadOnly,
    #[error("it was restored or cloned, so it should have one. Check its source")]
    Copied,
    #[error(
        "it had one when this node last mounted it. The disk may be failing; if it was wiped on purpose, delete {}",
        .0.display()
    )]
    MountedBefore(PathBuf),
    #[error("kubelet has staged it before, so it should have one")]
    StagedBefore,
    #[error("the volume has the mount option directmount. Make its filesystem by hand, or drop the option")]
    Direct,
}

pub(crate) trait Context<T> {
    /// `action` follows "cannot".
    fn or_cannot(self, action: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn or_cannot(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| Fault::Io { action: action(), cause: error.into().to_string() })
    }
}

impl From<hawser_provider::Error> for Fault {
    fn from(error: hawser_provider::Error) -> Self {
        let is_final = error.class == ErrorClass::Invalid && !error.may_have_happened;
        let text = match error.advice {
            Some(advice) => format!("{}. {advice}", error.cause),
            None => error.cause,
        };
        if is_final { Self::Invalid(text) } else { Self::Backend(text) }
    }
}

impl From<Fault> for tonic::Status {
    fn from(fault: Fault) -> Self {
        use tonic::Code;

        let code = match fault {
            Fault::Invalid(_) => Code::InvalidArgument,
            Fault::NoDisk { .. } | Fault::NoPartition { .. } | Fault::NotMounted(_) => Code::NotFound,
            Fault::OtherMode { .. } => Code::AlreadyExists,
            // On an expand, this tells kubelet to let pods start, and to try again after the next stage.
            Fault::CannotGrow { .. }
            | Fault::SeveralDisks { .. }
            | Fault::WrongSize { .. }
            | Fault::Taken { .. }
            | Fault::Occupied { .. }
            | Fault::OtherFilesystem { .. }
            | Fault::NotFormatted { .. }
            | Fault::NeedsRepair { .. }
            | Fault::Busy { .. }
            | Fault::NotMapped
            | Fault::InUse { .. }
            | Fault::NotStaged { .. }
            | Fault::Leftovers(_) => Code::FailedPrecondition,
            Fault::Mount { .. }
            | Fault::Broken { .. }
            | Fault::Tool { .. }
            | Fault::Io { .. }
            | Fault::Key { .. }
            | Fault::Unreachable { .. } => Code::Internal,
            // After these, kubelet assumes that something may be mounted, and cleans up.
            Fault::NotGrownYet { .. }
            | Fault::Backend(_)
            | Fault::LeftMapped { .. }
            | Fault::Hung(_)
            | Fault::Stopping
            | Fault::Panic => Code::Unavailable,
        };
        Self::new(code, fault.to_string())
    }
}
