//! Each kind's table and indexes.

use std::sync::Arc;

use super::{Cache, Changed, DriverCache, table::Table};
use crate::objects::{
    AttributesClass, Claim, Class, Content, CsiNode, Key, Node, Object, PersistentVolume, SnapshotClass,
    VolumeAttachment, VolumeSnapshot,
};

/// A kind that has a table in the cache.
pub(crate) trait Cached: Object {
    fn table(cache: &Cache) -> &Table<Self>;

    fn table_mut(cache: &mut Cache) -> &mut Table<Self>;

    fn prepared(self, _cache: &Cache) -> Self {
        self
    }

    /// Lists the object in the indexes, or takes it off them.
    fn index(&self, _cache: &mut Cache, _key: &Key, _listed: bool) {}

    /// What the jobs should hear, once the table is up to date.
    fn announce(self: Arc<Self>, cache: &mut Cache) -> Option<Changed>;
}

macro_rules! stored_in {
    ($table:ident) => {
        fn table(cache: &Cache) -> &Table<Self> {
            &cache.$table
        }

        fn table_mut(cache: &mut Cache) -> &mut Table<Self> {
            &mut cache.$table
        }
    };
}

impl Cached for Claim {
    stored_in!(claims);

    fn prepared(mut self, cache: &Cache) -> Self {
        self.metadata.labels.retain(|key| cache.copied_labels.iter().any(|label| label == key));
        self
    }

    fn index(&self, cache: &mut Cache, key: &Key, listed: bool) {
        if self.is_unbound() {
            cache.unbound_by_class.set(self.class_name().into(), key, listed);
            cache.unbound_by_node.set(self.selected_node().unwrap_or_default().into(), key, listed);
        }
        if (self.is_unbound() || self.is_provisioning())
            && let Ok(Some(source)) = self.source()
        {
            cache.claims_by_source.set(source, key, listed);
        }
        if self.awaits_attributes() {
            cache.claims_by_attributes_class.set(self.spec.volume_attributes_class_name.clone(), key, listed);
        }
    }

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Claim(self))
    }
}

impl Cached for PersistentVolume {
    stored_in!(volumes);

    fn prepared(mut self, cache: &Cache) -> Self {
        self.translate(cache.drivers.iter().map(|driver| &driver.provider));
        if let Some(csi) = self.spec.csi.as_mut().filter(|csi| !cache.serves(&csi.driver)) {
            csi.volume_attributes.clear();
        }
        self
    }

    fn index(&self, cache: &mut Cache, key: &Key, listed: bool) {
        for driver in &mut cache.drivers {
            driver.volumes_by_disk.set(&*driver.provider, self, key, listed);
        }
    }

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Volume(self))
    }
}

impl Cached for VolumeAttachment {
    stored_in!(attachments);

    fn prepared(mut self, cache: &Cache) -> Self {
        if !cache.serves(&self.spec.attacher) {
            self.metadata.annotations.clear();
            let attached = std::mem::take(&mut self.status).attached;
            self.status.attached = attached;
        }
        self
    }

    fn index(&self, cache: &mut Cache, key: &Key, listed: bool) {
        cache.attachments_by_node.set(self.spec.node_name.clone(), key, listed);
        if let Some(volume) = &self.spec.source.persistent_volume_name {
            cache.attachments_by_volume.set(volume.clone(), key, listed);
        }
        if let Some(inline) = &self.spec.source.inline {
            for driver in &mut cache.drivers {
                driver.inline_by_disk.set(&*driver.provider, inline, key, listed);
            }
        }
    }

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Attachment(self))
    }
}

impl Cached for Class {
    stored_in!(classes);

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Class(self))
    }
}

impl Cached for AttributesClass {
    stored_in!(attributes_classes);

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::AttributesClass(self))
    }
}

impl Cached for VolumeSnapshot {
    stored_in!(snapshots);

    fn index(&self, cache: &mut Cache, key: &Key, listed: bool) {
        if let Some(claim) = self.awaited_claim() {
            cache.snapshots_by_claim.set(claim, key, listed);
        }
    }

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Snapshot(self))
    }
}

impl Cached for Content {
    stored_in!(contents);

    fn index(&self, cache: &mut Cache, key: &Key, listed: bool) {
        let spec = &self.spec;
        let serves = |driver: &&mut DriverCache| spec.driver == driver.provider.driver().name;
        let Some(driver) = cache.drivers.iter_mut().find(serves) else { return };
        for handle in [&self.status.snapshot_handle, &spec.source.snapshot_handle].into_iter().flatten() {
            if let Some(Ok(id)) = driver.provider.snapshot_rules().map(|rules| rules.snapshot_id(handle)) {
                driver.contents_by_snapshot.set(id, key, listed);
            }
        }
        cache.contents_by_owner.set(spec.volume_snapshot_ref.key(), key, listed);
        if !self.status.ready_to_use {
            cache.unready_contents_by_class.set(spec.volume_snapshot_class_name.clone(), key, listed);
        }
    }

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::Content(self))
    }
}

impl Cached for SnapshotClass {
    stored_in!(snapshot_classes);

    fn announce(self: Arc<Self>, _: &mut Cache) -> Option<Changed> {
        Some(Changed::SnapshotClass(self))
    }
}

impl Cached for Node {
    stored_in!(nodes);

    /// Here, since a job may see neither of two changes that come together.
    fn prepared(mut self, cache: &Cache) -> Self {
        let before = cache.nodes.named(self.name()).filter(|before| before.metadata.uid == self.metadata.uid);
        let unchanged = before.filter(|before| self.is_down() || !before.is_down());
        self.back_at = unchanged.map_or_else(|| Some(tokio::time::Instant::now()), |before| before.back_at);
        self
    }

    fn announce(self: Arc<Self>, cache: &mut Cache) -> Option<Changed> {
        let ailment = cache.reassess(self.name());
        cache.rejoin_host(self.name()).or(ailment)
    }
}

impl Cached for CsiNode {
    stored_in!(csi_nodes);

    fn announce(self: Arc<Self>, cache: &mut Cache) -> Option<Changed> {
        cache.rejoin_host(self.name())
    }
}
