use std::sync::Arc;

use anyhow::Result;
use hawser_provider::{NodeRules, Provider};

pub(super) async fn connect(_: &super::azure::Args, _: &kube::Client) -> Result<Arc<dyn Provider>> {
    todo!()
}

pub(super) fn node_rules() -> Arc<dyn NodeRules> {
    todo!()
}
