//! The CSI node plugin: it finds or maps a volume's disk, formats it if it is blank, mounts it and grows it. Or it
//! mounts a file share.
//!
//! `grpc` takes kubelet's calls and `jobs` gives each volume one turn at a time. Everything below that is plain
//! blocking code: `volumes` has the steps of each call for disks and `shares` for shares, `filesystem` what is on a
//! disk, and `host` the kernel.

mod fault;
mod filesystem;
mod grpc;
mod host;
mod jobs;
mod own_node;
mod plugin;
mod published;
mod settings;
mod shares;
mod volumes;
pub mod wire;

pub use plugin::{Plugin, Readiness, StartError};
pub use settings::Settings;
