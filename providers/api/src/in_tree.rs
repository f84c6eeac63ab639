//! Volumes and classes in the form that Kubernetes' built-in plugins used before CSI.

use serde_json::Value;

use crate::{Error, Properties, Source};

/// The part of Kubernetes' CSI migration that differs between clouds. The controller does the rest: `zone`,
/// `zones` and `fstype` in classes, the beta zone keys, access modes, and the labels of a new volume.
pub trait InTree: Send + Sync {
    /// The name that classes and `provisioned-by` annotations use.
    fn plugin(&self) -> &'static str;

    /// The field of a PersistentVolume's spec that holds the source.
    fn field(&self) -> &'static str;

    /// The node label that takes the place of Kubernetes' zone keys in a class.
    fn zone_key(&self) -> &'static str;

    /// Reads that field. `zones` come from the volume's zone label.
    fn read(&self, field: &Value, zones: &[&str]) -> Result<Source, Error>;

    /// That field, for a new disk.
    fn write(&self, source: &Source, fs_type: Option<&str>) -> Value;

    /// What that field has no place for, and Kubernetes keeps in the volume's annotations.
    fn annotations(&self, _source: &Source) -> Properties {
        Properties::new()
    }

    /// Where this gives a region for each of its zones, a new volume gets Kubernetes' zone and region keys in
    /// its affinity and labels. Otherwise its affinity stays as the driver has it.
    fn region_of(&self, zone: &str) -> Option<String>;

    /// A class's zone, as the driver names it.
    fn zone(&self, zone: &str) -> String {
        zone.into()
    }

    /// Whatever else it takes for a class's parameters to keep their old meaning.
    fn adapt(&self, _parameters: &mut Properties) {}
}

/// A built-in plugin that Kubernetes has removed, and translates to no driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetiredPlugin {
    /// As in [`InTree::plugin`].
    pub plugin: &'static str,
    /// As in [`InTree::field`].
    pub field: &'static str,
    /// What to do with such a volume.
    pub advice: &'static str,
}
