use std::fmt;

use hawser_provider::{Access, ClaimName, DiskName, Size, VolumeMode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Key, List, Meta, Object, Storage, Text};
use crate::{names, problem::Problem};

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Claim {
    pub(crate) metadata: Meta,
    pub(crate) spec: ClaimSpec,
    pub(crate) status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimSpec {
    pub(crate) access_modes: List,
    pub(crate) volume_mode: Option<Text>,
    pub(crate) volume_name: Text,
    pub(crate) storage_class_name: Text,
    pub(crate) volume_attributes_class_name: Text,
    pub(crate) resources: Resources,
    pub(crate) selector: Option<IgnoredAny>,
    data_source: Option<Box<DataSource>>,
    data_source_ref: Option<Box<DataSource>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub(crate) requests: Storage,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DataSource {
    api_group: Option<Text>,
    kind: Text,
    namespace: Text,
    name: Text,
}

/// What a claim is to be a copy of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SourceKey {
    Snapshot(Key),
    Claim(Key),
}

impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot(key) => write!(f, "VolumeSnapshot {key}"),
            Self::Claim(key) => write!(f, "claim {key}"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimStatus {
    pub(crate) phase: Text,
    pub(crate) capacity: Storage,
    pub(crate) allocated_resources: Storage,
    pub(crate) allocated_resource_statuses: Storage<Text>,
    pub(crate) current_volume_attributes_class_name: Text,
    modify_volume_status: Option<Box<ModifyStatus>>,
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ModifyStatus {
    status: Text,
    target_volume_attributes_class_name: Text,
}

/// Kept whole, because a patch replaces the list and must carry other writers' conditions.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) kind: Text,
    #[serde(flatten)]
    pub(crate) rest: serde_json::Map<String, serde_json::Value>,
}

impl Condition {
    pub(crate) fn since(&self) -> Option<Timestamp> {
        self.rest.get("lastTransitionTime")?.as_str()?.parse().ok()
    }
}

impl Object for Claim {
    type Full = k8s_openapi::api::core::v1::PersistentVolumeClaim;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        // Until provisioning is over, a secret's template may read any annotation.
        if self.is_unbound() || self.is_provisioning() {
            self.metadata.shorten_other_annotations();
        } else {
            // The selected node is of no more use, and without it all bound claims can share one copy.
            self.metadata
                .annotations
                .retain(|key| names::is_storage_annotation(key) && key != names::SELECTED_NODE);
        }
    }
}

impl Claim {
    pub(crate) fn is_unbound(&self) -> bool {
        self.spec.volume_name.is_empty()
    }

    /// Whether a disk may exist for it that no volume names.
    pub(crate) fn is_provisioning(&self) -> bool {
        self.metadata.finalizers.iter().any(|name| name.starts_with(names::PROVISIONING))
    }

    /// An error for a source that is not ours to copy.
    pub(crate) fn source(&self) -> Result<Option<SourceKey>, Problem> {
        let Some(source) = self.spec.data_source_ref.as_ref().or(self.spec.data_source.as_ref()) else {
            return Ok(None);
        };
        let key = Key { namespace: self.metadata.namespace.clone(), name: source.name.clone() };
        let is_foreign = !source.namespace.is_empty() && source.namespace != key.namespace;
        let key = match (source.api_group.as_deref().unwrap_or_default(), &*source.kind) {
            (names::SNAPSHOT_GROUP, "VolumeSnapshot") => SourceKey::Snapshot(key),
            ("", "PersistentVolumeClaim") => SourceKey::Claim(key),
            (_, other) => return Err(Problem::Populator(other.into())),
        };
        if is_foreign {
            return Err(Problem::Unsupported("a data source in another namespace".into()));
        }
        Ok(Some(key))
    }

    /// The stage and the class of a modification that has not ended.
    pub(crate) fn modification(&self) -> Option<(&str, &str)> {
        let status = self.status.modify_volume_status.as_ref()?;
        Some((&status.status, &status.target_volume_attributes_class_name))
    }

    /// Whether its disk has yet to get the VolumeAttributesClass that it names, or to get it back.
    pub(crate) fn awaits_attributes(&self) -> bool {
        let wanted = &self.spec.volume_attributes_class_name;
        !wanted.is_empty()
            && (*wanted != self.status.current_volume_attributes_class_name || self.modification().is_some())
    }

    pub(crate) fn claim_name(&self) -> ClaimName {
        ClaimName { namespace: self.metadata.namespace.to_string(), name: self.metadata.name.to_string() }
    }

    /// Also the name of the volume that provisioning makes.
    pub(crate) fn disk_name(&self) -> DiskName {
        DiskName::new(format!("pvc-{}", self.metadata.uid))
    }

    pub(crate) fn class_name(&self) -> &str {
        self.metadata.annotation(names::BETA_STORAGE_CLASS).unwrap_or(&self.spec.storage_class_name)
    }

    pub(crate) fn selected_node(&self) -> Option<&str> {
        self.metadata.annotation(names::SELECTED_NODE)
    }

    pub(crate) fn requested_size(&self) -> Result<Size, Problem> {
        let requested = self.spec.resources.requests.storage.as_ref();
        requested.ok_or_else(|| Problem::Malformed("the claim requests no storage".into()))?.size()
    }

    pub(crate) fn mode(&self) -> VolumeMode {
        volume_mode(self.spec.volume_mode.as_deref())
    }

    pub(crate) fn access(&self) -> Result<Vec<Access>, Problem> {
        access_modes(&self.spec.access_modes)
    }

    pub(crate) fn condition_message(&self, kind: &str) -> Option<&str> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)?.rest.get("message")?.as_str()
    }

    pub(crate) fn has_condition(&self, kind: &str) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == kind)
    }
}

pub(crate) fn volume_mode(name: Option<&str>) -> VolumeMode {
    if name == Some("Block") { VolumeMode::Block } else { VolumeMode::Filesystem }
}

/// Never empty.
pub(super) fn access_modes(names: &List) -> Result<Vec<Access>, Problem> {
    if names.is_empty() {
        return Err(Problem::Malformed("no access mode is given".into()));
    }
    let parse = |name| match name {
        "ReadWriteOncePod" => Ok(Access::ReadWriteOncePod),
        "ReadWriteOnce" => Ok(Access::ReadWriteOnce),
        "ReadOnlyMany" => Ok(Access::ReadOnlyMany),
        "ReadWriteMany" => Ok(Access::ReadWriteMany),
        other => Err(Problem::Unsupported(format!("access mode {other:?}"))),
    };
    names.iter().map(parse).collect()
}
