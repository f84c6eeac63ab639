//! Nodes as one driver sees them.

use std::collections::BTreeMap;

use hawser_provider::{Error, MachineId, Member, NodeIdentity, Provider, Segment};

use super::table::Index;
use crate::{
    objects::{CsiNode, Key, Node, Object, Text},
    problem::attaches_nothing,
};

/// A Node joined with its CSINode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    /// `None` until the driver's node plugin registers.
    pub(crate) node_id: Option<String>,
    pub(crate) machine: Result<MachineId, Error>,
    /// The node's values for the plugin's topology keys. `None` while any is missing.
    pub(crate) segment: Option<Segment>,
}

impl Host {
    pub(crate) fn of(provider: &dyn Provider, node: &Node, csi_node: Option<&CsiNode>) -> Self {
        let registration = csi_node.and_then(|csi_node| csi_node.registration(provider.driver().name));
        let node_id = registration.map(|registration| registration.node_id.as_str());
        let labels = node.metadata.labels.to_map();
        let identity =
            NodeIdentity { node_id, provider_id: node.spec.provider_id.as_deref(), labels: Some(&labels) };
        let label = |key: &String| Some((key.clone(), labels.get(key)?.clone()));
        Self {
            node_id: node_id.map(str::to_owned),
            machine: match provider.attach_rules() {
                Some(rules) => {
                    match node.check_readable().and(csi_node.map_or(Ok(()), CsiNode::check_readable)) {
                        Ok(()) => rules.machine_id(identity),
                        Err(problem) => Err(Error::invalid(problem.to_string())),
                    }
                }
                None => Err(attaches_nothing()),
            },
            segment: registration
                .and_then(|registration| registration.topology_keys.iter().map(label).collect())
                .filter(|segment: &Segment| !segment.is_empty()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Hosts {
    by_name: BTreeMap<Text, Host>,
    by_machine: Index<MachineId>,
    by_segment: Index<Segment>,
}

impl Hosts {
    pub(crate) fn get(&self, node: &str) -> Option<&Host> {
        self.by_name.get(node)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(Text::as_str)
    }

    pub(crate) fn nodes_on(&self, machine: &MachineId) -> impl Iterator<Item = &str> {
        self.by_machine.get(machine).map(|key| key.name.as_str())
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = Member> {
        self.by_name.values().filter(|host| host.node_id.is_some()).filter_map(|host| {
            Some(Member {
                machine: host.machine.clone().ok()?,
                place: host.segment.clone().unwrap_or_default(),
            })
        })
    }

    /// Every place that has a node.
    pub(crate) fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.by_segment.values()
    }

    /// Returns whether that changed anything.
    pub(super) fn set(&mut self, node: &Key, host: Option<Host>) -> bool {
        if self.by_name.get(&node.name) == host.as_ref() {
            return false;
        }
        if let Some(old) = self.by_name.remove(&node.name) {
            self.index(node, &old, false);
        }
        if let Some(new) = host {
            self.index(node, &new, true);
            self.by_name.insert(node.name.clone(), new);
        }
        true
    }

    fn index(&mut self, node: &Key, host: &Host, listed: bool) {
        if let Ok(machine) = &host.machine {
            self.by_machine.set(machine.clone(), node, listed);
        }
        if let Some(segment) = &host.segment {
            self.by_segment.set(segment.clone(), node, listed);
        }
    }
}
