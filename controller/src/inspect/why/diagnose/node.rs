//! A node that is not ready, and how far its failover has got.

use hawser_provider::Power;

use super::{Evidence, Part, Trail, Verdict};
use crate::{
    objects::{Node, Object},
    records::{self, FailedOver},
    report::Reason,
};

impl Trail<'_> {
    pub(super) async fn node_is_down(&self, name: &str) -> Verdict {
        let down = format!("node {name} is not ready");
        let taint =
            format!("kubectl taint node {name} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
        let unknown = Verdict::blocked(
            Part::Node,
            format!("{down}, so it cannot mount or unmount"),
            format!("Bring it back. If its machine is off, free its volumes with: {taint}"),
        );
        let Some(node) = self.inspector.cache.nodes.named(name) else { return unknown };
        if node.is_out_of_service() {
            let record = records::decode::<FailedOver>(&node.metadata, records::FAILOVER).ok().flatten();
            let tainted =
                record.map_or("is tainted".into(), |it| format!("{}, so Hawser has tainted it", it.cause));
            return Verdict::waiting(
                Part::Node,
                format!("{down} and {tainted} out of service. Its volumes are being released"),
            );
        }

        let verdict = match self.power_of(name).await {
            Some(None | Some(Power::Off)) => Verdict::blocked(
                Part::Node,
                format!("{down}, and its machine is off or gone"),
                format!("Turn on the controller's --failover, or free its volumes with: {taint}"),
            ),
            Some(Some(power)) => {
                let cause = format!("{down}, but its machine is {power} and may still write");
                return Verdict::blocked(Part::Node, cause, "Bring it back, or power its machine off")
                    .by(Evidence::Cloud);
            }
            None => return self.failover_report(node).await.unwrap_or(unknown),
        };
        self.failover_report(node).await.unwrap_or(verdict.by(Evidence::Cloud))
    }

    /// The inner `None` is a machine that is gone.
    async fn power_of(&self, node: &str) -> Option<Option<Power>> {
        let lens = self.lens.filter(|_| matches!(self.disk, Some(Some(_))))?;
        let machine = lens.view.hosts.get(node)?.machine.as_ref().ok()?;
        lens.known(lens.cloud(lens.secret_of(self.pv?).as_ref()).await?.power(machine).await)
    }

    /// What a controller with failover on last said of this outage.
    async fn failover_report(&self, node: &Node) -> Option<Verdict> {
        let reasons = [Reason::FailoverFailed, Reason::Waiting].map(|reason| reason.to_string());
        let about = (&node.metadata.key(), &*node.metadata.uid);
        let message = self
            .inspector
            .last_event(about, &reasons.each_ref().map(String::as_str), node.down_since())
            .await?;
        Some(match message.strip_prefix("Waiting to fail over: ") {
            Some(cause) => Verdict::waiting(
                Part::Node,
                format!("node {} is not ready, and its failover waits: {cause}", node.name()),
            )
            .by(Evidence::Controller),
            None => Verdict::reported(Part::Node, &message),
        })
    }
}
