//! Tags that follow a claim's labels.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::{Call, DiskId, Error, Reply};

/// By key. `None` is a tag that the disk is not to have.
pub type TagChanges = BTreeMap<String, Option<String>>;

pub trait TagRules: Send + Sync {
    /// The key of the tag that stands for a label. One that the cloud keeps for itself, or by which Hawser or the
    /// vendor finds, owns or describes a disk, is `Invalid`. Keys that the cloud takes for one are spelled alike.
    fn tag_key(&self, label: &str) -> Result<String, Error>;

    /// A value is written as it is, or not at all. It is a label's, so up to 63 letters, digits, `-`, `_` and `.`, or
    /// empty.
    fn check_tag_value(&self, value: &str) -> Result<(), Error>;
}

#[async_trait]
pub trait Tagger: Send + Sync {
    /// Reads the disk's tags, and sends whatever differs. It leaves every other tag as it is, and sends nothing if
    /// the disk would have too many.
    ///
    /// [`Reply::AlreadySo`] is the controller's proof, as for [`crate::Modifier::modify`].
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error>;
}
