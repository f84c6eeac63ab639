//! Moves the volumes of a dead node, by the taint on which Kubernetes stops waiting for it.

mod cap;
mod decide;
mod fence;
mod pods;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{DiskId, MachineId, Power};
use serde_json::{Value, json};
use tokio::time::Instant;

use self::{
    cap::InDoubt,
    decide::{Action, Step},
};
use super::Context;
use crate::{
    cache::Host,
    dispatch::Cloud,
    kube_api::Part,
    names,
    objects::{CsiNode, Key, Node, NodeUse, Object, SecretRef},
    problem::{Holder, Problem},
    queue::{Job, Work},
    records::{self, FailedOver},
    report::{Reason, Success},
};

/// A wait for detaches that lasts longer becomes a warning.
const STALLED: Duration = Duration::from_secs(300);

pub(super) struct Failover {
    cx: Arc<Context>,
    /// Held from the count of nodes in hand to the taint that adds one.
    admission: tokio::sync::Mutex<InDoubt>,
}

pub(super) struct Memory {
    down_since: Instant,
    waiting_since: Option<Instant>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { down_since: Instant::now(), waiting_since: None }
    }
}

impl Job for Failover {
    const QUEUE: &'static str = "failover";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide::decide(view, key, &self.cx.settings))
    }

    async fn act(&self, step: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        let outcome = self.take(step, memory).await;
        let Err(wait @ (Problem::Evacuating(_) | Problem::FailoverCapped(_))) = outcome else {
            memory.waiting_since = None;
            return outcome;
        };
        let is_stalled = memory.waiting_since.get_or_insert_with(Instant::now).elapsed() >= STALLED;
        Err(if is_stalled { Problem::FailoverStalled(wait.to_string()) } else { wait })
    }
}

impl Failover {
    pub(super) fn new(cx: &Arc<Context>) -> Self {
        Self { cx: Arc::clone(cx), admission: tokio::sync::Mutex::default() }
    }

    async fn take(
        &self,
        Step { node, action }: &Step,
        memory: &mut Memory,
    ) -> Result<Option<Success>, Problem> {
        match action {
            Action::Examine { machines, disks, secret } => {
                // Those that wait their turn must not spend the budget that the detaches need.
                self.require_room(node, &self.seen_tainted())?;
                let cause = self.cause_of_death(node, machines, disks, secret.as_ref()).await?;
                let mut admitted = self.admit(node).await?;
                self.taint(node, &cause).await.map(Some).inspect_err(|problem| admitted.note(node, problem))
            }
            Action::Fence => {
                if self.cx.settings.fence_after.is_none_or(|after| memory.down_since.elapsed() < after) {
                    return Err(Problem::NotYetFenced);
                }
                let mut admitted = self.admit(node).await?;
                let cause = self.fence(node).await?;
                self.taint(node, &cause).await.map(Some).inspect_err(|problem| admitted.note(node, problem))
            }
            Action::Evacuate => {
                self.finish_evictions(node).await?;
                let first = self
                    .cx
                    .look(|view| Some(view.every_attachment_on(node.name()).next()?.name().to_owned()));
                first.map_or(Ok(None), |name| Err(Problem::Evacuating(name)))
            }
            Action::Lift => {
                // Should it go down again before this task ends, it has its full time anew.
                memory.down_since = Instant::now();
                self.lift(node).await
            }
        }
    }

    async fn cause_of_death(
        &self,
        node: &Node,
        machines: &BTreeSet<MachineId>,
        disks: &[DiskId],
        secret: Option<&SecretRef>,
    ) -> Result<String, Problem> {
        // A machine that was off a moment ago may have started, and mounted its disks again.
        let (dispatcher, listed_at) = (&self.cx.dispatcher, self.cx.look(|view| view.nodes.listed_at));
        let mut moments = [node.back_at, listed_at, Some(dispatcher.started())].into_iter().flatten();
        if !moments.all(|at| dispatcher.has_settled(at)) {
            return Err(Problem::Confirming);
        }
        let (cloud, mut causes) = (self.cx.cloud(secret).await?, Vec::new());
        for machine in machines {
            causes.push(self.death_of(machine, machines, disks, &cloud).await?);
        }
        // The watch of CSINodes may have yet to tell of the node's new machine.
        let csi_node = self.cx.kube.fetch::<CsiNode>(&node.metadata.key()).await?;
        let present = Host::of(&*self.cx.provider, node, csi_node.as_ref()).machine;
        if let Some(machine) = present.ok().filter(|machine| !machines.contains(machine)) {
            causes.push(self.death_of(&machine, machines, disks, &cloud).await?);
        }
        Ok(causes.join(", and "))
    }

