//! Accounts and shares, as Azure describes them. One that lacks a field on which a decision rests does not parse.

use hawser_azure::shared::attribute;
use hawser_provider::{Disk, DiskId, DiskState, Properties, Size};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    handle::{AccountPath, is_named_for_a_claim},
    plan::marks,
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
    pub(super) fn state(&self) -> &str {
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
