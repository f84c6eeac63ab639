//! Failover where there is no machine to ask about. The node may be running, so it is first shut out.

use std::sync::Arc;

use hawser_provider::{Departure, Visit};

use super::Failover;
use crate::{
    cache::View,
    inspect::pods::{claims_of, has_ended, key_of},
    jobs::attachment::decide::volume_of,
    objects::{Node, Object, PersistentVolume},
    problem::Problem,
    report::Reason,
};

impl Failover {
    /// Returns what makes the taint safe.
    pub(super) async fn fence(&self, node: &Node) -> Result<String, Problem> {
        let (cx, name) = (&self.cx, node.name());
        // The taint releases every driver's volumes, and some have no attachment to show for it.
        for pod in self.pods_on(node).await?.iter().filter(|pod| !has_ended(pod)) {
            let is_covered = |claim| {
                cx.look(|view| {
                    view.claims
                        .get(&claim)
                        .and_then(|it| view.bound_volume(it))
                        .is_some_and(|pv| pv.is_served_by(view.driver.name))
                })
            };
            if let Some(claim) = claims_of(pod).find(|claim| !is_covered(claim.clone())) {
                return Err(Problem::Unfenceable(format!("claim {claim} of pod {}", key_of(pod))));
            }
        }
        let volumes = cx.look(|view| volumes_on(view, name))?;
        let report = self.fresh(node).await?;
        if let Some(other) = report.in_use_by_others(cx.report.driver).next() {
            return Err(Problem::Unfenceable(other.into()));
        }

        for pv in volumes {
            let (disk, volume) = cx.look(|view| view.disk_of(&pv))?;
            let cloud = cx.cloud(pv.gate_secret().as_ref()).await?;
            let turn = cx.dispatcher.turn(&cloud, &disk).await;
            cx.kube.confirm(node).await?;
            let visit = Visit { node: name.into(), addresses: report.addresses().collect(), volume };
            let fenced = turn.dismiss(&visit, Departure::Unclean).await?;
            if !fenced.is_empty() {
                let message = format!(
                    "The node is not ready, so its client {} of disk {disk} was fenced. Restart the node before it uses the volume again",
                    fenced.join(" and ")
                );
                cx.report.note(&node.subject(), Reason::ClientFenced, &message);
            }
        }
        Ok("it has been fenced off every volume that it had".into())
    }
}

fn volumes_on(view: View<'_>, node: &str) -> Result<Vec<Arc<PersistentVolume>>, Problem> {
    let volumes = view.every_attachment_on(node).map(|one| {
        if one.spec.attacher != view.driver.name {
            return Err(Problem::Unfenceable(format!("a volume of {}", one.spec.attacher)));
        }
        volume_of(view, one).cloned()
    });
    volumes.collect()
}
