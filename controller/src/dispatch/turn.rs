//! One job's exclusive use of a disk. A disk can be changed only through its turn.

use std::sync::Arc;

use hawser_provider::{
    Change, Departure, Device, Disk, DiskId, Error, ErrorClass, MachineId, Modification, Reply, Size, Visit,
    Volume,
};
use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::{Cloud, Dispatcher, Terms};
use crate::lease::Predecessor;
use crate::problem::Problem;

/// What recent requests mean for how far a read of the disk can be trusted.
#[derive(Clone, Copy)]
pub(super) struct History {
    /// The last request that changed the disk, or may have.
    pub(super) changed_at: Instant,
    /// The last request that may yet land.
    pub(super) unanswered_at: Option<Instant>,
    /// The size that our last resize ended with, and when.
    pub(super) grown: Option<(Size, Instant)>,
    /// The last detach that was refused for something which no read showed.
    pub(super) obstructed_at: Option<Instant>,
}

/// One read of a disk.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) disk: Option<Disk>,
    /// No change of ours, or of the last leader's, is recent enough for this read to have missed it.
    pub(crate) settled: bool,
}

pub(crate) struct Turn<'a> {
    pub(crate) disk: DiskId,
    pub(crate) cloud: Arc<Cloud>,
    pub(super) dispatcher: &'a Dispatcher,
    pub(super) history: OwnedMutexGuard<History>,
}

