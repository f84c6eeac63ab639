//! Moves the volumes of a dead node, by the taint on which Kubernetes stops waiting for it.

mod decide;
mod fence;
mod pods;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::{DiskId, MachineId, Power};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::decide::{Action, Step};
use super::Context;
use crate::{
    kube_api::Part,
    names,
    objects::{Key, Node, NodeUse, Object, SecretRef},
    problem::Problem,
    queue::{Job, Work},
    records::{self, FailedOver},
    report::{Reason, Success},
};

pub(super) struct Failover {
    cx: Arc<Context>,
    recoveries: Arc<Recoveries>,
    /// Held from the count of nodes in hand to the taint that adds one.
    admission: tokio::sync::Mutex<()>,
}

/// When each node last came back, for as long as a read may still show its machine off.
#[derive(Default)]
pub(super) struct Recoveries(Mutex<BTreeMap<String, Instant>>);

pub(super) struct Memory {
    down_since: Instant,
}

impl Default for Memory {
    fn default() -> Self {
        Self { down_since: Instant::now() }
    }
}

impl Recoveries {
    pub(super) fn note(&self, cx: &Context, node: &str) {
        let mut all = self.0.lock();
        all.retain(|_, at| !cx.dispatcher.has_settled(*at));
        all.insert(node.into(), Instant::now());
    }

    /// A new leader saw none of them.
    fn have_settled(&self, cx: &Context, node: &str) -> bool {
        cx.dispatcher.has_settled(self.0.lock().get(node).copied().unwrap_or(cx.dispatcher.started()))
    }
}

impl Job for Failover {
    const QUEUE: &'static str = "failover";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide::decide(view, key, &self.cx.settings))
    }

    async fn act(
        &self,
        Step { node, action }: &Step,
        memory: &mut Memory,
    ) -> Result<Option<Success>, Problem> {
        match action {
            Action::Examine { machines, disk, secret } => {
                let cause = self.cause_of_death(node, machines, disk, secret.as_ref()).await?;
                let _admitted = self.admit().await?;
                self.taint(node, &cause).await.map(Some)
            }
            Action::Fence => {
                if self.cx.settings.fence_after.is_none_or(|after| memory.down_since.elapsed() < after) {
                    return Err(Problem::NotYetFenced);
                }
                let _admitted = self.admit().await?;
                let cause = self.fence(node).await?;
                self.taint(node, &cause).await.map(Some)
            }
            Action::Evacuate => {
                self.finish_evictions(node).await?;
                Err(Problem::Evacuating)
            }
            Action::Lift => self.lift(node).await,
        }
    }
}

impl Failover {
    pub(super) fn new(cx: &Arc<Context>, recoveries: &Arc<Recoveries>) -> Self {
        Self {
            cx: Arc::clone(cx),
            recoveries: Arc::clone(recoveries),
            admission: tokio::sync::Mutex::default(),
        }
    }

    async fn cause_of_death(
        &self,
        node: &Node,
        machines: &BTreeSet<MachineId>,
        disk: &DiskId,
        secret: Option<&SecretRef>,
    ) -> Result<String, Problem> {
        // A machine that was off a moment ago may have started, and mounted its disks again.
        if !self.recoveries.have_settled(&self.cx, node.name()) {
            return Err(Problem::Confirming);
        }
        let (cloud, mut causes) = (self.cx.cloud(secret).await?, Vec::new());
        for machine in machines {
            causes.push(match cloud.power(machine).await? {
                Some(Power::Off) => format!("machine {machine} is powered off"),
                Some(power) => return Err(Problem::MachineAlive { machine: machine.clone(), power }),
                // In the wrong account or region every machine is gone, and so is every disk.
                None if cloud.disk(disk).await?.is_none() => return Err(Problem::DiskGone(disk.clone())),
                None => format!("machine {machine} no longer exists"),
            });
        }
        Ok(causes.join(", and "))
    }

    async fn admit(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Problem> {
        let (admitted, most) = (self.admission.lock().await, self.cx.settings.failover_max_nodes);
        let in_hand = self
            .cx
            .look(|view| view.ailing_nodes().filter(|node| decide::is_being_evacuated(view, node)).count());
        if in_hand < most { Ok(admitted) } else { Err(Problem::FailoverCapped(most)) }
    }

    /// It applies to the version that was seen not ready before the cloud was asked, and to no later one.
    async fn taint(&self, node: &Node, cause: &str) -> Result<Success, Problem> {
        let mut taints = self.fresh(node).await?.taints().to_vec();
        let since = k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(self.cx.env.clock.now());
        taints.push(json!({"key": names::OUT_OF_SERVICE, "value": names::OUR_TAINT, "effect": "NoExecute", "timeAdded": since}));
        let record = FailedOver { driver: self.cx.report.driver.into(), cause: cause.into() };
        self.write(node, taints, Some(records::encode(&record))).await?;
        let message = format!(
            "The node is not ready and {cause}, so it is tainted out of service. Its pods and volumes move"
        );
        Ok(Success::new(Reason::NodeFailedOver, message))
    }

    async fn lift(&self, node: &Node) -> Result<Option<Success>, Problem> {
        let report = self.fresh(node).await?;
        // A pod that tolerates the taint keeps its volumes, which kubelet then reports in use again.
        let is_unfinished = self.cx.look(|view| {
            view.every_attachment_on(node.name()).any(|one| {
                let source = view.volume_of(one).and_then(|pv| pv.spec.csi.as_ref());
                one.metadata.is_deleting()
                    || source.is_some_and(|csi| {
                        report.handles_in_use(&csi.driver).all(|used| csi.volume_handle != used)
                    })
            })
        });
        if is_unfinished && node.has_our_taint() {
            return Err(Problem::Evacuating);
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
        let patch =
            json!({"metadata": {"annotations": {records::FAILOVER: record}}, "spec": {"taints": taints}});
        self.cx.kube.patch(node, Part::Object, patch).await
    }
}
