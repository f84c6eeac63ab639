//! CNS's catalogue of volumes. It can lack a disk that exists.

use hawser_provider::{Call, Error, Size};

use super::{
    VCenter,
    methods::QUERY_VOLUMES,
    xml::{Element, Ref, Xml},
};
use crate::ids;

const PAGE: usize = 500;

pub(crate) fn volume_manager() -> Xml {
    Xml::on(&Ref::new("CnsVolumeManager", "cns-volume-manager"))
}

#[derive(Clone, Copy)]
pub(crate) enum Filter<'a> {
    Ids(&'a [&'a str]),
    Name(&'a str),
}

pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) size: Size,
    pub(crate) datastore_url: String,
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
        };
        // A name is what makes a volume ours to delete, so the server's filter is not taken on trust.
        let is_wanted =
            |volume: &&Element| !matches!(filter, Filter::Name(name) if volume.text("name") != Some(name));
        let (mut volumes, mut offset) = (Vec::new(), 0);
        for _ in 0..2 * PAGE {
            let page = criteria.clone().nest("cursor", Xml::new().text("offset", offset).text("limit", PAGE));
            let reply =
                self.ask(call, &QUERY_VOLUMES, |_| volume_manager().nest("filter", page.clone())).await?;
            let result = reply.at("returnval").ok_or_else(|| self.garbled("a query has no result"))?;
            for volume in result.all("volumes").filter(is_wanted) {
                let volume = listed(volume).ok_or_else(|| self.garbled("a volume has no UUID"))?;
                self.used_datastores.lock().insert(volume.datastore_url.clone());
                volumes.push(volume);
            }
            let next = result.number("cursor/offset").unwrap_or(0);
            if next >= result.number("cursor/totalRecords").unwrap_or(0) {
                return Ok(volumes);
            }
            if next <= std::mem::replace(&mut offset, next) {
                break;
            }
        }
        Err(self.garbled("its pages do not end"))
    }
}

fn listed(volume: &Element) -> Option<Listed> {
    Some(Listed {
        id: ids::uuid(volume.text("volumeId/id")?)?,
        size: mebibytes(volume.number("backingObjectDetails/capacityInMb")),
        datastore_url: volume.text("datastoreUrl").unwrap_or_default().into(),
    })
}

pub(super) fn mebibytes(count: Option<u64>) -> Size {
    Size::from_bytes(count.unwrap_or(0).saturating_mul(Size::MIB.bytes()))
}
