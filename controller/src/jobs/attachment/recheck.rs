//! The second, fresh look at an attachment that bulk verify doubts, and its repair.

use super::{Attachments, Memory, attach::Attach, decide::Wanted};
use crate::{
    jobs::verify::{Finding, examine},
    problem::Problem,
    report::{Reason, Success},
};

impl Attachments {
    /// `None` is a false alarm. The status is never written: `attached: false` would make Kubernetes forget
    /// that this node has the volume, and let a second one have it.
    pub(super) async fn recheck(
        &self,
        wanted: &Wanted,
        memory: &mut Memory,
    ) -> Result<Option<Success>, Problem> {
        let (cx, Wanted { attachment, disk, .. }) = (&self.cx, wanted);
        let published = attachment.published_device(self.rules()?);
        let cloud = cx.cloud(wanted.pv.publish_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, disk).await;
        let sighting = turn.read().await?;

        let node = attachment.node();
        match examine(sighting.disk.as_ref(), wanted, published.as_ref()) {
            Finding::Attached => return Ok(None),
            _ if !sighting.settled => return Err(Problem::Confirming),
            finding => cx.look(|view| finding.into_problem(view, wanted)).map_or(Ok(()), Err)?,
        }

        Attach::begin(self, wanted, turn, published).await?.run(memory).await?;
        // Some clouds show a disk as attaching for as long as its machine is busy with another.
        if !memory.asked {
            return Ok(None);
        }
        Ok(Some(Success::new(
            Reason::VolumeReattached,
            format!("Disk {disk} is back on node {node}; {RESTART}"),
        )))
    }

    pub(super) fn announce_repair(&self, Wanted { attachment, disk, .. }: &Wanted) {
        let node = attachment.node();
        let message = format!(
            "Disk {disk} is not on node {node}, although its attachment says so. Attaching it again; {RESTART}"
        );
        self.note(attachment, Reason::VolumeNotAttached, &message);
    }
}

const RESTART: &str = "restart the pod, because its mount did not survive";
