use std::sync::Arc;

use anyhow::Result;
use hawser_provider::{NodeRules, Provider};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct NodeArgs {}

impl Args {
    pub(super) fn connect(&self) -> Result<Arc<dyn Provider>> {
        todo!()
    }
}

impl NodeArgs {
    pub(super) fn rules(&self) -> Result<Arc<dyn NodeRules>> {
        todo!()
    }
}
