//! The providers against servers that others wrote. Run them with `make test-backends`.

#![cfg(test)]

mod cinder;
mod rbd;
mod vsphere;
