//! Hawser's provider for vSphere CNS, under the vendor's driver name `csi.vsphere.vmware.com`.
//!
//! `vcenter` speaks to one vCenter, and `account` makes a provider's calls out of that, over all of them.
//! The rest is plain functions.

mod account;
mod config;
mod ids;
mod in_tree;
mod node;
mod plan;
mod provider;
mod records;
mod vcenter;

pub use config::Config;
pub use hawser_provider_common::ConfigError;
pub use node::VsphereNode;
pub use provider::Vsphere;
pub use records::{Migration, VendorRecords};
