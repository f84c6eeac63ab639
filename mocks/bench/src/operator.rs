//! The commands that an operator runs from a laptop, with an administrator's rights.

use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::clean_command;
use hawser_local_cluster::rig::Cloud;
use serde_json::Value;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use crate::bench::Bench;
use crate::contender::Site;
use crate::usage::Usage;

const LIMIT: Duration = Duration::from_secs(600);
const USAGE_POLL: Duration = Duration::from_millis(20);

/// A command that has ended.
pub(crate) struct Ran {
    pub(crate) took: Duration,
    /// As last seen before it ended.
    pub(crate) usage: Usage,
    pub(crate) stdout: String,
}

impl Ran {
    pub(crate) fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("this is not JSON:\n{}", self.stdout))
    }
}

/// Runs `hawser` with the words of `line`, and fails unless it exits with `code`.
pub(crate) async fn run<C: Cloud>(bench: &Bench, site: &Site<'_, C>, line: &str, code: i32) -> Result<Ran> {
    let mut command = Command::from(clean_command(&bench.hawser));
    command.args(line.split_whitespace()).envs(site.cloud.environment(site.dir)?);
    command.env("HOME", site.dir).env("KUBECONFIG", site.admin_kubeconfig);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

    let started = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot run {}", bench.hawser.display()))?;
    let (pid, mut usage) = (child.id().context("the command has no process ID")?, Usage::default());
    let output = tokio::select! {
        output = timeout(LIMIT, child.wait_with_output()) => output,
        never = follow(pid, &mut usage) => match never {},
    };
    let took = started.elapsed();
    let output = output.with_context(|| format!("hawser {line} did not end within {LIMIT:?}"))??;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    let status = output.status;
    ensure!(status.code() == Some(code), "hawser {line} ended with {status}, not {code}:\n{stderr}{stdout}");
    Ok(Ran { took, usage, stdout })
}

/// `/proc` forgets a process's memory as it ends.
async fn follow(pid: u32, usage: &mut Usage) -> Infallible {
    loop {
        *usage = Usage::of(pid).unwrap_or(*usage);
        sleep(USAGE_POLL).await;
    }
}
