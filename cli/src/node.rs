//! `hawser node`.

use std::{
    net::SocketAddr,
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use hawser_node::{Plugin, Settings};
use hawser_provider::Size;

use crate::{cluster, endpoints, logging, providers, signals, values};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The name of this node's Node object
    #[arg(long, env = "HAWSER_NODE_NAME", value_name = "NAME", value_parser = values::object_name)]
    node_name: String,

    /// Serve /healthz and /readyz here, such as :8080
    #[arg(long, env = "HAWSER_LISTEN", value_name = "ADDR", value_parser = values::address)]
    listen: Option<SocketAddr>,

    /// Kubelet's folder, under the path that kubelet uses [default: /var/lib/kubelet]
    #[arg(long, env = "HAWSER_KUBELET_DIR", value_name = "DIR", value_parser = values::absolute_path)]
    kubelet_dir: Option<PathBuf>,

    /// The node's /dev [default: /dev]
    #[arg(long, env = "HAWSER_DEV_DIR", value_name = "DIR", value_parser = values::absolute_path)]
    dev_dir: Option<PathBuf>,

    /// The node's /sys [default: /sys]
    #[arg(long, env = "HAWSER_SYS_DIR", value_name = "DIR", value_parser = values::absolute_path)]
    sys_dir: Option<PathBuf>,

    /// How many volumes the node takes [default: the controller's figure, else the provider's table]
    #[arg(long, env = "HAWSER_VOLUME_LIMIT", value_name = "N", value_parser = values::count)]
    volume_limit: Option<NonZeroU16>,

    /// How long start-up waits for the controller's figure [default: 10s]
    #[arg(long, env = "HAWSER_LIMIT_WAIT", value_name = "TIME", value_parser = values::duration::<0>)]
    limit_wait: Option<Duration>,

    /// How many disks are formatted at once [default: 2]
    #[arg(long, env = "HAWSER_MAX_FORMATS", value_name = "N", value_parser = values::count)]
    max_formats: Option<NonZeroU16>,

    /// The most memory that a filesystem check may take [default: 512]
    #[arg(long, env = "HAWSER_REPAIR_MEMORY_MIB", value_name = "MIB", value_parser = values::count)]
    repair_memory_mib: Option<NonZeroU16>,

    #[command(flatten)]
    provider: providers::NodeArgs,

    #[command(flatten)]
    cluster: cluster::Args,

    #[command(flatten)]
    logging: logging::Args,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    args.logging.install();
    let shutdown = signals::termination()?;
    let client = cluster::client(args.cluster.config().await?)?;
    let (listen, rules) = (args.listen, args.provider.rules()?);
    let plugin = Plugin::new(client, rules, args.settings());
    if let Some(address) = listen {
        endpoints::serve(address, endpoints::of_node(plugin.readiness()))?;
    }
    Ok(plugin.run(shutdown).await?)
}

impl Args {
    fn settings(self) -> Settings {
        let mut settings = Settings::for_node(self.node_name);
        settings.kubelet_dir = self.kubelet_dir.unwrap_or(settings.kubelet_dir);
        settings.dev_dir = self.dev_dir.unwrap_or(settings.dev_dir);
        settings.sys_dir = self.sys_dir.unwrap_or(settings.sys_dir);
        settings.volume_limit = self.volume_limit.map(NonZeroU32::from);
        settings.limit_wait = self.limit_wait.unwrap_or(settings.limit_wait);
        settings.max_formats = self.max_formats.map_or(settings.max_formats, |count| count.get().into());
        let mib = |count: NonZeroU16| Size::from_bytes(u64::from(count.get()) * Size::MIB.bytes());
        settings.repair_memory = self.repair_memory_mib.map_or(settings.repair_memory, mib);
        settings
    }
}
