//! The cap on tainted nodes that still have volumes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1 as full;
use kube::{Api, ResourceExt, api::ListParams};
use tokio::{sync::MutexGuard, time::Instant};

use super::Failover;
use crate::{
    kube_api::timely,
    names,
    objects::{Node, Object},
    problem::Problem,
};

/// The nodes whose taint got no answer, and may yet land.
#[derive(Default)]
pub(super) struct InDoubt(BTreeMap<String, Instant>);

impl InDoubt {
    pub(super) fn note(&mut self, node: &Node, problem: &Problem) {
        if matches!(problem, Problem::Api(error) if error.code.is_none_or(|code| code >= 500)) {
            self.0.insert(node.name().into(), Instant::now());
        }
    }
}

impl Failover {
    pub(super) async fn admit(&self, node: &Node) -> Result<MutexGuard<'_, InDoubt>, Problem> {
        let mut in_doubt = self.admission.lock().await;
        in_doubt.0.retain(|_, at| !self.cx.dispatcher.has_settled(*at));
        let mut tainted = self.seen_tainted();
        tainted.extend(in_doubt.0.keys().cloned());
        self.require_room(node, &tainted)?;

        // The watch may be behind our own taints, or the last leader's.
        let params = ListParams::default().labels(&format!("{}=true", names::FAILED_OVER));
        let listed = timely(Api::<full::Node>::all(self.cx.kube.client.clone()).list(&params)).await?;
        tainted.extend(listed.iter().filter(|it| has_our_taint(it)).map(ResourceExt::name_any));
        self.require_room(node, &tainted)?;
        Ok(in_doubt)
    }

    pub(super) fn seen_tainted(&self) -> BTreeSet<String> {
        self.cx.look(|view| {
            view.ailing_nodes().filter(|it| it.has_our_taint()).map(|it| it.name().to_owned()).collect()
        })
    }

    pub(super) fn require_room(&self, node: &Node, tainted: &BTreeSet<String>) -> Result<(), Problem> {
        let others = tainted.iter().filter(|name| *name != node.name());
        let in_hand: Vec<_> = self.cx.look(|view| {
            others.filter(|name| view.every_attachment_on(name).next().is_some()).cloned().collect()
        });
        if in_hand.len() < self.cx.settings.failover_max_nodes {
            Ok(())
        } else {
            Err(Problem::FailoverCapped(in_hand.join(", ")))
        }
    }
}

fn has_our_taint(node: &full::Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    taints.any(|taint| taint.key == names::OUT_OF_SERVICE && taint.value.as_deref() == Some(names::OUR_TAINT))
}
