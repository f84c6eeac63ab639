//! The custom resources of `snapshot.storage.k8s.io`.

use hawser_provider::{Properties, SnapshotName};
use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;

use super::{Key, Meta, Object, Text, attachment::StatusError, volume::Reference};
use crate::names;

/// Gives a slim type its URL, through a type that has no values.
macro_rules! custom_resource {
    ($slim:ty, $full:ident, $kind:literal, $plural:literal, $scope:ty) => {
        pub(crate) enum $full {}

        impl k8s_openapi::Resource for $full {
            const API_VERSION: &'static str = "snapshot.storage.k8s.io/v1";
            const GROUP: &'static str = names::SNAPSHOT_GROUP;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $full {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                match *self {}
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match *self {}
            }
        }

        impl Object for $slim {
            type Full = $full;
            const OPTIONAL: bool = true;

            fn meta(&self) -> &Meta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut Meta {
                &mut self.metadata
            }

            fn trim(&mut self) {
                self.metadata.labels.clear();
                self.metadata.keep_storage_annotations();
            }
        }
    };
}

custom_resource!(VolumeSnapshot, SnapshotApi, "VolumeSnapshot", "volumesnapshots", NamespaceResourceScope);
custom_resource!(
    Content,
    ContentApi,
    "VolumeSnapshotContent",
    "volumesnapshotcontents",
    ClusterResourceScope
);
custom_resource!(
    SnapshotClass,
    ClassApi,
    "VolumeSnapshotClass",
    "volumesnapshotclasses",
    ClusterResourceScope
);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeSnapshot {
    pub(crate) metadata: Meta,
    pub(crate) spec: Request,
    pub(crate) status: Binding,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) source: RequestSource,
    pub(crate) volume_snapshot_class_name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RequestSource {
    pub(crate) persistent_volume_claim_name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Binding {
    pub(crate) bound_volume_snapshot_content_name: Text,
}

impl VolumeSnapshot {
    /// The claim to be snapshotted, until there is a content.
    pub(crate) fn awaited_claim(&self) -> Option<Key> {
        let name = &self.spec.source.persistent_volume_claim_name;
        (!name.is_empty() && self.status.bound_volume_snapshot_content_name.is_empty())
            .then(|| Key { namespace: self.metadata.namespace.clone(), name: name.clone() })
    }
}

/// A VolumeSnapshotContent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Content {
    pub(crate) metadata: Meta,
    pub(crate) spec: ContentSpec,
    pub(crate) status: ContentStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContentSpec {
    pub(crate) driver: Text,
    pub(crate) deletion_policy: Text,
    pub(crate) source: ContentSource,
    pub(crate) source_volume_mode: Option<Text>,
    pub(crate) volume_snapshot_class_name: Text,
    pub(crate) volume_snapshot_ref: Reference,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContentSource {
    pub(crate) volume_handle: Option<Text>,
    pub(crate) snapshot_handle: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContentStatus {
    pub(crate) snapshot_handle: Option<Text>,
    pub(crate) ready_to_use: bool,
    pub(crate) creation_time: Option<i64>,
    pub(crate) restore_size: u64,
    pub(crate) error: Option<StatusError>,
    volume_group_snapshot_handle: Option<Text>,
}

impl Content {
    /// The one that has been confirmed, or else the one that it was made for.
    pub(crate) fn handle(&self) -> Option<&str> {
        self.status.snapshot_handle.as_deref().or(self.spec.source.snapshot_handle.as_deref())
    }

    pub(crate) fn snapshot_name(&self) -> SnapshotName {
        SnapshotName::new(format!("snapshot-{}", self.spec.volume_snapshot_ref.uid))
    }

    pub(crate) fn is_in_a_group(&self) -> bool {
        self.status.volume_group_snapshot_handle.is_some()
            || self.metadata.annotation(names::GROUP_SNAPSHOT_HANDLE).is_some()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SnapshotClass {
    pub(crate) metadata: Meta,
    pub(crate) driver: String,
    pub(crate) deletion_policy: String,
    pub(crate) parameters: Properties,
}
