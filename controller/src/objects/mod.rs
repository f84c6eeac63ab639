//! The Kubernetes objects that the controller reads, cut down to the fields that it uses.

mod affinity;
mod attachment;
mod claim;
mod class;
mod compact;
mod meta;
mod moment;
mod node;
pub(crate) mod pod;
mod salvage;
mod snapshot;
mod volume;

use std::fmt::Debug;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub(crate) use self::{
    affinity::zones,
    attachment::VolumeAttachment,
    claim::{Claim, SourceKey, volume_mode},
    class::{AttributesClass, Class, LabelValues, TopologyTerm},
    compact::{List, Pairs, Text},
    meta::{Key, Meta},
    moment::Moment,
    node::{Ailment, CsiNode, Node, NodeUse},
    salvage::salvage,
    snapshot::{Content, SnapshotClass, VolumeSnapshot},
    volume::{PersistentVolume, SecretRef},
};
use crate::{problem::Problem, quantity::Quantity, report::Subject};

pub(crate) trait Object: DeserializeOwned + Clone + Debug + Send + Sync + 'static {
    /// The whole type, which knows the URL.
    type Full: kube::Resource<DynamicType = ()> + k8s_openapi::Resource;

    /// A cluster may lack the kind, or not let the controller list it. Everything else then goes on.
    const OPTIONAL: bool = false;
    /// Under which older clusters serve the same fields, newest first.
    const OLDER_VERSIONS: &[&str] = &[];

    fn meta(&self) -> &Meta;

    fn meta_mut(&mut self) -> &mut Meta;

    /// Drops what is not worth caching.
    fn trim(&mut self) {}

    fn name(&self) -> &str {
        &self.meta().name
    }

    fn subject(&self) -> Subject {
        Subject {
            api_version: <Self::Full as k8s_openapi::Resource>::API_VERSION,
            kind: <Self::Full as k8s_openapi::Resource>::KIND,
            key: self.meta().key(),
            uid: self.meta().uid.clone(),
        }
    }

    /// Nothing may be done to an object, or on its word, while a part of it is unknown.
    fn check_readable(&self) -> Result<(), Problem> {
        let Some(field) = &self.meta().unreadable else { return Ok(()) };
        let Subject { kind, key, .. } = self.subject();
        Err(Problem::Malformed(format!("{field} of {kind} {key} has the wrong type")))
    }
}

/// The `storage` entry of a resource list.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Storage<T = Quantity> {
    pub(crate) storage: Option<T>,
}

impl<T> Default for Storage<T> {
    fn default() -> Self {
        Self { storage: None }
    }
}

/// For lists that the API server writes as `null` when they are empty.
fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
