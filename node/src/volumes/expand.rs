//! Grows a volume's filesystem once the cloud has grown its disk.

use std::path::Path;

use hawser_provider::{Mapper, Reach, Size};

use super::{Volumes, claims::raw_volume, find::size_once, mount_point};
use crate::{
    fault::{Fault, Result},
    filesystem::FsType,
    host::{Block, Device, Mount, MountTable, Number},
};

/// What alignment and a spare partition table may leave at the end of a disk.
const PARTITION_SLACK: Size = Size::from_bytes(16 << 20);

impl Volumes {
    /// The size that the disk has reached.
    pub(crate) fn expand(
        &self,
        handle: &str,
        path: &Path,
        staging: Option<&Path>,
        required: Size,
    ) -> Result<Size> {
        let table = MountTable::read()?;
        let (block, mount) = match (self.rules.reach(), staging) {
            (Reach::Mapped(mapper), Some(staging)) => {
                self.mapped_to_expand(mapper, handle, staging, &table)?
            }
            _ => self.to_expand(handle, path, &table)?,
        };
        let disk = Device::open(&self.dev_dir, block.disk())?;
        if let Some(identity) = self.contradiction(handle, &disk.block) {
            return Err(Fault::Occupied { path: path.into(), mounted: format!("{disk} with {identity}") });
        }
        let is_raw_disk = mount.is_none() && block.partition().is_none();
        let device = Device::open(&self.dev_dir, block)?;
        if required == Size::default() {
            disk.block.rescan();
        }
        let actual = size_once(&disk, |size| size >= required)?;
        if actual < required {
            return Err(Fault::NotGrownYet { disk: disk.to_string(), actual, required });
        }
        if is_raw_disk {
            return Ok(actual);
        }
        let cannot =
            |because: &str| Fault::CannotGrow { device: device.to_string(), because: because.into() };
        if let Some(mount) = mount {
            let fs_type =
                FsType::named(&mount.fs_type).ok_or_else(|| cannot("only ext and XFS are grown"))?;
            if fs_type.has_room_to_grow(&device)? {
                // The pod's own mount may be read-only.
                let writable = table.of(mount.device).find(|mount| !mount.is_read_only());
                let writable = writable.ok_or_else(|| cannot("it is mounted read-only"))?;
                fs_type.grow_mounted(&device, &writable.point).map_err(|fault| match fault {
                    // Any other code would keep the pod from starting.
                    Fault::Tool { .. } => cannot(&fault.to_string()),
                    other => other,
                })?;
            }
        }
        if disk.block.unpartitioned_tail(actual) > PARTITION_SLACK {
            return Err(cannot(
                "it is a partition, and the new space lies outside it. Grow the partition by hand",
            ));
        }
        Ok(actual)
    }

    /// Kubelet's own path may be the staging folder, which is no mount here.
    fn mapped_to_expand<'t>(
        &self,
        mapper: &dyn Mapper,
        handle: &str,
        staging: &Path,
        table: &'t MountTable,
    ) -> Result<(Block, Option<&'t Mount>)> {
        let (device, point) =
            (self.find_mapped(mapper, handle, staging)?, mount_point(mapper, handle, staging)?);
        match table.at(&point) {
            Some(mount) if mount.device == device.number() => Ok((device.block, Some(mount))),
            Some(_) if Number::of_node(&point) == Some(device.number()) => Ok((device.block, None)),
            Some(mount) => Err(Fault::Occupied { path: point, mounted: mount.describe() }),
            None => Err(Fault::NotMounted(point)),
        }
    }

    /// The device, and its mount unless the volume is raw.
    fn to_expand<'t>(
        &self,
        handle: &str,
        path: &Path,
        table: &'t MountTable,
    ) -> Result<(Block, Option<&'t Mount>)> {
        let bound = |point: &Path| self.sysfs.block(Number::of_node(point)?);
        let found = match table.at(path) {
            Some(_) if Number::of_node(path).is_some() => bound(path).map(|block| (block, None)),
            Some(mount) => self.sysfs.block(mount.device).map(|block| (block, Some(mount))),
            // Kubelet gives the path of the last pod that it mapped the volume for, which may have gone since.
            None if raw_volume(path).is_some() => {
                let mut siblings = table.iter().filter(|mount| mount.point.parent() == path.parent());
                match siblings.find_map(|mount| bound(&mount.point)) {
                    Some(block) => Some((block, None)),
                    None => self.find_by_handle(handle)?.map(|disk| (disk.block, None)),
                }
            }
            None => None,
        };
        found.ok_or_else(|| Fault::NotMounted(path.into()))
    }
}
