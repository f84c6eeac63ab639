//! The project's volumes, snapshots and backups.

use std::{collections::BTreeSet, ops::ControlFlow};

use async_trait::async_trait;
use hawser_provider::{Call, Disk, Error, Inventory, Premises, Snapshot, Stock, Stocked};

use super::{
    Project,
    ownership::{Identity, is_of_kubernetes, made_for},
    snapshots::Saved,
};
use crate::api::records::{self, Backup, Listed, MarkedBackup, Volume};

/// Older node plugins of the vendor's make these for inline volumes, which no PersistentVolume names.
const EPHEMERAL: &str = "ephemeral-";

#[async_trait]
impl Inventory for Project {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let identity =
            Identity { hawser_id: premises.cluster_id, vendors_name: &self.clouds.options.cluster };
        let (named, mut disks) = (BTreeSet::from_iter(premises.disks), Vec::new());
        let note = |volume: Volume| {
            if named.contains(&volume.id.disk_id()) || may_be_an_orphan(&volume) {
                disks.push(self.stocked_volume(volume, identity));
            }
            ControlFlow::Continue(())
        };
        let mut failures = Vec::from_iter(self.api.scan(call, None, note).await.err());

        let snapshots = self.copies(call, identity, <Saved as From<records::Snapshot>>::from).await;
        let backups = match MarkedBackup::MICROVERSION.and_then(|version| self.microversion(version)) {
            Some(_) => self.copies(call, identity, |MarkedBackup(backup)| backup.into()).await,
            None => self.copies(call, identity, <Saved as From<Backup>>::from).await,
        };
        let listings = [snapshots, backups].map(|listing| listing.map_err(|error| failures.push(error)));
        Stock { disks, snapshots: listings.into_iter().flatten().flatten().collect(), failures }
    }
}

impl Project {
    fn stocked_volume(&self, volume: Volume, identity: Identity<'_>) -> Stocked<Disk> {
        let (item, metadata) = (self.disk(&volume), volume.metadata.unwrap_or_default());
        Stocked {
            item,
            made_for: made_for(&metadata),
            created: records::time(volume.created_at.as_deref()),
            owner: identity.owner_of_volume(volume.name.as_deref(), &metadata),
            made_as: volume.name.filter(|name| !name.is_empty()),
        }
    }

    async fn copies<T: Listed>(
        &self,
        call: Call<'_>,
        identity: Identity<'_>,
        as_copy: fn(T) -> Saved,
    ) -> Result<Vec<Stocked<Snapshot>>, Error> {
        let mut stocked = Vec::new();
        for record in self.api.list(call, None, |_: &T| true).await? {
            let mut copy = as_copy(record);
            let (made_as, metadata) =
                (copy.record.name.take(), copy.record.metadata.take().unwrap_or_default());
            if is_of_kubernetes(&metadata)
                || made_as.as_ref().is_some_and(|name| name.starts_with("snapshot-"))
            {
                let item = self.snapshot(call, copy).await;
                let (made_for, owner) = (made_for(&metadata), identity.owner(&metadata));
                stocked.push(Stocked { created: item.taken_at, item, made_as, made_for, owner });
            }
        }
        Ok(stocked)
    }
}

/// A shelved server's volumes show no attachment, and are `reserved`.
fn may_be_an_orphan(volume: &Volume) -> bool {
    let is_held = !volume.attachments.is_empty() || volume.awaits_nova();
    let is_inline = volume.name.as_ref().is_some_and(|name| name.starts_with(EPHEMERAL));
    !is_held || (!is_inline && volume.metadata.as_ref().is_some_and(is_of_kubernetes))
}
