//! The tags on volumes and snapshots. IAM policies and the vendor's controller depend on their keys.

use std::collections::BTreeMap;

use hawser_provider::{DiskSpec, Error, SnapshotSpec};

use crate::{Options, template::Subject};

pub(crate) type Tags = BTreeMap<String, String>;

pub(crate) const VOLUME_NAME: &str = "CSIVolumeName";
pub(crate) const SNAPSHOT_NAME: &str = "CSIVolumeSnapshotName";
pub(crate) const IOPS_PER_GIB: &str = "ebs.csi.aws.com/IOPSPerGb";
pub(crate) const RAISE_IOPS_ON_RESIZE: &str = "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify";
pub(crate) const PV_NAME: &str = "kubernetes.io/created-for/pv/name";
pub(crate) const CLAIM_NAME: &str = "kubernetes.io/created-for/pvc/name";
pub(crate) const CLAIM_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
pub(crate) const OWNER_PREFIX: &str = "kubernetes.io/cluster/";
pub(crate) const LEGACY_CLUSTER: &str = "KubernetesCluster";
pub(crate) const CLUSTER_NAME: &str = "ebs.csi.aws.com/cluster-name";
/// Holds the cluster's ID when [`CLUSTER_NAME`] holds the name from `--aws-k8s-tag-cluster-id`.
pub(crate) const CLUSTER_ID: &str = "hawser.dev/cluster-id";
const DISPLAY_NAME: &str = "Name";

const RESERVED_KEYS: [&str; 3] = [VOLUME_NAME, SNAPSHOT_NAME, CLUSTER_ID];
const RESERVED_PREFIXES: [&str; 3] = ["kubernetes.io", "ebs.csi.aws.com/", "aws:"];

pub(crate) const MOST_TAGS: usize = 50;
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;

/// The tags that say whose volume this is.
pub(crate) fn identity(spec: &DiskSpec, options: &Options) -> Tags {
    let mut tags = ownership(VOLUME_NAME, spec.name.as_str(), &spec.cluster_id, options);
    let mut set = |key: &str, value: &str| tags.insert(key.to_owned(), value.to_owned());
    set(PV_NAME, spec.name.as_str());
    set(CLAIM_NAME, &spec.claim.name);
    set(CLAIM_NAMESPACE, &spec.claim.namespace);
    if let Some(cluster) = options.cluster_name() {
        set(LEGACY_CLUSTER, cluster);
    }
    tags
}

pub(crate) fn snapshot_identity(spec: &SnapshotSpec, options: &Options) -> Tags {
    ownership(SNAPSHOT_NAME, spec.name.as_str(), &spec.cluster_id, options)
}

fn ownership(name_key: &str, name: &str, cluster_id: &str, options: &Options) -> Tags {
    let mut tags = Tags::new();
    let mut set = |key: &str, value: &str| tags.insert(key.to_owned(), value.to_owned());
    set(name_key, name);
    set("ebs.csi.aws.com/cluster", "true");
    set(CLUSTER_NAME, options.cluster_name().unwrap_or(cluster_id));
    if let Some(cluster) = options.cluster_name() {
        set(CLUSTER_ID, cluster_id);
        set(&owner_key(cluster), "owned");
        set(DISPLAY_NAME, &format!("{cluster}-dynamic-{name}"));
    }
    tags
}

pub(crate) fn iops_follow_size(tags: &Tags) -> bool {
    // Go's spellings of true, since the vendor reads the tag with them.
    let allowed = tags.get(RAISE_IOPS_ON_RESIZE).map(String::as_str);
    matches!(allowed, Some("true" | "True" | "TRUE" | "t" | "T" | "1"))
}

pub(crate) fn owner_key(cluster: &str) -> String {
    format!("{OWNER_PREFIX}{cluster}")
}

/// The class's tags, given as parameter names and `key=value` texts, and then the operator's.
pub(crate) fn from_users(
    class: &[(&str, &str)],
    operators: &Tags,
    subject: Subject<'_>,
    warnings: &mut Vec<String>,
) -> Result<Tags, Error> {
    let mut tags = Tags::new();
    let mut add = |source: &str, key: &str, template: &str| {
        let refuse = |why| Error::invalid(format!("{source}: {why}"));
        check_user_key(key).map_err(refuse)?;
        let value = subject.render(template).map_err(|fault| refuse(format!("tag {key:?}: {fault}")))?;
        check_length(key, &value).map_err(refuse)?;
        if tags.insert(key.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            warnings.push(format!("tag {key:?} is set more than once; the value from {source} is used"));
        }
        Ok(())
    };
    for (parameter, text) in class {
        let source = format!("parameter {}", parameter.escape_debug());
        let (key, template) = text
            .split_once('=')
            .ok_or_else(|| Error::invalid(format!("{source} must be of the form key=value, not {text:?}")))?;
        add(&source, key, template)?;
    }
    operators.iter().try_for_each(|(key, template)| add("--aws-extra-tags", key, template))?;
    Ok(tags)
}

