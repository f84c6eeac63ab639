//! What sysfs shows of block devices.

use std::{
    fs, io,
    io::Write,
    path::{Path, PathBuf},
};

use hawser_provider::{Hardware, Size};

use super::Number;
use crate::fault::{Context, Result};

pub(crate) struct Sysfs(PathBuf);

/// A disk or a partition.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) number: Number,
    /// Its node, relative to `/dev`.
    pub(crate) name: String,
    folder: PathBuf,
}

impl Sysfs {
    pub(crate) fn at(root: &Path) -> Self {
        Self(root.canonicalize().unwrap_or_else(|_| root.into()))
    }

    /// `None` if the kernel has no such device, or no longer has it.
    pub(crate) fn block(&self, number: Number) -> Option<Block> {
        Block::in_folder(&self.0.join("dev/block").join(number.to_string()))
    }

    /// The disk that the kernel calls `name`.
    pub(crate) fn named(&self, name: &str) -> Option<Block> {
        Block::in_folder(&self.0.join("block").join(name))
    }

    pub(crate) fn disks(&self) -> Result<Vec<Block>> {
        let all = self.0.join("dev/block");
        let mut disks = blocks_under(&all).or_cannot(|| format!("list {}", all.display()))?;
        disks.retain(|block| block.partition().is_none());
        disks.sort_by_key(|disk| disk.number);
        Ok(disks)
    }

    pub(crate) fn hardware(&self, disk: &Block) -> Hardware {
        let vpd = |page| fs::read(disk.folder.join(page)).unwrap_or_default();
        let scsi_address = fs::read_link(disk.folder.join("device")).ok();
        Hardware {
            name: disk.name.clone(),
            bus_path: disk
                .folder
                .strip_prefix(&self.0)
                .unwrap_or(&disk.folder)
                .to_string_lossy()
                .into_owned(),
            vendor: disk.text("device/vendor"),
            model: disk.text("device/model"),
            serial: disk
                .text("device/serial")
                .or_else(|| disk.text("serial"))
                .or_else(|| printable(page_body(&vpd("device/vpd_pg80")))),
            designators: designators(page_body(&vpd("device/vpd_pg83"))),
            lun: scsi_address.and_then(|link| lun(link.file_name()?.to_str()?)),
            nvme_namespace: disk.text("nsid").and_then(|id| id.parse().ok()),
            nvme_vendor_data: None,
        }
    }

    /// Has each SCSI adapter and NVMe controller look for disks that it was not told of.
    pub(crate) fn scan_adapters(&self) {
        for (class, control, value) in
            [("class/scsi_host", "scan", "- - -"), ("class/nvme", "rescan_controller", "1")]
        {
            for adapter in fs::read_dir(self.0.join(class)).into_iter().flatten().flatten() {
                _ = set(&adapter.path().join(control), value);
            }
        }
    }

    /// How many errors ext4 has recorded since the last check.
    pub(crate) fn ext4_errors(&self, block: &Block) -> u64 {
        let count = fs::read_to_string(self.0.join("fs/ext4").join(&block.name).join("errors_count"));
        count.ok().and_then(|count| count.trim().parse().ok()).unwrap_or(0)
    }
}

impl Block {
    fn in_folder(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        let uevent = fs::read_to_string(folder.join("uevent")).ok()?;
        let value = |key| uevent.lines().find_map(|line| line.strip_prefix(key));
        let number = Number::parse(&format!("{}:{}", value("MAJOR=")?, value("MINOR=")?))?;
        Some(Self { number, name: value("DEVNAME=")?.into(), folder })
    }

    /// Its position, if it is a partition.
    pub(crate) fn partition(&self) -> Option<u32> {
        self.text("partition")?.parse().ok()
    }

    pub(crate) fn partitions(&self) -> Vec<Self> {
        let mut children = blocks_under(&self.folder).unwrap_or_default();
        children.retain(|child| child.partition().is_some());
        children
    }

    /// What lies beyond the last partition of a disk of `size`. Without partitions, nothing does.
    pub(crate) fn unpartitioned_tail(&self, size: Size) -> Size {
        let sectors = |block: &Self, attribute| block.text(attribute)?.parse::<u64>().ok();
        let ends = self
            .partitions()
            .into_iter()
            .filter_map(|part| Some(sectors(&part, "start")? + sectors(&part, "size")?));
        Size::from_bytes(ends.max().map_or(0, |end| size.bytes().saturating_sub(end.saturating_mul(512))))
    }

