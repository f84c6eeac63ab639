//! The providers against servers that others wrote. Run them with `make test-backends`.

#![cfg(test)]

mod cinder;
mod rbd;
mod vsphere;
#[allow(dead_code, unused_imports, reason = "the simulation uses other parts of it")]
#[path = "../world/mod.rs"]
mod world;
