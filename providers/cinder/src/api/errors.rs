//! What a refusal means. OpenStack has few status codes and no error codes, so some are told by their words.

use std::collections::BTreeMap;

use hawser_provider::{Action, Error, ErrorClass, redact};
use hawser_provider_common::http::{Answer, unanswered};
use serde::Deserialize;

use crate::ids::Uuid;

const LONGEST_MESSAGE: usize = 400;

#[derive(Deserialize)]
struct Fault {
    message: String,
}

pub(super) fn refusal(service: &str, action: &Action, answer: &Answer) -> Error {
    use ErrorClass::{Conflict, Denied, Invalid, MachineFull, NotFound, OverQuota, Throttled, WrongMachine};

    // Such as {"itemNotFound": {"code": 404, "message": "..."}}.
    let fault = serde_json::from_slice::<BTreeMap<String, Fault>>(&answer.body)
        .ok()
        .and_then(|mut all| all.pop_first());
    let (status, is_openstack) = (answer.status.as_u16(), fault.is_some());
    let said = match &fault {
        Some((name, Fault { message })) => tidy(&format!("{status} {name}: {message}")),
        None => answer.status.to_string(),
    };
    let says = |words: &str| said.to_lowercase().contains(words);
    let retry_after = answer.retry_after().filter(|delay| !delay.is_zero());
    let (class, advice) = match status {
        429 => (Throttled, None),
        413 if retry_after.is_some() || says("rate-limit") || says("rate limit") => (Throttled, None),
        413 => (OverQuota, None),
        403 if says("number of disk devices") => (MachineFull, None),
        401 | 403 => (Denied, None),
        // A proxy's 404 says nothing of the resource.
        404 if is_openstack => (NotFound, None),
        406 => (
            Invalid,
            Some("For a cloud this old, set ignore-volume-microversion = true under [BlockStorage]"),
        ),
        409 | 412 => (Conflict, None),
        400 if says("not in the same availability_zone") => (
            Invalid,
            Some(
                "Nova forbids attachments across zones (cross_az_attach), so only a node in the volume's zone can use \
                 it. Turn ignore-volume-az off, or have the cloud's operator allow them",
            ),
        ),
        400 if says("must be in the same availability zone") => (
            WrongMachine,
            Some("This cloud makes a copy only in the zone of its source, so run the pod there"),
        ),
        // Both refer to the resource's state.
        400 if says("invalid volume:") || says("invalid snapshot:") || says("invalid backup:") => {
            (Conflict, None)
        }
        400 => (Invalid, None),
        _ => return Error { retry_after, ..unanswered(service, action.effect, &said) },
    };
    let error = Error::new(class, format!("{service} answered {} with {said}", action.name));
    Error { advice: advice.map(Into::into), retry_after, ..error }
}

/// Whether `error` says that this very resource does not exist, and not some part of the path to it.
pub(crate) fn is_about(error: &Error, id: &Uuid) -> bool {
    error.class == ErrorClass::NotFound && error.cause.contains(id.as_str())
}

/// One short line, without the request IDs that would keep events from merging.
pub(super) fn tidy(message: &str) -> String {
    let message = redact(message);
    let words = message.split(|c: char| c.is_whitespace() || c.is_control());
    let words = words
        .filter(|word| !word.is_empty() && !word.starts_with("(Request-ID") && !word.starts_with("req-"));
    let mut line = Vec::from_iter(words).join(" ");
    line.truncate(line.floor_char_boundary(LONGEST_MESSAGE));
    line.trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use serde_json::json;

    use super::*;
    use crate::api::actions::ATTACH;

    fn error(status: u16, body: String) -> Error {
        let status = StatusCode::from_u16(status).unwrap();
        refusal("Nova", &ATTACH, &Answer { status, headers: Default::default(), body: body.into() })
    }

    fn fault(status: u16, message: &str) -> Error {
        error(status, json!({"fault": {"code": status, "message": message}}).to_string())
    }

    #[test]
    fn a_refusal_is_classed_by_its_status_and_its_words() {
        for (status, message, class) in [
            (400, "Invalid input received: Invalid volume: status must be available", ErrorClass::Conflict),
            (
                400,
                "Invalid volume: Instance a and volume b are not in the same availability_zone.",
                ErrorClass::Invalid,
            ),
            (400, "Volume must be in the same availability zone as the snapshot", ErrorClass::WrongMachine),
            (403, "The maximum allowed number of disk devices (26) to attach", ErrorClass::MachineFull),
            (403, "Policy doesn't allow it", ErrorClass::Denied),
            (413, "Requested volume or snapshot exceeds allowed gigabytes quota.", ErrorClass::OverQuota),
            (413, "This request was rate-limited.", ErrorClass::Throttled),
            (504, "", ErrorClass::Unavailable),
        ] {
            let error = fault(status, message);
            assert_eq!((error.class, error.may_have_happened), (class, status == 504), "{message}");
        }
        assert_eq!(error(404, "<html>".into()).class, ErrorClass::Unavailable);
    }

    #[test]
    fn a_message_is_one_short_line_that_repeats() {
        let error = fault(409, "It is\nlocked. (Request-ID: req-1234)");
        assert_eq!(error.cause, "Nova answered servers.attach with 409 fault: It is locked");
        assert!(fault(400, &"é".repeat(1000)).cause.len() < 500);
    }
}
