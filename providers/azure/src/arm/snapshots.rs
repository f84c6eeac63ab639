//! Taking, finding, copying and deleting snapshots.

use async_trait::async_trait;
use hawser_provider::{
    Call, Error, Reading, Reply, Snapshot, SnapshotId, SnapshotSpec, SnapshotState, Snapshotter,
};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::{
    Arm, actions, disk_record::DiskRecord, missing, read::Resource, snapshot_record::SnapshotRecord,
};
use crate::{
    ids::SnapshotPath,
    manager::Request,
    plan::{SnapshotPaths, SnapshotPlan, tags::SOURCE_DISK},
};

#[async_trait]
impl Snapshotter for Arm {
    async fn take_snapshot(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Reply, Error> {
        let mut plan = SnapshotPlan::new(spec)?;
        let disk: DiskRecord =
            self.get(call, spec.disk.as_str()).await?.ok_or_else(|| missing(&spec.disk))?;
        plan.tags.insert(SOURCE_DISK.into(), disk.id.clone());
        let region = disk.region().unwrap_or_else(|| self.config.location.clone());
        let mut creation = json!({"createOption": "Copy", "sourceResourceId": disk.id});
        if let Some(minutes) = plan.instant_minutes {
            creation["instantAccessDurationMinutes"] = minutes.into();
        }
        let mut body = body(&plan, &region, creation);
        if let Some(name) = &self.config.edge_zone {
            body["extendedLocation"] = json!({"name": name, "type": "EdgeZone"});
        }
        self.put_snapshot(call, spec, plan.first_in(&region)?, &body).await
    }

    async fn find_snapshots(&self, call: Call<'_>, spec: &SnapshotSpec) -> Result<Vec<Snapshot>, Error> {
        let SnapshotPaths { wanted, local } = SnapshotPaths::of(spec)?;
        let mut found = Vec::from_iter(self.own(call, spec, &wanted).await?.map(|own| own.to_snapshot()));
        if let Some(local) = local {
            found.extend(self.own(call, spec, &local).await?.map(|own| own.to_interim()));
        }
        Ok(found)
    }

    async fn snapshots(&self, call: Call<'_>, ids: &[SnapshotId]) -> Reading<Snapshot> {
        let ids: Vec<_> = ids.iter().map(SnapshotId::as_str).collect();
        Ok(self.read(call, &ids, |record: SnapshotRecord| record.to_snapshot()).await)
    }

    /// Starts the copy to another region, and deletes the local snapshot once that copy is ready.
    async fn advance_snapshot(
        &self,
        call: Call<'_>,
        spec: &SnapshotSpec,
        snapshot: &Snapshot,
    ) -> Result<Reply, Error> {
        let Some(path) = SnapshotPaths::of(spec)?.local else { return Ok(Reply::AlreadySo) };
        let Some(local) = self.own(call, spec, &path).await? else { return Ok(Reply::AlreadySo) };
        match snapshot.state {
            SnapshotState::Interim if local.is_complete() => {
                let mut plan = SnapshotPlan::new(spec)?;
                plan.tags.extend(local.source().map(|disk| (SOURCE_DISK.into(), disk.into())));
                let creation = json!({"createOption": "CopyStart", "sourceResourceId": local.id});
                let body = body(&plan, plan.location.as_deref().unwrap_or(&self.config.location), creation);
                self.put_snapshot(call, spec, &plan.paths.wanted, &body).await
            }
            SnapshotState::Ready if snapshot.id != path.id() => self.delete_snapshot(call, &path.id()).await,
            _ => Ok(Reply::AlreadySo),
        }
    }

    async fn delete_snapshot(&self, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
        let url = self.snapshot_url(&SnapshotPath::parse(id.as_str())?);
        self.remove(call, &actions::DELETE_SNAPSHOT, self.wire.send(Request::new(Method::DELETE, url))).await
    }
}

impl Arm {
    /// The snapshot at `path`, unless it is of another disk.
    async fn own(
        &self,
        call: Call<'_>,
        spec: &SnapshotSpec,
        path: &SnapshotPath,
    ) -> Result<Option<SnapshotRecord>, Error> {
        let found: Option<SnapshotRecord> = self.get(call, &path.to_string()).await?;
        Ok(found.filter(|snapshot| snapshot.is_of(&spec.disk)))
    }

    /// A PUT overwrites, so it is sent only to a free name.
    async fn put_snapshot(
        &self,
        call: Call<'_>,
        spec: &SnapshotSpec,
        path: &SnapshotPath,
        body: &Value,
    ) -> Result<Reply, Error> {
        match self.get::<SnapshotRecord>(call, &path.to_string()).await? {
            Some(found) if found.is_of(&spec.disk) => Ok(Reply::AlreadySo),
            Some(_) => Err(Error::invalid(format!("{path} already exists, and is of another disk"))),
            None => {
                let request =
                    self.wire.send(Request::new(Method::PUT, self.snapshot_url(path)).json(body.to_string()));
                self.change(call, &actions::CREATE_SNAPSHOT, None, request).await
            }
        }
    }

    fn snapshot_url(&self, path: &SnapshotPath) -> Url {
        self.wire.url(&path.to_string(), &format!("api-version={}", SnapshotRecord::API))
    }
}

/// Worded here, since the SDK's version of the API has no instant access.
fn body(plan: &SnapshotPlan, region: &str, creation: Value) -> Value {
    let mut properties = json!({"creationData": creation, "incremental": plan.incremental});
    for (name, choice) in [
        ("dataAccessAuthMode", plan.auth_mode),
        ("networkAccessPolicy", plan.access_policy),
        ("publicNetworkAccess", plan.public_access),
    ] {
        if let Some(choice) = choice {
            properties[name] = choice.into();
        }
    }
    json!({"location": region, "tags": plan.tags, "properties": properties})
}
