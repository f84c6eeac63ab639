//! A stateful Azure Resource Manager for managed disks, their snapshots and the VMs that they attach to.
//!
//! [`Arm::handle`] answers a request in-process and [`Arm::serve`] does so over loopback. The other methods
//! change the world behind the API's back, or show its true state.

mod admin;
pub(crate) mod auth;
pub(crate) mod checks;
mod config;
mod controls;
mod data_disks;
mod disks;
pub(crate) mod error;
mod front;
pub(crate) mod gateway;
mod guest;
mod model;
mod operations;
mod origins;
pub(crate) mod paging;
pub(crate) mod program;
mod rations;
mod render;
pub(crate) mod request;
pub(crate) mod route;
mod routes;
mod sizes;
mod skus;
mod snapshots;
mod tags;
#[cfg(test)]
mod tests;
pub(crate) mod throttle;
mod views;
mod vms;
pub(crate) mod world;

pub use self::config::{Config, Delays, Overlap, Rates};
pub use self::controls::{NewDisk, NewVm};
pub use self::error::Error;
use self::front::Front;
pub use self::model::{
    Background, Caching, Content, DataDisk, DataDiskState, Disk, Power, Provisioning, Shape, Snapshot, Tags,
    Vm, VmKind,
};
pub use self::program::Program;
pub use crate::bucket::Rate;
pub use crate::calls::{Call, Outcome};
pub use crate::faults::{Effect, Fault, FaultHandle};
pub use crate::history::{StaleMode, Staleness};
pub use crate::server::{ConnectionDropped, Server};
pub use crate::simulator::Paging;
use crate::simulator::Simulator;

/// One subscription in one region, and its tenant's token endpoint. Clones share it.
pub type Arm = Simulator<Front>;
