use std::{
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    task::Poll,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::problem::Problem;

/// The right to act for one driver. It runs out by the monotonic clock unless it is extended, so a process that
/// was frozen past its lease finds out before its next request, whatever its other tasks have yet to notice.
pub(crate) struct Authority {
    until: Mutex<Instant>,
    /// When the leases run out. Resigning does not bring it forward.
    lapses_at: Mutex<Instant>,
    changes_in_flight: TaskTracker,
    pub(crate) predecessor: Predecessor,
    /// It is no controller's, and never allows a change.
    pub(crate) is_onlooker: bool,
    /// See [`super::StandDown::Finishing`].
    is_finishing: AtomicBool,
    /// The last change, ours or an earlier leader's, that got no answer and so may land late.
    unanswered_at: Mutex<Option<Instant>>,
}

/// Who may have acted before this term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Predecessor {
    None,
    /// The leases were there already.
    Unknown,
    /// It was seen to hold them, and it records nothing of what it asks the cloud for.
    Vendor,
}

impl Authority {
    pub(crate) fn new(until: Instant, unanswered_at: Option<Instant>) -> Self {
        Self {
            until: until.into(),
            lapses_at: until.into(),
            changes_in_flight: TaskTracker::new(),
            predecessor: Predecessor::None,
            is_onlooker: false,
            is_finishing: AtomicBool::new(false),
            unanswered_at: unanswered_at.into(),
        }
    }

    pub(crate) fn of_onlooker() -> Self {
        Self { is_onlooker: true, ..Self::new(Instant::now(), None) }
    }

    pub(super) fn succeeding(self, predecessor: Predecessor) -> Self {
        Self { predecessor, ..self }
    }

    pub(crate) fn is_finishing(&self) -> bool {
        self.is_finishing.load(Ordering::Relaxed)
    }

    pub(super) fn set_finishing(&self, is_finishing: bool) {
        self.is_finishing.store(is_finishing, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if Instant::now() < self.expiry() { Ok(()) } else { Err(Problem::NotLeading) }
    }

    /// Allows one change in the cloud, which [`Authority::resign`] waits for while the token lives.
    pub(crate) fn begin_change(&self) -> Result<TaskTrackerToken, Problem> {
        let token = self.changes_in_flight.token();
        self.check().map(|()| token)
    }

    /// Drives `change` no further once the leases have run out, and gives `None`. It may have been waiting for
    /// credentials or a connection, and would leave only now.
    pub(crate) async fn unless_lapsed<T>(&self, change: impl Future<Output = T>) -> Option<T> {
        let mut change = pin!(change);
        poll_fn(|cx| {
            if Instant::now() < *self.lapses_at.lock() {
                return change.as_mut().poll(cx).map(Some);
            }
            Poll::Ready(None)
        })
        .await
    }

    /// Allows nothing more, and gives requests already sent a moment to be answered.
    pub(crate) async fn resign(&self, grace: Duration) {
        *self.until.lock() = Instant::now();
        self.changes_in_flight.close();
        if tokio::time::timeout(grace, self.changes_in_flight.wait()).await.is_err() {
            self.note_unanswered();
        }
    }

    pub(crate) fn note_unanswered(&self) {
        *self.unanswered_at.lock() = Some(Instant::now());
    }

    pub(crate) fn unanswered_at(&self) -> Option<Instant> {
        *self.unanswered_at.lock()
    }

    pub(super) fn expiry(&self) -> Instant {
        *self.until.lock()
    }

    /// What has lapsed stays lapsed: another replica may have acted since.
    pub(super) fn extend(&self, until: Instant) {
        let mut current = self.until.lock();
        if Instant::now() < *current {
            (*current, *self.lapses_at.lock()) = (until, until);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn it_lapses_by_itself_and_for_good() {
        let authority = Authority::new(Instant::now() + SECOND, None);
        authority.extend(Instant::now() + 2 * SECOND);
        tokio::time::advance(SECOND).await;
        assert_eq!(authority.check(), Ok(()));
        tokio::time::advance(SECOND).await;
        authority.extend(Instant::now() + SECOND);
        assert_eq!(authority.check(), Err(Problem::NotLeading));
    }
}
