//! Gets a disk off a machine.

use hawser_provider::{Attachment, AttachmentState, ErrorClass, MachineId, Reply};
use serde_json::json;

use super::{Attachments, Memory, decide};
use crate::{
    cache::Host,
    dispatch::{Stage, Turn},
    kube_api::Part,
    objects::{CsiNode, Key, Node, SecretRef, VolumeAttachment},
    problem::Problem,
    records::Target,
    report::{Reason, Success},
};

impl Attachments {
    pub(super) async fn detach(
        &self,
        attachment: &VolumeAttachment,
        target: &Target,
        secret: Option<&SecretRef>,
        memory: &mut Memory,
    ) -> Result<Success, Problem> {
        let cx = &self.cx;
        let cloud = cx.cloud(secret).await?;
        let mut turn = cx.dispatcher.turn(&cloud, &target.disk).await;
        // The same name comes back whenever the volume returns to the node, and that attachment is not ours to end.
        cx.kube.confirm(attachment).await?;
        self.await_recorded_operation(&turn, target).await?;

        let (Target { disk, machine, .. }, node) = (target, attachment.node());
        // The machine may have been replaced just before the attach reached it. Whichever it is, the disk is to come
        // off this node.
        let message = if self.is_still_needed(attachment, target)? {
            format!("Disk {disk} stays on {machine}, where another attachment uses it")
        } else if is_replaced(&turn, target).await? && !self.is_on_address(node, machine).await? {
            format!("Disk {disk} is off node {node}, whose machine has been replaced")
        } else {
            self.hold_if_forced(attachment, target, &cloud, memory).await?;
            self.warn_if_in_use(attachment, memory).await;
            self.release(&mut turn, machine, attachment, target).await?;
            format!("Detached disk {disk} from node {node} ({machine})")
        };
        self.let_go(attachment).await?;
        Ok(Success::new(Reason::VolumeDetached, message))
    }

    /// By the API server's word, not the cache's.
    pub(super) async fn is_on_address(&self, node: &str, machine: &MachineId) -> Result<bool, Problem> {
        let key = Key::cluster(node);
        let Some(node) = self.cx.kube.fetch::<Node>(&key).await? else { return Ok(false) };
        let csi_node = self.cx.kube.fetch::<CsiNode>(&key).await?;
        Ok(Host::of(&*self.cx.provider, &node, csi_node.as_ref()).machine.is_ok_and(|now| now == *machine))
    }

    pub(super) fn is_still_needed(&self, asker: &VolumeAttachment, target: &Target) -> Result<bool, Problem> {
        let rules = self.rules()?;
        Ok(self.cx.look(|view| decide::is_still_needed(view, rules, asker, target)))
    }

    pub(super) async fn let_go(&self, attachment: &VolumeAttachment) -> Result<(), Problem> {
        // If another finalizer keeps the object, its status must not go on saying that the disk is there.
        let clear = |current: &VolumeAttachment| {
            let status = json!({"attached": false, "attachmentMetadata": null, "attachError": null, "detachError": null});
            (current.metadata.finalizers.len() > 1).then(|| json!({"status": status}))
        };
        self.cx.kube.amend(attachment, Part::Status, clear).await?;
        self.cx.kube.remove_finalizer(attachment, &self.cx.names.attacher_finalizer).await
    }

    /// Returns once `machine` is proved not to hold the disk, and no request of ours can change that.
    /// An operation is stored in `attachment`'s record, which is `target`.
    pub(super) async fn release(
        &self,
        turn: &mut Turn<'_>,
        machine: &MachineId,
        attachment: &VolumeAttachment,
        target: &Target,
    ) -> Result<(), Problem> {
        let dispatcher = &self.cx.dispatcher;
        let patience = dispatcher.patience("detaching the disk");
        let disk = turn.disk.clone();
        let stuck = |problem| match problem {
            Problem::InProgress(_) => Problem::DetachStuck { disk: disk.clone(), machine: machine.clone() },
            other => other,
        };
        let mut device = attachment.published_device(self.rules()?);
        let (mut begun, mut seen_off) = (false, false);
        loop {
            let was_seen_off = std::mem::take(&mut seen_off);
            let (was_settled, mut in_doubt_until) = (turn.is_settled(), turn.in_doubt_until());
            let reply = match turn.detach(machine).await {
                Err(error) if error.class == ErrorClass::NotFound => {
                    // Like a read, this may only mean that the news has not got round.
                    in_doubt_until = in_doubt_until.max((!was_settled).then(|| turn.settles_at()));
                    Reply::AlreadySo
                }
                // What is in the way may be a detach, or an attach that no read shows yet. So it proves nothing.
                Err(error) if error.class == ErrorClass::Conflict => {
                    let leaving = |held: &Attachment| held.state == AttachmentState::Detaching;
                    turn.note_obstruction();
                    while let Some(held) = held_by(turn, machine).await?.filter(leaving) {
                        turn.clear_obstruction();
                        (begun, device) = (true, held.device.or(device));
                        patience.pause().await.map_err(stuck)?;
                    }
                    if !begun {
                        return Err(error.into());
                    }
                    patience.pause().await.map_err(stuck)?;
                    continue;
                }
                reply => reply?,
            };
            // A provider may learn that there is nothing to detach from a read, which can trail that attach.
            if turn.clear_obstruction() && reply == Reply::AlreadySo {
                tokio::time::sleep_until(turn.settles_at()).await;
                continue;
            }
            if was_seen_off && reply == Reply::AlreadySo && in_doubt_until.is_none() {
                break;
            }
            begun = true;
            // An operation that has ended is as good as the cloud's word.
            let on_its_word = reply != Reply::Accepted;
            if let Reply::Pending(operation) = reply {
                self.see_through(turn, attachment, target, operation, &patience).await.map_err(stuck)??;
            }
            while let Some(held) = held_by(turn, machine).await? {
                device = held.device.or(device);
                patience.pause().await.map_err(stuck)?;
            }
            match in_doubt_until {
                Some(until) => tokio::time::sleep_until(until).await,
                None if on_its_word || was_settled => break,
                // The read may be from before a recent attach, and the cloud has to say so itself.
                None => {
                    if was_seen_off {
                        patience.pause().await.map_err(stuck)?;
                    }
                    seen_off = true;
                }
            }
        }
        dispatcher.roster.note(machine, &disk, device, Stage::Released);
        Ok(())
    }
}

async fn held_by(turn: &Turn<'_>, machine: &MachineId) -> Result<Option<Attachment>, Problem> {
    Ok(turn.read().await?.disk.and_then(|disk| disk.attachment_to(machine).cloned()))
}

/// Whether the recorded address now leads to another machine than the one on record.
async fn is_replaced(turn: &Turn<'_>, target: &Target) -> Result<bool, Problem> {
    if target.machine_uid.is_none() {
        return Ok(false);
    }
    let settled = turn.is_settled();
    match turn.cloud.machine(&target.machine).await?.is_some_and(|now| now.uid != target.machine_uid) {
        // A stale read would show the machine before the one that we attached to.
        true if !settled => Err(Problem::Confirming),
        replaced => Ok(replaced),
    }
}
