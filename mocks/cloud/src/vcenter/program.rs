//! The simulator as a program.

use anyhow::{Context, Result, ensure};

use super::{Config, Delays, VCenter};
use crate::program::Common;

/// The flags of `hawser-mock-cloud vcenter`.
#[derive(clap::Args)]
pub struct Program {
    /// A VM in zone-a, zone-b or zone-c; repeatable.
    #[arg(long = "vm", value_name = "ZONE")]
    vms: Vec<String>,
    /// Adds a datastore that every host mounts.
    #[arg(long)]
    shared_datastore: bool,
    #[command(flatten)]
    common: Common,
}

impl Program {
    pub async fn run(self) -> Result<()> {
        ensure!(
            self.common.staleness().lag.is_zero(),
            "--stale-lag is refused: this vCenter's reads never lag"
        );
        let defaults = Config::default();
        let vcenter = VCenter::new(Config {
            seed: self.common.seed,
            shared_datastore: self.shared_datastore,
            delays: Delays {
                latency: self.common.latency,
                task: self.common.delay.unwrap_or(defaults.delays.task),
            },
            paging: self.common.paging(),
            ..defaults
        });
        for zone in &self.vms {
            vcenter.add_vm(zone, 4).with_context(|| format!("cannot add a --vm in {zone:?}"))?;
        }
        self.common.serve(&vcenter).await
    }
}
