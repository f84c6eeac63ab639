//! Labels as a share's metadata. Azure replaces all of that at once, and has no way to make the request conditional.

use async_trait::async_trait;
use hawser_azure::shared::Difference;
use hawser_provider::{Call, DiskId, Error, ErrorClass, Properties, Reply, TagChanges, Tagger};
use reqwest::Method;
use serde_json::json;
use tokio::time::Instant;

use super::{Storage, actions};
use crate::{handle::SharePath, plan::marks, provider::POLICY};

#[async_trait]
impl Tagger for Storage {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        if self.retagged(call, disk, changes).await?.is_none() {
            return Ok(Reply::AlreadySo);
        }
        // Read again where no volume can join the share, whose mark would be lost.
        let _naming = self.manager.naming.lock().await;
        let Some((path, metadata)) = self.retagged(call, disk, changes).await? else {
            return Ok(Reply::AlreadySo);
        };
        let sent = self.write_metadata(call, &path, &metadata).await;
        if sent.as_ref().is_err_and(|error| error.may_have_happened) {
            let mut unanswered = self.manager.unanswered_retags.lock();
            unanswered.retain(|_, sent| sent.elapsed() < POLICY.read_lag);
            unanswered.insert(path, Instant::now());
        }
        sent.map(|()| Reply::Accepted)
    }
}

impl Storage {
    /// All that the share is to have, unless it has just that.
    async fn retagged(
        &self,
        call: Call<'_>,
        disk: &DiskId,
        changes: &TagChanges,
    ) -> Result<Option<(SharePath, Properties)>, Error> {
        let (path, share) = self.existing(call, disk).await?;
        let current = share.properties.metadata.unwrap_or_default();
        let difference = Difference::between(&current, changes);
        if difference.is_empty() {
            return Ok(None);
        }
        let metadata = difference.applied_to(current);
        marks::check_size(&metadata)?;
        Ok(Some((path, metadata)))
    }

    pub(super) async fn mark_as_shared(
        &self,
        call: Call<'_>,
        path: &SharePath,
        mut metadata: Properties,
    ) -> Result<(), Error> {
        if self
            .manager
            .unanswered_retags
            .lock()
            .get(path)
            .is_some_and(|sent| sent.elapsed() < POLICY.read_lag)
        {
            let cause =
                format!("a change to the metadata of share {} got no answer, and could yet land", path.name);
            return Err(Error::new(ErrorClass::Conflict, cause));
        }
        metadata.insert(marks::SHARED.into(), "true".into());
        self.write_metadata(call, path, &metadata).await
    }

    async fn write_metadata(
        &self,
        call: Call<'_>,
        path: &SharePath,
        metadata: &Properties,
    ) -> Result<(), Error> {
        let body = json!({"properties": {"metadata": metadata}});
        self.manager.write(call, &actions::UPDATE_SHARE, (Method::PATCH, &path.resource()), &body).await
    }
}
