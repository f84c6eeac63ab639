//! The cluster as the watches last showed it, with an index for every look-up that a decision makes.

mod disks;
mod feed;
mod hosts;
mod kinds;
mod once;
mod splitter;
mod table;
mod view;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{Provider, SnapshotId};

use self::{
    disks::DiskIndex,
    hosts::Hosts,
    table::{Index, Table},
};
pub(crate) use self::{hosts::Host, kinds::Cached, view::View, watch::SharedCache};
use crate::{
    names::DriverNames,
    objects::{
        Ailment, AttributesClass, Claim, Class, Content, CsiNode, Key, Node, PersistentVolume, SnapshotClass,
        SourceKey, Text, VolumeAttachment, VolumeSnapshot,
    },
};

#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) claims: Table<Claim>,
    pub(crate) volumes: Table<PersistentVolume>,
    pub(crate) attachments: Table<VolumeAttachment>,
    pub(crate) nodes: Table<Node>,
    pub(crate) csi_nodes: Table<CsiNode>,
    pub(crate) classes: Table<Class>,
    pub(crate) attributes_classes: Table<AttributesClass>,
    pub(crate) snapshots: Table<VolumeSnapshot>,
    pub(crate) contents: Table<Content>,
    pub(crate) snapshot_classes: Table<SnapshotClass>,
    /// Claims that have yet to get it.
    pub(crate) claims_by_attributes_class: Index<Text>,
    /// Claims whose disk is yet to be made.
    claims_by_source: Index<SourceKey>,
    /// VolumeSnapshots that have no content yet.
    pub(crate) snapshots_by_claim: Index<Key>,
    pub(crate) unready_contents_by_class: Index<Text>,
    pub(crate) contents_by_owner: Index<Key>,
    pub(crate) unbound_by_class: Index<Text>,
    /// Claims with no selected node are under the empty name.
    pub(crate) unbound_by_node: Index<Text>,
    attachments_by_volume: Index<Text>,
    attachments_by_node: Index<Text>,
    ailments: BTreeMap<Key, Ailment>,
    /// The claim labels that are kept.
    copied_labels: Vec<String>,
    drivers: Vec<DriverCache>,
}

/// The indexes that need a provider to read handles and node IDs.
struct DriverCache {
    provider: Arc<dyn Provider>,
    names: DriverNames,
    volumes_by_disk: DiskIndex,
    inline_by_disk: DiskIndex,
    contents_by_snapshot: Index<SnapshotId>,
    hosts: Hosts,
}

/// An object that appeared, changed or went, as it was last seen.
#[derive(Clone, Debug)]
pub(crate) enum Changed {
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    Attachment(Arc<VolumeAttachment>),
    Class(Arc<Class>),
    AttributesClass(Arc<AttributesClass>),
    Snapshot(Arc<VolumeSnapshot>),
    Content(Arc<Content>),
    SnapshotClass(Arc<SnapshotClass>),
    /// A node's machine, registration or place. Its heartbeats are not passed on.
    Host(String),
    /// A node has stopped or started being ready, or its taint has changed.
    Ailment(String),
}

impl Cache {
    pub(crate) fn new(providers: &[Arc<dyn Provider>]) -> Self {
        let drivers = providers.iter().map(|provider| DriverCache {
            provider: Arc::clone(provider),
            names: DriverNames::of(provider.driver().name),
            volumes_by_disk: DiskIndex::default(),
            inline_by_disk: DiskIndex::default(),
            contents_by_snapshot: Index::default(),
            hosts: Hosts::default(),
        });
        Self { drivers: drivers.collect(), ..Self::default() }
    }

    pub(crate) fn keeping_labels(self, copied_labels: &[String]) -> Self {
        Self { copied_labels: copied_labels.into(), ..self }
    }

    /// The cluster as seen by the provider at that position in [`Cache::new`]'s list.
    pub(crate) fn view(&self, driver: usize) -> View<'_> {
        View::new(self, &self.drivers[driver])
    }

    /// Stores an object, or removes it.
    pub(crate) fn set<K: Cached>(&mut self, key: &Key, object: Option<K>) -> Option<Changed> {
        let new = object.map(|object| Arc::new(object.prepared(self)));
        let old = K::table_mut(self).replace(key, new.clone());
        for (object, listed) in [(&old, false), (&new, true)] {
            if let Some(object) = object {
                object.index(self, key, listed);
            }
        }
        new.or(old)?.announce(self)
    }

    pub(crate) fn claim_of(&self, pv: &PersistentVolume) -> Option<&Arc<Claim>> {
        let reference = pv.spec.claim_ref.as_ref()?;
        self.claims.get(&reference.key()).filter(|claim| claim.metadata.uid == reference.uid)
    }

    pub(crate) fn attachments_of_volume(
        &self,
        volume: &str,
    ) -> impl Iterator<Item = &Arc<VolumeAttachment>> + use<'_> {
        self.attachments_by_volume.get(volume).filter_map(|key| self.attachments.get(key))
    }

    /// Of any driver.
    pub(crate) fn every_attachment_on(
        &self,
        node: &str,
    ) -> impl Iterator<Item = &Arc<VolumeAttachment>> + use<'_> {
        self.attachments_by_node.get(node).filter_map(|key| self.attachments.get(key))
    }

    /// Those that are not ready, or have yet to recover from a failover.
    pub(crate) fn ailing_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.ailments.keys().filter_map(|key| self.nodes.get(key))
    }

    fn reassess(&mut self, name: &str) -> Option<Changed> {
        let key = Key::cluster(name);
        let now = self.nodes.get(&key).and_then(|node| node.ailment());
        let before = match now {
            Some(now) => self.ailments.insert(key, now),
            None => self.ailments.remove(&key),
        };
        (now != before).then(|| Changed::Ailment(name.into()))
    }

    fn serves(&self, driver: &str) -> bool {
        self.drivers.iter().any(|served| served.provider.driver().name == driver)
    }

    fn rejoin_host(&mut self, name: &str) -> Option<Changed> {
        let key = Key::cluster(name);
        let csi_node = self.csi_nodes.get(&key).map(Arc::as_ref);
        let mut changed = false;
        for driver in &mut self.drivers {
            let host = self.nodes.get(&key).map(|node| Host::of(&*driver.provider, node, csi_node));
            changed |= driver.hosts.set(&key, host);
        }
        changed.then(|| Changed::Host(name.into()))
    }
}
