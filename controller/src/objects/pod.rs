//! What is asked of a pod. Pods are never cached, so they keep their whole type.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::Key;

pub(crate) fn key_of(pod: &Pod) -> Key {
    Key::new(&pod.namespace().unwrap_or_default(), &pod.name_any())
}

pub(crate) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|node| !node.is_empty())
}

pub(crate) fn phase_of(pod: &Pod) -> &str {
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
