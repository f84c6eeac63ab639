use std::{ops::Deref, sync::Arc};

use hawser_provider::{DiskId, Driver, Provider, SnapshotId, SnapshotRules, Volume};

use super::{Cache, DriverCache, hosts::Hosts};
use crate::{
    names::DriverNames,
    objects::{
        AttributesClass, Claim, Content, Key, Object, PersistentVolume, SourceKey, VolumeAttachment,
        VolumeSnapshot,
    },
    problem::{ClassKind, Problem, takes_no_snapshots},
};

/// All that one driver's decisions may look at.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) cache: &'a Cache,
    own: &'a DriverCache,
    pub(crate) provider: &'a dyn Provider,
    pub(crate) driver: &'a Driver,
    pub(crate) names: &'a DriverNames,
    pub(crate) hosts: &'a Hosts,
}

impl Deref for View<'_> {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        self.cache
    }
}

impl<'a> View<'a> {
    pub(super) fn new(cache: &'a Cache, own: &'a DriverCache) -> Self {
        let provider = &*own.provider;
        Self { cache, own, provider, driver: provider.driver(), names: &own.names, hosts: &own.hosts }
    }

    /// Whether `name` is this driver, or the in-tree plugin that it replaces.
    pub(crate) fn answers_to(self, name: &str) -> bool {
        name == self.driver.name || self.provider.in_tree().is_some_and(|in_tree| in_tree.plugin() == name)
    }

    pub(crate) fn disk_of(self, pv: &PersistentVolume) -> Result<(DiskId, Volume), Problem> {
        if let Some(csi) = pv.spec.csi.as_ref().filter(|csi| csi.driver != self.driver.name) {
            let volume = &pv.metadata.name;
            return Err(Problem::Malformed(format!("volume {volume} belongs to driver {}", csi.driver)));
        }
        let volume = pv.volume()?;
        Ok((self.provider.disk_id(&volume)?, volume))
    }

    pub(crate) fn volumes_naming(
        self,
        disk: &DiskId,
    ) -> impl Iterator<Item = &'a Arc<PersistentVolume>> + use<'a> {
        self.own.volumes_by_disk.get(self.provider, disk).filter_map(|key| self.cache.volumes.get(key))
    }

    pub(crate) fn claim_of(self, pv: &PersistentVolume) -> Option<&'a Arc<Claim>> {
        self.cache.claim_of(pv)
    }

    /// Bound both ways.
    pub(crate) fn bound_volume(self, claim: &Claim) -> Option<&'a Arc<PersistentVolume>> {
        let pv =
            self.cache.volumes.named(&claim.spec.volume_name).filter(|_| claim.status.phase == "Bound")?;
        (self.claim_of(pv)?.metadata.uid == claim.metadata.uid).then_some(pv)
    }

    pub(crate) fn attributes_class(self, name: &str) -> Result<&'a Arc<AttributesClass>, Problem> {
        const KIND: ClassKind = ClassKind::Attributes;
        let class =
            self.cache.attributes_classes.look_up(&Key::cluster(name))?.ok_or_else(|| KIND.missing(name))?;
        class.check_readable()?;
        if class.driver_name != self.driver.name {
            return Err(
                KIND.refusal(name, format!("its driver is {}, not {}", class.driver_name, self.driver.name))
            );
        }
        Ok(class)
    }

    pub(crate) fn snapshot_rules(self) -> Result<&'a dyn SnapshotRules, Problem> {
        Ok(self.provider.snapshot_rules().ok_or_else(takes_no_snapshots)?)
    }

    /// Bound both ways.
    pub(crate) fn content_of(self, snapshot: &VolumeSnapshot) -> Option<&'a Arc<Content>> {
        let content = self.cache.contents.named(&snapshot.status.bound_volume_snapshot_content_name)?;
        let owner = &content.spec.volume_snapshot_ref;
        (owner.uid == snapshot.metadata.uid && owner.key() == snapshot.metadata.key()).then_some(content)
    }

    pub(crate) fn contents_naming(
        self,
        snapshot: &SnapshotId,
    ) -> impl Iterator<Item = &'a Arc<Content>> + use<'a> {
        self.own.contents_by_snapshot.get(snapshot).filter_map(|key| self.cache.contents.get(key))
    }

    /// Of any driver, and only until their disks are made.
    pub(crate) fn claims_copying(self, source: &SourceKey) -> impl Iterator<Item = &'a Arc<Claim>> + use<'a> {
        self.cache.claims_by_source.get(source).filter_map(|key| self.cache.claims.get(key))
    }

    /// Inline, or else by name.
    pub(crate) fn volume_of<'v>(self, attachment: &'v VolumeAttachment) -> Option<&'v Arc<PersistentVolume>>
    where
        'a: 'v,
    {
        attachment.spec.source.inline.as_ref().or_else(|| self.cache.volumes.named(attachment.volume_name()?))
    }

    pub(crate) fn attachments_of_volume(
        self,
        volume: &str,
    ) -> impl Iterator<Item = &'a Arc<VolumeAttachment>> + use<'a> {
        self.cache.attachments_of_volume(volume)
    }

    /// Inline, or through any volume that names the disk.
    pub(crate) fn attachments_of_disk(
        self,
        disk: &DiskId,
    ) -> impl Iterator<Item = &'a Arc<VolumeAttachment>> + use<'a> {
        let inline = self
            .own
            .inline_by_disk
            .get(self.provider, disk)
            .filter_map(|key| self.cache.attachments.get(key));
        self.volumes_naming(disk)
            .flat_map(move |pv| self.attachments_of_volume(&pv.metadata.name))
            .chain(inline)
    }

    /// Whether the scheduler counts the disk against a node's limit.
    pub(crate) fn knows_disk(self, disk: &DiskId) -> bool {
        self.volumes_naming(disk).next().is_some() || self.attachments_of_disk(disk).next().is_some()
    }

    /// This driver's only.
    pub(crate) fn attachments_on(
        self,
        node: &str,
    ) -> impl Iterator<Item = &'a Arc<VolumeAttachment>> + use<'a> {
        self.cache.every_attachment_on(node).filter(|attachment| attachment.spec.attacher == self.driver.name)
    }
}
