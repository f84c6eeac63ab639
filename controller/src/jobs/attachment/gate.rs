//! Attachments of a driver whose nodes open their volumes themselves. A gatekeeper lets each in, and sees it out.

use std::sync::Arc;

use hawser_provider::{Departure, DiskId, ErrorClass, Visit, Volume};
use serde_json::json;

use super::{Attachments, decide};
use crate::{
    cache::View,
    kube_api::Part,
    names,
    objects::{Key, NodeUse, Object, PersistentVolume, VolumeAttachment},
    problem::Problem,
    records::{self, Admitted},
    report::{Activity, Reason, Success},
};

#[derive(Debug)]
pub(crate) struct Guest {
    attachment: Arc<VolumeAttachment>,
    pub(crate) pv: Arc<PersistentVolume>,
    volume: Volume,
    pub(crate) disk: DiskId,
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
        (true, _, false) => return None,
        (false, true, true) if meta.annotation(records::ADMITTED).is_some() => return None,
        (true, _, true) => match guest() {
            Err(_) if is_vouched_for(attachment) => {
                return Some((Activity::Detach, Ok(decide::Step::LetGo(Arc::clone(attachment)))));
            }
            guest => (Activity::Detach, Step::Dismiss, guest),
        },
        // One that we could not see out is better left as it is.
        (false, true, _) => (Activity::Attach, Step::Adopt, Ok(guest().ok()?)),
        (false, false, _) => {
            (Activity::Attach, Step::Admit, guest().and_then(|guest| guest.may_enter(view).map(|()| guest)))
        }
    };
    Some((activity, guest.map(|guest| decide::Step::Gate(step, guest))))
}

