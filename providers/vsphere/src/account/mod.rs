//! A provider's calls, over every configured vCenter.

mod adopt;
mod attach;
mod create;
mod inventory;
mod locate;
mod machines;
mod ownership;
mod paths;
mod placement;
mod read;
mod snapshots;
mod tasks;

use std::sync::Arc;

use async_trait::async_trait;
use hawser_provider::{
    Account, AccountId, Attacher, Call, Created, Disk, DiskId, DiskName, DiskSpec, Error, ErrorClass,
    Inventory, Operation, OperationState, Reading, Reply, Resizer, Segment, Size, Snapshotter, Volume,
    VolumeMode,
};
use hawser_provider_common::{ConfigError, Reloading};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::{
    locate::Located,
    paths::Paths,
    read::Breadth,
    tasks::{Journal, Purpose, Running},
};
use crate::{
    config::Config,
    plan,
    records::VendorRecords,
    vcenter::{VCenter, Xml, methods, volume_manager},
};

pub(crate) struct Cns {
    id: AccountId,
    config: Arc<Reloading<Config>>,
    vcenters: Vec<VCenter>,
    records: Arc<dyn VendorRecords>,
    recorded_cluster_id: OnceCell<String>,
    paths: Paths,
    journal: Mutex<Journal>,
}

impl Cns {
    pub(crate) fn new(
        config: Arc<Reloading<Config>>,
        records: Arc<dyn VendorRecords>,
    ) -> Result<Self, ConfigError> {
        let (first, turnstile) = (config.current(), Arc::default());
        Ok(Self {
            id: AccountId::new("vsphere"),
            vcenters: first
                .servers
                .iter()
                .map(|server| VCenter::new(&config, server, &turnstile))
                .collect::<Result<_, _>>()?,
            paths: Paths::new(Arc::clone(&records)),
            recorded_cluster_id: OnceCell::new(),
            journal: Mutex::default(),
            config,
            records,
        })
    }

    async fn delete_volume(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        let Some(listed) = self.identify(call, disk).await? else { return Ok(Reply::AlreadySo) };
        let deletion =
            |with_disk: bool| volume_manager().id("volumeIds", &listed.id).text("deleteDisk", with_disk);
        let Some(disk) = self.confirm(call, &listed).await? else {
            // The catalogue has outlived the disk. CNS may fail this task, and keep the entry for a while.
            self.start(
                call,
                listed.vcenter,
                &methods::DELETE,
                Purpose::Delete(listed.id.clone()),
                deletion(false),
            )
            .await?;
            self.note_deleted(&listed.id).await;
            return Ok(Reply::Accepted);
        };
        self.require_no_snapshots(call, &disk).await?;
        self.require_listed(call, &disk).await?;
        let purpose = Purpose::Delete(disk.id);
        self.start(call, disk.vcenter, &methods::DELETE, purpose, deletion(true)).await.map(Reply::Pending)
    }

    /// CNS neither deletes nor grows a disk that has snapshots, and says so only obscurely.
    async fn require_no_snapshots(&self, call: Call<'_>, disk: &Located<'_>) -> Result<(), Error> {
        let count = disk.snapshots(call).await?.len();
        if count == 0 {
            return Ok(());
        }
        let cause = format!(
            "disk {} has {count} snapshot(s), and CNS neither deletes nor grows such a disk",
            disk.id
        );
        Err(Error::new(ErrorClass::Conflict, cause).advise("Delete its VolumeSnapshots"))
    }
}

#[async_trait]
impl Account for Cns {
    fn id(&self) -> &AccountId {
        &self.id
    }

    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        _attempt: u32,
    ) -> Result<Created, Error> {
        self.create_volume(call, spec, placement).await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.find_volumes(call, name, hint).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        Ok(self.read(call, ids, Breadth::TheirDatastores).await)
    }

    async fn survey(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        Ok(self.read(call, ids, Breadth::EveryVm).await)
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        // An earlier delete can end between two of this one's reads. The next attempt sees that.
        self.delete_volume(call, disk).await.map_err(|error| match error.class {
            ErrorClass::NotFound => Error { class: ErrorClass::Conflict, ..error },
            _ => error,
        })
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        Ok(self.states(call, operations).await)
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        Some(self)
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        Some(self)
    }

    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

#[async_trait]
impl Resizer for Cns {
    async fn resize(&self, call: Call<'_>, id: &DiskId, size: Size) -> Result<Reply, Error> {
        let (mib, disk) = (plan::mebibytes(size)?, self.require(call, id).await?);
        let purpose = Purpose::Extend(disk.id.clone());
        if let Running::Surely(operation) = self.running(call, disk.vcenter, &purpose).await? {
            return Ok(Reply::Pending(operation));
        }
        // A task may have ended since the first look.
        let disk = self.require(call, id).await?;
        if disk.size >= size {
            return Ok(Reply::AlreadySo);
        }
        if let Some(found) = self.confirm(call, &disk).await? {
            self.require_no_snapshots(call, &found).await?;
        }
        self.require_listed(call, &disk).await?;
        let arguments = volume_manager()
            .nest("extendSpecs", Xml::new().id("volumeId", &disk.id).text("capacityInMb", mib));
        self.start(call, disk.vcenter, &methods::EXTEND, purpose, arguments).await.map(Reply::Pending)
    }

    fn needs_node(&self, volume: &Volume) -> bool {
        volume.mode == VolumeMode::Filesystem
    }
}
