//! The parts of Azure's replies that are used.
//!
//! The SDK's models have closed enumerations and required fields that are of no use here, so one odd resource
//! would spoil a whole page.

use std::time::SystemTime;

use azure_core_legacy::date::parse_rfc3339;
use hawser_provider::{Attachment, AttachmentState, Disk, DiskId, DiskState, MachineId, Properties, Size};
use serde::Deserialize;

use crate::{
    ids, placement,
    plan::{
        Current, Sku, attribute,
        tags::{CREATED_BY, CREATOR, VOLUME_NAME},
    },
};

#[derive(Clone, Deserialize)]
pub(super) struct Reference {
    pub id: Option<String>,
}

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

#[derive(Clone, Deserialize)]
struct Named {
    name: Option<String>,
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
pub(super) struct CreationData {
    create_option: Option<String>,
    pub source_resource_id: Option<String>,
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

/// A VM, or an instance of a uniform scale set.
#[derive(Clone, Deserialize)]
pub(super) struct VmRecord {
    pub id: String,
    sku: Option<Named>,
    pub properties: VmProperties,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VmProperties {
    pub vm_id: Option<String>,
    provisioning_state: Option<String>,
    hardware_profile: Option<HardwareProfile>,
    additional_capabilities: Option<Capabilities>,
    storage_profile: Option<StorageProfile>,
    pub instance_view: Option<InstanceView>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HardwareProfile {
    vm_size: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    hibernation_enabled: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageProfile {
    os_disk: Option<OsDisk>,
    data_disks: Option<Vec<DataDisk>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OsDisk {
    managed_disk: Option<ManagedDisk>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DataDisk {
    pub lun: i32,
    name: Option<String>,
    pub to_be_detached: Option<bool>,
    managed_disk: Option<ManagedDisk>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManagedDisk {
    id: Option<String>,
    disk_encryption_set: Option<Reference>,
}

/// The state of the VM as a whole, or of one of its `disks`.
#[derive(Clone, Deserialize)]
pub(super) struct InstanceView {
    pub name: Option<String>,
    pub statuses: Option<Vec<Status>>,
    pub disks: Option<Vec<InstanceView>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Status {
    pub code: Option<String>,
    pub message: Option<String>,
}

impl InstanceView {
    /// The lower-cased rest of a status such as `ProvisioningState/failed/<code>`, and its message.
    pub(super) fn status(&self, prefix: &str) -> Option<(String, &str)> {
        self.statuses.iter().flatten().find_map(|status| {
            let state = status.code.as_ref()?.to_lowercase().strip_prefix(prefix)?.to_owned();
            Some((state, status.message.as_deref().unwrap_or_default()))
        })
    }
}

impl VmRecord {
    pub(super) fn has_storage(&self) -> bool {
        self.properties.storage_profile.is_some()
    }

    pub(super) fn is(&self, provisioning_state: &str) -> bool {
        is(&self.properties.provisioning_state, provisioning_state)
    }

    pub(super) fn can_hibernate(&self) -> bool {
        self.properties
            .additional_capabilities
            .as_ref()
            .is_some_and(|has| has.hibernation_enabled == Some(true))
    }

    pub(super) fn status(&self, prefix: &str) -> Option<String> {
        Some(self.properties.instance_view.as_ref()?.status(prefix)?.0)
    }

    pub(super) fn size(&self) -> &str {
        let own = self.properties.hardware_profile.as_ref().and_then(|hardware| hardware.vm_size.as_deref());
        own.or_else(|| self.sku.as_ref()?.name.as_deref()).unwrap_or("unknown size")
    }

    pub(super) fn data_disks(&self) -> &[DataDisk] {
        let storage = self.properties.storage_profile.as_ref();
        storage.and_then(|storage| storage.data_disks.as_deref()).unwrap_or_default()
    }

    pub(super) fn listed(&self, disk: &DiskId) -> Option<&DataDisk> {
        self.data_disks().iter().find(|entry| entry.id().is_some_and(|id| id.to_lowercase() == disk.as_str()))
    }

    pub(super) fn os_encryption_set(&self) -> Option<&str> {
        let os_disk = self.properties.storage_profile.as_ref()?.os_disk.as_ref()?;
        os_disk.managed_disk.as_ref()?.disk_encryption_set.as_ref()?.id.as_deref()
    }
}

impl DataDisk {
    /// A disk in a storage account has none.
    pub(super) fn id(&self) -> Option<&str> {
        self.managed_disk.as_ref()?.id.as_deref()
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_deref().or_else(|| self.id()?.rsplit('/').next()).unwrap_or_default()
    }
}

pub(super) fn size(bytes: Option<u64>, gib: Option<i32>) -> Size {
    let whole = || Size::from_gib(gib.and_then(|gib| gib.try_into().ok()).unwrap_or(0));
    bytes.filter(|&bytes| bytes > 0).map_or_else(whole, Size::from_bytes)
}

/// What has no background copy has no percentage.
pub(super) fn is_copying(completion_percent: Option<f64>) -> bool {
    completion_percent.is_some_and(|percent| percent < 100.0)
}

pub(super) fn is(state: &Option<String>, name: &str) -> bool {
    state.as_ref().is_some_and(|state| state.eq_ignore_ascii_case(name))
}
