//! The simulator as a program.

use anyhow::Result;

use super::{Ceph, Config};
use crate::program::Common;

/// The flags of `hawser-mock-cloud ceph`.
#[derive(clap::Args)]
pub struct Program {
    /// A pool's name; repeatable.
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',', default_value = "rbd")]
    pools: Vec<String>,
    #[command(flatten)]
    common: Common,
}

impl Program {
    pub async fn run(self) -> Result<()> {
        let task_delay = self.common.delay.unwrap_or(Config::default().task_delay);
        self.common
            .serve(&Ceph::new(Config { pools: self.pools, latency: self.common.latency, task_delay }))
            .await
    }
}
