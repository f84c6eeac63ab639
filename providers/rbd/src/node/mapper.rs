//! Maps and unmaps images.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hawser_provider::{Call, Error, ErrorClass, Mapper, Mapping, Properties};

use super::{
    RbdNode,
    devices::{self, Device},
    stash::Stash,
};
use crate::{
    ceph::{Client, Image, Info, Kind, Located},
    class,
    clients::{self, Clue},
    config::User,
    ids::{Target, check_name},
};

#[async_trait]
impl Mapper for RbdNode {
    fn mount_point(&self, handle: &str, staging: &Path) -> PathBuf {
        // A handle that would lead out of the folder is never mapped.
        staging.join(check_name("handle", handle).unwrap_or("invalid-handle"))
    }

    async fn map(&self, mapping: Mapping<'_>) -> Result<String, Error> {
        let Mapping { handle, attributes, staging, .. } = mapping;
        class::refuse_unsupported(attributes)?;
        let target = Target::of_volume(check_name("handle", handle)?, attributes)?;
        let user = User::from_secrets(mapping.secrets)?;
        let client = self.ceph.client(Call::UNPACED, &user, target.cluster())?;
        if !client.cluster.rbd.net_namespace_file_path.is_empty() {
            return Err(
                Error::invalid("netNamespaceFilePath is not supported").advise("Use ceph-csi's node plugin")
            );
        }
        let located = locate(&client, &target, attributes).await?;
        located.refuse_encrypted()?;
        let image = &located.image;
        let info = client.info(image).await?;

        // It comes first, so that whatever gets mapped can be unmapped.
        let stash = Stash::new(image, &info.id, class::kernel_options(attributes, "unmapOptions")?);
        stash.write(staging)?;
        let device = match self.device(handle, &stash)? {
            Some(device) => device,
            None => {
                map_anew(&client, image, &info, mapping).await?;
                let unseen = || Error::unavailable(format!("the kernel shows no device for image {image}"));
                self.device(handle, &stash)?.ok_or_else(unseen)?
            }
        };
        if !mapping.read_only {
            prepare_for_writes(&client, image, &device, mapping.node).await?;
        }
        Ok(device.name)
    }

    async fn mapped(&self, handle: &str, staging: &Path) -> Result<Option<String>, Error> {
        let Some(stash) = Stash::read(staging)? else { return Ok(None) };
        Ok(self.device(handle, &stash)?.map(|device| device.name))
    }

    async fn unmap(&self, handle: &str, staging: &Path) -> Result<(), Error> {
        if let Some(device) = self.mapped(handle, staging).await? {
            self.ceph.unmap(&device).await?;
        }
        Stash::remove(staging)
    }
}

impl RbdNode {
    /// The device on which the kernel, the stash and the handle all agree. The handle alone is too little, since a
    /// mirrored image has the same name in two clusters.
    fn device(&self, handle: &str, stash: &Stash) -> Result<Option<Device>, Error> {
        let (image, mut devices) = (stash.image(), devices::all(&self.sysfs)?);
        devices.retain(|it| it.image == image && stash.image_id.as_ref().is_none_or(|id| *id == it.image_id));
        if let Ok(Target::Journaled(handle)) = Target::of_volume(handle, &Properties::new()) {
            if !handle.uuid.ends(&image.name) {
                return Err(Error::invalid(format!("image {image} is not that of volume {handle}")));
            }
            devices.retain(|device| device.pool_id == Some(handle.pool));
        }
        if let [one, other, ..] = &devices[..] {
            let cause =
                format!("both {} and {} are mappings of an image {}", one.name, other.name, one.image);
            return Err(Error::new(ErrorClass::Conflict, cause).advise("Unmap the one that is not in use"));
        }
        Ok(devices.pop())
    }
}

/// The attributes usually name the pool, which saves asking the monitors.
async fn locate(client: &Client<'_>, target: &Target, attributes: &Properties) -> Result<Located, Error> {
    if let Target::Journaled(handle) = target
        && let Some(pool) = attributes.get("pool").filter(|pool| check_name("pool", pool).is_ok())
    {
        match client.look_in(pool, Kind::Volume, &handle.uuid).await {
            Ok(located) if located.is_recorded() => return Ok(located),
            Err(error) if error.class == ErrorClass::Unavailable => return Err(error),
            _ => {}
        }
    }
    client.locate(target).await
}

async fn map_anew(
    client: &Client<'_>,
    image: &Image,
    info: &Info,
    mapping: Mapping<'_>,
) -> Result<(), Error> {
    // ceph-csi's controller leaves this check to the node.
    if !mapping.is_shared {
        let watchers = client.watchers(image, info).await?;
        if !watchers.is_empty() {
            let cause = format!("image {image} is open at {}", clients::list(&watchers));
            return Err(Error::new(ErrorClass::Conflict, cause).advise(clients::WATCHER_ADVICE));
        }
    }
    // The record is about to be replaced. It may be that of another machine that had this name, and is only cut off.
    if !mapping.read_only {
        for trace in clients::traces(client.metadata(image).await?) {
            if let Clue::Client { address, is_shared: false } = trace.clue
                && trace.node == mapping.node
            {
                client.fence(address).await?;
            }
        }
    }
    // With a client of its own, the image can be fenced without harm to the node's others.
    let wanted = class::kernel_options(mapping.attributes, "mapOptions")?.split(',');
    let options = Vec::from_iter(wanted.filter(|option| !option.is_empty()).chain(["noudev", "noshare"]));
    client.map(image, &options.join(","), mapping.read_only).await
}

/// Nothing is written through a client that could not be fenced.
async fn prepare_for_writes(
    client: &Client<'_>,
    image: &Image,
    device: &Device,
    node: &str,
) -> Result<(), Error> {
    if device.is_read_only {
        let cause = format!("image {image} is mapped read-only as {}", device.name);
        return Err(Error::new(ErrorClass::Conflict, cause));
    }
    let address = device.client.filter(|address| address.is_one_client()).ok_or_else(|| {
        Error::unavailable(format!("the kernel does not show the address of {}'s client", device.name))
    })?;
    let (key, value) = clients::record(node, address, device.is_shared);
    client.set_metadata(image, &key, &value).await
}
