//! Mounts a volume once for the node.

use std::path::Path;

use hawser_provider::Reach;

use super::{Filesystem, Volume, Volumes, find::Found, prepare::Occasion};
use crate::{
    fault::{Fault, Result},
    filesystem::FsType,
    host::{Device, Mount, MountTable, Number, mount},
};

impl Volumes {
    pub(crate) fn stage(&self, volume: &Volume) -> Result<()> {
        match self.rules.reach() {
            Reach::Mapped(mapper) => self.map_and_stage(mapper, volume),
            _ => self.stage_found(volume, &self.find(volume)?),
        }
    }

    pub(super) fn stage_found(&self, volume: &Volume, found: &Found) -> Result<()> {
        let _reserved = self.reservations.take(found)?;
        let Some(wanted) = &volume.filesystem else {
            return match self.rules.reach() {
                // The vendor's plugin publishes from this bind.
                Reach::Mapped(_) => self.bind_device(volume, found, &volume.mount_point),
                _ => self.vet(volume, found),
            };
        };
        let Some(staged) = self.live_mount(&volume.mount_point, found.device())? else {
            return self.mount_afresh(volume, wanted, found, Occasion::Stage);
        };
        let fs_type = FsType::named(&staged.fs_type);
        let read_only = wanted.options.is_read_only() || found.device().block.is_read_only();
        // A vendor's plugin may have staged a read-only volume for writing. Pods still get it read-only.
        if wanted.fs_type.is_some_and(|wanted| Some(wanted) != fs_type)
            || (staged.is_read_only() && !read_only)
        {
            let how = format!("as {} with [{}]", staged.fs_type, staged.options);
            return Err(Fault::OtherMode { path: staged.point, how });
        }
        self.ledger.remember(&volume.handle);
        // The plugin may have stopped between mounting and growing.
        if let Some(fs_type) = fs_type.filter(|_| !read_only) {
            grow_to_fit(fs_type, found.device(), &staged);
        }
        Ok(())
    }

    /// The checks that come before the first use of a disk.
    pub(super) fn vet(&self, volume: &Volume, found: &Found) -> Result<()> {
        self.refuse_if_taken(volume, found, &MountTable::read()?)?;
        found.confirm_size(volume)
    }

    /// On failure the staging folder is gone, so that nothing can take it for the volume.
    pub(super) fn mount_afresh(
        &self,
        volume: &Volume,
        wanted: &Filesystem,
        found: &Found,
        occasion: Occasion,
    ) -> Result<()> {
        let (device, point) = (found.device(), &volume.mount_point);
        let attempt = || {
            self.vet(volume, found)?;
            let fs_type = self.prepare(volume, wanted, device, occasion)?;
            let mut options = wanted.options.clone();
            fs_type.adapt(&mut options, volume.is_shared || device.block.is_read_only());
            options.read_ahead_kib.map_or(Ok(()), |kib| found.disk.block.set_read_ahead(kib))?;
            mount::filesystem(device, fs_type.name(), &options, point)?;
            confirm_mount(point, device).map(|mount| grow_to_fit(fs_type, device, &mount))
        };
        attempt().inspect_err(|_| abandon(point))
    }

    /// The working mount of `device` at `point`. One that is dead is removed, and a live one of anything else is
    /// an error.
    pub(super) fn live_mount(&self, point: &Path, device: &Device) -> Result<Option<Mount>> {
        let table = MountTable::read()?;
        let Some(mount) = table.at(point) else { return Ok(None) };
        let is_ours = mount.device == device.number();
        let is_dead = match Number::under(point) {
            // A later mount on a folder above hides it.
            Ok(visible) if visible != mount.device => return Ok(None),
            Ok(_) if is_ours => mount.filesystem_has("shutdown"),
            Ok(_) => FsType::named(&mount.fs_type).is_some() && self.sysfs.block(mount.device).is_none(),
            Err(_) => true,
        };
        if is_dead {
            tracing::warn!(path = %point.display(), source = mount.source, "removing a mount that no longer works");
            mount::unmount_all(point)?;
            Ok(None)
        } else if is_ours && mount.root == Path::new("/") {
            Ok(Some(mount.clone()))
        } else {
            Err(Fault::Occupied { path: point.into(), mounted: mount.describe() })
        }
    }
}

/// The mount that was just made at `point`, once it is seen to lead to `device`.
pub(super) fn confirm_mount(point: &Path, device: &Device) -> Result<Mount> {
    let broken = |cause| Fault::Broken { device: device.to_string(), cause };
    let visible = Number::under(point).map_err(|error| broken(error.to_string()))?;
    match MountTable::read()?.at(point) {
        Some(mount) if mount.filesystem_has("shutdown") => Err(broken("it has shut down".into())),
        Some(mount) if visible == device.number() => Ok(mount.clone()),
        _ => Err(Fault::NotMounted(point.into())),
    }
}

/// A copy can be larger than its source, and a disk can grow while it is detached. A volume that cannot grow is
/// still of use, and an expand reports why.
fn grow_to_fit(fs_type: FsType, device: &Device, mount: &Mount) {
    let grow = || -> Result<()> {
        if !mount.is_read_only() && fs_type.has_room_to_grow(device)? {
            fs_type.grow_mounted(device, &mount.point)?;
            tracing::info!(%device, size = %device.size()?, "grew the filesystem to fit its disk");
        }
        Ok(())
    };
    if let Err(fault) = grow() {
        tracing::warn!(%fault, "the filesystem stays smaller than its disk");
    }
}

/// A mount that was there before the failure may be a running pod's.
pub(crate) fn abandon_if_vacant(point: &Path) {
    if MountTable::read().is_ok_and(|table| table.at(point).is_none()) {
        abandon(point);
    }
}

/// Cleans up after a failure, which remains the error to report.
pub(super) fn abandon(point: &Path) {
    if let Err(fault) = mount::clear(point) {
        tracing::warn!(%fault, "cannot clean up after a failed mount");
    }
}
