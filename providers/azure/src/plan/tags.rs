//! The tags of disks and snapshots.

use hawser_provider::{ClaimName, DiskSpec, Error, Properties, SnapshotSpec, TagChanges};

use super::attribute;

/// Marks the disk as one volume's.
pub(crate) const VOLUME_NAME: &str = "kubernetes.io-created-for-pv-name";
/// The disk that a snapshot is of. A copy in another region has no other link to it.
pub(crate) const SOURCE_DISK: &str = "source_volume_id";
pub(crate) const WRITE_ACCELERATOR: &str = "writeacceleratorenabled";
/// Azure allows no slash in a key.
pub const CLUSTER_ID: &str = "hawser.dev-cluster-id";
pub const CREATED_BY: &str = "k8s-azure-created-by";
pub(crate) const CREATOR: &str = "kubernetes-azure-dd";
pub(crate) const CLAIM_NAME: &str = "kubernetes.io-created-for-pvc-name";
pub(crate) const CLAIM_NAMESPACE: &str = "kubernetes.io-created-for-pvc-namespace";
pub(crate) const SNAPSHOT_NAME: &str = "kubernetes.io-created-for-snapshot-name";
pub(crate) const SNAPSHOT_NAMESPACE: &str = "kubernetes.io-created-for-snapshot-namespace";

/// The beginnings of the keys of Kubernetes, the vendor, Hawser, AKS and Azure.
const RESERVED_PREFIXES: [&str; 8] = [
    "kubernetes.io-",
    "k8s-azure-",
    "hawser.dev-",
    "aks-managed",
    "hidden-",
    "microsoft",
    "azure",
    "windows",
];
const FORBIDDEN_IN_KEYS: &str = r"<>%&?\/";
const MOST_TAGS: usize = 50;
const LONGEST_KEY: usize = 512;
const LONGEST_VALUE: usize = 256;

pub(super) fn for_disk(spec: &DiskSpec, write_accelerator: bool) -> Result<Properties, Error> {
    let (volume, claim) = (spec.name.as_str(), &spec.claim);
    let own = Properties::from([
        (CREATED_BY.into(), CREATOR.into()),
        (CLAIM_NAME.into(), claim.name.clone()),
        (CLAIM_NAMESPACE.into(), claim.namespace.clone()),
        (VOLUME_NAME.into(), volume.into()),
        (CLUSTER_ID.into(), spec.cluster_id.clone()),
    ]);
    let class = listed(&spec.parameters, &[VOLUME_NAME, CLUSTER_ID], |value| expand(value, volume, claim))?;
    let mut later = mutable(&spec.mutable_parameters, volume, claim)?;
    if write_accelerator {
        set(&mut later, WRITE_ACCELERATOR, "true".into());
    }
    merged(merged(own, class)?, later)
}

/// Those of a VolumeAttributesClass.
pub(super) fn mutable(parameters: &Properties, volume: &str, claim: &ClaimName) -> Result<Properties, Error> {
    let ownership = [VOLUME_NAME, CLUSTER_ID, CREATED_BY, CLAIM_NAME, CLAIM_NAMESPACE];
    listed(parameters, &ownership, |value| expand(value, volume, claim))
}

pub(super) fn for_snapshot(spec: &SnapshotSpec) -> Result<Properties, Error> {
    let own = Properties::from([
        (CREATED_BY.into(), CREATOR.into()),
        (SNAPSHOT_NAME.into(), spec.owner.name.clone()),
        (SNAPSHOT_NAMESPACE.into(), spec.owner.namespace.clone()),
        (SOURCE_DISK.into(), spec.disk.to_string()),
        (CLUSTER_ID.into(), spec.cluster_id.clone()),
    ]);
    merged(own, listed(&spec.parameters, &[SOURCE_DISK, CLUSTER_ID], str::to_owned)?)
}

