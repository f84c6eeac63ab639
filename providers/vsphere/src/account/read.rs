//! Disks, joined with the VMs that hold them. Only a VM's own devices say what is attached.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use hawser_provider::{
    Attachment, AttachmentState, Call, Disk, DiskId, DiskState, Error, ErrorClass, MachineId, Presence, Size,
};

use super::{
    Cns,
    locate::{Located, Search},
};
use crate::{
    ids::{DiskPath, Handle},
    vcenter::{Inventory, VCenter, VirtualDisk, Vm},
};

/// Which VMs a read looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Breadth {
    /// One query for each vCenter. Only a disk that no VM holds takes more.
    EveryVm,
    /// For a few disks: the catalogue first, and then the VMs that use the same datastores.
    TheirDatastores,
}

/// What a disk can be recognized by.
pub(super) struct Sought {
    pub(super) id: Option<String>,
    pub(super) path: Option<DiskPath>,
}

impl Sought {
    /// A VM may show no ID for a disk that was attached before it had one.
    pub(super) fn is(&self, disk: &VirtualDisk) -> bool {
        match (&self.id, &disk.id) {
            (Some(ours), Some(its)) => ours == its,
            _ => self.path.is_some() && self.path == disk.path,
        }
    }
}

pub(super) fn attachment(disk: DiskId, machine: &MachineId, device: &VirtualDisk) -> Attachment {
    let (machine, device) = (machine.clone(), device.wwn.clone());
    Attachment { disk, machine, device, state: AttachmentState::Attached, read_only: false }
}

#[derive(Default)]
pub(super) struct Holdings {
    held: Vec<(MachineId, VirtualDisk)>,
    by_id: BTreeMap<String, Vec<usize>>,
    by_path: BTreeMap<DiskPath, Vec<usize>>,
    /// For each vCenter that did not answer.
    pub(super) doubts: BTreeMap<String, Error>,
}

impl Holdings {
    fn new(vcenters: &[VCenter], answers: Vec<Result<Vec<Vm>, Error>>) -> Self {
        let mut holdings = Self::default();
        for (vcenter, vms) in vcenters.iter().zip(answers) {
            for vm in
                vms.map_err(|error| holdings.doubts.insert(vcenter.host().into(), error)).unwrap_or_default()
            {
                holdings.held.extend(vm.disks.into_iter().map(|disk| (vm.id.clone(), disk)));
            }
        }
        for (index, (_, disk)) in holdings.held.iter().enumerate() {
            if let Some(id) = &disk.id {
                holdings.by_id.entry(id.clone()).or_default().push(index);
            }
            if let Some(path) = &disk.path {
                holdings.by_path.entry(path.clone()).or_default().push(index);
            }
        }
        holdings
    }

    pub(super) fn of(&self, sought: &Sought) -> Vec<&(MachineId, VirtualDisk)> {
        let by_id = sought.id.as_ref().and_then(|id| self.by_id.get(id));
        let by_path = sought.path.as_ref().and_then(|path| self.by_path.get(path));
        let candidates = BTreeSet::from_iter(by_id.into_iter().chain(by_path).flatten());
        candidates.into_iter().map(|index| &self.held[*index]).filter(|(_, disk)| sought.is(disk)).collect()
    }
}

impl Cns {
    pub(super) async fn read(&self, call: Call<'_>, ids: &[DiskId], breadth: Breadth) -> Vec<Presence<Disk>> {
        let sought = self.seek(ids).await;
        let valid = Vec::from_iter(sought.iter().flatten());
        let (search, holdings) = if breadth == Breadth::EveryVm {
            let holdings = self.holdings_everywhere(call).await;
            let free = valid.iter().filter(|disk| holdings.of(disk).is_empty());
            let free = Vec::from_iter(free.filter_map(|disk| disk.id.as_deref()));
            (self.locate(call, &free).await, holdings)
        } else {
            let known = Vec::from_iter(valid.iter().filter_map(|disk| disk.id.as_deref()));
            let search = self.locate(call, &known).await;
            let holdings = self.holdings_near(call, &valid, &search).await;
            (search, holdings)
        };
        let mut answers = Vec::with_capacity(ids.len());
        for (id, sought) in ids.iter().zip(&sought) {
            let disk = match sought {
                Ok(sought) => self.join(call, id, sought, &search, &holdings).await,
                Err(error) => Err(error.clone()),
            };
            answers.push(Presence::from(disk));
        }
        answers
    }

