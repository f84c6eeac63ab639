//! Simulated clouds over HTTP.
//!
//! Each cloud is a module that follows its vendor's documentation. The other modules are what they share.
//! Nothing runs in the background: state catches up with [`tokio::time::Instant`] whenever it is touched,
//! so a simulator works under a paused clock and replays from its seed. Only [`guest`] adds a task, which
//! touches the state so that disks appear on time.
//! The timestamps of [`openstack`] and [`vcenter`], and the expiry of a [`gce`] token, follow the real clock.

mod admin;
mod agenda;
pub mod arm;
pub mod bucket;
pub mod calls;
pub mod ceph;
pub mod ec2;
pub mod faults;
pub mod gce;
pub mod guest;
pub mod history;
pub mod openstack;
mod program;
pub mod server;
pub mod simulator;
pub mod storage_accounts;
pub mod vcenter;
