//! The removal of a volume or a snapshot, from wherever its making or an earlier removal stopped.

use hawser_provider::{Error, ErrorClass, Reply};

use crate::{
    ceph::{Client, Image, Kind, Located, Optional},
    clients,
};

pub(super) async fn remove(client: &Client<'_>, located: &Located) -> Result<Reply, Error> {
    let image = &located.image;
    located.refuse_encrypted()?;
    let info = client.info(image).await.optional()?;
    if let Some(info) = &info {
        if info.is_secondary() {
            let cause = format!("image {image} is a mirror of an image in another cluster");
            let advice = "Delete the primary image or promote this one, or set the volume to Retain";
            return Err(Error::new(ErrorClass::Conflict, cause).advise(advice));
        }
        let watchers = client.watchers(image, info).await?;
        if !watchers.is_empty() {
            let cause = format!("image {image} is still open at {}", clients::list(&watchers));
            return Err(
                Error::new(ErrorClass::Conflict, cause).advise("Hawser deletes it once it is unmapped")
            );
        }
    }
    let images = match located.kind {
        Kind::Volume => vec![image.clone(), image.temp()],
        Kind::Snapshot => vec![image.clone()],
    };
    if located.is_unfinished() {
        remove_passing_snapshots(client, &images, located.source()).await?;
    }
    if located.kind == Kind::Snapshot && info.is_some() {
        client.remove_snapshot(image, &image.name).await?;
    }
    for image in &images {
        if !client.move_to_trash(image).await? && located.is_unfinished() {
            client.remove_stub(image).await?;
        }
    }
    for entry in client.trashed(&images).await? {
        client.purge(&entry).await?;
    }
    client.forget(located).await?;
    Ok(if info.is_some() || located.is_recorded() { Reply::Accepted } else { Reply::AlreadySo })
}

/// Each of `images` was to be cloned from the next, and the last from `source`.
async fn remove_passing_snapshots(
    client: &Client<'_>,
    images: &[Image],
    source: Option<Image>,
) -> Result<(), Error> {
    for (child, parent) in images.iter().zip(images.iter().skip(1).chain(&source)) {
        client.remove_snapshot(parent, &child.name).await?;
    }
    Ok(())
}
