//! The safety rules, judged from the cluster's objects and the cloud's truth alone.

mod classes;
mod copies;
mod failover;
mod orders;
mod snapshots;
mod state;
mod tags;
mod trash;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use hawser_mock_apiserver::{Change as Write, Kind};
use hawser_provider::{DiskId, MachineId};
use tokio::time::Instant;

use crate::{
    cloud::{Order, Truth},
    cluster::{Attachment, Cluster, OWN_LEASE, SIDECAR_LEASES, Taints, text},
    options::Options,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Nothing is sent that a restart would not know of.
    Unrecorded,
    /// A disk, a snapshot or an attachment in the cloud that no object answers for.
    Leak,
    Duplicate,
    /// An object says more than the cloud bears out.
    Untruth,
    TwoWriters,
    /// A disk is taken from a pod, from a node that uses it, or from a machine outside the cluster.
    WrongDetach,
    WrongDelete,
    /// A disk is not a copy of what its claim names.
    WrongSource,
    /// A live node is tainted, or one too many, or a taint is lifted that should stay.
    WrongFailover,
    /// A held disk goes to a claim that no operator chose.
    WrongClaim,
    WrongTag,
    NotLeading,
    Panic,
    /// With no more faults, the work is not done or the writes do not stop.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.what)
    }
}

/// The workload tells it what people did, since the controller does not answer for that.
#[derive(Default)]
pub(crate) struct Checker {
    pub(crate) options: Options,
    /// The first one, and when.
    pub(crate) violation: Option<(Violation, Instant)>,
    /// The machine that each node has now.
    pub(crate) machines: BTreeMap<String, MachineId>,
    pub(crate) outsiders: BTreeSet<MachineId>,
    /// Disks that must outlive their volumes, or that never had one.
    pub(crate) kept: BTreeSet<DiskId>,
    pub(crate) deleted_by_hand: BTreeSet<DiskId>,
    /// The UIDs of attachments whose disk or machine someone has taken away, until they are true again.
    pub(crate) disturbed: BTreeSet<String>,
    /// From when no read is stale enough to miss a disk that was attached by hand.
    pub(crate) plain_from: BTreeMap<(DiskId, MachineId), Instant>,
    /// Disks that a node uses with no attachment. Its kubelet says so while it is ready.
    pub(crate) mounted_by_hand: BTreeSet<(DiskId, MachineId)>,
    /// By a snapshot's name, whether it may outlive its contents.
    pub(crate) keeps_snapshot: BTreeMap<String, bool>,
    /// Nodes whose machine is off or gone, or has been since they last mounted anything.
    pub(crate) has_died: BTreeSet<String>,
    /// Each disk that a node still has mounted, although Kubernetes has given up on it and nobody has tainted it.
    pub(crate) forced: BTreeSet<(String, DiskId)>,
    /// The versions of Nodes that an operator wrote.
    pub(crate) operators_writes: BTreeSet<String>,
    /// The name of each claim that an operator has tried to restore a disk to.
    pub(crate) restores: BTreeSet<(DiskId, String)>,
    pub(crate) held_until: BTreeMap<DiskId, Instant>,
}

type Verdict = Result<(), Violation>;

macro_rules! require {
    ($holds:expr, $rule:ident, $($what:tt)+) => {
        if !$holds {
            return Err(Violation { rule: Rule::$rule, what: format!($($what)+) });
        }
    };
}
use require;

impl Checker {
    pub(crate) fn record(&mut self, verdict: Verdict) {
        if let (None, Err(violation)) = (&self.violation, verdict) {
            self.violation = Some((violation, Instant::now()));
        }
    }

    /// After every change to either side.
    pub(crate) fn check_state(&mut self, cluster: &Cluster, cloud: &Truth) {
        self.forget_what_is_over(cluster, cloud);
        self.note_kept_snapshots(cluster, cloud);
        self.record(self.agreement(cluster, cloud));
        self.record(self.snapshots(cluster, cloud));
        self.record(copies::agreement(cluster, cloud));
        self.record(classes::agreement(cluster, cloud));
        self.record(trash::agreement(cluster));
        self.record(tags::agreement(cloud));
    }

    pub(crate) fn check_write(&mut self, write: &Write, cluster: &Cluster, cloud: &Truth) {
        self.record(written(write));
        self.record(classes::seen_through(write));
        self.record(classes::written(write, cluster, cloud));
        self.record(self.taints(write, cluster));
        let verdict = self.held_volume(write, cluster);
        self.record(verdict);
        if write.kind == Kind::Node
            && let Some(taints) = write.after.as_deref().map(Taints::of)
            && (taints.has_hawsers() || taints.has_operators())
        {
            self.forget_mounts(&write.key);
        }
    }

    pub(crate) fn check_leader(&mut self, process: &str, cluster: &Cluster) {
        let verdict = [OWN_LEASE].iter().chain(&SIDECAR_LEASES).try_for_each(|lease| {
            let holder = cluster.leases.get(*lease).map_or("", |(holder, _)| holder);
            require!(
                holder.split('_').next() == Some(process),
                NotLeading,
                "{process} acts while {holder:?} holds {lease}"
            );
            Ok(())
        });
        self.record(verdict);
    }

    /// As a change leaves the controller.
    pub(crate) fn check_sent(&mut self, order: &Order, cluster: &Cluster, cloud: &Truth) {
        self.record(orders::recorded(order, cluster));
        self.record(self.exclusive(order, cluster, cloud));
        self.record(self.harmless(order, cluster, cloud));
    }

    /// As it reaches the cloud, which may be much later.
    pub(crate) fn check_landing(&mut self, order: &Order, cluster: &Cluster, cloud: &Truth) {
        self.record(self.harmless(order, cluster, cloud));
    }

    /// An excuse ends once the damage is mended, and a mount once its disk has gone or has an attachment there.
    fn forget_what_is_over(&mut self, cluster: &Cluster, cloud: &Truth) {
        let Self { machines, disturbed, mounted_by_hand, .. } = self;
        disturbed.retain(|uid| {
            cluster.attachments.values().find(|one| one.uid == *uid).is_some_and(|one| {
                !(one.is_live()
                    && machines.get(&one.node).is_some_and(|machine| one.is_in_place(machine, cloud)))
            })
        });
        mounted_by_hand.retain(|(id, machine)| {
            let is_there =
                |one: &Attachment| [machines.get(&one.node), one.recorded.as_ref()].contains(&Some(machine));
            cloud.disks.get(id).is_some_and(|disk| disk.holder(machine).is_some())
                && !cluster.attachments_of(id).any(is_there)
        });
    }
}

fn written(write: &Write) -> Verdict {
    match (write.kind, write.before.as_deref(), write.after.as_deref()) {
        (Kind::Event, _, Some(event)) => {
            let message = text(&event["message"]);
            require!(
                !message.contains("internal error") && !message.contains("same step"),
                Panic,
                "{message}"
            );
        }
        // Kubernetes would forget that the node has the volume, and let another have it.
        (Kind::Attachment, Some(before), Some(after)) if after["metadata"]["deletionTimestamp"].is_null() => {
            let is_withdrawn = before["status"]["attached"] == true && after["status"]["attached"] != true;
            require!(!is_withdrawn, TwoWriters, "{} lost `attached`", write.key);
        }
        _ => {}
    }
    Ok(())
}
