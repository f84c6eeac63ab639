//! Hawser's controller. It watches the cluster, decides, paces the calls to a cloud and reports each outcome.
//!
//! ```text
//! watch -> cache -> decide -> dispatch -> provider
//!                     ^                      |
//!                     +------- report <------+
//! ```
//!
//! It names no cloud. Time, randomness and the API transport come from an [`Environment`], and every
//! collection is ordered, so that a run on a paused single-threaded runtime replays from its seed.

mod cache;
mod controller;
mod dispatch;
mod environment;
pub mod inspect;
mod jobs;
mod kube_api;
mod lanes;
mod lease;
mod names;
mod objects;
mod permissions;
mod problem;
mod quantity;
mod queue;
mod records;
mod report;
mod settings;
mod tasks;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use controller::{Controller, Monitor, StartError};
pub use environment::{Clock, Environment, Random};
pub use jobs::{reclaim::trash::holding_period, tags::check_copied_labels};
pub use report::Reason;
pub use settings::Settings;
