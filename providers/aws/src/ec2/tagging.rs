//! Tags in the SDK's form, and changes to a volume's.

use aws_sdk_ec2::{
    Client,
    types::{ResourceType, Tag, TagSpecification},
};
use hawser_provider::{Call, DiskId, Error, Reply, TagChanges};

use super::{
    actions::{CREATE_TAGS, DELETE_TAGS},
    request::send,
    volumes,
};
use crate::tags::{MOST_TAGS, Tags};

pub(super) fn list(tags: Tags) -> Vec<Tag> {
    tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

pub(super) fn specification(resource: ResourceType, tags: Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(resource).set_tags(Some(list(tags))).build()
}

/// Less AWS's own, which cannot be changed and do not count towards the limit.
pub(super) fn read(tags: &[Tag]) -> Tags {
    let pair = |tag: &Tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default()));
    tags.iter().filter_map(pair).filter(|(key, _)| !key.starts_with("aws:")).collect()
}

pub(super) fn value<'a>(tags: &'a [Tag], key: &str) -> Option<&'a str> {
    tags.iter().find(|tag| tag.key() == Some(key))?.value()
}

pub(super) async fn retag(
    client: &Client,
    call: Call<'_>,
    disk: &DiskId,
    changes: &TagChanges,
) -> Result<Reply, Error> {
    let old = read(volumes::existing(client, call, disk).await?.tags());
    let mut new = old.clone();
    for (key, value) in changes {
        match value {
            Some(value) => new.insert(key.clone(), value.clone()),
            None => new.remove(key),
        };
    }
    if new == old {
        return Ok(Reply::AlreadySo);
    }
    if new.len() > MOST_TAGS {
        return Err(Error::invalid(format!("{disk} would have {} tags; EC2 allows {MOST_TAGS}", new.len())));
    }
    write(client, call, disk.as_str(), &old, &new).await.map(|()| Reply::Accepted)
}

/// Names only the tags that differ, so others survive even if `old` is stale.
pub(super) async fn write(
    client: &Client,
    call: Call<'_>,
    id: &str,
    old: &Tags,
    new: &Tags,
) -> Result<(), Error> {
    let gone = old.keys().filter(|key| !new.contains_key(*key));
    let gone: Vec<_> = gone.map(|key| Tag::builder().key(key).build()).collect();
    // With no tags named, EC2 would delete them all.
    if !gone.is_empty() {
        send(call, &DELETE_TAGS, client.delete_tags().resources(id).set_tags(Some(gone)).send()).await?;
    }
    let mut changed = new.clone();
    changed.retain(|key, value| old.get(key) != Some(value));
    if !changed.is_empty() {
        let request = client.create_tags().resources(id).set_tags(Some(list(changed)));
        send(call, &CREATE_TAGS, request.send()).await?;
    }
    Ok(())
}
