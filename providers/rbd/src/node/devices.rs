//! What the kernel has mapped, from `/sys/bus/rbd`.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use hawser_provider::Error;
use rustix::io::Errno;

use crate::{ceph::Image, clients::Address};

pub(super) struct Device {
    /// Such as `rbd0`.
    pub(super) name: String,
    /// Under the names that it had when it was mapped.
    pub(super) image: Image,
    pub(super) pool_id: Option<u64>,
    pub(super) image_id: String,
    pub(super) client: Option<Address>,
    /// Its client may serve other images too.
    pub(super) is_shared: bool,
    pub(super) is_read_only: bool,
}

/// Mappings of snapshots are left out.
pub(super) fn all(sysfs: &Path) -> Result<Vec<Device>, Error> {
    let folder = sysfs.join("bus/rbd/devices");
    let unreadable =
        |error: io::Error| Error::unavailable(format!("cannot read {}: {error}", folder.display()));
    let entries = match fs::read_dir(&folder) {
        // The module is not loaded.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(unreadable)?,
    };
    let mut devices = Vec::new();
    for entry in entries {
        devices.extend(read(sysfs, &entry.map_err(unreadable)?).map_err(unreadable)?);
    }
    Ok(devices)
}

fn read(sysfs: &Path, entry: &fs::DirEntry) -> io::Result<Option<Device>> {
    let get = |name: &str| attribute(&entry.path().join(name));
    if get("current_snap")? != "-" {
        return Ok(None);
    }
    let name = format!("rbd{}", entry.file_name().to_string_lossy());
    Ok(Some(Device {
        image: Image { pool: get("pool")?, namespace: get("pool_ns")?, name: get("name")? },
        pool_id: get("pool_id")?.parse().ok(),
        image_id: get("image_id")?,
        client: get("client_addr")?.parse().ok(),
        is_shared: !get("config_info")?.split([' ', ',']).any(|option| option == "noshare"),
        is_read_only: attribute(&sysfs.join("block").join(&name).join("ro"))? == "1",
        name,
    }))
}

/// Empty if the kernel is too old to have it, or the device is going.
fn attribute(path: &Path) -> io::Result<String> {
    match fs::read(path) {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NODEV)) => {
            Ok(String::new())
        }
        bytes => Ok(String::from_utf8_lossy(&bytes?).trim_end().into()),
    }
}
