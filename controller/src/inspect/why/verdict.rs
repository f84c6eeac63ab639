//! A cause, and the next step.

use serde::Serialize;

use super::{Health, Part};
use crate::problem::{Problem, Severity};

const WAIT: &str = "Wait: this passes by itself";

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    pub part: Part,
    /// [`Health::Blocked`] or [`Health::Waiting`].
    pub health: Health,
    pub cause: String,
    pub next: String,
    pub evidence: Evidence,
}

/// Where a verdict comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Evidence {
    /// The objects as they are now.
    Cluster,
    /// A read just now.
    Cloud,
    /// What each last reported.
    Controller,
    Scheduler,
    Kubelet,
}

impl Verdict {
    pub(super) fn blocked(part: Part, cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self {
            part,
            health: Health::Blocked,
            cause: cause.into(),
            next: next.into(),
            evidence: Evidence::Cluster,
        }
    }

    pub(super) fn waiting(part: Part, cause: impl Into<String>) -> Self {
        Self { health: Health::Waiting, ..Self::blocked(part, cause, WAIT) }
    }

    pub(super) fn by(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    pub(super) fn then(self, next: impl Into<String>) -> Self {
        Self { next: next.into(), ..self }
    }

    /// In the controller's words. `part` is the link at work, which is blamed unless the problem is another's.
    pub(super) fn of(part: Part, problem: &Problem) -> Self {
        use Problem::*;
        let part = match problem {
            NodeUnregistered(_) | NodeFull { .. } | NodeCrowded(_) | MachineGone(_) | NodeNotAllowed(_) => {
                Part::Node
            }
            DiskGone(_) | DiskUnusable(_) | HeldElsewhere { .. } | WrongDevice { .. } | BeingDetached(_) => {
                Part::Disk
            }
            _ => part,
        };
        match problem.severity() {
            Severity::Failure => Self::ending_in_advice(part, &problem.to_string()),
            Severity::Routine | Severity::Silent => Self::waiting(part, problem.to_string()),
        }
    }

    /// From an event or a status, which may be Hawser's or a sidecar's.
    pub(super) fn reported(part: Part, message: &str) -> Self {
        match message.strip_prefix("Cannot ").and_then(|rest| rest.split_once(": ")) {
            Some((_, problem)) => Self::ending_in_advice(part, problem),
            None => Self::blocked(part, message, "See the logs of the vendor's controller"),
        }
        .by(Evidence::Controller)
    }

    fn ending_in_advice(part: Part, text: &str) -> Self {
        let (cause, next) = text.rsplit_once(". ").unwrap_or((text, "Change what asks for it"));
        Self::blocked(part, cause, next)
    }
}
