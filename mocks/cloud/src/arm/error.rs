//! ARM's errors.

use serde::{Deserialize, Serialize};

/// An error as ARM would send it. The world controls fail with these too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidParameter", message)
    }

    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(super) fn not_allowed(message: impl Into<String>) -> Self {
        Self::new(409, "OperationNotAllowed", message)
    }

    pub(crate) fn missing(name: &str) -> Self {
        Self::invalid(format!("Required parameter '{name}' is missing (null)."))
    }

    pub(crate) fn no_location() -> Self {
        Self::new(400, "LocationRequired", "The location property is required.")
    }

    pub(super) fn unknown_member(name: &str, object: &str) -> Self {
        Self::bad_request(format!("Could not find member '{name}' on object of type '{object}'."))
    }

    pub(super) fn immutable(name: &str) -> Self {
        Self::new(409, "PropertyChangeNotAllowed", format!("Changing property '{name}' is not allowed."))
    }

    pub(super) fn concurrent() -> Self {
        Self::new(409, "Conflict", "The request failed due to conflict with a concurrent request.")
    }

    pub(crate) fn not_found(id: &str) -> Self {
        let group = id.split('/').nth(4).unwrap_or_default();
        let path = id.split_once("/providers/").map_or(id, |(_, path)| path);
        let message = format!("The Resource '{path}' under resource group '{group}' was not found.");
        Self::new(404, "ResourceNotFound", message)
    }

    pub(super) fn preempted() -> Self {
        let message = "Operation execution has been preempted by a more recent operation.";
        Self::new(409, "OperationPreempted", message)
    }

    pub(super) fn throttled() -> Self {
        let message = "The server rejected the request because too many requests have been received for \
                       this subscription.";
        Self::new(429, "OperationNotAllowed", message)
    }

    pub(super) fn denied(client: &str, action: &str, scope: &str) -> Self {
        let message = format!(
            "The client '{client}' with object id '{client}' does not have authorization to perform action \
             '{action}' over scope '{scope}' or the scope is invalid."
        );
        Self::new(403, "AuthorizationFailed", message)
    }

    pub(super) fn internal() -> Self {
        Self::new(500, "InternalServerError", "Encountered internal server error.")
    }

    pub(super) fn check_status(status: u16) -> Result<()> {
        ensure!(
            (400..600).contains(&status),
            Self::invalid(format!("An error's status is 400 to 599, not {status}."))
        );
        Ok(())
    }
}

/// Returns the error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $error:expr $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return Err($error);
        }
    };
}
pub(crate) use ensure;
