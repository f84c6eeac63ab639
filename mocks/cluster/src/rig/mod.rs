//! A control plane whose nodes are machines of a simulated cloud, for the real `hawser` to run in.

mod aws;
mod azure;
pub mod azure_files;
pub mod cinder;
mod cloud;
mod gce;
mod hawser;
pub mod rbd;
mod snapshots;
pub mod vsphere;
mod workloads;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::storage::v1::CSINode;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, from_value, json};

pub use self::aws::Aws;
pub use self::azure::Azure;
pub use self::cloud::{Attachment, Change, Cloud, Disk, Reach, Snapshot, last_segment};
pub use self::gce::Gce;
pub use self::hawser::{Hawser, built_program, sum_of_metric};
use crate::{ControlPlane, Kubelets, Options, Programs, SnapshotController, wait_for};

pub const RBAC: &str = include_str!("../../../../deploy/rbac.yaml");
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";

const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub(crate) const NAMESPACE: &str = "kube-system";
const SERVICE_ACCOUNT: &str = "hawser";

/// Dropping it stops everything in it that no other rig shares.
pub struct Rig<C> {
    pub kubelets: Arc<Kubelets>,
    snapshot_controller: Arc<OnceLock<SnapshotController>>,
    pub cloud: C,
    pub cluster: Arc<ControlPlane>,
    hawser_kubeconfig: PathBuf,
    hawsers_started: Arc<AtomicU32>,
}

impl<C: Cloud> Rig<C> {
    /// A cluster with the cloud's CSIDriver and Hawser's RBAC rules. It has no nodes and no Hawser yet.
    pub async fn start(programs: &Programs, cloud: C) -> Result<Self> {
        Self::start_on(ControlPlane::start(programs, Options::default()).await?, cloud).await
    }

    /// [`start`](Self::start), on a new control plane of the caller's choice.
    pub async fn start_on(cluster: ControlPlane, cloud: C) -> Result<Self> {
        install_driver::<C>(&cluster).await?;
        grant_rights(&cluster).await?;
        Self::around(cluster, cloud).await
    }

    /// `cluster` has Hawser's ServiceAccount already.
    pub(crate) async fn around(cluster: ControlPlane, cloud: C) -> Result<Self> {
        Ok(Self {
            kubelets: Arc::new(Kubelets::start(cluster.client())),
            hawser_kubeconfig: hawser_kubeconfig(&cluster).await?,
            hawsers_started: Arc::default(),
            snapshot_controller: Arc::default(),
            cloud,
            cluster: Arc::new(cluster),
        })
    }

    /// The same cluster, with one more cloud's CSIDriver and seen from that cloud.
    pub async fn join<D: Cloud>(&self, cloud: D) -> Result<Rig<D>> {
        install_driver::<D>(&self.cluster).await?;
        Ok(Rig {
            kubelets: self.kubelets.clone(),
            snapshot_controller: self.snapshot_controller.clone(),
            cloud,
            cluster: self.cluster.clone(),
            hawser_kubeconfig: self.hawser_kubeconfig.clone(),
            hawsers_started: self.hawsers_started.clone(),
        })
    }

    /// Starts a machine in the cloud and joins it to the cluster.
    pub async fn add_node(&self, name: &str, zone: &str) -> Result<()> {
        self.kubelets.add_node(&self.cloud.add_machine(name, zone)?).await.map(drop)
    }

    /// The cloud's ID of a node's machine.
    pub async fn machine_of(&self, node: &str) -> Result<String> {
        let drivers = Api::<CSINode>::all(self.cluster.client()).get(node).await?.spec.drivers;
        let plugin = drivers.into_iter().find(|plugin| plugin.name == C::DRIVER);
        Ok(plugin.with_context(|| format!("node {node} has no plugin for {}", C::DRIVER))?.node_id)
    }

    /// It has the rights of Hawser's ServiceAccount and no others.
    pub fn hawser_kubeconfig(&self) -> &Path {
        &self.hawser_kubeconfig
    }

    /// `hawser controller` for this cluster and cloud.
    pub fn hawser_command(&self) -> Result<Command> {
        let mut command = Hawser::command(&self.cloud, self.cluster.dir())?;
        command.env("KUBECONFIG", &self.hawser_kubeconfig);
        Ok(command)
    }

    /// Starts one more replica, with a log of its own, and waits until it is ready.
    pub async fn start_hawser(&self, flags: &[&str]) -> Result<Hawser> {
        let mut command = self.hawser_command()?;
        command.args(flags);
        self.start_hawser_as(command).await
    }

    /// [`start_hawser`](Self::start_hawser), with a command of the caller's making.
    pub async fn start_hawser_as(&self, command: Command) -> Result<Hawser> {
        let number = self.hawsers_started.fetch_add(1, Ordering::Relaxed) + 1;
        let mut hawser =
            Hawser::start(command, self.cluster.dir().join(format!("hawser-{number}.log"))).await?;
        hawser.wait_until_ready().await?;
        Ok(hawser)
    }

    /// Waits until Hawser has or lacks a right, given as `ResourceAttributes`. The API server learns of a
    /// changed role through a watch.
    pub async fn wait_for_right(&self, right: Value, allowed: bool) -> Result<()> {
        wait_for_right(&self.cluster, right, allowed).await
    }
}

async fn install_driver<C: Cloud>(cluster: &ControlPlane) -> Result<()> {
    let (metadata, spec) =
        (json!({"name": C::DRIVER}), json!({"attachRequired": C::REACH != Reach::Mounted}));
    let driver =
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": metadata, "spec": spec});
    cluster.apply(&driver.to_string()).await
}

/// Applies Hawser's RBAC rules, and waits until they hold.
pub async fn grant_rights(cluster: &ControlPlane) -> Result<()> {
    cluster.apply(RBAC).await?;
    // One right from each binding.
    wait_for_right(cluster, json!({"verb": "list", "resource": "nodes"}), true).await?;
    let lease = json!({"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": NAMESPACE});
    wait_for_right(cluster, lease, true).await
}

/// Writes a kubeconfig with the rights of Hawser's ServiceAccount and no others.
pub async fn hawser_kubeconfig(cluster: &ControlPlane) -> Result<PathBuf> {
    cluster.kubeconfig_for(NAMESPACE, SERVICE_ACCOUNT).await
}

async fn wait_for_right(cluster: &ControlPlane, right: Value, allowed: bool) -> Result<()> {
    let user = format!("system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}");
    let review: SubjectAccessReview =
        from_value(json!({"spec": {"user": user, "resourceAttributes": right}}))?;
    wait_for("the RBAC rules to take effect", async || {
        let answer = Api::all(cluster.client()).create(&PostParams::default(), &review).await?;
        ensure!(answer.status.is_some_and(|status| status.allowed == allowed), "no change to {right}");
        Ok(())
    })
    .await
}

/// Returns the file's path, for an environment variable.
pub(crate) fn write_file(dir: &Path, name: &str, contents: &str) -> Result<String> {
    let path = dir.join(name);
    fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()))
}
