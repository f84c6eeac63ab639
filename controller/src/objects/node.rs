use std::net::IpAddr;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::{Meta, Moment, Object, Text, null_as_empty};
use crate::{names, records};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    pub(crate) spec: NodeSpec,
    status: Conditions,
    /// When the cache first had it, or last saw it come back. Its machine may have started just before.
    #[serde(skip)]
    pub(crate) back_at: Option<Instant>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    #[serde(rename = "providerID")]
    pub(crate) provider_id: Option<String>,
    #[serde(deserialize_with = "null_as_empty")]
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Conditions {
    #[serde(deserialize_with = "null_as_empty")]
    conditions: Vec<NodeCondition>,
}

/// What failover goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ailment {
    is_down: bool,
    is_out_of_service: bool,
    has_failed_over: bool,
}

impl Object for Node {
    type Full = k8s_openapi::api::core::v1::Node;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        self.metadata.keep_storage_annotations();
        self.spec.taints.retain(|taint| taint.key == names::OUT_OF_SERVICE);
        self.spec.taints.shrink_to_fit();
        self.status.conditions.retain(|condition| condition.kind == "Ready" && condition.status != "True");
        self.status.conditions.shrink_to_fit();
    }
}

impl Node {
    /// One that has yet to report is not.
    pub(crate) fn is_down(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status != "True")
    }

    pub(crate) fn is_out_of_service(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == names::OUT_OF_SERVICE)
    }

    pub(crate) fn down_since(&self) -> Option<jiff::Timestamp> {
        self.status.conditions.iter().find(|condition| condition.kind == "Ready")?.since.time()
    }

    pub(crate) fn has_our_taint(&self) -> bool {
        self.spec
            .taints
            .iter()
            .any(|taint| taint.key == names::OUT_OF_SERVICE && taint.value == names::OUR_TAINT)
    }

    pub(crate) fn ailment(&self) -> Option<Ailment> {
        let (is_down, has_failed_over) =
            (self.is_down(), self.metadata.annotation(records::FAILOVER).is_some());
        (is_down || has_failed_over).then(|| Ailment {
            is_down,
            is_out_of_service: self.is_out_of_service(),
            has_failed_over,
        })
    }
}

/// What a Node says about the volumes that it uses. It is never cached: only a fresh answer is worth having.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeUse {
    metadata: Meta,
    spec: Taints,
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Taints {
    #[serde(deserialize_with = "null_as_empty")]
    taints: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: Text,
    value: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeInfo {
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    addresses: Vec<NodeAddress>,
    conditions: Vec<NodeCondition>,
    node_info: NodeInfo,
    volumes_in_use: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeCondition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    #[serde(rename = "lastTransitionTime")]
    since: Moment,
}

impl Object for NodeUse {
    type Full = k8s_openapi::api::core::v1::Node;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl NodeUse {
    /// If not, its kubelet may have stopped reporting what it mounts.
    pub(crate) fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True")
    }

    /// The out-of-service taint is an operator's word that the machine is off. Our own says so only if the cloud did,
    /// and until the node is back. After a fence it says nothing, since the machine may be running.
    pub(crate) fn is_declared_off(&self) -> bool {
        let record = records::decode::<records::FailedOver>(&self.metadata, records::FAILOVER);
        let was_seen_off = matches!(record, Ok(Some(record)) if record.off) && !self.is_ready();
        let mut taints = self.spec.taints.iter().filter(|taint| taint["key"] == names::OUT_OF_SERVICE);
        taints.any(|taint| taint["value"] != names::OUR_TAINT || was_seen_off)
    }

    /// Whether it has turned ready, or not ready, at `moment` or later.
    pub(crate) fn has_turned_since(&self, moment: Moment) -> bool {
        let ready = self.status.conditions.iter().find(|condition| condition.kind == "Ready");
        ready.and_then(|ready| ready.since.time()).zip(moment.time()).is_some_and(|(turned, at)| turned >= at)
    }

    pub(crate) fn taints(&self) -> &[Value] {
        &self.spec.taints
    }

    /// The volumes of every other plugin, as kubelet names them.
    pub(crate) fn in_use_by_others(&self, driver: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("kubernetes.io/csi/{driver}^");
        self.status.volumes_in_use.iter().map(String::as_str).filter(move |name| !name.starts_with(&prefix))
    }

    /// What tells this machine from another under the same name: its firmware's UUID, else the Node's.
    pub(crate) fn machine(&self) -> &str {
        match self.status.node_info.system_uuid.as_str() {
            "" => &self.metadata.uid,
            uuid => uuid,
        }
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.status.addresses.iter().filter_map(|entry| entry.address.parse().ok())
    }

    /// The handles of the driver's volumes that kubelet has mounted, or is about to.
    pub(crate) fn handles_in_use(&self, driver: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("kubernetes.io/csi/{driver}^");
        self.status.volumes_in_use.iter().filter_map(move |name| name.strip_prefix(&prefix))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct CsiNode {
    pub(crate) metadata: Meta,
    spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    #[serde(deserialize_with = "null_as_empty")]
    drivers: Vec<Registration>,
}

/// What a node plugin told kubelet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Registration {
    name: String,
    #[serde(rename = "nodeID")]
    pub(crate) node_id: String,
    #[serde(rename = "topologyKeys", deserialize_with = "null_as_empty")]
    pub(crate) topology_keys: Vec<String>,
    pub(crate) allocatable: Option<Allocatable>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Allocatable {
    pub(crate) count: Option<u32>,
}

impl Object for CsiNode {
    type Full = k8s_openapi::api::storage::v1::CSINode;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }

    fn trim(&mut self) {
        self.metadata.labels.clear();
        self.metadata.annotations.clear();
    }
}

impl CsiNode {
    pub(crate) fn registration(&self, driver: &str) -> Option<&Registration> {
        self.spec.drivers.iter().find(|registration| registration.name == driver)
    }
}
