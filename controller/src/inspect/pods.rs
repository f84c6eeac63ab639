//! Pods and events, which the cache does not hold.

use std::{collections::BTreeMap, fmt::Debug};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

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
        self.listed(api, params, |pod| !has_ended(pod) && wanted(pod)).await
    }

    async fn listed<K>(&self, api: Api<K>, params: ListParams, wanted: impl Fn(&K) -> bool) -> Vec<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let (mut params, mut found) = (params.limit(PAGE_SIZE), Vec::new());
        loop {
            let page = timely(api.list(&params)).await;
            let page = page.map_err(|error| self.miss(format!("{}: {error}", K::plural(&()))));
            let Ok(page) = page else { return found };
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            found.extend(page.items.into_iter().filter(&wanted));
            if params.continue_token.is_none() {
                return found;
            }
        }
    }

    /// The newest event with `reason` of each object, by the object's UID: its time and its message.
    pub(super) async fn last_events(&self, reason: &str) -> BTreeMap<String, (Option<Timestamp>, String)> {
        let params = ListParams::default().fields(&format!("reason={reason}"));
        let mut events = self.listed(Api::<Event>::all(self.client.clone()), params, |_| true).await;
        events.sort_by_key(recency);
        let entry =
            |event: Event| Some((event.involved_object.uid.clone()?, (time_of(&event), event.message?)));
        events.into_iter().filter_map(entry).collect()
    }

    /// The message of an object's newest event with one of `reasons`, and none from before `since`.
    pub(super) async fn last_event(
        &self,
        (key, uid): (&Key, &str),
        reasons: &[&str],
        since: Option<Timestamp>,
    ) -> Option<String> {
        let api = Api::<Event>::namespaced(self.client.clone(), key.namespace().unwrap_or("default"));
        let params = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
        let is_relevant = |event: &Event| {
            event.reason.as_deref().is_some_and(|reason| reasons.contains(&reason)) && time_of(event) >= since
        };
        self.listed(api, params, is_relevant).await.into_iter().max_by_key(recency)?.message
    }
}

/// Times are often whole seconds.
fn recency(event: &Event) -> (Option<Timestamp>, Option<u64>) {
    (time_of(event), event.resource_version().and_then(|version| version.parse().ok()))
}

fn time_of(event: &Event) -> Option<Timestamp> {
    let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let modern = repeated.or(event.event_time.as_ref()).map(|time| time.0);
    modern.max(event.last_timestamp.as_ref().map(|time| time.0))
}
