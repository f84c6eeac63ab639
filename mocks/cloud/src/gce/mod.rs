//! A stateful Compute Engine v1 for disks, snapshots, images, instances and their operations.
//!
//! [`Gce::handle`] answers a request in-process and [`Gce::serve`] does so over loopback. The other methods
//! change the world behind the API's back, or show its true state. They name a disk or an instance by its
//! path, such as `projects/p/zones/z/disks/d`, which is also its volume handle or node ID.

mod admin;
mod attach;
mod config;
mod controls;
mod disk_types;
mod disks;
mod error;
mod filter;
mod front;
mod guest;
mod labels;
mod machine_types;
mod model;
mod operations;
mod paging;
mod program;
mod reads;
mod render;
mod request;
mod routes;
mod snapshots;
mod sources;
#[cfg(test)]
mod tests;
mod views;
mod world;

pub use self::config::{Config, Delays, Rates};
pub use self::controls::{HeldOperation, NewDisk, NewInstance};
pub use self::error::Error;
use self::front::Front;
pub use self::model::{
    AccessMode, Attachment, Disk, DiskStatus, Instance, InstanceStatus, Labels, Mode, Operation,
    OperationStatus, Scope, Shape, Snapshot, SnapshotStatus, Source, SourceKind,
};
pub use self::program::Program;
pub use crate::bucket::Rate;
pub use crate::calls::{Call, Outcome};
pub use crate::faults::{Effect, Fault, FaultHandle};
pub use crate::history::{StaleMode, Staleness};
pub use crate::server::{ConnectionDropped, Server};
pub use crate::simulator::Paging;
use crate::simulator::Simulator;

/// One project. Clones share it.
pub type Gce = Simulator<Front>;
