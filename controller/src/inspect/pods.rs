//! Pods and their events, which the controller never reads.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use super::Inspector;
pub(super) use crate::objects::pod::{claims_of, has_ended, key_of, node_of, phase_of};
use crate::{kube_api::timely, objects::Key};

const PAGE_SIZE: u32 = 500;

impl Inspector {
    /// Those that have not ended.
    pub(super) async fn pods_using(&self, claim: &Key) -> Vec<Pod> {
        let api = Api::namespaced(self.client.clone(), &claim.namespace);
        self.pods(api, ListParams::default(), |pod| claims_of(pod).any(|used| used == *claim)).await
    }

    /// Those that have claims, and have not ended.
    pub(super) async fn pods_on(&self, node: &str) -> Vec<Pod> {
        let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.pods(Api::all(self.client.clone()), params, |pod| claims_of(pod).next().is_some()).await
    }

    async fn pods(&self, api: Api<Pod>, params: ListParams, wanted: impl Fn(&Pod) -> bool) -> Vec<Pod> {
        let (mut params, mut pods) = (params.limit(PAGE_SIZE), Vec::new());
        loop {
            let page = timely(api.list(&params)).await;
            let Ok(page) = page.map_err(|error| self.miss(format!("pods: {error}"))) else { return pods };
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            pods.extend(page.items.into_iter().filter(|pod| !has_ended(pod) && wanted(pod)));
            if params.continue_token.is_none() {
                return pods;
            }
        }
    }

    /// The message of an object's newest event with one of `reasons`, and none from before `since`.
    pub(super) async fn last_event(
        &self,
        (key, uid): (&Key, &str),
        reasons: &[&str],
        since: Option<Timestamp>,
    ) -> Option<String> {
        let api = Api::<Event>::namespaced(self.client.clone(), key.namespace().unwrap_or("default"));
        let listed =
            timely(api.list(&ListParams::default().fields(&format!("involvedObject.uid={uid}")))).await;
        let events = listed.map_err(|error| self.miss(format!("events: {error}"))).ok()?.items.into_iter();
        let is_relevant = |event: &Event| {
            event.reason.as_deref().is_some_and(|reason| reasons.contains(&reason)) && time_of(event) >= since
        };
        let version = |event: &Event| event.resource_version()?.parse::<u64>().ok();
        events.filter(is_relevant).max_by_key(|event| (time_of(event), version(event)))?.message
    }
}

fn time_of(event: &Event) -> Option<Timestamp> {
    let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let modern = repeated.or(event.event_time.as_ref()).map(|time| time.0);
    modern.max(event.last_timestamp.as_ref().map(|time| time.0))
}