    async fn seek(&self, ids: &[DiskId]) -> Vec<Result<Sought, Error>> {
        let handles = Vec::from_iter(ids.iter().map(|id| Handle::parse(id.as_str())));
        let paths = Vec::from_iter(handles.iter().filter_map(|handle| match handle {
            Ok(Handle::Path(path)) => Some(path),
            _ => None,
        }));
        let looked_up = self.paths.look_up(&paths).await;
        let seek = |handle: Result<Handle, Error>| match handle? {
            Handle::Id(id) => Ok(Sought { id: Some(id), path: None }),
            Handle::Path(path) => match self.paths.id_of(&path) {
                None => looked_up.clone().map(|()| Sought { id: None, path: Some(path) }),
                Some(id) => Ok(Sought { path: self.paths.file_of(&id).or(Some(path)), id: Some(id) }),
            },
        };
        handles.into_iter().map(seek).collect()
    }

    pub(super) async fn holdings_everywhere(&self, call: Call<'_>) -> Holdings {
        let asking = Vec::from_iter(self.vcenters.iter().map(|vcenter| vcenter.all_vms(call)));
        Holdings::new(&self.vcenters, join_all(asking).await)
    }

    async fn holdings_near(&self, call: Call<'_>, sought: &[&Sought], search: &Search<'_>) -> Holdings {
        let mut located = Vec::new();
        for disk in sought {
            match disk.id.as_deref().map(|id| (id, search.get(id))) {
                Some((_, Ok(Some(found)))) => located.push(found),
                Some((id, Ok(None))) if self.journal.lock().has_deleted(id) => {}
                _ => return self.holdings_everywhere(call).await,
            }
        }
        let asking = Vec::from_iter(self.vcenters.iter().map(|vcenter| vms_near(call, vcenter, &located)));
        Holdings::new(&self.vcenters, join_all(asking).await)
    }

    async fn join(
        &self,
        call: Call<'_>,
        id: &DiskId,
        sought: &Sought,
        search: &Search<'_>,
        holdings: &Holdings,
    ) -> Result<Option<Disk>, Error> {
        let (mut held, located) =
            (holdings.of(sought), sought.id.as_deref().map_or(Ok(None), |id| search.get(id)));
        if let (true, Some(path), Ok(Some(disk))) = (held.is_empty(), &sought.path, &located) {
            let file = match disk.file(call).await {
                Err(error) if error.class == ErrorClass::NotFound => None,
                file => file?,
            };
            if let Some(file) = file.filter(|file| file != path) {
                self.paths.note_file(&disk.id, &file);
                held = holdings.of(&Sought { id: sought.id.clone(), path: Some(file) });
            }
        }
        if held.is_empty() {
            let doubt = match located.clone()? {
                Some(located) => holdings.doubts.get(located.vcenter.host()),
                None => holdings.doubts.values().next(),
            };
            doubt.cloned().map_or(Ok(()), Err)?;
        }
        let located = located.ok().flatten();
        if held.is_empty() && located.is_none() {
            let Some(path) = &sought.path else { return Ok(None) };
            if self.locate_file(call, path).await?.is_none() {
                return Ok(None);
            }
        }
        let sizes = held.iter().map(|(_, device)| device.size).chain(located.map(|disk| disk.size));
        Ok(Some(Disk {
            id: id.clone(),
            // A plain file that no VM holds shows no size until it is registered.
            size: sizes.max().unwrap_or(Size::from_bytes(0)),
            state: DiskState::Usable,
            reachable_from: located
                .map(|disk| disk.vcenter.known_reach(&disk.datastore_url))
                .unwrap_or_default(),
            attachments: held
                .iter()
                .map(|(machine, device)| attachment(id.clone(), machine, device))
                .collect(),
        }))
    }
}

async fn vms_near(call: Call<'_>, vcenter: &VCenter, disks: &[&Located<'_>]) -> Result<Vec<Vm>, Error> {
    let own = disks.iter().filter(|disk| disk.vcenter.host() == vcenter.host());
    let urls = BTreeSet::from_iter(own.map(|disk| disk.datastore_url.as_str()));
    if urls.is_empty() {
        return Ok(Vec::new());
    }
    let has_all = |known: &Inventory| urls.iter().all(|url| known.with_url(url).next().is_some());
    let inventory = vcenter.inventory(call, has_all).await?;
    if !has_all(&inventory) {
        return vcenter.all_vms(call).await;
    }
    let datastores =
        urls.iter().flat_map(|url| inventory.with_url(url)).map(|datastore| datastore.reference.clone());
    let datastores = Vec::from_iter(datastores);
    vcenter.vms_on(call, &datastores).await
}
