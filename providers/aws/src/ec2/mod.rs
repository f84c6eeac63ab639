//! The account: everything that asks EC2.

mod actions;
mod attach;
mod cards;
mod clone;
mod create;
mod errors;
mod fast_restore;
mod initialization;
mod instance_types;
mod instances;
mod inventory;
mod lock;
mod modifications;
mod modify;
mod power;
mod read;
mod request;
mod resize;
mod snapshots;
mod tagging;
mod task;
mod volumes;

use async_trait::async_trait;
use aws_sdk_ec2::{
    Client,
    config::{Builder, StalledStreamProtectionConfig, retry::RetryConfig, timeout::TimeoutConfig},
};
use hawser_provider::{
    Account, AccountId, Attacher, Call, Change, Created, Disk, DiskId, DiskName, DiskSpec, Error, Inventory,
    Machine, MachineId, Modification, Modifier, Operation, OperationState, Origin, Power, Reading, Reply,
    Resizer, Segment, Size, Snapshot, SnapshotId, SnapshotSpec, Snapshotter, TagChanges, Tagger, Volume,
    VolumeMode,
};

use self::{cards::Cards, instance_types::InstanceTypes};
pub(crate) use self::{
    errors::{KMS_ADVICE, SNAPSHOT_INTERVAL},
    modifications::Growth,
    read::MOST_FILTER_VALUES,
    task::Task,
};
use crate::{
    ConfigError, Options, placement,
    plan::{Blueprint, SnapshotPlan},
    transport::{self, Guarded, Peer},
};

#[derive(Debug)]
pub(crate) struct Ec2 {
    id: AccountId,
    client: Client,
    options: Options,
    instance_types: InstanceTypes,
    cards: Cards,
}

impl Ec2 {
    pub(crate) fn new(config: Builder, options: Options) -> Result<Self, ConfigError> {
        let http = config.clone().build().http_client().unwrap_or_else(transport::default_client);
        // Retries and deadlines are the controller's. The SDK's would hide throttling and stock-outs.
        let config = config
            .behavior_version_latest()
            .http_client(Guarded::new(http, Peer::Ec2))
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        let region = config.region().ok_or(ConfigError::NoRegion)?.to_string();
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(ConfigError::BadRegion(region));
        }
        Ok(Self {
            id: AccountId::new(format!("aws/{region}")),
            client: Client::from_conf(config),
            options,
            instance_types: InstanceTypes::default(),
            cards: Cards::default(),
        })
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }
}

#[async_trait]
impl Account for Ec2 {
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
        let blueprint = Blueprint::new(spec, &self.options)?;
        let token = create::client_token(&spec.name, attempt);
        let place = placement::read(placement)?;
        let snapshot = match &spec.origin {
            Some(Origin::Disk { id, .. }) => {
                return clone::copy(&self.client, call, id, blueprint, place, token).await;
            }
            Some(Origin::Snapshot { id, .. }) => Some(id),
            None => None,
        };
        create::create(&self.client, call, snapshot, blueprint, place, token).await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, _hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        volumes::find(&self.client, call, name).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        volumes::disks(&self.client, call, ids).await
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        volumes::delete(&self.client, call, disk).await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        task::poll(&self.client, call, operations).await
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
impl Attacher for Ec2 {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        instances::machines(self, call, ids).await
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        power::read(&self.client, call, ids).await
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        match changes {
            [Change::Attach { disk, device: Some(device), .. }] => {
                attach::attach(self, call, machine, disk, device).await
            }
            [Change::Attach { disk, device: None, .. }] => {
                Err(Error::invalid(format!("EC2 needs a device name to attach {disk}")))
            }
            [Change::Detach { disk }] => attach::detach(self, call, machine, disk).await,
            _ => Err(Error::invalid(format!("EC2 takes one change in a request, not {}", changes.len()))),
        }
    }
}

#[async_trait]
impl Resizer for Ec2 {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        resize::resize(&self.client, call, disk, size).await
    }

    fn needs_node(&self, volume: &Volume) -> bool {
        volume.mode == VolumeMode::Filesystem
    }
}

#[async_trait]
impl Modifier for Ec2 {
    async fn modify(&self, call: Call<'_>, disk: &DiskId, wanted: &Modification) -> Result<Reply, Error> {
        modify::modify(&self.client, call, disk, wanted).await
    }
}

#[async_trait]
impl Tagger for Ec2 {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        tagging::retag(&self.client, call, disk, changes).await
    }
}

#[async_trait]
impl Snapshotter for Ec2 {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        snapshots::take(&self.client, call, &spec.disk, SnapshotPlan::new(spec, &self.options)?).await
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        snapshots::find(&self.client, call, spec).await
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        snapshots::read(&self.client, call, ids).await
    }

    async fn advance_snapshot(
        &self,
        call: Call<'_>,
        spec: &SnapshotSpec,
        snapshot: &Snapshot,
    ) -> Result<Reply, Error> {
        let plan = SnapshotPlan::new(spec, &self.options)?;
        let mut reply = Reply::AlreadySo;
        if !plan.fast_restore_zones.is_empty() {
            fast_restore::enable(&self.client, call, &snapshot.id, plan.fast_restore_zones).await?;
            reply = Reply::Accepted;
        }
        // Last, so that a snapshot which never becomes ready can still be deleted.
        if let Some(wanted) = plan.lock {
            lock::lock(&self.client, call, &snapshot.id, wanted).await?;
            reply = Reply::Accepted;
        }
        Ok(reply)
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        snapshots::delete(&self.client, call, id).await
    }
}
