//! Giving a volume another type, performance or tags, and growing it in the same modification.

use aws_sdk_ec2::{
    Client,
    types::{VolumeModification, VolumeModificationState as State},
};
use hawser_provider::{Call, DiskId, Error, Modification, Reply};

use super::{
    actions::MODIFY_VOLUME,
    modifications,
    request::send,
    resize::{pending, still_optimizing},
    tagging, volumes,
};
use crate::plan::{Alteration, Shape};

pub(super) async fn modify(
    client: &Client,
    call: Call<'_>,
    disk: &DiskId,
    wanted: &Modification,
) -> Result<Reply, Error> {
    let id = disk.as_str();
    // The volume first: it can show its new shape while the modification is still running.
    let volume = volumes::existing(client, call, disk).await?;
    let gib = volume.size.ok_or_else(|| volumes::lacks(&volume, "size"))?;
    let kind = volume.volume_type().ok_or_else(|| volumes::lacks(&volume, "type"))?.as_str().to_owned();
    let current =
        Shape { kind: Some(kind), gib: Some(gib), iops: volume.iops, throughput: volume.throughput };
    let old_tags = tagging::read(volume.tags());
    let Alteration { change, tags, warnings } = Alteration::new(wanted, &current, &old_tags)?;
    for warning in &warnings {
        call.warn(warning);
    }

    let listing = modifications::latest(client, call, &[id]).await?;
    let latest = listing.get(id)?;
    let target = latest.map(target_of).unwrap_or_default();
    let reply = match latest.map(modifications::state).transpose()? {
        Some(State::Modifying) => return Ok(pending(disk, target.gib.unwrap_or(gib), latest)),
        _ if change.is_empty() && tags == old_tags => return Ok(Reply::AlreadySo),
        _ if change.is_empty() => Reply::Accepted,
        // The read of the volume trails the modification.
        Some(State::Optimizing | State::Completed) if change.beyond(&target).is_empty() => Reply::Accepted,
        Some(State::Optimizing) => return Err(still_optimizing(disk)),
        _ => {
            let request = client
                .modify_volume()
                .volume_id(id)
                .set_volume_type(change.kind.as_deref().map(Into::into))
                .set_size(change.gib)
                .set_iops(change.iops)
                .set_throughput(change.throughput);
            let reply = send(call, &MODIFY_VOLUME, request.send()).await?;
            pending(disk, change.gib.unwrap_or(gib), reply.volume_modification())
        }
    };
    // Tags come last, so that a shape which EC2 refuses leaves the volume as it was.
    match (tagging::write(client, call, id, &old_tags, &tags).await, reply) {
        // The modification must be followed. The tags are sent again, and their error heard, after it.
        (Ok(()), reply) | (Err(_), reply @ Reply::Pending(_)) => Ok(reply),
        (Err(error), _) => Err(error),
    }
}

fn target_of(modification: &VolumeModification) -> Shape {
    Shape {
        kind: modification.target_volume_type().map(|kind| kind.as_str().to_owned()),
        gib: modification.target_size,
        iops: modification.target_iops,
        throughput: modification.target_throughput,
    }
}
