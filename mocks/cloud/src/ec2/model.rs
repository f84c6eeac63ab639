//! Volumes, snapshots and instances as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::error::{Error, Result};

pub type Tags = BTreeMap<String, String>;

/// An enum that displays and serializes as EC2 spells it.
macro_rules! states {
    ($name:ident { $($variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $text),+ })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

states!(VolumeState { Creating = "creating", Available = "available", InUse = "in-use", Deleting = "deleting" });
states!(AttachmentState { Attaching = "attaching", Attached = "attached", Detaching = "detaching" });
states!(ModificationState {
    Modifying = "modifying",
    Optimizing = "optimizing",
    Completed = "completed",
    Failed = "failed",
});
states!(SnapshotState { Pending = "pending", Completed = "completed", Error = "error" });
states!(LockState {
    Governance = "governance",
    CoolingOff = "compliance-cooloff",
    Compliance = "compliance",
    Expired = "expired",
});
states!(StopReason { Shutdown = "Client.UserInitiatedShutdown", Hibernate = "Client.UserInitiatedHibernate" });
states!(InstanceState {
    Running = "running",
    Stopping = "stopping",
    Stopped = "stopped",
    ShuttingDown = "shutting-down",
    Terminated = "terminated",
});

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Volume {
    pub id: String,
    pub zone: String,
    pub zone_id: String,
    pub state: VolumeState,
    #[serde(flatten)]
    pub shape: Shape,
    /// The key's ARN. Set exactly when the volume is encrypted.
    pub kms_key: Option<String>,
    pub outpost_arn: Option<String>,
    pub snapshot_id: Option<String>,
    /// The volume that it is a copy of.
    pub source_volume_id: Option<String>,
    pub fast_restored: bool,
    pub initialization_rate: Option<u32>,
    pub created_at: Timestamp,
    pub initialized_at: Timestamp,
    /// Whether it was made as an instance's root disk.
    pub root: bool,
    pub tags: Tags,
    pub attachments: Vec<Attachment>,
    /// Oldest first.
    pub modifications: Vec<Modification>,
}

/// The properties of a volume that `ModifyVolume` can change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Shape {
    pub volume_type: &'static str,
    pub size_gib: u32,
    pub iops: Option<u32>,
    /// In MiB/s.
    pub throughput: Option<u32>,
    pub multi_attach: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Attachment {
    pub volume_id: String,
    pub instance_id: String,
    pub device: String,
    pub state: AttachmentState,
    pub card: u32,
    pub attached_at: Timestamp,
    pub delete_on_termination: bool,
    /// Tells this attachment from an earlier one of the same volume and instance.
    #[serde(skip)]
    pub(super) serial: u64,
    /// Whether it was ever `attached`. One that is `detaching` may not have been.
    #[serde(skip)]
    pub(super) reached_guest: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Modification {
    pub state: ModificationState,
    pub original: Shape,
    pub target: Shape,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Why it failed.
    pub message: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Instance {
    pub id: String,
    pub instance_type: &'static str,
    pub zone: String,
    pub zone_id: String,
    pub state: InstanceState,
    /// Why it left `running`. Nothing else tells a hibernated instance from a stopped one.
    pub stop_reason: Option<StopReason>,
    pub outpost_arn: Option<String>,
    pub launched_at: Timestamp,
    /// The IDs of its network interfaces, the primary one first.
    pub interfaces: Vec<String>,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub id: String,
    pub volume_id: String,
    pub size_gib: u32,
    pub state: SnapshotState,
    /// Why it failed.
    pub message: Option<String>,
    pub description: String,
    pub kms_key: Option<String>,
    pub outpost_arn: Option<String>,
    pub started_at: Timestamp,
    pub tags: Tags,
    pub fast_restore_zones: BTreeSet<String>,
    pub lock: Option<Lock>,
    /// It was deleted while pending, which takes effect when it ends.
    pub delete_when_done: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Lock {
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    /// In compliance mode, when the cooling-off ends.
    pub binding_from: Option<Timestamp>,
}

impl Lock {
    pub fn state(&self, now: Timestamp) -> LockState {
        match self.binding_from {
            _ if now >= self.expires_at => LockState::Expired,
            None => LockState::Governance,
            Some(from) if now < from => LockState::CoolingOff,
            Some(_) => LockState::Compliance,
        }
    }
}

impl Volume {
    pub(super) fn check_usable(&self) -> Result<()> {
        let Self { id, state, .. } = self;
        match state {
            VolumeState::Available | VolumeState::InUse => Ok(()),
            _ => Err(Error::incorrect_state(format!("Volume '{id}' is in the '{state}' state."))),
        }
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    /// Its attachment to an instance, in whatever state.
    pub fn attachment(&self, instance_id: &str) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.instance_id == instance_id)
    }

    /// Whether an attachment to the instance has reached `attached`.
    pub fn is_attached_to(&self, instance_id: &str) -> bool {
        self.attachment(instance_id).is_some_and(|attachment| attachment.state == AttachmentState::Attached)
    }
}
