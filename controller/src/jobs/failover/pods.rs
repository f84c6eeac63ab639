//! The pods of a node that is being failed over. No other job looks at pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};

use super::Failover;
use crate::{
    kube_api::timely,
    objects::{
        Node, Object,
        pod::{claims_of, key_of},
    },
    problem::Problem,
    report::Reason,
};

/// Kubernetes evicts a moment after the taint. A list made sooner finds nothing to do, and costs a whole backoff.
const EVICTION_TIME: Duration = Duration::from_millis(250);

impl Failover {
    pub(super) async fn pods_on(&self, node: &Node, params: ListParams) -> Result<Vec<Pod>, Problem> {
        let params = params.fields(&format!("spec.nodeName={}", node.name()));
        Ok(timely(Api::<Pod>::all(self.cx.kube.client.clone()).list(&params)).await?.items)
    }

    /// Removes the pods with claims that Kubernetes has evicted, and that no kubelet is left to end. Its own collector
    /// would, but only every 20 s, and is left to do it if we lack the right.
    pub(super) async fn finish_evictions(&self, node: &Node) -> Result<(), Problem> {
        tokio::time::sleep(EVICTION_TIME).await;
        // From the API server's cache, since this is repeated. An eviction is never taken back.
        let pods = match self.pods_on(node, ListParams::default().match_any()).await {
            Err(Problem::Api(error)) if matches!(error.code, Some(403 | 404)) => return Ok(()),
            pods => pods?,
        };
        let is_evicted = |pod: &&Pod| {
            pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0)
                && claims_of(pod).next().is_some()
        };
        for pod in pods.iter().filter(is_evicted) {
            self.cx.kube.confirm(node).await?;
            self.cx.kube.authority.check()?;
            let (key, preconditions) =
                (key_of(pod), Preconditions { uid: pod.uid(), resource_version: None });
            let params = DeleteParams::default().grace_period(0).preconditions(preconditions);
            match timely(
                Api::<Pod>::namespaced(self.cx.kube.client.clone(), &key.namespace)
                    .delete(&key.name, &params),
            )
            .await
            {
                Err(error) if matches!(error.code, Some(403 | 404 | 409)) => {}
                Err(error) => return Err(error.into()),
                Ok(_) => self.cx.report.note(
                    &node.subject(),
                    Reason::PodRemoved,
                    &format!("Removed pod {key}, which was evicted and can no longer write"),
                ),
            }
        }
        Ok(())
    }
}
