//! Attaching and detaching, which Nova does and both services record.

use std::collections::BTreeMap;

use async_trait::async_trait;
use hawser_provider::{
    Attacher, Attachment, AttachmentState, Call, Change, Error, ErrorClass, Machine, MachineId, Power,
    Presence, Reading, Reply, VolumeMode,
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Project,
    operations::{Link, Work},
    power, stuck,
};
use crate::{
    api::{
        Client, Request, Service, actions,
        records::{Resource, Server, Volume},
    },
    ids::Uuid,
};

const ATTACHMENTS: &str = "os-volume_attachments";

#[async_trait]
impl Attacher for Project {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        let limit = self.clouds.config().storage.attach_limit;
        self.read_servers(call, ids, |server| machine(server, limit)).await
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        self.read_servers(call, ids, power::of).await
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        let [change] = changes else { return Err(Error::invalid("Nova takes one volume in a request")) };
        let link = Link::now(Uuid::server(machine.as_str())?, Uuid::volume(change.disk().as_str())?);
        match change {
            Change::Attach { volume, .. } => self.attach(call, link, volume).await,
            Change::Detach { .. } => self.detach(call, link).await,
        }
    }
}

/// Asks for those that no cloud has shown yet. One cloud's "absent" does not undo another's failure.
async fn answers_from<S: Resource>(
    client: &Client,
    call: Call<'_>,
    answers: &mut BTreeMap<Uuid, Result<Option<S>, Error>>,
) {
    let open = Vec::from_iter(answers.iter_mut().filter(|(_, answer)| !matches!(answer, Ok(Some(_)))));
    let ids = open.iter().map(|(id, _)| Uuid::clone(id)).collect();
    let found = client.many::<S>(call, ids).await;
    for (id, answer) in open {
        if let Some(news) = found.get(id).transpose() {
            *answer = news.cloned().map(Some);
        }
    }
}

fn machine(server: &Server, limit: Option<u32>) -> Machine {
    let attachment = |volume: &Uuid| Attachment {
        disk: volume.disk_id(),
        machine: server.id.machine_id(),
        device: None,
        state: AttachmentState::Attached,
        read_only: false,
    };
    Machine {
        id: server.id.machine_id(),
        uid: None,
        kind: "server".into(),
        // The vendor's node plugin offers the whole limit to pods, so the root volume must not take from it.
        slots: limit.map(|limit| limit + u32::from(server.boots_from_a_volume())),
        attachments: server.volumes.iter().map(|held| attachment(&held.id)).collect(),
    }
}

impl Project {
    /// The controller reads the limits of all nodes with no secret, so then every cloud is asked in turn.
    async fn read_servers<S: Resource, T>(
        &self,
        call: Call<'_>,
        ids: &[MachineId],
        convert: impl Fn(&S) -> T,
    ) -> Reading<T> {
        let ids = Vec::from_iter(ids.iter().map(|id| Uuid::server(id.as_str())));
        let mut answers = BTreeMap::from_iter(ids.iter().flatten().map(|id| (id.clone(), Ok(None))));
        let clients = if self.name.is_empty() { self.clouds.all_clients() } else { vec![self.api.clone()] };
        for client in clients {
            answers_from::<S>(&client, call, &mut answers).await;
        }
        let read = |id: Result<Uuid, Error>| -> Result<Option<T>, Error> {
            Ok(answers[&id?].clone()?.as_ref().map(&convert))
        };
        Ok(ids.into_iter().map(read).map(Presence::from).collect())
    }

