//! The real `hawser node`, called over gRPC as kubelet calls it, on loop devices from the simulated clouds.
//!
//! These tests need root, so only `make e2e` runs them. Each has mount and PID namespaces of its own.
#![cfg(test)]

mod blank;
mod block;
mod devices;
mod growth;
mod guests;
mod jobs;
mod locators;
mod mapped;
mod mounts;
mod registration;
mod shares;
mod stats;
mod support;
mod teardown;
