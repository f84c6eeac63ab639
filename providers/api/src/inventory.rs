//! Everything that an account has, for a comparison with what the cluster names.

use std::time::SystemTime;

use async_trait::async_trait;

use crate::{Call, Disk, DiskId, Error, Properties, Snapshot, SnapshotId};

#[async_trait]
pub trait Inventory: Send + Sync {
    /// Lists the disks and snapshots wherever the account or `premises` would put one. It only reads.
    ///
    /// What bears no mark of Kubernetes is left out, except for a disk that no machine holds.
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock;

    /// What all IDs of one disk or snapshot have in common, where it can have several.
    fn alias(&self, _id: &str) -> Option<String> {
        None
    }
}

/// What the cluster knows of where its disks are, under one account. Any of it may be malformed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Premises<'a> {
    /// As in [`crate::DiskSpec::cluster_id`].
    pub cluster_id: &'a str,
    /// The parameters of each StorageClass and VolumeSnapshotClass, less those under `csi.storage.k8s.io/`.
    pub classes: &'a [Properties],
    pub disks: &'a [DiskId],
    pub snapshots: &'a [SnapshotId],
}

#[derive(Clone, Debug, Default)]
pub struct Stock {
    /// Each may be trimmed as in [`crate::Account::survey`].
    pub disks: Vec<Stocked<Disk>>,
    pub snapshots: Vec<Stocked<Snapshot>>,
    /// A listing that failed. The others still count.
    pub failures: Vec<Error>,
}

/// A listing in which one item that cannot be read does not hide the rest.
pub type Listed<T> = Result<Vec<Result<T, Error>>, Error>;

impl Stock {
    /// Returns the items that were read, and notes every failure.
    pub fn sift<T>(&mut self, listed: Listed<T>) -> Vec<T> {
        let items = listed.unwrap_or_else(|failure| vec![Err(failure)]);
        items
            .into_iter()
            .filter_map(|item| item.map_err(|failure| self.failures.push(failure)).ok())
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stocked<T> {
    pub item: T,
    /// The [`crate::DiskName`] or [`crate::SnapshotName`] that it was made under, by Hawser or the vendor.
    pub made_as: Option<String>,
    /// The claim or VolumeSnapshot that its marks name, as `namespace/name`.
    pub made_for: Option<String>,
    pub created: Option<SystemTime>,
    pub owner: Owner,
}

/// Which cluster a disk or snapshot says that it belongs to. The text names the mark, such as `tag key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    ThisCluster(String),
    /// It wins over a mark of this cluster, since copies can inherit marks.
    AnotherCluster(String),
    /// It has no cluster's mark, or only one that many clusters share, such as a vendor's default.
    Unknown,
}

impl Owner {
    /// Copies inherit marks, so this cluster's counts only on what its driver made. Another cluster's always counts.
    #[must_use]
    pub fn ours_only_if(self, is_original: bool) -> Self {
        match self {
            Self::ThisCluster(_) if !is_original => Self::Unknown,
            owner => owner,
        }
    }
}
