//! The disks and snapshots of every resource group that the cluster uses, and whose they are.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::join;
use hawser_provider::{
    Call, Disk, DiskId, Error, Inventory, Owner, Premises, Snapshot, SnapshotId, Stock, Stocked, Trimmer,
};

use super::{Arm, disk_record::DiskRecord, read::Resource, snapshot_record::SnapshotRecord};
use crate::{
    ids::{DiskPath, Group, SnapshotPath},
    manager::together,
    plan::{
        LOCAL_PREFIX, named_group,
        tags::{
            CLAIM_NAME, CLAIM_NAMESPACE, CLUSTER_ID, CREATED_BY, SNAPSHOT_NAME, SNAPSHOT_NAMESPACE,
            SOURCE_DISK, VOLUME_NAME,
        },
    },
};

#[async_trait]
impl Inventory for Arm {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let (groups, trimmer) = (groups(&self.config.group, premises), Trimmer::default());
        // What the cluster names is kept whatever its tags, which spares it a second read.
        let disks = premises.disks.iter().map(DiskId::as_str);
        let named = BTreeSet::from_iter(disks.chain(premises.snapshots.iter().map(SnapshotId::as_str)));
        let disk = |id: &str, record: DiskRecord| {
            (named.contains(id) || could_be_a_volume(&record))
                .then(|| Ok(stocked_disk(&record.checked()?, premises.cluster_id, &trimmer)))
        };
        let snapshot = |id: &str, record: SnapshotRecord| {
            (named.contains(id) || is_a_drivers(&record))
                .then(|| Ok(stocked_snapshot(&record.checked()?, premises.cluster_id)))
        };
        let ((disks, mut failures), (snapshots, more)) = join(
            self.list_in(call, &groups, "disks", disk),
            self.list_in(call, &groups, "snapshots", snapshot),
        )
        .await;
        failures.extend(more);
        Stock { disks, snapshots, failures }
    }
}

impl Arm {
    async fn list_in<R: Resource, T>(
        &self,
        call: Call<'_>,
        groups: &BTreeSet<Group>,
        kind: &str,
        pick: impl Fn(&str, R) -> Option<Result<T, Error>>,
    ) -> (Vec<T>, Vec<Error>) {
        let paths = Vec::from_iter(groups.iter().map(|group| group.path(kind)));
        let lists = paths.iter().map(|path| self.list(call, path, &pick, usize::MAX)).collect();
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for list in together(lists).await {
            for entry in list.map_err(|error| failures.push(error)).unwrap_or_default().into_values() {
                found.extend(entry.map_err(|error| failures.push(error)));
            }
        }
        (found, failures)
    }
}

/// In lower case, so that each is listed once.
fn groups(home: &Group, premises: Premises<'_>) -> BTreeSet<Group> {
    let classes = premises.classes.iter().filter_map(|class| named_group(class).ok());
    let classes = classes.map(|(subscription, name)| Group {
        subscription: subscription.unwrap_or(&home.subscription).into(),
        name: name.unwrap_or(&home.name).into(),
    });
    let disks = premises.disks.iter().filter_map(|id| Some(DiskPath::parse(id.as_str()).ok()?.group));
    let snapshots =
        premises.snapshots.iter().filter_map(|id| Some(SnapshotPath::parse(id.as_str()).ok()?.group));
    let mut groups = BTreeSet::new();
    for Group { subscription, name } in classes.chain(disks).chain(snapshots).chain([home.clone()]) {
        groups.insert(Group { subscription: subscription.to_lowercase(), name: name.to_lowercase() });
    }
    groups
}

fn could_be_a_volume(disk: &DiskRecord) -> bool {
    let is_marked = [CREATED_BY, VOLUME_NAME, CLUSTER_ID].iter().any(|key| disk.tag(key).is_some());
    is_marked || (!disk.has_an_os() && disk.holders().is_empty())
}

