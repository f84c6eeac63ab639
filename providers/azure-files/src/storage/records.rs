//! Accounts and shares, as Azure describes them. One that lacks a field on which a decision rests does not parse.

use hawser_azure::shared::attribute;
use hawser_provider::{Disk, DiskId, DiskState, Owner, Properties, Size};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    handle::{AccountPath, is_named_for_a_claim},
    plan::marks,
    provider::DRIVER,
};

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct AccountRecord {
    pub path: AccountPath,
    pub json: Value,
}

impl TryFrom<Value> for AccountRecord {
    type Error = &'static str;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        let path = json["id"].as_str().and_then(|id| AccountPath::of_resource(id).ok());
        let path = path.filter(|_| json["properties"]["provisioningState"].is_string());
        Ok(Self { path: path.ok_or("a storage account lacks its id or provisioningState")?, json })
    }
}

impl AccountRecord {
    fn state(&self) -> &str {
        self.json["properties"]["provisioningState"].as_str().unwrap_or_default()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.state().eq_ignore_ascii_case("Succeeded")
    }

    pub(super) fn is_on_its_way(&self) -> bool {
        ["Creating", "ResolvingDNS"].iter().any(|state| state.eq_ignore_ascii_case(self.state()))
    }

    pub(super) fn sku(&self) -> &str {
        self.json["sku"]["name"].as_str().unwrap_or_default()
    }

    /// An account for blobs has no such endpoint.
    pub(super) fn can_hold_shares(&self) -> bool {
        !self.is_on_its_way() && self.json["properties"]["primaryEndpoints"]["file"].is_string()
    }

    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        let (_, value) =
            self.json["tags"].as_object()?.iter().find(|(tag, _)| tag.eq_ignore_ascii_case(key))?;
        value.as_str().filter(|value| !value.is_empty())
    }

    pub(super) fn has_tag(&self, key: &str) -> bool {
        self.json["tags"].as_object().is_some_and(|tags| tags.keys().any(|tag| tag.eq_ignore_ascii_case(key)))
    }
}

/// A share, or a snapshot of one.
#[derive(Deserialize)]
pub(super) struct ShareRecord {
    pub name: String,
    pub properties: ShareProperties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShareProperties {
    /// In GiB.
    pub share_quota: u32,
    pub enabled_protocols: Option<String>,
    pub snapshot_time: Option<Timestamp>,
    /// Lists leave it out.
    pub metadata: Option<Properties>,
    pub deleted: Option<bool>,
    last_modified_time: Option<String>,
}

impl ShareRecord {
    pub(super) fn mark(&self, key: &str) -> Option<&str> {
        attribute(self.properties.metadata.as_ref()?, key)
    }

    pub(super) fn is_live(&self) -> bool {
        self.properties.deleted != Some(true)
    }

    pub(super) fn is_nfs(&self) -> bool {
        self.properties
            .enabled_protocols
            .as_ref()
            .is_some_and(|protocol| protocol.eq_ignore_ascii_case("NFS"))
    }

    pub(super) fn size(&self) -> Size {
        Size::from_gib(self.properties.share_quota)
    }

    /// Whether it was made for one volume, and no other has been given it since.
    pub(super) fn serves_one_volume(&self) -> bool {
        self.mark(marks::SHARED).is_none()
            && (self.mark(marks::VOLUME).is_some() || is_named_for_a_claim(&self.name))
    }

    /// The vendor's controller leaves no mark, and may have begun the work.
    pub(super) fn was_made_for(&self, volume: &str) -> bool {
        let by_name =
            || is_named_for_a_claim(&self.name) && self.name.ends_with(volume.trim_start_matches("pvc"));
        self.mark(marks::VOLUME).map_or_else(by_name, |owner| owner == volume)
    }

    /// Whether Hawser or the vendor's controller made it.
    pub(super) fn is_a_drivers(&self) -> bool {
        match self.properties.snapshot_time {
            // Azure Backup's have an initiator of their own, and one taken by hand inherits the share's marks.
            Some(_) => self.mark(marks::INITIATOR).is_some_and(|name| name.starts_with("snapshot-")),
            None => {
                self.mark(marks::CLUSTER).is_some()
                    || self.mark(marks::CREATED_BY) == Some(DRIVER.name)
                    || is_named_for_a_claim(&self.name)
            }
        }
    }

    pub(super) fn owner(&self, cluster_id: &str) -> Owner {
        let mark = |id| format!("metadata {}={id}", marks::CLUSTER);
        match self.mark(marks::CLUSTER) {
            Some(id) if id != cluster_id => Owner::AnotherCluster(mark(id)),
            // The volume that joined it could be any cluster's.
            Some(id) if self.mark(marks::SHARED).is_none() => Owner::ThisCluster(mark(id)),
            _ => Owner::Unknown,
        }
    }

    /// The vendor writes `pvcn` for NFS, and `pvcd` for a disk image.
    pub(super) fn volume_in_name(&self) -> Option<String> {
        let name = self.name.replacen("pvcd-", "pvc-", 1);
        let (_, rest) = name.rsplit_once("pvc").filter(|_| is_named_for_a_claim(&name))?;
        Some(format!("pvc{}", rest.trim_start_matches('n')))
    }

    /// Its properties or its metadata, not its files.
    pub(super) fn last_modified(&self) -> Option<Timestamp> {
        self.properties.last_modified_time.as_ref()?.parse().ok()
    }

    pub(super) fn to_disk(&self, id: DiskId) -> Disk {
        Disk {
            id,
            size: self.size(),
            state: DiskState::Usable,
            reachable_from: Vec::new(),
            attachments: Vec::new(),
        }
    }
}
