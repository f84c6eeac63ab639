//! `cinder` volumes and `kubernetes.io/cinder` classes.

use hawser_provider::{Error, InTree, Source};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::plan::ZONE;

pub(crate) struct InTreeCinder;

#[derive(Deserialize)]
struct Field {
    #[serde(rename = "volumeID")]
    volume_id: String,
    #[serde(default, rename = "readOnly")]
    read_only: bool,
}

impl InTree for InTreeCinder {
    fn plugin(&self) -> &'static str {
        "kubernetes.io/cinder"
    }

    fn field(&self) -> &'static str {
        "cinder"
    }

    fn zone_key(&self) -> &'static str {
        ZONE
    }

    fn read(&self, field: &Value, _zones: &[&str]) -> Result<Source, Error> {
        let Field { volume_id, read_only } = Field::deserialize(field)
            .map_err(|error| Error::invalid(format!("the cinder field is malformed: {error}")))?;
        Ok(Source { handle: volume_id, read_only, ..Source::default() })
    }

    fn write(&self, source: &Source, fs_type: Option<&str>) -> Value {
        let mut field = json!({"volumeID": source.handle, "fsType": fs_type});
        if source.read_only {
            field["readOnly"] = true.into();
        }
        field
    }

    /// A zone's name says nothing of its region.
    fn region_of(&self, _zone: &str) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::VOLUME;

    #[test]
    fn the_field_survives_the_round_trip() {
        let field = json!({"volumeID": VOLUME, "fsType": "xfs", "readOnly": true});
        assert_eq!(InTreeCinder.write(&InTreeCinder.read(&field, &["az1"]).unwrap(), Some("xfs")), field);
        assert!(InTreeCinder.read(&json!({}), &[]).unwrap_err().cause.contains("volumeID"));
    }
}
