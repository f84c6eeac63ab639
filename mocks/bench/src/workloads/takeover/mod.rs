//! From a vendor's real controller to Hawser and back, by the operator's commands, while pods use their volumes.

mod apps;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hawser_local_cluster::rig::{Azure, Rig};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use self::apps::Apps;
use crate::bench::Bench;
use crate::cloud::Simulated;
use crate::contender::{Contender, Running, Site};
use crate::operator;
use crate::peer::Peer;
use crate::report::{Figure, Trial};

/// How long the cloud takes for each change.
const DELAY: Duration = Duration::from_secs(1);
const NODES: [&str; 2] = ["node-0", "node-1"];
const APPS_A_GROUP: usize = 3;

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Trial>> {
    bench.alone::<Azure>(measure::<Azure>).await
}

async fn measure<C: Simulated>(bench: &Bench, hawser: Contender<'_>) -> Result<Vec<Figure>> {
    let peer =
        bench.peers_on::<C>().next().with_context(|| format!("--peers has no driver for {}", C::NAME))?;
    let rig = Rig::start(&bench.programs, C::realistic().await?).await?;
    rig.cloud.set_delay(DELAY);
    rig.cluster.apply(C::STORAGE_CLASS).await?;
    let zone = rig.cloud.zones().into_iter().next().context("the cloud has no zone")?;
    try_join_all(NODES.map(|node| rig.add_node(node, &zone))).await?;

    let admin_kubeconfig = &rig.cluster.kubeconfig();
    let (cloud, dir, hawser_kubeconfig) = (&rig.cloud, rig.cluster.dir(), rig.hawser_kubeconfig());
    let (site, apps) = (Site { cloud, dir, hawser_kubeconfig, admin_kubeconfig }, Apps::new(&rig));
    let trip = Trip { bench, rig: &rig, site: &site, apps: &apps };
    tokio::select! {
        figures = trip.begin(hawser) => figures,
        Err(error) = peer.deploy(&site, rig.cluster.client()) => Err(error),
        Err(error) = apps.watch_over() => Err(error),
    }
}

struct Trip<'a, C> {
    bench: &'a Bench,
    rig: &'a Rig<C>,
    site: &'a Site<'a, C>,
    apps: &'a Apps<'a, C>,
}

impl<C: Simulated> Trip<'_, C> {
    async fn begin(&self, hawser: Contender<'_>) -> Result<Vec<Figure>> {
        let start = async |name: &str| self.apps.start(name, NODES[0]).await;
        self.each("the vendor makes", &["kept", "moved", "deleted"], start).await?;
        let hawser = hawser.start_standby(self.site).await?;
        hawser.during(self.there_and_back(&hawser)).await
    }

    async fn there_and_back(&self, hawser: &Running) -> Result<Vec<Figure>> {
        let (apps, [first, second]) = (self.apps, NODES);
        self.audit().await?;
        self.command("upgrade plan").await?;
        expect_leader(hawser, false).await?;

        let apply = self.command("upgrade apply --yes").await?;
        expect_leader(hawser, true).await?;
        tokio::try_join!(
            self.each("Hawser moves and grows", &["moved"], async |it| apps.move_and_grow(it, second).await),
            self.each("Hawser deletes", &["deleted"], async |it| apps.delete(it).await),
            self.each("Hawser makes", &["new"], async |it| apps.start(it, first).await),
        )?;
        self.audit().await?;

        let rollback = self.command("upgrade rollback --yes").await?;
        self.expect_sidecars_to_lead().await?;
        expect_leader(hawser, false).await?;
        tokio::try_join!(
            self.each("the vendor moves and grows", &["new"], async |it| apps
                .move_and_grow(it, second)
                .await),
            self.each("the vendor moves and grows", &["moved"], async |it| apps
                .move_and_grow(it, first)
                .await),
            self.each("the vendor makes", &["late"], async |it| apps.start(it, second).await),
        )?;
        self.audit().await?;
        let left = ["kept", "moved", "new", "late"];
        self.each("the vendor deletes", &left, async |it| apps.delete(it).await).await?;
        self.rig.wait_until_empty().await?;
        expect_leader(hawser, false).await?;
        Ok(vec![Figure::seconds("upgrade apply", apply), Figure::seconds("upgrade rollback", rollback)])
    }

    /// Does the work to every app of these groups at once.
    async fn each(&self, what: &str, groups: &[&str], work: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
        let title = format!("{what}: {}", groups.join(", "));
        self.bench.progress(format_args!("    {title}"));
        let numbers = 0..self.bench.sized(APPS_A_GROUP);
        let names =
            groups.iter().flat_map(|group| numbers.clone().map(move |number| format!("{group}-{number}")));
        try_join_all(Vec::from_iter(names).iter().map(|name| work(name))).await.map(drop).context(title)
    }

    /// Shows what it prints, and returns how long it took.
    async fn command(&self, line: &str) -> Result<Duration> {
        self.bench.progress(format_args!("    hawser {line}"));
        let ran = operator::run(self.bench, self.site, line, 0).await?;
        ran.stdout.lines().for_each(|printed| self.bench.progress(format_args!("      {printed}")));
        self.apps.check_all().await.with_context(|| format!("after hawser {line}"))?;
        Ok(ran.took)
    }

    /// They take their leases seconds apart, and a rollback is not over before the last.
    async fn expect_sidecars_to_lead(&self) -> Result<()> {
        let leases = Api::<Lease>::all(self.rig.cluster.client()).list(&ListParams::default()).await?;
        let is_held = |lease: &&Lease| {
            lease.spec.iter().flat_map(|spec| &spec.holder_identity).any(|holder| !holder.is_empty())
        };
        let mut held = Vec::from_iter(leases.iter().filter(is_held).map(ResourceExt::name_any));
        held.retain(|name| name.ends_with(&C::DRIVER.replace('.', "-")) && !name.starts_with("hawser-"));
        ensure!(held.len() == Peer::SIDECAR_COUNT, "the vendor's sidecars hold only {held:?}");
        Ok(())
    }

    /// Fails unless it sees every disk, and has nothing to say of any.
    async fn audit(&self) -> Result<()> {
        self.bench.progress("    hawser audit");
        let report = operator::run(self.bench, self.site, "audit -o json", 0).await?.json()?;
        let (checked, disks) = (&report["checked"][0], self.rig.cloud.disks().len());
        let is_clean = report["findings"].as_array().is_some_and(Vec::is_empty);
        ensure!(is_clean && checked["volumes"] == disks && checked["disks"] == disks, {
            format!("{disks} disks are in use, but the audit says {report:#}")
        });
        Ok(())
    }
}

async fn expect_leader(hawser: &Running, expected: bool) -> Result<()> {
    let leads = hawser.metric("hawser_leader").await?.context("Hawser does not say whether it leads")? > 0.0;
    ensure!(leads == expected, "Hawser {}", if leads { "leads, and should not" } else { "does not lead" });
    Ok(())
}
