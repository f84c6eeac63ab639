//! The provider against canned replies on loopback.

#![cfg(test)]

mod attach;
mod copies;
mod disks;
mod failures;
mod modify;
mod reads;
mod snapshots;
mod support;
mod tags;
mod tokens;
