//! Attachments of a driver whose nodes open their volumes themselves. A gatekeeper lets each in, and sees it out.

use std::sync::Arc;

use hawser_provider::{Departure, DiskId, Visit, Volume};
use serde_json::json;

use super::{Attachments, decide};
use crate::{
    cache::View,
    kube_api::Part,
    names,
    objects::{Key, NodeUse, Object, PersistentVolume, VolumeAttachment},
    problem::Problem,
    report::{Activity, Reason, Success},
};

#[derive(Debug)]
pub(crate) struct Guest {
    attachment: Arc<VolumeAttachment>,
    pv: Arc<PersistentVolume>,
    volume: Volume,
    disk: DiskId,
}

#[derive(Debug)]
pub(crate) enum Step {
    Admit,
    /// A vendor's controller let it in, and left nothing that would make its end wait for us.
    Adopt,
    Dismiss,
}

pub(super) fn decide(
    view: View<'_>,
    attachment: &Arc<VolumeAttachment>,
) -> Option<(Activity, Result<decide::Step, Problem>)> {
    let meta = &attachment.metadata;
    let is_guarded = meta.has_finalizer(&view.names.attacher_finalizer);
    let guest = || Guest::of(view, attachment);
    let (activity, step, guest) = match (meta.is_deleting(), attachment.status.attached, is_guarded) {
        (true, _, false) | (false, true, true) => return None,
        (true, _, true) => match guest() {
            Err(_) if is_vouched_for(attachment) => {
                return Some((Activity::Detach, Ok(decide::Step::LetGo(Arc::clone(attachment)))));
            }
            guest => (Activity::Detach, Step::Dismiss, guest),
        },
        // One that we could not see out is better left as it is.
        (false, true, false) => (Activity::Attach, Step::Adopt, Ok(guest().ok()?)),
        (false, false, _) => {
            (Activity::Attach, Step::Admit, guest().and_then(|guest| guest.may_enter(view).map(|()| guest)))
        }
    };
    Some((activity, guest.map(|guest| decide::Step::Gate(step, guest))))
}

/// An operator says that the node no longer has the volume open.
pub(super) fn is_vouched_for(attachment: &VolumeAttachment) -> bool {
    attachment
        .metadata
        .annotation(names::UNMAPPED)
        .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

impl Guest {
    fn of(view: View<'_>, attachment: &Arc<VolumeAttachment>) -> Result<Self, Problem> {
        let pv = decide::volume_of(view, attachment)?;
        let (disk, volume) = view.disk_of(pv)?;
        Ok(Self { attachment: Arc::clone(attachment), pv: Arc::clone(pv), volume, disk })
    }

    fn may_enter(&self, view: View<'_>) -> Result<(), Problem> {
        if self.pv.metadata.is_deleting() {
            return Err(Problem::VolumeDeleting(self.pv.name().into()));
        }
        decide::require_sole_holder(view, &self.attachment, &self.disk, &self.volume)
    }

    fn visit(&self, node: Option<&NodeUse>) -> Visit {
        let addresses = node.into_iter().flat_map(NodeUse::addresses).collect();
        Visit { node: self.attachment.node().into(), addresses, volume: self.volume.clone() }
    }
}

impl Attachments {
    pub(super) async fn keep_gate(&self, step: &Step, guest: &Guest) -> Result<Option<Success>, Problem> {
        match step {
            Step::Admit => self.admit(guest).await.map(Some),
            Step::Adopt => self.guard(guest).await.map(|()| None),
            Step::Dismiss => self.dismiss(guest).await.map(Some),
        }
    }

    async fn admit(&self, guest: &Guest) -> Result<Success, Problem> {
        let (cx, Guest { attachment, pv, disk, .. }) = (&self.cx, guest);
        let cloud = cx.cloud(pv.gate_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, disk).await;
        cx.look(|view| guest.may_enter(view))?;
        self.guard(guest).await?;

        let name = attachment.node();
        let node = cx.kube.fetch::<NodeUse>(&Key::cluster(name)).await?;
        let node = node.ok_or_else(|| Problem::NodeUnregistered(name.into()))?;
        turn.admit(&guest.visit(Some(&node))).await?;
        let live = cx.kube.latest(&**attachment).filter(|now| !now.metadata.is_deleting());
        let status = json!({"status": {"attached": true, "attachError": null}});
        cx.kube.patch(&*live.ok_or(Problem::Outdated)?, Part::Status, status).await?;
        Ok(Success::new(Reason::VolumeAttached, format!("Disk {disk} is free for node {name} to map")))
    }

    /// Also proves that the attachment is still live, by a write or else by a read.
    async fn guard(&self, Guest { attachment, pv, .. }: &Guest) -> Result<(), Problem> {
        let (cx, meta) = (&self.cx, &attachment.metadata);
        self.protect(pv).await?;
        let finalizer = &cx.names.attacher_finalizer;
        if meta.has_finalizer(finalizer) {
            return cx.kube.confirm(&**attachment).await;
        }
        let patch = json!({"metadata": {"finalizers": meta.finalizers_with(finalizer)}});
        cx.kube.patch(&**attachment, Part::Object, patch).await
    }

    async fn dismiss(&self, guest: &Guest) -> Result<Success, Problem> {
        let (cx, Guest { attachment, pv, disk, volume }) = (&self.cx, guest);
        let cloud = cx.cloud(pv.gate_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, disk).await;
        // The same name comes back whenever the volume returns to the node, and that attachment is not ours to end.
        cx.kube.confirm(&**attachment).await?;

        let name = attachment.node();
        let node = cx.kube.fetch::<NodeUse>(&Key::cluster(name)).await?;
        // Kubelet reports a volume in use before it maps it, so even an old report that lacks it is proof.
        let is_unused =
            |node: &NodeUse| !node.handles_in_use(cx.report.driver).any(|used| used == volume.handle);
        let is_clean =
            !attachment.status.attached || is_vouched_for(attachment) || node.as_ref().is_some_and(is_unused);
        let departure = if is_clean { Departure::Clean } else { Departure::Unclean };
        let fenced = turn.dismiss(&guest.visit(node.as_ref()), departure).await?;
        if !fenced.is_empty() {
            let message = format!(
                "Node {name} may still have disk {disk} mapped, so its client {} was fenced. Writes that it had not \
                 flushed are lost; restart the node before it uses the volume again",
                fenced.join(" and ")
            );
            self.note(attachment, Reason::ClientFenced, &message);
        }
        self.let_go(attachment).await?;
        Ok(Success::new(Reason::VolumeDetached, format!("Disk {disk} is no longer in use on node {name}")))
    }
}
