//! The real `hawser` on a real control plane: what only Kubernetes itself can prove.
//!
//! The scheduler picks the nodes and the attach/detach controller makes the VolumeAttachments. Most tests
//! start a control plane of their own. Run them with `make test`, which builds the programs first.

#![cfg(test)]

mod attach;
mod copies;
mod demo;
mod in_tree;
mod leases;
mod life_cycle;
mod observability;
mod operator;
mod provision;
mod reclaim;
mod refusals;
mod resize;
mod secrets;
mod start_up;
mod support;
mod trash;
mod upgrade;
mod vendors;
