//! The true state. Statuses are in the services' own words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Volume {
    pub id: String,
    pub name: String,
    pub status: &'static str,
    pub gib: u32,
    pub zone: String,
    pub volume_type: String,
    pub metadata: BTreeMap<String, String>,
    pub created_at: String,
    /// The field of the request that named its source, and that source's ID.
    pub origin: Option<(&'static str, String)>,
    pub attachments: Vec<Attachment>,
}

/// Cinder's record of a volume on a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Attachment {
    pub id: String,
    pub server: String,
    pub device: String,
    /// `reserved` or `attached`.
    pub status: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Server {
    pub id: String,
    pub zone: String,
    pub is_shelved: bool,
    /// While it is not shelved.
    pub power: Power,
    pub mappings: Vec<Mapping>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    Active,
    Shutoff,
    /// Still `SHUTOFF`, with a task.
    PoweringOn,
    Paused,
    Suspended,
}

/// Nova's record of a volume on a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mapping {
    pub volume: String,
    pub device: String,
}

impl Server {
    pub fn mapping(&self, volume: &str) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.volume == volume)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub id: String,
    pub name: String,
    pub status: &'static str,
    pub volume: String,
    pub gib: u32,
    pub metadata: BTreeMap<String, String>,
    pub created_at: String,
    /// A backup outlives its volume, and is under `/backups`.
    pub is_backup: bool,
}

/// How a change goes wrong after it has been accepted.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mishap {
    /// It fails. For a create, an extend or a snapshot, Cinder leaves this message.
    Fails(String),
    /// A detach ends in Cinder, and Nova keeps its mapping.
    StaysInNova,
    /// A detach ends in Nova, and Cinder keeps the volume reserved for the server.
    StaysReserved,
}
