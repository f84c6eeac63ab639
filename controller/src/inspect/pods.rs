//! Pods and their events, which the controller never reads.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use super::Inspector;
use crate::{kube_api::timely, objects::Key};

const PAGE_SIZE: u32 = 500;

pub(crate) fn key_of(pod: &Pod) -> Key {
    Key::new(&pod.namespace().unwrap_or_default(), &pod.name_any())
}

pub(super) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|node| !node.is_empty())
}

pub(super) fn phase_of(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(phase_of(pod), "Succeeded" | "Failed")
}

pub(crate) fn claims_of(pod: &Pod) -> impl Iterator<Item = Key> {
    let Key { namespace, name } = key_of(pod);
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).filter_map(move |volume| {
        let named = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
        let claim = named.or_else(|| volume.ephemeral.as_ref().map(|_| format!("{name}-{}", volume.name)))?;
        Some(Key::new(&namespace, &claim))
    })
}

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
