//! What follows from a problem: how loudly it is reported, and when its work is tried again.

use std::time::Duration;

use hawser_provider::{Error, ErrorClass};

use super::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// Not worth an event.
    Silent,
    /// Expected to pass by itself.
    Routine,
    Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrpcCode {
    InvalidArgument = 3,
    NotFound = 5,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Unavailable = 14,
}

/// When to try again. A change to what is wanted always cuts the pause short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Now,
    Soon,
    Backoff {
        at_least: Duration,
        at_most: Duration,
    },
    /// Someone has to change something first.
    Rarely,
}

impl Problem {
    pub(crate) fn severity(&self) -> Severity {
        match self {
            Self::Unscheduled | Self::Unprotected | Self::Attaching | Self::Outdated | Self::NotLeading => {
                Severity::Silent
            }
            Self::StillAttached(_)
            | Self::SourceNotReady(_)
            | Self::Cutting
            | Self::Copying
            | Self::Rationed(_)
            | Self::Restoring(_)
            | Self::Unowned
            | Self::NodeCrowded(_)
            | Self::InProgress(_)
            | Self::Confirming
            | Self::HandingOver
            | Self::MachineAlive { .. }
            | Self::NotYetFenced
            | Self::FailoverCapped(_)
            | Self::Evacuating(_)
            | Self::Populator(_) => Severity::Routine,
            _ => Severity::Failure,
        }
    }

    pub(crate) fn retry(&self) -> Retry {
        /// The scheduler's next choice may be a zone with room, and should not wait long for its turn.
        const AFTER_STOCK_OUT: Duration = Duration::from_secs(60);
        /// An application may hold its writes until it hears that the snapshot is cut.
        const WHILE_FROZEN: Duration = Duration::from_secs(4);
        /// A snapshot can take hours, and its end is seen at most this late.
        const SLOWEST_POLL: Duration = Duration::from_secs(30);
        /// A pod waits for the news that its old machine is off.
        const WHILE_DOWN: Duration = Duration::from_secs(8);
        match self {
            Self::Outdated => Retry::Now,
            Self::MachineAlive { .. }
            | Self::DetachHeld { .. }
            | Self::Evacuating(_)
            | Self::FailoverStalled(_) => Retry::Backoff { at_least: Duration::ZERO, at_most: WHILE_DOWN },
            Self::NotYetFenced | Self::FailoverCapped(_) => Retry::Soon,
            Self::Cutting => Retry::Backoff { at_least: Duration::ZERO, at_most: WHILE_FROZEN },
            Self::Copying | Self::Rationed(_) | Self::Unlisted(_) | Self::HandingOver => {
                Retry::Backoff { at_least: Duration::ZERO, at_most: SLOWEST_POLL }
            }
            Self::NodeCrowded(_) | Self::InProgress(_) | Self::Confirming | Self::NotLeading => Retry::Soon,
            Self::HandedBack(_) | Self::Cloud(Error { class: ErrorClass::OutOfCapacity, .. }) => {
                Retry::Backoff { at_least: Duration::ZERO, at_most: AFTER_STOCK_OUT }
            }
            Self::Cloud(Error { class: ErrorClass::Invalid, .. })
            | Self::Malformed(_)
            | Self::Unsupported(_)
            | Self::NewerRecord { .. }
            | Self::BadClass { .. }
            | Self::BadSource { .. }
            | Self::SnapshotFailed { .. }
            | Self::Infeasible { .. }
            | Self::Populator(_) => Retry::Rarely,
            Self::Cloud(Error { retry_after: Some(delay), .. }) => {
                Retry::Backoff { at_least: *delay, at_most: Duration::MAX }
            }
            _ => Retry::Backoff { at_least: Duration::ZERO, at_most: Duration::MAX },
        }
    }

    /// For `attachError.errorCode` and the reason of a condition. Kubelet fails the pod for good on
    /// `ResourceExhausted`, so only a node that is known to be full gets it.
    pub(crate) fn grpc_code(&self) -> GrpcCode {
        match self.label() {
            _ if matches!(self, Self::NodeFull { .. }) => GrpcCode::ResourceExhausted,
            _ if self.retry() == Retry::Rarely => GrpcCode::InvalidArgument,
            "not_found" => GrpcCode::NotFound,
            "denied" => GrpcCode::PermissionDenied,
            "throttled" | "unavailable" | "kubernetes" => GrpcCode::Unavailable,
            _ => GrpcCode::FailedPrecondition,
        }
    }

    /// The `outcome` label of the metrics.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Cloud(error)
            | Self::GaveUp(error)
            | Self::HandedBack(error)
            | Self::Infeasible { error, .. } => error.class.label(),
            Self::Api(_) | Self::WatchBehind | Self::SecretUnreadable { .. } | Self::Unlisted(_) => {
                "kubernetes"
            }
            Self::Bug(_) | Self::NoProgress => "internal",
            Self::NodeFull { .. } => ErrorClass::MachineFull.label(),
            Self::DiskGone(_) | Self::SnapshotGone(_) | Self::MachineGone(_) | Self::NoVolume(_) => {
                ErrorClass::NotFound.label()
            }
            Self::AttachStuck { .. } | Self::AttachLost(_) | Self::DetachStuck { .. } => "stuck",
            _ if self.severity() != Severity::Failure => "waiting",
            _ if self.retry() == Retry::Rarely => ErrorClass::Invalid.label(),
            _ => "blocked",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_cloud_says_fails_a_pod_by_itself() {
        use ErrorClass::*;
        for class in [Throttled, OverQuota, OutOfCapacity, MachineFull, DeviceTaken, Unavailable] {
            assert_ne!(Problem::Cloud(Error::new(class, "no")).grpc_code() as u8, 8, "{class:?}");
        }
        assert_eq!(
            Problem::NodeFull { node: "a".into(), kind: "small".into(), disks: 3 }.grpc_code() as u8,
            8
        );
    }
}
