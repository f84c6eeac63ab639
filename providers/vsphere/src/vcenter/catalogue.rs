//! CNS's catalogue of volumes. It can lack a disk that exists.

use std::collections::BTreeSet;

use hawser_provider::{Call, Error, Size};

use super::{
    VCenter,
    disks::DiskSnapshot,
    methods::{QUERY_SNAPSHOTS, QUERY_VOLUMES},
    xml::{Element, Ref, Xml},
};
use crate::ids::{self, HAWSER_CLUSTER};

const PAGE: usize = 500;
/// The most that the vendor asks for.
const SNAPSHOT_PAGE: usize = 128;
const MOST_PAGES: usize = 1000;

pub(crate) fn volume_manager() -> Xml {
    Xml::on(&Ref::new("CnsVolumeManager", "cns-volume-manager"))
}

#[derive(Clone, Copy)]
pub(crate) enum Filter<'a> {
    Ids(&'a [&'a str]),
    Name(&'a str),
    /// Every block volume.
    All,
}

pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) size: Size,
    pub(crate) datastore_url: String,
    pub(crate) marks: Marks,
}

/// What a volume says of whom it belongs to.
#[derive(Default)]
pub(crate) struct Marks {
    pub(crate) name: String,
    /// The IDs in CNS of all the clusters that have registered it or use it.
    pub(crate) clusters: BTreeSet<String>,
    /// The values of Hawser's label.
    pub(crate) labels: BTreeSet<String>,
    /// As `namespace/name`. Only the vendor's syncer writes it.
    pub(crate) claim: Option<String>,
}

impl VCenter {
    /// In whichever cluster's name they are registered.
    pub(crate) async fn volumes(&self, call: Call<'_>, filter: Filter<'_>) -> Result<Vec<Listed>, Error> {
        let Filter::Ids(ids) = filter else { return self.query(call, filter).await };
        let mut volumes = Vec::new();
        for ids in ids.chunks(PAGE) {
            volumes.extend(self.query(call, Filter::Ids(ids)).await?);
        }
        Ok(volumes)
    }

    async fn query(&self, call: Call<'_>, filter: Filter<'_>) -> Result<Vec<Listed>, Error> {
        let criteria = match filter {
            Filter::Ids(ids) => Xml::new().each(ids, |xml, id| xml.id("volumeIds", id)),
            Filter::Name(name) => Xml::new().text("names", name),
            Filter::All => Xml::new(),
        };
        // A name is what makes a volume ours to delete, so the server's filter is not taken on trust.
        let is_wanted = |volume: &&Element| match filter {
            Filter::Ids(_) => true,
            Filter::Name(name) => volume.text("name") == Some(name),
            Filter::All => volume.text("volumeType") == Some("BLOCK"),
        };
        let (mut volumes, mut cursor) = (Vec::new(), Cursor::new(PAGE));
        loop {
            let page = cursor.after(criteria.clone());
            let reply =
                self.ask(call, &QUERY_VOLUMES, |_| volume_manager().nest("filter", page.clone())).await?;
            let result = reply.at("returnval").ok_or_else(|| self.garbled("a query has no result"))?;
            for volume in result.all("volumes").filter(is_wanted) {
                let volume = listed(volume).ok_or_else(|| self.garbled("a volume has no UUID"))?;
                self.used_datastores.lock().insert(volume.datastore_url.clone());
                volumes.push(volume);
            }
            if !cursor.advance(self, result)? {
                return Ok(volumes);
            }
        }
    }

    /// The snapshots of every volume, each with its volume's ID.
    pub(crate) async fn all_snapshots(&self, call: Call<'_>) -> Result<Vec<(String, DiskSnapshot)>, Error> {
        let (mut snapshots, mut cursor) = (Vec::new(), Cursor::new(SNAPSHOT_PAGE));
        loop {
            let filter = cursor.after(Xml::new());
            let asking = self.ask(call, &QUERY_SNAPSHOTS, |_| {
                volume_manager().nest("snapshotQueryFilter", filter.clone())
            });
            let reply = match asking.await {
                // A CNS that is too old to list snapshots has taken none.
                Err(failure) if failure.kind() == "MethodNotFound" => return Ok(snapshots),
                reply => reply?,
            };
            let result = self.result_of(call, &reply).await?;
            for entry in result.all("entries") {
                let snapshot =
                    entry.at("snapshot").filter(|_| entry.at("error").is_none()).and_then(|found| {
                        ids::uuid(found.text("volumeId/id")?).zip(DiskSnapshot::of(found, "snapshotId/id"))
                    });
                snapshots.push(snapshot.ok_or_else(|| self.garbled("a list of snapshots cannot be read"))?);
            }
            if !cursor.advance(self, &result)? {
                return Ok(snapshots);
            }
        }
    }
}

struct Cursor {
    limit: usize,
    offset: u64,
    pages: usize,
}

impl Cursor {
    fn new(limit: usize) -> Self {
        Self { limit, offset: 0, pages: 0 }
    }

    fn after(&self, criteria: Xml) -> Xml {
        criteria.nest("cursor", Xml::new().text("offset", self.offset).text("limit", self.limit))
    }

    /// Returns whether another page follows.
    fn advance(&mut self, vcenter: &VCenter, page: &Element) -> Result<bool, Error> {
        let next = page.number("cursor/offset").unwrap_or(0);
        if next >= page.number("cursor/totalRecords").unwrap_or(0) {
            return Ok(false);
        }
        self.pages += 1;
        if next <= std::mem::replace(&mut self.offset, next) || self.pages == MOST_PAGES {
            return Err(vcenter.garbled("its pages do not end"));
        }
        Ok(true)
    }
}

fn listed(volume: &Element) -> Option<Listed> {
    Some(Listed {
        id: ids::uuid(volume.text("volumeId/id")?)?,
        size: mebibytes(volume.number("backingObjectDetails/capacityInMb")),
        datastore_url: volume.text("datastoreUrl").unwrap_or_default().into(),
        marks: marks(volume),
    })
}

fn marks(volume: &Element) -> Marks {
    let parts = || volume.all("metadata").flat_map(|metadata| &metadata.children);
    let labels = parts().flat_map(|entity| entity.all("labels"));
    let labels = labels.filter(|label| label.text("key") == Some(HAWSER_CLUSTER));
    let claim = parts().find(|entity| entity.text("entityType") == Some("PERSISTENT_VOLUME_CLAIM"));
    Marks {
        name: volume.text("name").unwrap_or_default().into(),
        clusters: parts().filter_map(|part| part.text("clusterId")).map(Into::into).collect(),
        labels: labels.filter_map(|label| label.text("value")).map(Into::into).collect(),
        claim: claim.and_then(|it| Some(format!("{}/{}", it.text("namespace")?, it.text("entityName")?))),
    }
}

pub(super) fn mebibytes(count: Option<u64>) -> Size {
    Size::from_bytes(count.unwrap_or(0).saturating_mul(Size::MIB.bytes()))
}
