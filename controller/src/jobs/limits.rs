//! Publishes on each Node what its plugin has to report and cannot know: its volume limit, and perhaps its place.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::{DiskId, Error, Machine, MachineId, Segment};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use super::Context;
use crate::{
    dispatch::Urgency,
    kube_api::Part,
    objects::{Node, Object},
    problem::Problem,
    records::{self, Place, VolumeLimit},
    report::{Activity, Reason, Success},
};

pub(super) struct Limits {
    cx: Arc<Context>,
    /// Nodes that should not wait for the next round.
    due: Mutex<BTreeSet<String>>,
    wake: Notify,
    /// Nodes that came due during this round, whose own read of them may be the older one.
    overtaken: Mutex<BTreeSet<String>>,
}

impl Limits {
    pub(super) fn new(cx: &Arc<Context>) -> Self {
        Self { cx: Arc::clone(cx), due: Mutex::default(), wake: Notify::new(), overtaken: Mutex::default() }
    }

    pub(super) fn refresh(&self, node: &str) {
        if self.cx.provider.attach_rules().is_some() {
            self.due.lock().insert(node.into());
            self.wake.notify_one();
        }
    }

    /// Network interfaces and other disks come and go, so every node is looked at once in each verify interval.
    pub(super) async fn run_rounds(self: Arc<Self>) {
        let cx = &self.cx;
        loop {
            let next_round = Instant::now() + cx.settings.verify_interval;
            let nodes = cx.look(|view| view.hosts.names().map(str::to_owned).collect());
            self.overtaken.lock().clear();
            let round = self.publish_all(nodes, |node| !self.overtaken.lock().contains(node));
            cx.run_round(Activity::Limit, Urgency::Background.applied_to(round)).await;
            sleep(cx.dispatcher.policy().read_spacing).await;
            sleep_until(next_round).await;
        }
    }

    /// A node that has just joined keeps its taint until its limit is known, so it waits for no round.
    pub(super) async fn run_due(self: Arc<Self>) {
        let cx = &self.cx;
        loop {
            self.wake.notified().await;
            let nodes = std::mem::take(&mut *self.due.lock());
            self.overtaken.lock().extend(nodes.iter().cloned());
            cx.run_round(Activity::Limit, Urgency::Prompt.applied_to(self.publish_all(nodes, |_| true)))
                .await;
            // Nodes that join together share a read.
            sleep(cx.dispatcher.policy().read_spacing).await;
        }
    }

    /// A limit that cannot be worked out stays as it was.
    async fn publish_all(
        &self,
        nodes: BTreeSet<String>,
        is_latest: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let (cx, started) = (&self.cx, Instant::now());
        let mut by_machine = BTreeMap::<MachineId, Vec<Arc<Node>>>::new();
        cx.look(|view| {
            for name in &nodes {
                if let (Some(node), Some(Ok(machine))) =
                    (view.nodes.named(name), view.hosts.get(name).map(|host| &host.machine))
                {
                    by_machine.entry(machine.clone()).or_default().push(Arc::clone(node));
                }
            }
        });
        let ids: Vec<_> = by_machine.keys().cloned().collect();
        let mut outcome = Ok(());
        for page in ids.chunks(cx.dispatcher.policy().read_batch.max(1)) {
            let cloud = cx.cloud(None).await?;
            let (machines, places) = (cloud.survey_machines(page).await, cloud.survey_places(page).await);
            for ((id, machine), place) in page.iter().zip(machines).zip(places) {
                let mut fail = |error: Error| outcome = Err(error.into());
                let (machine, place) =
                    (machine.map_err(&mut fail).ok().flatten(), place.map_err(fail).ok().flatten());
                for node in by_machine[id].iter().filter(|node| is_latest(node.name())) {
                    if let Some(machine) = &machine {
                        self.publish_limit(node, machine, started).await;
                    }
                    if let Some(place) = &place {
                        self.publish_place(node, id, place).await;
                    }
                }
            }
        }
        outcome
    }

    async fn publish_limit(&self, node: &Node, machine: &Machine, started: Instant) {
        let cx = &self.cx;
        let slots =
            cx.provider.attach_rules().and_then(|rules| rules.slots(machine, &node.metadata.labels.to_map()));
        let Some(slots) = slots else { return };
        let limit = cx.look(|view| limit_of(machine, slots, |disk| view.knows_disk(disk)));
        let record = records::encode(&VolumeLimit { machine: machine.id.clone(), limit });
        if self.annotate(node, &machine.id, &cx.names.volume_limit, &record).await {
            let message =
                format!("The limit for volumes of {} on this {} is {limit}", cx.report.driver, machine.kind);
            let success = Success::new(Reason::VolumeLimitPublished, message);
            cx.report.succeeded(Activity::Limit, &node.subject(), success, started.elapsed());
        }
    }

    async fn publish_place(&self, node: &Node, machine: &MachineId, place: &Segment) {
        let record = records::encode(&Place { machine: machine.clone(), place: place.clone() });
        self.annotate(node, machine, &self.cx.names.place, &record).await;
    }

    /// Returns whether that changed the Node.
    async fn annotate(&self, node: &Node, machine: &MachineId, key: &str, record: &str) -> bool {
        let cx = &self.cx;
        let is_outdated = cx.look(|view| {
            // The node may have changed during the read.
            let same_machine =
                view.hosts.get(node.name()).is_some_and(|host| host.machine.as_ref() == Ok(machine));
            same_machine
                && view
                    .nodes
                    .named(node.name())
                    .is_some_and(|now| now.metadata.annotation(key) != Some(record))
        });
        if !is_outdated {
            return false;
        }
        let patch = json!({"metadata": {"annotations": {key: record}}});
        let written = cx.kube.amend(node, Part::Object, |_| Some(patch.clone())).await;
        written.inspect_err(|problem| cx.report.hindered(Activity::Limit, &node.subject(), problem)).is_ok()
    }
}

/// The machine's slots less those that disks without a volume take. Kubernetes reads 0 as "no limit".
fn limit_of(machine: &Machine, slots: u32, has_volume: impl Fn(&DiskId) -> bool) -> u32 {
    let others = machine.attachments.iter().filter(|held| !has_volume(&held.disk)).count();
    slots.saturating_sub(u32::try_from(others).unwrap_or(u32::MAX)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::machine;

    #[test]
    fn other_disks_take_slots_but_never_all() {
        let has_volume = |disk: &DiskId| disk.as_str() == "ours";
        assert_eq!(limit_of(&machine("m", 27, &["root", "ours", "scratch"]), 27, has_volume), 25);
        assert_eq!(limit_of(&machine("m", 1, &["root", "scratch"]), 1, has_volume), 1);
    }
}
