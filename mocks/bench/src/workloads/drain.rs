//! Six nodes are drained at once, and their disks move to six others.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hawser_local_cluster::rig::{Attachment, Azure};
use hawser_mock_cloud::arm::Delays;
use hawser_mock_cloud::calls::Call;
use tokio::time::{Instant, sleep};

use crate::bench::Bench;
use crate::cloud::Simulated;
use crate::contender::{ClientLimit, Contender};
use crate::objects::Host;
use crate::report::{Figure, Target, Trial, Unit};
use crate::stage::{Seeded, Stage, in_parallel};
use crate::watch::Watch;

const DISKS: usize = 100;
/// Two in each zone.
const DRAINED: usize = 6;
/// For a contender that has just begun to lead to fill its caches.
const SETTLE: Duration = Duration::from_secs(5);

pub(super) async fn run(bench: &Bench) -> Result<Vec<Trial>> {
    bench.each::<Azure>(ClientLimit::BOTH, measure).await
}

async fn measure(bench: &Bench, contender: Contender<'_>) -> Result<Vec<Figure>> {
    let stage = Stage::start(&bench.programs, Azure::realistic().await?).await?;
    let hosts = stage.add_hosts(2 * DRAINED).await?;
    let (drained, spare) = hosts.split_at(DRAINED);
    let volumes = stage.seed_attached("data", bench.sized(DISKS), drained).await?;
    let moves = plan(&volumes, spare)?;
    let watch = Watch::attachments(stage.attachments()).await?;
    let running = contender.start(&stage.site(), &[]).await?;
    sleep(SETTLE).await;

    let (before, began) = (running.usage()?, Instant::now());
    let drain = async {
        let evict = in_parallel(&volumes, async |volume| stage.detach(&volume.attachment()).await);
        let follow = try_join_all(moves.iter().map(|&(volume, to)| follow(&stage, &watch, volume, to)));
        Ok(tokio::try_join!(evict, follow)?.1)
    };
    let (detached, mut attached): (Vec<_>, Vec<_>) = running.during(drain).await?.into_iter().unzip();
    let (after, calls) = (running.usage()?, stage.cloud.calls_since(began));
    stage.check_cloud(moves.iter().map(|&(volume, to)| (volume.name.as_str(), to))).await?;

    bench.progress(format_args!("    calls: {:?}", tally(&calls)));

    attached.sort();
    let since = |moment: Option<&Instant>| moment.map(|moment| *moment - began).context("no disk moved");
    let total = since(attached.last())?;
    let Delays { detach, attach, .. } = stage.cloud.arm().config().delays;
    Ok(vec![
        Figure::seconds("total", total).target(Target::OfPeer(1.0)),
        Figure::new("over the floor", total.div_duration_f64(detach + attach), Unit::Times),
        Figure::seconds("median disk", since(attached.get(attached.len() / 2))?),
        Figure::seconds("all detached", since(detached.iter().max())?),
        Figure::count("cloud calls", calls.len()),
        Figure::count("VM updates", calls.iter().filter(|call| Azure::may_attach(call)).count()),
        Figure::count("throttled calls", Azure::throttled(&calls)),
        Figure::new("CPU", after.cpu_seconds - before.cpu_seconds, Unit::Seconds),
        Figure::mebibytes("peak RSS", after.peak_rss),
    ])
}

/// By action and error, which shows whether the simulator refused a contender anything.
fn tally(calls: &[Call]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for call in calls {
        let error = call.error_code().map(|code| format!(" ({code})")).unwrap_or_default();
        *counts.entry(format!("{}{error}", call.action)).or_default() += 1;
    }
    counts
}

/// Each drained node's disks go to the spare nodes of its zone by turns.
fn plan<'a>(volumes: &'a [Seeded], spare: &'a [Host]) -> Result<Vec<(&'a Seeded, &'a Host)>> {
    let target = |(number, volume): (usize, &'a Seeded)| {
        let in_zone = spare.iter().filter(|host| host.zone == volume.host.zone);
        let to = in_zone.cycle().nth(number / DRAINED);
        Ok((volume, to.with_context(|| format!("{} has no spare node", volume.host.zone))?))
    };
    volumes.iter().enumerate().map(target).collect()
}

/// Asks for the new attachment once the old one has gone, as the attach/detach controller does, and holds each
/// report against the cloud. Returns when the disk was detached and when it was attached.
async fn follow(
    stage: &Stage<Azure>,
    watch: &Watch,
    volume: &Seeded,
    to: &Host,
) -> Result<(Instant, Instant)> {
    let Seeded { name, disk, .. } = volume;
    let detached = watch.gone(&volume.attachment()).await?;
    let holders =
        stage.cloud.arm().disk(disk).with_context(|| format!("{name} has lost its disk"))?.managed_by;
    ensure!(holders.is_empty(), "{name} was reported detached while on {holders:?}");

    let attachment = stage.attach(name, to).await?;
    let attached = watch.reached(&attachment).await?;
    let held = stage.cloud.attachments(disk);
    let status = stage.attachments().get(&attachment).await?.status;
    let lun = status.and_then(|status| status.attachment_metadata?.remove("LUN")).unwrap_or_default();
    let reported = [Attachment { machine: to.machine.clone(), device: lun }];
    ensure!(held == reported, "{name} was reported as {reported:?}, but the cloud has {held:?}");
    Ok((detached, attached))
}
