//! Labels as a volume's metadata.

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, Reply, TagChanges, Tagger};
use reqwest::Method;
use serde_json::json;

use super::Project;
use crate::{
    api::{Request, Service, actions, records::Metadata},
    ids::Uuid,
};

#[async_trait]
impl Tagger for Project {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        let id = Uuid::volume(disk.as_str())?;
        let (path, microversion) = (["volumes", id.as_str(), "metadata"], self.microversion("3.15"));
        let read = Request { microversion, ..Request::get(Service::Cinder, &actions::GET_METADATA, &path) };
        let (mut metadata, etag) = self.api.fetch_versioned::<Metadata>(call, read, "metadata").await?;

        let (mut set, mut removes) = (Metadata::new(), false);
        for (key, wanted) in changes {
            match wanted {
                Some(value) if metadata.get(key) == Some(value) => {}
                Some(value) => _ = set.insert(key.clone(), value.clone()),
                None => removes |= metadata.remove(key).is_some(),
            }
        }
        // Cinder deletes one key by its URL, which cannot hold a slash. So a removal replaces all that was read.
        let request = if removes && etag.is_some() {
            metadata.extend(set);
            let request = Request::post(
                Service::Cinder,
                &actions::REPLACE_METADATA,
                &path,
                json!({"metadata": metadata}),
            );
            Request { method: Method::PUT, microversion, if_match: etag, ..request }
        } else if !set.is_empty() {
            Request::post(Service::Cinder, &actions::MERGE_METADATA, &path, json!({"metadata": set}))
        } else if removes {
            return Err(Error::invalid(
                "Cinder gave no ETag, so removing a key could undo another writer's change",
            )
            .advise("Turn ignore-volume-microversion off, or run `openstack volume unset --property`"));
        } else {
            return Ok(Reply::AlreadySo);
        };
        self.api.fetch::<Metadata>(call, request, "metadata").await.map(|_| Reply::Accepted)
    }
}
