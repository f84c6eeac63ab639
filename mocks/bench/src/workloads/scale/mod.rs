//! The workloads of size, and the large clusters that they run in.

pub(super) mod audit;
pub(super) mod bystanders;
mod cluster;
pub(super) mod cold_start;
mod compute;
mod estate;
mod object;
mod storage;
mod vendor;
pub(super) mod verify;

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use crate::contender::Running;

/// Each look costs Hawser processor time, which is being measured.
const METRICS_POLL: Duration = Duration::from_millis(500);
const ROUND_LIMIT: Duration = Duration::from_secs(600);

fn verify_flag(interval: Duration) -> String {
    format!("--verify-interval={}s", interval.as_secs())
}

async fn rounds_done(hawser: &Running) -> Result<usize> {
    Ok(hawser.metric("hawser_verify_rounds_total").await?.unwrap_or_default() as usize)
}

/// Waits for Hawser to end that round of verify, counted from 1. Returns how many attachments it found amiss.
async fn mismatches_of_round(hawser: &Running, round: usize) -> Result<usize> {
    let ended = async {
        while rounds_done(hawser).await? < round {
            sleep(METRICS_POLL).await;
        }
        Ok(hawser.metric("hawser_verify_mismatches").await?.context("no count of mismatches")? as usize)
    };
    hawser
        .during(async { timeout(ROUND_LIMIT, ended).await.context("a round of verify does not end")? })
        .await
}
