//! `hawser controller`.

use std::{net::SocketAddr, num::NonZeroU16, time::Duration};

use anyhow::{Result, anyhow};
use hawser_controller::{Clock, Controller, Environment, Random, Settings, StartError};

use crate::{cluster, endpoints, logging, providers, signals, values};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Serve /healthz, /readyz and /metrics here, such as :8080
    #[arg(long, env = "HAWSER_LISTEN", value_name = "ADDR", value_parser = values::address)]
    listen: Option<SocketAddr>,

    /// Tagged on new disks [default: the UID of the kube-system namespace]
    #[arg(long, env = "HAWSER_CLUSTER_ID", value_name = "ID", value_parser = values::cluster_id)]
    cluster_id: Option<String>,

    /// Where new leases go [default: the pod's namespace, else kube-system]
    #[arg(long, env = "HAWSER_LEASE_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    lease_namespace: Option<String>,

    /// Honour the CSI sidecars' leases only in these namespaces, separated by commas [default: all]
    #[arg(long, env = "HAWSER_SIDECAR_NAMESPACES", value_name = "NAME", value_delimiter = ',', value_parser = values::namespace)]
    sidecar_namespaces: Vec<String>,

    /// If a vendor's controller acts at the first start, take over only on hawser upgrade apply
    #[arg(long, env = "HAWSER_AWAIT_UPGRADE")]
    await_upgrade: bool,

    /// How long a standby waits for a leader that has died [default: 15s]
    #[arg(long, env = "HAWSER_LEASE_DURATION", value_name = "TIME", value_parser = values::duration::<3000>)]
    lease_duration: Option<Duration>,

    /// How often attachments and node limits are compared with the cloud [default: 60s]
    #[arg(long, env = "HAWSER_VERIFY_INTERVAL", value_name = "TIME", value_parser = values::duration::<1000>)]
    verify_interval: Option<Duration>,

    /// The longest pause between retries [default: 5m]
    #[arg(long, env = "HAWSER_RETRY_MAX", value_name = "TIME", value_parser = values::duration::<1000>)]
    retry_max: Option<Duration>,

    /// The share of the cloud's documented rate limits to use; over 100 where yours are raised [default: 100]
    #[arg(long, env = "HAWSER_CLOUD_BUDGET", value_name = "PERCENT", value_parser = values::percent)]
    cloud_budget: Option<u32>,

    /// How long the cloud's reads may trail its changes; too short a time can leak a disk [default: the provider's]
    #[arg(long, env = "HAWSER_READ_LAG", value_name = "TIME", value_parser = values::duration::<0>)]
    read_lag: Option<Duration>,

    /// How long an attach may stay unfinished before it is undone [default: the provider's]
    #[arg(long, env = "HAWSER_ATTACH_DEADLINE", value_name = "TIME", value_parser = values::duration::<1000>)]
    attach_deadline: Option<Duration>,

    /// Taint a node out of service once it is not ready and its machine is off or gone
    #[arg(long, env = "HAWSER_FAILOVER")]
    failover: bool,

    /// For RBD: fence and taint a node that has not been ready for this long [default: never]
    #[arg(long, env = "HAWSER_FAILOVER_FENCE_AFTER", value_name = "TIME", value_parser = values::duration::<10_000>)]
    failover_fence_after: Option<Duration>,

    /// How many nodes may be losing their volumes at once [default: 3]
    #[arg(long, env = "HAWSER_FAILOVER_MAX_NODES", value_name = "N", value_parser = values::count)]
    failover_max_nodes: Option<NonZeroU16>,

    /// Hold a detach that Kubernetes forces, while the machine runs and its node reports the volume in use
    #[arg(long, env = "HAWSER_HOLD_FORCED_DETACH")]
    hold_forced_detach: bool,

    /// Keep a released disk this long before it is deleted, such as 7d; a class may say otherwise [default: 0]
    #[arg(long, env = "HAWSER_HOLD_FOR", value_name = "TIME", value_parser = hawser_controller::holding_period)]
    hold_for: Option<Duration>,

    /// The claim labels to copy to disks as tags, separated by commas
    #[arg(long, env = "HAWSER_COPY_LABELS", value_name = "KEY", value_delimiter = ',', value_parser = values::label_key)]
    copy_labels: Vec<String>,

    #[command(flatten)]
    providers: providers::Args,

    #[command(flatten)]
    cluster: cluster::Args,

    #[command(flatten)]
    logging: logging::Args,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    args.logging.install();
    let shutdown = signals::termination()?;
    let config = args.cluster.config().await?;
    let server = config.cluster_url.to_string();
    let client = cluster::client(config)?;
    let providers = args.providers.connect(&client).await?;

    for provider in providers.iter().filter(|_| !args.copy_labels.is_empty()) {
        hawser_controller::check_copied_labels(&**provider, &args.copy_labels)
            .map_err(|why| anyhow!("--copy-labels: {why}"))?;
        if provider.tag_rules().is_none() {
            tracing::warn!(driver = provider.driver().name, "--copy-labels does nothing for this driver");
        }
    }

    if (args.failover || args.hold_forced_detach) && args.failover_fence_after.is_none() {
        for provider in providers.iter().filter(|provider| provider.has_gate()) {
            tracing::warn!(
                driver = provider.driver().name,
                "this driver has no machines to ask about; see --failover-fence-after"
            );
        }
    }

    let env = Environment { client, clock: Clock::SYSTEM, random: Random::from_entropy() };
    let controller = Controller::new(env, args.settings(), providers);
    if let Some(address) = args.listen {
        endpoints::serve(address, endpoints::of_controller(controller.monitor()))?;
    }
    controller.run(shutdown).await.map_err(|error| match error {
        StartError::Unreachable(cause) => {
            anyhow!("cannot reach the Kubernetes API server at {server}: {cause}")
        }
        other => other.into(),
    })
}

impl Args {
    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.replica = rustix::system::uname().nodename().to_string_lossy().into_owned();
        settings.lease_namespace =
            self.lease_namespace.clone().or_else(cluster::pod_namespace).unwrap_or(settings.lease_namespace);
        settings.lease_duration = self.lease_duration.unwrap_or(settings.lease_duration);
        settings.verify_interval = self.verify_interval.unwrap_or(settings.verify_interval);
        settings.retry_max = self.retry_max.unwrap_or(settings.retry_max);
        settings.cloud_budget = self.cloud_budget.unwrap_or(settings.cloud_budget);
        settings.sidecar_namespaces = self.sidecar_namespaces.clone();
        settings.await_upgrade = self.await_upgrade;
        settings.cluster_id = self.cluster_id.clone();
        settings.read_lag = self.read_lag;
        settings.attach_deadline = self.attach_deadline;
        settings.failover = self.failover;
        settings.fence_after = self.failover_fence_after;
        settings.failover_max_nodes =
            self.failover_max_nodes.map_or(settings.failover_max_nodes, |most| most.get().into());
        settings.hold_forced_detach = self.hold_forced_detach;
        settings.hold_for = self.hold_for.unwrap_or_default();
        settings.copied_labels = self.copy_labels.clone();
        settings
    }
}
