//! Everything in OpenStack goes by a UUID.

use std::fmt;

use hawser_provider::{DiskId, Error, MachineId, NodeIdentity, SnapshotId};
use serde::{Deserialize, Serialize};

/// With dashes, in lower case. So it is safe in a URL, and equal exactly when it names the same thing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Uuid(String);

impl Uuid {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_shaped = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        let is_hex = text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
        (is_shaped && is_hex).then(|| Self(text.to_ascii_lowercase()))
    }

    pub(crate) fn volume(handle: &str) -> Result<Self, Error> {
        Self::named("volume handle", handle)
    }

    pub(crate) fn snapshot(handle: &str) -> Result<Self, Error> {
        Self::named("snapshot handle", handle)
    }

    pub(crate) fn server(id: &str) -> Result<Self, Error> {
        Self::named("node ID", id)
    }

    /// What the node plugin registered, or else the end of `openstack://[REGION]/UUID`.
    pub(crate) fn of_node(node: NodeIdentity<'_>) -> Result<Self, Error> {
        if let Some(id) = node.node_id {
            return Self::server(id);
        }
        let path = node.provider_id.and_then(|id| id.strip_prefix("openstack://")?.split_once('/'));
        path.and_then(|(_region, id)| Self::parse(id))
            .ok_or_else(|| Error::invalid("the node has no spec.providerID of the form openstack:///UUID"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn disk_id(&self) -> DiskId {
        DiskId::new(self.as_str())
    }

    pub(crate) fn machine_id(&self) -> MachineId {
        MachineId::new(self.as_str())
    }

    pub(crate) fn snapshot_id(&self) -> SnapshotId {
        SnapshotId::new(self.as_str())
    }

    fn named(what: &str, text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| Error::invalid(format!("{what} {} is not a UUID", quoted(text))))
    }
}

impl TryFrom<String> for Uuid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a UUID")
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A user's text, fit for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(80)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{SERVER, VOLUME};

    #[test]
    fn a_handle_is_a_whole_uuid_in_either_case() {
        assert_eq!(Uuid::volume(&VOLUME.to_uppercase()).unwrap().as_str(), VOLUME);
        for handle in ["", "data", &VOLUME[1..], &VOLUME.replace('-', ""), &VOLUME.replace('f', "/")] {
            assert!(Uuid::volume(handle).unwrap_err().cause.ends_with("is not a UUID"), "{handle}");
        }
    }

    #[test]
    fn a_provider_id_may_name_its_region() {
        let of = |id: String| Uuid::of_node(NodeIdentity { provider_id: Some(&id), ..Default::default() });
        for prefix in ["openstack:///", "openstack://RegionOne/"] {
            assert_eq!(of(format!("{prefix}{SERVER}")).unwrap().as_str(), SERVER);
        }
        assert!(of(format!("vsphere://{SERVER}")).unwrap_err().cause.contains("spec.providerID"));
    }
}
