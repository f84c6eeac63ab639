//! Hawser's provider for Azure Files, under the vendor's driver name `file.csi.azure.com`.
//!
//! Only `storage` does I/O, all of it with Resource Manager. `plan` turns a class into the share and the storage
//! account to ask for, `handle` reads the vendor's handles, and `node` says how a share is mounted.

mod concerns;
#[cfg(test)]
mod fixtures;
mod handle;
mod in_tree;
mod key;
mod node;
mod plan;
mod provider;
mod storage;

pub use node::{AzureFilesNode, PUBLIC_SUFFIX};
pub use provider::AzureFiles;