/// An operator says that the node no longer has the volume open.
pub(crate) fn is_vouched_for(attachment: &VolumeAttachment) -> bool {
    attachment
        .metadata
        .annotation(names::UNMAPPED)
        .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

impl Guest {
    pub(crate) fn of(view: View<'_>, attachment: &Arc<VolumeAttachment>) -> Result<Self, Problem> {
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

    /// Kubelet reports a volume in use before it maps it, so even an old report that lacks it is proof. Only it has
    /// to come from the machine that was admitted, and not from a successor under the same name.
    pub(crate) fn departure(&self, node: Option<&NodeUse>, driver: &str) -> Departure {
        let has_let_go = |node: &NodeUse| {
            self.is_admitted_on(node) && !node.handles_in_use(driver).any(|used| used == self.volume.handle)
        };
        let is_clean = !self.attachment.status.attached
            || is_vouched_for(&self.attachment)
            || node.is_some_and(has_let_go);
        if is_clean { Departure::Clean } else { Departure::Unclean }
    }

    fn is_admitted_on(&self, node: &NodeUse) -> bool {
        let record = records::decode::<Admitted>(&self.attachment.metadata, records::ADMITTED);
        matches!(record, Ok(Some(Admitted { machine: Some(machine), .. })) if machine == node.machine())
    }

    pub(crate) fn visit(&self, node: Option<&NodeUse>) -> Visit {
        let addresses = node.into_iter().flat_map(NodeUse::addresses).collect();
        Visit { node: self.attachment.node().into(), addresses, volume: self.volume.clone() }
    }
}

impl Attachments {
    pub(super) async fn keep_gate(&self, step: &Step, guest: &Guest) -> Result<Option<Success>, Problem> {
        match step {
            Step::Admit => self.admit(guest).await.map(Some),
            Step::Adopt => self.guard(guest, self.node_of(guest).await?.as_ref()).await.map(|()| None),
            Step::Dismiss => self.dismiss(guest).await.map(Some),
        }
    }

    async fn admit(&self, guest: &Guest) -> Result<Success, Problem> {
        let (cx, Guest { attachment, pv, disk, .. }) = (&self.cx, guest);
        let cloud = cx.cloud(pv.gate_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, disk).await;
        cx.look(|view| guest.may_enter(view))?;
        let name = attachment.node();
        let node = self.node_of(guest).await?.ok_or_else(|| Problem::NodeUnregistered(name.into()))?;
        self.guard(guest, Some(&node)).await?;

        turn.admit(&guest.visit(Some(&node))).await?;
        let live = cx.kube.latest(&**attachment).filter(|now| !now.metadata.is_deleting());
        let status = json!({"status": {"attached": true, "attachError": null}});
        cx.kube.patch(&*live.ok_or(Problem::Outdated)?, Part::Status, status).await?;
        Ok(Success::new(Reason::VolumeAttached, format!("Disk {disk} is free for node {name} to map")))
    }

    async fn node_of(&self, guest: &Guest) -> Result<Option<NodeUse>, Problem> {
        self.cx.kube.fetch(&Key::cluster(guest.attachment.node())).await
    }

    /// Also proves that the attachment is still live, by a write or else by a read.
    async fn guard(
        &self,
        Guest { attachment, pv, .. }: &Guest,
        node: Option<&NodeUse>,
    ) -> Result<(), Problem> {
        let (cx, meta) = (&self.cx, &attachment.metadata);
        self.protect(pv).await?;
        let finalizer = &cx.names.attacher_finalizer;
        let vendors = records::decode::<Admitted>(meta, records::ADMITTED)?
            .map_or(meta.has_finalizer(finalizer), |it| it.vendors);
        let record = records::encode(&Admitted { machine: node.map(|node| node.machine().into()), vendors });
        if meta.has_finalizer(finalizer) && meta.annotation(records::ADMITTED) == Some(&record) {
            return cx.kube.confirm(&**attachment).await;
        }
        let metadata = json!({"finalizers": meta.finalizers_with(finalizer), "annotations": {records::ADMITTED: record}});
        cx.kube.patch(&**attachment, Part::Object, json!({"metadata": metadata})).await
    }

    async fn dismiss(&self, guest: &Guest) -> Result<Success, Problem> {
        let (Guest { attachment, disk, .. }, name) = (guest, guest.attachment.node());
        let node = self.node_of(guest).await?;
        let departure = guest.departure(node.as_ref(), self.cx.report.driver);
        let mut message = format!("Disk {disk} is no longer in use on node {name}");
        match self.see_out(guest, node.as_ref(), departure).await {
            Ok(fenced) if fenced.is_empty() => {}
            Ok(fenced) => {
                let warning = format!(
                    "Node {name} may still have disk {disk} mapped, so its client {} was fenced. Writes that it had \
                     not flushed are lost; restart the node before it uses the volume again",
                    fenced.join(" and ")
                );
                self.note(attachment, Reason::ClientFenced, &warning);
            }
            // Nothing can write, and only tidying is left. A namespace that is deleted loses its Secrets first.
            Err(Problem::SecretUnreadable { secret, is_missing: true, .. })
                if departure == Departure::Clean =>
            {
                self.cx.kube.confirm(&**attachment).await?;
                message += &format!(". Its marks on the disk stay, since Secret {secret} is gone");
            }
            Err(Problem::Cloud(error)) if is_vouched_for(attachment) => {
                message += &format!(". Its marks on the disk may stay: {error}");
            }
            Err(problem) => return Err(problem),
        }
        self.let_go(attachment).await?;
        Ok(Success::new(Reason::VolumeDetached, message))
    }

    /// Returns the clients that were fenced.
    async fn see_out(
        &self,
        guest: &Guest,
        node: Option<&NodeUse>,
        departure: Departure,
    ) -> Result<Vec<String>, Problem> {
        let (cx, visit) = (&self.cx, guest.visit(node));
        let cloud = cx.cloud(guest.pv.gate_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, &guest.disk).await;
        // The same name comes back whenever the volume returns to the node, and that attachment is not ours to end.
        cx.kube.confirm(&*guest.attachment).await?;
        // That word is taken where there is no client to fence.
        let is_off = node.is_some_and(|node| node.is_declared_off() && guest.is_admitted_on(node));
        match turn.dismiss(&visit, departure).await {
            Err(error) if error.class == ErrorClass::Conflict && is_off => {
                Ok(turn.dismiss(&visit, Departure::Clean).await?)
            }
            outcome => Ok(outcome?),
        }
    }
}
