//! A detach that Kubernetes asks for while the node still has the volume.

use hawser_provider::Power;
use serde_json::json;
use tokio::time::Instant;

use super::{Attachments, Memory, is_vouched_for};
use crate::{
    dispatch::Cloud,
    kube_api::Part,
    objects::{Key, NodeUse, VolumeAttachment},
    problem::Problem,
    records::{self, Forced, Target},
    report::Reason,
};

impl Attachments {
    /// With the option on, fails for as long as the machine may be writing.
    pub(super) async fn hold_if_forced(
        &self,
        attachment: &VolumeAttachment,
        target: &Target,
        cloud: &Cloud,
        memory: &mut Memory,
    ) -> Result<(), Problem> {
        if !self.cx.settings.hold_forced_detach || is_vouched_for(attachment) {
            return Ok(());
        }
        let Some(node) = self.node_using(attachment).await? else { return Ok(()) };
        // A ready node lists a volume that it only waits for, when a pod returns just as the last one has left. One
        // that has come back after the detach was forced may still have it mounted.
        let was_forced = attachment.metadata.annotation(records::FORCED).is_some();
        let is_back = attachment.metadata.deletion_timestamp.is_some_and(|at| node.has_turned_since(at));
        if node.is_declared_off() || node.is_ready() && !was_forced && !is_back {
            return Ok(());
        }
        if !was_forced {
            let patch = json!({"metadata": {"annotations": {records::FORCED: records::encode(&Forced {})}}});
            self.cx.kube.amend(attachment, Part::Object, |_| Some(patch.clone())).await?;
        }
        let is_settled = self.cx.dispatcher.has_settled(*memory.forced_at.get_or_insert_with(Instant::now));
        match cloud.power(&target.machine).await? {
            None | Some(Power::Off) if is_settled => Ok(()),
            // The read may be from before the machine last started.
            None | Some(Power::Off) => Err(Problem::Confirming),
            Some(power) => Err(Problem::DetachHeld { node: attachment.node().into(), power }),
        }
    }

    /// Kubernetes has decided to detach, and that is honoured. But the operator should know what it may cost.
    pub(super) async fn warn_if_in_use(&self, attachment: &VolumeAttachment, memory: &mut Memory) {
        if memory.use_checked {
            return;
        }
        let Ok(user) = self.node_using(attachment).await else { return };
        memory.use_checked = true;
        if user.is_some() {
            let message = format!(
                "Node {} still reports the volume in use, but its attachment was deleted, so the disk is being \
                 detached. Writes that the node has not flushed are lost; check the file system",
                attachment.node()
            );
            self.note(attachment, Reason::VolumeDetachedInUse, &message);
        }
    }

    async fn node_using(&self, attachment: &VolumeAttachment) -> Result<Option<NodeUse>, Problem> {
        let handle =
            self.cx.look(|view| Some(view.volume_of(attachment)?.spec.csi.as_ref()?.volume_handle.clone()));
        let Some(handle) = handle.filter(|_| attachment.status.attached) else { return Ok(None) };
        let node = self.cx.kube.fetch::<NodeUse>(&Key::cluster(attachment.node())).await?;
        Ok(node.filter(|node| node.handles_in_use(self.cx.report.driver).any(|used| handle == used)))
    }
}
