//! One account: its merged reads, its polling, and its queue for each machine.

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{
    Account, Call, Change, Concern, Created, Departure, Disk, DiskId, DiskName, DiskSpec, Error, Machine,
    MachineId, MachineUpdates, Member, Modification, MountKey, Operation, OperationState, Power, Premises,
    Reply, Segment, Size, Snapshot, SnapshotId, SnapshotSpec, Stock, TagChanges, Visit, Volume,
};
use parking_lot::Mutex;

use super::{
    Patience, Terms,
    batch::Batcher,
    link::Link,
    machine_queue::MachineQueue,
    merged::Merged,
    pacer::{AccountPacer, WhileWanted},
};
use crate::problem::Problem;

pub(crate) struct Cloud {
    link: Arc<Link>,
    disks: Merged<DiskId, Option<Disk>>,
    machines: Merged<MachineId, Option<Machine>>,
    power: Merged<MachineId, Option<Power>>,
    snapshots: Merged<SnapshotId, Option<Snapshot>>,
    operations: Arc<Merged<Operation, OperationState>>,
    updates: Mutex<BTreeMap<MachineId, Arc<Batcher<Change, Reply>>>>,
}

impl Cloud {
    pub(super) fn start(terms: &Arc<Terms>, account: Arc<dyn Account>) -> Self {
        let link =
            Arc::new(Link { terms: Arc::clone(terms), account, pacer: AccountPacer::new(Arc::clone(terms)) });
        let spacing = terms.policy.read_spacing;
        Self {
            disks: Merged::start(&link, spacing, |link, ids| async move { link.disks(&ids).await }),
            machines: Merged::start(&link, spacing, |link, ids| async move { link.machines(&ids).await }),
            power: Merged::start(&link, spacing, |link, ids| async move { link.power(&ids).await }),
            snapshots: Merged::start(&link, spacing, |link, ids| async move { link.snapshots(&ids).await }),
            // A poll can cost a request for each operation, where a read costs one for a page.
            operations: Arc::new(Merged::start(&link, 2 * spacing, |link, operations| async move {
                link.poll(&operations).await
            })),
            updates: Mutex::default(),
            link,
        }
    }

    pub(crate) fn account(&self) -> &dyn Account {
        &*self.link.account
    }

    pub(crate) async fn create(
        &self,
        spec: &DiskSpec,
        placement: &[Segment],
        attempt: u32,
        members: &(dyn Fn() -> Vec<Member> + Sync),
    ) -> Result<Created, Error> {
        self.account().create(self.link.call().among(members), spec, placement, attempt).await
    }

    pub(crate) async fn mount_key(&self, spec: &DiskSpec, disk: &Disk) -> Result<Option<MountKey>, Error> {
        self.account().mount_key(self.link.call(), spec, disk).await
    }

    pub(crate) async fn find(&self, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.account().find(self.link.call(), name, hint).await
    }

    pub(crate) async fn machine(&self, id: &MachineId) -> Result<Option<Machine>, Error> {
        self.machines.ask(id.clone()).await
    }

    pub(crate) async fn power(&self, id: &MachineId) -> Result<Option<Power>, Error> {
        self.power.ask(id.clone()).await
    }

    /// It takes no turn, since no other change to a disk depends on its tags.
    pub(crate) async fn retag(&self, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        let tagger =
            self.account().tagger().ok_or_else(|| Error::invalid("this driver cannot tag a disk"))?;
        tagger.retag(self.link.call(), disk, changes).await
    }

    pub(crate) async fn snapshot(&self, id: &SnapshotId) -> Result<Option<Snapshot>, Error> {
        self.snapshots.ask(id.clone()).await
    }

    pub(crate) async fn find_snapshots(&self, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        self.link.snapshotter()?.find_snapshots(self.link.call(), spec).await
    }

    pub(crate) async fn take_snapshot(&self, spec: &SnapshotSpec) -> Result<Reply, Error> {
        self.link.snapshotter()?.take_snapshot(self.link.call(), spec).await
    }

    pub(crate) async fn advance_snapshot(
        &self,
        spec: &SnapshotSpec,
        snapshot: &Snapshot,
    ) -> Result<Reply, Error> {
        self.link.snapshotter()?.advance_snapshot(self.link.call(), spec, snapshot).await
    }

