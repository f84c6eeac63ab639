//! Reading snapshots and images.

use futures::future::join;
use hawser_provider::{Action, Call, Error, Size, Snapshot, SnapshotId, SnapshotState};
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Compute,
    actions::{GET_SNAPSHOT, LIST_SNAPSHOTS},
    bulk::{self, Answer, Answers, Model},
    disks::unreadable,
};
use crate::{
    ids::{Location, Resource},
    labels::Labels,
    snapshot_ids::{Kind, SnapshotHandle},
};

/// The fields that a snapshot and an image share.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub name: Option<String>,
    pub description: Option<String>,
    pub labels: Option<Labels>,
    status: Option<String>,
    source_disk: Option<String>,
    disk_size_gb: Option<String>,
    pub creation_timestamp: Option<Timestamp>,
}

impl Record {
    pub(super) fn source(&self) -> Option<Resource> {
        Resource::linked(self.source_disk.as_deref()?, "disks")
    }

    pub(super) fn convert(&self, handle: &SnapshotHandle) -> Result<Snapshot, Error> {
        let path = handle.path();
        let state = match self.status.as_deref() {
            // An image does not say when its moment is fixed.
            Some("CREATING" | "PENDING") => SnapshotState::Cutting,
            Some("UPLOADING") => SnapshotState::Copying,
            Some("READY") => SnapshotState::Ready,
            Some("FAILED") => SnapshotState::Failed(format!("Compute Engine reports {path} as FAILED")),
            Some("DELETING") => SnapshotState::Deleting,
            _ => return Err(unreadable(&path, "status")),
        };
        let gib = self.disk_size_gb.as_deref().map_or(Ok(0), str::parse);
        Ok(Snapshot {
            id: handle.id(),
            size: Size::from_gib(gib.map_err(|_| unreadable(&path, "size"))?),
            taken_at: self.creation_timestamp.map(Into::into),
            state,
            handle: path,
        })
    }
}

/// A record in the collection of images, or in that of snapshots.
#[derive(Deserialize)]
struct Filed<const IS_IMAGE: bool>(Record);

impl<const IS_IMAGE: bool> Filed<IS_IMAGE> {
    const KIND: Kind = if IS_IMAGE { Kind::Image } else { Kind::Snapshot };
}

impl<const IS_IMAGE: bool> Model for Filed<IS_IMAGE> {
    const COLLECTION: &'static str = Self::KIND.collection();

    fn get(_: &Location) -> &'static Action {
        GET_SNAPSHOT.of(Self::KIND)
    }

    fn list(_: &Location) -> &'static Action {
        LIST_SNAPSHOTS.of(Self::KIND)
    }

    fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }
}

impl Compute {
    pub(super) async fn get_record(&self, call: Call<'_>, handle: &SnapshotHandle) -> Answer<Record> {
        bulk::found(match handle.kind {
            Kind::Snapshot => self.get(call, &handle.at).await.map(|Filed::<false>(record)| record),
            Kind::Image => self.get(call, &handle.at).await.map(|Filed::<true>(record)| record),
        })
    }

    pub(super) async fn read_snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Vec<Answer<Snapshot>> {
        let handles = Vec::from_iter(ids.iter().map(|id| SnapshotHandle::parse(id.as_str())));
        let (snapshots, images) =
            join(self.read_filed::<false>(call, &handles), self.read_filed::<true>(call, &handles)).await;
        let answer = |handle: Result<SnapshotHandle, Error>| match handle? {
            SnapshotHandle { kind: Kind::Snapshot, at } => snapshots.of(&at),
            SnapshotHandle { kind: Kind::Image, at } => images.of(&at),
        };
        handles.into_iter().map(answer).collect()
    }

    async fn read_filed<const IS_IMAGE: bool>(
        &self,
        call: Call<'_>,
        handles: &[Result<SnapshotHandle, Error>],
    ) -> Answers<Snapshot> {
        let kind = Filed::<IS_IMAGE>::KIND;
        let wanted = Vec::from_iter(
            handles.iter().flatten().filter(|handle| handle.kind == kind).map(|handle| handle.at.clone()),
        );
        let convert = |at: &Resource, filed: &Filed<IS_IMAGE>| {
            filed.0.convert(&SnapshotHandle { kind, at: at.clone() })
        };
        self.read(call, wanted, convert).await
    }
}
