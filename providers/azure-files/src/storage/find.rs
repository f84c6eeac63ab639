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
    /// Fills in the account and its group, and checks that the account is there and that a Secret has its key.
    pub(super) async fn locate(
        &self,
        call: Call<'_>,
        SharePath { mut account, name }: SharePath,
    ) -> Result<SharePath, Error> {
        match &self.pinned {
            None if account.name.is_empty() => {
                return Err(Error::invalid(format!("the volume names no storage account for share {name}"))
                    .advise(
                        "Make this change in Azure. To let the volume go, set its reclaim policy to Retain.",
                    ));
            }
            None => {}
            Some(pin) if account.name.is_empty() || account.name == pin.account => {
                account.name.clone_from(&pin.account)
            }
            Some(pin) => {
                return Err(Error::invalid(format!(
                    "the Secret is for storage account {}, not {}",
                    pin.account, account.name
                )));
            }
        }
        // With a Secret the vendor never asks for the group, so the one in its handle may be wrong.
        let knows_group = self.pinned.is_none() && !account.group.is_empty();
        let account = match self.whereabouts(call, account.clone()).await? {
            // A volume with the right group may have taken this one's place, and would not be seen to share its disk.
            Some(AccountPath { group, name, .. }) if knows_group && group != account.group => {
                let cause =
                    format!("storage account {name} is in resource group {group}, not in {}", account.group);
                return Err(Error::new(ErrorClass::Conflict, cause)
                    .advise("Set the volume's reclaim policy to Retain, and replace it with one whose handle has that group."));
            }
            Some(found) => found,
            None if knows_group => account,
            // It may only be out of sight, so this is not absence.
            None => {
                let AccountPath { subscription, name, .. } = &account;
                let cause = format!("no storage account {name} can be seen in subscription {subscription}");
                return Err(Error::new(ErrorClass::Denied, cause)
                    .advise("Give the controller's identity the role in deploy/azure-files/role.json on that account."));
            }
        };
        if let Some(pin) = &self.pinned
            && self.manager.keys(call, &account).await?.iter().all(|(key, _)| *key != pin.key)
        {
            let cause = format!("the Secret does not hold a key of storage account {}", account.name);
            return Err(
                Error::new(ErrorClass::Denied, cause).advise("Put one of the account's present keys in it.")
            );
        }
        Ok(SharePath { account, name })
    }

    /// Looks in the likely group, and then in the whole subscription. An account's name is unique in Azure.
    pub(super) async fn whereabouts(
        &self,
        call: Call<'_>,
        mut sought: AccountPath,
    ) -> Result<Option<AccountPath>, Error> {
        if sought.group.is_empty() {
            sought.group = self.manager.home.group.to_lowercase();
        }
        if self.manager.account(call, &sought).await?.is_some() {
            return Ok(Some(sought));
        }
        sought.group.clear();
        let is_it = |account: AccountRecord| Some(account.path).filter(|path| path.name == sought.name);
        Ok(self.manager.accounts(call, &sought, is_it).await?.pop())
    }

    /// Where a class puts its shares, unless it leaves the account to Hawser.
    pub(super) async fn sole_place(&self, call: Call<'_>, site: &Site) -> Result<Option<SharePath>, Error> {
        let mut share = site.share.clone();
        match (site.is_series, &self.pinned) {
            (true, None) => return Ok(None),
            (true, Some(_)) => share.account.name.clear(),
            (false, None) => return Ok(Some(share)),
            (false, Some(_)) => {}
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
            let is_allowed = self.pinned.as_ref().is_none_or(|pin| pin.account == account.path.name);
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
