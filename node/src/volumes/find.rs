//! Finds a volume's disk, and makes sure of it. Nothing here writes to a disk.

use hawser_provider::{Hardware, Locator, Properties, Reach, Recognition, Size};

use super::{Volume, Volumes};
use crate::{
    fault::{Fault, Result},
    host::{Block, Device, Number, Tool, patiently, printable},
};

/// Where the vendor's part of NVMe's Identify Namespace data starts.
const NVME_VENDOR_DATA: usize = 384;

pub(super) struct Found {
    pub(super) disk: Device,
    partition: Option<Device>,
    /// The disk itself said that it is the volume. Otherwise only its place speaks for it.
    pub(super) is_proven: bool,
}

impl Found {
    pub(super) fn proven(disk: Device) -> Self {
        Self { disk, partition: None, is_proven: true }
    }

    /// What holds the volume's data.
    pub(super) fn device(&self) -> &Device {
        self.partition.as_ref().unwrap_or(&self.disk)
    }

    pub(super) fn confirm_size(&self, volume: &Volume) -> Result<()> {
        let Some(published) = volume.size else { return Ok(()) };
        match size_once(&self.disk, |size| size == published)? {
            actual if actual == published => Ok(()),
            actual => Err(Fault::WrongSize { disk: self.disk.to_string(), actual, published }),
        }
    }
}

/// The disk's size, after a rescan and a short wait if it is not as `expected` at first.
pub(super) fn size_once(disk: &Device, expected: impl Fn(Size) -> bool) -> Result<Size> {
    if !expected(disk.size()?) {
        disk.block.rescan();
    }
    patiently(|| disk.size(), |size| size.as_ref().is_ok_and(|size| expected(*size)))
}

impl Volumes {
    pub(super) fn find(&self, volume: &Volume) -> Result<Found> {
        if let Reach::Mapped(mapper) = self.rules.reach() {
            return self.find_mapped(mapper, &volume.handle, &volume.staging).map(Found::proven);
        }
        let locator = self.rules.locator(&volume.handle, &volume.published)?;
        let look = || self.look(&*locator, volume.layout.partition);
        look().or_else(|_| {
            self.sysfs.scan_adapters();
            self.at_paths(&*locator).for_each(|(_, disk)| disk.rescan());
            patiently(look, Result::is_ok)
        })
    }

    /// The disk that says it is this volume, where the handle is enough to ask.
    pub(super) fn find_by_handle(&self, handle: &str) -> Result<Option<Device>> {
        let Ok(locator) = self.rules.locator(handle, &Properties::new()) else { return Ok(None) };
        match self.look(&*locator, None) {
            Err(Fault::NoDisk { .. }) => Ok(None),
            found => found.map(|found| found.is_proven.then_some(found.disk)),
        }
    }

    /// What the disk has instead, if it says that it is not this volume.
    pub(super) fn contradiction(&self, handle: &str, disk: &Block) -> Option<String> {
        let locator = self.rules.locator(handle, &Properties::new()).ok()?;
        match self.recognize(&*locator, disk) {
            Ok(Recognition::Other(identity)) => Some(identity),
            _ => None,
        }
    }

    fn look(&self, locator: &dyn Locator, partition: Option<u32>) -> Result<Found> {
        let disk = Device::open(&self.dev_dir, self.choose(locator)?)?;
        // The name could have passed to another disk until the device was open.
        let is_proven = match self.recognize(locator, &disk.block)? {
            Recognition::Other(_) => return Err(Fault::NoDisk { sought: locator.sought(), misled: None }),
            recognition => recognition == Recognition::Proven,
        };
        let partition = partition.map(|partition| {
            let block =
                disk.block.partitions().into_iter().find(|block| block.partition() == Some(partition));
            let block = block.ok_or_else(|| Fault::NoPartition { disk: disk.to_string(), partition })?;
            Device::open(&self.dev_dir, block)
        });
        Ok(Found { partition: partition.transpose()?, disk, is_proven })
    }

    /// Every disk is asked, since a link can be missing or stale.
    fn choose(&self, locator: &dyn Locator) -> Result<Block> {
        let (mut matching, mut unreadable) = (Vec::new(), None);
        for disk in self.sysfs.disks()? {
            match self.recognize(locator, &disk) {
                Ok(Recognition::Proven | Recognition::InSlot) => matching.push(disk),
                Ok(_) => {}
                Err(fault) => unreadable = Some(fault),
            }
        }
        if matching.len() > 1 {
            let disks = matching.into_iter().map(|disk| disk.name).collect();
            return Err(Fault::SeveralDisks { sought: locator.sought(), disks });
        }
        if let Some(disk) = matching.pop() {
            return Ok(disk);
        }
        let mut misled = None;
        for (path, disk) in self.at_paths(locator) {
            match self.recognize(locator, &disk)? {
                Recognition::Other(identity) => {
                    misled.get_or_insert(format!("/dev/{path} is {}, and it has {identity}", disk.name));
                }
                _ => return Ok(disk),
            }
        }
        Err(unreadable.unwrap_or_else(|| Fault::NoDisk { sought: locator.sought(), misled }))
    }

    fn at_paths(&self, locator: &dyn Locator) -> impl Iterator<Item = (String, Block)> {
        locator.paths().into_iter().filter_map(|path| {
            let block = self.sysfs.block(Number::of_node(&self.dev_dir.join(&path))?)?;
            block.partition().is_none().then_some((path, block))
        })
    }

    fn recognize(&self, locator: &dyn Locator, disk: &Block) -> Result<Recognition> {
        let mut hardware: Hardware = self.sysfs.hardware(disk);
        if locator.needs_nvme_vendor_data(&hardware) {
            let data =
                Tool::new("nvme").args(["id-ns", "--raw-binary"]).on(&self.dev_dir.join(&disk.name)).run()?;
            let vendors = data.get(NVME_VENDOR_DATA..).unwrap_or_default();
            hardware.nvme_vendor_data = vendors.split(|byte| *byte == 0).next().and_then(printable);
        }
        Ok(locator.recognize(&hardware))
    }
}
