//! The provider's requests, and its reading of replies, against canned answers on loopback.

#![cfg(test)]

mod attaching;
mod changing;
mod inventory;
mod reading;
mod rig;
mod starting;
