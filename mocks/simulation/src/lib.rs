//! Runs the shipped controller through random work and faults on virtual time, and checks the safety rules after
//! every step. A seed decides everything, so a failure replays exactly.
//!
//! A `world` holds the true state of a model `cloud` and a model API server. Each controller `process` reaches
//! them through the `weather`. `workload` and `kubernetes` do what people and the control plane would, `checker`
//! judges each step, and `scenario` leads a run from storm to calm to an empty cluster, by way of the `goals`.

mod checker;
mod cloud;
mod cluster;
mod dice;
mod goals;
mod kubernetes;
mod options;
mod process;
mod scenario;
#[cfg(test)]
mod tests;
mod trace;
mod vendor;
mod weather;
mod workload;
mod world;

pub use checker::{Rule, Violation};
pub use cloud::Flavour;
pub use scenario::{Report, Tracing, simulate};
