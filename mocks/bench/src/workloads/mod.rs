//! The workloads. Each sets its own stage, and checks that the work was really done.

mod added_time;
mod burst;
mod cycles;
mod drain;
mod failing_detaches;
mod failover;
mod hand_over;
mod idle;
mod scale;
mod shared_budget;
mod takeover;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::report::Trial;

/// In the order in which they run and are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// Time added to the cloud's own, over one create, attach and detach
    AddedTime,
    /// 300 claims, then 300 attachments, under EC2's rate limits
    Burst,
    /// Attaches while other software spends half of the account's tokens, and once it has stopped
    SharedBudget,
    /// One new attach behind 500 failing detaches
    FailingDetaches,
    /// Nothing to do, for longer than a verify interval
    Idle,
    /// The leader is shut down cleanly
    HandOver,
    /// A StatefulSet's volume leaves a node whose machine is off
    Failover,
    /// 20 cycles of 1,000 volumes made and deleted
    Cycles,
    /// 100 disks move from six Azure VMs to six others
    Drain,
    /// Cold start over 10,000 attached volumes on 500 nodes
    ColdStart,
    /// Cold start over 10,000 and 100,000 volumes, on the model API server
    ColdStartModel,
    /// One round of verify over 10,000 attachments, on each cloud
    Verify,
    /// Memory added by pods, large Nodes and another driver's volumes
    Bystanders,
    /// hawser audit over 10,000 attached volumes on 500 nodes
    Audit,
    /// From the Azure Disk driver to Hawser and back; needs --peers
    Takeover,
}

impl Workload {
    pub(crate) async fn run(self, bench: &Bench) -> Result<Vec<Trial>> {
        match self {
            Self::AddedTime => added_time::run(bench).await,
            Self::Burst => burst::run(bench).await,
            Self::SharedBudget => shared_budget::run(bench).await,
            Self::FailingDetaches => failing_detaches::run(bench).await,
            Self::Idle => idle::run(bench).await,
            Self::HandOver => hand_over::run(bench).await,
            Self::Failover => failover::run(bench).await,
            Self::Cycles => cycles::run(bench).await,
            Self::Drain => drain::run(bench).await,
            Self::ColdStart => scale::cold_start::run(bench).await,
            Self::ColdStartModel => scale::cold_start::run_on_model(bench).await,
            Self::Verify => scale::verify::run(bench).await,
            Self::Bystanders => scale::bystanders::run(bench).await,
            Self::Audit => scale::audit::run(bench).await,
            Self::Takeover => takeover::run(bench).await,
        }
    }

    pub(crate) fn needs_peers(self) -> bool {
        self == Self::Takeover
    }

    pub(crate) fn about(self) -> String {
        self.to_possible_value()
            .and_then(|value| value.get_help().map(ToString::to_string))
            .unwrap_or_default()
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
