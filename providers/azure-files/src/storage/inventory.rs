//! The shares and snapshots of every storage account that the cluster uses.
//!
//! A list has no metadata, so whatever the cluster does not name takes a read of its own.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use hawser_azure::shared::{CLUSTER_ID, Home, attribute, together};
use hawser_provider::{Call, Disk, Error, Inventory, Owner, Premises, Snapshot, Stock, Stocked};
use jiff::Timestamp;

use super::{
    Storage,
    records::{AccountRecord, ShareRecord},
    snapshots::{SNAPSHOTS, describe},
};
use crate::{
    handle::{AccountPath, SharePath, SnapshotPath},
    plan::marks,
};

/// A share's name, and the time of a snapshot of it.
type Entry = (String, Option<Timestamp>);

/// What the cluster names, each with the accounts that its handles give.
struct Named(BTreeMap<Entry, BTreeSet<AccountPath>>);

enum Found {
    Share(Stocked<Disk>),
    Snapshot(Stocked<Snapshot>),
}

#[async_trait]
impl Inventory for Storage {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let (named, mut stock) = (Named::of(premises), Stock::default());
        let mut accounts = BTreeMap::new();
        // A whole group sorts before its accounts, which then need no read.
        for scope in self.scopes(premises, &named) {
            if !accounts.contains_key(&scope.name) {
                match self.accounts_in(call, scope).await {
                    Ok(found) => accounts.extend(found.into_iter().map(|it| (it.path.name.clone(), it))),
                    Err(error) => stock.failures.push(error),
                }
            }
        }
        for account in accounts.values().filter(|account| account.can_hold_shares()) {
            for found in self.contents(call, account, &named, premises.cluster_id).await {
                match found {
                    Ok(Found::Share(share)) => stock.disks.push(share),
                    Ok(Found::Snapshot(snapshot)) => stock.snapshots.push(snapshot),
                    Err(error) => stock.failures.push(error),
                }
            }
        }
        stock
    }
}

impl Storage {
    /// One without a name is a whole group, or under a Secret the subscription that has its account.
    fn scopes(&self, premises: Premises<'_>, named: &Named) -> BTreeSet<AccountPath> {
        let Home { subscription, group, .. } = &self.manager.home;
        let classes = premises.classes.iter().filter_map(|class| {
            let part = |key, usual| attribute(class, key).unwrap_or(usual);
            let (subscription, group) = (part("subscriptionID", subscription), part("resourceGroup", group));
            AccountPath::new(subscription, group, part("storageAccount", "")).ok()
        });
        let used = named.0.values().flatten().filter(|path| self.pinned.is_some() || !path.name.is_empty());
        let scopes = classes.chain(used.cloned());
        match self.pinned {
            Some(_) => {
                scopes.map(|path| AccountPath { group: String::new(), name: String::new(), ..path }).collect()
            }
            None => scopes.chain(AccountPath::new(subscription, group, "")).collect(),
        }
    }

    async fn accounts_in(&self, call: Call<'_>, scope: AccountPath) -> Result<Vec<AccountRecord>, Error> {
        let path = if self.pinned.is_some() {
            Some(self.locate(call, SharePath { account: scope, name: String::new() }).await?.account)
        } else if scope.name.is_empty() {
            return self.manager.accounts(call, &scope, Some).await;
        } else {
            self.whereabouts(call, scope).await?
        };
        let Some(path) = path else { return Ok(Vec::new()) };
        Ok(Vec::from_iter(self.manager.account(call, &path).await?))
    }

    async fn contents(
        &self,
        call: Call<'_>,
        account: &AccountRecord,
        named: &Named,
        cluster_id: &str,
    ) -> Vec<Result<Found, Error>> {
        let live = |record: ShareRecord| record.is_live().then_some(record);
        let listed = match self.manager.shares(call, (&account.path, SNAPSHOTS), live).await {
            Ok(listed) => listed,
            Err(error) => return vec![Err(error)],
        };
        let foreign = account.tag(CLUSTER_ID).filter(|id| *id != cluster_id);
        let foreign = foreign.map(|id| Owner::AnotherCluster(format!("account tag {CLUSTER_ID}={id}")));
        let (mut found, mut reads) = (Vec::new(), Vec::new());
        for record in listed {
            let entry = (record.name.clone(), record.properties.snapshot_time);
            match named.0.get(&entry) {
                // A handle can lack the account or have a wrong one, so no namesake may pass for an orphan.
                Some(given) => found.extend(
                    (given.iter().filter(|given| leads_to(given, &account.path)))
                        .map(|given| Ok(stocked(given, &record, foreign.clone().unwrap_or(Owner::Unknown)))),
                ),
                None if foreign.is_none() => reads.push(self.examine(call, &account.path, entry, cluster_id)),
                None => {}
            }
        }
        found.extend(together(reads).await.into_iter().filter_map(Result::transpose));
        found
    }

    /// `None` if it is gone, or Kubernetes did not make it.
    async fn examine(
        &self,
        call: Call<'_>,
        account: &AccountPath,
        (name, time): Entry,
        cluster_id: &str,
    ) -> Result<Option<Found>, Error> {
        let Ok(share) = SharePath::new(account.clone(), &name) else { return Ok(None) };
        let record = match time {
            Some(time) => self.read_snapshot(call, &SnapshotPath { share, time }).await?,
            None => self.manager.share(call, &share).await?,
        };
        let record = record.filter(ShareRecord::is_a_drivers);
        Ok(record.map(|record| stocked(account, &record, record.owner(cluster_id))))
    }
}

impl Named {
    fn of(premises: Premises<'_>) -> Self {
        let shares = premises.disks.iter().filter_map(|id| Some((SharePath::parse(id.as_str()).ok()?, None)));
        let snapshots = premises.snapshots.iter().filter_map(|id| SnapshotPath::parse(id).ok());
        let mut named = BTreeMap::<_, BTreeSet<_>>::new();
        for (share, time) in shares.chain(snapshots.map(|path| (path.share, Some(path.time)))) {
            named.entry((share.name, time)).or_default().insert(share.account);
        }
        Self(named)
    }
}

fn leads_to(given: &AccountPath, actual: &AccountPath) -> bool {
    (&given.subscription, &given.name) == (&actual.subscription, &actual.name)
        && (given.group.is_empty() || given.group == actual.group)
}

fn stocked(account: &AccountPath, record: &ShareRecord, owner: Owner) -> Found {
    let share = SharePath { account: account.clone(), name: record.name.clone() };
    let mark = |key| record.mark(key).map(str::to_owned);
    match record.properties.snapshot_time {
        Some(time) => Found::Snapshot(Stocked {
            item: describe(&SnapshotPath { share, time }, record.size()),
            made_as: mark(marks::INITIATOR),
            made_for: None,
            created: Some(time.into()),
            owner,
        }),
        None => Found::Share(Stocked {
            item: record.to_disk(share.id()),
            made_as: mark(marks::VOLUME).or_else(|| record.volume_in_name()),
            made_for: mark(marks::CLAIM),
            // Azure does not say when a share was made.
            created: record.last_modified().map(Into::into),
            owner,
        }),
    }
}