pub(crate) fn check_user_key(key: &str) -> Result<(), String> {
    if key.is_empty() {
        return Err("a tag key must not be empty".to_owned());
    }
    if RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
        return Err(format!(
            "tag key {key:?} is reserved; a key must not be {} or start with {}",
            RESERVED_KEYS.join(", "),
            RESERVED_PREFIXES.join(", ")
        ));
    }
    check_length(key, "")
}

/// A label's key is its tag's. Case is ignored in what is refused, as IAM ignores it in a condition's tag key.
pub(crate) fn check_label_key(label: &str, options: &Options) -> Result<(), String> {
    check_user_key(label)?;
    let lower = label.to_ascii_lowercase();
    if options.extra_tags.keys().any(|key| key.eq_ignore_ascii_case(label)) {
        Err(format!("tag {label:?} is set by --aws-extra-tags"))
    } else if RESERVED_KEYS
        .iter()
        .chain(&[LEGACY_CLUSTER, DISPLAY_NAME])
        .any(|key| key.eq_ignore_ascii_case(label))
        || RESERVED_PREFIXES.iter().any(|prefix| lower.starts_with(prefix))
    {
        Err(format!("tag {label:?} says what or whose a volume is"))
    } else {
        Ok(())
    }
}

pub(crate) fn check_length(key: &str, value: &str) -> Result<(), String> {
    if key.chars().count() > LONGEST_KEY {
        Err(format!("tag key {key:?} is longer than {LONGEST_KEY} characters"))
    } else if value.chars().count() > LONGEST_VALUE {
        Err(format!("the value of tag {key:?} is longer than {LONGEST_VALUE} characters"))
    } else {
        Ok(())
    }
}

/// Holds a whole set of tags against EC2's limits.
pub(crate) fn check_all(tags: &Tags) -> Result<(), Error> {
    if tags.len() > MOST_TAGS {
        return Err(Error::invalid(format!(
            "tagSpecification parameters and --aws-extra-tags make {} tags in all; EC2 allows {MOST_TAGS}",
            tags.len()
        )));
    }
    tags.iter().try_for_each(|(key, value)| check_length(key, value)).map_err(Error::invalid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{map, spec};

    #[test]
    fn the_cluster_id_is_kept_when_the_vendors_flag_takes_its_tag() {
        let plain = identity(&spec(&[]), &Options::default());
        assert_eq!((plain[CLUSTER_NAME].as_str(), plain.get(CLUSTER_ID)), ("uid-1", None));

        let options = Options { k8s_tag_cluster_id: Some("blue".into()), ..Options::default() };
        let tags = identity(&spec(&[]), &options);
        let keys = [CLUSTER_NAME, CLUSTER_ID, "kubernetes.io/cluster/blue", "KubernetesCluster", "Name"];
        assert_eq!(keys.map(|key| &tags[key]), ["blue", "uid-1", "owned", "blue", "blue-dynamic-pvc-1"]);
    }

    #[test]
    fn the_operators_tags_are_templates_and_win() {
        let options = Options { extra_tags: map(&[("team", "{{ .PVCName }}")]), ..Options::default() };
        let class = [("tagSpecification_1", "team=mine"), ("tagSpecification_2", "sum=a=b")];
        let mut warnings = Vec::new();
        let tags = from_users(&class, &options.extra_tags, (&spec(&[])).into(), &mut warnings).unwrap();
        assert_eq!(tags, map(&[("team", "data"), ("sum", "a=b")]));
        assert_eq!(warnings, ["tag \"team\" is set more than once; the value from --aws-extra-tags is used"]);
    }

    #[test]
    fn no_identity_tag_but_the_display_names_can_be_overridden() {
        let options = Options { k8s_tag_cluster_id: Some("blue".into()), ..Options::default() };
        let mut open = identity(&spec(&[]), &options);
        open.retain(|key, _| check_user_key(key).is_ok());
        assert_eq!(open.keys().collect::<Vec<_>>(), ["KubernetesCluster", "Name"]);
    }

    #[test]
    fn no_label_stands_for_an_identity_tag_or_the_operators() {
        let options =
            Options { k8s_tag_cluster_id: Some("blue".into()), extra_tags: map(&[("env", "prod")]) };
        let others = ["env", SNAPSHOT_NAME, IOPS_PER_GIB, "aws:x", &"k".repeat(129)].map(String::from);
        for key in identity(&spec(&[]), &options).into_keys().chain(others) {
            for label in [key.to_uppercase(), key.to_lowercase(), key] {
                assert!(check_label_key(&label, &options).is_err(), "{label}");
            }
        }
        assert_eq!(check_label_key("app.kubernetes.io/name", &options), Ok(()));
    }

    #[test]
    fn limits_count_characters_and_tags() {
        assert_eq!(check_length(&"é".repeat(128), &"é".repeat(256)), Ok(()));
        assert!(check_length(&"k".repeat(129), "").is_err());
        assert!(check_length("k", &"v".repeat(257)).is_err());
        let many = |count| (0..count).map(|n: u32| (n.to_string(), String::new())).collect();
        assert_eq!(check_all(&many(50)), Ok(()));
        assert!(check_all(&many(51)).unwrap_err().cause.contains("51 tags"));
    }
}
