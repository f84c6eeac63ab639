//! The simulator as a subcommand.

use anyhow::Result;

use super::StorageAccounts;
use crate::arm::program::Subscription;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Program {
    /// The ID of a subnet that has the service endpoint; repeatable.
    #[arg(long = "subnet", value_name = "ID")]
    subnets: Vec<String>,
    #[command(flatten)]
    subscription: Subscription,
}

impl Program {
    pub async fn run(self) -> Result<()> {
        let azure = StorageAccounts::new(self.subscription.config()?);
        self.subnets.iter().for_each(|id| azure.prepare_subnet(id));
        self.subscription.common.serve(&azure).await
    }
}
