//! `make bench`: the real `hawser`, and any peer, on a real control plane with a simulated cloud.

mod bench;
mod cloud;
mod contender;
mod objects;
mod operator;
mod peer;
mod report;
mod requests;
mod stage;
mod usage;
mod watch;
mod workloads;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use hawser_local_cluster::Programs;
use hawser_local_cluster::rig::built_program;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use crate::bench::Bench;
use crate::peer::Peer;
use crate::report::{Report, Section, Setting};
use crate::workloads::Workload;

/// Measures Hawser on a real control plane with a simulated cloud. Everything runs on loopback.
///
/// A workload that breaks makes the exit status 1, and the others still run. A missed target is only reported,
/// since times depend on the machine.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The workloads to run [default: all that can, or none with --from]
    #[arg(value_enum, value_delimiter = ',', value_name = "WORKLOAD")]
    workloads: Vec<Workload>,

    /// The program to measure [default: the hawser beside this one]
    #[arg(long, value_name = "FILE")]
    hawser: Option<PathBuf>,

    /// A folder with the CSI sidecars and a vendor's driver, to run on the same workloads
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,

    /// Start from the figures that --json saved; a workload that is run again replaces its own. May be repeated
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,

    /// Save the figures here, after each workload
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Draw the headline figures here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Shrink the workloads to try them out; no target is judged then
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    size: u8,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run_until_signalled(&Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// All that a workload starts is owned by its future, so dropping that at any point is the clean-up.
async fn run_until_signalled(args: &Args) -> Result<()> {
    let listen = |kind| signal(kind).context("cannot handle signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        outcome = run(args) => outcome,
    }
}

async fn run(args: &Args) -> Result<()> {
    let mut report = Report::default();
    for path in &args.from {
        report.workloads.extend(Report::load(path)?.workloads);
    }
    for path in args.json.iter().chain(&args.chart) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        ensure!(folder.is_none_or(Path::is_dir), "cannot write {}: there is no such folder", path.display());
    }
    let chosen = choose(args)?;

    let mut broken = Vec::new();
    if !chosen.is_empty() {
        let bench = prepare(args).await?;
        let setting = Setting::of(&bench)?;
        for workload in chosen {
            bench.progress(format_args!("{workload}: {}", workload.about()));
            match workload.run(&bench).await {
                Ok(trials) => {
                    report.workloads.insert(workload, Section { setting: setting.clone(), trials });
                    save(args, &report)?;
                }
                Err(error) => {
                    bench.progress(format_args!("{workload} broke: {error:#}"));
                    broken.push(workload.to_string());
                }
            }
        }
        bench.progress("finished\n");
    }

    print!("{}", report::table(&report));
    save(args, &report)?;
    ensure!(broken.is_empty(), "these workloads broke: {}", broken.join(", "));
    args.chart.as_deref().map_or(Ok(()), |path| write(path, &report::chart(&report)?))
}

fn choose(args: &Args) -> Result<BTreeSet<Workload>> {
    let can_run = |workload: &Workload| args.peers.is_some() || !workload.needs_peers();
    if let Some(workload) = args.workloads.iter().find(|workload| !can_run(workload)) {
        bail!("{workload} runs a vendor's controller, so it needs --peers DIR (PEERS=DIR with make bench)");
    }
    let all = args.workloads.is_empty() && args.from.is_empty();
    let named = if all { Workload::value_variants() } else { &args.workloads };
    Ok(named.iter().copied().filter(can_run).collect())
}

async fn prepare(args: &Args) -> Result<Bench> {
    let hawser = args.hawser.clone().map_or_else(|| built_program("hawser"), Ok)?;
    Ok(Bench {
        hawser: hawser.canonicalize().with_context(|| format!("cannot find {}", hawser.display()))?,
        peers: args.peers.as_deref().map(Peer::find).transpose()?.unwrap_or_default(),
        programs: Programs::ensure(|news| eprintln!("{news}")).await?,
        size: args.size,
        began: Instant::now(),
    })
}

fn save(args: &Args, report: &Report) -> Result<()> {
    args.json.as_deref().map_or(Ok(()), |path| write(path, &(serde_json::to_string_pretty(report)? + "\n")))
}

fn write(path: &Path, contents: &str) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_peers_takeover_is_refused_by_name_and_otherwise_left_out() {
        let takes_over = |line: &str| {
            let chosen = choose(&Args::parse_from(line.split(' '))).map_err(|error| error.to_string())?;
            Ok::<_, String>(chosen.contains(&Workload::Takeover))
        };
        assert_eq!(takes_over("bench"), Ok(false));
        assert_eq!(takes_over("bench --peers programs"), Ok(true));
        assert!(takes_over("bench idle,takeover").unwrap_err().contains("needs --peers DIR"));
    }
}
