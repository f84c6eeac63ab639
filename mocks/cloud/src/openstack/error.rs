//! Faults, in the form that Cinder and Nova share.

use serde_json::{Value, json};

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub status: u16,
    /// The key of the reply.
    pub name: String,
    pub message: String,
}

impl Error {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        let name = match status {
            400 => "badRequest",
            401 => "error",
            403 => "forbidden",
            404 => "itemNotFound",
            409 => "conflictingRequest",
            413 | 429 => "overLimit",
            _ => "computeFault",
        };
        Self { status, name: name.into(), message: message.into() }
    }

    pub(super) fn bad(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub(super) fn invalid_volume(reason: impl AsRef<str>) -> Self {
        Self::bad(format!("Invalid volume: {}", reason.as_ref()))
    }

    pub(super) fn missing(kind: &str, id: &str) -> Self {
        Self::new(404, format!("{kind} {id} could not be found."))
    }

    pub(super) fn unauthorized() -> Self {
        Self::new(401, "The request you have made requires authentication.")
    }

    pub(super) fn throttled() -> Self {
        Self::new(429, "Too many requests.")
    }

    pub(super) fn envelope(&self) -> Value {
        json!({&self.name: {"code": self.status, "message": self.message}})
    }
}
