//! One Ceph user, in whichever cluster a volume names.

pub(crate) mod concerns;
mod create;
mod delete;
mod find;
mod gate;
mod inventory;
mod lineage;
mod retag;
mod snapshots;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use hawser_provider::{
    Account, AccountId, Attacher, Call, Concern, Created, Disk, DiskId, DiskName, DiskSpec, DiskState, Error,
    Gatekeeper, Inventory, Operation, OperationState, Presence, Reading, Reply, Resizer, Segment, Size,
    Snapshotter, Tagger, Volume, VolumeMode,
};

use crate::{
    ceph::{Ceph, Client, Located, Optional},
    class::{self, Class},
    config::User,
    ids::Target,
};

pub(crate) struct RbdAccount {
    id: AccountId,
    ceph: Arc<Ceph>,
    user: User,
}

impl RbdAccount {
    pub(crate) fn new(ceph: Arc<Ceph>, user: User) -> Self {
        Self { id: user.account_id(), ceph, user }
    }

    fn client<'a>(&'a self, call: Call<'a>, cluster: &str) -> Result<Client<'a>, Error> {
        self.ceph.client(call, &self.user, cluster)
    }

    /// `NotFound` if the disk's pool has gone.
    async fn open<'a>(&'a self, call: Call<'a>, disk: &DiskId) -> Result<(Client<'a>, Located), Error> {
        let target = Target::of_disk(disk)?;
        let client = self.client(call, target.cluster())?;
        let located = client.locate(&target).await?;
        Ok((client, located))
    }

    async fn disk(&self, call: Call<'_>, id: &DiskId) -> Result<Option<Disk>, Error> {
        let Some((client, located)) = self.open(call, id).await.optional()? else { return Ok(None) };
        examine(&client, id.clone(), &located).await
    }
}

/// Whatever is half made or half deleted has failed, which is how it comes to be deleted.
async fn examine(client: &Client<'_>, id: DiskId, located: &Located) -> Result<Option<Disk>, Error> {
    let (size, state) = match client.info(&located.image).await.optional()? {
        Some(info) if located.is_unfinished() => (info.size(), DiskState::Failed),
        Some(info) => (info.size(), DiskState::Usable),
        None if located.is_recorded() => (Size::default(), DiskState::Failed),
        None => return Ok(None),
    };
    Ok(Some(Disk { id, size, state, reachable_from: Vec::new(), attachments: Vec::new() }))
}

#[async_trait]
impl Account for RbdAccount {
    fn id(&self) -> &AccountId {
        &self.id
    }

    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        _attempt: u32,
    ) -> Result<Created, Error> {
        let class = Class::of(spec)?;
        let handle = create::volume(&self.client(call, class.cluster)?, spec, &class, placement).await?;
        Ok(Created::Disk(Target::Journaled(handle).disk_id()))
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        self.search(call, name.as_str(), hint).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        Ok(join_all(ids.iter().map(|id| self.disk(call, id))).await.into_iter().map(Presence::from).collect())
    }

    /// To one who only looks, a record in the journal is no disk.
    async fn survey(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let disks = join_all(ids.iter().map(|id| self.disk(call, id))).await.into_iter();
        let has_image = |disk: &Disk| disk.state != DiskState::Failed || disk.size > Size::default();
        Ok(disks.map(|read| Presence::from(read.map(|disk| disk.filter(has_image)))).collect())
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        if let Target::Static(_) = Target::of_disk(disk)? {
            let error = Error::invalid("the image of a static volume is never deleted");
            return Err(error.advise("Set the volume's reclaim policy to Retain, and use `rbd rm`"));
        }
        match self.open(call, disk).await.optional()? {
            Some((client, located)) => delete::remove(&client, &located).await,
            None => Ok(Reply::AlreadySo),
        }
    }

    /// No change is ever left pending.
    async fn poll(&self, _call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        Ok(vec![OperationState::Done; operations.len()])
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        None
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        Some(self)
    }

    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        Some(self)
    }

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn gatekeeper(&self) -> Option<&dyn Gatekeeper> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }

    async fn concerns(&self, call: Call<'_>, disk: &DiskId, volume: &Volume) -> Result<Vec<Concern>, Error> {
        self.concerns_of_image(call, disk, volume).await
    }
}

#[async_trait]
impl Resizer for RbdAccount {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let size = class::rounded(size)?;
        let (client, located) = self.open(call, disk).await?;
        located.refuse_encrypted()?;
        if client.info(&located.image).await?.size() >= size {
            return Ok(Reply::AlreadySo);
        }
        client.grow(&located.image, size).await.map(|()| Reply::Accepted)
    }

    /// The kernel learns of the new size by itself.
    fn needs_node(&self, volume: &Volume) -> bool {
        volume.mode == VolumeMode::Filesystem
    }
}
