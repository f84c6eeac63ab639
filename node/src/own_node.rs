//! The plugin's own Node object: what it registers, and the start-up taint.

use std::{sync::Arc, time::Duration};

use hawser_provider::{Enrolment, NodeFacts, NodeRules, Reach};
use k8s_openapi::api::{core::v1::Node, storage::v1::CSINode};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    Settings, StartError,
    published::{published_limit, published_place},
};

/// On a Node: the handles, separated by commas, of volumes to unstage although they are in use.
pub(crate) const UNSTAGE_BUSY: &str = "hawser.dev/unstage-busy";

const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct OwnNode {
    nodes: Api<Node>,
    csi_nodes: Api<CSINode>,
    rules: Arc<dyn NodeRules>,
    settings: Settings,
    /// What kubelet was last told, or is about to be.
    enrolment: watch::Sender<Option<Enrolment>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Setback {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("Hawser's controller has not put this machine's topology in the Node's annotation {0} yet")]
    Unplaced(String),
    #[error(transparent)]
    Incomplete(#[from] hawser_provider::Error),
}

impl OwnNode {
    pub(crate) fn new(client: kube::Client, rules: Arc<dyn NodeRules>, settings: Settings) -> Self {
        let (nodes, csi_nodes) = (Api::all(client.clone()), Api::all(client));
        Self { nodes, csi_nodes, rules, settings, enrolment: watch::Sender::new(None) }
    }

    /// Waits until the Node says what to register. On a new node, the network and the provider ID come late.
    pub(crate) async fn enrol(&self) -> Result<(), StartError> {
        let (name, mut pause, mut limit_due) = (&self.settings.node_name, FIRST_PAUSE, None);
        loop {
            let mut wait = pause;
            match self.read_enrolment().await {
                Ok((enrolment, source)) => {
                    let due = *limit_due.get_or_insert_with(|| Instant::now() + self.settings.limit_wait);
                    // The controller has a figure only where it attaches.
                    let is_awaited =
                        source == LimitSource::Table && matches!(self.rules.reach(), Reach::Attached);
                    if !is_awaited || Instant::now() >= due {
                        let (id, limit) = (&enrolment.node_id, enrolment.volume_limit);
                        tracing::info!(id, limit, limit_from = ?source, "read the Node");
                        self.enrolment.send_replace(Some(enrolment));
                        return Ok(());
                    }
                    wait = pause.min(Duration::from_secs(1));
                }
                Err(Setback::Refused(status)) if [403, 404].contains(&status.code) => {
                    return Err(StartError::Node { name: name.clone(), cause: status.message });
                }
                Err(setback) => tracing::warn!(node = name, cause = %setback, "cannot register yet"),
            }
            sleep(wait).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Kubelet asks again where it keeps the limit current. If the Node cannot be read, the last answer stands.
    pub(crate) async fn enrolment(&self) -> Option<Enrolment> {
        match self.read_enrolment().await {
            Ok((fresh, _)) => _ = self.enrolment.send_replace(Some(fresh)),
            Err(setback) => tracing::warn!(cause = %setback, "cannot refresh the volume limit"),
        }
        self.enrolment.borrow().clone()
    }

    pub(crate) fn has_topology(&self) -> bool {
        self.enrolment.borrow().as_ref().is_some_and(|told| !told.topology.is_empty())
    }

    async fn read_enrolment(&self) -> Result<(Enrolment, LimitSource), Setback> {
        let node = self.read().await?;
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
        let facts = NodeFacts { name: &self.settings.node_name, provider_id, labels: node.labels() };
        let mut enrolment = self.rules.enrol(facts)?;
        if self.rules.is_told_its_place() {
            let key = format!("hawser.dev/place.{}", self.rules.driver());
            let record = node.annotations().get(&key);
            match record.and_then(|record| published_place(record, enrolment.machine.as_ref())) {
                Some(place) => enrolment.topology = place,
                None if enrolment.topology.is_empty() => return Err(Setback::Unplaced(key)),
                None => {}
            }
        }
        let record = node.annotations().get(&format!("hawser.dev/volume-limit.{}", self.rules.driver()));
        let published = record.and_then(|record| published_limit(record, enrolment.machine.as_ref()));
        let (volume_limit, source) = match (self.settings.volume_limit, published) {
            (Some(limit), _) => (limit.get(), LimitSource::Flag),
            (None, Some(limit)) => (limit, LimitSource::Controller),
            (None, None) => (enrolment.volume_limit, LimitSource::Table),
        };
        Ok((Enrolment { volume_limit, ..enrolment }, source))
    }

    /// Until the CSINode shows the limit, the scheduler would put any number of volumes here.
    pub(crate) async fn lift_taints(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.try_lift_taints().await {
                Ok(true) => return,
                Ok(false) => tracing::debug!("the CSINode does not show the volume limit yet"),
                // Kubelet writes the Node too.
                Err(Setback::Refused(status)) if status.code == 409 => {}
                Err(setback) => tracing::warn!(cause = %setback, "cannot remove the start-up taint"),
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn try_lift_taints(&self) -> Result<bool, Setback> {
        let node = self.read().await?;
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let (ours, kept): (Vec<_>, Vec<_>) =
            taints.partition(|taint| self.rules.startup_taints().contains(&taint.key.as_str()));
        let Some(taint) = ours.first() else { return Ok(true) };
        if !self.is_limit_visible().await? {
            return Ok(false);
        }
        // The list is replaced whole, so the version keeps a taint that was added meanwhile from being lost.
        let patch =
            json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": kept}});
        ask(self.nodes.patch(&self.settings.node_name, &PatchParams::default(), &Patch::Merge(patch)))
            .await?;
        tracing::info!(taint = taint.key, "removed the start-up taint");
        Ok(true)
    }

    async fn is_limit_visible(&self) -> Result<bool, Setback> {
        let csi_node = ask(self.csi_nodes.get_opt(&self.settings.node_name)).await?;
        let entry = csi_node
            .into_iter()
            .flat_map(|node| node.spec.drivers)
            .find(|entry| entry.name == self.rules.driver());
        // Kubelet writes no count for a limit of 0.
        let visible =
            entry.map(|entry| i64::from(entry.allocatable.and_then(|limit| limit.count).unwrap_or(0)));
        Ok(self.enrolment.borrow().as_ref().is_some_and(|told| Some(i64::from(told.volume_limit)) == visible))
    }

    pub(crate) async fn allows_busy_unstage(&self, handle: &str) -> bool {
        let Ok(node) = self.read().await else { return false };
        node.annotations()
            .get(UNSTAGE_BUSY)
            .is_some_and(|listed| listed.split(',').any(|entry| entry.trim() == handle))
    }

    async fn read(&self) -> Result<Node, Setback> {
        ask(self.nodes.get(&self.settings.node_name)).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LimitSource {
    Flag,
    Controller,
    Table,
}

pub(crate) async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Setback> {
    match timeout(REQUEST_DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Setback::Refused(status)),
        Ok(Err(error)) => Err(Setback::Unreachable(error.to_string())),
        Err(_) => Err(Setback::Unreachable(format!("no answer in {REQUEST_DEADLINE:?}"))),
    }
}
