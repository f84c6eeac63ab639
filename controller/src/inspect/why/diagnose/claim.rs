//! The checks of a claim and its volume: binding, growth and the end.

use super::{Evidence, Part, Trail, Verdict, held_by_finalizers};
use crate::{
    inspect::{Held, HeldState, pods},
    jobs::{Outlook, reclaim::require_unattached, resize::status},
    objects::{Claim, Object},
    problem::{ClassKind, Problem},
    report::{Activity, Reason},
};

impl Trail<'_> {
    pub(super) async fn claim_deletion(&self) -> Option<Verdict> {
        let claim = self.claim.filter(|claim| claim.metadata.is_deleting())?;
        let users = self.inspector.pods_using(&claim.metadata.key()).await;
        if let Some(user) = users.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let cause = format!("the claim is deleted, but pod {} still names it", pods::key_of(user));
            let next = if self.pv.is_some_and(|pv| pv.spec.persistent_volume_reclaim_policy == "Delete") {
                "Delete the pod, and the claim and its disk go. To keep the data, first set the volume's policy to Retain"
            } else {
                "Delete the pod, and the claim goes"
            };
            return Some(Verdict::blocked(Part::Claim, cause, next));
        }
        // The pod is on its way out, and the claim only waits for that.
        if !users.is_empty()
            && let Some(verdict) = self.mounting().await
        {
            return Some(verdict);
        }
        match self.work_on(claim).filter(|work| work.activity == Activity::Provision) {
            Some(work) => Some(self.pending(Part::Claim, work, None, None).await),
            None => held_by_finalizers(Part::Claim, &**claim),
        }
    }

    pub(super) async fn binding(&self) -> Option<Verdict> {
        let key = self.claim_key.as_ref()?;
        let Some(claim) = self.claim else {
            let is_its = |held: &Held| {
                key.namespace == held.namespace && key.name == held.claim && held.state == HeldState::Held
            };
            if let Some(held) = self.inspector.held().into_iter().find(is_its) {
                let cause =
                    format!("claim {key} was deleted, but its disk is held until {:.0}", held.expires);
                return Some(Verdict::blocked(
                    Part::Claim,
                    cause,
                    format!("Run hawser trash restore pvc/{key}"),
                ));
            }
            return Some(Verdict::blocked(
                Part::Claim,
                format!("claim {key} does not exist"),
                "Create it, or correct the pod",
            ));
        };
        if claim.is_unbound() {
            return self.provisioning(claim).await;
        }
        let name = &claim.spec.volume_name;
        let Some(pv) = self.pv else {
            let next = "Write the volume again for the same disk, or delete the claim";
            return Some(Verdict::blocked(Part::Volume, format!("volume {name} does not exist"), next));
        };
        let other =
            pv.spec.claim_ref.as_ref().filter(|it| !it.uid.is_empty() && it.uid != claim.metadata.uid);
        if let Some(other) = other {
            let cause =
                format!("volume {name} is reserved for another claim, or an earlier one: {}", other.key());
            return Some(Verdict::blocked(
                Part::Volume,
                cause,
                "If its data is this claim's, remove the volume's claimRef",
            ));
        }
        if claim.status.phase == "Bound" {
            return None;
        }
        Some(match self.last_event_of(claim, "VolumeMismatch").await {
            Some(message) => Verdict::blocked(Part::Claim, message, "Make the claim and the volume agree"),
            None => Verdict::waiting(Part::Claim, "Kubernetes has yet to bind the two"),
        })
    }

    async fn provisioning(&self, claim: &Claim) -> Option<Verdict> {
        let name = claim.class_name();
        if name.is_empty() {
            let cause = "the claim names no StorageClass, and no volume fits it";
            return Some(Verdict::blocked(
                Part::Claim,
                cause,
                "Make it again with a class, or write a volume for it",
            ));
        }
        let Some(class) = self.inspector.cache.classes.named(name) else {
            return Some(Verdict::of(Part::Claim, &ClassKind::Storage.missing(name)));
        };
        let failure = async || self.last_event_of(claim, &Reason::ProvisioningFailed.to_string()).await;
        if class.waits_for_consumer() && claim.selected_node().is_none() {
            // It may have been handed back for want of capacity, and be between two tries.
            if let Some(message) = failure().await.filter(|_| self.pod.is_some()) {
                return Some(Verdict::reported(Part::Claim, &message));
            }
            let unused = Verdict::waiting(Part::Claim, "its class makes a disk only once a pod is scheduled");
            return self.scheduling().or(Some(unused.then("Start a pod that uses the claim")));
        }
        if let Some(work) = self.work_on(claim) {
            return Some(self.pending(Part::Claim, work, None, None).await);
        }
        Some(match (self.lens, failure().await) {
            (_, Some(message)) => Verdict::reported(Part::Claim, &message),
            (Some(_), None) => {
                Verdict::waiting(Part::Claim, "Kubernetes has yet to bind it, or to ask for a disk")
            }
            (None, None) => Verdict::waiting(Part::Claim, format!("it waits for {}", class.provisioner))
                .then("Check that provisioner. It is not one that this command looks at"),
        })
    }

    pub(super) async fn resize(&self) -> Option<Verdict> {
        let claim = self.claim?;
        if let Some(work) = self.work_on(claim) {
            let error = if work.activity == Activity::Modify {
                status::MODIFY_ERROR
            } else {
                status::CONTROLLER_ERROR
            };
            return Some(self.pending(Part::Claim, work, None, claim.condition_message(error)).await);
        }
        if let Some(message) = claim.condition_message(status::NODE_ERROR) {
            return Some(
                Verdict::blocked(Part::Claim, message, "See the node plugin's log").by(Evidence::Kubelet),
            );
        }
        claim.has_condition(status::FILE_SYSTEM_PENDING).then(|| {
            let waiting = Verdict::waiting(Part::Claim, "the disk has grown, and its file system has yet to");
            if self.pod.is_some() { waiting } else { waiting.then("Start a pod that uses the claim") }
        })
    }

    pub(super) async fn reclaim(&self) -> Option<Verdict> {
        let pv = self.pv?;
        if let Some(work) = self.lens.and_then(|lens| Outlook::of_volume(lens.view, pv)) {
            let disk = self.disk.as_ref().and_then(Option::as_ref).filter(|_| work.problem.is_none());
            let held = disk.and_then(|disk| require_unattached(disk).err()).map(Problem::Cloud);
            return Some(self.pending(Part::Volume, work, held, None).await);
        }
        if let Some(held) = self.lens.and_then(|lens| Held::of(pv, lens.driver())) {
            let cause = match held.state {
                HeldState::Restoring => "its restore is unfinished".into(),
                _ => format!("its claim is gone, and its disk is held until {:.0}", held.expires),
            };
            return Some(
                Verdict::waiting(Part::Volume, cause)
                    .then(format!("To have it back, run hawser trash restore pv/{}", held.volume)),
            );
        }
        if let Some(claim) = self.claim.filter(|_| pv.metadata.is_deleting()) {
            let cause = format!("the volume is deleted, but stays while {} is bound to it", claim.subject());
            let next = "To keep the data, set the volume's policy to Retain before the claim is deleted";
            return Some(Verdict::blocked(Part::Volume, cause, next));
        }
        held_by_finalizers(Part::Volume, &**pv).or_else(|| {
            let kept = Verdict::blocked(
                Part::Volume,
                "its claim is gone, and the volume is kept",
                "Remove its claimRef to let a new claim have it, or delete the volume and then the disk",
            );
            matches!(&*pv.status.phase, "Released" | "Failed").then_some(kept)
        })
    }

    fn work_on(&self, claim: &Claim) -> Option<Outlook> {
        Outlook::of_claim(self.lens?.view, claim, &self.inspector.cluster_id)
    }

    async fn last_event_of(&self, claim: &Claim, reason: &str) -> Option<String> {
        self.inspector.last_event((&claim.metadata.key(), &claim.metadata.uid), &[reason], None).await
    }
}
