//! New volumes, and the steps that they share with new snapshots.

use hawser_provider::{DiskSpec, Error, ErrorClass, Origin, Segment, Size};

use super::{delete, lineage};
use crate::{
    ceph::{Client, Image, Kind, Located, Reservation, Shape},
    class::{self, Class},
    ids::{Handle, Target, Uuid},
    marks::{CLAIM, CLAIM_NAMESPACE, CLUSTER_ID, CLUSTER_NAME, SIDECAR_KEYS, VOLUME},
    tags,
};

/// What a volume begins as a copy of.
struct Parent {
    image: Image,
    kind: Kind,
    /// That of the parent's own image.
    depth: usize,
}

pub(super) async fn volume(
    client: &Client<'_>,
    spec: &DiskSpec,
    class: &Class<'_>,
    placement: &[Segment],
) -> Result<Handle, Error> {
    let (name, size, site) = (spec.name.as_str(), class::rounded(spec.size)?, class.site(placement)?);
    let pool = client.pool_named(&site.pool).await?.ok_or_else(|| {
        Error::invalid(format!("Ceph cluster {} has no pool {:?}", client.cluster.id, site.pool))
    })?;
    // The controller reads it, and starts afresh if it is unfinished.
    if let Some((handle, _)) = client.reserved(&pool, Kind::Volume, name).await?.into_iter().next() {
        return Ok(handle);
    }
    let parent = match &spec.origin {
        Some(origin) => Some(parent(client, origin, size).await?),
        None => None,
    };
    let handle = Handle { cluster: client.cluster.id.clone(), pool: pool.id, uuid: Uuid::of(name) };
    let image = &client.image(&pool.name, format!("{}{}", class.prefix, handle.uuid));
    let source = parent.as_ref().filter(|parent| parent.kind == Kind::Volume).map(|parent| &parent.image);
    let new = Reservation { kind: Kind::Volume, name, image, owner: &spec.claim.namespace, source };
    let shape = Shape { data_pool: site.data_pool.as_deref(), ..class.shape.clone() };
    let marks = [
        (VOLUME, name),
        (CLAIM, &spec.claim.name),
        (CLAIM_NAMESPACE, &spec.claim.namespace),
        (CLUSTER_ID, &spec.cluster_id),
    ];
    let make = async {
        match &parent {
            Some(parent) => copy(client, parent, image, shape).await?,
            None => client.create(image, size, &shape).await?,
        }
        let info = client.info(image).await?;
        if info.size() < size {
            client.grow(image, size).await?;
        }
        mark(client, image, &marks, parent.is_some()).await?;
        client.finish(&new, &info.id).await
    };
    reserving(client, &new, make).await.map(|()| handle)
}

async fn parent(client: &Client<'_>, origin: &Origin, size: Size) -> Result<Parent, Error> {
    let located = match origin {
        Origin::Snapshot { id, .. } => client.follow(Kind::Snapshot, &Handle::parse(id.as_str())?).await?,
        Origin::Disk { id, .. } => client.locate(&Target::of_disk(id)?).await?,
    };
    located.refuse_encrypted()?;
    let Located { kind, image, .. } = located;
    let info = client.info(&image).await?;
    if info.size() > size {
        return Err(Error::invalid(format!(
            "the data source has {}, more than the {size} asked for",
            info.size()
        )));
    }
    let generations = if kind == Kind::Volume { 2 } else { 1 };
    let depth = lineage::make_room(client, &image, info, generations).await?;
    Ok(Parent { image, kind, depth })
}

async fn copy(
    client: &Client<'_>,
    parent: &Parent,
    image: &Image,
    mut shape: Shape<'_>,
) -> Result<(), Error> {
    if !shape.features.is_empty() {
        shape.features.insert("layering");
    }
    if parent.kind == Kind::Snapshot {
        return client.clone_image(&parent.image, &parent.image.name, image, &shape).await;
    }
    let temp = image.temp();
    branch(client, &parent.image, &temp, &hidden(shape.data_pool)).await?;
    branch(client, &temp, image, &shape).await?;
    lineage::shorten(client, &temp, parent.depth + 1).await;
    Ok(())
}

/// That of an image which no node maps, and which can be flattened even while it has clones.
pub(super) fn hidden(data_pool: Option<&str>) -> Shape<'_> {
    Shape { features: ["layering", "deep-flatten"].into(), data_pool, ..Shape::default() }
}

/// Clones an image as it is now, through a passing snapshot that has the child's name.
pub(super) async fn branch(
    client: &Client<'_>,
    parent: &Image,
    child: &Image,
    shape: &Shape<'_>,
) -> Result<(), Error> {
    client.add_snapshot(parent, &child.name).await?;
    client.clone_image(parent, &child.name, child, shape).await?;
    client.remove_snapshot(parent, &child.name).await
}

/// A copy comes with its parent's marks and tags.
pub(super) async fn mark(
    client: &Client<'_>,
    image: &Image,
    marks: &[(&str, &str)],
    is_copy: bool,
) -> Result<(), Error> {
    if is_copy {
        for key in client.metadata(image).await?.into_keys() {
            let is_stale_mark = key.starts_with(SIDECAR_KEYS) && marks.iter().all(|(own, _)| *own != key);
            if is_stale_mark || key.starts_with(tags::PREFIX) {
                client.remove_metadata(image, &key).await?;
            }
        }
    }
    for (key, value) in marks.iter().copied().chain(client.cluster_name().map(|name| (CLUSTER_NAME, name))) {
        client.set_metadata(image, key, value).await?;
    }
    Ok(())
}

/// Writes the journal and then runs `make`. An error says that something may have happened unless nothing is left.
pub(super) async fn reserving(
    client: &Client<'_>,
    new: &Reservation<'_>,
    make: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let made = async {
        client.reserve(new).await?;
        make.await
    };
    let Err(error) = made.await else { return Ok(()) };
    let undo = async {
        let located = client.look_in(&new.image.pool, new.kind, &Uuid::of(new.name)).await?;
        delete::remove(client, &located).await
    };
    // A cluster that does not answer would not answer the undoing either.
    let is_undone = error.class != ErrorClass::Unavailable && undo.await.is_ok();
    Err(if is_undone { error } else { error.uncertain() })
}
