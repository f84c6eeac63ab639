//! What a claim needs next.

use std::sync::Arc;

use hawser_provider::{ErrorClass, Places, Plan};

use super::{
    order::{self, Order},
    topology,
};
use crate::{
    cache::View,
    names,
    objects::{Claim, Key, Object, SecretRef},
    problem::Problem,
    queue::{Goal, Work},
    records::{self, Intent},
    report::Activity,
};

#[derive(Debug)]
pub(crate) enum Step {
    /// Store the intent and the finalizer. Nothing is sent before they are.
    Record { claim: Arc<Claim>, intent: Intent, warnings: Vec<String> },
    /// Ask for the disk, as recorded, and write its volume.
    Create { order: Order, intent: Intent },
    /// The record is not what we would ask for now: the node is gone, the class has changed, or it was edited.
    /// Find out what the attempt left, and send nothing.
    Recover { order: Order, intent: Intent },
    /// The selected node is gone, or cannot take the disk.
    HandBack { claim: Arc<Claim>, intent: Intent, why: Problem },
    /// The claim will never use the disk that an attempt may have left.
    Abandon { claim: Arc<Claim>, intent: Intent, secret: Option<SecretRef> },
    /// A volume answers for the disk now.
    Release(Arc<Claim>),
}

pub(super) fn decide(view: View<'_>, key: &Key, cluster_id: &str) -> Option<Work<Step>> {
    let claim = view.claims.get(key)?;
    let meta = &claim.metadata;
    let guarded = meta.has_finalizer(&view.names.claim_finalizer);
    let wanted = is_wanted(view, claim);
    if !guarded && !wanted {
        return None;
    }
    let stored =
        records::decode::<Intent>(meta, records::INTENT).map(|intent| intent.filter(|i| meta.uid == i.claim));

    let next = if has_its_volume(view, claim) {
        Ok(guarded.then(|| Step::Release(Arc::clone(claim)))?)
    } else if wanted {
        match stored {
            Ok(stored) => provision(view, claim, stored, guarded, cluster_id)?,
            Err(problem) => Err(problem),
        }
    } else {
        stored.and_then(|intent| {
            abandon(view, Arc::clone(claim), intent.unwrap_or_else(|| Intent::first(meta)))
        })
    };

    let class = view.classes.named(claim.class_name()).map(|class| &class.metadata.uid);
    let stranded = claim
        .selected_node()
        .is_some_and(|node| view.csi_nodes.named(node).and(view.nodes.named(node)).is_none());
    let goal = Goal::new(&meta.uid, (wanted, class, stranded));
    Some(Work {
        activity: Activity::Provision,
        subject: claim.subject(),
        goal,
        next: claim.check_readable().and(next),
    })
}

/// The clean-up after a create of ours, if its claim no longer wants a disk and has lost our finalizer too.
pub(super) fn orphaned(view: View<'_>, claim: Arc<Claim>, intent: Intent) -> Option<Work<Step>> {
    let current = view.claims.get(&claim.metadata.key()).filter(|now| now.metadata.uid == claim.metadata.uid);
    if current
        .is_some_and(|now| now.metadata.has_finalizer(&view.names.claim_finalizer) || is_wanted(view, now))
    {
        return None;
    }
    let (subject, goal) = (claim.subject(), Goal::new(&claim.metadata.uid, "orphaned"));
    Some(Work { activity: Activity::Provision, subject, goal, next: abandon(view, claim, intent) })
}

fn abandon(view: View<'_>, claim: Arc<Claim>, intent: Intent) -> Result<Step, Problem> {
    order::provisioner_secret(view, &claim).map(|secret| Step::Abandon { claim, intent, secret })
}

/// Once a claim has been bound to its own disk, that disk holds data, whatever became of the volume.
pub(crate) fn has_its_volume(view: View<'_>, claim: &Claim) -> bool {
    let name = claim.disk_name();
    claim.spec.volume_name == name.as_str() || view.volumes.named(name.as_str()).is_some()
}

pub(in crate::jobs) fn is_wanted(view: View<'_>, claim: &Claim) -> bool {
    claim.is_unbound() && !claim.metadata.is_deleting() && is_ours(view, claim)
}

fn is_ours(view: View<'_>, claim: &Claim) -> bool {
    let annotation = |key| claim.metadata.annotation(key);
    annotation(names::STORAGE_PROVISIONER).or(annotation(names::BETA_STORAGE_PROVISIONER)).is_some_and(
        |named| {
            named == view.driver.name
                || (view.answers_to(named) && annotation(names::MIGRATED_TO) == Some(view.driver.name))
        },
    )
}

fn provision(
    view: View<'_>,
    claim: &Arc<Claim>,
    stored: Option<Intent>,
    guarded: bool,
    cluster_id: &str,
) -> Option<Result<Step, Problem>> {
    let begun = guarded || stored.as_ref().is_some_and(|intent| intent.placement.is_some());
    let class = view.classes.named(claim.class_name());
    let unscheduled =
        claim.selected_node().is_none() && class.is_some_and(|class| class.waits_for_consumer());
    if unscheduled && !begun {
        // A claim that was handed back stays in the queue, so that its backoff outlasts the scheduler's turn.
        return stored.map(|_| Err(Problem::Unscheduled));
    }

    let intent = stored.unwrap_or_else(|| Intent::first(&claim.metadata));
    Some(Order::new(view, claim, cluster_id).and_then(|order| {
        let plan = if unscheduled { Err(Problem::Unscheduled) } else { plan(view, &order, &intent) };
        let class = order.class.metadata.uid.to_string();
        let same_class = intent.class.as_ref().is_none_or(|recorded| *recorded == class);
        match plan {
            Ok(plan) if guarded && same_class && intent.placement.as_ref() == Some(&plan.placement) => {
                Ok(Step::Create { order, intent })
            }
            _ if begun => Ok(Step::Recover { order, intent }),
            Ok(Plan { placement, warnings }) => {
                let intent =
                    Intent { placement: Some(placement), operation: None, class: Some(class), ..intent };
                Ok(Step::Record { claim: order.claim, intent, warnings })
            }
            Err(why @ (Problem::SelectedNodeGone(_) | Problem::HandedBack(_))) => {
                Ok(Step::HandBack { claim: order.claim, intent, why })
            }
            Err(problem) => Err(problem),
        }
    }))
}

pub(super) fn plan(view: View<'_>, order: &Order, intent: &Intent) -> Result<Plan, Problem> {
    let candidates = topology::candidates(view, &order.class, &order.claim, intent.stock_outs)?;
    let node = order.claim.selected_node().and_then(|name| view.nodes.named(name));
    let labels = node.map(|node| node.metadata.labels.to_map());
    let places = Places { candidates: &candidates, node_labels: labels.as_ref() };
    view.provider.plan(&order.spec, places).map_err(|error| match error.class {
        ErrorClass::WrongMachine if node.is_some() => Problem::HandedBack(error),
        ErrorClass::Invalid if error.advice.is_none() => order.refusal(error.cause),
        _ => error.into(),
    })
}
