//! A VM, as Azure reports it.

use hawser_provider::DiskId;
use serde::Deserialize;

use super::fields::{Named, is};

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

#[derive(Clone, Deserialize)]
struct Reference {
    id: Option<String>,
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