/// What the parameters `tags` and `tagValueDelimiter` say.
pub fn listed(
    parameters: &Properties,
    reserved: &[&str],
    expand: impl Fn(&str) -> String,
) -> Result<Properties, Error> {
    let mut tags = Properties::new();
    let delimiter = attribute(parameters, "tagValueDelimiter").unwrap_or(",");
    for pair in attribute(parameters, "tags").into_iter().flat_map(|list| list.split(delimiter)) {
        let refuse = |why: &str| Error::invalid(format!("tags has {pair:?}, but {why}"));
        let (key, value) = pair.split_once('=').ok_or_else(|| refuse("each tag must be key=value"))?;
        let (key, value) = (key.trim(), expand(value.trim()));
        if key.is_empty() || key.contains(|c| FORBIDDEN_IN_KEYS.contains(c)) {
            return Err(refuse(&format!("a key cannot be empty or have any of {FORBIDDEN_IN_KEYS}")));
        }
        if key.chars().count() > LONGEST_KEY || value.chars().count() > LONGEST_VALUE {
            return Err(refuse(&format!(
                "a key has at most {LONGEST_KEY} characters, a value {LONGEST_VALUE}"
            )));
        }
        if reserved.iter().any(|reserved| reserved.eq_ignore_ascii_case(key)) {
            return Err(refuse("Hawser sets that tag itself"));
        }
        set(&mut tags, key, value);
    }
    Ok(tags)
}

/// `tags` with `more` laid over them.
pub fn merged(mut tags: Properties, more: Properties) -> Result<Properties, Error> {
    more.into_iter().for_each(|(key, value)| set(&mut tags, &key, value));
    check_count(&tags).map(|()| tags)
}

pub(crate) fn check_count(tags: &Properties) -> Result<(), Error> {
    if tags.len() > MOST_TAGS {
        return Err(Error::invalid(format!("tags makes {} in all; Azure allows {MOST_TAGS}", tags.len())));
    }
    Ok(())
}

pub(crate) fn key_for_label(label: &str) -> Result<String, Error> {
    let key = label.replace('/', "-").to_ascii_lowercase();
    if !(1..=LONGEST_KEY).contains(&key.chars().count()) || key.contains(|c| FORBIDDEN_IN_KEYS.contains(c)) {
        return Err(Error::invalid(format!(
            "a key has 1 to {LONGEST_KEY} characters, and none of {FORBIDDEN_IN_KEYS}"
        )));
    }
    if [SOURCE_DISK, WRITE_ACCELERATOR].contains(&key.as_str())
        || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    {
        return Err(Error::invalid(format!("the tag {key} is reserved")));
    }
    Ok(key)
}

/// What some changes would really change, among keys that ignore case. Each key is spelled as Azure has it.
#[derive(Debug, Default)]
pub struct Difference {
    pub(crate) set: Properties,
    /// With the values that they have now.
    pub(crate) removed: Properties,
}

impl Difference {
    pub fn between(current: &Properties, changes: &TagChanges) -> Self {
        let mut difference = Self::default();
        for (key, wanted) in changes {
            let (key, value) = match current.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)) {
                Some((spelling, value)) => (spelling, Some(value)),
                None => (key, None),
            };
            match (wanted, value) {
                (Some(wanted), _) if Some(wanted) != value => {
                    difference.set.insert(key.clone(), wanted.clone())
                }
                (None, Some(value)) => difference.removed.insert(key.clone(), value.clone()),
                _ => None,
            };
        }
        difference
    }

    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.removed.is_empty()
    }

    pub fn applied_to(&self, mut tags: Properties) -> Properties {
        tags.retain(|key, _| !self.removed.contains_key(key));
        tags.extend(self.set.clone());
        tags
    }
}

/// Keys ignore case, and keep their first spelling.
fn set(tags: &mut Properties, key: &str, value: String) {
    let spelling = tags.keys().find(|other| other.eq_ignore_ascii_case(key)).cloned();
    tags.insert(spelling.unwrap_or_else(|| key.into()), value);
}

pub fn expand(template: &str, volume: &str, claim: &ClaimName) -> String {
    template
        .replace("${pvc.metadata.name}", &claim.name)
        .replace("${pvc.metadata.namespace}", &claim.namespace)
        .replace("${pv.metadata.name}", volume)
}
