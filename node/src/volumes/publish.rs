//! Hands a staged volume to one pod.

use std::path::Path;

use super::{
    Filesystem, Volume, Volumes,
    find::Found,
    prepare::Occasion,
    stage::{abandon, abandon_if_vacant, confirm_mount},
};
use crate::{
    fault::{Fault, Result},
    host::{MountTable, Number, mount},
};

impl Volumes {
    pub(crate) fn publish(&self, volume: &Volume, target: &Path, read_only: bool) -> Result<()> {
        let outcome = self.find(volume).and_then(|found| {
            let _reserved = self.reservations.take(&found)?;
            match &volume.filesystem {
                Some(wanted) => self.publish_folder(volume, wanted, &found, target, read_only),
                None => self.bind_device(volume, &found, target),
            }
        });
        outcome.inspect_err(|_| abandon_if_vacant(target))
    }

    fn publish_folder(
        &self,
        volume: &Volume,
        wanted: &Filesystem,
        found: &Found,
        target: &Path,
        read_only: bool,
    ) -> Result<()> {
        let device = found.device();
        let read_only = read_only || wanted.options.is_read_only() || device.block.is_read_only();
        let published = self.live_mount(target, device)?;
        match &published {
            Some(mount) if mount.is_read_only() == read_only => return Ok(()),
            Some(mount) if mount.is_read_only() => {
                return Err(Fault::OtherMode { path: target.into(), how: "read-only".into() });
            }
            _ => {}
        }
        // After a reboot, kubelet can take an empty folder for a staged volume.
        let staged = match self.live_mount(&volume.mount_point, device)? {
            Some(staged) => staged,
            None => {
                tracing::warn!("the volume is not mounted at its staging path; staging it again");
                self.mount_afresh(volume, wanted, found, Occasion::Restage)?;
                confirm_mount(&volume.mount_point, device)?
            }
        };
        if staged.is_read_only() && !read_only {
            return Err(Fault::OtherMode { path: staged.point, how: "read-only".into() });
        }
        if staged.has_turned_read_only() && !read_only {
            return Err(Fault::Broken {
                device: device.to_string(),
                cause: "it has turned read-only".into(),
            });
        }
        if published.is_some() {
            // A vendor's plugin makes a mount read-only in its own namespace alone, and that has gone with it.
            mount::unmount_all(target)?;
        }
        mount::bind_folder(&staged, target, read_only)
            .and_then(|()| confirm_mount(target, device).map(drop))
            .inspect_err(|_| abandon(target))
    }

    /// The container runtime, not the mount, is what keeps a pod from writing to a read-only device.
    pub(super) fn bind_device(&self, volume: &Volume, found: &Found, target: &Path) -> Result<()> {
        let device = found.device();
        if let Some(mount) = MountTable::read()?.at(target) {
            match Number::of_node(target) {
                Some(bound) if bound == device.number() => return Ok(()),
                Some(bound) if self.sysfs.block(bound).is_none() => mount::unmount_all(target)?,
                _ => return Err(Fault::Occupied { path: target.into(), mounted: mount.describe() }),
            }
        }
        self.vet(volume, found)?;
        mount::bind_device(device, target)
    }
}
