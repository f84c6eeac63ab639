//! `vsphereVolume` volumes and `kubernetes.io/vsphere-volume` classes.

use hawser_provider::{BETA_ZONE_LABEL, Error, InTree, Properties, Source, ZONE_LABEL};
use serde_json::{Value, json};

use crate::{
    config::Topology,
    plan::{MIGRATED, MIGRATION, POLICY, VSAN_CAPABILITIES},
};

/// The first is the one that Kubernetes' own translation gives.
const ZONE_KEYS: [&str; 3] = ["topology.csi.vmware.com/zone", ZONE_LABEL, BETA_ZONE_LABEL];

pub(crate) struct VsphereVolume {
    zone_key: &'static str,
}

impl VsphereVolume {
    pub(crate) const USUAL: Self = Self { zone_key: ZONE_KEYS[0] };

    pub(crate) fn new(topology: &Topology) -> Self {
        let registered = ZONE_KEYS.into_iter().find(|key| topology.values().any(|label| label == key));
        registered.map_or(Self::USUAL, |zone_key| Self { zone_key })
    }
}

impl InTree for VsphereVolume {
    fn plugin(&self) -> &'static str {
        "kubernetes.io/vsphere-volume"
    }

    fn field(&self) -> &'static str {
        "vsphereVolume"
    }

    fn zone_key(&self) -> &'static str {
        self.zone_key
    }

    fn read(&self, field: &Value, _zones: &[&str]) -> Result<Source, Error> {
        let path =
            field["volumePath"].as_str().ok_or_else(|| Error::invalid("vsphereVolume has no volumePath"))?;
        let policy = field["storagePolicyName"].as_str().map(|name| (POLICY.into(), name.into()));
        Ok(Source { handle: path.into(), attributes: policy.into_iter().collect(), read_only: false })
    }

    fn write(&self, source: &Source, fs_type: Option<&str>) -> Value {
        json!({"volumePath": source.handle, "fsType": fs_type})
    }

    fn region_of(&self, _zone: &str) -> Option<String> {
        None
    }

    fn adapt(&self, parameters: &mut Properties) {
        let rename = |(key, value): (String, String)| match key.to_ascii_lowercase().as_str() {
            old if matches!(old, "datastore" | "diskformat") || VSAN_CAPABILITIES.contains(&old) => {
                (format!("{old}{MIGRATED}"), value)
            }
            _ => (key, value),
        };
        *parameters = std::mem::take(parameters).into_iter().map(rename).collect();
        parameters.insert(MIGRATION.into(), "true".into());
    }
}