impl Turn<'_> {
    /// Corrects what a stale read can bring back: attachments that we have just seen end, and the former size.
    pub(crate) async fn read(&self) -> Result<Sighting, Error> {
        let (asked_at, settled) = (Instant::now(), self.is_settled());
        let grown = self.history.grown.filter(|(_, at)| !self.dispatcher.has_settled(*at));
        let mut disk = self.cloud.disk(&self.disk).await?;
        if let Some(disk) = &mut disk {
            disk.size = grown.map_or(disk.size, |(size, _)| size.max(disk.size));
            let roster = &self.dispatcher.roster;
            disk.attachments.retain(|held| !roster.just_released(&held.machine, &self.disk, asked_at));
        }
        Ok(Sighting { disk, settled })
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.dispatcher.has_settled(self.history.changed_at)
    }

    /// Until when a request that got no answer could still change the disk.
    pub(crate) fn in_doubt_until(&self) -> Option<Instant> {
        let unanswered_at = self.history.unanswered_at.filter(|at| !self.dispatcher.has_settled(*at))?;
        Some(unanswered_at + self.dispatcher.policy().read_lag)
    }

    /// Whether reads of the disk may still show it as another leader had it. A read of the machine as well,
    /// where the provider needs one, would have to be stale too.
    pub(crate) fn follows_a_recent_leader(&self) -> bool {
        let Terms { authority, policy, .. } = &*self.dispatcher.terms;
        let untouched = self.history.changed_at == self.dispatcher.started();
        authority.predecessor != Predecessor::None
            && untouched
            && !self.is_settled()
            && !policy.details_on_machine
    }

    pub(crate) fn settles_at(&self) -> Instant {
        self.history.changed_at + self.dispatcher.policy().read_lag
    }

    /// For a change that did not go through this turn, such as the disk's creation.
    pub(crate) fn note_change(&mut self) {
        self.history.changed_at = Instant::now();
    }

    /// A detach was refused, and no read shows what is in the way.
    pub(crate) fn note_obstruction(&mut self) {
        self.history.obstructed_at = Some(Instant::now());
    }

    /// Whether there was one, now that it has gone or shown itself. It has changed the disk, perhaps just now.
    pub(crate) fn clear_obstruction(&mut self) -> bool {
        self.history.obstructed_at.take().inspect(|_| self.note_change()).is_some()
    }

    pub(crate) async fn attach(
        &mut self,
        machine: &MachineId,
        volume: &Volume,
        device: Option<Device>,
    ) -> Result<Reply, Error> {
        let change = Change::Attach { disk: self.disk.clone(), volume: volume.clone(), device };
        let reply = self.cloud.update(machine, change).await;
        self.noted(reply)
    }

    pub(crate) async fn detach(&mut self, machine: &MachineId) -> Result<Reply, Error> {
        let reply = self.cloud.update(machine, Change::Detach { disk: self.disk.clone() }).await;
        self.noted(reply)
    }

    pub(crate) async fn admit(&self, visit: &Visit) -> Result<(), Error> {
        self.cloud.admit(&self.disk, visit).await
    }

    pub(crate) async fn dismiss(&self, visit: &Visit, departure: Departure) -> Result<Vec<String>, Error> {
        self.cloud.dismiss(&self.disk, visit, departure).await
    }

    /// Returns the size once the cloud shows at least `size`.
    pub(crate) async fn grow(&mut self, size: Size) -> Result<Size, Problem> {
        let patience = self.dispatcher.patience("resizing the disk");
        let (settled, in_doubt) = (self.is_settled(), self.in_doubt_until().is_some());
        let reply = self.cloud.resize(&self.disk, size).await;
        let reply = self.noted(reply).map_err(|error| match error.class {
            // The disk may be too new to be known, or busy with our own unanswered request.
            ErrorClass::NotFound if !settled => Problem::Confirming,
            ErrorClass::Conflict if in_doubt => Problem::Confirming,
            _ => error.into(),
        })?;
        if let Reply::Pending(operation) = reply {
            let outcome = self.cloud.outcome_of(&operation, &patience).await?;
            self.note_change();
            // The cloud tried and gave up, which is an answer about this size whatever the cause.
            outcome.map_err(|error| match error.class {
                ErrorClass::Unavailable => Problem::Infeasible { size, error },
                _ => error.into(),
            })?;
        }
        loop {
            match self.read().await? {
                Sighting { disk: Some(disk), .. } if disk.size >= size => {
                    self.history.grown = Some((disk.size, Instant::now()));
                    return Ok(disk.size);
                }
                Sighting { disk: None, settled: true } => return Err(Problem::DiskGone(self.disk.clone())),
                _ => patience.pause().await?,
            }
        }
    }

    /// Returns whether it took a change, which has then ended. If not, the cloud shows the disk as wanted.
    pub(crate) async fn modify(
        &mut self,
        wanted: &Modification,
        warn: &(dyn Fn(&str) + Sync),
    ) -> Result<bool, Problem> {
        let reply = self.cloud.modify(&self.disk, wanted, warn).await;
        let reply = self.noted(reply)?;
        if let Reply::Pending(operation) = &reply {
            let outcome =
                self.cloud.outcome_of(operation, &self.dispatcher.patience("modifying the disk")).await;
            self.note_change();
            outcome?.map_err(|error| match error.class {
                // Unlike a failed read, this is an answer about the change.
                ErrorClass::Unavailable if !error.may_have_happened => Problem::GaveUp(error),
                _ => error.into(),
            })?;
        }
        Ok(reply != Reply::AlreadySo)
    }

    /// Returns once the cloud shows the disk gone. `wanted` is asked again at the last moment.
    pub(crate) async fn delete(&mut self, wanted: &(dyn Fn() -> bool + Sync)) -> Result<(), Problem> {
        let patience = self.dispatcher.patience("deleting the disk");
        let reply = self.cloud.delete(&self.disk, wanted).await;
        let reply = self.noted(reply)?;
        if let Reply::Pending(operation) = &reply {
            self.cloud.outcome_of(operation, &patience).await??;
        }
        loop {
            let sighting = self.read().await?;
            match (sighting.disk, &reply) {
                // A new disk can be unknown to the delete as well as to the read.
                (None, Reply::AlreadySo) if !sighting.settled => return Err(Problem::Confirming),
                (None, _) => return Ok(()),
                (Some(_), Reply::AlreadySo) => return Err(Problem::Confirming),
                (Some(_), _) => patience.pause().await?,
            }
        }
    }

    fn noted(&mut self, reply: Result<Reply, Error>) -> Result<Reply, Error> {
        match &reply {
            Ok(Reply::Accepted | Reply::Pending(_)) => self.note_change(),
            Err(error) if error.may_have_happened => {
                self.note_change();
                self.history.unanswered_at = Some(self.history.changed_at);
            }
            Ok(Reply::AlreadySo) | Err(_) => {}
        }
        reply
    }
}
