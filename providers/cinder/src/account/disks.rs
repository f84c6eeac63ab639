//! A volume as Cinder shows it, and as far as Nova bears that out.

use std::collections::BTreeSet;

use futures::future::join_all;
use hawser_provider::{
    Attachment, AttachmentState, Call, Device, Disk, DiskId, DiskState, Error, MachineId, Presence, Size,
};

use super::Project;
use crate::{
    api::{
        Found,
        records::{self, Hold, Listed, Message, Server, Volume},
    },
    ids::Uuid,
    plan::{Zoning, in_zone},
};

/// Stands for the holder of an attachment that names no server.
const NO_SERVER: &str = "a host outside Nova";

impl Project {
    pub(super) async fn read_disks(&self, call: Call<'_>, ids: &[DiskId]) -> Vec<Presence<Disk>> {
        let ids = Vec::from_iter(ids.iter().map(|id| Uuid::volume(id.as_str())));
        let volumes = self.volumes(call, ids.iter().flatten().cloned().collect()).await;
        let holders =
            volumes.present().flat_map(|volume| &volume.attachments).filter_map(Hold::server).collect();
        let servers = self.api.servers(call, holders).await;
        let read = |id: Result<Uuid, Error>| {
            volumes.get(&id?)?.map(|volume| confirm(self.disk(volume), &volume.id, &servers)).transpose()
        };
        ids.into_iter().map(read).map(Presence::from).collect()
    }

    pub(super) async fn volume(&self, call: Call<'_>, id: &Uuid) -> Result<Option<Volume>, Error> {
        Ok(self.volumes(call, [id.clone()].into()).await.get(id)?.cloned())
    }

    /// With their reservations.
    pub(super) async fn volumes(&self, call: Call<'_>, ids: BTreeSet<Uuid>) -> Found<Volume> {
        let mut volumes = self.api.many(call, ids).await;
        if !self.clouds.config().storage.ignore_microversions {
            join_all(Vec::from_iter(volumes.answers_mut().map(|answer| self.add_reservations(call, answer))))
                .await;
        }
        volumes
    }

    async fn add_reservations(&self, call: Call<'_>, answer: &mut Result<Option<Volume>, Error>) {
        let Ok(Some(volume)) = answer else { return };
        if !matches!(&*volume.status, "reserved" | "attaching") {
            return;
        }
        let is_unfinished = |record: &records::Attachment| {
            record.volume_id == volume.id
                && volume.attachments.iter().all(|hold| hold.attachment_id.as_ref() != Some(&record.id))
        };
        let hold = |record: records::Attachment| Hold {
            attachment_id: Some(record.id),
            server_id: record.instance,
            device: None,
        };
        match self.api.list(call, Some(("volume_id", volume.id.as_str())), is_unfinished).await {
            Ok(records) => volume.reservations = records.into_iter().map(hold).collect(),
            Err(error) => *answer = Err(error),
        }
    }

    pub(super) async fn volumes_named(&self, call: Call<'_>, name: &str) -> Result<Vec<Volume>, Error> {
        self.api
            .list(call, Some(("name", name)), |volume: &Volume| volume.name.as_deref() == Some(name))
            .await
    }

    /// Cinder's latest word on why work on a volume or snapshot failed, if it has one and gives it.
    pub(super) async fn reason(&self, call: Call<'_>, id: &Uuid) -> Option<String> {
        self.microversion(Message::MICROVERSION?)?;
        let is_ours = |message: &Message| message.resource_uuid.as_deref() == Some(id.as_str());
        let messages = self.api.list(call, Some(("resource_uuid", id.as_str())), is_ours).await.ok()?;
        messages.iter().max_by_key(|message| &message.created_at).map(Message::text)
    }

    /// By Cinder's word alone.
    pub(super) fn disk(&self, volume: &Volume) -> Disk {
        let attachment = |hold: &Hold, state| Attachment {
            disk: volume.id.disk_id(),
            machine: hold.server().map_or_else(|| MachineId::new(NO_SERVER), |server| server.machine_id()),
            device: hold.device.as_deref().map(Device::new),
            state,
            read_only: false,
        };
        let state = if volume.is_leaving_its_server() {
            AttachmentState::Detaching
        } else {
            AttachmentState::Attached
        };
        let complete = volume.attachments.iter().map(|hold| attachment(hold, state));
        let reserved = volume.reservations.iter().map(|hold| attachment(hold, AttachmentState::Attaching));
        let zone = volume.availability_zone.as_deref().filter(|zone| !zone.is_empty());
        Disk {
            id: volume.id.disk_id(),
            size: Size::from_gib(volume.size),
            state: state_of(volume),
            reachable_from: Vec::from_iter(
                zone.filter(|_| self.clouds.zoning() == Zoning::Matched).map(in_zone),
            ),
            attachments: complete.chain(reserved).collect(),
        }
    }
}

/// After a failed resize or backup, the data is still there.
pub(super) fn state_of(volume: &Volume) -> DiskState {
    match &*volume.status {
        _ if volume.is_being_made() => DiskState::Creating,
        "deleting" => DiskState::Deleting,
        "error" | "error_deleting" | "error_restoring" => DiskState::Failed,
        _ => DiskState::Usable,
    }
}

/// An attachment that only Cinder has is a leftover, and no disk is on that server.
fn confirm(mut disk: Disk, volume: &Uuid, servers: &Found<Server>) -> Result<Disk, Error> {
    for held in disk.attachments.iter_mut().filter(|held| held.state == AttachmentState::Attached) {
        if let Some(server) = Uuid::parse(held.machine.as_str())
            && !servers.get(&server)?.is_some_and(|server| server.has(volume))
        {
            held.state = AttachmentState::Failed;
        }
    }
    Ok(disk)
}
