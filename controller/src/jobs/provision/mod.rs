//! From a claim to a disk and its PersistentVolume.
//!
//! While a disk may exist that no volume names, the claim carries a finalizer and an [`Intent`]. They come off
//! when the volume exists, or when the attempt is known to have left nothing.

mod create;
mod decide;
mod in_tree;
mod leftovers;
mod order;
mod origin;
pub(crate) mod parameters;
mod rehearsal;
#[cfg(test)]
mod tests;
mod topology;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::Segment;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use self::decide::Step;
pub(super) use self::decide::is_wanted;
pub(crate) use self::{decide::has_its_volume, rehearsal::rehearse};
use super::Context;
use crate::{
    cache::View,
    kube_api::Part,
    lease::Predecessor,
    names,
    objects::{Claim, CsiNode, Key, Node, Object, SecretRef, Text, zones},
    problem::Problem,
    queue::{Job, Work},
    records::{self, Intent},
    report::{Reason, Success},
};

pub(super) struct Provision {
    cx: Arc<Context>,
    /// The UIDs of the claims that were waiting when this term began. The last leader may have asked for their
    /// disks, and a vendor's controller leaves no record of that.
    inherited: BTreeSet<Text>,
    /// What we sent ourselves and have not seen end. A tenant can strip a claim of its record, but not of this.
    open: Mutex<BTreeMap<Key, (Arc<Claim>, Intent)>>,
}

pub(super) struct Memory {
    /// The last time that this attempt may have reached the cloud. `None` if it never has.
    last_sent: Option<Instant>,
    /// The recorded operation is the attempt's only request, so it can have left only one disk.
    only_the_operation: bool,
    /// The last step wrote the intent, which proves it current. A cache that lags can show one long withdrawn.
    just_recorded: bool,
    /// A vendor's controller may have just asked for the disk, under another token and in any place.
    follows_a_vendor: bool,
}

impl Default for Memory {
    /// Of an attempt that we did not see begin, assume the worst.
    fn default() -> Self {
        Self {
            last_sent: Some(Instant::now()),
            only_the_operation: false,
            just_recorded: false,
            follows_a_vendor: false,
        }
    }
}

pub(super) fn pending(view: View<'_>, key: &Key, cluster_id: &str) -> Option<Work<Step>> {
    let work = decide::decide(view, key, cluster_id)?;
    match work.next {
        Ok(Step::Release(_)) => None,
        Ok(Step::HandBack { why, .. }) => Some(Work { next: Err(why), ..work }),
        _ => Some(work),
    }
}

impl Job for Provision {
    const QUEUE: &'static str = "provision";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        let open = self.open.lock().get(key).cloned();
        self.cx.look(|view| {
            let orphaned = open.and_then(|(claim, intent)| decide::orphaned(view, claim, intent));
            orphaned.or_else(|| decide::decide(view, key, &self.cx.cluster_id))
        })
    }

    async fn act(&self, step: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        match step {
            Step::Record { claim, intent, warnings } => self.record(claim, intent, warnings, memory).await?,
            Step::Create { order, intent } => return self.create(order, intent, memory).await,
            Step::Recover { order, intent } => return self.recover(order, intent, memory).await,
            Step::HandBack { claim, intent, why } => self.hand_back(claim, intent, why).await?,
            Step::Abandon { claim, intent, secret } => {
                return self.abandon(claim, intent, secret.as_ref(), memory).await;
            }
            Step::Release(claim) => self.release(claim).await?,
        }
        Ok(None)
    }
}

impl Provision {
    pub(super) fn new(cx: &Arc<Context>) -> Self {
        let inherited = cx.look(|view| {
            view.claims
                .values()
                .filter(|claim| claim.is_unbound())
                .map(|claim| claim.metadata.uid.clone())
                .collect()
        });
        Self { cx: Arc::clone(cx), inherited, open: Mutex::default() }
    }

    fn is_inherited(&self, claim: &Claim, intent: &Intent) -> bool {
        let may_be_begun = match self.cx.kube.authority.predecessor {
            Predecessor::None => false,
            Predecessor::Unknown => intent.attempt == 1,
            // Our record may be from before the vendor's turn.
            Predecessor::Vendor => true,
        };
        may_be_begun && self.inherited.contains(&claim.metadata.uid)
    }

