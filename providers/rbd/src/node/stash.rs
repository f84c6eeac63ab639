//! `image-meta.json`, from which either plugin learns what to unmap, since unstaging gets no secret.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use hawser_provider::Error;
use hawser_provider_common::read_file;
use serde::{Deserialize, Serialize};

use crate::{ceph::Image, class};

const FILE: &str = "image-meta.json";
const DRAFT: &str = "image-meta.json.new";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stash {
    #[serde(rename = "Version", default)]
    version: u32,
    pool: String,
    #[serde(default)]
    rados_namespace: String,
    image: String,
    #[serde(default)]
    unmap_options: String,
    #[serde(rename = "accessType", default)]
    is_nbd: bool,
    #[serde(default)]
    encrypted: bool,
    /// Ours alone. It tells apart images of one name in two clusters.
    #[serde(rename = "hawser.dev/image-id")]
    pub(super) image_id: Option<String>,
}

impl Stash {
    pub(super) fn new(image: &Image, image_id: &str, unmap_options: &str) -> Self {
        let Image { pool, namespace, name } = image.clone();
        Self {
            version: 3,
            pool,
            rados_namespace: namespace,
            image: name,
            unmap_options: unmap_options.into(),
            is_nbd: false,
            encrypted: false,
            image_id: Some(image_id.into()),
        }
    }

    pub(super) fn image(&self) -> Image {
        Image { pool: self.pool.clone(), namespace: self.rados_namespace.clone(), name: self.image.clone() }
    }

    pub(super) fn read(staging: &Path) -> Result<Option<Self>, Error> {
        let path = staging.join(FILE);
        if !path.try_exists().map_err(|error| failed("read", staging, &error))? {
            return Ok(None);
        }
        let bytes = read_file(&path).map_err(|error| Error::unavailable(error.0))?;
        let stash: Self = serde_json::from_slice(&bytes).map_err(|error| {
            Error::invalid(format!("{} is damaged: {error}", path.display()))
                .advise("Unmap the image with `rbd unmap`, and remove the file")
        })?;
        if stash.is_nbd {
            let error = Error::invalid("the image was mapped with rbd-nbd, which is not supported");
            return Err(error.advise("Unstage it with ceph-csi's node plugin"));
        }
        if stash.encrypted { Err(class::encrypted()) } else { Ok(Some(stash)) }
    }

    pub(super) fn write(&self, staging: &Path) -> Result<(), Error> {
        let write = || {
            let file = fs::File::create(staging.join(DRAFT))?;
            serde_json::to_writer(&file, self)?;
            file.sync_all()?;
            fs::rename(staging.join(DRAFT), staging.join(FILE))
        };
        write().map_err(|error| failed("write", staging, &error))
    }

    pub(super) fn remove(staging: &Path) -> Result<(), Error> {
        [DRAFT, FILE].into_iter().try_for_each(|name| match fs::remove_file(staging.join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed("remove", staging, &error)),
            _ => Ok(()),
        })
    }
}

fn failed(verb: &str, staging: &Path, error: &io::Error) -> Error {
    Error::unavailable(format!("cannot {verb} {}: {error}", staging.join(FILE).display()))
}
