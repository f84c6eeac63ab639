//! The parts of a snapshot that are used, and the state that they add up to.

use azure_core_legacy::date::parse_rfc3339;
use hawser_provider::{Action, DiskId, Error, Properties, Size, Snapshot, SnapshotId, SnapshotState};
use serde::Deserialize;

use super::{
    actions,
    fields::{CreationData, is, is_copying, size},
    read::{Resource, lacks},
};
use crate::{
    ids::{self, SnapshotPath},
    manager::errors,
    plan::{attribute, tags::SOURCE_DISK},
};

#[derive(Deserialize)]
pub(super) struct SnapshotRecord {
    pub id: String,
    location: Option<String>,
    tags: Option<Properties>,
    #[serde(default)]
    properties: SnapshotProperties,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotProperties {
    #[serde(rename = "diskSizeGB")]
    gib: Option<i32>,
    disk_size_bytes: Option<u64>,
    provisioning_state: Option<String>,
    snapshot_access_state: Option<String>,
    completion_percent: Option<f64>,
    copy_completion_error: Option<CopyError>,
    creation_data: Option<CreationData>,
    time_created: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CopyError {
    error_code: Option<String>,
    error_message: Option<String>,
}

impl Resource for SnapshotRecord {
    const GET: Action = actions::GET_SNAPSHOT;
    const LIST: Action = actions::LIST_SNAPSHOTS;
    /// The first with instant access.
    const API: &str = "2025-01-02";

    fn locate(id: &str) -> Result<(String, String), Error> {
        SnapshotPath::parse(id).map(|path| (path.group.path("snapshots"), path.name))
    }

    fn canonical_id(&self) -> String {
        self.id.to_lowercase()
    }

    fn checked(self) -> Result<Self, Error> {
        match self.properties.provisioning_state {
            Some(_) => Ok(self),
            None => Err(lacks(&self.id, "provisioningState")),
        }
    }
}

impl SnapshotRecord {
    /// The ID of the disk or snapshot that it was made from.
    pub(super) fn source(&self) -> Option<&str> {
        self.properties.creation_data.as_ref()?.source_resource_id.as_deref()
    }

    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        attribute(self.tags.as_ref()?, key)
    }

    pub(super) fn is_of(&self, disk: &DiskId) -> bool {
        let tagged = self.tag(SOURCE_DISK);
        let copied = self.source().is_some_and(|source| SnapshotPath::parse(source).is_ok());
        (if copied { tagged } else { self.source() }).is_some_and(|id| id.to_lowercase() == disk.as_str())
    }

    pub(super) fn region(&self) -> Option<String> {
        self.location.as_deref().and_then(ids::region)
    }

    pub(super) fn size(&self) -> Size {
        size(self.properties.disk_size_bytes, self.properties.gib)
    }

    /// Instant access makes a snapshot ready before it is complete enough to go to another region.
    pub(super) fn is_complete(&self) -> bool {
        self.state() == SnapshotState::Ready && !is_copying(self.properties.completion_percent)
    }

    pub(super) fn state(&self) -> SnapshotState {
        let SnapshotProperties { provisioning_state: state, snapshot_access_state: access, .. } =
            &self.properties;
        if is(state, "Deleting") {
            SnapshotState::Deleting
        } else if let Some(CopyError { error_code, error_message }) = &self.properties.copy_completion_error {
            let said: Vec<_> =
                error_code.iter().chain(error_message).map(|part| errors::tidy(part)).collect();
            SnapshotState::Failed(format!("Azure's background copy failed ({})", said.join(": ")))
        } else if is(state, "Failed") || is(state, "Canceled") {
            SnapshotState::Failed("Azure failed to make it; the group's activity log has the reason".into())
        } else if !is(state, "Succeeded") {
            SnapshotState::Cutting
        } else if is(access, "Pending")
            || (is_copying(self.properties.completion_percent) && !is(access, "InstantAccess"))
        {
            SnapshotState::Copying
        } else {
            SnapshotState::Ready
        }
    }

    pub(super) fn to_snapshot(&self) -> Snapshot {
        let taken_at = self.properties.time_created.as_deref().and_then(|time| parse_rfc3339(time).ok());
        Snapshot {
            id: SnapshotId::new(self.canonical_id()),
            handle: self.id.clone(),
            // Whole GiB, as the vendor says it. A claim of that size restores the odd bytes of a VHD too.
            size: self.properties.gib.map_or_else(|| self.size(), |gib| size(None, Some(gib))),
            taken_at: taken_at.map(Into::into),
            state: self.state(),
        }
    }

    /// As the local step towards a snapshot in another region.
    pub(super) fn to_interim(&self) -> Snapshot {
        let snapshot = self.to_snapshot();
        match snapshot.state {
            SnapshotState::Failed(_) | SnapshotState::Deleting => snapshot,
            _ => Snapshot { state: SnapshotState::Interim, ..snapshot },
        }
    }
}
