//! Hawser's provider for Amazon EBS, under the vendor's driver name `ebs.csi.aws.com`.
//!
//! Only `environment`, `transport` and `ec2` do I/O. The rest is plain functions: `plan` turns a class into the
//! volume, change or snapshot to ask for, and `ids`, `placement`, `devices`, `slots` and `volume_type` hold EC2's rules.

mod devices;
mod ec2;
mod environment;
#[cfg(test)]
mod fixtures;
mod ids;
mod in_tree;
mod node;
mod options;
mod ownership;
mod placement;
mod plan;
mod provider;
mod slots;
mod tags;
mod template;
mod transport;
mod volume_type;

pub use node::EbsNode;
pub use options::{ConfigError, Options, parse_tags};
pub use provider::Ebs;
