//! What Azure's failures mean.

use std::{error::Error as StdError, iter, time::Duration};

use hawser_provider::{Action, Effect, Error, ErrorClass, Scope, redact};
use hawser_provider_common::http;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

/// In the refusal of a detach that came too late.
pub(crate) const NOT_ATTACHED: &str = "is not attached";

const LONGEST_MESSAGE: usize = 700;
const LONGEST_WAIT_SECONDS: u64 = 3600;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Unsent(Error),
    /// It may have arrived.
    #[error(transparent)]
    Lost(Error),
    #[error("no usable reply: {0}")]
    Unanswered(String),
    #[error("refused with status {}", .0.status)]
    Refused(Box<Refusal>),
}

impl Failure {
    pub(crate) fn into_error(self, action: &Action) -> Error {
        let (mut error, open) = match self {
            Self::Unsent(error) => (error, false),
            Self::Lost(error) => (error, true),
            Self::Unanswered(_) => (Error::unavailable(self.to_string()), true),
            Self::Refused(refusal) => (refusal.error(), refusal.status >= 500 || refusal.status == 408),
        };
        error.cause = format!("{}: {}", action.name, error.cause);
        // A server error with a known cause, such as a lack of capacity, is a plain refusal.
        error.may_have_happened =
            open && action.effect == Effect::Change && error.class == ErrorClass::Unavailable;
        error
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.error().class == ErrorClass::NotFound)
    }
}

/// An error in a reply's body, or in an operation's result.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Fault {
    code: Option<String>,
    message: Option<String>,
    target: Option<String>,
    details: Option<Vec<Fault>>,
}

impl Fault {
    fn all(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(self.details.iter().flatten())
    }

    /// `status` is `None` in an operation's result.
    pub(crate) fn error(&self, status: Option<u16>) -> Error {
        let parts = self.all().flat_map(|fault| [&fault.code, &fault.message]).flatten();
        let said =
            parts.map(|part| tidy(part)).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        let code = self.code.as_deref().unwrap_or_default();
        let lower = said.to_lowercase();
        if needs_detach_to_resize(code, &lower) && matches!(status, None | Some(400 | 409)) {
            let cause =
                format!("Azure cannot resize this disk while it is attached to a running VM ({said})");
            return Error::new(ErrorClass::Conflict, cause).advise(
                "Stop the pods that use the volume. The resize finishes by itself once the disk is detached.",
            );
        }
        let class = classify(status, code, &lower);
        let error = match status {
            Some(status) if said.is_empty() => Error::new(class, format!("HTTP status {status}")),
            None if said.is_empty() => Error::new(class, "Azure gave no reason"),
            _ => Error::new(class, said),
        };
        let role = if lower.contains("microsoft.storage/") { "azure-files" } else { "azure" };
        match code {
            "AuthorizationFailed" | "LinkedAuthorizationFailed" => error.advise(format!(
                "Give the controller's identity the role in deploy/{role}/role.json on that scope."
            )),
            "ScopeLocked" => error.advise("Remove the lock from the resource or its group."),
            _ => error,
        }
    }
}

fn needs_detach_to_resize(code: &str, text: &str) -> bool {
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    code == "ChangeDiskSizeWhileAttachedNotAllowed"
        || has(&["resiz", "disk size"]) && has(&["running vm", "deallocated", "while it is attached"])
}

