//! Requests to the Compute API.

mod actions;
mod attach;
mod bulk;
mod create;
mod disks;
mod errors;
mod instances;
mod inventory;
mod lists;
mod operations;
mod request_id;
mod reshape;
mod snapshot_records;
mod snapshots;
mod wire;

use async_trait::async_trait;
use hawser_provider::{
    Account, AccountId, Action, Attacher, Call, Change, Created, Disk, DiskId, DiskName, DiskSpec, Error,
    Inventory, Machine, MachineId, Modification, Modifier, Operation, OperationState, Power, Reading, Reply,
    Resizer, Segment, Size, Snapshotter, TagChanges, Tagger, Trimmer, Volume,
};
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;

pub(crate) use self::errors::KMS_ADVICE;
use self::wire::Wire;
use crate::{ConfigError, Options, credentials::Tokens, ids::Home, labels::Labels, plan::Tuning};

#[derive(Debug)]
pub(crate) struct Compute {
    pub home: Home,
    pub extra_labels: Labels,
    id: AccountId,
    wire: Wire,
}

impl Compute {
    pub(crate) fn new(home: Home, tokens: Tokens, options: Options) -> Result<Self, ConfigError> {
        Ok(Self {
            id: AccountId::new(format!("gce/{}", home.project)),
            home,
            wire: Wire::new(options.endpoint.as_deref(), tokens)?,
            extra_labels: options.extra_labels,
        })
    }

    async fn send<T: DeserializeOwned + Send>(
        &self,
        call: Call<'_>,
        action: &Action,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        let attempt =
            async { self.wire.send(request).await.map_err(|why| errors::from_request(action, &why)) };
        // Boxed, since it would otherwise swell every caller's future.
        call.send(action, Box::pin(attempt)).await
    }
}

#[async_trait]
impl Account for Compute {
    fn id(&self) -> &AccountId {
        &self.id
    }

    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        attempt: u32,
    ) -> Result<Created, Error> {
        self.insert_disk(call, spec, placement, attempt).await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.find_disks(call, name, hint).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        bulk::reading(self.read_disks(call, ids, |disk| disk).await)
    }

    async fn survey(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let trimmer = Trimmer::default();
        bulk::reading(self.read_disks(call, ids, |disk| trimmer.trim(disk)).await)
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        self.delete_disk(call, disk).await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        let states = bulk::unless_all_throttled(self.read_operations(call, operations).await)?;
        Ok(states.into_iter().map(|state| state.unwrap_or_else(OperationState::Unknown)).collect())
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        Some(self)
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        Some(self)
    }

    fn modifier(&self) -> Option<&dyn Modifier> {
        Some(self)
    }

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }

    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        Some(self)
    }
}

#[async_trait]
impl Attacher for Compute {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        bulk::reading(self.read_machines(call, ids).await)
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        bulk::reading(self.read_power(call, ids).await)
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        match changes {
            [] => Ok(Reply::AlreadySo),
            [change] => self.change(call, machine, change).await,
            _ => Err(Error::invalid("Compute Engine attaches or detaches one disk in a request")),
        }
    }
}

#[async_trait]
impl Resizer for Compute {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        self.reshape(call, disk, Some(size), &Tuning::default()).await
    }

    fn needs_node(&self, _volume: &Volume) -> bool {
        true
    }
}

#[async_trait]
impl Modifier for Compute {
    async fn modify(&self, call: Call<'_>, disk: &DiskId, wanted: &Modification) -> Result<Reply, Error> {
        self.reshape(call, disk, wanted.size, &Tuning::read(&wanted.mutable_parameters)?).await
    }
}

#[async_trait]
impl Tagger for Compute {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        self.relabel(call, disk, changes).await
    }
}
