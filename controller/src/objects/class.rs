use hawser_provider::Properties;
use serde::Deserialize;

use super::{Meta, Object, null_as_empty};

/// A StorageClass.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Class {
    pub(crate) metadata: Meta,
    pub(crate) provisioner: String,
    pub(crate) parameters: Properties,
    pub(crate) reclaim_policy: Option<String>,
    pub(crate) mount_options: Vec<String>,
    pub(crate) volume_binding_mode: Option<String>,
    pub(crate) allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TopologyTerm {
    pub(crate) match_label_expressions: Vec<LabelValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct LabelValues {
    pub(crate) key: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub(crate) values: Vec<String>,
}

impl Object for Class {
    type Full = k8s_openapi::api::storage::v1::StorageClass;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        self.metadata.labels.clear();
        self.metadata.annotations.retain(|key| key == crate::names::HOLD_FOR);
    }
}

impl Class {
    pub(crate) fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
    }
}

/// A VolumeAttributesClass.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AttributesClass {
    pub(crate) metadata: Meta,
    pub(crate) driver_name: String,
    pub(crate) parameters: Properties,
}

impl Object for AttributesClass {
    type Full = k8s_openapi::api::storage::v1::VolumeAttributesClass;
    const OPTIONAL: bool = true;
    const OLDER_VERSIONS: &[&str] = &["v1beta1", "v1alpha1"];

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        self.metadata.labels.clear();
        self.metadata.annotations.clear();
    }
}
