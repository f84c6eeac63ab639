//! Hawser's provider for GCE Persistent Disk and Hyperdisk, under the vendor's driver name
//! `pd.csi.storage.gke.io`.
//!
//! Only `compute`, `credentials` and `metadata` do I/O. The rest is plain functions: `plan` turns a class
//! into the disk, snapshot or change to ask for, and `ids`, `snapshot_ids`, `labels` and `machine_type` hold
//! Compute Engine's rules.

mod compute;
mod config;
mod credentials;
#[cfg(test)]
mod fixtures;
mod ids;
mod in_tree;
mod labels;
mod machine_type;
mod marks;
mod metadata;
mod node;
mod plan;
mod provider;
mod snapshot_ids;

pub use config::{Config, ConfigError, Options};
pub use labels::parse_labels;
pub use node::PersistentDiskNode;
pub use provider::PersistentDisk;
