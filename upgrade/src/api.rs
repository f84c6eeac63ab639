//! What the plan and the procedures share in reading the cluster.

use std::time::Duration;

use hawser_controller::inspect::{Actor, InspectError, Inspector, Leadership, StandDown};
use tokio::time::{Instant, sleep};

/// A standby looks every second.
const CHANGE_OF_LEADER: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(250);

pub(crate) trait Reply<T> {
    /// The client's own errors dump the whole reply, and may quote what a credential plugin printed.
    fn plain(self) -> Result<T, InspectError>;
}

impl<T> Reply<T> for kube::Result<T> {
    fn plain(self) -> Result<T, InspectError> {
        self.map_err(Into::into)
    }
}

/// Between two of Hawser's leaders the leases are free for a moment, which must not be taken for no Hawser.
pub(crate) async fn steady_leadership(
    inspector: &Inspector,
    driver: &str,
) -> Result<Leadership, InspectError> {
    let (began, leases) = (Instant::now(), inspector.leases(driver));
    loop {
        let now = leases.read().await?;
        let has_its_place = now.is_all_hawsers()
            || matches!(now.acting, Actor::Vendor | Actor::Both)
            || now.stand_down() == Some(StandDown::Stopped);
        let is_steady = now.of_hawser().is_none() || now.is_hawser_running() && has_its_place;
        if is_steady || began.elapsed() >= CHANGE_OF_LEADER {
            return Ok(now);
        }
        sleep(POLL).await;
    }
}
