//! What Compute Engine's errors mean.

use std::time::Duration;

use google_cloud_compute_v1::model;
use google_cloud_gax::error::rpc::{Status, StatusDetails};
use hawser_provider::{
    Action, Effect, Error,
    ErrorClass::{
        self, Conflict, Denied, Invalid, MachineFull, NotFound, OutOfCapacity, OverQuota, Throttled,
        Unavailable, WrongMachine,
    },
    Scope, redact,
};
use hawser_provider_common::http::root_cause;

use super::wire::Failure;

pub(crate) const KMS_ADVICE: &str = "Check that the KMS key is enabled and in the disk's region, and that the \
    project's Compute Engine service agent has roles/cloudkms.cryptoKeyEncrypterDecrypter on it.";
const CREDENTIALS_ADVICE: &str = "Check the controller's Google credentials: token-url, GOOGLE_APPLICATION_CREDENTIALS \
    or its workload identity.";
const COPY_RATE_ADVICE: &str = "Compute Engine allows 6 snapshots of a disk in an hour, 6 restores of a snapshot \
    in a zone in an hour, and one clone of a disk in 30 seconds. Hawser keeps trying.";

/// A Hyperdisk changes only every few hours, so asking often gains nothing.
const RATIONED_RETRY: Duration = Duration::from_secs(15 * 60);
const LONGEST_MESSAGE: usize = 500;

pub(super) fn from_request(action: &Action, failure: &Failure) -> Error {
    let name = action.name;
    let (mut error, is_refused) = match failure {
        Failure::NoToken(error) => {
            let class = if error.is_transient() { Unavailable } else { Denied };
            let cause = format!("{name}: no access token: {}", tidy(&without_body(&error.to_string())));
            (Error::new(class, cause).advise(CREDENTIALS_ADVICE), true)
        }
        Failure::Broken(error) => {
            // The outer errors quote the URL, which differs between repeats.
            let cause = tidy(&root_cause(error));
            (Error::unavailable(format!("{name}: {cause}")), error.is_connect() || error.is_builder())
        }
        Failure::Garbled(why) => (Error::unavailable(format!("{name}: {why}")), false),
        Failure::Refused { status, headers, body } => {
            // Empty if it is not in Google's form, as a proxy's is not.
            let reply = Status::try_from(body).unwrap_or_default();
            let reason = reply.details.iter().find_map(|detail| match detail {
                StatusDetails::ErrorInfo(info) => Some(info.reason.as_str()),
                _ => None,
            });
            let mut error = classify(name, status.as_u16(), reason.unwrap_or_default(), &reply.message);
            let delay = headers.get("retry-after").and_then(|delay| delay.to_str().ok()?.parse().ok());
            error.retry_after =
                delay.map(|seconds| Duration::from_secs(seconds).min(RATIONED_RETRY)).or(error.retry_after);
            (error, matches!(status.as_u16(), 400..=407 | 409..=499))
        }
    };
    error.may_have_happened = action.effect == Effect::Change && error.class == Unavailable && !is_refused;
    error
}

/// The library quotes whole replies of token servers and whole token files, which hold credentials that only it
/// knows. OAuth's code for the failure is all that is kept of them.
fn without_body(message: &str) -> String {
    const CODES: [&str; 7] = [
        "invalid_request",
        "invalid_client",
        "invalid_grant",
        "invalid_scope",
        "invalid_target",
        "unauthorized_client",
        "access_denied",
    ];
    let Some((head, body)) = message.split_once(", body=<") else { return message.into() };
    CODES
        .iter()
        .find(|code| body.contains(*code))
        .map_or_else(|| head.into(), |code| format!("{head}: {code}"))
}

/// How a finished operation failed, if it did. Its first error decides.
pub(super) fn from_operation(operation: &model::Operation) -> Option<Error> {
    let status = operation
        .http_error_status_code
        .and_then(|status| u16::try_from(status).ok())
        .filter(|&status| status >= 400);
    let first = operation.error.as_ref().and_then(|error| error.errors.first());
    if first.is_none() && status.is_none() {
        return None;
    }
    let code = first.and_then(|error| error.code.as_deref()).unwrap_or_default();
    let message =
        first.and_then(|error| error.message.as_deref()).or(operation.http_error_message.as_deref());
    let name = format!("the {} operation", operation.operation_type.as_deref().unwrap_or("Compute"));
    Some(classify(&name, status.unwrap_or(500), code, message.unwrap_or_default()))
}

