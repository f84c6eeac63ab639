use std::time::Duration;

use anyhow::{Result, bail};
use hawser_controller::inspect::Progress;
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(500);

/// An error of `probe` says what is still awaited. So a moment without the API server fails no step.
pub(super) async fn until<T>(
    limit: Duration,
    progress: &Progress,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        match probe().await {
            Ok(found) => return Ok(found),
            Err(awaited) if began.elapsed() >= limit => bail!("after {} s, {awaited:#}", limit.as_secs()),
            Err(awaited) => progress(&format!("Waiting: {awaited:#}")),
        }
        sleep(POLL.max(began.elapsed() / 50)).await;
    }
}
