//! Listing disks, snapshots and images for an audit.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use google_cloud_compute_v1::model;
use hawser_provider::{
    Call, Disk, DiskId, Inventory, Listed, Owner, Premises, Snapshot, Stock, Stocked, Trimmer,
};
use jiff::Timestamp;

use super::{
    Compute,
    actions::{LIST_SNAPSHOTS, SEARCH_DISKS},
    disks::{self, Scoped, unreadable},
    snapshot_records::Record,
};
use crate::{
    ids::{Handle, Resource, Site},
    marks::{self, Cluster, Provenance},
    snapshot_ids::{Kind, SnapshotHandle},
};

struct ListedDisk {
    stocked: Stocked<Disk>,
    gke_cluster: Option<String>,
    /// Whether the cluster has a volume for it.
    is_named: bool,
}

#[async_trait]
impl Inventory for Compute {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let cluster = Cluster { id: premises.cluster_id, extra_labels: &self.extra_labels };
        let mut stock = Stock::default();
        let disks = stock.sift(self.list_disks(call, &cluster, premises.disks).await);
        stock.disks = told_apart_by_gke(disks);

        // A snapshot goes in its disk's project.
        let handles = premises.disks.iter().filter_map(|id| Handle::parse(id.as_str(), &self.home).ok());
        let mut projects = BTreeSet::from_iter(handles.map(|handle| handle.project().to_owned()));
        projects.insert(self.home.project.clone());
        for project in &projects {
            for kind in Kind::ALL {
                let listed = self.list_snapshots(call, &cluster, &Site::global(project), kind).await;
                let snapshots = stock.sift(listed);
                stock.snapshots.extend(snapshots);
            }
        }
        stock
    }
}

impl Compute {
    /// Only in the controller's project, since no disk is made in another.
    async fn list_disks(
        &self,
        call: Call<'_>,
        cluster: &Cluster<'_>,
        named: &[DiskId],
    ) -> Listed<ListedDisk> {
        let (project, named, trimmer) = (&self.home.project, BTreeSet::from_iter(named), Trimmer::default());
        let keep = |(at, disk): (Resource, model::Disk)| {
            let zoneless = Handle::Placed(at.clone()).without_zone();
            let is_named =
                named.contains(&at.disk_id()) || zoneless.is_some_and(|it| named.contains(&it.id()));
            let provenance = Provenance::of_disk(&at.name, disk.description.as_deref());
            if provenance.is_none() && !is_named && !disk.users.is_empty() {
                return None;
            }
            let label = |key: &str| disk.labels.get(key);
            let created = disk.creation_timestamp.as_deref().and_then(|time| time.parse().ok());
            Some(disks::convert(&at.disk_id(), &at, &disk).map(|item| ListedDisk {
                stocked: stocked(trimmer.trim(item), provenance, created, cluster.owner_of(label)),
                gke_cluster: marks::gke_cluster(label),
                is_named,
            }))
        };
        let pick = |scopes: BTreeMap<String, Scoped>| {
            Ok(disks::placed(project, scopes)?.into_iter().filter_map(keep).collect())
        };
        self.list(call, &SEARCH_DISKS, (&format!("projects/{project}/aggregated/disks"), None), pick).await
    }

    async fn list_snapshots(
        &self,
        call: Call<'_>,
        cluster: &Cluster<'_>,
        site: &Site,
        kind: Kind,
    ) -> Listed<Stocked<Snapshot>> {
        let path = format!("{site}/{}", kind.collection());
        let keep = |record: Record| {
            let Some(name) = &record.name else { return Some(Err(unreadable(&path, "names"))) };
            let provenance = Provenance::of_snapshot(name, record.description.as_deref())?;
            let owner = cluster.owner_of(|key| record.labels.as_ref()?.get(key));
            let snapshot = record.convert(&SnapshotHandle { kind, at: site.resource(name) });
            Some(snapshot.map(|item| stocked(item, Some(provenance), record.creation_timestamp, owner)))
        };
        let pick = |records: Vec<Record>| Ok(records.into_iter().filter_map(keep).collect());
        self.list(call, LIST_SNAPSHOTS.of(kind), (&path, None), pick).await
    }
}

fn stocked<T>(
    item: T,
    provenance: Option<Provenance>,
    created: Option<Timestamp>,
    owner: Owner,
) -> Stocked<T> {
    // Labels are copied by backup tools, and by hand.
    let owner = owner.ours_only_if(provenance.is_some());
    let (made_as, made_for) = provenance.map_or((None, None), |it| (Some(it.made_as), it.made_for));
    Stocked { item, made_as, made_for, created: created.map(Into::into), owner }
}

/// Nothing configures this cluster's name in GKE, but the disks that it uses show it.
fn told_apart_by_gke(disks: Vec<ListedDisk>) -> Vec<Stocked<Disk>> {
    let in_use = disks.iter().filter(|disk| disk.is_named);
    let ours = BTreeSet::from_iter(in_use.filter_map(|disk| disk.gke_cluster.clone()));
    let judge = |ListedDisk { stocked, gke_cluster, .. }| match gke_cluster {
        Some(mark) if !ours.contains(&mark) => Stocked { owner: Owner::AnotherCluster(mark), ..stocked },
        _ => stocked,
    };
    disks.into_iter().map(judge).collect()
}
