//! Ceph RBD, as ceph-csi lays it out: the same handles, journal, snapshots and staging folders.
//!
//! Ceph has no HTTP API, so each request is one run of `rbd`, `rados` or `ceph`, through a [`Runner`].

mod account;
mod ceph;
mod class;
mod clients;
mod config;
mod ids;
mod marks;
mod node;
mod provider;
mod runner;
mod tags;
mod topology;

pub use config::{DEFAULT_CONFIG, DEFAULT_DRIVER, DEFAULT_INSTANCE, Options};
pub use node::RbdNode;
pub use provider::Rbd;
pub use runner::{Invocation, Output, Programs, Runner};
