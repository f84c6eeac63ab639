//! Lets go of a volume. Success allows the detach, so it has to mean that the disk is idle.

use std::path::Path;

use hawser_provider::Reach;

use super::Volumes;
use crate::{
    fault::{Fault, Result},
    host::{Device, Mount, MountOptions, MountTable, holders, mount, patiently},
};

impl Volumes {
    pub(crate) fn unstage(&self, handle: &str, staging: &Path, even_if_busy: bool) -> Result<()> {
        if let Reach::Mapped(mapper) = self.rules.reach() {
            return self.unstage_mapped(mapper, handle, staging);
        }
        let staged = MountTable::read()?.at(staging).cloned();
        match mount::clear(staging) {
            // A busy disk matters more than files that lay hidden in the folder, so it is reported first.
            cleared @ (Ok(()) | Err(Fault::Leftovers(_))) => {
                self.release(handle, staged, even_if_busy).and(cleared)
            }
            failed => failed,
        }
    }

    /// `staged` has just been unmounted.
    fn release(&self, handle: &str, staged: Option<Mount>, even_if_busy: bool) -> Result<()> {
        let Some(device) = self.device_to_release(handle, staged.as_ref())? else { return Ok(()) };
        if !patiently(|| device.is_claimed(), |claimed| *claimed == Ok(false))? {
            return Ok(());
        }
        let holder = holders(&device.block);
        if even_if_busy {
            tracing::warn!(%device, holder, "releasing a disk that is still in use, as the Node's annotation asks");
            return Ok(());
        }
        // Kubelet's next try, perhaps to another run of the plugin, can learn the device only from the mount table.
        if let Some(staged) = staged
            && let Err(fault) = mount_again(&device, &staged)
        {
            tracing::warn!(%fault, "cannot put the staging mount back");
            super::stage::abandon(&staged.point);
        }
        Err(Fault::Busy { device: device.to_string(), holder, handle: handle.into() })
    }

    /// `None` if the disk has gone, or was never there.
    fn device_to_release(&self, handle: &str, staged: Option<&Mount>) -> Result<Option<Device>> {
        let Some(block) = staged.and_then(|staged| self.sysfs.block(staged.device)) else {
            return self.find_by_handle(handle);
        };
        let number = block.number;
        match Device::open(&self.dev_dir, block) {
            Err(_) if self.sysfs.block(number).is_none() => Ok(None),
            opened => opened.map(Some),
        }
    }
}

fn mount_again(device: &Device, staged: &Mount) -> Result<()> {
    let mut options = MountOptions::parse(&[&staged.options, &staged.fs_options])?;
    // The kernel shows these, but does not take them.
    options
        .for_filesystem
        .retain(|option| !["seclabel", "emergency_ro", "shutdown"].contains(&option.as_str()));
    mount::filesystem(device, &staged.fs_type, &options, &staged.point)
}
