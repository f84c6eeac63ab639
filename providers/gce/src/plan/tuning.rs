//! What a VolumeAttributesClass asks of a disk.

use hawser_provider::{Error, Properties, Size};

use super::{EXTREME, ML, Parameters, THROUGHPUT, is_hyperdisk};
use crate::labels::{Labels, is_vendors};

const KNOWN: [&str; 3] = ["iops", "throughput", "labels"];

#[derive(Debug, Default)]
pub(crate) struct Tuning {
    pub iops: Option<i64>,
    /// In MiB/s.
    pub throughput: Option<i64>,
    pub labels: Labels,
}

impl Tuning {
    pub(crate) fn read(given: &Properties) -> Result<Self, Error> {
        let parameters = Parameters::among(given, &KNOWN, &["type"])?;
        if parameters.text("type").is_some() {
            return Err(Error::invalid(
                "parameter type is not supported in a VolumeAttributesClass: Compute Engine cannot change a disk's type",
            )
            .advise("Restore a snapshot of the volume into a claim whose StorageClass has the new type."));
        }
        let labels = parameters.labels()?;
        if let Some(key) = labels.keys().find(|key| is_vendors(key)) {
            return Err(Error::invalid(format!("parameter labels: the label {key} is reserved")));
        }
        Ok(Self {
            iops: parameters.positive_quantity("iops", 1)?,
            throughput: parameters.positive_quantity("throughput", Size::MIB.bytes().into())?,
            labels,
        })
    }

    /// The ranges, and Hyperdisk types that are not known here, are left to Compute Engine.
    pub(crate) fn check(&self, disk_type: &str) -> Result<(), Error> {
        let is_fixed = |among: &[&str]| !is_hyperdisk(disk_type) || among.contains(&disk_type);
        let (key, types) = if self.iops.is_some() && is_fixed(&[ML, THROUGHPUT]) {
            ("iops", "Balanced or Extreme")
        } else if self.throughput.is_some() && is_fixed(&[EXTREME]) {
            ("throughput", "Balanced, Throughput or ML")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "parameter {key} needs Hyperdisk {types}, and the disk's type is {disk_type}"
        )))
    }
}
