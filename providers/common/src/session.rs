//! One login, shared by every request, that does not get its account locked.

use std::time::Duration;

use hawser_provider::{Error, ErrorClass};
use tokio::{sync::Mutex, time::Instant};

/// vCenter locks an account after 5 failures that are each within 3 minutes of the last. Keystone counts
/// failures however far apart, so the pause grows quickly.
const PAUSES: [Duration; 4] =
    [Duration::from_mins(5), Duration::from_mins(30), Duration::from_hours(2), Duration::from_hours(6)];
/// Those who queued behind a login that got no answer share its failure.
const SHARED_FAILURE: Duration = Duration::from_millis(500);

/// `C` is the credentials, and `T` what a login gives for them.
pub struct Session<C, T>(Mutex<State<C, T>>);

struct State<C, T> {
    live: Option<(C, T)>,
    failed: Option<Failed<C>>,
}

struct Failed<C> {
    credentials: C,
    error: Error,
    rejections: usize,
    until: Instant,
}

impl<C, T> Default for Session<C, T> {
    fn default() -> Self {
        Self(Mutex::new(State { live: None, failed: None }))
    }
}

impl<C: Clone + PartialEq, T: Clone + PartialEq> Session<C, T> {
    /// The live session, or else that of `login`, whose `Denied` means that the credentials were rejected.
    ///
    /// New credentials are tried at once, and rejected ones not again for minutes. Meanwhile a session of the
    /// former credentials serves for as long as it lasts.
    pub async fn get(
        &self,
        credentials: &C,
        login: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut state = self.0.lock().await;
        if let Some((_, session)) = state.live.as_ref().filter(|(used, _)| used == credentials) {
            return Ok(session.clone());
        }
        let earlier = state.failed.as_ref().filter(|failed| failed.credentials == *credentials);
        let error = match earlier {
            Some(failed) if Instant::now() < failed.until => failed.error.clone(),
            _ => match login.await {
                Ok(session) => {
                    *state = State { live: Some((credentials.clone(), session.clone())), failed: None };
                    return Ok(session);
                }
                Err(error) => {
                    let failed =
                        Failed::new(credentials, error, earlier.map_or(0, |failed| failed.rejections));
                    state.failed.insert(failed).error.clone()
                }
            },
        };
        state.live.as_ref().map(|(_, session)| session.clone()).ok_or(error)
    }

    /// The server no longer knows `session`. A later one stays.
    pub async fn expire(&self, session: &T) {
        self.0.lock().await.live.take_if(|(_, live)| live == session);
    }
}

impl<C: Clone> Failed<C> {
    fn new(credentials: &C, error: Error, rejections: usize) -> Self {
        // Whatever the request was for has not been sent.
        let error = Error { may_have_happened: false, ..error };
        let (pause, rejections, error) = if error.class == ErrorClass::Denied {
            let pause = PAUSES[rejections.min(PAUSES.len() - 1)];
            let advice = format!(
                "Correct the credentials: new ones are tried at once. So that the account is not locked, these wait {} \
                 minutes",
                pause.as_secs() / 60
            );
            (pause, rejections + 1, error.advise(advice))
        } else {
            (SHARED_FAILURE, rejections, error)
        };
        Self { credentials: credentials.clone(), error, rejections, until: Instant::now() + pause }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[derive(Default)]
    struct Server {
        logins: Cell<u32>,
        session: Session<&'static str, u32>,
    }

    impl Server {
        async fn ask(&self, password: &'static str) -> Result<u32, Error> {
            let login = async {
                self.logins.set(self.logins.get() + 1);
                tokio::task::yield_now().await;
                if password == "right" {
                    Ok(self.logins.get())
                } else {
                    Err(Error::new(ErrorClass::Denied, "no"))
                }
            };
            self.session.get(&password, login).await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_share_a_login_and_its_renewal() {
        let server = Server::default();
        assert_eq!(tokio::join!(server.ask("right"), server.ask("right")), (Ok(1), Ok(1)));
        for _ in 0..2 {
            server.session.expire(&1).await;
            assert_eq!(server.ask("right").await, Ok(2));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_rejected_password_is_tried_four_times_in_eight_hours_and_a_new_one_at_once() {
        let server = Server::default();
        for _ in 0..8 * 60 {
            assert!(server.ask("wrong").await.unwrap_err().advice.unwrap().contains("not locked"));
            tokio::time::advance(Duration::from_mins(1)).await;
        }
        assert_eq!(server.logins.get(), 4);
        assert_eq!(server.ask("right").await, Ok(5));
    }

    #[tokio::test(start_paused = true)]
    async fn a_live_session_outlasts_a_password_that_was_changed_too_early() {
        let server = Server::default();
        assert_eq!([server.ask("right").await, server.ask("next").await], [Ok(1), Ok(1)]);
        server.session.expire(&1).await;
        assert!(server.ask("next").await.is_err());
        assert_eq!(server.logins.get(), 2);
    }
}
