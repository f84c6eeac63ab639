//! From a claim and its class to the volume to ask for.

use hawser_provider::{DiskSpec, Error, Origin, Size};

use crate::ids::{self, SnapshotHandle};

/// A class's parameter, and a mark in a placement: the volume is to be known by its path.
pub(crate) const MIGRATION: &str = "csimigration";
pub(crate) const MIGRATED: &str = "-migrationparam";
pub(crate) const POLICY: &str = "storagepolicyname";
/// What the in-tree plugin made a vSAN policy of.
pub(crate) const VSAN_CAPABILITIES: [&str; 6] = [
    "cachereservation",
    "diskstripes",
    "forceprovisioning",
    "hostfailurestotolerate",
    "iopslimit",
    "objectspacereservation",
];
const LARGEST: Size = Size::from_gib(62 << 10);
pub(crate) const LONGEST_NAME: usize = 80;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Order {
    pub(crate) mib: u64,
    pub(crate) policy: Option<String>,
    pub(crate) datastore_url: Option<String>,
    pub(crate) datastore_name: Option<String>,
    pub(crate) is_in_tree: bool,
    pub(crate) snapshot: Option<SnapshotHandle>,
    pub(crate) warnings: Vec<String>,
}

impl Order {
    pub(crate) fn new(spec: &DiskSpec) -> Result<Self, Error> {
        if spec.access.iter().any(|access| access.is_shared()) {
            return Err(ids::file_volumes());
        }
        if let Some(key) = spec.mutable_parameters.keys().next() {
            return Err(Error::invalid(format!(
                "{key:?} is refused: vSphere takes no VolumeAttributesClass"
            )));
        }
        if spec.name.as_str().len() > LONGEST_NAME {
            return Err(Error::invalid(format!("a volume's name has at most {LONGEST_NAME} characters")));
        }
        let snapshot = match &spec.origin {
            None => None,
            Some(Origin::Snapshot { id, .. }) => Some(SnapshotHandle::parse(id.as_str())?),
            Some(Origin::Disk { .. }) => {
                return Err(
                    Error::invalid("vSphere does not clone volumes").advise("Restore a snapshot of it")
                );
            }
        };
        let is_in_tree =
            spec.parameters.iter().any(|(key, value)| key.eq_ignore_ascii_case(MIGRATION) && value == "true");
        let mut order = Self { mib: mebibytes(spec.size)?, is_in_tree, snapshot, ..Self::default() };
        for (key, value) in &spec.parameters {
            order.take(key, value)?;
        }
        Ok(order)
    }

    fn take(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let (lower, given) = (key.to_ascii_lowercase(), (!value.is_empty()).then(|| value.to_owned()));
        let refuse = |why: String| Err(Error::invalid(why));
        match (lower.as_str(), lower.strip_suffix(MIGRATED).filter(|_| self.is_in_tree)) {
            (POLICY, _) => self.policy = given,
            ("datastoreurl", _) => self.datastore_url = given,
            ("fstype", _) => self.warnings.push(format!("{key} is ignored: use csi.storage.k8s.io/fstype")),
            (MIGRATION, _) => {}
            (_, Some("datastore")) => {
                self.datastore_name = given.map(|path| ids::datastore_name(&path).into())
            }
            (_, Some("diskformat")) if value.eq_ignore_ascii_case("thin") => {}
            (_, Some("diskformat")) => return refuse(format!("diskformat must be thin, not {value:?}")),
            (_, Some(old)) if VSAN_CAPABILITIES.contains(&old) => {
                return refuse(format!(
                    "{old} is not supported: put it in a storage policy, and set {POLICY}"
                ));
            }
            // Kubernetes drops these when it translates the class for the vendor.
            _ if self.is_in_tree => self.warnings.push(format!("unknown parameter {key:?} is ignored")),
            _ => {
                return refuse(format!(
                    "unknown parameter {key:?}: the known ones are {POLICY} and datastoreurl"
                ));
            }
        }
        Ok(())
    }
}

pub(crate) fn mebibytes(size: Size) -> Result<u64, Error> {
    if size > LARGEST {
        return Err(Error::invalid(format!("{size} is more than the {LARGEST} that a virtual disk holds")));
    }
    Ok(size.in_units_of(Size::MIB).max(1))
}

#[cfg(test)]
mod tests {
    use hawser_provider::{Access, ClaimName, DiskName, InTree, VolumeMode};

    use super::*;
    use crate::in_tree::VsphereVolume;

    fn spec(parameters: &[(&str, &str)]) -> DiskSpec {
        DiskSpec {
            name: DiskName::new("pvc-1"),
            claim: ClaimName { namespace: "default".into(), name: "data".into() },
            cluster_id: "cluster".into(),
            size: Size::from_bytes((5 << 20) + 1),
            mode: VolumeMode::Filesystem,
            access: vec![Access::ReadWriteOnce],
            fs_type: None,
            parameters: parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            mutable_parameters: [].into(),
            origin: None,
        }
    }

    fn in_tree(parameters: &[(&str, &str)]) -> Result<Order, Error> {
        let mut spec = spec(parameters);
        VsphereVolume::new(&[].into()).adapt(&mut spec.parameters);
        Order::new(&spec)
    }

    #[test]
    fn keys_ignore_case_and_sizes_round_up_to_mebibytes() {
        let order =
            Order::new(&spec(&[("StoragePolicyName", "Gold"), ("datastoreURL", "ds:///a/")])).unwrap();
        let (policy, datastore_url) = (Some("Gold".into()), Some("ds:///a/".into()));
        assert_eq!(order, Order { mib: 6, policy, datastore_url, ..Order::default() });
    }

    #[test]
    fn an_in_tree_class_keeps_its_meaning() {
        let order = in_tree(&[("Datastore", "pod/ds"), ("diskformat", "thin"), ("colour", "blue")]).unwrap();
        assert_eq!((order.is_in_tree, order.datastore_name.as_deref()), (true, Some("ds")));
        assert_eq!(order.warnings, [r#"unknown parameter "colour" is ignored"#]);
    }

    #[test]
    fn what_is_not_supported_is_refused_by_name() {
        for (order, words) in [
            (Order::new(&spec(&[("datastore-migrationparam", "ds")])), "unknown parameter"),
            (Order::new(&DiskSpec { access: vec![Access::ReadWriteMany], ..spec(&[]) }), "vSAN file volumes"),
            (Order::new(&DiskSpec { size: Size::from_gib(63 << 10), ..spec(&[]) }), "more than the 62Ti"),
            (in_tree(&[("diskformat", "zeroedthick")]), "must be thin"),
            (in_tree(&[("diskStripes", "2")]), "diskstripes is not supported"),
        ] {
            assert!(order.unwrap_err().cause.contains(words), "{words}");
        }
    }
}
