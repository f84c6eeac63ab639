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
        let (cause, next) = split_off_advice(text).unwrap_or((text, "Change what asks for it"));
        Self::blocked(part, cause, next)
    }
}

/// An event has only the text. Advice is its last sentence, or two if the first of them is already a step.
fn split_off_advice(text: &str) -> Option<(&str, &str)> {
    const STEPS: [&str; 9] = ["Correct", "Delete", "Give", "Hawser", "Make", "Remove", "Run", "Stop", "Wait"];
    let (cause, last) = text.rsplit_once(". ")?;
    // A bracket ends the cloud's own words.
    let is_a_step =
        |it: &str| !it.ends_with(')') && it.split(' ').next().is_some_and(|word| STEPS.contains(&word));
    match cause.rsplit_once(". ") {
        Some((cause, step)) if is_a_step(step) => Some((cause, text.get(cause.len() + ". ".len()..)?)),
        _ => Some((cause, last)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_step_is_all_of_the_advice_and_none_of_the_cause() {
        for (cause, next) in [
            ("denied: No. You may not", "Check the rights"),
            ("it is attached", "Stop the pods. The resize finishes by itself"),
            ("it is attached (No. Stop the VM)", "Hawser retries"),
        ] {
            let verdict = Verdict::reported(Part::Claim, &format!("Cannot resize: {cause}. {next}"));
            assert_eq!((&*verdict.cause, &*verdict.next), (cause, next));
        }
    }
}
