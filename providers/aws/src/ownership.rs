//! Which cluster the tags of a volume or snapshot name.

use hawser_provider::Owner;

use crate::tags::{CLUSTER_ID, CLUSTER_NAME, LEGACY_CLUSTER, OWNER_PREFIX};

/// What kubeadm and others call a cluster that was given no name.
const COMMON_NAME: &str = "kubernetes";

#[derive(Clone, Copy)]
pub(crate) struct Cluster<'a> {
    pub id: &'a str,
    /// From `--aws-k8s-tag-cluster-id`.
    pub name: Option<&'a str>,
}

impl Cluster<'_> {
    pub(crate) fn owner_of(self, tags: &[(&str, &str)]) -> Owner {
        let value = |wanted| tags.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value);
        // The two are written together, so an audit that was not given the name learns it here.
        let name = self.name.or_else(|| value(CLUSTER_NAME).filter(|_| value(CLUSTER_ID) == Some(self.id)));
        let mut ours = None;
        for &(key, value) in tags {
            let (cluster, owns) = match key.strip_prefix(OWNER_PREFIX) {
                Some(cluster) => (cluster, value == "owned"),
                None if [CLUSTER_ID, CLUSTER_NAME, LEGACY_CLUSTER].contains(&key) => (value, true),
                None => continue,
            };
            if cluster.is_empty() {
                continue;
            }
            if cluster != self.id && (key == CLUSTER_ID || Some(cluster) != name) {
                return Owner::AnotherCluster(format!("tag {key}={value}"));
            }
            if owns && cluster != COMMON_NAME && (ours.is_none() || key == CLUSTER_ID) {
                ours = Some((key, value));
            }
        }
        ours.map_or(Owner::Unknown, |(key, value)| Owner::ThisCluster(format!("tag {key}={value}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLUE: (&str, &str) = ("kubernetes.io/cluster/blue", "owned");

    fn whose(name: Option<&str>, tags: &[(&str, &str)]) -> &'static str {
        match (Cluster { id: "uid-1", name }).owner_of(tags) {
            Owner::ThisCluster(_) => "ours",
            Owner::AnotherCluster(_) => "theirs",
            Owner::Unknown => "unknown",
        }
    }

    #[test]
    fn the_vendors_mark_counts_only_under_its_name() {
        assert_eq!(
            [Some("blue"), Some("green"), None].map(|name| whose(name, &[BLUE])),
            ["ours", "theirs", "theirs"]
        );
        assert_eq!(whose(None, &[BLUE, (CLUSTER_NAME, "blue"), (CLUSTER_ID, "uid-1")]), "ours");
    }

    #[test]
    fn any_mark_of_another_cluster_wins() {
        for other in
            [(CLUSTER_ID, "uid-2"), (LEGACY_CLUSTER, "green"), ("kubernetes.io/cluster/green", "shared")]
        {
            assert_eq!(whose(Some("blue"), &[BLUE, other]), "theirs", "{other:?}");
        }
    }

    #[test]
    fn what_many_clusters_share_is_no_mark() {
        assert_eq!(whose(None, &[("ebs.csi.aws.com/cluster", "true"), (CLUSTER_NAME, "")]), "unknown");
        assert_eq!(whose(Some("blue"), &[(BLUE.0, "shared")]), "unknown");
        assert_eq!(whose(Some(COMMON_NAME), &[(LEGACY_CLUSTER, COMMON_NAME)]), "unknown");
    }
}
