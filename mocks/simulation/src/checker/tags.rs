//! What must hold of a disk's tags.

use hawser_provider::{DiskId, TagChanges};

use super::{Rule, Verdict, Violation, require};
use crate::{
    cloud::{Truth, UNFIT_VALUE},
    cluster::Cluster,
    options::{COPIED_LABELS, OWNER},
};

/// Hawser removes only the tags that it has recorded, so any other would stay for ever.
pub(super) fn change_is_recorded(disk: &DiskId, changes: &TagChanges, cluster: &Cluster) -> Verdict {
    for (key, value) in changes {
        let is_fit = COPIED_LABELS.contains(&key.as_str()) && value.as_deref() != Some(UNFIT_VALUE);
        require!(is_fit, WrongTag, "disk {disk} is sent the tag {key}={value:?}");
        let mut volumes = cluster.volumes_of(disk).peekable();
        let is_recorded = volumes.peek().is_none() || volumes.any(|(_, it)| it.recorded_tags.contains(key));
        require!(is_recorded, Unrecorded, "no volume records the tag {key} of disk {disk}");
    }
    Ok(())
}

pub(super) fn agreement(cloud: &Truth) -> Verdict {
    for (id, disk) in &cloud.disks {
        require!(disk.tags.get(OWNER) == Some(&disk.name), WrongTag, "disk {id} has another owner");
    }
    Ok(())
}
