//! What is known of a provider before it is configured, which is all that a command without cloud credentials has.

use crate::{Driver, InTree, RetiredPlugin, Volume};

#[derive(Clone)]
pub struct Outline {
    /// It has topology only if it has under every configuration.
    pub driver: Driver,
    /// Whether the provider has [`crate::AttachRules`].
    pub attaches: bool,
    pub has_gate: bool,
    pub in_tree: Option<&'static dyn InTree>,
    pub retired_plugin: Option<RetiredPlugin>,
    /// What a vendor's volume says against a takeover. See also [`crate::Account::concerns`].
    pub concerns: fn(&Volume) -> Vec<Concern>,
}

impl Outline {
    pub fn of_disks(driver: Driver, in_tree: &'static dyn InTree) -> Self {
        Self {
            driver,
            attaches: true,
            has_gate: false,
            in_tree: Some(in_tree),
            retired_plugin: None,
            concerns: |_| Vec::new(),
        }
    }
}

/// What an operator should know of a volume before Hawser takes it over. The text says why, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Concern {
    /// Hawser's controller cannot serve it.
    Blocker(String),
    /// The pods that use it have to leave their node first.
    Drain(String),
    Warning(String),
}
