//! A stateful OpenStack for one project: Keystone v3, Cinder v3, and Nova as far as volumes need it.
//!
//! The services are under `/identity`, `/volume` and `/compute` of one server. As in a real cloud, Cinder and
//! Nova each keep a record of an attachment, and the two can be made to disagree.

mod config;
mod controls;
mod error;
mod front;
mod keystone;
mod metadata;
mod model;
mod nova;
mod paging;
mod program;
mod request;
mod snapshots;
mod volumes;
mod world;

pub use self::config::{
    ADMIN, CREDENTIAL_ID, CREDENTIAL_SECRET, Config, MULTIATTACH_TYPE, PASSWORD, PROJECT, PROJECT_ID, USER,
    cloud_conf,
};
pub use self::error::Error;
use self::front::Front;
pub use self::model::{Attachment, Mapping, Mishap, Power, Server, Snapshot, Volume};
pub use self::program::Program;
use crate::simulator::Simulator;

/// One project in one region. Clones share it.
pub type OpenStack = Simulator<Front>;
