//! Grows or modifies a claim's disk, and keeps the claim's status true along the way.

mod decide;
mod modify;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hawser_provider::{Error, ErrorClass, Size};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use self::decide::{Growth, Step};
use super::{Context, sizes};
use crate::{
    cache::View,
    kube_api::Part,
    names,
    objects::{Claim, Key, Object, PersistentVolume},
    problem::{Problem, Severity},
    queue::{Job, Work},
    report::{Activity, Reason, Success, failure_message},
};

pub(super) struct Resize {
    pub(super) cx: Arc<Context>,
}

pub(super) fn pending(view: View<'_>, key: &Key) -> Option<Work<Step>> {
    decide::decide(view, key).filter(|work| !matches!(work.next, Ok(Step::ForgetOldSize(_))))
}

impl Job for Resize {
    const QUEUE: &'static str = "resize";
    type Step = Step;
    type Memory = modify::Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide::decide(view, key))
    }

    async fn act(&self, step: &Step, memory: &mut modify::Memory) -> Result<Option<Success>, Problem> {
        let kube = &self.cx.kube;
        match step {
            Step::Start { claim, target } => {
                kube.patch(&**claim, Part::Status, status::started(claim, *target, &self.now())).await?;
                let message = format!("Growing volume {} to {target}", claim.spec.volume_name);
                self.cx.report.note(&claim.subject(), Reason::Resizing, &message);
            }
            Step::Grow(growth) => return self.grow(growth).await.map(Some),
            Step::Modify(step) => return self.modify(step, memory).await,
            Step::ForgetOldSize(pv) => {
                let patch = json!({"metadata": {"annotations": {names::PRE_RESIZE_CAPACITY: null}}});
                kube.patch(&**pv, Part::Object, patch).await?;
            }
        }
        Ok(None)
    }
}

impl Resize {
    async fn grow(&self, growth: &Growth) -> Result<Success, Problem> {
        let (cx, claim) = (&self.cx, &*growth.claim);
        let cloud = cx.cloud(growth.pv.expand_secret().as_ref()).await?;
        let mut turn = cx.dispatcher.turn(&cloud, &growth.disk).await;
        // A disk never shrinks, so a size that the user has taken back must not be sent.
        cx.kube.confirm(claim).await?;
        let size = match turn.grow(growth.target).await {
            Ok(size) => size,
            Err(problem) => return Err(self.record_failure(growth, problem).await),
        };
        sizes::raise(cx, &turn, size).await?;
        drop(turn);

        let needs_node = cloud.account().resizer().is_some_and(|resizer| resizer.needs_node(&growth.volume));
        cx.kube.amend(&*growth.pv, Part::Object, |pv| grown_volume(pv, size, needs_node)).await?;
        let (now, grown) = (self.now(), format!("Disk {} has grown to {size}", growth.disk));
        if needs_node {
            cx.kube.amend(claim, Part::Status, |claim| Some(status::waiting_for_node(claim, &now))).await?;
            let message = format!("{grown}. The node grows the file system while a pod uses the volume");
            Ok(Success::new(Reason::FileSystemResizeRequired, message))
        } else {
            cx.kube.amend(claim, Part::Status, |claim| Some(status::finished(claim, size, &now))).await?;
            Ok(Success::new(Reason::VolumeResizeSuccessful, grown))
        }
    }

    /// Puts in the status whether the size was refused, which decides if a lower request may replace it.
    async fn record_failure(&self, growth: &Growth, problem: Problem) -> Problem {
        use ErrorClass::{Invalid, NotFound, OverQuota, Throttled, Unavailable};
        let (problem, now) = match problem {
            Problem::Cloud(
                error @ Error { class: Invalid | OverQuota | NotFound, may_have_happened: false, .. },
            ) => (Problem::Infeasible { size: growth.target, error }, self.now()),
            // These say nothing about the size, either way.
            Problem::Cloud(Error { class: Throttled | Unavailable, may_have_happened: false, .. }) => {
                return problem;
            }
            problem => (problem, self.now()),
        };
        let open = problem.severity() != Severity::Failure
            || matches!(problem, Problem::Cloud(Error { may_have_happened: true, .. }));
        if open && !growth.claim.has_condition(status::CONTROLLER_ERROR) {
            return problem;
        }
        let infeasible = matches!(problem, Problem::Infeasible { .. } | Problem::DiskGone(_));
        let message = failure_message(Activity::Resize, &problem);
        let patch = |claim: &_| {
            if open {
                status::uncertain(claim, &now)
            } else {
                status::refused(claim, &message, infeasible, &now)
            }
        };
        self.try_to_show(&growth.claim, patch).await;
        problem
    }

    async fn try_to_show(&self, claim: &Claim, patch: impl Fn(&Claim) -> serde_json::Value) {
        if let Err(unwritten) = self.cx.kube.amend(claim, Part::Status, |claim| Some(patch(claim))).await {
            tracing::warn!(claim = %claim.metadata.key(), %unwritten, "cannot write the claim's status");
        }
    }

    fn now(&self) -> Time {
        Time(self.cx.env.clock.now())
    }
}

fn grown_volume(pv: &PersistentVolume, size: Size, needs_node: bool) -> Option<serde_json::Value> {
    let old = pv.capacity().ok().filter(|old| *old < size)?;
    let mut patch = json!({"spec": {"capacity": {"storage": size.to_string()}}});
    if needs_node && pv.metadata.annotation(names::PRE_RESIZE_CAPACITY).is_none() {
        patch["metadata"] = json!({"annotations": {names::PRE_RESIZE_CAPACITY: old.to_string()}});
    }
    Some(patch)
}
