//! A Node's taints.

use serde_json::Value;

pub(crate) const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Debug, Default)]
pub(crate) struct Taints {
    pub(crate) hawsers: Vec<Value>,
    pub(crate) others: Vec<Value>,
    /// The Node has Hawser's record of a failover.
    pub(crate) recorded: bool,
}

impl Taints {
    pub(crate) fn of(node: &Value) -> Self {
        let all = node["spec"]["taints"].as_array().into_iter().flatten().cloned();
        let (hawsers, others) = all.partition(|it| it["key"] == OUT_OF_SERVICE && it["value"] == "hawser");
        Self { hawsers, others, recorded: !node["metadata"]["annotations"]["hawser.dev/failover"].is_null() }
    }

    pub(crate) fn has_hawsers(&self) -> bool {
        !self.hawsers.is_empty()
    }

    pub(crate) fn has_operators(&self) -> bool {
        self.others.iter().any(|taint| taint["key"] == OUT_OF_SERVICE)
    }
}
