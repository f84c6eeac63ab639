use std::sync::Arc;

use anyhow::Result;
use hawser_provider::{NodeRules, Provider};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {}

impl Args {
    pub(super) async fn connect(&self, _: &kube::Client) -> Result<Arc<dyn Provider>> {
        todo!()
    }
}

pub(super) fn node_rules() -> Arc<dyn NodeRules> {
    todo!()
}
