//! What the name, description and labels of a disk or snapshot say of who made it.

use hawser_provider::Owner;
use serde_json::Value;

use crate::labels::{self, Labels};

/// The vendor's `--cluster-ownership-id`.
const VENDORS_CLUSTER: &str = "cluster-id-gke-io";
const GKE_NAME: &str = "goog-k8s-cluster-name";
const GKE_LOCATION: &str = "goog-k8s-cluster-location";
const CREATED_FOR: &str = "kubernetes.io/created-for";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Provenance {
    pub made_as: String,
    pub made_for: Option<String>,
}

impl Provenance {
    /// `None` unless Kubernetes made this very disk. A copy may have the description, but under a name of its own.
    pub(crate) fn of_disk(name: &str, description: Option<&str>) -> Option<Self> {
        let description = parse(description);
        // The in-tree plugin put a prefix before the volume's name.
        let volume = field(&description, "pv/name").filter(|volume| name.ends_with(volume));
        let made_as = volume.or(is_generated(name, "pvc-").then_some(name))?;
        Some(Self { made_as: made_as.into(), made_for: requester(&description, "pvc") })
    }

    /// The vendor describes a snapshot only if its sidecar has `--extra-create-metadata`.
    pub(crate) fn of_snapshot(name: &str, description: Option<&str>) -> Option<Self> {
        let made_for = requester(&parse(description), "volumesnapshot");
        (made_for.is_some() || is_generated(name, "snapshot-"))
            .then(|| Self { made_as: name.into(), made_for })
    }
}

fn parse(description: Option<&str>) -> Value {
    description.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn field<'a>(description: &'a Value, key: &str) -> Option<&'a str> {
    description.get(format!("{CREATED_FOR}/{key}"))?.as_str().filter(|text| !text.is_empty())
}

fn requester(description: &Value, kind: &str) -> Option<String> {
    let [namespace, name] = ["namespace", "name"].map(|part| field(description, &format!("{kind}/{part}")));
    Some(format!("{}/{}", namespace?, name?))
}

/// Whether a UID follows the prefix.
fn is_generated(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|uid| uid.split('-').map(str::len).eq([8, 4, 4, 4, 12]))
}

pub(crate) struct Cluster<'a> {
    pub id: &'a str,
    pub extra_labels: &'a Labels,
}

impl Cluster<'_> {
    pub(crate) fn owner_of<'l>(&self, label: impl Fn(&str) -> Option<&'l String>) -> Owner {
        let (id, mut owner) = (labels::value_from(self.id), Owner::Unknown);
        for key in [VENDORS_CLUSTER, labels::CLUSTER] {
            let Some(value) = label(key).filter(|value| !value.is_empty()) else { continue };
            let mark = format!("label {key}={value}");
            if *value != id && self.extra_labels.get(key) != Some(value) {
                return Owner::AnotherCluster(mark);
            }
            owner = Owner::ThisCluster(mark);
        }
        owner
    }
}

/// GKE's own mark. It can tell clusters apart, but proves no ownership, since a new cluster may take an old name.
pub(crate) fn gke_cluster<'l>(label: impl Fn(&str) -> Option<&'l String>) -> Option<String> {
    let (name, location) = (label(GKE_NAME)?, label(GKE_LOCATION).map_or("", String::as_str));
    Some(format!("labels {GKE_NAME}={name} and {GKE_LOCATION}={location}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::map;

    const UID: &str = "00000000-0000-4000-8000-000000000001";

    #[test]
    fn the_vendors_label_counts_only_if_configured_and_another_clusters_wins() {
        let whose = |extra: &[(&str, &str)], labels: &[(&str, &str)]| {
            let labels = map(labels);
            Cluster { id: "Prod.1", extra_labels: &map(extra) }.owner_of(|key| labels.get(key))
        };
        let (ours, blue) = ((labels::CLUSTER, "prod-1"), (VENDORS_CLUSTER, "blue"));
        assert_eq!(whose(&[], &[ours]), Owner::ThisCluster("label hawser-cluster-id=prod-1".into()));
        assert!(matches!(whose(&[blue], &[blue]), Owner::ThisCluster(_)));
        assert!(matches!(whose(&[], &[ours, blue]), Owner::AnotherCluster(_)));
        assert!(matches!(whose(&[blue], &[blue, (labels::CLUSTER, "other")]), Owner::AnotherCluster(_)));
        assert_eq!(whose(&[("team", "a")], &[("team", "a"), (VENDORS_CLUSTER, "")]), Owner::Unknown);
    }

    #[test]
    fn a_backup_or_a_copy_is_not_what_kubernetes_made() {
        let description = Some(r#"{"kubernetes.io/created-for/pv/name": "pvc-1"}"#);
        let made_as = |name| Provenance::of_disk(name, description).map(|it| it.made_as);
        assert_eq!(made_as("kubernetes-dynamic-pvc-1").unwrap(), "pvc-1");
        assert_eq!(made_as("restored"), None);
        assert!(Provenance::of_disk(&format!("pvc-{UID}"), Some("not JSON")).is_some());
        assert!(Provenance::of_snapshot(&format!("snapshot-{UID}"), None).is_some());
        assert_eq!(Provenance::of_snapshot("snapshot-1", description), None);
    }
}
