//! Everything from outside that would otherwise make two runs differ.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Environment {
    /// It should not retry by itself, since a repeated write could outlive the lease that allowed it.
    pub client: kube::Client,
    pub clock: Clock,
    pub random: Random,
}

/// The time of day, for timestamps only. Intervals use tokio's monotonic clock, which a test can pause.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Option<(Timestamp, Instant)>,
}

impl Clock {
    pub const SYSTEM: Self = Self { origin: None };

    /// Reads `start` now, and follows tokio's clock from there.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { origin: Some((start, Instant::now())) }
    }

    pub fn now(&self) -> Timestamp {
        match self.origin {
            Some((start, at)) => start.checked_add(at.elapsed()).unwrap_or(Timestamp::MAX),
            None => Timestamp::now(),
        }
    }
}

/// Jitter and unique names. Clones draw from one sequence.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn from_entropy() -> Self {
        Self::from_seed(fastrand::u64(..))
    }

    pub fn from_seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub(crate) fn suffix(&self) -> String {
        format!("{:016x}", self.0.lock().u64(..))
    }

    pub(crate) fn below(&self, limit: usize) -> usize {
        self.0.lock().usize(..limit)
    }

    /// Up to a fifth longer, so that what failed together does not retry together.
    pub(crate) fn jitter(&self, delay: Duration) -> Duration {
        delay.mul_f64(1.0 + self.0.lock().f64() / 5.0)
    }
}
