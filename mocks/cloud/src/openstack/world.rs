//! The resources, and the changes that are under way.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::config::{Config, PASSWORD};
use super::error::{Error, Result};
use super::keystone::Keystone;
use super::model::{Mishap, Server, Snapshot, Volume};
use crate::agenda::Agenda;

pub(super) const NO_BACKEND: &str = "schedule allocate volume:Could not find any available weighted backend.";

pub(super) struct World {
    pub(super) config: Config,
    pub(super) now: Duration,
    started: SystemTime,
    pub(super) rng: Rng,
    pub(super) keystone: Keystone,
    pub(super) volumes: BTreeMap<String, Volume>,
    pub(super) servers: BTreeMap<String, Server>,
    pub(super) snapshots: BTreeMap<String, Snapshot>,
    pub(super) messages: Vec<Message>,
    pub(super) full_zones: Vec<String>,
    /// Each awaits the next request of its action that is accepted.
    pub(super) mishaps: Vec<(String, Mishap)>,
    agenda: Agenda<(Change, Option<Mishap>)>,
}

pub(super) struct Message {
    pub(super) id: String,
    pub(super) resource: String,
    pub(super) created_at: String,
    pub(super) text: String,
}

pub(super) enum Change {
    Create(String),
    Extend(String, u32),
    Delete(String),
    Attach { server: String, volume: String },
    Detach { server: String, volume: String },
    TakeSnapshot(String),
    DeleteSnapshot(String),
}

impl World {
    pub(super) fn new(config: Config) -> Self {
        Self {
            now: Duration::ZERO,
            started: SystemTime::now(),
            rng: Rng::with_seed(config.seed),
            keystone: Keystone::new(PASSWORD),
            volumes: BTreeMap::new(),
            servers: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            messages: Vec::new(),
            full_zones: Vec::new(),
            mishaps: Vec::new(),
            agenda: Agenda::new(),
            config,
        }
    }

    pub(super) fn uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }

    /// In UTC, and with no offset, as Cinder writes it.
    pub(super) fn timestamp(&self, at: Duration) -> String {
        humantime::format_rfc3339_micros(self.started + at).to_string().replace('Z', "")
    }

    pub(super) fn volume(&mut self, id: &str) -> Result<&mut Volume> {
        self.volumes.get_mut(id).ok_or_else(|| Error::missing("Volume", id))
    }

    pub(super) fn server(&mut self, id: &str) -> Result<&mut Server> {
        self.servers.get_mut(id).ok_or_else(|| Error::missing("Instance", id))
    }

    pub(super) fn begin(&mut self, action: &str, change: Change) {
        let mishap = self.mishaps.iter().position(|(awaited, _)| awaited == action);
        let mishap = mishap.map(|index| self.mishaps.remove(index).1);
        self.agenda.schedule(self.now + self.config.delay, (change, mishap));
    }

    pub(super) fn advance(&mut self, now: Duration) {
        while let Some((at, (change, mishap))) = self.agenda.pop_due(now) {
            self.now = at;
            // Its resource may have been removed meanwhile.
            _ = self.finish(change, mishap);
        }
        self.now = now;
    }

    fn finish(&mut self, change: Change, mishap: Option<Mishap>) -> Result<()> {
        let failure = match &mishap {
            Some(Mishap::Fails(text)) => Some(text.as_str()),
            _ => None,
        };
        match change {
            Change::Create(id) => {
                let zone = self.volume(&id)?.zone.clone();
                let failure = failure.or(self.full_zones.contains(&zone).then_some(NO_BACKEND));
                self.volume(&id)?.status = if failure.is_some() { "error" } else { "available" };
                self.report(&id, failure);
            }
            Change::Extend(id, gib) => {
                let volume = self.volume(&id)?;
                volume.gib = if failure.is_some() { volume.gib } else { gib };
                volume.settle();
                self.report(&id, failure);
            }
            Change::Delete(id) if failure.is_some() => self.volume(&id)?.settle(),
            Change::Delete(id) => _ = self.volumes.remove(&id),
            Change::Attach { server, volume } if failure.is_some() => self.unplug(&volume, &server)?,
            Change::Attach { server, volume } => self.volume(&volume)?.set_attachment(&server, "attached"),
            Change::Detach { server, volume } => match mishap {
                None => self.unplug(&volume, &server)?,
                Some(Mishap::Fails(_)) => self.volume(&volume)?.settle(),
                Some(Mishap::StaysInNova) => self.drop_attachment(&volume, &server)?,
                Some(Mishap::StaysReserved) => {
                    self.drop_mapping(&volume, &server)?;
                    self.volume(&volume)?.set_attachment(&server, "reserved");
                }
            },
            Change::TakeSnapshot(id) => {
                let status = if failure.is_some() { "error" } else { "available" };
                self.snapshots.entry(id.clone()).and_modify(|snapshot| snapshot.status = status);
                self.report(&id, failure);
            }
            Change::DeleteSnapshot(id) if failure.is_some() => {
                self.snapshots.entry(id).and_modify(|snapshot| snapshot.status = "available");
            }
            Change::DeleteSnapshot(id) => _ = self.snapshots.remove(&id),
        }
        Ok(())
    }

    fn report(&mut self, resource: &str, failure: Option<&str>) {
        if let Some(text) = failure {
            let (id, created_at) = (self.uuid(), self.timestamp(self.now));
            self.messages.push(Message { id, resource: resource.into(), created_at, text: text.into() });
        }
    }

    pub(super) fn unplug(&mut self, volume: &str, server: &str) -> Result<()> {
        self.drop_attachment(volume, server).and(self.drop_mapping(volume, server))
    }

    pub(super) fn drop_attachment(&mut self, volume: &str, server: &str) -> Result<()> {
        let volume = self.volume(volume)?;
        volume.attachments.retain(|attachment| attachment.server != server);
        volume.settle();
        Ok(())
    }

    pub(super) fn drop_mapping(&mut self, volume: &str, server: &str) -> Result<()> {
        self.server(server)?.mappings.retain(|mapping| mapping.volume != volume);
        Ok(())
    }
}

impl Volume {
    /// Gives it the status that its attachments call for.
    fn settle(&mut self) {
        self.status = match &self.attachments[..] {
            [] => "available",
            held if held.iter().any(|attachment| attachment.status == "attached") => "in-use",
            _ => "reserved",
        };
    }

    pub(super) fn set_attachment(&mut self, server: &str, status: &'static str) {
        self.attachments
            .iter_mut()
            .filter(|held| held.server == server)
            .for_each(|held| held.status = status);
        self.settle();
    }
}
