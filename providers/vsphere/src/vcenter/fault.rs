//! What vCenter says when it refuses a request or a task fails.

use hawser_provider::{Error, ErrorClass};

use super::xml::Element;
use crate::ids::excerpt;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) detail: Element,
    message: String,
}

impl Fault {
    /// From a SOAP `Fault`.
    pub(super) fn of_reply(fault: &Element) -> Self {
        let mut detail =
            fault.at("detail").and_then(|detail| detail.children.first()).cloned().unwrap_or_default();
        if detail.kind.is_empty() {
            detail.kind = detail.name.strip_suffix("Fault").unwrap_or("SystemError").into();
        }
        Self { detail, message: fault.text("faultstring").unwrap_or_default().into() }
    }

    /// From a `LocalizedMethodFault`.
    pub(crate) fn localized(fault: &Element) -> Self {
        let message = fault.text("localizedMessage").or(fault.text("fault/reason")).unwrap_or_default();
        Self { detail: fault.at("fault").cloned().unwrap_or_default(), message: message.into() }
    }

    pub(crate) fn kind(&self) -> &str {
        match (self.detail.kind.as_str(), self.detail.at("faultCause/fault")) {
            ("CnsFault", Some(cause)) => &cause.kind,
            (kind, _) => kind,
        }
    }

    /// A view lasts as long as its session.
    pub(super) fn ends_the_session(&self) -> bool {
        self.kind() == "NotAuthenticated"
            || self.detail.at("obj").is_some_and(|gone| gone.kind == "ContainerView")
    }

    /// `what` is the request or task that failed.
    pub(crate) fn error(&self, what: &str) -> Error {
        let class = match self.kind() {
            "NoPermission" | "InvalidLogin" | "PasswordExpired" => ErrorClass::Denied,
            "NotFound"
            | "FileNotFound"
            | "ManagedObjectNotFound"
            | "CnsVolumeNotFoundFault"
            | "CnsSnapshotNotFoundFault"
            | "CnsNotRegisteredFault" => ErrorClass::NotFound,
            "ResourceInUse" | "TaskInProgress" | "ConcurrentAccess" | "FileLocked" | "InvalidState"
            | "AlreadyExists" => ErrorClass::Conflict,
            "NoDiskSpace" | "InsufficientStorageSpace" => ErrorClass::OutOfCapacity,
            "TooManyDevices" => ErrorClass::MachineFull,
            "InvalidArgument" | "InvalidRequest" | "InvalidDatastore" | "NotSupported" | "MethodNotFound" => {
                ErrorClass::Invalid
            }
            _ => ErrorClass::Unavailable,
        };
        let details = self.detail.all("faultMessage").filter_map(|detail| detail.text("message"));
        let words = Vec::from_iter([self.message.as_str()].into_iter().chain(details)).join(" ");
        let cause = format!("{what} failed with {}: {}", excerpt(self.kind()), excerpt(words.trim()));
        let error = Error::new(class, cause.trim_end_matches([':', ' ']));
        match self.detail.text("privilegeId").filter(|_| class == ErrorClass::Denied) {
            Some(privilege) => {
                error.advise(format!("Give Hawser's user the privilege {}", excerpt(privilege)))
            }
            None => error,
        }
    }
}

/// A request's error, with the fault behind it if there was one.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) fault: Option<Box<Fault>>,
}

impl Failure {
    pub(super) fn ends_the_session(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.ends_the_session())
    }

    pub(crate) fn kind(&self) -> &str {
        self.fault.as_ref().map_or("", |fault| fault.kind())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, fault: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
