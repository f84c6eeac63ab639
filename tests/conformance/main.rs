//! One set of cases that every provider passes against its simulator, over HTTP on loopback.
//!
//! The shipped controller runs on the model API server and the real clock. A provider joins with an
//! [`adapter::Adapter`] and the [`cases::Cases`] for its abilities. What is peculiar to a cloud is tested beside its adapter.
//!
//! A case that fails prints its trace. `CASE=throttl` runs only the cases whose names contain that. A
//! provider with no such case then fails, so choose one too, as with the filter `aws::conforms`.

#![cfg(test)]

mod adapter;
mod aws;
mod azure;
mod azure_files;
mod cases;
mod cinder;
mod gce;
mod input;
mod rbd;
mod together;
mod vsphere;
#[allow(dead_code, unused_imports, reason = "the simulation uses other parts of it")]
#[path = "../world/mod.rs"]
mod world;
