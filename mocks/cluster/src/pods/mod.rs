//! Real pods: kubelets with containerd, disks that hold bytes, and Hawser installed from its chart. Needs root.
//!
//! ```no_run
//! use hawser_local_cluster::{pods::Cluster, rig::Aws};
//! use hawser_mock_cloud::ec2::Config;
//!
//! # fn example() -> anyhow::Result<()> {
//! let values = serde_json::json!({"controller": {"replicas": 1}});
//! Cluster::run(async || Aws::start(Config::instant()).await, values, async |cluster| {
//!     let node = cluster.add_node("node-a").await?;
//!     cluster.wait_for_plugin("node-a").await?;
//!     node.restart_kubelet().await
//! })
//! # }
//! ```

mod chart;
mod clouds;
mod command;
mod host;
mod images;
mod network;
mod node;
mod report;

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use hawser_mock_cloud::guest::{Guest, RealDisks};
use k8s_openapi::api::core::v1::Node as NodeObject;
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver};
use kube::Api;
use parking_lot::Mutex;
use rustix::process::setpriority_process;
use serde_json::{Value, json};
use tokio::runtime;

pub use self::clouds::{Access, RealCloud};
use self::command::output;
use self::host::Host;
pub use self::images::BUSYBOX_IMAGE;
use self::network::Port;
pub use self::node::Node;
use self::node::Plan;
use crate::rig::Rig;
use crate::{ControlPlane, Machine, clean_command, wait_for};

/// Gives a thread about the weight of a node's cgroup.
const NICENESS: i32 = -6;

/// A [`Rig`] with the release `hawser` in `kube-system`, whose nodes run pods.
pub struct Cluster<C> {
    // Dropped in this order, so that nothing is in use when it goes.
    nodes: Mutex<Vec<Arc<Node>>>,
    disks: RealDisks,
    rig: Rig<C>,
    host: &'static Host,
    access: Access,
    last_port: AtomicU8,
}

impl<C> Deref for Cluster<C> {
    type Target = Rig<C>;

    fn deref(&self) -> &Rig<C> {
        &self.rig
    }
}

impl<C: RealCloud> Cluster<C> {
    /// Runs `test` on a new cluster, which has no nodes yet and `values` on top of those that it needs.
    /// An error or a panic prints the cluster's [`report`](Self::report). Nothing is left behind, even by a kill.
    ///
    /// Both closures run on a thread and a runtime of their own, in a network that leads nowhere else.
    pub fn run(
        cloud: impl AsyncFnOnce() -> Result<C> + Send,
        values: Value,
        test: impl AsyncFnOnce(&Self) -> Result<()> + Send,
    ) -> Result<()> {
        let host = Host::get()?;
        let start_and_test = async move || {
            let cluster = Self::start(host, cloud, &values).await?;
            let outcome = AssertUnwindSafe(test(&cluster)).catch_unwind().await;
            if !matches!(outcome, Ok(Ok(()))) {
                eprintln!("{}", cluster.report().await);
            }
            drop(cluster);
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        };
        let isolated = || {
            network::leave_the_machines_network()?;
            // The control plane inherits this, and so keeps up with the nodes on a busy machine. It can do without.
            let _ = setpriority_process(None, NICENESS);
            // Workers carry the pods' traffic, which must not wait for the test's own work.
            runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()?
                .block_on(start_and_test())
        };
        thread::scope(|scope| scope.spawn(isolated).join()).unwrap_or_else(|panic| resume_unwind(panic))
    }

    async fn start(
        host: &'static Host,
        cloud: impl AsyncFnOnce() -> Result<C>,
        values: &Value,
    ) -> Result<Self> {
        network::set_up_hub().await?;
        let (cloud, cluster) = (cloud().await?, ControlPlane::start_for_real_nodes(&host.programs).await?);
        let access = cloud.access(cluster.dir())?;
        chart::install(host, &cluster, C::PROVIDER, &access, values).await?;
        Ok(Self {
            nodes: Mutex::default(),
            disks: cloud.real_disks(&cluster.dir().join("disks")).context("cannot give the disks bytes")?,
            rig: Rig::around(cluster, cloud).await?,
            host,
            access,
            last_port: AtomicU8::default(),
        })
    }

