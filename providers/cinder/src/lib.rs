//! Hawser's provider for OpenStack Cinder.
//!
//! Cinder owns the volumes, Nova attaches them, and each keeps its own record of an attachment. `api` speaks to
//! them and to Keystone, and `account` holds the two records against each other.

mod account;
mod api;
mod config;
#[cfg(test)]
mod fixtures;
mod ids;
mod in_tree;
mod node;
mod plan;
mod provider;

pub use config::Config;
pub use hawser_provider_common::ConfigError;
pub use node::CinderNode;
pub use provider::{Cinder, Options};
