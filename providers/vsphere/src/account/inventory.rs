//! Every block volume in CNS's catalogues, and its snapshots.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::join_all;
use hawser_provider::{
    Call, Disk, DiskId, DiskState, Error, ErrorClass, Inventory, Owner, Premises, Snapshot, Stock, Stocked,
};

use super::{
    Cns,
    ownership::Identity,
    read::{Holdings, Sought, attachment},
    snapshots::ready,
};
use crate::{
    ids::{DiskPath, Handle},
    vcenter::{Filter, Listed, VCenter},
};

const READS_AT_ONCE: usize = 8;

/// How the cluster names its disks.
struct Names<'a> {
    handles: BTreeSet<&'a DiskId>,
    /// By ID. Where a disk has several, the one that a volume uses.
    recorded: BTreeMap<String, DiskPath>,
    unrecorded: Vec<DiskPath>,
    /// Of the files of in-tree volumes.
    stems: BTreeSet<String>,
}

#[async_trait]
impl Inventory for Cns {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let mut stock = Stock::default();
        let cns_id = self.cluster_id().await.map_err(|error| stock.failures.push(error)).ok();
        let identity = Identity { hawser_id: premises.cluster_id, cns_id: cns_id.as_deref() };
        let names = self.names(premises.disks, &mut stock.failures).await;
        let holdings = self.holdings_everywhere(call).await;
        for vcenter in &self.vcenters {
            let volumes = vcenter.volumes(call, Filter::All).await;
            let Ok(volumes) = volumes.map_err(|error| stock.failures.push(error)) else { continue };
            match snapshots(call, vcenter, &volumes, identity).await {
                Ok(snapshots) => stock.snapshots.extend(snapshots),
                Err(error) => stock.failures.push(error),
            }
            if let Some(doubt) = holdings.doubts.get(vcenter.host()) {
                stock.failures.push(doubt.clone());
                continue;
            }
            let mut unnamed = Vec::new();
            for volume in &volumes {
                let disk = names.stocked(volume, &holdings, identity);
                if names.handles.contains(&disk.item.id) || matches!(disk.owner, Owner::AnotherCluster(_)) {
                    stock.disks.push(disk);
                } else {
                    unnamed.push((volume, disk));
                }
            }
            for batch in unnamed.chunks(READS_AT_ONCE) {
                let examining = batch.iter().map(|(volume, disk)| names.examine(call, vcenter, volume, disk));
                for examined in join_all(Vec::from_iter(examining)).await {
                    match examined {
                        Ok(disk) => stock.disks.extend(disk),
                        Err(error) => stock.failures.push(error),
                    }
                }
            }
        }

        let is_orphan = |disk: &&mut Stocked<Disk>| {
            matches!(disk.owner, Owner::ThisCluster(_)) && !names.handles.contains(&disk.item.id)
        };
        let orphans = Vec::from_iter(stock.disks.iter_mut().filter(is_orphan));
        // Storage vMotion renames a file, so a path that leads nowhere may mean any of them.
        if !orphans.is_empty() && !self.are_all_in_place(call, &names.unrecorded).await {
            orphans.into_iter().for_each(|disk| disk.owner = Owner::Unknown);
        }
        stock
    }
}

impl Cns {
    async fn names<'a>(&self, handles: &'a [DiskId], failures: &mut Vec<Error>) -> Names<'a> {
        let paths = Vec::from_iter(handles.iter().filter_map(|id| DiskPath::parse(id.as_str())));
        failures.extend(self.paths.look_up(&Vec::from_iter(&paths)).await.err());
        let stems = paths.iter().map(|path| stem(path).into()).collect();
        let (mut recorded, mut unrecorded) = (self.paths.all().await, Vec::new());
        for path in paths {
            match self.paths.id_of(&path) {
                Some(id) => _ = recorded.insert(id, path),
                None => unrecorded.push(path),
            }
        }
        Names { handles: handles.iter().collect(), recorded, unrecorded, stems }
    }

    async fn are_all_in_place(&self, call: Call<'_>, paths: &[DiskPath]) -> bool {
        for batch in paths.chunks(READS_AT_ONCE) {
            let files = join_all(Vec::from_iter(batch.iter().map(|path| self.locate_file(call, path)))).await;
            if !files.iter().all(|file| matches!(file, Ok(Some(_)))) {
                return false;
            }
        }
        true
    }
}

