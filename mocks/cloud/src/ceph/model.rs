//! The cluster's state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustix::io::Errno;
use serde::Serialize;

use super::command::{Failure, Spec};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub pool: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Image {
    pub id: String,
    pub place: Place,
    pub name: String,
    pub size: u64,
    pub features: BTreeSet<String>,
    pub data_pool: Option<String>,
    /// The image's ID and the snapshot's.
    pub parent: Option<(String, u64)>,
    /// It has been flattened without `deep-flatten`, so only its snapshots still need the parent.
    pub is_flat: bool,
    pub snapshots: Vec<Snapshot>,
    pub metadata: BTreeMap<String, String>,
    pub watchers: Vec<String>,
    pub locks: Vec<Lock>,
    pub mirror: Option<Mirror>,
    pub is_trashed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub id: u64,
    pub name: String,
    pub size: u64,
    /// It has been removed, and stays for its clones.
    pub is_trashed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lock {
    pub id: String,
    pub locker: String,
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mirror {
    pub is_primary: bool,
    /// The address of the daemon, which watches the image and the pool's `rbd_mirroring`.
    pub daemon: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Flatten,
    Purge,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) now: Duration,
    pub(super) pools: BTreeMap<String, u64>,
    /// The default ones included.
    pub(super) namespaces: BTreeSet<Place>,
    /// By ID.
    pub(super) images: BTreeMap<String, Image>,
    pub(super) omaps: BTreeMap<(Place, String), BTreeMap<String, String>>,
    /// For how many seconds.
    pub(super) blocklist: BTreeMap<String, u64>,
    /// The manager's, by image ID, with when each was added.
    pub(super) tasks: BTreeMap<(Task, String), Duration>,
    pub(super) serial: u64,
}

impl Image {
    pub fn snapshot(&self, name: &str) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| !snapshot.is_trashed && snapshot.name == name)
    }
}

impl World {
    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn add_pool(&mut self, name: &str) {
        self.pools.insert(name.into(), self.pools.len() as u64 + 1);
        self.namespaces.insert(Place { pool: name.into(), namespace: String::new() });
    }

    pub(super) fn require_pool(&self, pool: &str) -> Result<(), Failure> {
        self.pools
            .get(pool)
            .map(drop)
            .ok_or_else(|| Failure::new(Errno::NOENT, format!("error opening pool {pool}")))
    }

    pub(super) fn require_place(&self, place: &Place) -> Result<(), Failure> {
        self.require_pool(&place.pool)?;
        let missing =
            || Failure::new(Errno::NOENT, format!("namespace '{}' does not exist", place.namespace));
        self.namespaces.get(place).map(drop).ok_or_else(missing)
    }

    pub(super) fn open(&self, Spec { place, name, .. }: &Spec) -> Result<&Image, Failure> {
        self.require_place(place)?;
        let found = self.images.values().find(|it| it.name == *name && !it.is_trashed && it.place == *place);
        found.ok_or_else(|| missing(name))
    }

    pub(super) fn open_mut(&mut self, spec: &Spec) -> Result<&mut Image, Failure> {
        let id = self.open(spec)?.id.clone();
        self.images.get_mut(&id).ok_or_else(|| missing(&id))
    }

    pub(super) fn by_id(&self, place: &Place, id: &str) -> Result<&Image, Failure> {
        self.require_place(place)?;
        self.images.get(id).filter(|image| image.place == *place).ok_or_else(|| missing(id))
    }

    /// `spec` has an ID for its name.
    pub(super) fn in_trash(&self, spec: &Spec) -> Result<&Image, Failure> {
        Some(self.by_id(&spec.place, &spec.name)?)
            .filter(|it| it.is_trashed)
            .ok_or_else(|| missing(&spec.name))
    }

    pub(super) fn children<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Image> {
        self.images
            .values()
            .filter(move |image| image.parent.as_ref().is_some_and(|(parent, _)| parent == id))
    }

    pub(super) fn remove(&mut self, id: &str) -> Result<(), Failure> {
        let image = self.images.get(id).ok_or_else(|| missing(id))?;
        if !image.snapshots.is_empty() {
            return Err(Failure::new(Errno::NOTEMPTY, "image has snapshots"));
        }
        if !image.watchers.is_empty() {
            return Err(Failure::new(Errno::BUSY, "image still has watchers"));
        }
        let parent = self.images.remove(id).and_then(|image| image.parent);
        self.release(parent);
        Ok(())
    }

    pub(super) fn flatten(&mut self, id: &str) {
        let Some(image) = self.images.get_mut(id) else { return };
        image.is_flat = true;
        if image.snapshots.is_empty() || image.features.contains("deep-flatten") {
            let parent = image.parent.take();
            self.release(parent);
        }
    }

    /// A removed snapshot goes with its last clone.
    pub(super) fn release(&mut self, snapshot: Option<(String, u64)>) {
        if let Some((id, number)) = &snapshot
            && self.images.values().all(|image| image.parent != snapshot)
            && let Some(image) = self.images.get_mut(id)
        {
            image.snapshots.retain(|it| !(it.id == *number && it.is_trashed));
            if image.is_flat && image.snapshots.is_empty() {
                self.flatten(id);
            }
        }
    }
}

fn missing(name: &str) -> Failure {
    Failure::new(Errno::NOENT, format!("error opening image {name}"))
}
