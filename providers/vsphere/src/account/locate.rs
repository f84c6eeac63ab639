//! Where a disk is. A miss in CNS's catalogue proves nothing, so the datastores have the last word.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use hawser_provider::{Call, Error, ErrorClass, Size};

use super::Cns;
use crate::{
    ids::DiskPath,
    vcenter::{Datastore, DiskSnapshot, Filter, VCenter},
};

const DATASTORES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(super) struct Located<'a> {
    pub(super) vcenter: &'a VCenter,
    pub(super) id: String,
    pub(super) size: Size,
    pub(super) datastore_url: String,
    /// Whether the catalogue has it. CNS changes no other disk.
    pub(super) is_listed: bool,
}

impl Located<'_> {
    pub(super) async fn datastore(&self, call: Call<'_>) -> Result<Datastore, Error> {
        self.vcenter.datastore_at(call, &self.datastore_url).await
    }

    /// As a VM spells it, which on vSAN is with a UUID for the folder's name.
    pub(super) async fn file(&self, call: Call<'_>) -> Result<Option<DiskPath>, Error> {
        Ok(DiskPath::parse(&self.vcenter.disk(call, &self.id, &self.datastore(call).await?).await?.path))
    }

    pub(super) async fn snapshots(&self, call: Call<'_>) -> Result<Vec<DiskSnapshot>, Error> {
        self.vcenter.snapshots(call, &self.id, &self.datastore(call).await?).await
    }
}

#[derive(Default)]
pub(super) struct Search<'a> {
    found: BTreeMap<String, Located<'a>>,
    /// Why a disk that was not found may exist all the same.
    doubt: Option<Error>,
}

impl<'a> Search<'a> {
    pub(super) fn get(&self, id: &str) -> Result<Option<&Located<'a>>, Error> {
        match (self.found.get(id), &self.doubt) {
            (None, Some(doubt)) => Err(doubt.clone()),
            (found, _) => Ok(found),
        }
    }

    async fn scan(
        &mut self,
        call: Call<'_>,
        vcenter: &'a VCenter,
        sought: &BTreeSet<&str>,
    ) -> Result<(), Error> {
        let inventory = vcenter.inventory(call, |_| false).await?;
        let (open, closed): (Vec<_>, Vec<_>) =
            inventory.datastores.iter().partition(|datastore| datastore.is_accessible);
        for datastores in open.chunks(DATASTORES_AT_ONCE) {
            let lists = join_all(Vec::from_iter(
                datastores.iter().map(|datastore| vcenter.disks_on(call, datastore)),
            ))
            .await;
            for (datastore, list) in datastores.iter().zip(lists) {
                let mut ids = list.map_err(|error| self.doubt = Some(error)).unwrap_or_default();
                ids.retain(|id| sought.contains(id.as_str()));
                for id in ids {
                    let (size, datastore_url) =
                        (vcenter.disk(call, &id, datastore).await?.size, datastore.url.clone());
                    self.found
                        .insert(id.clone(), Located { vcenter, id, size, datastore_url, is_listed: false });
                }
            }
        }
        let Some(closed) = closed.iter().find(|datastore| datastore.is_ours) else { return Ok(()) };
        let cause =
            format!("CNS does not list the disk, which may be on the inaccessible datastore {}", closed.name);
        Err(Error::unavailable(cause).advise("Bring the datastore back, or remove it from vCenter"))
    }
}

impl Cns {
    pub(super) async fn locate(&self, call: Call<'_>, ids: &[&str]) -> Search<'_> {
        let mut search = Search::default();
        let asking = self.vcenters.iter().map(|vcenter| vcenter.volumes(call, Filter::Ids(ids)));
        for (vcenter, volumes) in self.vcenters.iter().zip(join_all(Vec::from_iter(asking)).await) {
            for volume in volumes.map_err(|error| search.doubt = Some(error)).unwrap_or_default() {
                let (id, size, datastore_url) = (volume.id, volume.size, volume.datastore_url);
                search
                    .found
                    .insert(id.clone(), Located { vcenter, id, size, datastore_url, is_listed: true });
            }
        }
        search.found.retain(|id, _| !self.journal.lock().has_deleted(id));
        let mut sought = BTreeSet::from_iter(ids.iter().copied());
        sought.retain(|id| !search.found.contains_key(*id) && !self.journal.lock().has_deleted(id));
        // While a catalogue has not answered, a disk is not known to be missing from it.
        if sought.is_empty() || search.doubt.is_some() {
            return search;
        }
        for vcenter in &self.vcenters {
            if let Err(error) = search.scan(call, vcenter, &sought).await {
                search.doubt = Some(error);
            }
        }
        search
    }

    /// Where a disk of the catalogue truly is. `None` if no datastore has it.
    pub(super) async fn confirm<'a>(
        &self,
        call: Call<'_>,
        listed: &Located<'a>,
    ) -> Result<Option<Located<'a>>, Error> {
        match listed.file(call).await {
            Err(error) if error.class == ErrorClass::NotFound => {}
            file => return file.map(|_| Some(listed.clone())),
        }
        let mut search = Search::default();
        search.scan(call, listed.vcenter, &BTreeSet::from([listed.id.as_str()])).await?;
        Ok(search.get(&listed.id)?.map(|moved| Located { is_listed: listed.is_listed, ..moved.clone() }))
    }

    pub(super) async fn locate_one(&self, call: Call<'_>, id: &str) -> Result<Option<Located<'_>>, Error> {
        Ok(self.locate(call, &[id]).await.get(id)?.cloned())
    }

    /// The datastore of a path, if the file is there.
    pub(super) async fn locate_file(
        &self,
        call: Call<'_>,
        path: &DiskPath,
    ) -> Result<Option<(&VCenter, Datastore)>, Error> {
        let is_it = |datastore: &Datastore| datastore.is_ours && datastore.name == path.datastore;
        let (mut is_named, mut holders) = (false, BTreeMap::new());
        for vcenter in &self.vcenters {
            let inventory = vcenter.inventory(call, |known| known.datastores.iter().any(is_it)).await?;
            for datastore in &inventory.datastores {
                is_named |= is_it(datastore);
                if is_it(datastore) && vcenter.has_file(call, path, datastore).await? {
                    holders.insert(datastore.url.clone(), (vcenter, datastore.clone()));
                }
            }
        }
        let unresolved = |why: &str| Err(Error::invalid(format!("{path} cannot be resolved: {why}")));
        match holders.len() {
            0 if !is_named => unresolved("the configured datacenters have no datastore of that name"),
            0 | 1 => Ok(holders.into_values().next()),
            _ => unresolved("several datastores of that name have such a file"),
        }
    }
}
