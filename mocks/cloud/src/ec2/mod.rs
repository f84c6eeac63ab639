//! A stateful EC2 for EBS volumes and snapshots: the Query protocol in, XML out.
//!
//! [`Ec2::handle`] answers a request in-process and [`Ec2::serve`] does so over loopback. The other methods
//! change the world behind the API's back, or show its true state.

mod actions;
mod admin;
mod config;
mod controls;
mod error;
mod filter;
mod front;
mod guest;
mod instance_types;
mod model;
mod paging;
mod params;
mod program;
mod snapshots;
#[cfg(test)]
mod tests;
mod views;
mod volume_types;
mod world;
mod xml;

pub use self::config::{Config, Delays, Rates};
pub use self::controls::{NewInstance, NewVolume, Power};
pub use self::error::Error;
use self::front::Front;
pub use self::model::{
    Attachment, AttachmentState, Instance, InstanceState, Lock, LockState, Modification, ModificationState,
    Shape, Snapshot, SnapshotState, StopReason, Tags, Volume, VolumeState,
};
pub use self::program::Program;
pub use crate::bucket::Rate;
pub use crate::calls::{Call, Outcome};
pub use crate::faults::{Effect, Fault, FaultHandle};
pub use crate::history::{StaleMode, Staleness};
pub use crate::server::{ConnectionDropped, Server};
pub use crate::simulator::Paging;
use crate::simulator::Simulator;

/// One account in one region. Clones share it.
pub type Ec2 = Simulator<Front>;
