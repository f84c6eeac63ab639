//! Each key is a command of its own, so no other is touched.

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, ErrorClass, Reply, TagChanges, Tagger};

use super::RbdAccount;
use crate::{
    ceph::{Client, Image, Lock},
    tags::PREFIX,
};

#[async_trait]
impl Tagger for RbdAccount {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        // The keys to remove come from an annotation, which may have been edited.
        if let Some(key) = changes.keys().find(|key| !key.starts_with(PREFIX)) {
            return Err(Error::invalid(format!("metadata {key} does not stand for a label")));
        }
        let (client, located) = self.open(call, disk).await?;
        let image = &located.image;
        let present = client.metadata(image).await?;
        let due = Vec::from_iter(changes.iter().filter(|(key, value)| present.get(*key) != value.as_ref()));
        if due.is_empty() {
            return Ok(Reply::AlreadySo);
        }
        require_no_absent_owner(&client, image).await?;
        for (key, value) in due {
            match value {
                Some(value) => client.set_metadata(image, key, value).await?,
                None => client.remove_metadata(image, key).await?,
            }
        }
        Ok(Reply::Accepted)
    }
}

/// To write metadata, librbd would break that owner's lock and blocklist it. A label must not fence a node.
async fn require_no_absent_owner(client: &Client<'_>, image: &Image) -> Result<(), Error> {
    let Some(lock) = client.locks(image).await?.into_iter().find(Lock::is_managed) else { return Ok(()) };
    if client.watchers(image, &client.info(image).await?).await?.contains(&lock.address) {
        return Ok(());
    }
    let cause =
        format!("client {} has the exclusive lock of image {image}, and is out of touch", lock.address);
    Err(Error::new(ErrorClass::Conflict, cause)
        .advise("The tags follow once it is back, or a node maps the image"))
}
