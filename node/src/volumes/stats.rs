//! A volume's usage and condition.

use std::{io::ErrorKind, path::Path};

use rustix::fs::StatVfs;

use super::Volumes;
use crate::{
    fault::{Fault, Result},
    host::{Block, Device, Mount, MountTable, Number},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stats {
    pub(crate) bytes: Option<Amounts>,
    pub(crate) inodes: Option<Amounts>,
    /// What is wrong, if anything is.
    pub(crate) trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    pub(crate) total: u64,
    pub(crate) used: u64,
    pub(crate) available: u64,
}

impl Stats {
    pub(crate) fn of(usage: &StatVfs) -> Self {
        let amounts = |unit: u64, total: u64, free: u64, available: u64| Amounts {
            total: total.saturating_mul(unit),
            used: total.saturating_sub(free).saturating_mul(unit),
            available: available.saturating_mul(unit),
        };
        Self {
            bytes: Some(amounts(usage.f_frsize, usage.f_blocks, usage.f_bfree, usage.f_bavail)),
            // SMB counts none.
            inodes: (usage.f_files > 0).then(|| amounts(1, usage.f_files, usage.f_ffree, usage.f_favail)),
            trouble: None,
        }
    }

    pub(crate) fn without_mount(path: &Path) -> Result<Self> {
        let absent = Fault::NotMounted(path.into());
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(absent),
            // The figures of the node's own disk would pass for the volume's.
            _ => Ok(Self::troubled(absent.to_string())),
        }
    }

    pub(crate) fn troubled(trouble: impl Into<String>) -> Self {
        Self { trouble: Some(trouble.into()), ..Self::default() }
    }
}

impl Volumes {
    pub(crate) fn stats(&self, path: &Path) -> Result<Stats> {
        let table = MountTable::read()?;
        let Some(mount) = table.at(path) else { return Stats::without_mount(path) };
        let raw = Number::of_node(path);
        let Some(block) = self.sysfs.block(raw.unwrap_or(mount.device)) else {
            return Ok(Stats::troubled(
                "the disk is no longer on this node; restart the pod once it is attached again",
            ));
        };
        if raw.is_some() {
            return Ok(match Device::open(&self.dev_dir, block).and_then(|device| device.size()) {
                Ok(size) => Stats {
                    bytes: Some(Amounts { total: size.bytes(), ..Amounts::default() }),
                    ..Stats::default()
                },
                Err(fault) => Stats::troubled(fault.to_string()),
            });
        }
        // XFS goes on answering statfs after it has shut down, but not stat.
        let usage = match rustix::fs::stat(path).and_then(|_| rustix::fs::statvfs(path)) {
            Ok(usage) => usage,
            Err(error) => return Ok(Stats::troubled(format!("the filesystem does not answer: {error}"))),
        };
        Ok(Stats { trouble: self.trouble(mount, &block), ..Stats::of(&usage) })
    }

    fn trouble(&self, mount: &Mount, block: &Block) -> Option<String> {
        let what = if mount.filesystem_has("shutdown") {
            "has shut down".into()
        } else if mount.has_turned_read_only() {
            "has turned read-only".into()
        } else {
            format!("has met {} errors", Some(self.sysfs.ext4_errors(block)).filter(|count| *count > 0)?)
        };
        Some(format!("the filesystem {what}; see the node's dmesg, and restart the pod to have it checked"))
    }
}
