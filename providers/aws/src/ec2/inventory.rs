//! Listing the region's volumes and snapshots for an audit.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_ec2::types::{self, Tag, Volume};
use hawser_provider::{
    Call, Disk, DiskId, Error, Inventory, Listed, Owner, Premises, Snapshot, Stock, Stocked,
};

use super::{
    Ec2,
    actions::{DESCRIBE_SNAPSHOTS, DESCRIBE_VOLUMES},
    read::{filter, follow_within},
    request::send_or,
    snapshots, tagging, volumes,
};
use crate::{ownership::Cluster, tags};

/// EC2 lowers it where an action allows less.
const LARGEST_PAGE: i32 = 1000;
const MOST_PAGES: usize = 2000;
const MOST_ITEMS: usize = 500_000;

/// What a copy of a snapshot has in place of its volume's ID.
const NO_VOLUME: &str = "vol-ffffffff";

#[async_trait]
impl Inventory for Ec2 {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let cluster = Cluster { id: premises.cluster_id, name: self.options.cluster_name() };
        let mut stock = Stock::default();
        stock.disks = stock.sift(self.list_volumes(call, cluster, premises.disks).await);
        stock.snapshots = stock.sift(self.list_snapshots(call, cluster).await);
        stock
    }
}

impl Ec2 {
    /// Unfiltered, since no filter can ask for what is either tagged or unattached.
    async fn list_volumes(
        &self,
        call: Call<'_>,
        cluster: Cluster<'_>,
        named: &[DiskId],
    ) -> Listed<Stocked<Disk>> {
        let named = BTreeSet::from_iter(named.iter().map(DiskId::as_str));
        let keep = |volumes: Vec<Volume>| {
            volumes.iter().filter_map(|volume| stocked_disk(volume, cluster, &named).transpose()).collect()
        };
        let request =
            self.client.describe_volumes().include_managed_resources(true).max_results(LARGEST_PAGE);
        follow_within(&DESCRIBE_VOLUMES, MOST_PAGES, MOST_ITEMS, |token| {
            let page = request.clone().set_next_token(token).send();
            send_or(call, &DESCRIBE_VOLUMES, page, |page| (page.volumes.map(keep), page.next_token), |_| None)
        })
        .await
    }

    /// By the name tag, since backup tools copy a volume's other tags to snapshots of their own.
    async fn list_snapshots(&self, call: Call<'_>, cluster: Cluster<'_>) -> Listed<Stocked<Snapshot>> {
        let keep = |snapshots: Vec<types::Snapshot>| {
            snapshots.iter().filter_map(|listed| stocked_snapshot(listed, cluster).transpose()).collect()
        };
        let by_name = filter("tag-key", &[tags::SNAPSHOT_NAME]);
        let request =
            self.client.describe_snapshots().owner_ids("self").filters(by_name).max_results(LARGEST_PAGE);
        follow_within(&DESCRIBE_SNAPSHOTS, MOST_PAGES, MOST_ITEMS, |token| {
            let page = request.clone().set_next_token(token).send();
            send_or(
                call,
                &DESCRIBE_SNAPSHOTS,
                page,
                |page| (page.snapshots.map(keep), page.next_token),
                |_| None,
            )
        })
        .await
    }
}

fn stocked_disk(
    volume: &Volume,
    cluster: Cluster<'_>,
    named: &BTreeSet<&str>,
) -> Result<Option<Stocked<Disk>>, Error> {
    let tag = |key| tagging::value(volume.tags(), key);
    let made_as = tag(tags::VOLUME_NAME).or_else(|| tag(tags::PV_NAME));
    let is_named = volume.volume_id().is_some_and(|id| named.contains(id));
    // Installers put the cluster's tags on root and etcd volumes too.
    if made_as.is_none() && !is_named && !volume.attachments().is_empty() {
        return Ok(None);
    }
    Ok(volumes::disk(volume)?.map(|item| Stocked {
        item,
        made_as: made_as.map(str::to_owned),
        made_for: (tag(tags::CLAIM_NAMESPACE).zip(tag(tags::CLAIM_NAME)))
            .map(|(namespace, name)| format!("{namespace}/{name}")),
        created: volume.create_time.and_then(|time| time.try_into().ok()),
        owner: owner(volume.tags(), cluster, made_as.is_some()),
    }))
}

fn stocked_snapshot(
    listed: &types::Snapshot,
    cluster: Cluster<'_>,
) -> Result<Option<Stocked<Snapshot>>, Error> {
    let Some(name) = tagging::value(listed.tags(), tags::SNAPSHOT_NAME) else { return Ok(None) };
    Ok(snapshots::snapshot(listed)?.map(|item| Stocked {
        made_as: Some(name.to_owned()),
        made_for: None,
        created: item.taken_at,
        owner: owner(listed.tags(), cluster, listed.volume_id() != Some(NO_VOLUME)),
        item,
    }))
}

fn owner(tags: &[Tag], cluster: Cluster<'_>, is_a_drivers: bool) -> Owner {
    let tags =
        Vec::from_iter(tags.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))));
    cluster.owner_of(&tags).ours_only_if(is_a_drivers)
}
