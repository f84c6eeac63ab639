//! The true state of accounts and shares.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::arm::Tags;
use crate::arm::error::{Error, Result, ensure};
use crate::arm::request::Input;
use crate::arm::world::World;
use crate::history::Store;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Account {
    pub name: String,
    pub group: String,
    pub location: String,
    pub sku: String,
    pub kind: String,
    pub tags: Tags,
    /// As they were given.
    pub properties: Map<String, Value>,
    /// The properties of its file service.
    pub file_service: Map<String, Value>,
    pub keys: [String; 2],
    pub(super) ready_at: Duration,
}

impl Account {
    pub(super) fn is_premium(&self) -> bool {
        self.sku.starts_with("Premium")
    }

    pub(super) fn is_v2(&self) -> bool {
        self.sku.contains("V2_")
    }

    /// How long a deleted share is kept.
    pub(super) fn retention(&self) -> Duration {
        let policy =
            self.file_service.get("shareDeleteRetentionPolicy").filter(|policy| policy["enabled"] == true);
        Duration::from_hours(24 * policy.and_then(|policy| policy["days"].as_u64()).unwrap_or(0))
    }
}

/// A share, a snapshot of one, or one that has been deleted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Share {
    pub group: String,
    pub account: String,
    pub name: String,
    pub quota_gib: u32,
    pub is_nfs: bool,
    pub metadata: Tags,
    /// Properties that are stored and shown but have no effect, such as `accessTier`.
    pub settings: Map<String, Value>,
    /// A snapshot's time, as Azure spells it.
    pub snapshot: Option<String>,
    /// When its properties or metadata were last written.
    pub(super) modified_at: String,
    pub(super) deletion: Option<Deletion>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) struct Deletion {
    pub(super) name_free_at: Duration,
    pub(super) kept_until: Duration,
}

impl Share {
    /// A share's snapshots sort before it, as in Azure's lists.
    pub(super) fn key(&self) -> String {
        let live = key(&self.account, &self.name, self.snapshot.as_deref());
        self.deletion.map_or_else(|| live.clone(), |deletion| format!("{live} {:?}", deletion.name_free_at))
    }

    /// Whether it exists, or can be undeleted.
    pub(super) fn is_kept(&self, now: Duration) -> bool {
        self.deletion.is_none_or(|deletion| now < deletion.kept_until)
    }
}

pub(super) fn key(account: &str, share: &str, snapshot: Option<&str>) -> String {
    format!("{account} {share} {}", snapshot.unwrap_or("live"))
}

pub(super) struct Estate {
    pub(super) arm: World,
    /// By name, which is unique in all of Azure.
    pub(super) accounts: Store<Account>,
    pub(super) shares: Store<Share>,
    /// The lower-cased IDs of the subnets that have the service endpoint.
    pub(super) subnets: BTreeSet<String>,
    /// What the shares of one provisioned account may add up to.
    pub(super) capacity_gib: u64,
}

impl AsMut<World> for Estate {
    fn as_mut(&mut self) -> &mut World {
        &mut self.arm
    }
}

impl Estate {
    pub(super) fn new(arm: World) -> Self {
        Self {
            arm,
            accounts: Store::new(),
            shares: Store::new(),
            subnets: BTreeSet::new(),
            capacity_gib: 102_400,
        }
    }

    pub(super) fn id_of(&self, group: &str, account: &str) -> String {
        let subscription = &self.arm.config.subscription_id;
        format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Storage/storageAccounts/{account}"
        )
    }

    /// The one in the request's path.
    pub(super) fn account(&self, input: &Input) -> Result<&Account> {
        let (group, name) = (input.text("resourceGroupName"), input.text("accountName"));
        let found = self.accounts.get(name).filter(|account| account.group.eq_ignore_ascii_case(group));
        found.ok_or_else(|| Error::not_found(&self.id_of(group, name)))
    }

    /// The same, for a request about something in it.
    pub(super) fn parent(&self, input: &Input) -> Result<Account> {
        let account =
            self.account(input).map_err(|error| Error { code: "ParentResourceNotFound".into(), ..error })?;
        ensure!(
            account.ready_at <= self.arm.now,
            Error::new(
                409,
                "StorageAccountIsNotProvisioned",
                "The storage account provisioning state must be 'Succeeded'."
            )
        );
        Ok(account.clone())
    }
}
