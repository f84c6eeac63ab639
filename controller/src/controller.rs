//! Start-up, the terms of leadership, and shutdown.

use std::{future::Future, pin::pin, sync::Arc, time::Duration};

use futures::future::{BoxFuture, join_all};
use hawser_provider::{Policy, Provider};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    Environment, Settings,
    cache::{Cache, SharedCache},
    dispatch::Dispatcher,
    jobs::{self, Context},
    kube_api::{ApiError, KubeApi, timely},
    lanes::Lanes,
    lease::{Authority, Elector},
    names::DriverNames,
    permissions::{self, rights_of_controller},
    report::{EventWriter, Metrics, Report},
    tasks::{TaskScope, Tasks, Wrapper},
};

/// For each stage of shutting down. Together they fit well within a pod's 30 s.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot reach the Kubernetes API server: {0}")]
    Unreachable(String),
    #[error("the Kubernetes API server refused the controller: {0}")]
    Refused(String),
    #[error("missing RBAC permissions: {}", .0.join(", "))]
    MissingPermissions(Vec<String>),
}

impl From<ApiError> for StartError {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(400..500) => Self::Refused(error.cause),
            _ => Self::Unreachable(error.cause),
        }
    }
}

/// What the health and metrics endpoints serve.
#[derive(Clone)]
pub struct Monitor {
    cache: Arc<SharedCache>,
    metrics: Arc<Metrics>,
}

impl Monitor {
    /// Whether the replica has the cluster's state, so that it is acting or could start to.
    pub fn is_ready(&self) -> bool {
        self.cache.is_synced()
    }

    /// In the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        self.metrics.render()
    }
}

pub struct Controller {
    env: Environment,
    settings: Settings,
    providers: Vec<Arc<dyn Provider>>,
    monitor: Monitor,
    wrapper: Option<Wrapper>,
}

impl Controller {
    pub fn new(env: Environment, settings: Settings, providers: Vec<Arc<dyn Provider>>) -> Self {
        let monitor = Monitor {
            cache: SharedCache::new(Cache::new(&providers).keeping_labels(&settings.copied_labels)),
            metrics: Arc::new(Metrics::new()),
        };
        Self { env, settings, providers, monitor, wrapper: None }
    }

    /// Passes each task through `wrap` before it is spawned, so that a simulation can stop them all as a frozen
    /// process would be.
    #[must_use]
    pub fn wrapping_tasks(
        self,
        wrap: impl Fn(BoxFuture<'static, ()>) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        Self { wrapper: Some(Arc::new(wrap)), ..self }
    }

    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Serves every provider until `shutdown` resolves, then releases the leases and writes the last events.
    /// Dropping the future instead stops everything at once, as a crash would.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), StartError> {
        let mut shutdown = pin!(shutdown);
        let watches = TaskScope::new(self.wrapper.clone());
        let cluster_id = tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            started = self.start(watches.tasks()) => started?,
        };

        let identity = format!("{}_{}", self.settings.replica, self.env.random.suffix());
        let metrics = &self.monitor.metrics;
        let (events, writer) = EventWriter::new(self.env.clone(), identity.clone(), Arc::clone(metrics));
        let stopping = CancellationToken::new();
        let drivers = self.providers.iter().enumerate().map(|(position, provider)| {
            let driver = provider.driver().name;
            let report = Report { driver, events: events.clone(), metrics: Arc::clone(metrics) };
            let elector = Elector::new(self.env.clone(), &self.settings, identity.clone(), driver);
            self.serve(Seat { position, cluster_id: &cluster_id, report }, elector, &stopping)
        });
        let drivers = join_all(drivers);
        drop(events);