/// A backup tool's snapshot can have all the tags of its disk.
fn is_a_drivers(snapshot: &SnapshotRecord) -> bool {
    snapshot.tag(SOURCE_DISK).is_some()
        || (snapshot.tag(CREATED_BY).is_some() && snapshot.tag(VOLUME_NAME).is_none())
}

fn stocked_disk(disk: &DiskRecord, cluster_id: &str, trimmer: &Trimmer) -> Stocked<Disk> {
    let is_original = disk.was_made_empty() || disk.made_as() == Some(disk.name());
    Stocked {
        item: trimmer.trim(disk.to_disk()),
        made_as: disk.made_as().map(Into::into),
        made_for: object(disk.tag(CLAIM_NAMESPACE), disk.tag(CLAIM_NAME)),
        created: disk.created(),
        owner: owner(disk.tag(CLUSTER_ID), cluster_id, is_original),
    }
}

fn stocked_snapshot(snapshot: &SnapshotRecord, cluster_id: &str) -> Stocked<Snapshot> {
    let (item, name) = (snapshot.to_snapshot(), snapshot.id.rsplit('/').next().unwrap_or_default());
    let name = name.strip_prefix(LOCAL_PREFIX).unwrap_or(name);
    let is_original = name.starts_with("snapshot-") && snapshot.tag(SOURCE_DISK).is_some();
    Stocked {
        made_as: Some(name.into()),
        made_for: object(snapshot.tag(SNAPSHOT_NAMESPACE), snapshot.tag(SNAPSHOT_NAME)),
        created: item.taken_at,
        owner: owner(snapshot.tag(CLUSTER_ID), cluster_id, is_original),
        item,
    }
}

/// Somebody's copy may have inherited this cluster's tag, so that counts only on an original.
fn owner(tagged: Option<&str>, cluster_id: &str, is_original: bool) -> Owner {
    match tagged {
        Some(id) if id != cluster_id => Owner::AnotherCluster(format!("tag {CLUSTER_ID}={id}")),
        Some(id) if is_original => Owner::ThisCluster(format!("tag {CLUSTER_ID}={id}")),
        _ => Owner::Unknown,
    }
}

fn object(namespace: Option<&str>, name: Option<&str>) -> Option<String> {
    Some(format!("{}/{}", namespace?, name?))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_copy_that_inherited_the_tags_is_not_this_clusters() {
        let tags = json!({CREATED_BY: "kubernetes-azure-dd", VOLUME_NAME: "pvc-1", CLUSTER_ID: "here"});
        let owner = |name: &str, option: &str, cluster_id| {
            let properties = json!({"creationData": {"createOption": option}});
            let disk = json!({"id": format!("/disks/{name}"), "tags": tags, "properties": properties});
            stocked_disk(&from_value(disk).unwrap(), cluster_id, &Trimmer::default()).owner
        };
        let mark = || "tag hawser.dev-cluster-id=here".to_owned();
        assert_eq!(owner("pvc-1", "Copy", "here"), Owner::ThisCluster(mark()));
        assert_eq!(owner("from-a-template", "Empty", "here"), Owner::ThisCluster(mark()));
        assert_eq!(owner("pvc-1-restored", "Copy", "here"), Owner::Unknown);
        assert_eq!(owner("pvc-1-restored", "Copy", "there"), Owner::AnotherCluster(mark()));
        assert!(!is_a_drivers(&from_value(json!({"id": "/snapshots/nightly", "tags": tags})).unwrap()));
    }

    #[test]
    fn an_untagged_disk_counts_only_while_it_is_a_loose_data_disk() {
        let disks = [
            json!({"id": "loose"}),
            json!({"id": "held", "managedBy": "vm"}),
            json!({"id": "root", "properties": {"osType": "Linux"}}),
        ];
        assert_eq!(disks.map(|disk| could_be_a_volume(&from_value(disk).unwrap())), [true, false, false]);
    }
}
