//! What changes seldom, and is costly to read.

use std::{sync::Arc, time::Duration};

use hawser_provider::Error;
use parking_lot::Mutex;
use tokio::time::Instant;

const LIFE: Duration = Duration::from_mins(5);

pub(super) struct Cached<T> {
    /// With the time at which its read began.
    latest: Mutex<Option<(Instant, Arc<T>)>>,
    reading: tokio::sync::Mutex<()>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { latest: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }
}

impl<T> Cached<T> {
    /// However old.
    pub(super) fn peek(&self) -> Option<Arc<T>> {
        self.latest.lock().as_ref().map(|(_, value)| Arc::clone(value))
    }

    /// A recent value that `suffices`, or else one that is newer than this call. Callers share a read.
    pub(super) async fn get(
        &self,
        suffices: impl Fn(&T) -> bool,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<Arc<T>, Error> {
        let asked_at = Instant::now();
        let usable = || {
            let (at, value) = self.latest.lock().clone()?;
            (at > asked_at || (at.elapsed() < LIFE && suffices(&value))).then_some(value)
        };
        if let Some(value) = usable() {
            return Ok(value);
        }
        let _reading = self.reading.lock().await;
        if let Some(value) = usable() {
            return Ok(value);
        }
        let (began, value) = (Instant::now(), Arc::new(read.await?));
        *self.latest.lock() = Some((began, Arc::clone(&value)));
        Ok(value)
    }
}
