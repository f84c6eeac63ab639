//! Snapshots of shares. Azure knows one by its time, and its name is only metadata.

use std::collections::BTreeMap;

use async_trait::async_trait;
use hawser_azure::shared::together;
use hawser_provider::{
    Call, Error, Presence, Reading, Reply, Size, Snapshot, SnapshotId, SnapshotSpec, SnapshotState,
    Snapshotter,
};
use reqwest::Method;
use serde_json::json;

use super::{Storage, actions, records::ShareRecord, shares::NOTHING_ELSE};
use crate::{
    handle::{SharePath, SnapshotPath},
    plan::{SnapshotPlan, marks},
};

pub(super) const SNAPSHOTS: &str = "&$expand=snapshots";

impl Storage {
    async fn locate_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<SnapshotPath, Error> {
        let SnapshotPath { share, time } = SnapshotPath::parse(id)?;
        Ok(SnapshotPath { share: self.locate(call, share).await?, time })
    }

    pub(super) async fn read_snapshot(
        &self,
        call: Call<'_>,
        path: &SnapshotPath,
    ) -> Result<Option<ShareRecord>, Error> {
        let request = self.manager.snapshot_request(Method::GET, path, "");
        match self.manager.wire.fetch::<ShareRecord>(call, &actions::GET_SHARE, request).await? {
            Some(record) if record.properties.snapshot_time != Some(path.time) => {
                Err(Error::unavailable(format!("Azure's reply is not about snapshot {}", path.id())))
            }
            found => Ok(found),
        }
    }

    async fn snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Option<Snapshot>, Error> {
        let path = self.locate_snapshot(call, id).await?;
        let record = self.read_snapshot(call, &path).await?;
        Ok(record.map(|record| Snapshot { id: id.clone(), ..describe(&path, record.size()) }))
    }
}

#[async_trait]
impl Snapshotter for Storage {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        let body = json!({"properties": {"metadata": SnapshotPlan::new(spec)?.metadata}});
        let share = self.locate(call, SharePath::parse(spec.disk.as_str())?).await?;
        let request = self.manager.request(Method::PUT, &share.resource(), SNAPSHOTS).json(body.to_string());
        self.manager.wire.change(call, &actions::CREATE_SHARE, request).await.map(|_| Reply::Accepted)
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        let share = self.locate(call, SharePath::parse(spec.disk.as_str())?).await?;
        let of_it = |record: ShareRecord| {
            let time =
                record.properties.snapshot_time.filter(|_| record.name == share.name && record.is_live())?;
            Some((SnapshotPath { share: share.clone(), time }, record.size()))
        };
        let listed = self.manager.shares(call, (&share.account, SNAPSHOTS), of_it).await?;
        let mut known = self.manager.snapshot_names.lock().get(&share).cloned().unwrap_or_default();

        let (mut names, mut found) = (BTreeMap::new(), Vec::new());
        for (path, size) in listed {
            let name = match known.remove(&path.time) {
                Some(name) => name,
                None => match self.read_snapshot(call, &path).await? {
                    Some(record) => record.mark(marks::INITIATOR).unwrap_or_default().to_owned(),
                    None => continue,
                },
            };
            found.extend((name == spec.name.as_str()).then(|| describe(&path, size)));
            names.insert(path.time, name);
        }
        self.manager.snapshot_names.lock().insert(share, names);
        Ok(found)
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        let reads = ids.iter().map(|id| self.snapshot(call, id)).collect();
        Ok(together(reads).await.into_iter().map(Presence::from).collect())
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        let path = self.locate_snapshot(call, id).await?;
        // Only a header tells this from a deletion of the share. The read proves that the header gets through.
        if self.read_snapshot(call, &path).await?.is_none() {
            return Ok(Reply::AlreadySo);
        }
        self.manager.remove(call, self.manager.snapshot_request(Method::DELETE, &path, NOTHING_ELSE)).await
    }
}

pub(super) fn describe(path: &SnapshotPath, size: Size) -> Snapshot {
    let taken_at = Some(path.time.into());
    Snapshot { id: path.id(), handle: path.handle(), size, taken_at, state: SnapshotState::Ready }
}
