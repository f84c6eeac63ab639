//! Whose a volume, snapshot or backup is, by its metadata.

use hawser_provider::{Error, Owner};

use super::{CLUSTER_ID, VENDOR_CLUSTER};
use crate::api::records::Metadata;

/// Values of `--cluster` that many clusters are left with.
const SHARED_NAMES: [&str; 3] = ["", "kubernetes", "cluster.local"];
const VOLUME_NAME: &str = "csi.storage.k8s.io/pv/name";
/// Each is followed by `namespace` and by `name`. The last is the in-tree plugin's.
const MADE_FOR: [&str; 3] =
    ["csi.storage.k8s.io/volumesnapshot/", "csi.storage.k8s.io/pvc/", "kubernetes.io/created-for/pvc/"];
/// Those of Hawser, the vendor, its sidecars and the in-tree plugin.
const RESERVED_PREFIXES: [&str; 4] =
    ["hawser.dev/", "cinder.csi.openstack.org/", "csi.storage.k8s.io/", "kubernetes.io/"];
/// Cinder itself writes or obeys these.
const RESERVED_KEYS: [&str; 5] =
    ["readonly", "attached_mode", "image_owner", "glance_image_id", "src_backup_id"];
const LONGEST_KEY: usize = 255;

#[derive(Clone, Copy)]
pub(super) struct Identity<'a> {
    pub(super) hawser_id: &'a str,
    pub(super) vendors_name: &'a str,
}

impl Identity<'_> {
    pub(super) fn owner(self, metadata: &Metadata) -> Owner {
        let hawsers = metadata.get_key_value(CLUSTER_ID).map(|mark| (mark, self.hawser_id));
        let vendors = metadata.get_key_value(VENDOR_CLUSTER).map(|mark| (mark, self.vendors_name));
        let vendors = vendors.filter(|((_, name), _)| !SHARED_NAMES.contains(&name.as_str()));
        let marks = hawsers.into_iter().chain(vendors);
        // The first of another cluster's, or else the first.
        match marks.min_by_key(|((_, value), ours)| value == ours) {
            Some(((key, value), ours)) if value == ours => {
                Owner::ThisCluster(format!("metadata {key}={value}"))
            }
            Some(((key, value), _)) => Owner::AnotherCluster(format!("metadata {key}={value}")),
            None => Owner::Unknown,
        }
    }

    /// A volume that is restored from a backup has the metadata of the backup's source, whoever restored it.
    pub(super) fn owner_of_volume(self, name: Option<&str>, metadata: &Metadata) -> Owner {
        let is_inherited = metadata.get(VOLUME_NAME).is_some_and(|marked| Some(marked.as_str()) != name);
        self.owner(metadata).ours_only_if(!is_inherited)
    }
}

pub(super) fn is_of_kubernetes(metadata: &Metadata) -> bool {
    [CLUSTER_ID, VENDOR_CLUSTER].iter().any(|key| metadata.contains_key(*key)) || made_for(metadata).is_some()
}

pub(super) fn made_for(metadata: &Metadata) -> Option<String> {
    MADE_FOR.iter().find_map(|prefix| {
        let part = |name| metadata.get(&format!("{prefix}{name}"));
        Some(format!("{}/{}", part("namespace")?, part("name")?))
    })
}

pub(crate) fn key_for_label(label: &str) -> Result<String, Error> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    if !(1..=LONGEST_KEY).contains(&label.len()) || !label.chars().all(is_allowed) {
        return Err(Error::invalid(format!("a key has 1 to {LONGEST_KEY} letters, digits and any of -_./")));
    }
    // Cinder's database may ignore case.
    let lower = label.to_ascii_lowercase();
    if RESERVED_KEYS.contains(&lower.as_str())
        || RESERVED_PREFIXES.iter().any(|prefix| lower.starts_with(prefix))
    {
        return Err(Error::invalid(format!("the metadata key {label} is reserved")));
    }
    Ok(label.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_its_own_key_unless_that_has_a_meaning_or_does_not_fit() {
        assert_eq!(key_for_label("app.kubernetes.io/Name").unwrap(), "app.kubernetes.io/Name");
        let (in_tree, long) = ("kubernetes.io/created-for/pv/name", "a".repeat(256));
        for label in
            [CLUSTER_ID, VENDOR_CLUSTER, VOLUME_NAME, in_tree, "ReadOnly", "image_owner", &long, "a=b", ""]
        {
            assert!(key_for_label(label).is_err(), "{label}");
        }
    }

    #[test]
    fn only_a_mark_that_no_other_cluster_can_have_makes_a_volume_ours() {
        let (ours, theirs) = (Some(true), Some(false));
        for (vendors_name, marks, expected) in [
            ("prod", &[(VENDOR_CLUSTER, "prod"), (VOLUME_NAME, "pvc-1")][..], ours),
            ("prod", &[(VENDOR_CLUSTER, "prod"), (VOLUME_NAME, "pvc-source")], None),
            ("prod", &[(VENDOR_CLUSTER, "prod"), (CLUSTER_ID, "there")], theirs),
            ("prod", &[(VENDOR_CLUSTER, "test"), (CLUSTER_ID, "here")], theirs),
            ("prod", &[(VENDOR_CLUSTER, "kubernetes")], None),
            ("kubernetes", &[(VENDOR_CLUSTER, "kubernetes")], None),
            ("kubernetes", &[(VENDOR_CLUSTER, "kubernetes"), (CLUSTER_ID, "here")], ours),
            ("", &[(VENDOR_CLUSTER, "")], None),
        ] {
            let metadata = marks.iter().map(|&(key, value)| (key.into(), value.into())).collect();
            let identity = Identity { hawser_id: "here", vendors_name };
            let is_ours = match identity.owner_of_volume(Some("pvc-1"), &metadata) {
                Owner::ThisCluster(_) => ours,
                Owner::AnotherCluster(_) => theirs,
                Owner::Unknown => None,
            };
            assert_eq!(is_ours, expected, "{vendors_name} {marks:?}");
        }
    }
}
