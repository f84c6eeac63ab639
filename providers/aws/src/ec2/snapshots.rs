//! Taking, reading and deleting snapshots.

use aws_sdk_ec2::{
    Client,
    types::{self, Filter, ResourceType, SnapshotState as State},
};
use hawser_provider::{
    Call, DiskId, Error, Presence, Reading, Reply, Size, Snapshot, SnapshotId, SnapshotSpec, SnapshotState,
};

use super::{
    actions::{CREATE_SNAPSHOT, DELETE_SNAPSHOT, DESCRIBE_SNAPSHOTS},
    errors::{SNAPSHOT_NOT_FOUND, tidy, unreadable},
    fast_restore,
    read::{Listing, MOST_FILTER_VALUES, PAGE_SIZE, all_pages, filter},
    request::{send, send_or},
    tagging,
};
use crate::{ids, plan::SnapshotPlan, tags};

/// `CreateSnapshot` has no client token: each request that lands makes one.
pub(super) async fn take(
    client: &Client,
    call: Call<'_>,
    disk: &DiskId,
    plan: SnapshotPlan,
) -> Result<Reply, Error> {
    fast_restore::check_zones(client, call, &plan.fast_restore_zones).await?;
    let request = client
        .create_snapshot()
        .volume_id(disk.as_str())
        // The vendor's, for those who select snapshots by it.
        .description(format!("Created by AWS EBS CSI driver for volume {disk}"))
        .set_outpost_arn(plan.outpost_arn)
        .tag_specifications(tagging::specification(ResourceType::Snapshot, plan.tags));
    let reply = send(call, &CREATE_SNAPSHOT, request.send()).await?;
    let id = reply.snapshot_id().filter(|id| ids::is_snapshot_id(id));
    id.map(|_| Reply::Accepted).ok_or_else(|| unreadable(&CREATE_SNAPSHOT, "snapshot ID"))
}

pub(super) async fn find(
    client: &Client,
    call: Call<'_>,
    spec: &SnapshotSpec,
) -> Result<Vec<Snapshot>, Error> {
    let by_name = filter(&format!("tag:{}", tags::SNAPSHOT_NAME), &[spec.name.as_str()]);
    let mut found = Vec::new();
    for listed in describe(client, call, by_name, Some("self")).await? {
        // What is found may be deleted, so the server's filtering is not taken on trust.
        let name =
            tagging::value(listed.tags(), tags::SNAPSHOT_NAME).ok_or_else(|| lacks(&listed, "name tag"))?;
        let volume = listed.volume_id().ok_or_else(|| lacks(&listed, "volume ID"))?;
        if name == spec.name.as_str() && volume == spec.disk.as_str() {
            found.extend(snapshot(&listed)?);
        }
    }
    found.sort_by(|a, b| (a.taken_at, &a.id).cmp(&(b.taken_at, &b.id)));
    Ok(found)
}

pub(super) async fn read(client: &Client, call: Call<'_>, snapshots: &[SnapshotId]) -> Reading<Snapshot> {
    let asked: Vec<_> =
        snapshots.iter().map(SnapshotId::as_str).filter(|id| ids::is_snapshot_id(id)).collect();
    let mut all = Vec::new();
    for batch in asked.chunks(MOST_FILTER_VALUES) {
        // Of any owner, since a pre-provisioned one may be shared by another account.
        all.extend(describe(client, call, filter("snapshot-id", batch), None).await?);
    }
    let listing = Listing::new(&DESCRIBE_SNAPSHOTS, all, types::Snapshot::snapshot_id);
    let read = |id: &SnapshotId| {
        ids::snapshot_id(id.as_str())?;
        listing.get(id.as_str())?.map_or(Ok(None), snapshot)
    };
    Ok(snapshots.iter().map(read).map(Presence::from).collect())
}

pub(super) async fn delete(client: &Client, call: Call<'_>, id: &SnapshotId) -> Result<Reply, Error> {
    send_or(
        call,
        &DELETE_SNAPSHOT,
        client.delete_snapshot().snapshot_id(id.as_str()).send(),
        |_| Reply::Accepted,
        |refusal| (refusal.code == SNAPSHOT_NOT_FOUND).then_some(Reply::AlreadySo),
    )
    .await
}

async fn describe(
    client: &Client,
    call: Call<'_>,
    filter: Filter,
    owner: Option<&str>,
) -> Result<Vec<types::Snapshot>, Error> {
    let owners = owner.map(|owner| vec![owner.to_owned()]);
    let request = client.describe_snapshots().filters(filter).set_owner_ids(owners).max_results(PAGE_SIZE);
    all_pages(
        call,
        &DESCRIBE_SNAPSHOTS,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.snapshots, page.next_token),
    )
    .await
}

fn lacks(listed: &types::Snapshot, field: &str) -> Error {
    unreadable(&DESCRIBE_SNAPSHOTS, &format!("{field} for {}", listed.snapshot_id().unwrap_or("a snapshot")))
}

/// `None` for one that was deleted into the Recycle Bin.
pub(super) fn snapshot(listed: &types::Snapshot) -> Result<Option<Snapshot>, Error> {
    let id = listed.snapshot_id().filter(|id| ids::is_snapshot_id(id)).ok_or_else(|| lacks(listed, "ID"))?;
    let state = match listed.state() {
        // Its moment is fixed when EC2 accepts it.
        Some(State::Pending | State::Recovering) => SnapshotState::Copying,
        Some(State::Completed) => SnapshotState::Ready,
        Some(State::Error) => {
            SnapshotState::Failed(tidy(listed.state_message().unwrap_or("no reason was given")))
        }
        Some(State::Recoverable) => return Ok(None),
        _ => return Err(lacks(listed, "state")),
    };
    Ok(Some(Snapshot {
        id: SnapshotId::new(id),
        handle: id.to_owned(),
        size: Size::from_gib(listed.volume_size.and_then(|gib| u32::try_from(gib).ok()).unwrap_or(0)),
        taken_at: listed.start_time.and_then(|time| time.try_into().ok()),
        state,
    }))
}
