//! An account's calls, paced, with bulk reads made whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::Future,
    sync::Arc,
};

use hawser_provider::{
    Account, Attacher, Attachment, AttachmentState, Call, Change, Disk, DiskId, Error, ErrorClass,
    Gatekeeper, Machine, MachineId, Operation, OperationState, Presence, Reply, Segment, Snapshot,
    SnapshotId, Snapshotter,
};

use super::{Terms, pacer::AccountPacer};
use crate::problem::{attaches_nothing, takes_no_snapshots};

/// A throttled read is repeated at the slower rate before every job that shares it is failed.
const READ_TRIES: u32 = 3;

pub(super) struct Link {
    pub(super) terms: Arc<Terms>,
    pub(super) account: Arc<dyn Account>,
    pub(super) pacer: AccountPacer,
}

impl Link {
    pub(super) fn call(&self) -> Call<'_> {
        Call::paced_by(&self.pacer)
    }

    fn attacher(&self) -> Result<&dyn Attacher, Error> {
        self.account.attacher().ok_or_else(attaches_nothing)
    }

    pub(super) fn gatekeeper(&self) -> Result<&dyn Gatekeeper, Error> {
        self.account.gatekeeper().ok_or_else(attaches_nothing)
    }

    pub(super) fn snapshotter(&self) -> Result<&dyn Snapshotter, Error> {
        self.account.snapshotter().ok_or_else(takes_no_snapshots)
    }

    pub(super) async fn snapshots(&self, ids: &[SnapshotId]) -> Vec<Result<Option<Snapshot>, Error>> {
        read(ids.len(), || async { self.snapshotter()?.snapshots(self.call(), ids).await }, Presence::known)
            .await
    }

    pub(super) async fn disks(&self, ids: &[DiskId]) -> Vec<Result<Option<Disk>, Error>> {
        let disks = read(ids.len(), || self.account.disks(self.call(), ids), Presence::known).await;
        self.with_details(disks).await
    }

    pub(super) async fn survey(&self, ids: &[DiskId]) -> Vec<Result<Option<Disk>, Error>> {
        let disks = read(ids.len(), || self.account.survey(self.call(), ids), Presence::known).await;
        self.with_details(disks).await
    }

    async fn with_details(
        &self,
        disks: Vec<Result<Option<Disk>, Error>>,
    ) -> Vec<Result<Option<Disk>, Error>> {
        if !self.terms.policy.details_on_machine {
            return disks;
        }
        let attachments = disks.iter().flatten().flatten().flat_map(|disk| &disk.attachments);
        let holders = Vec::from_iter(attachments.map(|held| held.machine.clone()).collect::<BTreeSet<_>>());
        let mut machines = BTreeMap::new();
        for page in holders.chunks(self.terms.policy.read_batch.max(1)) {
            machines.extend(page.iter().zip(self.machines(page).await));
        }
        let completed = |disk: Result<Option<Disk>, Error>| {
            let mut disk = disk?;
            for held in disk.iter_mut().flat_map(|disk| &mut disk.attachments) {
                complete(held, &machines[&held.machine])?;
            }
            Ok(disk)
        };
        disks.into_iter().map(completed).collect()
    }

    pub(super) async fn machines(&self, ids: &[MachineId]) -> Vec<Result<Option<Machine>, Error>> {
        read(ids.len(), || async { self.attacher()?.machines(self.call(), ids).await }, Presence::known).await
    }

    pub(super) async fn power(
        &self,
        ids: &[MachineId],
    ) -> Vec<Result<Option<hawser_provider::Power>, Error>> {
        read(ids.len(), || async { self.attacher()?.power(self.call(), ids).await }, Presence::known).await
    }

    pub(super) async fn places(&self, ids: &[MachineId]) -> Vec<Result<Option<Segment>, Error>> {
        let request = || async {
            let reading = self.attacher()?.places(self.call(), ids).await;
            reading.unwrap_or_else(|| Ok(vec![Presence::Absent; ids.len()]))
        };
        read(ids.len(), request, Presence::known).await
    }

    pub(super) async fn poll(&self, operations: &[Operation]) -> Vec<Result<OperationState, Error>> {
        read(operations.len(), || self.account.poll(self.call(), operations), Ok).await
    }

    pub(super) async fn update(&self, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        self.attacher()?.update(self.call(), machine, changes).await
    }
}

/// Exactly `count` answers, whatever the provider returns.
async fn read<T, A: Clone, F: Future<Output = Result<Vec<T>, Error>>>(
    count: usize,
    request: impl Fn() -> F,
    answer: fn(T) -> Result<A, Error>,
) -> Vec<Result<A, Error>> {
    let mut tries = 1;
    let error = loop {
        match request().await {
            Ok(entries) if entries.len() == count => return entries.into_iter().map(answer).collect(),
            Ok(entries) => {
                break Error::unavailable(format!("{} answers to {count} questions", entries.len()));
            }
            Err(error) if error.class == ErrorClass::Throttled && tries < READ_TRIES => tries += 1,
            Err(error) => break error,
        }
    };
    vec![Err(error); count]
}

/// Fills in what only the machine knows.
fn complete(held: &mut Attachment, machine: &Result<Option<Machine>, Error>) -> Result<(), Error> {
    let listed = match machine {
        Ok(machine) => {
            machine.iter().flat_map(|machine| &machine.attachments).find(|listed| listed.disk == held.disk)
        }
        // A machine that is not ours to read still holds the disk, though nothing confirms how.
        Err(error) if matches!(error.class, ErrorClass::Denied | ErrorClass::Invalid) => {
            held.state = AttachmentState::Attaching;
            return Ok(());
        }
        Err(error) => return Err(error.clone()),
    };
    match listed {
        Some(listed) if listed.state == AttachmentState::Attached => {
            *held = Attachment { state: held.state, ..listed.clone() }
        }
        Some(listed) => *held = listed.clone(),
        // The two sides disagree, so the attachment is on its way in or out.
        None if held.state == AttachmentState::Attaching => {}
        None => held.state = AttachmentState::Detaching,
    }
    Ok(())
}
