//! Whose a volume is, by its marks in CNS.

use hawser_provider::Owner;

use crate::{
    ids::{self, HAWSER_CLUSTER},
    vcenter::Marks,
};

/// IDs that many clusters are left with. The first is Kubespray's default.
const SHARED_IDS: [&str; 2] = ["kubernetes-cluster-id", "kubernetes"];

#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub(super) hawser_id: &'a str,
    /// `None` if it could not be read.
    pub(super) cns_id: Option<&'a str>,
}

impl Identity<'_> {
    pub(super) fn owner(self, marks: &Marks) -> Owner {
        let label = |value: &str| format!("label {HAWSER_CLUSTER}={value}");
        let registration = |id: &str| format!("CNS cluster ID {id}");
        if let Some(other) = marks.labels.iter().find(|value| *value != self.hawser_id) {
            return Owner::AnotherCluster(label(other));
        }
        // Another cluster may have registered it since it was labelled.
        let Some(cns_id) = self.cns_id else { return Owner::Unknown };
        let others = Vec::from_iter(marks.clusters.iter().map(String::as_str).filter(|id| *id != cns_id));
        if let Some(other) = others.iter().find(|id| !SHARED_IDS.contains(id)) {
            return Owner::AnotherCluster(registration(other));
        }
        // A static or inline volume's disk gets the ID too, by mere use.
        let was_made_here = marks.clusters.contains(cns_id) && is_made_for_a_claim(&marks.name);
        match marks.labels.first() {
            _ if !others.is_empty() => Owner::Unknown,
            Some(ours) => Owner::ThisCluster(label(ours)),
            None if was_made_here && !SHARED_IDS.contains(&cns_id) => {
                Owner::ThisCluster(registration(cns_id))
            }
            None => Owner::Unknown,
        }
    }
}

fn is_made_for_a_claim(name: &str) -> bool {
    name.strip_prefix("pvc-").and_then(ids::uuid).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_that_no_other_cluster_can_have_makes_a_volume_ours() {
        let made = "pvc-0b1c2d3e-0000-4000-8000-000000000001";
        let (ours, theirs, shared) = (Some(true), Some(false), SHARED_IDS[0]);
        for (cns_id, name, clusters, label, expected) in [
            (Some("prod"), made, &["prod"][..], None, ours),
            (Some("prod"), made, &["prod"], Some("there"), theirs),
            (Some("prod"), made, &["prod", "test"], Some("here"), theirs),
            (Some("prod"), made, &[shared], Some("here"), None),
            (Some("prod"), made, &[], None, None),
            (Some("prod"), "static-pv-1", &["prod"], None, None),
            (Some(shared), made, &[shared], None, None),
            (Some(shared), made, &[shared], Some("here"), ours),
            (None, made, &["prod"], Some("here"), None),
        ] {
            let marks = Marks {
                name: name.into(),
                clusters: clusters.iter().map(ToString::to_string).collect(),
                labels: label.into_iter().map(Into::into).collect(),
                claim: None,
            };
            let is_ours = match (Identity { hawser_id: "here", cns_id }).owner(&marks) {
                Owner::ThisCluster(_) => ours,
                Owner::AnotherCluster(_) => theirs,
                Owner::Unknown => None,
            };
            assert_eq!(is_ours, expected, "{cns_id:?} {name} {clusters:?} {label:?}");
        }
    }
}
