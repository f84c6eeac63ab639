//! What the cloud reports.

use crate::{Device, DiskId, Error, MachineId, Segment, Size};

/// A bulk read's answer for one ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence<T> {
    Present(T),
    /// A complete answer from the cloud did not have it. A failed or partial read never yields this.
    Absent,
    Unknown(Error),
}

impl<T> Presence<T> {
    pub fn known(self) -> Result<Option<T>, Error> {
        match self {
            Self::Present(found) => Ok(Some(found)),
            Self::Absent => Ok(None),
            Self::Unknown(error) => Err(error),
        }
    }
}

/// The reverse of [`Presence::known`], so `Ok(None)` must be the cloud's word that there is no such thing.
impl<T> From<Result<Option<T>, Error>> for Presence<T> {
    fn from(read: Result<Option<T>, Error>) -> Self {
        read.map_or_else(Self::Unknown, |found| found.map_or(Self::Absent, Self::Present))
    }
}

/// The answer to a bulk read: one entry for each ID asked, in the same order. An error leaves all unknown.
pub type Reading<T> = Result<Vec<Presence<T>>, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub id: DiskId,
    pub size: Size,
    pub state: DiskState,
    /// The places from which it can be attached. Empty means anywhere.
    pub reachable_from: Vec<Segment>,
    pub attachments: Vec<Attachment>,
}

impl Disk {
    pub fn attachment_to(&self, machine: &MachineId) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.machine == *machine)
    }
}

/// A disk that the cloud still lists as deleted is [`Presence::Absent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskState {
    Creating,
    Usable,
    Failed,
    Deleting,
}

/// A disk on a machine. One that the cloud still lists as detached is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub disk: DiskId,
    pub machine: MachineId,
    pub device: Option<Device>,
    pub state: AttachmentState,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachmentState {
    Attaching,
    Attached,
    Detaching,
    /// The machine lists the disk, but the attach did not work and will not. A detach withdraws the entry.
    Failed,
}

/// A machine that the cloud still lists as terminated is [`Presence::Absent`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub id: MachineId,
    /// An ID that is never reused, on clouds where [`Machine::id`] can be.
    pub uid: Option<String>,
    /// The machine type, for messages.
    pub kind: String,
    /// How many disks it can hold now, those in [`Machine::attachments`] included: the type's limit less
    /// what other devices take. `None` only where the cloud has no limit, never for one that is unknown.
    pub slots: Option<u32>,
    /// Every disk that takes a slot or a device name, whoever attached it.
    pub attachments: Vec<Attachment>,
}

/// Whether a machine can write to its disks, now or after it wakes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Running,
    /// Stopped, with its memory lost. It mounts nothing until it has booted again.
    Off,
    /// Hibernated, suspended or paused. It would wake with its file systems mounted.
    Asleep,
    /// Starting, stopping, moving, or in a state that says neither.
    Uncertain,
}

impl std::fmt::Display for Power {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Off => "powered off",
            Self::Asleep => "suspended or hibernated",
            Self::Uncertain => "not known to be off",
        })
    }
}
