//! A stateful vCenter: sessions, the property collector, first-class disks, CNS, storage policies and tags.
//!
//! [`VCenter::handle`] answers a request in-process and [`VCenter::serve`] does so over loopback. The other methods
//! change the world behind the API's back, or show its true state. They name a disk by its ID or its path, and a
//! VM by its BIOS UUID.

mod admin;
mod catalogue;
mod cns;
mod collector;
mod controls;
mod front;
mod guest;
mod inventory;
mod methods;
mod model;
mod program;
mod sessions;
mod soap;
mod tagging;
mod tasks;
mod world;

use self::front::Front;
pub use self::model::{Config, Delays, Disk, Power, Snapshot, Vm};
pub use self::program::Program;
pub use self::soap::Error;
pub use crate::calls::{Call, Outcome};
pub use crate::faults::{Effect, Fault, FaultHandle};
pub use crate::server::Server;
pub use crate::simulator::Paging;
use crate::simulator::Simulator;

/// One vCenter. Clones share it.
pub type VCenter = Simulator<Front>;
