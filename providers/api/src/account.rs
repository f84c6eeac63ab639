//! What a provider asks of its cloud.

use async_trait::async_trait;

use crate::{
    AccountId, Call, Concern, Device, Disk, DiskId, DiskName, DiskSpec, Error, Gatekeeper, Inventory,
    Machine, MachineId, Modification, MountKey, Operation, Power, Reading, Segment, Size, Snapshotter,
    Tagger, Volume,
};

/// A cloud, under one set of credentials.
///
/// Each method makes one attempt: it may send several requests, but it never sleeps or repeats one. Every
/// change is safe to ask for again. An `Ok` says only that the cloud took the request; the controller reads
/// the disk back before it reports anything.
#[async_trait]
pub trait Account: Send + Sync + 'static {
    fn id(&self) -> &AccountId;

    /// A copy is [`crate::DiskState::Creating`] until it can be attached and read.
    ///
    /// Asking again with the same `attempt` must not make a second disk, within the terms of
    /// [`crate::Provider::create_is_repeatable`]. Attempts count from 1, and the controller moves to the next only
    /// once it knows that the last one left nothing.
    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        attempt: u32,
    ) -> Result<Created, Error>;

    /// Every disk that was created under `name`, in any place. `hint` is the stored placement, which may be
    /// empty or edited: it can say where to look first, and never which disk is ours.
    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error>;

    /// Takes up to [`crate::Policy::read_batch`] distinct IDs. One that is unknown or malformed must not
    /// spoil the answer for the others.
    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk>;

    /// [`Account::disks`], except that [`Disk::reachable_from`] may be left empty. That is most of a disk's
    /// memory, which counts where thousands are read at once. See [`crate::Trimmer`].
    async fn survey(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        self.disks(call, ids).await
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error>;

    /// One state for each operation, in the same order. An error leaves all unknown.
    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error>;

    /// Present exactly when [`crate::Provider::attach_rules`] is.
    fn attacher(&self) -> Option<&dyn Attacher>;

    fn resizer(&self) -> Option<&dyn Resizer>;

    fn modifier(&self) -> Option<&dyn Modifier> {
        None
    }

    /// Present exactly when [`crate::Provider::snapshot_rules`] is.
    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        None
    }

    /// Present exactly when [`crate::Provider::has_gate`].
    fn gatekeeper(&self) -> Option<&dyn Gatekeeper> {
        None
    }

    /// Present exactly when [`crate::Provider::tag_rules`] is.
    fn tagger(&self) -> Option<&dyn Tagger> {
        None
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }

    /// What only the cloud can say against taking a vendor's volume over, beyond that its disk exists. It only reads.
    async fn concerns(
        &self,
        _call: Call<'_>,
        _disk: &DiskId,
        _volume: &Volume,
    ) -> Result<Vec<Concern>, Error> {
        Ok(Vec::new())
    }

    /// Asked of each new disk. The controller stores it before it writes the volume, and leaves alone a Secret that
    /// already has the name.
    async fn mount_key(
        &self,
        _call: Call<'_>,
        _spec: &DiskSpec,
        _disk: &Disk,
    ) -> Result<Option<MountKey>, Error> {
        Ok(None)
    }
}

#[async_trait]
pub trait Attacher: Send + Sync {
    /// Under the same terms as [`Account::disks`].
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine>;

    /// Where only the cloud knows a machine's topology: what its node plugin is to register, which may be empty.
    /// It is asked with each read for the limits, and published on the Node. Under the terms of [`Account::disks`].
    async fn places(&self, _call: Call<'_>, _ids: &[MachineId]) -> Option<Reading<Segment>> {
        None
    }

    /// Past any cache of the provider's, and under the terms of [`Account::disks`]. A machine that is off or absent
    /// loses its volumes to other nodes, so any doubt is [`Power::Uncertain`].
    async fn power(&self, _call: Call<'_>, _ids: &[MachineId]) -> Reading<Power> {
        Err(Error::invalid("this driver cannot tell whether a machine runs"))
    }

    /// Makes `changes` in one update. There is just one unless [`crate::MachineUpdates`] allows a batch.
    ///
    /// It never forces. An attach of a disk that the cloud says is in use, even by this machine, is a `Conflict`.
    /// A detach of a disk that it says is not attached is left out, and if that leaves nothing the reply is
    /// [`Reply::AlreadySo`]. A disk or machine that it does not know is `NotFound`, which may only mean that it
    /// is new. An error that one change causes has [`crate::Scope::Disk`].
    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error>;
}

#[async_trait]
pub trait Resizer: Send + Sync {
    /// Grows the disk to at least `size`, and never shrinks it. A resize that is already running, whoever
    /// started it, is returned as pending. A size that can never be had is `Invalid`.
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error>;

    /// Whether the node has work to do after the disk has grown.
    fn needs_node(&self, volume: &Volume) -> bool;
}

#[async_trait]
pub trait Modifier: Send + Sync {
    /// Reads the disk, and sends whatever differs from `wanted` as one change, size included. It sends nothing
    /// if any part is `Invalid`. A change that is still running, whoever started it, is returned as pending.
    ///
    /// [`Reply::AlreadySo`] says that the disk is all that `wanted` asks for. It is the controller's proof: it
    /// asks only once reads have caught up with its last change, and again after each change until it hears that.
    /// Where the cloud rations changes or wants the disk detached, the error is a `Conflict` that says so.
    async fn modify(&self, call: Call<'_>, disk: &DiskId, wanted: &Modification) -> Result<Reply, Error>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Attach { disk: DiskId, volume: Volume, device: Option<Device> },
    Detach { disk: DiskId },
}

impl Change {
    pub fn disk(&self) -> &DiskId {
        match self {
            Self::Attach { disk, .. } | Self::Detach { disk } => disk,
        }
    }
}

/// The cloud's answer to a create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Created {
    /// The disk has this ID. It may not be usable, or even readable, yet.
    Disk(DiskId),
    /// Once this is done, [`Account::find`] has the disk.
    Pending(Operation),
    /// This attempt was used before and cannot be again. It may have left a disk.
    AttemptSpent,
}

/// The cloud's answer to any other change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The cloud says that there was nothing to do. Unlike a read, this is not stale.
    AlreadySo,
    /// The change shows in reads of the disk once it is made.
    Accepted,
    Pending(Operation),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OperationState {
    Running,
    /// It has ended well, or the cloud no longer remembers it. If reads then show the disk not as
    /// wanted, the controller asks for the change again, which is how a change of several steps advances.
    Done,
    Failed(Error),
    Unknown(Error),
}