impl Names<'_> {
    fn stocked(&self, volume: &Listed, holdings: &Holdings, identity: Identity<'_>) -> Stocked<Disk> {
        let (own_id, path) = (Handle::Id(volume.id.clone()).disk_id(), self.recorded.get(&volume.id));
        let id = match path {
            Some(path) if !self.handles.contains(&own_id) => Handle::Path(path.clone()).disk_id(),
            _ => own_id,
        };
        let held = holdings.of(&Sought { id: Some(volume.id.clone()), path: path.cloned() });
        Stocked {
            item: Disk {
                size: held.iter().map(|(_, device)| device.size).fold(volume.size, Ord::max),
                state: DiskState::Usable,
                reachable_from: Vec::new(),
                attachments: held.iter().map(|(vm, device)| attachment(id.clone(), vm, device)).collect(),
                id,
            },
            made_as: Some(volume.marks.name.clone()).filter(|name| !name.is_empty()),
            made_for: volume.marks.claim.clone(),
            created: None,
            owner: identity.owner(&volume.marks),
        }
    }

    /// Only its datastore has a disk's age and file. `None` if it may be an in-tree volume's, or is not there.
    async fn examine(
        &self,
        call: Call<'_>,
        vcenter: &VCenter,
        volume: &Listed,
        disk: &Stocked<Disk>,
    ) -> Result<Option<Stocked<Disk>>, Error> {
        let reading = async {
            vcenter.disk(call, &volume.id, &vcenter.datastore_at(call, &volume.datastore_url).await?).await
        };
        match reading.await {
            Ok(found)
                if DiskPath::parse(&found.path).is_some_and(|file| self.stems.contains(stem(&file))) =>
            {
                Ok(None)
            }
            Ok(found) => Ok(Some(Stocked { created: found.created, ..disk.clone() })),
            Err(error) if error.class == ErrorClass::NotFound => Ok(None),
            // It may well be on a datastore that is none of this user's business.
            Err(_) if disk.owner == Owner::Unknown => Ok(Some(disk.clone())),
            Err(error) => Err(error),
        }
    }
}

/// What stays of a file's name when vSAN spells its folder as a UUID, or a snapshot adds a delta.
fn stem(path: &DiskPath) -> &str {
    let name = path.file.rsplit('/').next().unwrap_or_default().trim_end_matches(".vmdk");
    let is_delta = |suffix: &str| suffix.len() == 6 && suffix.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit_once('-').filter(|(_, suffix)| is_delta(suffix)).map_or(name, |(stem, _)| stem)
}

/// A snapshot has no marks but its description, so it is whose its disk is.
async fn snapshots(
    call: Call<'_>,
    vcenter: &VCenter,
    volumes: &[Listed],
    identity: Identity<'_>,
) -> Result<Vec<Stocked<Snapshot>>, Error> {
    let volumes = BTreeMap::from_iter(volumes.iter().map(|volume| (&volume.id, volume)));
    let stocked = vcenter.all_snapshots(call).await?.into_iter().filter_map(|(id, snapshot)| {
        // The vendor has written the name both alone and with the volume's ID. Backup programs write others.
        let name = snapshot.description.strip_suffix(&format!("-{id}")).unwrap_or(&snapshot.description);
        let volume = volumes.get(&id).filter(|_| name.starts_with("snapshot-"))?;
        Some(Stocked {
            item: ready(&id, volume.size, &snapshot),
            made_as: Some(name.into()),
            made_for: None,
            created: snapshot.taken_at,
            owner: match identity.owner(&volume.marks) {
                Owner::ThisCluster(mark) => Owner::ThisCluster(format!("its disk has {mark}")),
                other => other,
            },
        })
    });
    Ok(stocked.collect())
}
