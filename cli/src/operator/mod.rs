//! The commands that an operator runs from a laptop.

mod audit;
mod page;
mod plan;
mod procedure;
mod progress;
mod session;
mod status;
mod target;
mod trash;
mod why;

use anyhow::Result;
use clap::Subcommand;

pub(crate) use self::page::print;
use crate::Exit;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show why a pod, claim, volume or node is waiting for storage
    #[command(
        after_help = "Examples:\n  hawser why pod/db-0 -n shop\n  hawser why pvc data-db-0 -o json\n  hawser why node/worker-3\n\n\
        Exit codes: 0 nothing is in the way, 3 something is, 4 part could not be read, 1 failure"
    )]
    Why(why::Args),

    /// Show who holds the leases, volumes by zone, slots by node and pending work
    #[command(after_help = "Examples:\n  hawser status\n  hawser status --all -o json\n\n\
        Exit codes: 0 shown, 4 part could not be read, 1 failure")]
    Status(status::Args),

    /// Find where the cluster and the cloud disagree; changes nothing
    #[command(
        after_help = "Examples:\n  AWS_REGION=eu-west-1 hawser audit\n  hawser audit --provider azure -o json\n\n\
        Exit codes: 0 no fault, 3 faults, 4 part could not be read, 1 failure"
    )]
    Audit(audit::Args),

    /// List the volumes that are held after deletion, or bring one back
    #[command(subcommand)]
    Trash(trash::Command),

    /// Take over from a vendor's controller, or go back to it
    #[command(subcommand)]
    Upgrade(Upgrade),

    /// Have Hawser finish its work and remove its finalizers, ready for helm uninstall
    #[command(after_help = "Example:\n  hawser uninstall && helm uninstall hawser -n kube-system\n\n\
        Exit codes: 0 done, 4 some work is unfinished, 1 failure")]
    Uninstall(procedure::Args),
}

#[derive(Subcommand)]
pub(crate) enum Upgrade {
    /// Check that Hawser can serve the cluster, and print the Helm values for it; changes nothing
    #[command(
        after_help = "Examples:\n  hawser upgrade plan\n  hawser upgrade plan --values >values.yaml\n\n\
        Exit codes: 0 no blocker, 3 blockers or pods to drain, 4 part could not be read, 1 failure"
    )]
    Plan(plan::Args),

    /// Stop the vendor's controller, see Hawser take over, and go back if a canary volume fails
    #[command(
        after_help = "Examples:\n  hawser upgrade apply --dry-run\n  hawser upgrade apply --provider aws --yes\n\n\
        Exit codes: 0 done, 3 refused for blockers, 5 failed and went back, 1 failure"
    )]
    Apply(procedure::ApplyArgs),

    /// Restore the vendor's controller, and have Hawser finish its work and stand down
    #[command(
        after_help = "Examples:\n  hawser upgrade rollback --dry-run\n  hawser upgrade rollback --provider aws --yes\n\n\
        Exit codes: 0 done, 4 some work is unfinished, 1 failure"
    )]
    Rollback(procedure::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Why(args) => why::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Audit(args) => audit::run(args).await,
            Self::Upgrade(Upgrade::Plan(args)) => plan::run(args).await,
            Self::Upgrade(Upgrade::Apply(args)) => procedure::apply(args).await,
            Self::Upgrade(Upgrade::Rollback(args)) => procedure::rollback(args).await,
            Self::Trash(command) => command.run().await,
            Self::Uninstall(args) => procedure::uninstall(args).await,
        }
    }
}
