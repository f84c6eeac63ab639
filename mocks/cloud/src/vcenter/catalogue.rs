//! The queries of Cloud Native Storage.

use super::cns::Work;
use super::front::Request;
use super::inventory::url_of;
use super::model::{Disk, Snapshot};
use super::soap::{Error, Node, Result, id, nest, text, typed};
use super::world::World;

const LARGEST_PAGE: usize = 100;

impl World {
    pub(super) fn query(&mut self, request: &Request) -> Result<String> {
        let filter = request.body.at("filter").ok_or_else(|| Error::invalid("filter"))?;
        let ids = Vec::from_iter(filter.all("volumeIds").filter_map(|volume| volume.get("id")));
        let [names, clusters] = ["names", "containerClusterIds"]
            .map(|name| Vec::from_iter(filter.all(name).map(|one| &*one.text)));
        let allows = |list: &[&str], value: &str| list.is_empty() || list.contains(&value);
        let matching = Vec::from_iter(self.disks.values().filter(|disk| {
            let cluster = disk.cluster_id.as_deref().unwrap_or_default();
            disk.is_listed
                && !disk.eludes_queries
                && allows(&ids, &disk.id)
                && allows(&names, &disk.name)
                && allows(&clusters, cluster)
        }));
        Ok(nest("returnval", self.page_of(filter, &matching, |disk| volume(disk, &self.config.user))))
    }

    pub(super) fn query_snapshots(&mut self, request: &Request) -> Result<String> {
        let filter =
            request.body.at("snapshotQueryFilter").ok_or_else(|| Error::invalid("snapshotQueryFilter"))?;
        let is_listed = |disk: &str| self.disks.get(disk).is_some_and(|disk| disk.is_listed);
        let all = Vec::from_iter(self.snapshots.values().filter(|one| one.is_made && is_listed(&one.disk)));
        let result = typed("result", "CnsSnapshotQueryResult", self.page_of(filter, &all, entry));
        Ok(self.submit(request, Work::Answer(result)))
    }

    fn page_of<T>(&self, filter: &Node, all: &[&T], render: impl Fn(&T) -> String) -> String {
        let offset = filter.number("cursor.offset").unwrap_or(0) as usize;
        let limit = filter.number("cursor.limit").map_or(LARGEST_PAGE, |limit| limit as usize);
        let limit = limit.min(self.config.paging.max_page.unwrap_or(LARGEST_PAGE));
        let page = Vec::from_iter(all.iter().skip(offset).take(limit).map(|one| render(one)));
        let cursor =
            text("offset", offset + page.len()) + &text("limit", limit) + &text("totalRecords", all.len());
        page.concat() + &nest("cursor", cursor)
    }
}

fn volume(disk: &Disk, user: &str) -> String {
    let backing = text("capacityInMb", disk.mib) + &text("backingDiskId", &disk.id);
    let fields = [
        id("volumeId", &disk.id),
        text("datastoreUrl", url_of(&disk.datastore)),
        text("name", &disk.name),
        text("volumeType", "BLOCK"),
        nest("metadata", metadata(disk, user)),
        typed("backingObjectDetails", "CnsBlockBackingDetails", backing),
    ];
    nest("volumes", fields.concat())
}

fn metadata(disk: &Disk, user: &str) -> String {
    let cluster_id = text("clusterId", disk.cluster_id.as_deref().unwrap_or_default());
    let cluster = text("clusterType", "KUBERNETES") + &cluster_id + &text("vSphereUser", user);
    let entity = |fields: String| typed("entityMetadata", "CnsKubernetesEntityMetadata", fields);
    let labels =
        disk.labels.iter().map(|(key, value)| nest("labels", text("key", key) + &text("value", value)));
    let volume = (!disk.labels.is_empty()).then(|| {
        let named = text("entityName", &disk.name) + &String::from_iter(labels);
        entity(named + &cluster_id + &text("entityType", "PERSISTENT_VOLUME"))
    });
    let claim = disk.claim.as_ref().map(|(namespace, name)| {
        let kind = text("entityType", "PERSISTENT_VOLUME_CLAIM");
        entity(text("entityName", name) + &cluster_id + &kind + &text("namespace", namespace))
    });
    let entities = String::from_iter(volume.into_iter().chain(claim));
    nest("containerCluster", &cluster) + &entities + &nest("containerClusterArray", &cluster)
}

fn entry(snapshot: &Snapshot) -> String {
    let fields = [
        id("snapshotId", &snapshot.id),
        id("volumeId", &snapshot.disk),
        text("description", &snapshot.description),
        text("createTime", snapshot.taken_at),
    ];
    nest("entries", nest("snapshot", fields.concat()))
}
