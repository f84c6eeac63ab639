//! One project of one cloud.

mod attach;
mod clouds;
mod create;
mod delete;
mod disks;
mod inventory;
mod operations;
mod ownership;
mod power;
mod resize;
mod retag;
mod snapshots;
mod stuck;

use std::sync::Arc;

use async_trait::async_trait;
use hawser_provider::{
    Account, AccountId, Attacher, Call, Created, Disk, DiskId, DiskName, DiskSpec, Error, Inventory,
    Operation, OperationState, Reading, Reply, Resizer, Segment, Snapshotter, Tagger,
};

use self::delete::Holders;
pub(crate) use self::{clouds::Clouds, ownership::key_for_label};
use crate::{api::Client, ids::Uuid};

const VENDOR_CLUSTER: &str = "cinder.csi.openstack.org/cluster";
const CLUSTER_ID: &str = "hawser.dev/cluster-id";

pub(crate) struct Project {
    id: AccountId,
    /// Of its `[Global]` section.
    name: String,
    clouds: Arc<Clouds>,
    api: Arc<Client>,
    holders: Holders,
}

impl Project {
    /// The unnamed one need not be configured, since it also reads the machines of the others.
    pub(crate) fn new(clouds: &Arc<Clouds>, name: &str) -> Result<Self, Error> {
        if !name.is_empty() {
            clouds.config().cloud(name)?;
        }
        Ok(Self {
            id: AccountId::new(format!("openstack/{name}")),
            name: name.into(),
            clouds: Arc::clone(clouds),
            api: clouds.client(name),
            holders: Holders::default(),
        })
    }

    /// `None` where the cloud config says that the cloud has no microversions.
    fn microversion(&self, version: &'static str) -> Option<&'static str> {
        (!self.clouds.config().storage.ignore_microversions).then_some(version)
    }
}

#[async_trait]
impl Account for Project {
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

    async fn find(&self, call: Call<'_>, name: &DiskName, _hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        Ok(self.volumes_named(call, name.as_str()).await?.iter().map(|volume| self.disk(volume)).collect())
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        Ok(self.read_disks(call, ids).await)
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        self.delete_volume(call, Uuid::volume(disk.as_str())?).await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        Ok(self.follow(call, operations).await)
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

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}