        let stop = async {
            shutdown.await;
            tracing::info!("shutting down");
            stopping.cancel();
        };
        let serve_then_flush = async {
            tokio::join!(biased; stop, drivers);
            tokio::time::sleep(GRACE).await;
        };
        // The writer ends once the drivers have, and their events are out.
        tokio::select! {
            biased;
            () = serve_then_flush => tracing::warn!("some events were not written"),
            () = writer.run() => {}
        }
        watches.end().await;
        Ok(())
    }

    /// Returns the cluster's ID, once the cache is filled.
    async fn start(&self, watches: &Tasks) -> Result<String, StartError> {
        let client = &self.env.client;
        let version = timely(client.apiserver_version()).await?;
        let drivers: Vec<_> = self.providers.iter().map(|provider| provider.driver().name).collect();
        let missing =
            permissions::missing(client, None, &rights_of_controller(&self.settings, &drivers)).await?;
        if !missing.is_empty() {
            return Err(StartError::MissingPermissions(missing));
        }
        let cluster_id = match &self.settings.cluster_id {
            Some(given) => given.clone(),
            None => default_cluster_id(client).await?,
        };
        tracing::info!(kubernetes = version.git_version, cluster_id, "connected");

        let cache = &self.monitor.cache;
        cache.start(&self.env, watches);
        cache.until(|_| cache.is_synced()).await;
        Ok(cluster_id)
    }

    /// Stands by, leads, and stands by again if the leases are lost. Nothing carries over between terms.
    async fn serve(&self, seat: Seat<'_>, mut elector: Elector, stopping: &CancellationToken) {
        let (driver, metrics) = (seat.report.driver, &self.monitor.metrics);
        metrics.leading(driver, false);
        while !stopping.is_cancelled() {
            if let Some(authority) = stopping.run_until_cancelled(elector.acquire(&seat.report)).await {
                let (authority, term) = (Arc::new(authority), TaskScope::new(self.wrapper.clone()));
                tracing::info!(driver, "leading");
                metrics.leading(driver, true);
                jobs::start(self.context(&seat, &authority, term.tasks()));

                if let Some(setback) = stopping.run_until_cancelled(elector.keep(&authority)).await {
                    tracing::warn!(driver, "no longer leading: {setback}");
                }
                elector.step_down(&authority, GRACE).await;
                term.end().await;
                metrics.leading(driver, false);
            }
            _ = timeout(GRACE, elector.release(self.policy(&seat).read_lag)).await;
        }
    }

    fn policy(&self, seat: &Seat<'_>) -> Policy {
        let mut policy = self.providers[seat.position].policy().clone();
        policy.read_lag = self.settings.read_lag.unwrap_or(policy.read_lag);
        policy.attach_deadline = self.settings.attach_deadline.unwrap_or(policy.attach_deadline);
        policy
    }

    fn context(&self, seat: &Seat<'_>, authority: &Arc<Authority>, tasks: &Tasks) -> Context {
        let (provider, policy) = (&self.providers[seat.position], self.policy(seat));
        let (client, cache) = (self.env.client.clone(), Arc::clone(&self.monitor.cache));
        Context {
            env: self.env.clone(),
            settings: self.settings.clone(),
            cluster_id: seat.cluster_id.to_owned(),
            position: seat.position,
            provider: Arc::clone(provider),
            names: DriverNames::of(seat.report.driver),
            kube: KubeApi { client, cache, authority: Arc::clone(authority), lanes: Lanes::new() },
            dispatcher: Dispatcher::start(
                seat.report.driver,
                policy,
                self.settings.cloud_budget,
                authority,
                &self.monitor.metrics,
                tasks,
            ),
            report: seat.report.clone(),
            tasks: tasks.clone(),
        }
    }
}

pub(crate) async fn default_cluster_id(client: &kube::Client) -> Result<String, ApiError> {
    Ok(timely(Api::<Namespace>::all(client.clone()).get("kube-system"))
        .await?
        .metadata
        .uid
        .unwrap_or_default())
}

/// One provider's place in the controller.
struct Seat<'a> {
    position: usize,
    cluster_id: &'a str,
    report: Report,
}