    async fn attach(
        &self,
        call: Call<'_>,
        link: Link,
        wanted: &hawser_provider::Volume,
    ) -> Result<Reply, Error> {
        let volume = self.volume(call, &link.volume).await?.ok_or_else(|| no_volume(&link.volume))?;
        admit(&volume, &link.server, wanted)?;
        // For any other type, Nova itself refuses while it still has the volume elsewhere.
        if volume.multiattach == Some(true)
            && !(wanted.access.is_shared() && wanted.mode == VolumeMode::Block)
            && let Some(other) = self.holders.of(&self.api, call, &link.volume).await?
        {
            return Err(stuck::only_in_nova(&link.volume, &other));
        }
        let path = ["servers", link.server.as_str(), ATTACHMENTS];
        let body = json!({"volumeAttachment": {"volumeId": link.volume}});
        let microversion = (volume.multiattach == Some(true)).then_some("2.60");
        let request = Request { microversion, ..Request::post(Service::Nova, &actions::ATTACH, &path, body) };
        self.api.fetch::<BTreeMap<String, IgnoredAny>>(call, request, "volumeAttachment").await?;
        Ok(Work::Attach(link).pending())
    }

    /// Nova lets go last, so it is read first: what Cinder still shows after that is a leftover.
    async fn detach(&self, call: Call<'_>, link: Link) -> Result<Reply, Error> {
        let server = self.api.one::<Server>(call, &link.server).await?;
        let volume = self.volume(call, &link.volume).await?;
        let Some(server) = server.filter(|server| server.has(&link.volume)) else {
            require_released(&volume.ok_or_else(|| no_volume(&link.volume))?, &link.server)?;
            return Ok(Reply::AlreadySo);
        };
        let volume = volume.filter(|volume| volume.hold_of(&link.server).is_some() || volume.awaits_nova());
        let volume = volume.ok_or_else(|| stuck::only_in_nova(&link.volume, &link.server))?;
        if !volume.is_leaving_its_server() {
            let path = ["servers", link.server.as_str(), ATTACHMENTS, link.volume.as_str()];
            let microversion = server.is_shelved().then_some("2.20");
            let request = Request { microversion, ..Request::delete(Service::Nova, &actions::DETACH, &path) };
            self.api.begin(call, request).await.map_err(|error| match error.class {
                ErrorClass::Conflict if volume.status != "in-use" => {
                    Error { advice: stuck::unfinished(&volume, &link.server).advice, ..error }
                }
                // Nova had it a moment ago, and only the next reads can tell what is left.
                ErrorClass::NotFound => Error { class: ErrorClass::Conflict, ..error },
                _ => error,
            })?;
        }
        Ok(Work::Detach(link).pending())
    }
}

/// For a server on which Nova no longer has the volume.
pub(super) fn require_released(volume: &Volume, server: &Uuid) -> Result<(), Error> {
    match volume.hold_of(server) {
        Some(hold) => Err(stuck::only_in_cinder(volume, server, hold)),
        None if volume.awaits_nova() && volume.holds().next().is_none() => Err(stuck::in_status(volume)),
        None => Ok(()),
    }
}

/// Nova would give a multi-attach volume to any number of writers.
fn admit(volume: &Volume, server: &Uuid, wanted: &hawser_provider::Volume) -> Result<(), Error> {
    let id = &volume.id;
    let conflict = |cause: String| Err(Error::new(ErrorClass::Conflict, cause));
    if volume.hold_of(server).is_some() {
        return conflict(format!("volume {id} is attached to this server already"));
    }
    if volume.holds().next().is_some() {
        if !wanted.access.is_shared() {
            return conflict(format!("volume {id} is attached to another server"));
        }
        if volume.multiattach != Some(true) {
            let error = Error::invalid(format!(
                "volume {id} is attached to another server, and its type is not multi-attach"
            ));
            return Err(
                error.advise(format!("{} needs a volume type with multiattach=\"<is> True\"", wanted.access))
            );
        }
        // Even if it is read-only, since the vendor's node plugin checks and mounts it for writing all the same.
        if wanted.mode == VolumeMode::Filesystem {
            let cause = format!(
                "volume {id} is attached to another server, and two writers would corrupt its file system"
            );
            return Err(Error::invalid(cause).advise("Keep its pods on one node, or use volumeMode Block"));
        }
    }
    match &*volume.status {
        "available" | "in-use" => Ok(()),
        _ => Err(stuck::in_status(volume)),
    }
}

pub(super) fn no_volume(id: &Uuid) -> Error {
    Error::new(ErrorClass::NotFound, format!("Cinder has no volume {id}"))
}
