//! What is due for a node that is not ready, or that was.

use std::{collections::BTreeSet, sync::Arc};

use hawser_provider::{DiskId, MachineId};

use crate::{
    Settings,
    cache::View,
    jobs::attachment,
    objects::{Key, Node, Object, SecretRef, VolumeAttachment},
    problem::Problem,
    queue::{Goal, Work},
    records::{self, FailedOver},
    report::Activity,
};

#[derive(Debug)]
pub(crate) struct Step {
    pub(super) node: Arc<Node>,
    pub(super) action: Action,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Ask the cloud whether these are dead: the node's machine, and any earlier one that has its disks.
    Examine {
        machines: BTreeSet<MachineId>,
        disks: Vec<DiskId>,
        secret: Option<SecretRef>,
    },
    /// There is no machine to ask about, but its clients can be shut out.
    Fence,
    Evacuate,
    Lift,
}

/// It lifts Hawser's taints whatever the settings, since they may have changed.
pub(super) fn decide(view: View<'_>, key: &Key, settings: &Settings) -> Option<Work<Step>> {
    let node = view.nodes.get(key)?;
    let next = match records::decode::<FailedOver>(&node.metadata, records::FAILOVER) {
        Ok(Some(record)) if record.driver != view.driver.name => return None,
        Ok(Some(_)) if !node.is_down() => Ok(Action::Lift),
        // With the record and no taint, an operator has overruled us.
        Ok(Some(_)) => is_being_evacuated(view, node).then_some(Ok(Action::Evacuate))?,
        Ok(None) if node.is_down() && !node.is_out_of_service() => suspicion(view, node, settings)?,
        Ok(None) => return None,
        Err(problem) => Err(problem),
    };
    let goal = Goal::new(&node.metadata.uid, (node.is_down(), node.is_out_of_service()));
    let next = node.check_readable().and(next).map(|action| Step { node: Arc::clone(node), action });
    Some(Work { activity: Activity::Failover, subject: node.subject(), goal, next })
}

fn is_being_evacuated(view: View<'_>, node: &Node) -> bool {
    node.is_down() && node.has_our_taint() && view.every_attachment_on(node.name()).next().is_some()
}

fn suspicion(view: View<'_>, node: &Node, settings: &Settings) -> Option<Result<Action, Problem>> {
    let attached = Vec::from_iter(view.attachments_on(node.name()).filter(|one| one.status.attached));
    if attached.is_empty() {
        None
    } else if view.provider.has_gate() {
        settings.fence_after.map(|_| Ok(Action::Fence))
    } else {
        settings.failover.then(|| examination(view, &attached))
    }
}

fn examination(view: View<'_>, attached: &[&Arc<VolumeAttachment>]) -> Result<Action, Problem> {
    let rules = view.provider.attach_rules().ok_or_else(crate::problem::attaches_nothing)?;
    let (mut machines, mut disks, mut secret) = (BTreeSet::new(), Vec::new(), None);
    for one in attached {
        let wanted = attachment::decide::wanted(view, rules, one)?;
        machines.extend(wanted.recorded.map(|target| target.machine));
        machines.insert(wanted.machine);
        disks.push(wanted.disk);
        secret = wanted.pv.publish_secret();
    }
    Ok(Action::Examine { machines, disks, secret })
}
