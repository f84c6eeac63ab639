use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;

use super::{List, Moment, Pairs, SecretRef, Text};
use crate::names;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    /// Empty for cluster-scoped kinds.
    pub(crate) namespace: Text,
    pub(crate) name: Text,
}

impl Key {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(crate) name: Text,
    pub(crate) namespace: Text,
    pub(crate) uid: Text,
    pub(crate) resource_version: Text,
    pub(crate) creation_timestamp: Moment,
    pub(crate) deletion_timestamp: Option<Moment>,
    pub(crate) labels: Pairs,
    pub(crate) annotations: Pairs,
    pub(crate) finalizers: List,
    /// The path of a field of the object that did not fit its type, and was left out.
    #[serde(skip)]
    pub(crate) unreadable: Option<Text>,
}

impl Meta {
    pub(crate) fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The resource version as a number. Versions of one kind are ordered.
    pub(crate) fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// When it was deleted, or else created.
    pub(crate) fn asked_at(&self) -> Option<Timestamp> {
        self.deletion_timestamp.unwrap_or(self.creation_timestamp).time()
    }

    /// An empty annotation counts as none.
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).filter(|value| !value.is_empty())
    }

    /// The Secret that a pair of annotations names.
    pub(crate) fn secret(&self, keys: [&str; 2]) -> Option<SecretRef> {
        let [name, namespace] = keys.map(|key| self.annotation(key));
        namespace.zip(name).map(|(namespace, name)| SecretRef::new(namespace, name))
    }

    pub(crate) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub(crate) fn finalizers_with<'a>(&'a self, finalizer: &'a str) -> Vec<&'a str> {
        let missing = (!self.has_finalizer(finalizer)).then_some(finalizer);
        self.finalizers.iter().chain(missing).collect()
    }

    pub(crate) fn finalizers_without(&self, finalizer: &str) -> Vec<&str> {
        self.finalizers.iter().filter(|held| *held != finalizer).collect()
    }

    /// Other annotations can be large: `kubectl apply` keeps a copy of the whole object in one.
    pub(crate) fn keep_storage_annotations(&mut self) {
        self.annotations.retain(names::is_storage_annotation);
    }

    /// Other annotations can only become part of a Secret's name, so it is enough to know that one is too long.
    pub(crate) fn shorten_other_annotations(&mut self) {
        self.annotations.rewrite(|key, value| {
            let whole = value.len() <= names::LONGEST_NAME || names::is_storage_annotation(key);
            Some(if whole {
                value.clone()
            } else {
                value[..value.ceil_char_boundary(names::LONGEST_NAME + 1)].into()
            })
        });
    }
}
