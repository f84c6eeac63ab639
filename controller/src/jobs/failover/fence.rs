//! Failover where there is no machine to ask about. The node may be running, so it is first shut out.

use hawser_provider::Departure;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::json;

use super::Failover;
use crate::{
    cache::View,
    jobs::attachment::Guest,
    objects::{
        Key, Node, NodeUse, Object,
        pod::{claims_of, has_ended, key_of},
    },
    problem::Problem,
    report::Reason,
};

/// The fields of a pod's volume that are a claim, or that no other node shares.
const COVERED: [&str; 10] = [
    "name",
    "persistentVolumeClaim",
    "ephemeral",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "hostPath",
    "image",
    "projected",
    "secret",
];

impl Failover {
    /// Returns what makes the taint safe.
    pub(super) async fn fence(&self, node: &Node) -> Result<String, Problem> {
        let cx = &self.cx;
        let (down, all) = cx
            .look(|view| (view.ailing_nodes().filter(|it| it.is_down()).count(), view.nodes.keys().count()));
        if down > 1 && down * 2 > all {
            return Err(Problem::MostNodesDown(down, all));
        }
        let report = self.fresh(node).await?;
        let mut guests = cx.look(|view| guests_on(view, node.name()))?;
        self.require_no_other_volume(node, &report).await?;
        // Kubelet has to report one of the rest in use before it maps it, and that change to the Node stops the taint.
        guests.retain(|guest| guest.departure(Some(&report), cx.report.driver) == Departure::Unclean);

        // A fence is never lifted, so none is set unless all can be.
        let mut checked = Vec::new();
        for guest in guests {
            let (cloud, visit) =
                (cx.cloud(guest.pv.gate_secret().as_ref()).await?, guest.visit(Some(&report)));
            cloud.check_fence(&guest.disk, &visit).await?;
            checked.push((cloud, guest.disk, visit));
        }
        for (cloud, disk, visit) in checked {
            let turn = cx.dispatcher.turn(&cloud, &disk).await;
            cx.kube.confirm(node).await?;
            let fenced = turn.dismiss(&visit, Departure::Unclean).await?;
            if !fenced.is_empty() {
                let message = format!(
                    "The node is not ready, so its client {} of disk {disk} was fenced. Restart the node before it \
                     uses the volume again",
                    fenced.join(" and ")
                );
                cx.report.note(&node.subject(), Reason::ClientFenced, &message);
            }
        }
        Ok("it has been fenced off every volume that it had".into())
    }

    /// The taint releases every driver's volumes, and some have no attachment to show for it.
    async fn require_no_other_volume(&self, node: &Node, report: &NodeUse) -> Result<(), Problem> {
        if let Some(other) = report.in_use_by_others(self.cx.report.driver).next() {
            return Err(Problem::Unfenceable(other.into()));
        }
        for pod in self.pods_on(node, ListParams::default()).await?.iter().filter(|pod| !has_ended(pod)) {
            if let Some(kind) = inline_volume_of(pod) {
                return Err(Problem::Unfenceable(format!("the inline {kind} volume of pod {}", key_of(pod))));
            }
            if let Some(claim) = claims_of(pod).find(|claim| !self.cx.look(|view| is_ours(view, claim))) {
                return Err(Problem::Unfenceable(format!("claim {claim} of pod {}", key_of(pod))));
            }
        }
        Ok(())
    }
}

fn inline_volume_of(pod: &Pod) -> Option<String> {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.find_map(|volume| {
        json!(volume).as_object()?.keys().find(|field| !COVERED.contains(&field.as_str())).cloned()
    })
}

fn is_ours(view: View<'_>, claim: &Key) -> bool {
    let volume = view.claims.get(claim).and_then(|claim| view.bound_volume(claim));
    volume.is_some_and(|pv| pv.is_served_by(view.driver.name))
}

fn guests_on(view: View<'_>, node: &str) -> Result<Vec<Guest>, Problem> {
    let guests = view.every_attachment_on(node).map(|one| {
        if one.spec.attacher != view.driver.name {
            return Err(Problem::Unfenceable(format!("a volume of {}", one.spec.attacher)));
        }
        Guest::of(view, one)
    });
    guests.collect()
}
