//! The checks of a disk's way to and from a node.

use std::sync::Arc;

use super::{Evidence, Part, Trail, Verdict, held_by_finalizers};
use crate::{
    inspect::{Lens, pods},
    jobs::{
        Outlook,
        attachment::decide::{self, Wanted},
        verify::{Finding, examine},
    },
    objects::VolumeAttachment,
    problem::Problem,
    report::Activity,
};

impl Trail<'_> {
    pub(super) async fn attachment(&self) -> Option<Verdict> {
        let lens = self.lens.filter(|_| self.needs_attachment())?;
        let Some(attachment) = self.attachment else { return self.unasked(lens).await };
        match Outlook::of_attachment(lens.view, attachment) {
            Some(Outlook { problem: Some(Problem::StillAttached(_)), .. }) => self.held_elsewhere(lens).await,
            Some(work) => Some(self.moving(lens, attachment, work).await),
            None => held_by_finalizers(Part::Attachment, &**attachment)
                .or_else(|| self.in_place(lens, attachment)),
        }
    }

    /// Kubernetes makes no attachment while another node has the volume.
    async fn unasked(&self, lens: Lens<'_>) -> Option<Verdict> {
        let node =
            self.node.as_ref().filter(|_| self.pod.as_deref().is_some_and(|pod| !pods::has_ended(pod)))?;
        if let Some(verdict) = self.held_elsewhere(lens).await {
            return Some(verdict);
        }
        if lens.view.hosts.get(node).is_none_or(|host| host.node_id.is_none()) {
            return Some(Verdict::of(Part::Node, &Problem::NodeUnregistered(node.clone())));
        }
        // The driver's CSIDriver may say that it needs none.
        let waiting = Verdict::waiting(Part::Attachment, "Kubernetes has yet to ask for the attach");
        (pods::phase_of(self.pod.as_deref()?) == "Pending").then_some(waiting)
    }

    async fn held_elsewhere(&self, lens: Lens<'_>) -> Option<Verdict> {
        let (view, (disk, volume)) = (lens.view, lens.view.disk_of(self.pv?).ok()?);
        let is_rival = |other: &&Arc<VolumeAttachment>| {
            let is_shared =
                view.volume_of(other).and_then(|pv| pv.volume().ok()).is_some_and(|it| it.access.is_shared());
            Some(other.node()) != self.node.as_deref() && !(is_shared && volume.access.is_shared())
        };
        let rival = view.attachments_of_disk(&disk).find(is_rival)?;
        let holder = rival.node();
        let users = match view.volume_of(rival).and_then(|pv| view.claim_of(pv)) {
            Some(claim) => self.inspector.pods_using(&claim.metadata.key()).await,
            None => Vec::new(),
        };
        let user = users.iter().find(|pod| pods::node_of(pod) == Some(holder));
        let behind = match (Outlook::of_attachment(view, rival), user) {
            (Some(work), _) if work.activity == Activity::Detach => self.moving(lens, rival, work).await,
            _ if self.inspector.node_use(holder).await.is_some_and(|node| !node.is_ready()) => {
                self.node_is_down(holder).await
            }
            (_, Some(pod)) => Verdict::blocked(
                Part::Attachment,
                format!("pod {} uses it there", pods::key_of(pod)),
                "Stop that pod, or run both on one node",
            ),
            (_, None) => Verdict::waiting(Part::Attachment, "Kubernetes has yet to see it unmounted there"),
        };
        let cause = format!("{}: {}", Problem::StillAttached(holder.into()), behind.cause);
        Some(Verdict { part: Part::Attachment, cause, ..behind })
    }

    async fn moving(&self, lens: Lens<'_>, attachment: &Arc<VolumeAttachment>, work: Outlook) -> Verdict {
        let status = &attachment.status;
        let (seen, error) = match work.activity {
            Activity::Attach => (self.obstacle(lens, attachment).await, &status.attach_error),
            _ => (None, &status.detach_error),
        };
        self.pending(Part::Attachment, work, seen, error.as_ref().map(|error| &*error.message)).await
    }

    /// What the cloud shows in the way of an attach.
    async fn obstacle(&self, lens: Lens<'_>, attachment: &Arc<VolumeAttachment>) -> Option<Problem> {
        let (wanted, finding) = self.examined(lens, attachment)?;
        if let held @ Finding::HeldBy(_) = finding {
            return held.into_problem(lens.view, &wanted);
        }
        let cloud = lens.cloud(lens.secret_of(&wanted.pv).as_ref()).await?;
        let Some(machine) = lens.known(cloud.machine(&wanted.machine).await)? else {
            return Some(Problem::MachineGone(wanted.machine));
        };
        let labels = lens.view.nodes.named(attachment.node())?.metadata.labels.to_map();
        let slots = machine.slots.max(lens.view.provider.attach_rules()?.slots(&machine, &labels))?;
        let disks = machine.attachments.len();
        let is_full =
            disks >= slots as usize && machine.attachments.iter().all(|held| held.disk != wanted.disk);
        is_full.then(|| Problem::NodeFull { node: attachment.node().into(), kind: machine.kind, disks })
    }

    fn in_place(&self, lens: Lens<'_>, attachment: &Arc<VolumeAttachment>) -> Option<Verdict> {
        let verdict = match self.examined(lens, attachment)? {
            (wanted, Finding::Free) => Verdict::blocked(
                Part::Disk,
                format!(
                    "disk {} is not on node {}, although its attachment says so",
                    wanted.disk,
                    attachment.node()
                ),
                "Restart the pod, because its mount did not survive. A running Hawser attaches the disk again",
            ),
            (wanted, finding) => Verdict::of(Part::Disk, &finding.into_problem(lens.view, &wanted)?),
        };
        Some(verdict.by(Evidence::Cloud))
    }

    fn examined(&self, lens: Lens<'_>, attachment: &Arc<VolumeAttachment>) -> Option<(Wanted, Finding)> {
        let rules = lens.view.provider.attach_rules()?;
        let wanted = decide::wanted(lens.view, rules, attachment).ok()?;
        let finding =
            examine(self.disk.as_ref()?.as_ref(), &wanted, attachment.published_device(rules).as_ref());
        Some((wanted, finding))
    }
}
