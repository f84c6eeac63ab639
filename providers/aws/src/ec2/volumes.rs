//! Reading and deleting volumes.

use aws_sdk_ec2::{
    Client,
    types::{Filter, Volume, VolumeAttachment, VolumeAttachmentState, VolumeState},
};
use hawser_provider::{
    Attachment, AttachmentState, Call, Device, Disk, DiskId, DiskName, DiskState, Error, ErrorClass,
    MachineId, Presence, Reading, Reply, Size,
};

use super::{
    actions::{DELETE_VOLUME, DESCRIBE_VOLUMES},
    errors::{VOLUME_NOT_FOUND, unreadable},
    read::{Listing, MOST_FILTER_VALUES, PAGE_SIZE, all_pages, filter},
    request::send_or,
    tagging,
};
use crate::{ids, placement, tags};

pub(super) async fn disks(client: &Client, call: Call<'_>, disks: &[DiskId]) -> Reading<Disk> {
    let asked: Vec<_> = disks.iter().map(DiskId::as_str).filter(|id| ids::is_volume_id(id)).collect();
    let listing = by_id(client, call, &asked).await?;
    let read = |id: &DiskId| {
        ids::disk_id(id.as_str())?;
        listing.get(id.as_str())?.map_or(Ok(None), disk)
    };
    Ok(disks.iter().map(read).map(Presence::from).collect())
}

pub(super) async fn find(client: &Client, call: Call<'_>, name: &DiskName) -> Result<Vec<Disk>, Error> {
    let by_name = filter(&format!("tag:{}", tags::VOLUME_NAME), &[name.as_str()]);
    let mut disks = Vec::new();
    for volume in describe(client, call, by_name).await? {
        // What is found may be deleted, so the server's filtering is not taken on trust.
        let tagged =
            tagging::value(volume.tags(), tags::VOLUME_NAME).ok_or_else(|| lacks(&volume, "name tag"))?;
        if tagged == name.as_str() {
            disks.extend(disk(&volume)?);
        }
    }
    Ok(disks)
}

pub(super) async fn delete(client: &Client, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
    let request = client.delete_volume().volume_id(disk.as_str()).send();
    send_or(
        call,
        &DELETE_VOLUME,
        request,
        |_| Reply::Accepted,
        |refusal| {
            if refusal.code == VOLUME_NOT_FOUND || refusal.says_volume_is(&["deleted"]) {
                Some(Reply::AlreadySo)
            } else {
                refusal.says_volume_is(&["deleting"]).then_some(Reply::Accepted)
            }
        },
    )
    .await
}

pub(super) async fn existing(client: &Client, call: Call<'_>, disk: &DiskId) -> Result<Volume, Error> {
    let listing = by_id(client, call, &[disk.as_str()]).await?;
    let volume = listing.get(disk.as_str())?.filter(|volume| volume.state != Some(VolumeState::Deleted));
    volume.cloned().ok_or_else(|| Error::new(ErrorClass::NotFound, format!("EC2 lists no volume {disk}")))
}

/// A filter, unlike a list of IDs, does not fail on an ID that EC2 does not know.
pub(super) async fn by_id(client: &Client, call: Call<'_>, ids: &[&str]) -> Result<Listing<Volume>, Error> {
    let mut volumes = Vec::new();
    for batch in ids.chunks(MOST_FILTER_VALUES) {
        volumes.extend(describe(client, call, filter("volume-id", batch)).await?);
    }
    Ok(Listing::new(&DESCRIBE_VOLUMES, volumes, Volume::volume_id))
}

async fn describe(client: &Client, call: Call<'_>, filter: Filter) -> Result<Vec<Volume>, Error> {
    // An account can hide managed resources from listings, and hidden must not read as absent.
    let request =
        client.describe_volumes().filters(filter).include_managed_resources(true).max_results(PAGE_SIZE);
    all_pages(
        call,
        &DESCRIBE_VOLUMES,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.volumes, page.next_token),
    )
    .await
}

pub(super) fn lacks(volume: &Volume, field: &str) -> Error {
    unreadable(&DESCRIBE_VOLUMES, &format!("{field} for {}", volume.volume_id().unwrap_or("a volume")))
}

/// `None` for a volume that is listed as deleted.
pub(super) fn disk(volume: &Volume) -> Result<Option<Disk>, Error> {
    let lacks = |field| lacks(volume, field);
    let id = DiskId::new(volume.volume_id().ok_or_else(|| lacks("ID"))?);
    let state = match volume.state() {
        Some(VolumeState::Creating) => DiskState::Creating,
        Some(VolumeState::InUse) if volume.attachments.is_none() => return Err(lacks("attachments")),
        Some(VolumeState::Available | VolumeState::InUse) => DiskState::Usable,
        Some(VolumeState::Error) => DiskState::Failed,
        Some(VolumeState::Deleting) => DiskState::Deleting,
        Some(VolumeState::Deleted) => return Ok(None),
        _ => return Err(lacks("state")),
    };
    let gib = volume.size.and_then(|gib| u32::try_from(gib).ok()).ok_or_else(|| lacks("size"))?;
    let zone = volume.availability_zone().filter(|zone| !zone.is_empty()).ok_or_else(|| lacks("zone"))?;
    let place = placement::reachable_from(zone, volume.outpost_arn()).ok_or_else(|| lacks("Outpost ARN"))?;
    let attachments = volume.attachments().iter().filter_map(|listed| attachment(&id, listed).transpose());
    let attachments = attachments.collect::<Result<_, _>>().map_err(lacks)?;
    Ok(Some(Disk { id, size: Size::from_gib(gib), state, reachable_from: vec![place], attachments }))
}

/// `None` for one that is listed as detached. The error names the field that is missing.
fn attachment(disk: &DiskId, listed: &VolumeAttachment) -> Result<Option<Attachment>, &'static str> {
    let state = match listed.state() {
        Some(VolumeAttachmentState::Attaching) => AttachmentState::Attaching,
        Some(VolumeAttachmentState::Attached) => AttachmentState::Attached,
        // Busy is a detach that the guest holds up.
        Some(VolumeAttachmentState::Detaching | VolumeAttachmentState::Busy) => AttachmentState::Detaching,
        Some(VolumeAttachmentState::Detached) => return Ok(None),
        _ => return Err("attachment state"),
    };
    // A resource that AWS manages, such as a Fargate task, holds a volume without an instance ID.
    let holders = [listed.instance_id(), listed.associated_resource(), listed.instance_owning_service()];
    let holder = holders.into_iter().flatten().find(|holder| !holder.is_empty()).ok_or("instance ID")?;
    let device = listed.device().filter(|name| !name.is_empty()).map(Device::new);
    Ok(Some(Attachment {
        disk: disk.clone(),
        machine: MachineId::new(holder),
        device,
        state,
        read_only: false,
    }))
}
