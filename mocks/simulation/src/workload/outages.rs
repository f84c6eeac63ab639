//! Machines that stop under their nodes, and what operators do about them.

use hawser_mock_apiserver::Kind;
use hawser_provider::Power;
use serde_json::{Value, json};

use super::{Workload, watch_lag};
use crate::{cluster::OUT_OF_SERVICE, world::State};

impl Workload {
    pub(super) fn power_off(&mut self, state: &mut State) -> Option<String> {
        let name = self.busy_node(state)?;
        self.halt(&name, Some(Power::Off), state)?;
        Some(format!("powers node {name} off"))
    }

    pub(super) fn power_off_zone(&mut self, state: &mut State) -> Option<String> {
        let zone = self.kubernetes.nodes[&self.busy_node(state)?].zone;
        let there = self.kubernetes.nodes.iter().filter(|(_, node)| node.zone == zone);
        for name in Vec::from_iter(there.map(|(name, _)| name.clone())) {
            self.halt(&name, Some(Power::Off), state);
        }
        Some(format!("powers every node in {zone} off"))
    }

    pub(super) fn end_machine(&mut self, state: &mut State) -> Option<String> {
        let name = self.busy_node(state)?;
        self.halt(&name, None, state)?;
        Some(format!("ends the machine of node {name}"))
    }

    pub(super) fn hibernate(&mut self, state: &mut State) -> Option<String> {
        let (name, power) = (self.busy_node(state)?, state.dice.one_of([Power::Asleep, Power::Uncertain]));
        self.power_of(&name, state).filter(|now| *now == Power::Running)?;
        self.halt(&name, Some(power), state)?;
        Some(format!("leaves node {name} {power}"))
    }

    pub(super) fn isolate(&mut self, state: &mut State) -> Option<String> {
        let name = self.busy_node(state)?;
        self.power_of(&name, state).filter(|now| *now == Power::Running)?;
        self.halt(&name, Some(Power::Running), state)?;
        Some(format!("cuts node {name} off, and it runs on"))
    }

    /// Its kubelet may not come up with it.
    pub(super) fn power_on(&mut self, state: &mut State) -> Option<String> {
        let down = self.kubernetes.nodes.iter().filter(|(_, node)| !node.ready);
        let name = state.dice.pick(down)?.0.clone();
        let is_ready = state.dice.chance(0.8);
        self.start(&name, is_ready, state)?;
        Some(format!("has node {name} running{}", if is_ready { " and ready" } else { "" }))
    }

    /// Or takes it off. It replaces Hawser's, or has another effect and stands beside it.
    pub(super) fn taint_by_hand(&mut self, state: &mut State) -> Option<String> {
        let State { cluster, dice, .. } = state;
        let is_of_note = |name: &&String| cluster.nodes[*name].has_operators() || !self.is_ready(name);
        let name = dice.pick(cluster.nodes.keys().filter(is_of_note))?.clone();
        let now = &cluster.nodes[&name];
        if now.has_operators() {
            self.untaint(&name, state);
            return Some(format!("takes their own taint off node {name}"));
        }
        let (effect, kept) = if now.has_hawsers() && dice.chance(0.5) {
            ("NoSchedule", &now.hawsers[..])
        } else {
            ("NoExecute", &[][..])
        };
        let own = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": effect});
        let taints = [&now.others[..], kept, &[own][..]].concat();
        self.set_taints(&name, taints, state);
        Some(format!("taints node {name} out of service, with {effect}"))
    }

    pub(super) fn overrule(&mut self, state: &mut State) -> Option<String> {
        let (name, now) = state.dice.pick(state.cluster.nodes.iter().filter(|(_, it)| it.has_hawsers()))?;
        let (name, others) = (name.clone(), now.others.clone());
        self.set_taints(&name, others, state);
        Some(format!("takes Hawser's taint off node {name}"))
    }

    pub(super) fn delay_node_watch(&mut self, State { dice, .. }: &mut State) -> Option<String> {
        let (kind, lag) = (dice.one_of([Kind::Node, Kind::Node, Kind::Attachment]), watch_lag(dice));
        self.kubernetes.api.set_watch_lag_of(kind, lag);
        Some(format!("delays the watch of each {kind:?} by {lag:?}"))
    }

