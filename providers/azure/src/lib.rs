//! Hawser's provider for Azure Disk, under the vendor's driver name `disk.csi.azure.com`.
//!
//! Only `arm` and `manager` use the network. `config` reads `azure.json` and follows its credentials. The rest is plain
//! functions: `plan` turns a class into the disk, snapshot or update to ask for, and `ids`, `placement` and `slots`
//! hold Azure's rules.

mod arm;
mod config;
#[cfg(test)]
mod fixtures;
mod ids;
mod in_tree;
mod manager;
mod node;
mod placement;
mod plan;
mod provider;
mod slots;

pub use config::{Config, ConfigError};
pub use node::AzureDiskNode;
pub use provider::AzureDisk;

/// What the provider for Azure Files has in common with this one.
pub mod shared {
    pub use crate::{
        config::Home,
        ids::{is_group, is_name, is_subscription, region},
        manager::{Answer, Request, Wire, mentions, together},
        plan::{
            parameters::{attribute, check_keys, choice, count, overlaid, read},
            tags::{CLUSTER_ID, CREATED_BY, Difference, expand, listed, merged},
        },
    };
}
