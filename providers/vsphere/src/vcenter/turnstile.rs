//! Linked vCenters share their accounts, and so count each other's bad logins.

use std::time::Duration;

use hawser_provider::{Error, ErrorClass, Password};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};

use crate::config::Server;

/// Five failures lock an account, if each is within 3 minutes of the last.
const AT_ONCE: usize = 2;
const QUIET: Duration = Duration::from_mins(4);

/// Every request that carries a password passes here.
pub(crate) struct Turnstile {
    permits: Semaphore,
    rejections: Mutex<Vec<Rejection>>,
}

struct Rejection {
    credentials: (String, Password),
    cause: String,
    at: Instant,
}

impl Default for Turnstile {
    fn default() -> Self {
        Self { permits: Semaphore::new(AT_ONCE), rejections: Mutex::default() }
    }
}

impl Turnstile {
    pub(super) async fn pass<T>(
        &self,
        server: &Server,
        login: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (_permit, credentials) =
            (self.permits.acquire().await, (server.user.clone(), server.password.clone()));
        self.rejections.lock().retain(|rejection| rejection.at.elapsed() < QUIET);
        if let Some(earlier) =
            self.rejections.lock().iter().find(|earlier| earlier.credentials == credentials)
        {
            let error = Error::unavailable(format!("no login is tried, since {}", earlier.cause));
            return Err(
                error.advise("Correct the credentials. These wait, so that the account is not locked")
            );
        }
        let outcome = login.await;
        if let Err(error @ Error { class: ErrorClass::Denied, .. }) = &outcome {
            let cause = format!("vCenter {} has rejected the same credentials: {error}", server.host);
            self.rejections.lock().push(Rejection { credentials, cause, at: Instant::now() });
        }
        outcome
    }
}