    async fn death_of(
        &self,
        machine: &MachineId,
        examined: &BTreeSet<MachineId>,
        disks: &[DiskId],
        cloud: &Cloud,
    ) -> Result<String, Problem> {
        match cloud.power(machine).await? {
            Some(Power::Off) => return Ok(format!("machine {machine} is powered off")),
            Some(power) => return Err(Problem::MachineAlive { machine: machine.clone(), power }),
            None => {}
        }
        // In the wrong account or region every machine is gone, and so is every disk.
        for id in disks {
            let Some(disk) = cloud.disk(id).await? else { continue };
            // A machine's ID may be a guess from its node's name, and the true machine still has the disk.
            let is_unknown = |holder: &MachineId| {
                !examined.contains(holder)
                    && self.cx.look(|view| view.hosts.nodes_on(holder).next().is_none())
            };
            return match disk.attachments.into_iter().find(|held| is_unknown(&held.machine)) {
                Some(held) => Err(Problem::HeldElsewhere {
                    disk: disk.id,
                    machine: held.machine,
                    why: Holder::Outsider,
                }),
                None => Ok(format!("machine {machine} no longer exists")),
            };
        }
        Err(disks.first().cloned().map_or(Problem::Outdated, Problem::DiskGone))
    }

    /// It applies to the version that was seen not ready before the cloud was asked, and to no later one.
    async fn taint(&self, node: &Node, cause: &str) -> Result<Success, Problem> {
        let mut taints = self.fresh(node).await?.taints().to_vec();
        let since = k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(self.cx.env.clock.now());
        taints.push(json!({"key": names::OUT_OF_SERVICE, "value": names::OUR_TAINT, "effect": "NoExecute", "timeAdded": since}));
        let off = !self.cx.provider.has_gate();
        let record = FailedOver { driver: self.cx.report.driver.into(), cause: cause.into(), off };
        self.write(node, taints, Some(records::encode(&record))).await?;
        let message = format!(
            "The node is not ready and {cause}, so it is tainted out of service. Its pods and volumes move"
        );
        Ok(Success::new(Reason::NodeFailedOver, message))
    }

    async fn lift(&self, node: &Node) -> Result<Option<Success>, Problem> {
        let report = self.fresh(node).await?;
        // A pod that tolerates the taint keeps its volumes, which kubelet then reports in use again.
        let unfinished = self.cx.look(|view| {
            let unfinished = view.every_attachment_on(node.name()).find(|one| {
                let source = view.volume_of(one).and_then(|pv| pv.spec.csi.as_ref());
                one.metadata.is_deleting()
                    || source.is_some_and(|csi| {
                        report.handles_in_use(&csi.driver).all(|used| csi.volume_handle != used)
                    })
            });
            unfinished.map(|one| one.name().to_owned())
        });
        if node.has_our_taint() {
            if let Some(attachment) = unfinished {
                return Err(Problem::Evacuating(attachment));
            }
            // Kubelet goes on reporting a volume for a while after its attachment was deleted.
            for kept in self.cx.look(|view| Vec::from_iter(view.every_attachment_on(node.name()).cloned())) {
                self.cx.kube.confirm(&*kept).await?;
            }
        }
        let is_ours =
            |taint: &&Value| taint["key"] == names::OUT_OF_SERVICE && taint["value"] == names::OUR_TAINT;
        self.write(node, report.taints().iter().filter(|taint| !is_ours(taint)).cloned().collect(), None)
            .await?;
        let message = "The node is ready and its detaches have finished, so Hawser's taint is lifted";
        Ok(node.has_our_taint().then(|| Success::new(Reason::NodeRestored, message.into())))
    }

    /// The whole of `node`, whose taints the cache does not keep.
    async fn fresh(&self, node: &Node) -> Result<NodeUse, Problem> {
        match self.cx.kube.fetch::<NodeUse>(&node.metadata.key()).await? {
            Some(now) if now.meta().resource_version == node.metadata.resource_version => Ok(now),
            _ => Err(self.cx.kube.outdated(node).await),
        }
    }

    async fn write(&self, node: &Node, taints: Vec<Value>, record: Option<String>) -> Result<(), Problem> {
        let labels = json!({names::FAILED_OVER: record.is_some().then_some("true")});
        let metadata = json!({"labels": labels, "annotations": {records::FAILOVER: record}});
        self.cx
            .kube
            .patch(node, Part::Object, json!({"metadata": metadata, "spec": {"taints": taints}}))
            .await
    }
}
