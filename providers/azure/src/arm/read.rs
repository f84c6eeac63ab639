//! Reads: one resource, a list, or many resources by whichever of the two takes fewer requests.

use std::collections::{BTreeMap, BTreeSet};

use hawser_provider::{Action, Budget, Call, Error, Presence};
use serde::de::DeserializeOwned;

use super::{
    Arm, actions,
    disk_record::DiskRecord,
    sdk::{DISK_API, VM_API},
    vm_record::VmRecord,
};
use crate::{
    ids::{self, DiskPath, VmPath},
    manager::{Request, errors, together},
};

/// Up to this many of a list's entries are always read one by one.
const FEW: usize = 3;

pub(super) trait Resource: DeserializeOwned + Send + Sync {
    const GET: Action;
    const LIST: Action;
    const API: &str;
    /// More of the query, for a read of one.
    const DETAIL: &str = "";
    const OWN_BUDGET: Option<Budget> = None;

    /// The path of the list that has `id`, and its name there.
    fn locate(id: &str) -> Result<(String, String), Error>;

    fn canonical_id(&self) -> String;

    fn checked(self) -> Result<Self, Error>;
}

impl Resource for DiskRecord {
    const GET: Action = actions::GET_DISK;
    const LIST: Action = actions::LIST_DISKS;
    const API: &str = DISK_API;

    fn locate(id: &str) -> Result<(String, String), Error> {
        DiskPath::parse(id).map(|path| (path.group.path("disks"), path.name))
    }

    fn canonical_id(&self) -> String {
        self.id.to_lowercase()
    }

    /// One that says nothing of its state must not pass for a usable disk that nothing holds.
    fn checked(self) -> Result<Self, Error> {
        if self.has_state() { Ok(self) } else { Err(lacks(&self.id, "provisioningState")) }
    }
}

impl Resource for VmRecord {
    const GET: Action = actions::GET_VM;
    const LIST: Action = actions::LIST_VMS;
    const API: &str = VM_API;
    const DETAIL: &str = "&$expand=instanceView";
    const OWN_BUDGET: Option<Budget> = Some(actions::GETS_OF_A_VM);

    fn locate(id: &str) -> Result<(String, String), Error> {
        VmPath::parse(id).map(|path| (path.collection(), path.name))
    }

    fn canonical_id(&self) -> String {
        ids::reported_machine(&self.id).to_string()
    }

    /// One that says nothing of its disks must not pass for a VM that has none.
    fn checked(self) -> Result<Self, Error> {
        if self.has_storage() { Ok(self) } else { Err(lacks(&self.id, "storageProfile")) }
    }
}

pub(super) fn lacks(id: &str, field: &str) -> Error {
    Error::unavailable(format!("Azure's reply has no {field} for {}", errors::tidy(id)))
}

impl Arm {
    pub(super) async fn get<R: Resource>(&self, call: Call<'_>, id: &str) -> Result<Option<R>, Error> {
        let (list, name) = R::locate(id)?;
        let url = self.wire.url(&format!("{list}/{name}"), &format!("api-version={}{}", R::API, R::DETAIL));
        let call = R::OWN_BUDGET.map_or(call, |budget| call.on(id, budget));
        self.wire.fetch(call, &R::GET, Request::get(url)).await?.map(R::checked).transpose()
    }

    /// What `pick` makes of the entries, by their IDs. It stops at the page that brings them to `enough`.
    pub(super) async fn list<R: Resource, T>(
        &self,
        call: Call<'_>,
        path: &str,
        pick: impl Fn(&str, R) -> Option<T>,
        enough: usize,
    ) -> Result<BTreeMap<String, T>, Error> {
        let url = self.wire.url(path, &format!("api-version={}", R::API));
        let mut kept = BTreeMap::new();
        let take = |entries: Vec<R>| {
            for entry in entries {
                let id = entry.canonical_id();
                kept.extend(pick(&id, entry).map(|picked| (id, picked)));
            }
            kept.len() < enough
        };
        let pages = self.wire.pages(call, &R::LIST, url, take).await?;
        if pages > 0 {
            self.pages.lock().insert(path.into(), pages);
        }
        Ok(kept)
    }

    /// One answer for each of `ids`, which are canonical and distinct. Each is converted as its page arrives.
    pub(super) async fn read<R: Resource, T>(
        &self,
        call: Call<'_>,
        ids: &[&str],
        convert: impl Fn(R) -> T,
    ) -> Vec<Presence<T>> {
        let mut lists = BTreeMap::<_, BTreeSet<_>>::new();
        for id in ids {
            // A malformed ID is a list of its own, and fails when it is read.
            let list = R::locate(id).map_or_else(|_| (*id).to_owned(), |(list, _)| list);
            lists.entry(list).or_default().insert(*id);
        }
        let reads = lists.iter().map(|(list, ids)| self.read_in(call, list, ids, &convert)).collect();
        let mut answers: BTreeMap<_, _> = together(reads).await.into_iter().flatten().collect();
        let repeated = |id| Presence::Unknown(Error::invalid(format!("{id} was asked for twice")));
        ids.iter().map(|id| answers.remove(*id).unwrap_or_else(|| repeated(id))).collect()
    }

    async fn read_in<'a, R: Resource, T>(
        &self,
        call: Call<'_>,
        list: &str,
        ids: &BTreeSet<&'a str>,
        convert: &impl Fn(R) -> T,
    ) -> Vec<(&'a str, Presence<T>)> {
        let pages = || self.pages.lock().get(list).copied().unwrap_or(1);
        let (mut answers, mut rest) = (Vec::new(), ids.clone());
        // A list that changes between pages can skip an entry, so the missing ones get a second look: one by one
        // if they are few, else in a second pass.
        for pass in 1..=2 {
            if rest.len() <= FEW.max(pages()) {
                break;
            }
            let wanted = |id: &str, entry: R| rest.contains(id).then(|| entry.checked().map(convert));
            let mut found = match self.list(call, list, wanted, rest.len()).await {
                Ok(found) => found,
                Err(error) => {
                    answers.extend(rest.iter().map(|&id| (id, Presence::Unknown(error.clone()))));
                    return answers;
                }
            };
            rest.retain(|&id| {
                let Some(entry) = found.remove(id) else { return true };
                answers.push((id, Presence::from(entry.map(Some))));
                false
            });
            if rest.len() > FEW && (pass == 2 || pages() == 1) {
                answers.extend(rest.iter().map(|&id| (id, Presence::Absent)));
                return answers;
            }
        }
        let gets = rest.iter().map(|id| self.get::<R>(call, id)).collect();
        let got =
            together(gets).await.into_iter().map(|got| Presence::from(got.map(|entry| entry.map(convert))));
        answers.extend(rest.iter().copied().zip(got));
        answers
    }
}
