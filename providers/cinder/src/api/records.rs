//! What Cinder and Nova say of their resources. A field that a decision rests on has no default.

use std::{collections::BTreeMap, time::SystemTime};

use hawser_provider::Action;
use jiff::{civil::DateTime, tz::Offset};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Service, actions};
use crate::ids::Uuid;

/// A kind of resource that can be listed.
pub(crate) trait Listed: DeserializeOwned + Send + Sync {
    const SERVICE: Service = Service::Cinder;
    /// Its collection, and the key of a page.
    const MANY: &str;
    const LIST: &Action;
    const LIST_PATH: &[&str] = &[Self::MANY, "detail"];
    const MICROVERSION: Option<&str> = None;
}

/// One that can be asked for by its ID too.
pub(crate) trait Resource: Listed + Clone {
    const ONE: &str;
    const GET: &Action;

    fn id(&self) -> &Uuid;
}

macro_rules! resource {
    ($type:ty, $service:ident, $one:literal, $many:literal, $get:ident, $list:ident) => {
        impl Listed for $type {
            const SERVICE: Service = Service::$service;
            const MANY: &str = $many;
            const LIST: &Action = &actions::$list;
        }

        impl Resource for $type {
            const ONE: &str = $one;
            const GET: &Action = &actions::$get;

            fn id(&self) -> &Uuid {
                &self.id
            }
        }
    };
}

resource!(Volume, Cinder, "volume", "volumes", GET_VOLUME, LIST_VOLUMES);
resource!(Snapshot, Cinder, "snapshot", "snapshots", GET_SNAPSHOT, LIST_SNAPSHOTS);
resource!(Backup, Cinder, "backup", "backups", GET_BACKUP, LIST_BACKUPS);
resource!(Server, Nova, "server", "servers", GET_SERVER, LIST_SERVERS);

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Volume {
    pub(crate) id: Uuid,
    pub(crate) name: Option<String>,
    pub(crate) status: String,
    /// In GiB.
    pub(crate) size: u32,
    pub(crate) availability_zone: Option<String>,
    pub(crate) multiattach: Option<bool>,
    /// Cinder shows only the complete ones here.
    pub(crate) attachments: Vec<Hold>,
    /// The others, which take a request of their own.
    #[serde(skip)]
    pub(crate) reservations: Vec<Hold>,
    pub(crate) metadata: Option<Metadata>,
    pub(crate) created_at: Option<String>,
}

pub(crate) type Metadata = BTreeMap<String, String>;

/// Cinder's times are in UTC, with no offset.
pub(crate) fn time(text: Option<&str>) -> Option<SystemTime> {
    Some(Offset::UTC.to_timestamp(text?.parse::<DateTime>().ok()?).ok()?.into())
}

/// Cinder's record of an attachment.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Hold {
    pub(crate) attachment_id: Option<Uuid>,
    /// `None` for a host that is no server, such as Glance's.
    pub(crate) server_id: Option<String>,
    pub(crate) device: Option<String>,
}

impl Hold {
    pub(crate) fn server(&self) -> Option<Uuid> {
        Uuid::parse(self.server_id.as_deref()?)
    }
}

impl Volume {
    pub(crate) fn is_being_made(&self) -> bool {
        matches!(&*self.status, "creating" | "downloading" | "restoring-backup")
    }

    /// Nova has begun an attach or a detach, and is to tell Cinder when it has ended.
    pub(crate) fn awaits_nova(&self) -> bool {
        matches!(&*self.status, "reserved" | "attaching" | "detaching")
    }

    /// The status is the volume's, so among several attachments it does not tell which is leaving.
    pub(crate) fn is_leaving_its_server(&self) -> bool {
        self.status == "detaching" && self.attachments.len() == 1
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.attachments.iter().chain(&self.reservations)
    }

    pub(crate) fn hold_of(&self, server: &Uuid) -> Option<&Hold> {
        self.holds().find(|hold| hold.server().as_ref() == Some(server))
    }

    pub(crate) fn is_attached_to(&self, server: &Uuid) -> bool {
        self.attachments.iter().any(|hold| hold.server().as_ref() == Some(server))
    }

    pub(crate) fn mark(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.get(key).map(String::as_str)
    }
}

#[derive(Deserialize)]
pub(crate) struct Attachment {
    pub(crate) id: Uuid,
    pub(crate) volume_id: Uuid,
    pub(crate) instance: Option<String>,
}

impl Listed for Attachment {
    const MANY: &str = "attachments";
    const LIST: &Action = &actions::LIST_ATTACHMENTS;
    const LIST_PATH: &[&str] = &[Self::MANY];
    const MICROVERSION: Option<&str> = Some("3.27");
}

/// Why something failed after Cinder had accepted it.
#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) resource_uuid: Option<String>,
    pub(crate) created_at: String,
    pub(crate) user_message: String,
}

impl Listed for Message {
    const MANY: &str = "messages";
    const LIST: &Action = &actions::LIST_MESSAGES;
    const LIST_PATH: &[&str] = &[Self::MANY];
    const MICROVERSION: Option<&str> = Some("3.5");
}

impl Message {
    pub(crate) fn text(&self) -> String {
        super::errors::tidy(&self.user_message)
    }
}

#[derive(Deserialize)]
pub(crate) struct Zone {
    #[serde(rename = "zoneName")]
    pub(crate) name: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) id: Uuid,
    pub(crate) name: Option<String>,
    pub(crate) status: String,
    pub(crate) size: Option<u32>,
    pub(crate) volume_id: Uuid,
    pub(crate) created_at: Option<String>,
    pub(crate) metadata: Option<Metadata>,
}

/// The vendor's controller gives a backup's ID as a snapshot handle too.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Backup(pub(crate) Snapshot);

/// Older microversions show no metadata of a backup.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct MarkedBackup(pub(crate) Backup);

impl Listed for MarkedBackup {
    const MANY: &str = Backup::MANY;
    const LIST: &Action = Backup::LIST;
    const MICROVERSION: Option<&str> = Some("3.43");
}

impl std::ops::Deref for Backup {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.0
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Server {
    pub(crate) id: Uuid,
    #[serde(default)]
    status: String,
    /// The empty string if it boots from a volume.
    #[serde(default)]
    image: Value,
    /// From the moment that an attach is accepted until a detach has ended.
    #[serde(rename = "os-extended-volumes:volumes_attached")]
    pub(crate) volumes: Vec<Reference>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Reference {
    pub(crate) id: Uuid,
}

impl Server {
    pub(crate) fn has(&self, volume: &Uuid) -> bool {
        self.volumes.iter().any(|held| held.id == *volume)
    }

    pub(crate) fn is_shelved(&self) -> bool {
        self.status.starts_with("SHELVED")
    }

    pub(crate) fn boots_from_a_volume(&self) -> bool {
        self.image == ""
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ServerState {
    id: Uuid,
    pub(crate) status: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    pub(crate) task_state: Option<String>,
    #[serde(rename = "OS-EXT-STS:power_state")]
    pub(crate) power_state: Option<u8>,
    /// By default only an administrator is shown it.
    pub(crate) host_status: Option<String>,
}

impl Listed for ServerState {
    const SERVICE: Service = Server::SERVICE;
    const MANY: &str = Server::MANY;
    const LIST: &Action = Server::LIST;
    const MICROVERSION: Option<&str> = Some("2.16");
}

impl Resource for ServerState {
    const ONE: &str = Server::ONE;
    const GET: &Action = Server::GET;

    fn id(&self) -> &Uuid {
        &self.id
    }
}