/// Azure gives one code to many causes, so the words count too.
fn classify(status: Option<u16>, code: &str, text: &str) -> ErrorClass {
    use ErrorClass::*;

    let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match (status, code) {
        (Some(429), _) => Throttled,
        // The next attempt has a new token.
        (_, "ExpiredAuthenticationToken") => Unavailable,
        (Some(401 | 403), _) | (_, "ScopeLocked" | "RequestDisallowedByPolicy") => Denied,
        _ if code.ends_with("ExceedsAccountLimit") => OverQuota,
        _ if code.contains("Quota") || has(&[" quota ", " quota.", " quota,"]) => OverQuota,
        _ if ["Subscription", "Authoriz", "KeyVault"].iter().any(|word| code.contains(word)) => Denied,
        _ if code.contains("Allocation") || code == "SkuNotAvailable" => OutOfCapacity,
        (Some(500..), _) => Unavailable,
        // A 404 with no such code is a proxy's, or is about the API itself.
        _ if code.ends_with("NotFound") => NotFound,
        _ if has(&["maximum number of data disks", "attached to a vm of this size"]) => MachineFull,
        _ if has(&["lun ", "lun'"]) && has(&["already", "in use"]) => DeviceTaken,
        _ if has(&["not supported for vm size", "ultrassdenabled", "requires a premium"]) => WrongMachine,
        _ if has(&["not an active virtual machine scale set vm"]) => NotFound,
        (Some(409 | 412), _) => Conflict,
        (_, "Conflict" | "OperationNotAllowed" | "OperationPreempted") => Conflict,
        _ if has(&[NOT_ATTACHED, "already attached", "being detached", "conflictinguserinput"]) => Conflict,
        (Some(400 | 413 | 422), _) | (None, "BadRequest") => Invalid,
        (None, _) if code.starts_with("Invalid") => Invalid,
        _ => Unavailable,
    }
}

/// A reply with a status of failure.
#[derive(Debug)]
pub(crate) struct Refusal {
    status: u16,
    fault: Fault,
    retry_after: Option<Duration>,
    /// The rate policies that have no requests left.
    exhausted: Vec<String>,
}

impl Refusal {
    pub(crate) fn new(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        // Compute's throttles come without the wrapper.
        let fault = Fault::deserialize(body.get("error").unwrap_or(&body)).unwrap_or_default();
        let header = |name: &str| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let remaining = header("x-ms-ratelimit-remaining-resource").flat_map(|list| list.split(','));
        let exhausted = remaining
            .filter_map(|policy| policy.trim().strip_suffix(";0"))
            .chain(fault.all().filter_map(|fault| fault.target.as_deref()))
            .map(str::to_lowercase)
            .collect();
        Self { status, retry_after: header("retry-after").find_map(seconds), exhausted, fault }
    }

    fn error(&self) -> Error {
        let error = if self.status != 429 {
            self.fault.error(Some(self.status))
        } else if self.throttles_one_resource() {
            Error::new(ErrorClass::Throttled, "Azure is throttling requests for this VM")
                .only(Scope::Resource)
        } else {
            Error::new(ErrorClass::Throttled, "Azure is throttling the subscription's requests")
        };
        Error { retry_after: self.retry_after, ..error }
    }

    /// Compute's policies come in pairs, such as `UpdateVMResource` and `UpdateVMSubscriptionMaximum`.
    fn throttles_one_resource(&self) -> bool {
        self.exhausted.iter().any(|policy| policy.ends_with("resource"))
            && !self.exhausted.iter().any(|policy| policy.contains("subscription"))
    }
}

pub(crate) fn seconds(retry_after: &str) -> Option<Duration> {
    Some(Duration::from_secs(retry_after.trim().parse::<u64>().ok()?.min(LONGEST_WAIT_SECONDS)))
}

/// Whether `text` has `name` as a whole word.
pub fn mentions(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
    words.any(|word| word.trim_end_matches('.').eq_ignore_ascii_case(name))
}

/// One short line, without the IDs and times that differ between repeats.
pub(crate) fn tidy(message: &str) -> String {
    let markers = ["trace id", "correlation id", "correlationid", "request id", "requestid", "tracking id"];
    let lower = message.to_ascii_lowercase();
    let end = markers.iter().filter_map(|marker| lower.find(marker)).min().unwrap_or(message.len());
    let message = redact(&message[..end]);
    let words = message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(LONGEST_MESSAGE).collect()
}

pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    tidy(&http::root_cause(error))
}
