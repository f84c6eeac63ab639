//! VolumeSnapshotContents: take the snapshot, see it ready, and delete it.
//!
//! From before a snapshot is asked for until it is ready, its content carries a [`Taking`](crate::records::Taking).
//! With that, whatever the request left can be found by name.

mod decide;
mod delete;
pub(super) mod in_tree;
pub(crate) mod parameters;
mod rations;
mod take;

use std::sync::Arc;

use hawser_provider::{Operation, OperationState};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use tokio::time::Instant;

pub(super) use self::decide::pending;
pub(crate) use self::decide::rehearse;
use self::{
    decide::{Action, Step},
    rations::Rations,
};
use super::Context;
use crate::{
    dispatch::Cloud,
    kube_api::Part,
    names,
    objects::{Content, Key},
    problem::Problem,
    queue::{Job, Work, is_failure},
    records,
    report::{Activity, Success, failure_message},
};

pub(super) struct Snapshots {
    cx: Arc<Context>,
    rations: Rations,
}

pub(super) struct Memory {
    /// The last request that may have made a snapshot, or removed one whose name is to be used again.
    last_sent: Option<Instant>,
    /// The last of those, if it may still be running.
    operation: Option<Operation>,
    /// Since when the cloud has not known the snapshot.
    unknown_since: Option<Instant>,
}

impl Default for Memory {
    /// Of an attempt that we did not see begin, assume the worst.
    fn default() -> Self {
        Self { last_sent: Some(Instant::now()), operation: None, unknown_since: None }
    }
}

impl Job for Snapshots {
    const QUEUE: &'static str = "snapshot";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide::decide(view, key, &self.cx.cluster_id))
    }

    async fn act(&self, step: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        let Step { content, secret, action } = step;
        let cloud = || self.cx.cloud(secret.as_ref());
        match action {
            Action::Take(attempt) => self.take(&*cloud().await?, content, attempt, memory).await?,
            Action::Await { id, begun } => {
                return self
                    .await_ready(&*cloud().await?, content, id, begun.as_ref(), memory)
                    .await
                    .map(Some);
            }
            Action::Forget(annotations) => self.forget(content, annotations).await?,
            Action::Delete { id, begun } => {
                return self
                    .delete(&*cloud().await?, content, id.as_ref(), begun.as_ref(), memory)
                    .await
                    .map(Some);
            }
            Action::LetGo => self.let_go(content).await?,
        }
        Ok(None)
    }

    /// Backup tools give up on a snapshot with an error, so a throttle is not shown.
    async fn show(&self, key: &Key, work: &Work<Step>, problem: &Problem) {
        let matters = is_failure(problem);
        let current = self.cx.look(|view| view.contents.get(key).cloned());
        let Some(content) = current.filter(|current| {
            matters && work.activity != Activity::DeleteSnapshot && current.metadata.uid == work.goal.uid
        }) else {
            return;
        };
        let message = failure_message(work.activity, problem);
        let error = json!({"time": Time(self.cx.env.clock.now()), "message": message});
        let if_changed = |Content { status, .. }: &Content| {
            (!status.ready_to_use && status.error.as_ref().is_none_or(|shown| shown.message != message))
                .then(|| json!({"status": {"error": error, "readyToUse": false}}))
        };
        if let Err(unwritten) = self.cx.kube.amend(&*content, Part::Status, if_changed).await {
            tracing::warn!(content = %key, %unwritten, "cannot write the content's status");
        }
    }
}

/// All that marks an attempt.
const MARKS: &[&str] = &[names::SNAPSHOT_BEING_CREATED, records::TAKING];

impl Snapshots {
    pub(super) fn new(cx: &Arc<Context>) -> Self {
        Self { cx: Arc::clone(cx), rations: Rations::default() }
    }

    async fn forget(&self, content: &Content, annotations: &[&str]) -> Result<(), Problem> {
        let removed = serde_json::Map::from_iter(annotations.iter().map(|key| ((*key).into(), json!(null))));
        self.cx.kube.patch(content, Part::Object, json!({"metadata": {"annotations": removed}})).await
    }

    /// Whether a search that starts now finds all that our requests have left.
    fn has_settled(&self, memory: &Memory) -> bool {
        memory.operation.is_none() && memory.last_sent.is_none_or(|at| self.cx.dispatcher.has_settled(at))
    }

    /// Fails while the operation runs, and once if it has failed.
    async fn require_operation_over(&self, cloud: &Cloud, memory: &mut Memory) -> Result<(), Problem> {
        let Some(operation) = &memory.operation else { return Ok(()) };
        let outcome = match cloud.state_of(operation).await? {
            OperationState::Running => return Err(Problem::Cutting),
            OperationState::Unknown(error) => return Err(error.into()),
            OperationState::Failed(error) => Err(error.into()),
            OperationState::Done => Ok(()),
        };
        (memory.operation, memory.last_sent) = (None, Some(Instant::now()));
        outcome
    }

    /// A new snapshot can be unknown to the cloud for one read lag.
    fn require_lasting_absence(&self, memory: &mut Memory, asked_at: Instant) -> Result<(), Problem> {
        let since = *memory.unknown_since.get_or_insert_with(Instant::now);
        let has_lasted = asked_at.saturating_duration_since(since) >= self.cx.dispatcher.policy().read_lag;
        if has_lasted { Ok(()) } else { Err(Problem::Confirming) }
    }
}
