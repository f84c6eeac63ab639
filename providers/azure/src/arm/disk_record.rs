//! A disk, as Azure reports it.

use std::time::SystemTime;

use azure_core_legacy::date::parse_rfc3339;
use hawser_provider::{Attachment, AttachmentState, Disk, DiskId, DiskState, MachineId, Properties, Size};
use serde::Deserialize;

use super::fields::{CreationData, Named, is, is_copying, size};
use crate::{
    ids, placement,
    plan::{
        Current, Sku, attribute,
        tags::{CREATED_BY, CREATOR, VOLUME_NAME},
    },
};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DiskRecord {
    pub id: String,
    location: Option<String>,
    zones: Option<Vec<String>>,
    sku: Option<Named>,
    tags: Option<Properties>,
    managed_by: Option<String>,
    managed_by_extended: Option<Vec<String>>,
    #[serde(default)]
    properties: DiskProperties,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiskProperties {
    #[serde(rename = "diskSizeGB")]
    gib: Option<i32>,
    disk_size_bytes: Option<u64>,
    provisioning_state: Option<String>,
    disk_state: Option<String>,
    max_shares: Option<i32>,
    encryption: Option<Encryption>,
    #[serde(rename = "diskIOPSReadWrite")]
    iops: Option<i64>,
    #[serde(rename = "diskMBpsReadWrite")]
    mbps: Option<i64>,
    completion_percent: Option<f64>,
    os_type: Option<String>,
    creation_data: Option<CreationData>,
    time_created: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Encryption {
    disk_encryption_set_id: Option<String>,
}

impl DiskRecord {
    pub(super) fn disk_id(&self) -> DiskId {
        DiskId::new(self.id.to_lowercase())
    }

    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        attribute(self.tags.as_ref()?, key)
    }

    pub(super) fn name(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }

    /// The volume that it was made for. The vendor tags that only under `--extra-create-metadata`.
    pub(super) fn made_as(&self) -> Option<&str> {
        self.tag(VOLUME_NAME).or_else(|| (self.tag(CREATED_BY) == Some(CREATOR)).then(|| self.name()))
    }

    pub(super) fn was_made_empty(&self) -> bool {
        self.properties.creation_data.as_ref().is_some_and(|data| is(&data.create_option, "Empty"))
    }

    pub(super) fn has_an_os(&self) -> bool {
        self.properties.os_type.as_ref().is_some_and(|os| !os.is_empty())
    }

    pub(super) fn created(&self) -> Option<SystemTime> {
        parse_rfc3339(self.properties.time_created.as_deref()?).ok().map(Into::into)
    }

    pub(super) fn sku(&self) -> Sku<'_> {
        Sku(self.sku.as_ref().and_then(|sku| sku.name.as_deref()).unwrap_or("managed"))
    }

    pub(super) fn gib(&self) -> i32 {
        self.properties.gib.unwrap_or(0)
    }

    /// What a guest sees. A disk that was made from a VHD need not have a whole number of GiB.
    pub(super) fn size(&self) -> Size {
        size(self.properties.disk_size_bytes, self.properties.gib)
    }

    pub(super) fn region(&self) -> Option<String> {
        self.location.as_deref().and_then(ids::region)
    }

    /// The zone's number.
    pub(super) fn zone(&self) -> Option<&str> {
        self.zones.as_ref()?.first().map(String::as_str)
    }

    pub(super) fn current(&self) -> Current<'_> {
        Current {
            sku: self.sku(),
            size: self.size(),
            iops: self.properties.iops,
            mbps: self.properties.mbps,
            tags: self.tags.clone().unwrap_or_default(),
            is_zonal: self.zone().is_some(),
            on_running_vm: is(&self.properties.disk_state, "Attached"),
        }
    }

    /// Of the disks that Azure is still filling, only an Ultra or Premium v2 one with no zone cannot be attached.
    fn awaits_its_data(&self) -> bool {
        is_copying(self.properties.completion_percent) && self.sku().is_tunable() && self.zone().is_none()
    }

    pub(super) fn max_shares(&self) -> i32 {
        self.properties.max_shares.unwrap_or(1)
    }

    pub(super) fn encryption_set(&self) -> Option<&str> {
        self.properties.encryption.as_ref()?.disk_encryption_set_id.as_deref()
    }

    pub(super) fn is(&self, provisioning_state: &str) -> bool {
        is(&self.properties.provisioning_state, provisioning_state)
    }

    pub(super) fn holders(&self) -> Vec<MachineId> {
        let named = self.managed_by.iter().chain(self.managed_by_extended.iter().flatten());
        let mut holders: Vec<_> =
            named.filter(|id| !id.is_empty()).map(|id| ids::reported_machine(id)).collect();
        holders.sort();
        holders.dedup();
        holders
    }

    pub(super) fn has_state(&self) -> bool {
        self.properties.provisioning_state.is_some()
    }

    pub(super) fn to_disk(&self) -> Disk {
        let (id, holders) = (self.disk_id(), self.holders());
        let state = if self.is("Deleting") {
            DiskState::Deleting
        } else if self.is("Failed") && holders.is_empty() {
            DiskState::Failed
        } else if self.is("Creating")
            || (self.is("Updating") && self.properties.disk_state.is_none())
            || (self.awaits_its_data() && holders.is_empty())
        {
            DiskState::Creating
        } else {
            DiskState::Usable
        };
        let unattached = is(&self.properties.disk_state, "Unattached");
        let attachment = |machine| Attachment {
            disk: id.clone(),
            machine,
            device: None,
            state: if unattached { AttachmentState::Attaching } else { AttachmentState::Attached },
            read_only: false,
        };
        let region = self.region().unwrap_or_default();
        let zones = self.zones.as_deref().unwrap_or_default();
        Disk {
            size: self.size(),
            state,
            reachable_from: placement::reach(&region, zones, self.sku().is_zone_redundant()),
            attachments: holders.into_iter().map(attachment).collect(),
            id,
        }
    }
}