/// Several causes share a `reason`, so the message has a say. Replies spell a reason `likeThis` or `LIKE_THIS`.
fn classify(name: &str, status: u16, reason: &str, message: &str) -> Error {
    let said = match (reason, message) {
        ("", "") => format!("HTTP status {status}"),
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{reason}: {message}"),
    };
    let is = |class: ErrorClass| Error::new(class, tidy(&format!("{name}: {said}")));
    let (reason, message) = (reason.replace('_', "").to_ascii_lowercase(), message.to_ascii_lowercase());
    // Messages quote names, which must not sway the class. No name holds a space.
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match reason.as_str() {
        _ if says(&["pending operations", "queued operations"]) => is(Throttled).only(Scope::Resource),
        _ if says(&["being rate limited", "once every"]) => is(Conflict)
            .retry_after(RATIONED_RETRY)
            .advise("Compute Engine allows a Hyperdisk to change only every few hours. Hawser keeps trying."),
        // One source's ration must not slow down the project's other changes.
        _ if says(&["too frequent operations from the source"]) => is(Conflict).advise(COPY_RATE_ADVICE),
        "resourceoperationrateexceeded" if name.starts_with("instances.") => is(Throttled).only(Scope::Resource),
        "ratelimitexceeded" | "userratelimitexceeded" | "resourceoperationrateexceeded" | "concurrentoperationsquotaexceeded" => is(Throttled),
        _ if status == 429 && !reason.contains("quota") && !reason.contains("pool") || says(&["rate limit exceeded", "per minute"]) => is(Throttled),
        _ if reason.contains("resourcepoolexhausted") || says(&["does not have enough resources"]) => is(OutOfCapacity),
        _ if reason.ends_with("quotaexceeded") || says(&["quota '"]) => {
            is(OverQuota).advise("Delete unused disks, or raise the project's Compute Engine quota.")
        }
        _ if says(&["maximum_persistent_disks", "disks count should be", "maximum number of disks", "maximum number of persistent disks"]) => is(MachineFull),
        _ if says(&["machine type", "features are not compatible"]) && says(&["cannot be used", "not compatible", "not support"]) => {
            is(WrongMachine).advise("Run the pod on a machine family that takes this type of disk.")
        }
        _ if reason.starts_with("kms") || says(&["cloud kms"]) => is(Denied).advise(KMS_ADVICE),
        _ if says(&["no attached disk found"]) => is(NotFound),
        "resourceinusebyanotherresource" | "resourcenotready" | "alreadyexists" | "resourcealreadyexists" => is(Conflict),
        _ if says(&["already being used", "already attached", "already in use", "is not ready", "ongoing mutation", "must be larger than"]) => is(Conflict),
        _ if status == 404 || reason.ends_with("notfound") => match () {
            // Only a reply that names the thing itself says that it is absent.
            () if says(&["/disks/", "/instances/", "/operations/", "/snapshots/", "/images/"]) => is(NotFound),
            () if says(&["/disktypes/", "/storagepools/"]) => is(Invalid),
            () if says(&["projects/"]) => is(Denied).advise("Check the project's ID and the zone."),
            () => is(Unavailable).advise("Check the Compute endpoint."),
        },
        "internalerror" | "backenderror" | "operationcanceledbyuser" => is(Unavailable),
        "invalidusage" | "unsupportedoperation" | "invalidfieldvalue" => is(Invalid),
        _ => match status {
            400 => is(Invalid),
            401 => is(Denied).advise(CREDENTIALS_ADVICE),
            403 => is(Denied).advise("Give the controller's service account the role in deploy/gce/role.yaml, and roles/iam.serviceAccountUser on the nodes' service account."),
            409 | 412 => is(Conflict),
            _ => is(Unavailable),
        },
    }
}

/// One short line, less the tracking code that makes each internal error differ.
fn tidy(text: &str) -> String {
    let text = text.split_once("(Code: ").map_or(text, |(before, _)| before);
    let text = redact(text);
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(LONGEST_MESSAGE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_has_its_class() {
        for (status, reason, message, class) in [
            (403, "rateLimitExceeded", "Rate Limit Exceeded", Throttled),
            (403, "RATE_LIMIT_EXCEEDED", "Quota exceeded for quota metric 'Queries'", Throttled),
            (429, "", "", Throttled),
            (
                403,
                "forbidden",
                "Required 'compute.disks.get' permission for 'projects/p/zones/z/disks/quota'",
                Denied,
            ),
            (403, "QUOTA_EXCEEDED", "Quota 'SSD_TOTAL_GB' exceeded.", OverQuota),
            (503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "", OutOfCapacity),
            (
                400,
                "UNSUPPORTED_OPERATION",
                "Maximum hyperdisk-balanced disks count should be less than or equal to [16]",
                MachineFull,
            ),
            (
                400,
                "LIMIT_EXCEEDED",
                "Exceeded limit 'maximum_persistent_disks' on resource 'vm'.",
                MachineFull,
            ),
            (
                400,
                "badRequest",
                "pd-ssd disk type cannot be used by n4-standard-2 machine type.",
                WrongMachine,
            ),
            (400, "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "", Conflict),
            (
                403,
                "RESOURCE_OPERATION_RATE_EXCEEDED",
                "Too frequent operations from the source resource.",
                Conflict,
            ),
            (
                400,
                "invalidResourceUsage",
                "Disk cannot be resized while there is an ongoing mutation.",
                Conflict,
            ),
            (404, "notFound", "The resource 'projects/p/global/images/i' was not found", NotFound),
            (400, "kmsPermissionDenied", "", Denied),
            (400, "invalid", "Disk size cannot be smaller than 4 GB", Invalid),
            (404, "notFound", "The resource 'projects/p/zones/z/disks/d' was not found", NotFound),
            (404, "notFound", "The resource 'projects/p/zones/z/diskTypes/d' was not found", Invalid),
            (404, "notFound", "The resource 'projects/p' was not found", Denied),
            (404, "", "", Unavailable),
            (503, "backendError", "", Unavailable),
        ] {
            assert_eq!(classify("disks.get", status, reason, message).class, class, "{reason} {message}");
        }
    }

    #[test]
    fn repeats_of_a_failure_read_the_same() {
        let error = classify("disks.get", 503, "backendError", "Internal\n\u{1b}error. (Code: '5A1B.C2')");
        assert_eq!(error.cause, "disks.get: backendError: Internal error.");
    }
}