    /// The disk that it is, or is a partition of.
    pub(crate) fn disk(&self) -> Self {
        let parent = self.partition().and_then(|_| Self::in_folder(self.folder.parent()?));
        parent.unwrap_or_else(|| self.clone())
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.text("ro").is_some_and(|flag| flag == "1")
    }

    /// The device-mapper and RAID devices that are built on it.
    pub(crate) fn stacked_devices(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.join("holders")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// Has the kernel ask the disk for its size and identity again. A disk has one of these controls at most.
    pub(crate) fn rescan(&self) {
        for control in ["device/rescan", "device/rescan_controller", "device/refresh"] {
            _ = set(&self.folder.join(control), "1");
        }
    }

    pub(crate) fn set_read_ahead(&self, kib: u32) -> Result<()> {
        set(&self.folder.join("queue/read_ahead_kb"), &kib.to_string())
            .or_cannot(|| format!("set the read-ahead of {}", self.name))
    }

    fn text(&self, attribute: &str) -> Option<String> {
        printable(&fs::read(self.folder.join(attribute)).ok()?)
    }
}

/// A device that goes away during the listing is left out.
fn blocks_under(folder: &Path) -> io::Result<Vec<Block>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| Block::in_folder(&entry.path())).collect())
}

fn set(control: &Path, value: &str) -> io::Result<()> {
    fs::OpenOptions::new().write(true).open(control)?.write_all(value.as_bytes())
}

/// Devices pad their text with spaces or NULs.
pub(crate) fn printable(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!text.is_empty()).then(|| text.into())
}

/// The last part of `host:channel:target:lun`.
fn lun(address: &str) -> Option<u32> {
    match address.split(':').collect::<Vec<_>>()[..] {
        [_, _, _, lun] => lun.parse().ok(),
        _ => None,
    }
}

/// What follows the header of a SCSI Vital Product Data page. A page that is cut short has none.
fn page_body(page: &[u8]) -> &[u8] {
    match page {
        [_, _, high, low, rest @ ..] => {
            rest.get(..usize::from(u16::from_be_bytes([*high, *low]))).unwrap_or(&[])
        }
        _ => &[],
    }
}

/// Those that are text or a WWN, and that name the logical unit, not its port or its enclosure.
fn designators(mut body: &[u8]) -> Vec<String> {
    const BINARY: u8 = 1;
    const ASCII: u8 = 2;
    const NAA: u8 = 3;

    let mut found = Vec::new();
    while let [code_set, kind, _, length, rest @ ..] = body
        && let Some((designator, next)) = rest.split_at_checked(usize::from(*length))
    {
        // The association lies above the type, and is 0 for the unit.
        match (code_set & 0x0f, kind & 0x3f) {
            (ASCII, ..0x10) => found.extend(printable(designator)),
            (BINARY, NAA) if [8, 16].contains(length) => {
                found.push(format!("naa.{}", hex::encode(designator)))
            }
            _ => {}
        }
        body = next;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_text_designators_of_the_unit_are_read() {
        let page = b"\0\x83\0\x1b\x02\0\0\x06data \0\x01\x03\0\x02\xff\xfe\x02\x10\0\x01p\x02\0\0\x09cu";
        assert_eq!(designators(page_body(page)), ["data"]);
        assert_eq!(page_body(&page[..20]), b"");
    }

    #[test]
    fn the_units_wwn_is_read_and_its_ports_is_not() {
        let wwn = b"\x50\x00\xc2\x9a\xbc\0\0\x01";
        let body = [&b"\x01\x03\0\x08"[..], wwn, b"\x61\x93\0\x08", &[0x5f; 8]].concat();
        assert_eq!(designators(&body), ["naa.5000c29abc000001"]);
    }

    #[test]
    fn only_a_scsi_address_has_a_lun() {
        assert_eq!(["3:0:0:12", "0000:00:1f.0", "nvme1"].map(lun), [Some(12), None, None]);
    }

    #[test]
    fn any_page_can_be_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..2000 {
            let page: Vec<u8> = (0..length % 40).map(|_| random.u8(..6)).collect();
            assert!(designators(page_body(&page)).concat().len() <= page.len());
        }
    }
}