    /// `wanted` is asked again at the last moment.
    pub(crate) async fn delete_snapshot(
        &self,
        id: &SnapshotId,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Reply, Error> {
        let pacer = WhileWanted { pacer: &self.link.pacer, wanted };
        self.link.snapshotter()?.delete_snapshot(Call::paced_by(&pacer), id).await
    }

    /// One page of a background survey. It bypasses the merged reads, so that it never delays them.
    pub(crate) async fn survey_disks(&self, ids: &[DiskId]) -> Vec<Result<Option<Disk>, Error>> {
        self.link.survey(ids).await
    }

    pub(crate) async fn survey_machines(&self, ids: &[MachineId]) -> Vec<Result<Option<Machine>, Error>> {
        self.link.machines(ids).await
    }

    /// `None` where nodes know their own place.
    pub(crate) async fn survey_places(&self, ids: &[MachineId]) -> Vec<Result<Option<Segment>, Error>> {
        self.link.places(ids).await
    }

    pub(crate) async fn stock(&self, premises: Premises<'_>) -> Stock {
        match self.account().inventory() {
            Some(inventory) => inventory.stock(self.link.call(), premises).await,
            None => {
                Stock { failures: vec![Error::invalid("this account lists no disks")], ..Stock::default() }
            }
        }
    }

    pub(crate) async fn concerns(&self, disk: &DiskId, volume: &Volume) -> Result<Vec<Concern>, Error> {
        self.account().concerns(self.link.call(), disk, volume).await
    }

    pub(crate) async fn state_of(&self, operation: &Operation) -> Result<OperationState, Error> {
        self.operations.ask(operation.clone()).await
    }

    /// Polls until the operation ends, and returns how. The outer error leaves that unknown.
    pub(crate) async fn outcome_of(
        &self,
        operation: &Operation,
        patience: &Patience,
    ) -> Result<Result<(), Error>, Problem> {
        loop {
            match self.state_of(operation).await? {
                OperationState::Running => patience.pause().await?,
                OperationState::Done => return Ok(Ok(())),
                OperationState::Failed(error) => return Ok(Err(error)),
                OperationState::Unknown(error) => return Err(error.into()),
            }
        }
    }

    pub(crate) async fn disk(&self, id: &DiskId) -> Result<Option<Disk>, Error> {
        self.disks.ask(id.clone()).await
    }

    pub(super) async fn admit(&self, disk: &DiskId, visit: &Visit) -> Result<(), Error> {
        self.link.gatekeeper()?.admit(self.link.call(), disk, visit).await
    }

    pub(crate) async fn check_fence(&self, disk: &DiskId, visit: &Visit) -> Result<(), Error> {
        self.link.gatekeeper()?.check_fence(self.link.call(), disk, visit).await
    }

    pub(super) async fn dismiss(
        &self,
        disk: &DiskId,
        visit: &Visit,
        departure: Departure,
    ) -> Result<Vec<String>, Error> {
        self.link.gatekeeper()?.dismiss(self.link.call(), disk, visit, departure).await
    }

    pub(super) async fn delete(
        &self,
        disk: &DiskId,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Reply, Error> {
        self.account().delete(Call::paced_by(&WhileWanted { pacer: &self.link.pacer, wanted }), disk).await
    }

    pub(super) async fn resize(&self, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let resizer = self.account().resizer().ok_or_else(|| Error::invalid("this driver cannot resize"))?;
        resizer.resize(self.link.call(), disk, size).await
    }

    pub(super) async fn modify(
        &self,
        disk: &DiskId,
        wanted: &Modification,
        warn: &(dyn Fn(&str) + Sync),
    ) -> Result<Reply, Error> {
        let modifier =
            self.account().modifier().ok_or_else(|| Error::invalid("this driver cannot modify a disk"))?;
        modifier.modify(self.link.call().heard_by(warn), disk, wanted).await
    }

    pub(super) async fn update(&self, machine: &MachineId, change: Change) -> Result<Reply, Error> {
        match self.link.terms.policy.machine_updates {
            MachineUpdates::Parallel => self.link.update(machine, &[change]).await,
            MachineUpdates::Queued { at_once, batch, gather } => {
                let start = || {
                    Arc::new(MachineQueue::start(
                        &self.link,
                        &self.operations,
                        machine,
                        (at_once, batch, gather),
                    ))
                };
                let queue = Arc::clone(self.updates.lock().entry(machine.clone()).or_insert_with(start));
                queue.ask(change).await
            }
        }
    }

    /// Forgets the queues and buckets of machines that nothing waits for.
    pub(super) fn sweep(&self) {
        self.link.pacer.sweep();
        self.updates.lock().retain(|_, queue| Arc::strong_count(queue) > 1 || !queue.is_idle());
    }
}
