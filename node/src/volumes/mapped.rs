//! Volumes that the node itself makes a device of. A mapping lets this node write, so none is left behind.

use std::path::{Component, Path, PathBuf};

use hawser_provider::{Mapper, Mapping};
use tokio::runtime::Handle;

use super::{Volume, Volumes, claims::user_of, find::Found, stage::abandon_if_vacant};
use crate::{
    fault::{Fault, Result},
    host::{Device, MountTable, Number, mount, patiently},
};

/// It is made from the handle, which a static volume's author chose.
pub(crate) fn mount_point(mapper: &dyn Mapper, handle: &str, staging: &Path) -> Result<PathBuf> {
    let point = mapper.mount_point(handle, staging);
    match point.strip_prefix(staging).map(|rest| rest.components().collect::<Vec<_>>()).as_deref() {
        Ok([] | [Component::Normal(_)]) => Ok(point.components().collect()),
        _ => Err(Fault::Invalid(format!("the volume handle {handle:?} cannot be the name of a mount point"))),
    }
}

impl Volumes {
    pub(super) fn map_and_stage(&self, mapper: &dyn Mapper, volume: &Volume) -> Result<()> {
        let Err(fault) = self.map(mapper, volume).and_then(|found| self.stage_found(volume, &found)) else {
            return Ok(());
        };
        // A map that was given up on may yet land. Kubelet will unstage, which finds it only by the mapper's files.
        if matches!(fault, Fault::Backend(_)) && mapped(mapper, &volume.handle, &volume.staging) == Ok(None) {
            return Err(fault);
        }
        if let Err(because) = self.unmap(mapper, &volume.handle, &volume.staging) {
            return Err(Fault::LeftMapped { fault: fault.into(), because: because.into() });
        }
        abandon_if_vacant(&volume.mount_point);
        abandon_if_vacant(&volume.staging);
        Err(fault)
    }

    fn map(&self, mapper: &dyn Mapper, volume: &Volume) -> Result<Found> {
        // A filesystem that other nodes may mount is never written.
        let read_only = volume.is_for_readers || (volume.is_shared && volume.filesystem.is_some());
        let name = Handle::current().block_on(mapper.map(Mapping {
            handle: &volume.handle,
            attributes: &volume.attributes,
            secrets: &volume.secrets,
            staging: &volume.staging,
            node: &self.node_name,
            read_only,
            is_shared: volume.is_shared,
        }))?;
        let device = self.open_proven(mapper, &volume.handle, &volume.staging, &name)?;
        if device.block.is_read_only() && !read_only {
            return Err(Fault::OtherMode { path: device.path, how: "read-only".into() });
        }
        Ok(Found::proven(device))
    }

    pub(super) fn find_mapped(&self, mapper: &dyn Mapper, handle: &str, staging: &Path) -> Result<Device> {
        let name = mapped(mapper, handle, staging)?.ok_or(Fault::NotMapped)?;
        self.open_proven(mapper, handle, staging, &name)
    }

    pub(super) fn unstage_mapped(&self, mapper: &dyn Mapper, handle: &str, staging: &Path) -> Result<()> {
        let point = mount_point(mapper, handle, staging)?;
        // Once it is unmounted, nothing would lead to a device that the mapper does not know as this volume.
        if let Some(staged) = MountTable::read()?.at(&point)
            && Number::of_node(&point).is_none()
            && let Some(block) = self.sysfs.block(staged.device)
            && mapped(mapper, handle, staging)? != Some(block.name)
        {
            return Err(Fault::Occupied { path: point, mounted: staged.describe() });
        }
        match mount::clear(&point) {
            cleared @ (Ok(()) | Err(Fault::Leftovers(_))) => {
                self.unmap(mapper, handle, staging).and(cleared)?
            }
            failed => failed?,
        }
        mount::clear(staging)
    }

    /// Success means that nothing is mapped.
    fn unmap(&self, mapper: &dyn Mapper, handle: &str, staging: &Path) -> Result<()> {
        // A device that cannot be opened is left to the kernel, which refuses to unmap one that is open.
        if let Some(device) = mapped(mapper, handle, staging)?.and_then(|name| self.open(&name).ok())
            && let Some(holder) = user_of(&device)?
        {
            return Err(Fault::InUse { device: device.to_string(), holder });
        }
        Handle::current().block_on(mapper.unmap(handle, staging))?;
        match mapped(mapper, handle, staging)? {
            Some(name) => Err(Fault::Backend(format!("{name} is still mapped after it was unmapped"))),
            None => Ok(()),
        }
    }

    fn open_proven(&self, mapper: &dyn Mapper, handle: &str, staging: &Path, name: &str) -> Result<Device> {
        let device = patiently(|| self.open(name), Result::is_ok)?;
        // The name could have passed to another volume until the device was open.
        if mapped(mapper, handle, staging)?.as_deref() != Some(name) {
            return Err(Fault::Backend(format!("{device} is no longer this volume's device")));
        }
        Ok(device)
    }

    fn open(&self, name: &str) -> Result<Device> {
        let block =
            self.sysfs.named(name).ok_or_else(|| Fault::Backend(format!("sysfs has no device {name}")))?;
        Device::open(&self.dev_dir, block)
    }
}

fn mapped(mapper: &dyn Mapper, handle: &str, staging: &Path) -> Result<Option<String>> {
    Ok(Handle::current().block_on(mapper.mapped(handle, staging))?)
}