    fn open_attempt(&self, claim: &Claim) -> Option<Intent> {
        let open = self.open.lock();
        open.get(&claim.metadata.key())
            .filter(|(sent_for, _)| sent_for.metadata.uid == claim.metadata.uid)
            .map(|(_, intent)| intent.clone())
    }

    fn close_attempt(&self, claim: &Claim) {
        self.open.lock().remove(&claim.metadata.key());
    }

    async fn record(
        &self,
        claim: &Claim,
        intent: &Intent,
        warnings: &[String],
        memory: &mut Memory,
    ) -> Result<(), Problem> {
        let authority = &self.cx.kube.authority;
        if authority.is_finishing() {
            return Err(Problem::HandingOver);
        }
        let finalizers = claim.metadata.finalizers_with(&self.cx.names.claim_finalizer);
        let metadata =
            json!({"finalizers": finalizers, "annotations": {records::INTENT: records::encode(intent)}});
        self.cx.kube.patch(claim, Part::Object, json!({"metadata": metadata})).await?;
        memory.just_recorded = true;
        if self.open_attempt(claim).is_none() {
            let may_be_begun = self.is_inherited(claim, intent);
            memory.follows_a_vendor = may_be_begun && authority.predecessor == Predecessor::Vendor;
            memory.last_sent = may_be_begun.then(|| self.cx.dispatcher.started());
        }

        let place = describe(intent.placement());
        let message = format!("Creating a disk for volume {}{place}", claim.disk_name());
        self.cx.report.note(&claim.subject(), Reason::Provisioning, &message);
        for warning in warnings {
            self.cx.report.note(&claim.subject(), Reason::ProvisioningWarning, warning);
        }
        Ok(())
    }

    async fn hand_back(&self, claim: &Claim, intent: &Intent, why: &Problem) -> Result<(), Problem> {
        let kube = &self.cx.kube;
        // The scheduler may have heard of a new node before we have.
        if let Problem::SelectedNodeGone(node) = why
            && kube.fetch::<Node>(&Key::cluster(node)).await?.is_some()
            && kube.fetch::<CsiNode>(&Key::cluster(node)).await?.is_some()
        {
            return Err(Problem::WatchBehind);
        }
        // The intent keeps the claim in the queue, and so keeps its backoff.
        let annotations = json!({names::SELECTED_NODE: null, records::INTENT: records::encode(intent)});
        kube.patch(claim, Part::Object, json!({"metadata": {"annotations": annotations}})).await?;
        Err(why.clone())
    }

    async fn abandon(
        &self,
        claim: &Claim,
        intent: &Intent,
        secret: Option<&SecretRef>,
        memory: &mut Memory,
    ) -> Result<Option<Success>, Problem> {
        let deleted = match memory.last_sent {
            Some(_) => self.discard_all(&self.cx.cloud(secret).await?, claim, intent, memory).await?,
            None => Vec::new(),
        };
        self.release(claim).await?;
        let message = match deleted.as_slice() {
            [] => "The claim needs no new disk any more, and none was left".into(),
            disks => format!("The claim needs no new disk any more, so {} was deleted", disks.join(" and ")),
        };
        self.cx.report.note(&claim.subject(), Reason::ProvisioningAbandoned, &message);
        Ok(None)
    }

    async fn release(&self, claim: &Claim) -> Result<(), Problem> {
        self.close_attempt(claim);
        let release = |claim: &Claim| {
            let finalizers = claim.metadata.finalizers_without(&self.cx.names.claim_finalizer);
            Some(json!({"metadata": {"finalizers": finalizers, "annotations": {records::INTENT: null}}}))
        };
        self.cx.kube.amend(claim, Part::Object, release).await
    }
}

/// Such as " in eu-west-1a".
fn describe(places: &[Segment]) -> String {
    let zones = zones(places);
    if zones.is_empty() { zones } else { format!(" in {zones}") }
}
