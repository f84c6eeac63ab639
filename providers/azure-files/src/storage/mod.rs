//! The account: Azure's storage accounts and their shares, through Resource Manager.

mod actions;
mod create;
mod find;
mod inventory;
mod manager;
mod records;
mod retag;
mod shares;
mod snapshots;

use std::{cmp::Reverse, sync::Arc};

use async_trait::async_trait;
use hawser_azure::shared::together;
use hawser_provider::{
    Account, AccountId, Attacher, Call, Concern, Created, Disk, DiskId, DiskName, DiskSpec, Error, Inventory,
    MountKey, Operation, OperationState, Presence, Reading, Reply, Resizer, SecretName, Segment, Snapshotter,
    Tagger, Volume,
};

pub(crate) use self::manager::Manager;
use crate::{
    handle::SharePath,
    key::{self, Pin},
    plan::Blueprint,
};

pub(crate) struct Storage {
    id: AccountId,
    manager: Arc<Manager>,
    pinned: Option<Pin>,
}

impl Storage {
    pub(crate) fn new(manager: Arc<Manager>, pinned: Option<Pin>) -> Self {
        let subscription = manager.home.subscription.to_lowercase();
        let pin = pinned.as_ref().map(|pin| format!("/{}", pin.label())).unwrap_or_default();
        Self { id: AccountId::new(format!("azure-files/{subscription}{pin}")), manager, pinned }
    }
}

#[async_trait]
impl Account for Storage {
    fn id(&self) -> &AccountId {
        &self.id
    }

    /// A share is found again by its name and its marks, so attempts need not differ.
    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        _placement: &[Segment],
        _attempt: u32,
    ) -> Result<Created, Error> {
        self.create_share(call, spec).await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.find_shares(call, name.as_str(), hint).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let reads = ids.iter().map(|id| self.disk(call, id)).collect();
        Ok(together(reads).await.into_iter().map(Presence::from).collect())
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        self.delete_share(call, disk).await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        Ok(together(operations.iter().map(|operation| self.state_of(call, operation)).collect()).await)
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        None
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        Some(self)
    }

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }

    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        Some(self)
    }

    async fn concerns(&self, call: Call<'_>, disk: &DiskId, volume: &Volume) -> Result<Vec<Concern>, Error> {
        Ok(Vec::from_iter(self.deletion_concern(call, disk, volume).await?))
    }

    /// Whoever gives the class a Secret has the key already.
    async fn mount_key(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        disk: &Disk,
    ) -> Result<Option<MountKey>, Error> {
        let plan = Blueprint::new(spec, &self.manager.home)?.key;
        if !plan.is_stored || self.pinned.is_some() {
            return Ok(None);
        }
        let account = SharePath::parse(disk.id.as_str())?.account;
        let mut keys = self.manager.keys(call, &account).await?;
        if plan.takes_latest {
            keys.sort_by_key(|(_, made)| Reverse(*made));
        }
        let (key, _) = keys
            .first()
            .ok_or_else(|| Error::unavailable(format!("Azure gave no key for {}", account.name)))?;
        let name = plan.secret.unwrap_or_else(|| key::usual_secret(&account.name));
        let secret = SecretName { namespace: plan.namespace, name };
        Ok(Some(MountKey { secret, contents: key::contents(&account.name, key) }))
    }
}
