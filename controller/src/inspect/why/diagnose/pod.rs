//! The checks of what the scheduler and kubelet do.

use hawser_provider::Segment;
use k8s_openapi::api::core::v1::Pod;

use super::{Evidence, Part, Trail, Verdict};
use crate::{
    inspect::pods,
    objects::{Object, zones},
    problem::Problem,
};

/// The scheduler's words, before and since Kubernetes 1.33.
const OUT_OF_ZONE: [&str; 3] =
    ["volume node affinity conflict", "no available volume zone", "match PersistentVolume's node affinity"];
const NO_SLOT: &str = "exceed max volume count";
const MOVE_TO_THE_ZONE: &str =
    "Give the pod a node in that zone. To move the data, restore a snapshot in another";

impl Trail<'_> {
    pub(super) fn scheduling(&self) -> Option<Verdict> {
        let pod = self.pod.as_deref().filter(|pod| pods::node_of(pod).is_none())?;
        let Some(said) = refusal(pod) else {
            return Some(Verdict::waiting(Part::Pod, "the scheduler has yet to place the pod"));
        };
        // Further sentences only say that preemption and the like would not help.
        let said = said.split_once(". ").map_or(said, |(first, _)| first).trim_end_matches('.');
        let places = self.pv.map(|pv| pv.spec.node_affinity.places()).unwrap_or_default();
        let verdict = if !places.is_empty() && OUT_OF_ZONE.iter().any(|words| said.contains(words)) {
            let cause =
                format!("the volume is in {}, where no node can take the pod: {said}", describe(&places));
            Verdict::blocked(Part::Volume, cause, MOVE_TO_THE_ZONE)
        } else if said.contains(NO_SLOT) {
            let cause = format!("the nodes that could take the pod are full of volumes: {said}");
            Verdict::blocked(Part::Node, cause, "Add a node, or one of a type that takes more disks")
        } else {
            Verdict::blocked(
                Part::Pod,
                format!("the pod cannot be scheduled: {said}"),
                "Mend what the scheduler names",
            )
        };
        Some(verdict.by(Evidence::Scheduler))
    }

    /// For a pod that was put on its node by hand, or a volume that does not say where its disk is.
    pub(super) fn zone(&self) -> Option<Verdict> {
        let node = self.inspector.cache.nodes.named(self.node.as_ref()?)?;
        let labels = node.metadata.labels.to_map();
        // A label that the node lacks may only be the older spelling of one that it has.
        let conflicts =
            |place: &Segment| place.iter().any(|(key, value)| labels.get(key).is_some_and(|it| it != value));
        let mismatch = |part, what, places: &[Segment]| {
            let own = Some(zones(std::slice::from_ref(&labels))).filter(|zone| !zone.is_empty());
            let own = own.map_or_else(|| "is elsewhere".into(), |zone| format!("is in {zone}"));
            let cause = format!("the {what} is in {}, but node {} {own}", describe(places), node.name());
            (!places.is_empty() && places.iter().all(conflicts))
                .then(|| Verdict::blocked(part, cause, MOVE_TO_THE_ZONE))
        };
        if self.attachment.is_some_and(|attachment| attachment.status.attached) {
            return None;
        }
        mismatch(Part::Volume, "volume", &self.pv?.spec.node_affinity.places()).or_else(|| {
            Some(
                mismatch(Part::Disk, "disk", &self.disk.as_ref()?.as_ref()?.reachable_from)?
                    .by(Evidence::Cloud),
            )
        })
    }

    pub(super) async fn mounting(&self) -> Option<Verdict> {
        let pod = self.pod.as_deref().filter(|pod| !pods::has_ended(pod))?;
        let (name, is_leaving) = (self.node.as_ref()?, pod.metadata.deletion_timestamp.is_some());
        if self.inspector.cache.nodes.named(name).is_none()
            || self.node_use.as_ref().is_some_and(|it| !it.is_ready())
        {
            return Some(self.node_is_down(name).await);
        }
        if !is_leaving && has_its_volumes(pod) {
            return None;
        }
        if self.lens.is_some_and(|lens| lens.view.hosts.get(name).is_some_and(|host| host.node_id.is_none()))
        {
            return Some(Verdict::of(Part::Node, &Problem::NodeUnregistered(name.clone())));
        }
        if is_leaving {
            return Some(Verdict::waiting(
                Part::Pod,
                "kubelet has yet to stop the pod and unmount its volumes",
            ));
        }
        let about = (&pods::key_of(pod), pod.metadata.uid.as_deref()?);
        let failure = self.inspector.last_event(about, &["FailedMount", "FailedMapVolume"], None).await;
        // Kubelet names the volume, and the failure may be another's.
        Some(match failure.filter(|message| self.pv.is_some_and(|pv| message.contains(pv.name()))) {
            Some(message) => {
                Verdict::blocked(Part::Node, message, format!("See the node plugin's log on {name}"))
                    .by(Evidence::Kubelet)
            }
            None => Verdict::waiting(Part::Pod, "kubelet has yet to mount the pod's volumes"),
        })
    }
}

fn refusal(pod: &Pod) -> Option<&str> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == "PodScheduled" && it.status == "False")?.message.as_deref()
}

/// Kubelet makes the sandbox only after the mounts.
fn has_its_volumes(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pods::phase_of(pod) != "Pending"
        || conditions.any(|it| it.type_ == "PodReadyToStartContainers" && it.status == "True")
}

fn describe(places: &[Segment]) -> String {
    let labels =
        || Vec::from_iter(places.iter().flatten().map(|(key, value)| format!("{key}={value}"))).join(", ");
    Some(zones(places)).filter(|zones| !zones.is_empty()).unwrap_or_else(labels)
}
