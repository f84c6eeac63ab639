//! The steps of each call. They block, and each runs alone on its volume.

mod claims;
mod expand;
mod find;
mod ledger;
mod mapped;
mod prepare;
mod publish;
mod stage;
mod stats;
mod unstage;

use std::{path::PathBuf, sync::Arc};

use hawser_provider::{Layout, NodeRules, Properties, Secrets, Size};
pub(crate) use mapped::mount_point;
pub(crate) use stage::abandon_if_vacant;
pub(crate) use stats::{Amounts, Stats};
use tokio::sync::Semaphore;

use crate::{
    Settings,
    filesystem::FsType,
    host::{MountOptions, Sysfs},
};

/// A volume as kubelet asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Volume {
    pub(crate) handle: String,
    pub(crate) attributes: Properties,
    pub(crate) published: Properties,
    /// Only a stage has any.
    pub(crate) secrets: Secrets,
    /// Absent if a vendor's controller attached it, or none did.
    pub(crate) size: Option<Size>,
    pub(crate) layout: Layout,
    pub(crate) staging: PathBuf,
    /// Where it is mounted for the node: `staging`, or a place in it.
    pub(crate) mount_point: PathBuf,
    /// Its access mode allows no writer.
    pub(crate) is_for_readers: bool,
    /// Other nodes may be using it.
    pub(crate) is_shared: bool,
    /// `None` for raw block.
    pub(crate) filesystem: Option<Filesystem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filesystem {
    /// `None` accepts whichever the disk has.
    pub(crate) fs_type: Option<FsType>,
    pub(crate) options: MountOptions,
}

pub(crate) struct Volumes {
    rules: Arc<dyn NodeRules>,
    node_name: String,
    dev_dir: PathBuf,
    sysfs: Sysfs,
    ledger: ledger::Ledger,
    reservations: claims::Reservations,
    /// Formats and repairs queue apart, and a sound filesystem waits for neither.
    formats: Semaphore,
    repairs: Semaphore,
    repair_memory: Size,
}

impl Volumes {
    pub(crate) fn new(rules: Arc<dyn NodeRules>, settings: &Settings) -> Self {
        Self {
            node_name: settings.node_name.clone(),
            dev_dir: settings.dev_dir.clone(),
            sysfs: Sysfs::at(&settings.sys_dir),
            ledger: ledger::Ledger::in_folder(settings.plugin_dir(rules.driver()).join("hawser-mounted")),
            reservations: claims::Reservations::default(),
            formats: Semaphore::new(settings.max_formats.clamp(1, Semaphore::MAX_PERMITS)),
            repairs: Semaphore::new(1),
            repair_memory: settings.repair_memory,
            rules,
        }
    }
}
