//! Keeps chains of clones short and snapshots few, as the kernel needs: it takes 16 ancestors and 510 snapshots.
//!
//! A deleted image stays in the trash while it has clones, and counts towards both. Flattening a clone frees it.

use std::time::Duration;

use hawser_provider::{Error, ErrorClass};

use crate::ceph::{Client, Image, Info, Optional};

/// Flattening begins at the soft limit, and new copies wait for it at the hard one. The numbers are ceph-csi's.
struct Limit {
    soft: usize,
    hard: usize,
}

const DEPTH: Limit = Limit { soft: 4, hard: 8 };
const SNAPSHOTS: Limit = Limit { soft: 250, hard: 450 };
/// More than the one that each copy adds.
const FLATTENED_AT_ONCE: usize = 4;

/// Makes sure that `image` can have so many more `generations` below it, and returns how many it has above it.
pub(super) async fn make_room(
    client: &Client<'_>,
    image: &Image,
    info: Info,
    generations: usize,
) -> Result<usize, Error> {
    let snapshots = info.snapshot_count;
    if snapshots >= SNAPSHOTS.hard {
        let cause =
            format!("image {image} has the limit of {} snapshots, deleted ones included", SNAPSHOTS.hard);
        return Err(wait_for_flattening(client, &dependants(client, image).await?, cause).await);
    }
    if snapshots >= SNAPSHOTS.soft {
        for dependant in dependants(client, image).await? {
            flatten_if_possible(client, &dependant).await;
        }
    }
    let (mut depth, mut parent) = (0, info.parent);
    while let Some(ancestor) = parent {
        depth += 1;
        if depth + generations > DEPTH.hard {
            let cause = format!("a copy of image {image} would have more than {} ancestors", DEPTH.hard);
            return Err(wait_for_flattening(client, std::slice::from_ref(image), cause).await);
        }
        parent = client.info_of(&ancestor).await.optional()?.and_then(|info| info.parent);
    }
    Ok(depth)
}

/// For a new hidden image with `depth` ancestors.
pub(super) async fn shorten(client: &Client<'_>, image: &Image, depth: usize) {
    if depth >= DEPTH.soft {
        flatten_if_possible(client, image).await;
    }
}

/// A few of the images that keep snapshots of `image` alive. Its own children come first, since they are hidden.
async fn dependants(client: &Client<'_>, image: &Image) -> Result<Vec<Image>, Error> {
    let children = client.children(image).await?;
    let live = children.iter().filter(|child| !child.is_trashed);
    let mut chosen = Vec::from_iter(live.take(FLATTENED_AT_ONCE).map(|child| child.image.clone()));
    if chosen.len() == FLATTENED_AT_ONCE || children.iter().all(|child| !child.is_trashed) {
        return Ok(chosen);
    }
    // What is in the trash cannot be flattened, but goes once its own children are.
    for descendant in client.descendants(image).await? {
        if chosen.len() < FLATTENED_AT_ONCE
            && !descendant.is_trashed
            && let Some(info) = client.info_of(&descendant).await.optional()?
            && info.parent.is_some_and(|parent| parent.is_trashed)
        {
            chosen.push(descendant.image);
        }
    }
    Ok(chosen)
}

/// A failure can wait for the hard limit.
async fn flatten_if_possible(client: &Client<'_>, image: &Image) {
    if let Err(error) = client.flatten_later(image).await {
        client.call.warn(&format!("Image {image} could not be flattened: {error}"));
    }
}

async fn wait_for_flattening(client: &Client<'_>, images: &[Image], cause: String) -> Error {
    for image in images {
        let flattening = match client.flatten_later(image).await {
            // If this runs out of time, the next try goes on from where it stopped.
            Ok(false) => client.flatten(image).await,
            other => other.map(drop),
        };
        if let Err(error) = flattening {
            return error;
        }
    }
    let advice = match images {
        [] => "Remove the snapshots that `rbd snap ls --all` shows",
        _ => "Ceph is flattening images to make room, and Hawser goes on after that",
    };
    Error::new(ErrorClass::Conflict, cause).advise(advice).retry_after(Duration::from_secs(5))
}
