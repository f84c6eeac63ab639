//! The one place where an outcome becomes an event, a metric and a log line.

mod events;
mod metrics;
mod reason;

use std::{fmt, sync::Arc, time::Duration};

use hawser_provider::redact;

pub use self::reason::Reason;
pub(crate) use self::{
    events::{EventQueue, EventWriter},
    metrics::{Backlog, Metrics},
    reason::Activity,
};
use crate::{
    objects::{Key, Text},
    problem::{Problem, Severity},
};

/// The API server's limit on a message in an attachment's status.
const MESSAGE_LIMIT: usize = 1024;

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) key: Key,
    pub(crate) uid: Text,
}

/// As kubectl takes it, but for the namespace.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            "PersistentVolumeClaim" => write!(f, "pvc/{}", self.key),
            "PersistentVolume" => write!(f, "pv/{}", self.key),
            kind => write!(f, "{}/{}", kind.to_lowercase(), self.key),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Success {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl Success {
    pub(crate) fn new(reason: Reason, message: String) -> Self {
        Self { reason, message }
    }
}

#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) driver: &'static str,
    pub(crate) events: EventQueue,
    pub(crate) metrics: Arc<Metrics>,
}

impl Report {
    pub(crate) fn succeeded(&self, activity: Activity, subject: &Subject, success: Success, took: Duration) {
        self.metrics.succeeded(self.driver, activity, took);
        self.note(subject, success.reason, &success.message);
    }

    pub(crate) fn hindered(&self, activity: Activity, subject: &Subject, problem: &Problem) {
        self.metrics.hindered(self.driver, activity, problem);
        match problem.severity() {
            Severity::Silent => {}
            Severity::Routine => {
                let reason =
                    if activity == Activity::Provision { Reason::Provisioning } else { Reason::Waiting };
                self.note(subject, reason, &format!("Waiting to {}: {problem}", activity.verb()));
            }
            Severity::Failure => self.note(subject, activity.failure(), &failure_message(activity, problem)),
        }
    }

    /// For a failure that belongs to no one object, such as a bulk read's. Its event goes to the CSIDriver.
    pub(crate) fn round_failed(&self, activity: Activity, problem: &Problem) {
        self.hindered(activity, &self.driver_subject(), problem);
    }

    pub(crate) fn driver_subject(&self) -> Subject {
        Subject {
            api_version: "storage.k8s.io/v1",
            kind: "CSIDriver",
            key: Key::cluster(self.driver),
            uid: Text::default(),
        }
    }

    /// An event and a log line that end no job.
    pub(crate) fn note(&self, subject: &Subject, reason: Reason, message: &str) {
        let (driver, kind, object, message) = (self.driver, subject.kind, &subject.key, printable(message));
        if reason.is_warning() {
            tracing::warn!(driver, kind, %object, %reason, "{message}");
        } else {
            tracing::info!(driver, kind, %object, %reason, "{message}");
        }
        if !self.events.offer(subject, reason, message) {
            self.metrics.event_dropped();
        }
    }

    pub(crate) fn track_backlog(&self, queue: &'static str, backlog: &Arc<impl Backlog>) {
        self.metrics.track_backlog(self.driver, queue, backlog);
    }
}

/// The same words go to the event and to the object's status.
pub(crate) fn failure_message(activity: Activity, problem: &Problem) -> String {
    printable(&format!("Cannot {}: {problem}", activity.verb()))
}

/// One line within the limit. Text from users and clouds ends up on terminals, so it loses its control
/// characters. A long message loses its middle, because its end says what to do.
pub fn printable(message: &str) -> String {
    const GAP: &str = " [...] ";
    const TAIL: usize = 300;
    let line = redact(message).replace(steers_a_terminal, " ");
    if line.len() <= MESSAGE_LIMIT {
        return line;
    }
    let head = line.floor_char_boundary(MESSAGE_LIMIT - TAIL - GAP.len());
    let tail = line.ceil_char_boundary(line.len() - TAIL);
    format!("{}{GAP}{}", &line[..head], &line[tail..])
}

/// Control characters, and Unicode's own line breaks and changes of direction.
fn steers_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_bounded_line_that_keeps_its_advice() {
        assert_eq!(printable("a\n\u{1b}[31mb"), "a  [31mb");
        assert_eq!(printable("a\u{202e}b\u{2028}c"), "a b c");
        let long = printable(&format!("Cannot attach: {}. Do this", "é".repeat(5000)));
        assert!(long.len() <= MESSAGE_LIMIT);
        assert!(long.starts_with("Cannot attach") && long.ends_with("Do this"));
    }
}