    /// Starts a machine in the cloud's first zone, and boots it with no taints.
    pub async fn add_node(&self, name: &str) -> Result<Arc<Node>> {
        let machine = self.cloud.add_machine(name, self.cloud.zones().first().context("no zone")?)?;
        self.boot(&machine, &[]).await
    }

    /// Runs kubelet on a machine of the cloud, and waits until its node is Ready. It registers with the provider ID
    /// and labels that the cloud's controller manager would give it, and with these `NoSchedule` taints.
    pub async fn boot(&self, machine: &Machine, taints: &[&str]) -> Result<Arc<Node>> {
        let dir = self.cluster.dir().join(&machine.name);
        self.disks
            .add_guest(&machine.plugins.first().context("no machine ID")?.node_id, &Guest::under(&dir))?;
        node::install(self.host, &dir).await?;
        self.power_on(machine, taints).await
    }

    /// Boots a node that has [crashed](Node::crash), with the files that it had and a new address. It waits for the
    /// node to be Ready, which says nothing unless Kubernetes had noticed the crash.
    pub async fn boot_again(&self, name: &str) -> Result<Arc<Node>> {
        let crashed = self.node(name)?;
        ensure!(crashed.ensure_running().is_err(), "node {name} is still running");
        self.nodes.lock().retain(|node| node.name() != name);
        self.power_on(crashed.machine(), &[]).await
    }

    async fn power_on(&self, machine: &Machine, taints: &[&str]) -> Result<Arc<Node>> {
        let name = &machine.name;
        let plan = Plan {
            host: self.host,
            machine,
            taints,
            files: &self.access.node_files,
            dir: self.cluster.dir().join(name),
            port: Port(self.last_port.fetch_add(1, Ordering::Relaxed) + 1),
            kubeconfig: self.cluster.node_kubeconfig(name)?,
            cloud: self.cloud.url().trim_start_matches("http://").parse()?,
        };
        let node = Arc::new(Node::boot(plan).await.with_context(|| format!("cannot boot node {name}"))?);
        self.nodes.lock().push(node.clone());

        let ready_or_down = async || {
            if let Err(down) = node.ensure_running() {
                return Ok(Err(down));
            }
            is_ready(&self.rig.nodes().get(name).await?).map(Ok)
        };
        wait_for(&format!("node {name} to be ready"), ready_or_down).await??;
        Ok(node)
    }

    pub fn node(&self, name: &str) -> Result<Arc<Node>> {
        let found = self.nodes.lock().iter().find(|node| node.name() == name).cloned();
        found.with_context(|| format!("no node is named {name}"))
    }

    pub fn disks(&self) -> &RealDisks {
        &self.disks
    }

    /// Waits until kubelet has registered the node plugin, and returns what that reported.
    pub async fn wait_for_plugin(&self, node: &str) -> Result<CSINodeDriver> {
        wait_for(&format!("the node plugin to register on {node}"), async || {
            let drivers = Api::<CSINode>::all(self.cluster.client()).get(node).await?.spec.drivers;
            drivers.into_iter().find(|plugin| plugin.name == C::DRIVER).context("no driver in the CSINode")
        })
        .await
    }

    /// `helm upgrade`, with `values` on top of the release's.
    pub async fn upgrade_release(&self, values: &Value) -> Result<()> {
        chart::upgrade(self.host, &self.cluster, values).await
    }

    /// Runs kubectl as an administrator, and returns what it prints.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = clean_command(self.cluster.kubectl());
        command.env("HOME", self.cluster.dir()).env("KUBECONFIG", self.cluster.kubeconfig()).args(arguments);
        output(command).await
    }

    /// Runs a shell script in a pod of the `default` namespace, and returns what it prints.
    pub async fn exec(&self, pod: &str, script: &str) -> Result<String> {
        self.kubectl(&["exec", pod, "--", "sh", "-euo", "pipefail", "-c", script]).await
    }
}

fn is_ready(node: &NodeObject) -> Result<()> {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match conditions.find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => Ok(()),
        other => Err(anyhow!("{}", json!(other))),
    }
}
