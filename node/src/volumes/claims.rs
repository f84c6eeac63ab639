//! Refuses a disk that something else on this node is using.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Component, Path},
};

use parking_lot::Mutex;

use super::{Volume, Volumes, find::Found};
use crate::{
    fault::{Context, Fault, Result},
    host::{Block, Device, Mount, MountTable, Number, holders, patiently},
};

/// The last part of every staging path that kubelet makes for a filesystem.
const STAGING: &str = "globalmount";

/// The disks that a stage or a publish is working on. Until it has mounted one, the mount table shows it as free.
#[derive(Default)]
pub(super) struct Reservations(Mutex<BTreeSet<Number>>);

pub(super) struct Reservation<'a> {
    all: &'a Reservations,
    disk: Number,
}

impl Reservations {
    /// A volume's own calls take turns, so whoever has the disk already is another volume.
    pub(super) fn take(&self, found: &Found) -> Result<Reservation<'_>> {
        let disk = found.disk.number();
        if !self.0.lock().insert(disk) {
            let holder = "another volume's call is working on it".into();
            return Err(Fault::Taken { disk: found.disk.to_string(), holder });
        }
        Ok(Reservation { all: self, disk })
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.disk);
    }
}

impl Volumes {
    /// For a volume that is not mounted at its staging path.
    pub(super) fn refuse_if_taken(&self, volume: &Volume, found: &Found, table: &MountTable) -> Result<()> {
        let disk = &found.disk;
        let taken = |holder| Err(Fault::Taken { disk: disk.to_string(), holder });
        let dev = Number::under(&disk.path).or_cannot(|| format!("look at {disk}"))?;
        let parts: Vec<_> = disk.block.partitions().into_iter().chain([disk.block.clone()]).collect();
        let is_raw = volume.filesystem.is_none();
        let mut is_ours_already = false;
        for mount in table.iter() {
            let is_foreign = if parts.iter().any(|part| part.number == mount.device) {
                // A disk that proves itself may still be mounted in its own pods, or hidden at its own staging path.
                is_raw || !found.is_proven || (is_staging(&mount.point) && mount.point != volume.mount_point)
            } else if mount.device == dev && parts.iter().any(|part| binds_node(mount, part)) {
                is_ours_already = true;
                !is_raw
                    || raw_volume(&mount.point).is_some_and(|name| Some(name) != volume.staging.file_name())
            } else {
                false
            };
            if is_foreign {
                return taken(format!("it is mounted at {}", mount.point.display()));
            }
        }
        // The mount table shows only this namespace, and a pod may claim its own raw device.
        if !found.is_proven && !is_ours_already && disk.is_claimed()? {
            return taken(holders(&disk.block));
        }
        Ok(())
    }
}

/// A mapped volume is mounted one level down.
fn is_staging(point: &Path) -> bool {
    point.ancestors().take(2).any(|folder| folder.ends_with(STAGING))
}

/// Who uses the device. A bind of its node counts, although the kernel would let the device go from under it.
pub(super) fn user_of(device: &Device) -> Result<Option<String>> {
    let dev = Number::under(&device.path).or_cannot(|| format!("look at {device}"))?;
    let uses = |mount: &&Mount| {
        mount.device == device.number() || (mount.device == dev && binds_node(mount, &device.block))
    };
    if let Some(mount) = MountTable::read()?.iter().find(uses) {
        return Ok(Some(format!("it is mounted at {}", mount.point.display())));
    }
    let is_claimed = patiently(|| device.is_claimed(), |claimed| *claimed == Ok(false))?;
    Ok(is_claimed.then(|| holders(&device.block)))
}

fn binds_node(mount: &Mount, block: &Block) -> bool {
    mount.root.ends_with(&block.name)
}

/// The PersistentVolume's name in kubelet's path for a published raw device.
pub(super) fn raw_volume(point: &Path) -> Option<&OsStr> {
    let parts: Vec<_> = point.components().map(Component::as_os_str).collect();
    match parts[..] {
        [.., devices, publish, name, _pod] if devices == "volumeDevices" && publish == "publish" => {
            Some(name)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubelets_own_layout_names_a_raw_volume() {
        let published = Path::new("/k/plugins/kubernetes.io/csi/volumeDevices/publish/pv-1/pod-uid");
        assert_eq!(raw_volume(published), Some(OsStr::new("pv-1")));
        assert_eq!(
            raw_volume(Path::new("/k/plugins/kubernetes.io/csi/volumeDevices/pv-1/dev/pod-uid")),
            None
        );
    }
}
