//! The provider against servers on loopback: scripted replies from wiremock, and moto.

#![cfg(test)]

mod attach;
mod copies;
mod create;
mod failures;
mod modify;
mod moto;
mod reads;
mod resize;
mod snapshots;
mod support;
mod tagging;
mod xml;
