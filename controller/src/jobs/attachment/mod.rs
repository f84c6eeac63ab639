//! VolumeAttachments: attach, detach, and the second look at one that bulk verify doubts.

mod attach;
pub(crate) mod decide;
mod detach;
mod forced;
mod gate;
mod judge;
mod recheck;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hawser_provider::{AttachRules, DiskId, Error, ErrorClass, Operation, Scope};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use self::decide::Step;
pub(crate) use self::gate::{Guest, is_vouched_for};
use super::{Context, limits::Limits, verify::Watchlist};
use crate::{
    cache::View,
    dispatch::{Patience, Turn},
    kube_api::Part,
    objects::{Key, Object, PersistentVolume, VolumeAttachment},
    problem::{Problem, Severity, attaches_nothing},
    queue::{Job, Work},
    records::{self, Target},
    report::{Activity, Reason, Success, failure_message},
};

pub(super) struct Attachments {
    cx: Arc<Context>,
    watchlist: Arc<Watchlist>,
    limits: Arc<Limits>,
}

#[derive(Default)]
pub(super) struct Memory {
    /// The cloud has answered an attach with "in use", so asking again tells us nothing new.
    told_in_use: bool,
    /// An attach has been sent, or was about to be.
    asked: bool,
    /// The node has been asked whether it still uses the disk. A Node is large, and a detach may fail for days.
    use_checked: bool,
    /// When the detach was first found to be forced. The node has mounted nothing since.
    forced_at: Option<tokio::time::Instant>,
}

pub(super) fn pending(view: View<'_>, key: &Key) -> Option<Work<Step>> {
    decide::decide(view, key, false).filter(|work| !matches!(work.next, Ok(Step::Gate(gate::Step::Adopt, _))))
}

impl Job for Attachments {
    const QUEUE: &'static str = "attachment";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        let suspect = self.watchlist.is_suspect(key);
        self.cx.look(|view| decide::decide(view, key, suspect))
    }

    async fn act(&self, step: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        match step {
            Step::Attach(wanted) => self.attach(wanted, memory).await.map(Some),
            Step::Detach { attachment, target, secret } => {
                self.detach(attachment, target, secret.as_ref(), memory).await.map(Some)
            }
            Step::Recheck(wanted) => {
                let outcome = self.recheck(wanted, memory).await;
                // After a failure it is the next round that brings the attachment back here.
                if !outcome.as_ref().is_err_and(|problem| problem.severity() != Severity::Failure) {
                    self.watchlist.rechecked(&wanted.attachment.meta().key(), !matches!(outcome, Ok(None)));
                }
                outcome
            }
            Step::Gate(step, guest) => self.keep_gate(step, guest).await,
            Step::MarkAttached(attachment) => self
                .cx
                .kube
                .patch(&**attachment, Part::Status, json!({"status": {"attached": true}}))
                .await
                .map(|()| None),
            Step::LetGo(attachment) => self.let_go(attachment).await.map(|()| None),
        }
    }

    async fn show(&self, key: &Key, work: &Work<Step>, problem: &Problem) {
        // Kubernetes does one thing at a time to a volume, and will not end the rival until this attach has failed.
        if problem.severity() != Severity::Failure && !matches!(problem, Problem::StillAttached(_)) {
            return;
        }
        let field = match work.activity {
            Activity::Attach => "attachError",
            Activity::Detach => "detachError",
            _ => return,
        };
        let current = self.cx.look(|view| view.attachments.get(key).cloned());
        let Some(attachment) = current.filter(|current| current.metadata.uid == work.goal.uid) else {
            return;
        };
        let (message, attaching) =
            (failure_message(work.activity, problem), work.activity == Activity::Attach);
        let error = json!({
            "time": Time(self.cx.env.clock.now()),
            "message": message,
            "errorCode": attaching.then(|| problem.grpc_code() as u8),
        });
        let if_changed = |current: &VolumeAttachment| {
            let shown = if attaching { &current.status.attach_error } else { &current.status.detach_error };
            let outdated = attaching && current.status.attached;
            (!outdated && shown.as_ref().is_none_or(|shown| shown.message != message))
                .then(|| json!({"status": {field: error}}))
        };
        if let Err(unwritten) = self.cx.kube.amend(&*attachment, Part::Status, if_changed).await {
            tracing::warn!(attachment = %key, %unwritten, "cannot write the attachment's status");
        }
    }
}

impl Attachments {
    pub(super) fn new(cx: &Arc<Context>, watchlist: &Arc<Watchlist>, limits: &Arc<Limits>) -> Self {
        Self { cx: Arc::clone(cx), watchlist: Arc::clone(watchlist), limits: Arc::clone(limits) }
    }

    fn rules(&self) -> Result<&dyn AttachRules, Error> {
        self.cx.provider.attach_rules().ok_or_else(attaches_nothing)
    }

    fn note(&self, attachment: &VolumeAttachment, reason: Reason, message: &str) {
        let subject = self.cx.look(|view| decide::subject(view, attachment));
        self.cx.report.note(&subject, reason, message);
    }

    /// Keeps the volume, and with it the names of its disk and its secret, for as long as it has attachments.
    async fn protect(&self, pv: &PersistentVolume) -> Result<(), Problem> {
        let finalizer = &self.cx.names.attacher_finalizer;
        let protect = |pv: &PersistentVolume| {
            let meta = &pv.metadata;
            (!meta.has_finalizer(finalizer) && !meta.is_deleting())
                .then(|| json!({"metadata": {"finalizers": meta.finalizers_with(finalizer)}}))
        };
        self.cx.kube.amend(pv, Part::Object, protect).await
    }

    /// Stores an operation where a restart finds it, then waits for its outcome.
    async fn see_through(
        &self,
        turn: &mut Turn<'_>,
        attachment: &VolumeAttachment,
        target: &Target,
        operation: Operation,
        patience: &Patience,
    ) -> Result<Result<(), Error>, Problem> {
        let record = records::encode(&Target { operation: Some(operation.clone()), ..target.clone() });
        let patch = json!({"metadata": {"annotations": {records::TARGET: record}}});
        self.cx.kube.amend(attachment, Part::Object, |_| Some(patch.clone())).await?;
        let outcome = turn.cloud.outcome_of(&operation, patience).await;
        turn.note_change();
        Ok(outcome?.map_err(|error| own_share(error, &turn.disk)))
    }

    /// An operation left running could undo what comes next. Returns why it failed, if it did.
    async fn await_recorded_operation(
        &self,
        turn: &Turn<'_>,
        target: &Target,
    ) -> Result<Option<Error>, Problem> {
        let Some(operation) = &target.operation else { return Ok(None) };
        let patience = self.cx.dispatcher.patience("working on an earlier attach or detach");
        Ok(turn.cloud.outcome_of(operation, &patience).await?.err().map(|error| own_share(error, &turn.disk)))
    }
}

/// What a failed update means for one of its disks. Another disk's fault says nothing about this one.
fn own_share(error: Error, disk: &DiskId) -> Error {
    match &error.scope {
        Scope::Disk(culprit) if culprit != disk => {
            Error::new(ErrorClass::Conflict, "another disk in the same update of the machine failed")
        }
        _ => error,
    }
}
