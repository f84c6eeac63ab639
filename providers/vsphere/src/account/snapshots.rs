//! Snapshots. They are part of their disk, and ready as soon as they show.

use std::collections::BTreeMap;

use async_trait::async_trait;
use hawser_provider::{
    Call, Error, ErrorClass, Presence, Reading, Reply, Size, Snapshot, SnapshotId, SnapshotSpec,
    SnapshotState, Snapshotter,
};

use super::{Cns, tasks::Purpose};
use crate::{
    ids::{Handle, SnapshotHandle},
    vcenter::{DiskSnapshot, Xml, methods, volume_manager},
};

/// The ID under which a snapshot is reported while its task runs. It is never published.
const UNFINISHED: &str = "unfinished";

#[async_trait]
impl Snapshotter for Cns {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        let disk = self.require(call, &spec.disk).await?;
        let limits = self.config.current().snapshot_limits;
        let limit = match disk.datastore(call).await?.kind.to_ascii_lowercase().as_str() {
            "vsan" => limits.vsan,
            "vvol" => limits.vvol,
            _ => limits.usual,
        };
        if disk.snapshots(call).await?.len() >= limit {
            let error = Error::new(
                ErrorClass::OverQuota,
                format!("disk {} has its limit of {limit} snapshots", disk.id),
            );
            return Err(error.advise("Delete one, or raise the limit under [Snapshot] in csi-vsphere.conf"));
        }
        self.require_listed(call, &disk).await?;
        let snapshot = Xml::new().id("volumeId", &disk.id).text("description", &spec.name);
        let (purpose, arguments) =
            (Purpose::Snapshot(spec.name.to_string()), volume_manager().nest("snapshotSpecs", snapshot));
        self.start(call, disk.vcenter, &methods::TAKE_SNAPSHOT, purpose, arguments).await.map(Reply::Pending)
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        let Ok(Handle::Id(id)) = Handle::parse(spec.disk.as_str()) else { return Ok(Vec::new()) };
        let Some(disk) = self.locate_one(call, &id).await? else { return Ok(Vec::new()) };
        let running = self.running(call, disk.vcenter, &Purpose::Snapshot(spec.name.to_string())).await?;
        // The vendor has written both.
        let descriptions = [spec.name.to_string(), format!("{}-{id}", spec.name)];
        let mut snapshots = disk.snapshots(call).await?;
        snapshots.retain(|snapshot| descriptions.contains(&snapshot.description));
        if snapshots.is_empty() && running.operation().is_some() {
            let (id, handle) = (SnapshotId::new(UNFINISHED), String::new());
            return Ok(vec![Snapshot {
                id,
                handle,
                size: disk.size,
                taken_at: None,
                state: SnapshotState::Cutting,
            }]);
        }
        Ok(snapshots.iter().map(|snapshot| ready(&disk.id, disk.size, snapshot)).collect())
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        let handles = Vec::from_iter(ids.iter().map(|id| SnapshotHandle::parse(id.as_str())));
        let mut by_volume = BTreeMap::from_iter(
            handles.iter().flatten().map(|handle| (handle.volume.as_str(), Ok(Vec::new()))),
        );
        let search = self.locate(call, &Vec::from_iter(by_volume.keys().copied())).await;
        for (volume, snapshots) in &mut by_volume {
            *snapshots = match search.get(volume) {
                Ok(Some(disk)) => disk
                    .snapshots(call)
                    .await
                    .map(|all| all.iter().map(|one| ready(&disk.id, disk.size, one)).collect()),
                other => other.map(|_| Vec::<Snapshot>::new()),
            };
        }
        let read = |handle: &Result<SnapshotHandle, Error>| {
            let handle = handle.clone()?;
            Ok::<_, Error>(
                by_volume[handle.volume.as_str()].clone()?.into_iter().find(|one| one.id == handle.id()),
            )
        };
        Ok(handles.iter().map(read).map(Presence::from).collect())
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        if id.as_str() == UNFINISHED {
            return Err(Error::new(ErrorClass::Conflict, "vCenter may still be taking the snapshot"));
        }
        let SnapshotHandle { volume, snapshot } = SnapshotHandle::parse(id.as_str())?;
        let Some(disk) = self.locate_one(call, &volume).await? else { return Ok(Reply::AlreadySo) };
        if !disk.snapshots(call).await?.iter().any(|known| known.id == snapshot) {
            return Ok(Reply::AlreadySo);
        }
        self.require_listed(call, &disk).await?;
        let arguments = volume_manager()
            .nest("snapshotDeleteSpecs", Xml::new().id("volumeId", &volume).id("snapshotId", &snapshot));
        let purpose = Purpose::DeleteSnapshot(snapshot);
        self.start(call, disk.vcenter, &methods::DELETE_SNAPSHOT, purpose, arguments)
            .await
            .map(Reply::Pending)
    }
}

/// A disk with snapshots cannot grow, so its size is theirs.
pub(super) fn ready(volume: &str, size: Size, snapshot: &DiskSnapshot) -> Snapshot {
    let id = SnapshotHandle { volume: volume.into(), snapshot: snapshot.id.clone() }.id();
    Snapshot { handle: id.to_string(), id, size, taken_at: snapshot.taken_at, state: SnapshotState::Ready }
}
