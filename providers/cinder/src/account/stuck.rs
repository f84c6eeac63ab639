//! States that only an operator should end, each with its repair. Hawser resets nothing: it cannot see the
//! hypervisor, which may still have the disk.

use hawser_provider::{Error, ErrorClass};

use crate::{
    api::records::{Hold, Volume},
    ids::Uuid,
};

fn conflict(cause: String, advice: String) -> Error {
    Error::new(ErrorClass::Conflict, cause).advise(advice)
}

pub(super) fn only_in_nova(volume: &Uuid, server: &Uuid) -> Error {
    conflict(
        format!("Nova still has volume {volume} on server {server}, although Cinder shows no attachment"),
        "Hawser waits for Nova. If this lasts, the cloud's operator has to remove the server's block device mapping".into(),
    )
}

pub(super) fn only_in_cinder(volume: &Volume, server: &Uuid, hold: &Hold) -> Error {
    let Volume { id, status, .. } = volume;
    let attachment = hold.attachment_id.as_ref().map_or("ID", Uuid::as_str);
    conflict(
        format!("Cinder shows volume {id} as {status} for server {server}, but Nova does not have it there"),
        format!(
            "If this lasts, make sure that the server has no such disk, then run `openstack --os-volume-api-version \
             3.27 volume attachment delete {attachment}`"
        ),
    )
}

/// For a status that forbids the change, and may never end by itself.
pub(super) fn in_status(volume: &Volume) -> Error {
    let Volume { id, status, .. } = volume;
    let target = if volume.attachments.is_empty() { "available" } else { "in-use" };
    conflict(
        format!("volume {id} is {status} in Cinder"),
        format!(
            "If this lasts, have the cloud's operator check it on the hypervisor and the storage, then run `openstack \
             volume set --state {target} {id}`"
        ),
    )
}

/// For a volume that Nova has on `server`, and that must therefore not be made available.
pub(super) fn unfinished(volume: &Volume, server: &Uuid) -> Error {
    let error = in_status(volume);
    if volume.is_attached_to(server) {
        return error;
    }
    error.advise(format!(
        "If this lasts, the cloud's operator has to take it off server {server} on the hypervisor and in Nova, and only then in Cinder"
    ))
}
