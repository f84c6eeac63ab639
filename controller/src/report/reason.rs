use std::fmt;

macro_rules! reasons {
    (normal: [$($normal:ident),* $(,)?], warning: [$($warning:ident),* $(,)?] $(,)?) => {
        /// The reason of an event. Where the CSI sidecars have one for the same outcome, it is theirs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($normal,)*
            $($warning,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$normal,)* $(Self::$warning,)*];

            pub fn is_warning(self) -> bool {
                matches!(self, $(Self::$warning)|*)
            }
        }
    };
}

reasons! {
    normal: [
        Provisioning,
        ProvisioningSucceeded,
        ProvisioningAbandoned,
        VolumeDeleted,
        VolumeAttached,
        VolumeDetached,
        VolumeVerified,
        Resizing,
        FileSystemResizeRequired,
        VolumeResizeSuccessful,
        VolumeModify,
        VolumeModifySuccessful,
        VolumeModifyCanceled,
        Snapshotting,
        SnapshotCreated,
        SnapshotReady,
        SnapshotDeleted,
        VolumeLimitPublished,
        NodeRestored,
        PodRemoved,
        VolumeHeld,
        VolumeExpired,
        VolumeRestored,
        VolumeTagged,
        Waiting,
    ],
    warning: [
        ProvisioningFailed,
        ProvisioningWarning,
        VolumeFailedDelete,
        DiskKept,
        VolumeAttachFailed,
        VolumeDetachFailed,
        VolumeDetachedInUse,
        ClientFenced,
        StrayAttachmentRemoved,
        AttachesStuck,
        VolumeVerifyFailed,
        VolumeNotAttached,
        VolumeReattached,
        VolumeResizeFailed,
        VolumeModifyFailed,
        VolumeModifyWarning,
        SnapshotWarning,
        SnapshotCreationFailed,
        SnapshotContentCheckandUpdateFailed,
        SnapshotDeleteError,
        SourceProtectionFailed,
        VolumeLimitFailed,
        InTreeVolumeRefused,
        LeaseHeld,
        NodeFailedOver,
        FailoverFailed,
        TagRefused,
        VolumeTagFailed,
    ],
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What the controller is doing for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activity {
    Provision,
    Reclaim,
    Attach,
    Detach,
    Verify,
    Resize,
    Modify,
    Snapshot,
    /// Of a snapshot that was taken elsewhere.
    CheckSnapshot,
    DeleteSnapshot,
    Protect,
    Limit,
    Failover,
    Tag,
}

impl Activity {
    /// The `operation` label of the metrics.
    pub(crate) fn label(self) -> &'static str {
        self.facts().0
    }

    pub(crate) fn verb(self) -> &'static str {
        self.facts().1
    }

    pub(crate) fn failure(self) -> Reason {
        self.facts().2
    }

    fn facts(self) -> (&'static str, &'static str, Reason) {
        match self {
            Self::Provision => ("provision", "provision", Reason::ProvisioningFailed),
            Self::Reclaim => ("reclaim", "delete the disk", Reason::VolumeFailedDelete),
            Self::Attach => ("attach", "attach", Reason::VolumeAttachFailed),
            Self::Detach => ("detach", "detach", Reason::VolumeDetachFailed),
            Self::Verify => ("verify", "verify the attachment", Reason::VolumeVerifyFailed),
            Self::Resize => ("resize", "resize", Reason::VolumeResizeFailed),
            Self::Modify => ("modify", "modify", Reason::VolumeModifyFailed),
            Self::Snapshot => ("snapshot", "make the snapshot", Reason::SnapshotCreationFailed),
            Self::CheckSnapshot => {
                ("check_snapshot", "use the snapshot", Reason::SnapshotContentCheckandUpdateFailed)
            }
            Self::DeleteSnapshot => ("delete_snapshot", "delete the snapshot", Reason::SnapshotDeleteError),
            Self::Protect => {
                ("protect", "protect or release the source of a copy", Reason::SourceProtectionFailed)
            }
            Self::Limit => ("limit", "publish the volume limit", Reason::VolumeLimitFailed),
            Self::Failover => ("failover", "fail over", Reason::FailoverFailed),
            Self::Tag => ("tag", "tag the disk", Reason::VolumeTagFailed),
        }
    }
}