    /// Those that are off or gone stay so for now, since their volumes have to move without them.
    pub(super) fn wake_machines(&mut self, state: &mut State) {
        for name in Vec::from_iter(self.kubernetes.nodes.keys().cloned()) {
            if self.power_of(&name, state).is_some_and(|power| power != Power::Off) {
                self.start(&name, true, state);
            }
        }
    }

    pub(crate) fn revive_machines(&mut self, state: &mut State) {
        for name in Vec::from_iter(self.kubernetes.nodes.keys().cloned()) {
            if self.start(&name, true, state).is_some() {
                self.untaint(&name, state);
            } else if let Some(zone) = self.retire(&name, state) {
                self.launch_node(&name, zone, state);
            }
        }
    }

    /// A node lists a volume that a pod only waits for, so a held detach lasts while a pod has come back for it.
    pub(crate) fn vouch_for_unmounted_volumes(&self, State { cluster, checker, .. }: &State) {
        let held = cluster.attachments.iter().filter(|(_, one)| one.forced);
        for (name, one) in held.filter(|(_, one)| self.kubernetes.pods.get(&one.volume) == Some(&one.node)) {
            if checker.forced.iter().all(|(_, disk)| one.disk.as_ref() != Some(disk)) {
                let patch = json!({"metadata": {"annotations": {"hawser.dev/unmapped": "true"}}});
                _ = self.kubernetes.api.patch(Kind::Attachment, name, patch);
            }
        }
    }

    fn busy_node(&self, State { cluster, dice, .. }: &mut State) -> Option<String> {
        let attached = cluster.attachments.values().filter(|one| one.attached).map(|one| &one.node);
        dice.pick(attached.filter(|node| self.kubernetes.nodes.contains_key(*node))).cloned()
    }

    fn is_ready(&self, name: &str) -> bool {
        self.kubernetes.nodes.get(name).is_some_and(|node| node.ready)
    }

    fn power_of(&self, name: &str, state: &State) -> Option<Power> {
        state.cloud.truth().power(&self.kubernetes.nodes.get(name)?.machine)
    }

    /// With no `power`, the machine is gone.
    fn halt(&mut self, name: &str, power: Option<Power>, state: &mut State) -> Option<()> {
        self.power_of(name, state)?;
        let State { cluster, cloud, checker, dice, .. } = state;
        let node = self.kubernetes.nodes.get_mut(name)?;
        node.ready = false;
        match power {
            Some(power) => cloud.set_power(&node.machine, power),
            None => {
                checker.disturbed.extend(cluster.attachments_on(name).map(|one| one.uid.clone()));
                cloud.terminate(&node.machine);
            }
        }
        if power.is_none_or(|power| power == Power::Off) {
            node.mounted.clear();
            checker.forget_mounts(name);
            checker.mounted_by_hand.retain(|(_, machine)| *machine != node.machine);
            checker.has_died.insert(name.into());
        }
        // A Deployment's pods are replaced, and a StatefulSet's stay.
        self.kubernetes.pods.retain(|_, node| node != name || dice.chance(0.5));
        Some(())
    }

    fn start(&mut self, name: &str, is_ready: bool, state: &mut State) -> Option<()> {
        let was = self.power_of(name, state)?;
        let node = self.kubernetes.nodes.get_mut(name)?;
        if was != Power::Running {
            state.cloud.set_power(&node.machine, Power::Running);
        }
        node.ready = is_ready;
        Some(())
    }

    fn untaint(&self, name: &str, state: &mut State) {
        let Some(now) = state.cluster.nodes.get(name).filter(|now| now.has_operators()) else { return };
        let others = now.others.iter().filter(|taint| taint["key"] != OUT_OF_SERVICE);
        let taints = others.chain(&now.hawsers).cloned().collect();
        self.set_taints(name, taints, state);
    }

    fn set_taints(&self, name: &str, taints: Vec<Value>, state: &mut State) {
        let written = self.kubernetes.api.patch(Kind::Node, name, json!({"spec": {"taints": taints}}));
        let version = written.ok().map(|node| crate::cluster::text(&node["metadata"]["resourceVersion"]));
        state.checker.operators_writes.extend(version);
    }
}
