//! Reads, grows and deletes shares.

use async_trait::async_trait;
use hawser_azure::shared::mentions;
use hawser_provider::{Call, Concern, Disk, DiskId, Error, ErrorClass, Reply, Resizer, Size, Volume};
use reqwest::Method;
use serde_json::json;
use tokio::time::Instant;

use super::{Storage, actions, records::ShareRecord};
use crate::{
    handle::{Handle, SharePath},
    plan::{Sku, marks},
    provider::POLICY,
};

/// By default Azure deletes a share's snapshots with it.
pub(super) const NOTHING_ELSE: &str = "&$include=none";

impl Storage {
    async fn read(&self, call: Call<'_>, id: &DiskId) -> Result<Option<(SharePath, ShareRecord)>, Error> {
        let path = self.locate(call, SharePath::parse(id.as_str())?).await?;
        Ok(self.manager.share(call, &path).await?.map(|share| (path, share)))
    }

    pub(super) async fn existing(
        &self,
        call: Call<'_>,
        id: &DiskId,
    ) -> Result<(SharePath, ShareRecord), Error> {
        self.read(call, id)
            .await?
            .ok_or_else(|| Error::new(ErrorClass::NotFound, format!("Azure has no share {id}")))
    }

    pub(super) async fn disk(&self, call: Call<'_>, id: &DiskId) -> Result<Option<Disk>, Error> {
        Ok(self.read(call, id).await?.map(|(_, share)| share.to_disk(id.clone())))
    }

    /// The vendor's controller deletes any share that it has given to a volume.
    pub(super) async fn deletion_concern(
        &self,
        call: Call<'_>,
        id: &DiskId,
        volume: &Volume,
    ) -> Result<Option<Concern>, Error> {
        let class_named_it = !Handle::parse(&volume.handle).volume.is_empty();
        if !class_named_it {
            return Ok(None);
        }
        let kept = self.read(call, id).await?.filter(|(_, share)| !share.serves_one_volume());
        Ok(kept.map(|(SharePath { name, .. }, _)| Concern::Warning(format!(
            "share {name} may hold other data, so Hawser will not delete it with the volume. Use the reclaim policy Retain"
        ))))
    }

    pub(super) async fn delete_share(&self, call: Call<'_>, id: &DiskId) -> Result<Reply, Error> {
        let Some((path, share)) = self.read(call, id).await? else { return Ok(Reply::AlreadySo) };
        if !share.serves_one_volume() {
            let why = match share.mark(marks::SHARED) {
                Some(_) => "has been given to more than one volume",
                None => "was not made for this volume",
            };
            return Err(Error::new(
                ErrorClass::Conflict,
                format!("share {} {why}, so it may hold other data", path.name),
            )
            .advise(
                "Set the volume's reclaim policy to Retain to keep the share, or delete the share in Azure.",
            ));
        }
        let request = self.manager.request(Method::DELETE, &path.resource(), NOTHING_ELSE);
        match self.manager.remove(call, request).await {
            Err(error) if mentions(&error.cause, "ShareHasSnapshots") => Err(error.advise(
                "Delete its VolumeSnapshots, and any snapshots in Azure. The share then goes by itself.",
            )),
            reply => reply.inspect(|_| _ = self.manager.snapshot_names.lock().remove(&path)),
        }
    }
}

#[async_trait]
impl Resizer for Storage {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let gib = Sku::ROOMIEST.gib(size)?;
        let (path, share) = self.existing(call, disk).await?;
        if share.properties.share_quota >= gib {
            return Ok(Reply::AlreadySo);
        }
        // Azure takes a lower quota as readily as a higher one, and has no way to make the request conditional.
        let could_be_undone = {
            let mut unanswered = self.manager.unanswered_resizes.lock();
            unanswered.retain(|_, (_, sent)| sent.elapsed() < POLICY.read_lag);
            unanswered.get(&path).is_some_and(|(earlier, _)| *earlier != gib)
        };
        if could_be_undone {
            return Err(Error::new(
                ErrorClass::Conflict,
                "an earlier resize got no answer, and could yet undo this one",
            ));
        }
        let body = json!({"properties": {"shareQuota": gib}});
        let sent =
            self.manager.write(call, &actions::UPDATE_SHARE, (Method::PATCH, &path.resource()), &body).await;
        if sent.as_ref().is_err_and(|error| error.may_have_happened) {
            self.manager.unanswered_resizes.lock().insert(path, (gib, Instant::now()));
        }
        sent.map(|()| Reply::Accepted)
    }

    fn needs_node(&self, _volume: &Volume) -> bool {
        false
    }
}
