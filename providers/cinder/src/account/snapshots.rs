//! Snapshots, and the backups that the vendor's controller has made. A handle does not say which it is.

use async_trait::async_trait;
use hawser_provider::{
    Call, Error, ErrorClass, Presence, Reading, Reply, Size, Snapshot, SnapshotId, SnapshotSpec,
    SnapshotState, Snapshotter,
};
use serde_json::json;

use super::{
    CLUSTER_ID, Project, VENDOR_CLUSTER,
    operations::{NO_REASON, Work},
};
use crate::{
    api::{
        Request, Service, actions, is_about,
        records::{self, Backup},
    },
    ids::Uuid,
    plan::SnapshotOrder,
};

pub(super) struct Saved {
    pub(super) record: records::Snapshot,
    pub(super) is_backup: bool,
}

impl From<records::Snapshot> for Saved {
    fn from(record: records::Snapshot) -> Self {
        Self { record, is_backup: false }
    }
}

impl From<Backup> for Saved {
    fn from(Backup(record): Backup) -> Self {
        Self { record, is_backup: true }
    }
}

#[async_trait]
impl Snapshotter for Project {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        let (in_use, volume) =
            (SnapshotOrder::of(&spec.parameters)?.in_use, Uuid::volume(spec.disk.as_str())?);
        let body = json!({"snapshot": {
            "name": spec.name,
            "description": "Created by OpenStack Cinder CSI driver",
            "volume_id": volume,
            "force": in_use,
            "metadata": {
                VENDOR_CLUSTER: self.clouds.options.cluster,
                CLUSTER_ID: spec.cluster_id,
                "csi.storage.k8s.io/volumesnapshot/namespace": spec.owner.namespace,
                "csi.storage.k8s.io/volumesnapshot/name": spec.owner.name,
                "csi.storage.k8s.io/volumesnapshotcontent/name": spec.owner.content,
            },
        }});
        let request = Request::post(Service::Cinder, &actions::CREATE_SNAPSHOT, &["snapshots"], body);
        match self.api.fetch::<records::Snapshot>(call, request, "snapshot").await {
            Ok(_) => Ok(Reply::Accepted),
            Err(error) if error.class == ErrorClass::Conflict && !in_use => Err(error.advise(
                "To snapshot an attached volume, set force-create: \"true\" in the VolumeSnapshotClass",
            )),
            Err(error) => Err(error),
        }
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        let (name, mut found) = (spec.name.as_str(), Vec::new());
        let is_it = |record: &records::Snapshot| {
            record.name.as_deref() == Some(name) && record.volume_id.disk_id() == spec.disk
        };
        for record in self.api.list(call, Some(("name", name)), is_it).await? {
            found.push(self.snapshot(call, record.into()).await);
        }
        if is_for_a_backup(spec) {
            // The vendor's controller began it, with a snapshot that must not pass for the backup.
            found.iter_mut().for_each(|snapshot| snapshot.state = SnapshotState::Interim);
            for backup in self.api.list(call, Some(("name", name)), |backup: &Backup| is_it(backup)).await? {
                found.push(self.snapshot(call, backup.into()).await);
            }
        }
        Ok(found)
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        let ids = Vec::from_iter(ids.iter().map(|id| Uuid::snapshot(id.as_str())));
        let wanted = ids.iter().flatten().cloned().collect();
        let snapshots = self.api.many::<records::Snapshot>(call, wanted).await;
        let others =
            ids.iter().flatten().filter(|id| matches!(snapshots.get(id), Ok(None))).cloned().collect();
        let backups = self.api.many::<Backup>(call, others).await;
        let copy = |id: Result<Uuid, Error>| -> Result<Option<Saved>, Error> {
            let id = id?;
            Ok(match snapshots.get(&id)? {
                Some(snapshot) => Some(snapshot.clone().into()),
                None => backups.get(&id)?.cloned().map(Saved::from),
            })
        };
        let mut answers = Vec::new();
        for answer in Vec::from_iter(ids.into_iter().map(copy)) {
            answers.push(Presence::from(match answer {
                Ok(Some(copy)) => Ok(Some(self.snapshot(call, copy).await)),
                other => other.map(|_| None),
            }));
        }
        Ok(answers)
    }

    /// A backup that the vendor's controller has begun is seen through, but none is started.
    async fn advance_snapshot(
        &self,
        call: Call<'_>,
        spec: &SnapshotSpec,
        snapshot: &Snapshot,
    ) -> Result<Reply, Error> {
        if snapshot.state == SnapshotState::Interim {
            SnapshotOrder::of(&spec.parameters)?;
        }
        let found = if is_for_a_backup(spec) { self.find_snapshots(call, spec).await? } else { Vec::new() };
        match found.into_iter().find(|other| other.state == SnapshotState::Interim) {
            Some(interim) => self.delete_snapshot(call, &interim.id).await,
            None => Ok(Reply::AlreadySo),
        }
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        let id = Uuid::snapshot(id.as_str())?;
        let Some(copy) = self.copy(call, &id).await? else { return Ok(Reply::AlreadySo) };
        if copy.record.status != "deleting" {
            let (action, collection) = if copy.is_backup {
                (&actions::DELETE_BACKUP, "backups")
            } else {
                (&actions::DELETE_SNAPSHOT, "snapshots")
            };
            match self
                .api
                .begin(call, Request::delete(Service::Cinder, action, &[collection, id.as_str()]))
                .await
            {
                Err(error) if !is_about(&error, &id) => return Err(error),
                _ => {}
            }
        }
        Ok(Work::DeleteSnapshot(id).pending())
    }
}

impl Project {
    /// `None` only if Cinder has neither a snapshot nor a backup of this ID.
    pub(super) async fn copy(&self, call: Call<'_>, id: &Uuid) -> Result<Option<Saved>, Error> {
        match self.api.one::<records::Snapshot>(call, id).await? {
            Some(snapshot) => Ok(Some(snapshot.into())),
            None => Ok(self.api.one::<Backup>(call, id).await?.map(Saved::from)),
        }
    }

    pub(super) async fn snapshot(&self, call: Call<'_>, Saved { record, .. }: Saved) -> Snapshot {
        let state = match &*record.status {
            "available" | "backing-up" | "restoring" => SnapshotState::Ready,
            "deleting" | "deleted" => SnapshotState::Deleting,
            status @ ("error" | "error_deleting") => {
                let reason = self.reason(call, &record.id).await;
                SnapshotState::Failed(format!(
                    "Cinder shows it as {status}: {}",
                    reason.as_deref().unwrap_or(NO_REASON)
                ))
            }
            _ => SnapshotState::Cutting,
        };
        Snapshot {
            id: record.id.snapshot_id(),
            handle: record.id.to_string(),
            size: Size::from_gib(record.size.unwrap_or(0)),
            taken_at: records::time(record.created_at.as_deref()),
            state,
        }
    }
}

fn is_for_a_backup(spec: &SnapshotSpec) -> bool {
    spec.parameters.get("type").is_some_and(|kind| kind == "backup")
}
