//! From a VolumeSnapshotClass to the snapshot to ask for.

use hawser_azure::shared::{attribute, check_keys};
use hawser_provider::{Error, Properties, SnapshotSpec};

use super::{data_plane_warning, marks};

pub(crate) struct SnapshotPlan {
    pub metadata: Properties,
    pub warnings: Vec<String>,
}

impl SnapshotPlan {
    pub(crate) fn new(spec: &SnapshotSpec) -> Result<Self, Error> {
        check_keys(&spec.parameters, &["metadata", "useDataPlaneAPI"])?;
        let mut metadata = Properties::from([
            (marks::INITIATOR.into(), spec.name.to_string()),
            (marks::CLUSTER.into(), spec.cluster_id.clone()),
        ]);
        for pair in attribute(&spec.parameters, "metadata").into_iter().flat_map(|list| list.split(',')) {
            let refuse = |why: &str| Error::invalid(format!("metadata has {pair:?}, but {why}"));
            let (key, value) = pair.split_once('=').ok_or_else(|| refuse("each entry must be key=value"))?;
            let (key, value) = (key.trim(), value.trim());
            if !key.starts_with(|c: char| !c.is_ascii_digit())
                || key.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            {
                return Err(refuse("a key has only letters, digits and _, and starts with no digit"));
            }
            if value.contains(|c: char| !c.is_ascii() || c.is_control()) {
                return Err(refuse("a value must be printable ASCII"));
            }
            if metadata.keys().any(|taken| taken.eq_ignore_ascii_case(key)) {
                return Err(refuse("that key is set already, by the class or by Hawser"));
            }
            metadata.insert(key.into(), value.into());
        }
        marks::check_size(&metadata)?;
        Ok(Self { metadata, warnings: Vec::from_iter(data_plane_warning(&spec.parameters)?) })
    }
}
