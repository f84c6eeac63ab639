//! The metadata that says whom an image was made for.

use hawser_provider::{Owner, Properties};

use crate::{ceph::Kind, ids::Uuid};

pub(crate) const CLUSTER_ID: &str = "hawser.dev/cluster-id";
/// ceph-csi's `--clustername`.
pub(crate) const CLUSTER_NAME: &str = "csi.ceph.com/cluster/name";
pub(crate) const SIDECAR_KEYS: &str = "csi.storage.k8s.io/";
pub(crate) const VOLUME: &str = "csi.storage.k8s.io/pv/name";
pub(crate) const CLAIM: &str = "csi.storage.k8s.io/pvc/name";
pub(crate) const CLAIM_NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";
pub(crate) const CONTENT: &str = "csi.storage.k8s.io/volumesnapshotcontent/name";
pub(crate) const SNAPSHOT: &str = "csi.storage.k8s.io/volumesnapshot/name";
pub(crate) const SNAPSHOT_NAMESPACE: &str = "csi.storage.k8s.io/volumesnapshot/namespace";

/// What kubeadm and others call a cluster that was given no name.
const COMMON_NAME: &str = "kubernetes";

#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    pub(crate) id: &'a str,
    pub(crate) name: Option<&'a str>,
}

/// An image's entry in this instance's journal.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: &'a str,
    pub(crate) uuid: &'a Uuid,
}

pub(crate) struct Marks(pub(crate) Properties);

impl Marks {
    pub(crate) fn are_of_kubernetes(&self) -> bool {
        self.0.keys().any(|key| key.starts_with(SIDECAR_KEYS) || [CLUSTER_ID, CLUSTER_NAME].contains(&&**key))
    }

    pub(crate) fn made_for(&self, kind: Kind) -> Option<String> {
        let (namespace, name) = match kind {
            Kind::Volume => (CLAIM_NAMESPACE, CLAIM),
            Kind::Snapshot => (SNAPSHOT_NAMESPACE, SNAPSHOT),
        };
        Some(format!("{}/{}", self.get(namespace)?, self.get(name)?))
    }

    /// Every clone and copy inherits the marks, so ours count only where `entry` shows that they were written for it.
    pub(crate) fn owner(&self, us: Identity<'_>, entry: Option<Entry<'_>>) -> Owner {
        let (id, name) = (self.get(CLUSTER_ID), self.get(CLUSTER_NAME));
        let mark = |key: &str, value: &str| format!("metadata {key}={value}");
        if let Some(id) = id.filter(|id| *id != us.id) {
            return Owner::AnotherCluster(mark(CLUSTER_ID, id));
        }
        if let Some(name) = name.filter(|name| *name != us.id && Some(*name) != us.name) {
            return Owner::AnotherCluster(mark(CLUSTER_NAME, name));
        }
        match (entry, id, name.filter(|name| *name != COMMON_NAME)) {
            // Only Hawser derives the UUID from the name.
            (Some(entry), Some(id), _) if *entry.uuid == Uuid::of(entry.name) => {
                Owner::ThisCluster(mark(CLUSTER_ID, id))
            }
            (Some(entry), _, Some(name)) if self.describe(entry) => {
                Owner::ThisCluster(mark(CLUSTER_NAME, name))
            }
            _ => Owner::Unknown,
        }
    }

    /// A snapshot and its content are both named after the VolumeSnapshot's UID.
    fn describe(&self, Entry { kind, name, .. }: Entry<'_>) -> bool {
        match kind {
            Kind::Volume => self.get(VOLUME) == Some(name),
            Kind::Snapshot => Uuid::ending(name).zip(self.get(CONTENT)).is_some_and(|(uid, it)| uid.ends(it)),
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}
