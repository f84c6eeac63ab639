//! Which link of a chain blocks. The checks go in the order of a volume's life, and the first cause wins.

mod attachment;
mod claim;
mod node;
mod pod;

use hawser_provider::DiskState;

use super::{Evidence, Part, Verdict, trail::Trail};
use crate::{
    inspect::Actor,
    jobs::Outlook,
    objects::Object,
    problem::{Problem, Retry, Severity},
};

impl Trail<'_> {
    pub(super) async fn diagnose(&self) -> Option<Verdict> {
        macro_rules! first {
            ($($check:expr),+) => {{
                $(if let Some(verdict) = $check { return Some(verdict); })+
                None
            }};
        }
        first!(
            self.claim_deletion().await,
            self.binding().await,
            self.volume(),
            self.disk(),
            self.scheduling(),
            self.zone(),
            self.attachment().await,
            self.mounting().await,
            self.resize().await,
            self.reclaim().await
        )
    }

    fn volume(&self) -> Option<Verdict> {
        let pv = self.pv?;
        let Some(lens) = self.lens else {
            let mut retired = self.inspector.lenses().filter_map(|lens| lens.view.provider.retired_plugin());
            let retired = retired.find(|retired| pv.is_of(*retired))?;
            let cause = format!("Kubernetes translates {} to no CSI driver", retired.plugin);
            return Some(Verdict::blocked(Part::Volume, cause, retired.advice));
        };
        let problem = lens.view.disk_of(pv).err().filter(|problem| self.applies(problem))?;
        Some(Verdict::of(Part::Volume, &problem))
    }

    fn disk(&self) -> Option<Verdict> {
        // Its disk is meant to go.
        let id = self.disk_id.clone().filter(|_| self.pv.is_some_and(|pv| pv.status.phase != "Released"))?;
        let problem = match self.disk.as_ref()? {
            None => Problem::DiskGone(id),
            Some(disk) if matches!(disk.state, DiskState::Failed | DiskState::Deleting) => {
                Problem::DiskUnusable(id)
            }
            Some(_) => return None,
        };
        Some(Verdict::of(Part::Disk, &problem).by(Evidence::Cloud))
    }

    /// Why work that is due has not been done. `seen` is what the cloud shows in its way, and `shown` is the failure
    /// in the object's status.
    async fn pending(
        &self,
        part: Part,
        work: Outlook,
        seen: Option<Problem>,
        shown: Option<&str>,
    ) -> Verdict {
        let problem = work.problem.filter(|problem| self.applies(problem));
        if let Some(failure) = problem.as_ref().filter(|problem| problem.severity() == Severity::Failure) {
            return Verdict::of(part, failure);
        }
        if let Some(seen) = seen {
            return Verdict::of(part, &seen).by(Evidence::Cloud);
        }
        if let Some(verdict) = self.no_controller(part) {
            return verdict;
        }
        if let Some(message) = shown {
            return Verdict::reported(part, message);
        }
        if let Some(routine) = problem {
            return Verdict::of(part, &routine);
        }
        let (about, reason) = ((&work.subject.key, &*work.subject.uid), work.activity.failure().to_string());
        match self.inspector.last_event(about, &[&reason], work.since).await {
            Some(message) => Verdict::reported(part, &message),
            None => Verdict::waiting(part, format!("the controller has yet to {}", work.activity.verb())),
        }
    }

    fn no_controller(&self, part: Part) -> Option<Verdict> {
        let leadership = self.leadership.filter(|leadership| leadership.acting == Actor::Nobody)?;
        let next = match leadership.stand_down() {
            Some(_) => {
                "Hawser has been told to stand down. Start the vendor's controller, or run hawser upgrade apply"
            }
            None => "Start Hawser or the vendor's controller. If its pods are there, read their logs",
        };
        let cause = format!("no controller is running: nobody holds the leases of {}", self.lens?.driver());
        Some(Verdict::blocked(part, cause, next))
    }

    /// What Hawser would refuse says nothing about a vendor's controller.
    fn applies(&self, problem: &Problem) -> bool {
        problem.retry() != Retry::Rarely || self.leadership.is_none_or(|it| it.acting != Actor::Vendor)
    }
}

fn held_by_finalizers(part: Part, object: &impl Object) -> Option<Verdict> {
    let meta = Some(object.meta()).filter(|meta| meta.is_deleting())?;
    let cause = format!("it is deleted, but held by {}", Vec::from_iter(meta.finalizers.iter()).join(", "));
    Some(Verdict::waiting(part, cause).then("If this lasts, check the controller that owns that finalizer"))
}
