//! A snapshot is a hidden clone of its volume, with one snapshot of the same name. So it can outlive the volume.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::join_all;
use hawser_provider::{
    Call, Error, Presence, Reading, Reply, Size, Snapshot, SnapshotId, SnapshotSpec, SnapshotState,
    Snapshotter,
};

use super::{
    RbdAccount,
    create::{branch, hidden, mark, reserving},
    delete, lineage,
};
use crate::{
    ceph::{Client, Kind, Located, Optional, Reservation},
    class,
    ids::{Handle, Target, Uuid},
    marks::{CLUSTER_ID, CONTENT, SNAPSHOT, SNAPSHOT_NAMESPACE},
};

#[async_trait]
impl Snapshotter for RbdAccount {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        let (name, prefix) = (spec.name.as_str(), class::prefix(&spec.parameters, Kind::Snapshot)?);
        let (client, volume) = &self.open(call, &spec.disk).await?;
        volume.refuse_encrypted()?;
        if !reserved(client, volume, name).await?.is_empty() {
            return Ok(Reply::AlreadySo);
        }
        let source = &volume.image;
        let depth = lineage::make_room(client, source, client.info(source).await?, 1).await?;
        let image = &source.beside(format!("{prefix}{}", Uuid::of(name)));
        let owner = &spec.owner;
        let new =
            Reservation { kind: Kind::Snapshot, name, image, owner: &owner.namespace, source: Some(source) };
        let marks = [
            (SNAPSHOT, owner.name.as_str()),
            (SNAPSHOT_NAMESPACE, &owner.namespace),
            (CONTENT, &owner.content),
            (CLUSTER_ID, &spec.cluster_id),
        ];
        let make = async {
            branch(client, source, image, &hidden(None)).await?;
            mark(client, image, &marks, true).await?;
            client.finish(&new, &client.info(image).await?.id).await?;
            // This makes it ready, so it comes last.
            client.add_snapshot(image, &image.name).await
        };
        reserving(client, &new, make).await?;
        lineage::shorten(client, image, depth + 1).await;
        Ok(Reply::Accepted)
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        let target = Target::of_disk(&spec.disk)?;
        let Some((client, volume)) = self.open(call, &spec.disk).await.optional()? else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for (handle, located) in reserved(&client, &volume, spec.name.as_str()).await? {
            if located.source().is_none_or(|source| target.fits(&source.name)) {
                found.extend(examine(&client, &handle, &located).await?);
            }
        }
        Ok(found)
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        Ok(join_all(ids.iter().map(|id| self.snapshot(call, id)))
            .await
            .into_iter()
            .map(Presence::from)
            .collect())
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        let handle = Handle::parse(id.as_str())?;
        let client = self.client(call, &handle.cluster)?;
        match client.follow(Kind::Snapshot, &handle).await.optional()? {
            Some(located) => delete::remove(&client, &located).await,
            None => Ok(Reply::AlreadySo),
        }
    }
}

impl RbdAccount {
    async fn snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Option<Snapshot>, Error> {
        let handle = Handle::parse(id.as_str())?;
        let client = self.client(call, &handle.cluster)?;
        let Some(located) = client.follow(Kind::Snapshot, &handle).await.optional()? else { return Ok(None) };
        examine(&client, &handle, &located).await
    }
}

/// In the volume's pool, and in that of its directory, where ceph-csi would list it.
async fn reserved(
    client: &Client<'_>,
    volume: &Located,
    name: &str,
) -> Result<BTreeMap<Handle, Located>, Error> {
    let mut pools = Vec::from_iter(client.pool_named(&volume.image.pool).await?);
    pools.extend(client.journal_pool(volume).await?.filter(|pool| pool.name != volume.image.pool));
    let mut found = BTreeMap::new();
    for pool in pools {
        found.extend(client.reserved(&pool, Kind::Snapshot, name).await?);
    }
    Ok(found)
}

async fn examine(client: &Client<'_>, handle: &Handle, located: &Located) -> Result<Option<Snapshot>, Error> {
    let image = &located.image;
    let (size, taken_at, state) = match client.info_at(image, &image.name).await.optional()? {
        Some(info) => (info.size(), info.created_at(), SnapshotState::Ready),
        None if located.is_recorded() => {
            (Size::default(), None, SnapshotState::Failed(format!("image {image} is unfinished or gone")))
        }
        None => return Ok(None),
    };
    let handle = handle.to_string();
    Ok(Some(Snapshot { id: SnapshotId::new(handle.as_str()), handle, size, taken_at, state }))
}
