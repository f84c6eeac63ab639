//! What must hold of the out-of-service taint, and of detaches that Kubernetes forces.

use hawser_mock_apiserver::{Change as Write, Kind};
use hawser_provider::{DiskId, MachineId};

use super::{Checker, Rule, Verdict, Violation, require};
use crate::cluster::{Cluster, Taints, text};

impl Checker {
    pub(super) fn taints(&self, write: &Write, cluster: &Cluster) -> Verdict {
        let (Kind::Node, Some(before), Some(after)) = (write.kind, &write.before, &write.after) else {
            return Ok(());
        };
        if self.operators_writes.contains(&text(&after["metadata"]["resourceVersion"])) {
            return Ok(());
        }
        let (node, old, new) = (&*write.key, Taints::of(before), Taints::of(after));
        require!(old.others == new.others, WrongFailover, "someone else's taint on {node} is changed");
        match (old.has_hawsers(), new.has_hawsers()) {
            (false, true) => {
                require!(self.has_died.contains(node), WrongFailover, "a live node, {node}, is tainted");
                require!(!old.has_operators(), WrongFailover, "{node} is already an operator's to see to");
                require!(new.recorded, Unrecorded, "nothing says who lifts the taint of {node}");
                let is_in_hand = |(name, taints): &(&String, &Taints)| {
                    taints.has_hawsers() && cluster.attachments_on(name).any(|one| one.recorded.is_some())
                };
                let in_hand = cluster.nodes.iter().filter(is_in_hand).count();
                let most = self.options.failover.unwrap_or(0);
                require!(in_hand < most, WrongFailover, "over the cap: {node} joins {in_hand} of {most}");
            }
            (true, false) => {
                let is_ready = after["status"]["conditions"][0]["status"] == "True";
                let is_done = is_ready && !cluster.attachments_on(node).any(|one| one.deleting);
                require!(is_done, WrongFailover, "the taint of {node} is lifted early");
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn forced_detach(&self, disk: &DiskId, machine: &MachineId) -> Verdict {
        let is_writing = self.forced.iter().any(|(node, mounted)| {
            mounted == disk && self.machines.get(node).is_some_and(|its| its == machine)
        });
        require!(
            !(self.options.holds_detaches && is_writing),
            WrongDetach,
            "a forced detach is not held, and {machine} has disk {disk} mounted"
        );
        Ok(())
    }

    /// Its machine has lost its memory, or is no longer the node's.
    pub(crate) fn forget_mounts(&mut self, node: &str) {
        self.forced.retain(|(name, _)| name != node);
    }
}
