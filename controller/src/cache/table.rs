use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use crate::{
    objects::{Key, Object},
    problem::Problem,
};

/// Every object of one kind.
pub(crate) struct Table<K> {
    objects: BTreeMap<Key, Arc<K>>,
    /// The highest resource version that the watch has delivered.
    pub(super) version: u64,
    /// A list of the kind has ended. For an optional kind, the jobs do not wait for that.
    pub(super) is_whole: bool,
    /// When a list last began or ended. It shows nothing of what came and went before it.
    pub(crate) listed_at: Option<Instant>,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), version: 0, is_whole: false, listed_at: None }
    }
}

impl<K: Object> Table<K> {
    pub(crate) fn get(&self, key: &Key) -> Option<&Arc<K>> {
        self.objects.get(key)
    }

    /// For optional kinds, where what is not here may exist all the same.
    pub(crate) fn look_up(&self, key: &Key) -> Result<Option<&Arc<K>>, Problem> {
        self.get(key).map_or_else(|| self.require_whole().map(|()| None), |object| Ok(Some(object)))
    }

    pub(crate) fn require_whole(&self) -> Result<(), Problem> {
        let resource = <K::Full as k8s_openapi::Resource>::URL_PATH_SEGMENT;
        if self.is_whole { Ok(()) } else { Err(Problem::Unlisted(resource)) }
    }

    /// For cluster-scoped kinds.
    pub(crate) fn named(&self, name: &str) -> Option<&Arc<K>> {
        self.get(&Key::cluster(name))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    pub(crate) fn has_reached(&self, version: u64) -> bool {
        self.version >= version
    }

    pub(super) fn replace(&mut self, key: &Key, object: Option<Arc<K>>) -> Option<Arc<K>> {
        match object {
            Some(object) => self.objects.insert(key.clone(), object),
            None => self.objects.remove(key),
        }
    }
}

/// The keys of the objects that share a value.
pub(crate) struct Index<V>(BTreeMap<V, Keys>);

/// Most values have one object, and a set of one would take a whole node of a tree.
enum Keys {
    One(Key),
    Several(BTreeSet<Key>),
}

impl<V> Default for Index<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V: Ord> Index<V> {
    pub(crate) fn get<Q: Ord + ?Sized>(&self, value: &Q) -> impl Iterator<Item = &Key> + use<'_, V, Q>
    where
        V: Borrow<Q>,
    {
        let (one, several) = match self.0.get(value) {
            None => (None, None),
            Some(Keys::One(key)) => (Some(key), None),
            Some(Keys::Several(keys)) => (None, Some(keys)),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.0.keys()
    }

    /// Lists `key` under `value`, or takes it off.
    pub(super) fn set(&mut self, value: V, key: &Key, listed: bool) {
        let mut keys = match self.0.remove(&value) {
            None => BTreeSet::new(),
            Some(Keys::One(key)) => BTreeSet::from([key]),
            Some(Keys::Several(keys)) => keys,
        };
        _ = if listed { keys.insert(key.clone()) } else { keys.remove(key) };
        let keys = if keys.len() > 1 { Some(Keys::Several(keys)) } else { keys.pop_first().map(Keys::One) };
        self.0.extend(keys.map(|keys| (value, keys)));
    }
}
