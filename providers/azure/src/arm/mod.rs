//! The account: Azure Resource Manager, under one identity.

mod actions;
mod disk_record;
mod disks;
mod fields;
mod inventory;
mod machines;
mod modify;
mod operations;
mod origin;
mod power;
mod read;
mod retag;
mod sdk;
mod snapshot_record;
mod snapshots;
mod update;
mod vm_record;

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use async_trait::async_trait;
use hawser_provider::{
    Account, AccountId, Attacher, Call, Change, Created, Disk, DiskId, DiskName, DiskSpec, Error, ErrorClass,
    Inventory, Machine, MachineId, Modifier, Operation, OperationState, Power, Presence, Reading, Reply,
    Resizer, Segment, Snapshotter, Tagger, Trimmer,
};
use parking_lot::Mutex;

use self::{disk_record::DiskRecord, sdk::Sdk, vm_record::VmRecord};
use crate::{
    Config, ConfigError,
    manager::{Wire, together},
};

#[derive(Debug)]
pub(crate) struct Arm {
    pub config: Config,
    id: AccountId,
    wire: Arc<Wire>,
    sdk: Sdk,
    /// How many pages each list took when it was last read.
    pages: Mutex<BTreeMap<String, usize>>,
    /// Held while a disk is made under a name that another volume could want.
    naming: futures::lock::Mutex<()>,
}

impl Arm {
    pub(crate) fn new(config: Config) -> Result<Self, ConfigError> {
        let wire = Arc::new(Wire::new(&config)?);
        Ok(Self {
            id: AccountId::new(format!("azure/{}", config.group.subscription.to_lowercase())),
            sdk: Sdk::new(&config, wire.clone())?,
            wire,
            config,
            pages: Mutex::default(),
            naming: futures::lock::Mutex::default(),
        })
    }
}

#[async_trait]
impl Account for Arm {
    fn id(&self) -> &AccountId {
        &self.id
    }

    /// A disk's name is all that makes this safe to repeat, so attempts need not differ.
    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        _attempt: u32,
    ) -> Result<Created, Error> {
        self.create_disk(call, spec, placement).await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.find_disks(call, name, hint).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let ids: Vec<_> = ids.iter().map(DiskId::as_str).collect();
        Ok(self.read(call, &ids, |record: DiskRecord| record.to_disk()).await)
    }

    async fn survey(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let (ids, trimmer) = (Vec::from_iter(ids.iter().map(DiskId::as_str)), Trimmer::default());
        Ok(self.read(call, &ids, |record: DiskRecord| trimmer.trim(record.to_disk())).await)
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        self.delete_disk(call, disk).await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        let polls = operations.iter().map(|operation| self.state_of(call, operation)).collect();
        Ok(together(polls).await)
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
impl Attacher for Arm {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        let names: Vec<_> = ids.iter().map(MachineId::as_str).collect();
        let mut machines = Vec::new();
        for (id, vm) in ids.iter().zip(self.read(call, &names, |vm: VmRecord| vm).await) {
            machines.push(async move { self.machine(call, id, vm.known()?).await });
        }
        Ok(together(machines).await.into_iter().map(Presence::from).collect())
    }

    /// One by one, since a list has no instance views and may lag.
    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        let gets = ids.iter().map(|id| self.get::<VmRecord>(call, id.as_str())).collect();
        Ok(together(gets)
            .await
            .into_iter()
            .map(|got| Presence::from(got.map(|vm| vm.as_ref().map(power::of))))
            .collect())
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        self.update_vm(call, machine, changes).await
    }
}

fn missing(resource: &impl Display) -> Error {
    Error::new(ErrorClass::NotFound, format!("Azure has no {resource}"))
}
