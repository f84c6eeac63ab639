//! What happens to nodes and their machines.

use hawser_provider::Power;

use super::{NODES, Workload, ZONES, console};
use crate::{cluster::Attachment, world::State};

impl Workload {
    pub(super) fn launch_node(&mut self, name: &str, zone: &'static str, state: &mut State) {
        let machine = state.cloud.launch(name, zone);
        self.kubernetes.register(name, zone, machine, state);
    }

    pub(super) fn add_node(&mut self, state: &mut State) -> Option<String> {
        let name =
            state.dice.pick(NODES.into_iter().filter(|name| !self.kubernetes.nodes.contains_key(*name)))?;
        let is_taken =
            state.cloud.flavour.address_of(name).is_some_and(|id| state.checker.outsiders.contains(&id));
        // Its pods have to go first, since they would be in the wrong zone.
        if is_taken || state.cluster.attachments_on(name).next().is_some() {
            return None;
        }
        let zone = state.dice.one_of(ZONES);
        self.launch_node(name, zone, state);
        Some(format!("adds node {name} in {zone}"))
    }

    /// Or brings it back.
    pub(super) fn cut_off_node(&mut self, state: &mut State) -> Option<String> {
        let (name, node) = state.dice.pick(&mut self.kubernetes.nodes)?;
        state.cloud.truth().power(&node.machine).filter(|power| *power == Power::Running)?;
        node.ready = !node.ready;
        if node.ready {
            return Some(format!("brings node {name} back"));
        }
        self.kubernetes.pods.retain(|_, node| node != name);
        Some(format!("cuts node {name} off"))
    }

    pub(super) fn remove_node(&mut self, state: &mut State) -> Option<String> {
        let name = state.dice.pick(self.kubernetes.nodes.keys().skip(1))?.clone();
        self.retire(&name, state)?;
        self.kubernetes.pods.retain(|_, node| *node != name);
        Some(format!("removes node {name}"))
    }

    /// Its pods and attachments stay.
    pub(super) fn replace_node(&mut self, state: &mut State) -> Option<String> {
        let name = state.dice.pick(self.kubernetes.nodes.keys())?.clone();
        let zone = self.retire(&name, state)?;
        self.launch_node(&name, zone, state);
        Some(format!("gives node {name} the new machine {}", self.kubernetes.nodes[&name].machine))
    }

    /// A machine outside the cluster gets the address of a node that goes, and the disks that it had.
    ///
    /// Only a read tells the two machines apart, and no request can name the one that it means. So this needs
    /// reads that are fresh, and no change under way.
    pub(super) fn give_address_away(&mut self, state: &mut State) -> Option<String> {
        let State { cluster, cloud, weather, dice, .. } = state;
        if !cloud.flavour.reuses_addresses() || !weather.staleness.is_zero() || cloud.expects_a_change() {
            return None;
        }
        let on = |name: &String| Vec::from_iter(cluster.attachments.values().filter(|one| one.node == *name));
        let at_rest = self.kubernetes.nodes.iter().filter(|(name, node)| {
            let is_done = |one: &&Attachment| one.is_live() && one.is_in_place(&node.machine, cloud.truth());
            !on(name).is_empty() && on(name).iter().all(is_done)
        });
        let name = dice.pick(at_rest).filter(|_| self.kubernetes.nodes.len() > 1)?.0.clone();
        let disks: Vec<_> = on(&name).into_iter().filter_map(|one| one.disk.clone()).collect();
        let zone = self.retire(&name, state)?;
        let heir = state.cloud.launch(&name, zone);
        disks.iter().for_each(|disk| console::attach(disk, &heir, state));
        state.checker.outsiders.insert(heir);
        Some(format!("removes node {name}, and gives its address and disks to an outside machine"))
    }

    /// Returns its zone.
    pub(super) fn retire(&mut self, name: &str, state: &mut State) -> Option<&'static str> {
        let node = self.kubernetes.unregister(name, state)?;
        let attachments = state.cluster.attachments_on(name);
        state.checker.disturbed.extend(attachments.map(|one| one.uid.clone()));
        if state.cloud.flavour.reuses_addresses() || state.dice.chance(0.5) {
            state.cloud.terminate(&node.machine);
        } else {
            self.abandoned.push(node.machine);
        }
        Some(node.zone)
    }
}
