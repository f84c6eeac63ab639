//! Changes to the world from outside the API, and views of its true state. Each takes effect at once.

use super::model::{Account, Share, key};
use super::{Config, Delays, Error, StorageAccounts, accounts, shares};
use crate::arm::Tags;

impl StorageAccounts {
    /// Makes the group too, if need be.
    pub fn add_account(&self, group: &str, name: &str, sku: &str) -> Result<(), Error> {
        let estate = &mut self.lock().estate;
        let account = accounts::blank(estate, group, name, sku)?;
        estate.accounts.put(name, None, account);
        Ok(())
    }

    pub fn change_account(&self, name: &str, change: impl FnOnce(&mut Account)) {
        let estate = &mut self.lock().estate;
        estate.accounts.update(name, estate.arm.now, change);
    }

    /// An SMB share with no metadata.
    pub fn add_share(&self, account: &str, name: &str, quota_gib: u32) -> Result<Share, Error> {
        self.add_share_with(account, name, quota_gib, Tags::new())
    }

    pub fn add_share_with(
        &self,
        account: &str,
        name: &str,
        quota_gib: u32,
        metadata: Tags,
    ) -> Result<Share, Error> {
        let estate = &mut self.lock().estate;
        let account = estate.accounts.get(account).ok_or_else(|| Error::not_found(account))?;
        let share = Share { metadata, ..shares::blank(estate, account, name, quota_gib)? };
        estate.shares.put(&share.key(), Some(estate.arm.now), share.clone());
        Ok(share)
    }

    /// Leaves nothing to undelete.
    pub fn remove_share(&self, account: &str, name: &str) {
        let estate = &mut self.lock().estate;
        estate.shares.remove(&key(account, name, None), estate.arm.now);
    }

    /// Gives a subnet the service endpoint that an account's network rules need.
    pub fn prepare_subnet(&self, id: &str) {
        self.lock().estate.subnets.insert(id.to_lowercase());
    }

    /// What the shares of one Premium or V2 account may add up to.
    pub fn set_account_capacity(&self, gib: u64) {
        self.lock().estate.capacity_gib = gib;
    }

    /// Rotates the service principal's secret, and ends the tokens that the old one got.
    pub fn set_client_secret(&self, secret: &str) {
        self.lock().estate.arm.set_client_secret(secret);
    }

    pub fn set_delays(&self, delays: Delays) {
        self.lock().estate.arm.config.delays = delays;
    }

    pub fn config(&self) -> Config {
        self.lock().estate.arm.config.clone()
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.lock().estate.accounts.iter().cloned().collect()
    }

    /// Without those that have been deleted.
    pub fn shares(&self) -> Vec<Share> {
        let is_live = |share: &&Share| share.snapshot.is_none() && share.deletion.is_none();
        self.lock().estate.shares.iter().filter(is_live).cloned().collect()
    }

    pub fn snapshots(&self) -> Vec<Share> {
        self.lock().estate.shares.iter().filter(|share| share.snapshot.is_some()).cloned().collect()
    }
}
