//! Logins, and the lock-out that follows too many bad ones.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::soap::{Error, Result};
use super::world::World;

/// vCenter Single Sign-On's default policy.
const MOST_FAILURES: usize = 5;
const BETWEEN_FAILURES: Duration = Duration::from_mins(3);
const LOCKED_FOR: Duration = Duration::from_mins(5);
const IDLE_LIMIT: Duration = Duration::from_mins(30);

#[derive(Default)]
pub(super) struct Sessions {
    /// By cookie.
    pub(super) soap: BTreeMap<String, Session>,
    pub(super) rest: BTreeSet<String>,
    failures: usize,
    last_failure: Duration,
}

#[derive(Default)]
pub(super) struct Session {
    /// The types of object in each container view.
    pub(super) views: BTreeMap<String, Vec<String>>,
    /// What is left of each query, by token.
    pub(super) pages: BTreeMap<String, VecDeque<Vec<String>>>,
    used_at: Duration,
}

impl World {
    pub(super) fn is_locked_out(&self) -> bool {
        self.sessions.failures >= MOST_FAILURES && self.now < self.sessions.last_failure + LOCKED_FOR
    }

    /// Returns the ID of a new session.
    pub(super) fn authenticate(&mut self, user: &str, password: &str) -> Result<String> {
        let refusal =
            Error::new("InvalidLogin", "Cannot complete login due to an incorrect user name or password.");
        if self.is_locked_out() {
            return Err(refusal);
        }
        let sessions = &mut self.sessions;
        if (user, password) != (&*self.config.user, &*self.config.password) {
            let follows = self.now < sessions.last_failure + BETWEEN_FAILURES;
            sessions.failures = if follows { sessions.failures + 1 } else { 1 };
            sessions.last_failure = self.now;
            return Err(refusal);
        }
        sessions.failures = 0;
        Ok(self.new_uuid())
    }

    pub(super) fn open_session(&mut self, cookie: &str) {
        self.sessions.soap.insert(cookie.into(), Session { used_at: self.now, ..Session::default() });
    }

    pub(super) fn session(&mut self, cookie: &str) -> Result<&mut Session> {
        let now = self.now;
        let live = self.sessions.soap.get_mut(cookie).filter(|session| now < session.used_at + IDLE_LIMIT);
        let session =
            live.ok_or_else(|| Error::new("NotAuthenticated", "The session is not authenticated."))?;
        session.used_at = now;
        Ok(session)
    }
}
