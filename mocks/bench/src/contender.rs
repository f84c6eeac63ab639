//! Whoever is being measured: Hawser, or a vendor's driver with its sidecars.

use std::any::Any;
use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use hawser_local_cluster::rig::{Hawser, sum_of_metric};
use hawser_local_cluster::{PATIENCE, Process, Signal, wait_for};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cloud::Simulated;
use crate::peer::Peer;
use crate::report::Role;
use crate::usage::Usage;

const HEALTH_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Contender<'a> {
    Hawser(&'a Path),
    Peer(&'a Peer, ClientLimit),
}

/// How fast a peer's sidecars may call the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientLimit {
    Chart,
    Lifted,
}

impl ClientLimit {
    pub(crate) const BOTH: &[Self] = &[Self::Chart, Self::Lifted];
}

/// Where a contender runs.
pub(crate) struct Site<'a, C> {
    pub(crate) cloud: &'a C,
    /// For its logs and other files.
    pub(crate) dir: &'a Path,
    pub(crate) hawser_kubeconfig: &'a Path,
    pub(crate) admin_kubeconfig: &'a Path,
}

impl Contender<'_> {
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Hawser(_) => Role::Hawser,
            Self::Peer(..) => Role::Peer,
        }
    }

    /// Returns once it leads. Only Hawser is given `flags`.
    pub(crate) async fn start<C: Simulated>(self, site: &Site<'_, C>, flags: &[&str]) -> Result<Running> {
        self.launch(site, flags, true).await
    }

    /// A replica of Hawser that is ready, while another leads.
    pub(crate) async fn start_standby<C: Simulated>(self, site: &Site<'_, C>) -> Result<Running> {
        self.launch(site, &[], false).await
    }

    async fn launch<C: Simulated>(self, site: &Site<'_, C>, flags: &[&str], leads: bool) -> Result<Running> {
        static REPLICAS: AtomicU32 = AtomicU32::new(1);
        let program = match self {
            Self::Hawser(program) => program,
            Self::Peer(peer, limit) => return peer.start(site, limit).await,
        };
        let mut command = Hawser::command_of(program, site.cloud, site.dir)?;
        command.env("KUBECONFIG", site.hawser_kubeconfig).args(flags);
        let log = site.dir.join(format!("hawser-{}.log", REPLICAS.fetch_add(1, Ordering::Relaxed)));
        let started = Instant::now();
        let mut hawser = Hawser::start(command, log).await?;
        hawser.wait_until_ready().await?;
        let in_role = async || {
            ensure!((hawser.metric("hawser_leader", &[]).await? > 0.0) == leads, hawser.process.log_tail());
            Ok(())
        };
        wait_for(if leads { "hawser to lead" } else { "hawser to stand by" }, in_role).await?;
        let metrics = Some(format!("{}/metrics", hawser.url()));
        Ok(Running { metrics, ..Running::new(started, vec![hawser.process], ()) })
    }
}

impl fmt::Display for Contender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hawser(_) => f.write_str("Hawser"),
            Self::Peer(peer, ClientLimit::Chart) => f.write_str(peer.name()),
            Self::Peer(peer, ClientLimit::Lifted) => write!(f, "{}, limit lifted", peer.name()),
        }
    }
}

/// A contender's processes. They are killed when this is dropped.
pub(crate) struct Running {
    /// Just before the first was spawned.
    pub(crate) started: Instant,
    processes: Mutex<Vec<Process>>,
    /// The URL of Hawser's.
    metrics: Option<String>,
    _props: Box<dyn Any>,
}

impl Running {
    /// `props` is whatever must live as long as the processes.
    pub(crate) fn new(started: Instant, processes: Vec<Process>, props: impl Any) -> Self {
        Self { started, processes: Mutex::new(processes), metrics: None, _props: Box::new(props) }
    }

    /// Summed over its processes, since they began.
    pub(crate) fn usage(&self) -> Result<Usage> {
        self.processes.lock().iter().map(|process| Usage::of(process.id())).sum()
    }

    /// One of Hawser's metrics, summed over its series, or `None` while it has none.
    pub(crate) async fn metric(&self, name: &str) -> Result<Option<f64>> {
        let url = self.metrics.as_deref().context("only Hawser's metrics are read")?;
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(sum_of_metric(&http.get(url).send().await?.error_for_status()?.text().await?, name, &[]))
    }

    /// Sends SIGTERM, and fails unless each process then ends cleanly.
    pub(crate) async fn shut_down(self) -> Result<()> {
        for mut process in self.processes.into_inner() {
            let status = process.terminate(PATIENCE).await?;
            ensure!(status.success(), "it did not stop cleanly ({status}):\n{}", process.log_tail());
        }
        Ok(())
    }

    /// As a kubelet stops a pod: SIGTERM to every process at once, and SIGKILL to what outlasts `grace`.
    pub(crate) async fn evict(self, grace: Duration) -> Result<()> {
        let mut processes = self.processes.into_inner();
        processes.iter_mut().try_for_each(|process| process.signal(Signal::TERM))?;
        join_all(processes.iter_mut().map(|process| process.wait(grace))).await;
        Ok(())
    }

    pub(crate) fn processes(&mut self) -> &mut [Process] {
        self.processes.get_mut()
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        self.processes.lock().iter_mut().try_for_each(Process::ensure_running)
    }

    /// Awaits `work`, but fails as soon as a process ends. Any error ends with the logs.
    pub(crate) async fn during<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome.map_err(|error| anyhow!("{error:#}{}", self.log_tails())),
            Err(ended) = self.watch_over() => Err(ended),
        }
    }

    async fn watch_over(&self) -> Result<Infallible> {
        loop {
            self.ensure_running()?;
            sleep(HEALTH_POLL).await;
        }
    }

    fn log_tails(&self) -> String {
        let tail = |process: &Process| {
            let name = process.log_path().file_name().unwrap_or_default().display();
            format!("\n\n{name} ends:\n{}", process.log_tail())
        };
        self.processes.lock().iter().map(tail).collect()
    }
}
