use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{Access, Error, Provider, RetiredPlugin, Size, Source, Volume};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    Key, List, Meta, Moment, Object, Pairs, Storage, Text,
    affinity::Affinity,
    claim::{access_modes, volume_mode},
};
use crate::{names, problem::Problem};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PersistentVolume {
    pub(crate) metadata: Meta,
    pub(crate) spec: VolumeSpec,
    pub(crate) status: VolumeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    pub(crate) access_modes: List,
    pub(crate) volume_mode: Option<Text>,
    pub(crate) capacity: Storage,
    pub(crate) claim_ref: Option<Reference>,
    pub(crate) persistent_volume_reclaim_policy: Text,
    pub(crate) storage_class_name: Text,
    /// For an in-tree volume, its translation.
    pub(crate) csi: Option<CsiSource>,
    #[serde(skip)]
    pub(crate) in_tree: Option<Translation>,
    pub(crate) volume_attributes_class_name: Text,
    pub(crate) node_affinity: Affinity,
    /// Named only to keep it out of `other_source`.
    mount_options: IgnoredAny,
    /// Until it has been translated. Of a retired plugin's, the name stays.
    #[serde(flatten)]
    other_source: BTreeMap<String, Value>,
}

/// What came of translating an in-tree source.
#[derive(Clone, Debug)]
pub(crate) enum Translation {
    Done,
    Failed(Box<Error>),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) uid: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CsiSource {
    pub(crate) driver: Text,
    pub(crate) volume_handle: Text,
    pub(crate) volume_attributes: Pairs,
    pub(crate) read_only: bool,
    pub(crate) controller_publish_secret_ref: Option<SecretRef>,
    pub(crate) controller_expand_secret_ref: Option<SecretRef>,
    node_stage_secret_ref: Option<Box<SecretRef>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct SecretRef {
    pub(crate) name: Text,
    pub(crate) namespace: Text,
}

impl SecretRef {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeStatus {
    pub(crate) phase: Text,
    pub(crate) last_phase_transition_time: Moment,
}

impl Object for PersistentVolume {
    type Full = k8s_openapi::api::core::v1::PersistentVolume;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        self.metadata.labels.retain(|key| names::ZONE_LABELS.contains(&key));
        self.metadata.keep_storage_annotations();
        if let Some(csi) = &mut self.spec.csi {
            csi.volume_attributes.retain(|key| !names::BYLINES.contains(&key));
        }
    }
}

impl Reference {
    pub(crate) fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl PersistentVolume {
    /// A pod's inline volume, which Kubernetes has already translated. It has no name.
    pub(super) fn inline(spec: VolumeSpec) -> Self {
        Self { spec, ..Self::default() }
    }

    /// Gives an in-tree volume the CSI source that Kubernetes' migration would. The object in the API stays as it is.
    pub(crate) fn translate<'a>(
        &mut self,
        mut providers: impl Iterator<Item = &'a Arc<dyn Provider>> + Clone,
    ) {
        let (fields, labels) =
            (std::mem::take(&mut self.spec.other_source), std::mem::take(&mut self.metadata.labels));
        let retired = providers.clone().filter_map(|provider| provider.retired_plugin());
        self.spec.other_source = retired
            .filter(|retired| fields.contains_key(retired.field))
            .map(|retired| (retired.field.into(), Value::Null))
            .collect();
        let found = providers.find_map(|provider| {
            let in_tree = provider.in_tree()?;
            Some((provider.driver().name, in_tree, fields.get(in_tree.field())?))
        });
        let Some((driver, in_tree, field)) = found else { return };
        let label =
            names::ZONE_LABELS.iter().find_map(|key| labels.get(key).filter(|zones| !zones.is_empty()));
        let zones: Vec<_> = label.iter().flat_map(|zones| zones.split(names::ZONE_SEPARATOR)).collect();
        let (Source { handle, attributes, read_only }, outcome) = match in_tree.read(field, &zones) {
            Ok(source) => (source, Translation::Done),
            Err(error) => (Source::default(), Translation::Failed(error.into())),
        };
        let (driver, volume_handle, volume_attributes) = (
            driver.into(),
            handle.as_str().into(),
            attributes
                .iter()
                .map(|(key, value)| (key.as_str().into(), value.as_str().into()))
                .collect::<BTreeMap<_, _>>()
                .into(),
        );
        self.spec.csi =
            Some(CsiSource { driver, volume_handle, volume_attributes, read_only, ..CsiSource::default() });
        self.spec.in_tree = Some(outcome);
    }

    pub(crate) fn is_served_by(&self, driver: &str) -> bool {
        self.spec.csi.as_ref().is_some_and(|csi| csi.driver == driver)
    }

    pub(crate) fn capacity(&self) -> Result<Size, Problem> {
        let capacity = self.spec.capacity.storage.as_ref();
        capacity.ok_or_else(|| Problem::Malformed(format!("volume {} has no capacity", self.name())))?.size()
    }

    pub(crate) fn publish_secret(&self) -> Option<SecretRef> {
        self.spec.csi.as_ref()?.controller_publish_secret_ref.clone()
    }

    pub(crate) fn expand_secret(&self) -> Option<SecretRef> {
        self.spec.csi.as_ref()?.controller_expand_secret_ref.clone()
    }

    pub(crate) fn modify_secret(&self) -> Option<SecretRef> {
        self.metadata.secret(names::MODIFY_SECRET).or_else(|| self.expand_secret())
    }

    /// A vendor's controller that attaches nothing needs no secret for it, so few volumes name one.
    pub(crate) fn gate_secret(&self) -> Option<SecretRef> {
        let controllers = self.publish_secret().or_else(|| self.expand_secret());
        controllers
            .or_else(|| self.metadata.secret(names::DELETION_SECRET))
            .or_else(|| self.spec.csi.as_ref()?.node_stage_secret_ref.as_deref().cloned())
    }

    pub(crate) fn controller_secrets(&self) -> impl Iterator<Item = SecretRef> + use<> {
        let deletion = self.metadata.secret(names::DELETION_SECRET);
        [self.gate_secret(), self.expand_secret(), self.modify_secret(), deletion].into_iter().flatten()
    }

    pub(crate) fn is_of(&self, retired: RetiredPlugin) -> bool {
        self.spec.other_source.contains_key(retired.field)
    }

    /// The volume in a provider's terms.
    pub(crate) fn volume(&self) -> Result<Volume, Problem> {
        self.check_readable()?;
        let volume = self.as_far_as_known()?;
        access_modes(&self.spec.access_modes).map(|_| volume)
    }

    /// Only for telling which disk it names. A volume that cannot be served still keeps its disk from deletion.
    pub(crate) fn as_far_as_known(&self) -> Result<Volume, Problem> {
        if let Some(Translation::Failed(error)) = &self.spec.in_tree {
            return Err(Problem::Malformed(error.cause.clone()));
        }
        let csi = self.spec.csi.as_ref();
        let csi = csi.ok_or_else(|| Problem::Unsupported(format!("the source of volume {}", self.name())))?;
        let modes = access_modes(&self.spec.access_modes).unwrap_or_default();
        // A volume that may be written from one node must not be shared for being readable from many.
        let writable = modes.iter().copied().filter(|mode| *mode != Access::ReadOnlyMany).max();
        Ok(Volume {
            handle: csi.volume_handle.as_str().into(),
            attributes: csi.volume_attributes.to_map(),
            mode: volume_mode(self.spec.volume_mode.as_deref()),
            access: match writable {
                // No in-tree disk could have several writers, whatever its volume says.
                Some(Access::ReadWriteMany) if self.spec.in_tree.is_some() => Access::ReadWriteOnce,
                other => other.unwrap_or(Access::ReadOnlyMany),
            },
            read_only: csi.read_only,
        })
    }
}
