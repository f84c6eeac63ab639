//! Finds the account that a handle leaves out, and the share that an attempt has left.

use std::collections::BTreeSet;

use hawser_azure::shared::{CLUSTER_ID, together};
use hawser_provider::{Call, Disk, Error, ErrorClass, Segment};

use super::{
    Storage,
    records::{AccountRecord, ShareRecord},
};
use crate::{
    handle::{AccountPath, SharePath, is_named_for_a_claim},
    plan::Site,
};

impl Storage {
    /// Fills in the account and its group. One that cannot be found may only be out of sight, so that is an error.
    pub(super) async fn locate(&self, call: Call<'_>, share: SharePath) -> Result<SharePath, Error> {
        let mut sought = share.account;
        match &self.pinned {
            None if sought.name.is_empty() => {
                return Err(Error::invalid(format!(
                    "the volume names no storage account for share {}",
                    share.name
                ))
                .advise(
                    "Make this change in Azure. To let the volume go, set its reclaim policy to Retain.",
                ));
            }
            None if !sought.group.is_empty() => return Ok(SharePath { account: sought, ..share }),
            None => {}
            // With a Secret the vendor never asks for the group, so the one in its handle may be wrong.
            Some(pinned) if sought.name.is_empty() || sought.name == *pinned => {
                sought.name.clone_from(pinned)
            }
            Some(pinned) => {
                return Err(Error::invalid(format!(
                    "the Secret is for storage account {pinned}, not {}",
                    sought.name
                )));
            }
        }
        if sought.group.is_empty() {
            sought.group = self.manager.home.group.to_lowercase();
        }
        if self.manager.account(call, &sought).await?.is_some() {
            return Ok(SharePath { account: sought, ..share });
        }
        sought.group.clear();
        let is_it = |account: AccountRecord| Some(account.path).filter(|path| path.name == sought.name);
        let found = self.manager.accounts(call, &sought, is_it).await?.pop().ok_or_else(|| {
            let AccountPath { subscription, name, .. } = &sought;
            Error::new(
                ErrorClass::Denied,
                format!("no storage account {name} can be seen in subscription {subscription}"),
            )
            .advise(
                "Give the controller's identity the role in deploy/azure-files/role.json on that account.",
            )
        })?;
        Ok(SharePath { account: found, ..share })
    }

    /// Where a class puts its shares, unless it leaves the account to Hawser.
    pub(super) async fn sole_place(&self, call: Call<'_>, site: &Site) -> Result<Option<SharePath>, Error> {
        let mut share = site.share.clone();
        match (site.is_series, &self.pinned) {
            (true, None) => return Ok(None),
            (true, Some(_)) => share.account.name.clear(),
            (false, _) => {}
        }
        self.locate(call, share).await.map(Some)
    }

    /// The share's place in each account of its series that exists. A list shows those beyond a gap too.
    pub(super) async fn places_in_series(
        &self,
        call: Call<'_>,
        site: &Site,
    ) -> Result<Vec<SharePath>, Error> {
        let series = BTreeSet::from_iter(site.series());
        let place = |account: AccountRecord| {
            let is_one = series.contains(&account.path) && !account.is_on_its_way();
            is_one.then(|| SharePath { account: account.path, name: site.share.name.clone() })
        };
        self.manager.accounts(call, &site.share.account, place).await
    }

    /// A share that other volumes use, or that was there before, is never among them: the caller may delete these.
    pub(super) async fn find_shares(
        &self,
        call: Call<'_>,
        volume: &str,
        hint: &[Segment],
    ) -> Result<Vec<Disk>, Error> {
        let places = match Site::of_hint(hint) {
            Some(site) => match self.sole_place(call, &site).await? {
                Some(place) => vec![place],
                None => self.places_in_series(call, &site).await?,
            },
            None => self.places_anywhere(call, volume).await?,
        };
        let reads = places.iter().map(|place| self.manager.share(call, place)).collect();
        let mut found = Vec::new();
        for (place, share) in places.iter().zip(together(reads).await) {
            let own = share?.filter(|share| share.serves_one_volume() && share.was_made_for(volume));
            found.extend(own.map(|share| share.to_disk(place.id())));
        }
        Ok(found)
    }

    /// Every share in the subscription that is not named for another claim.
    async fn places_anywhere(&self, call: Call<'_>, volume: &str) -> Result<Vec<SharePath>, Error> {
        let home = &self.manager.home;
        let candidate = |account: AccountRecord| {
            let is_ours = account.has_tag(CLUSTER_ID) || account.path.group == home.group.to_lowercase();
            let is_allowed = self.pinned.as_ref().is_none_or(|pinned| *pinned == account.path.name);
            (is_allowed && account.can_hold_shares()).then_some((account.path, is_ours))
        };
        let (subscription, mut places) = (AccountPath::new(&home.subscription, "", "")?, Vec::new());
        for (account, is_ours) in self.manager.accounts(call, &subscription, candidate).await? {
            let place = |ShareRecord { name, .. }| {
                let could_be_it =
                    !is_named_for_a_claim(&name) || name.ends_with(volume.trim_start_matches("pvc"));
                SharePath::new(account.clone(), &name).ok().filter(|_| could_be_it)
            };
            match self.manager.shares(call, (&account, ""), place).await {
                Ok(listed) => places.extend(listed),
                // A create reads before it writes, so it has made nothing where it may not read.
                Err(error) if error.class == ErrorClass::Denied && !is_ours => {}
                Err(error) => return Err(error),
            }
        }
        Ok(places)
    }
}
