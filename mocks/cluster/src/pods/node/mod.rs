//! A machine with kubelet and containerd, made of namespaces.

mod cgroups;
mod files;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use self::cgroups::Cgroups;
use super::command::output;
use super::host::Host;
use super::network::{Port, lend_to_pods};
use crate::{Machine, Process, clean_command};

/// Where a node has the sysfs of its simulated disks. Kubelet and runc need the real one at `/sys`.
pub(super) const SIMULATED_SYS: &str = "/run/node/sys";

pub(super) struct Plan<'a> {
    pub(super) host: &'a Host,
    pub(super) machine: &'a Machine,
    pub(super) taints: &'a [&'a str],
    /// By name, for root's eyes only.
    pub(super) files: &'a [(&'a str, String)],
    /// Its `dev` and `sys` are the simulated guest's.
    pub(super) dir: PathBuf,
    pub(super) port: Port,
    pub(super) kubeconfig: String,
    pub(super) cloud: SocketAddr,
}

/// A node with its own processes, mounts, network, cgroups and `/dev`. Only the kernel is shared.
pub struct Node {
    machine: Machine,
    dir: PathBuf,
    init: u32,
    _cloud_access: JoinSet<()>,
    /// The parent of `init`.
    unshare: Mutex<Process>,
    _cgroups: Cgroups,
}

/// Puts in a node's folder what lasts from one boot to the next.
pub(super) async fn install(host: &Host, dir: &Path) -> Result<()> {
    files::lay_out(dir).with_context(|| format!("cannot lay out {}", dir.display()))?;
    host.images.copy_to(&dir.join("lib/containerd")).await
}

impl Node {
    pub(super) async fn boot(plan: Plan<'_>) -> Result<Self> {
        let name = &plan.machine.name;
        let cluster = plan.dir.parent().and_then(Path::file_name).context("a node's folder has no parent")?;
        let cgroups = Cgroups::create(&format!("{}-{name}-{}", cluster.display(), plan.port.0))?;
        files::write(&plan, &cgroups.groups)
            .with_context(|| format!("cannot fill {}", plan.dir.display()))?;

        let mut command = clean_command("unshare");
        command.args([
            "--mount",
            "--net",
            "--uts",
            "--ipc",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]);
        command.args(["bash", "init.sh", name]).arg(&plan.host.kubelet);
        command.current_dir(&plan.dir);
        let mut unshare = Process::spawn(command, plan.dir.join("log/init.log"))?;
        let children = format!("/proc/{0}/task/{0}/children", unshare.id());
        let only_child = async |_: &str| Ok(fs::read_to_string(&children)?.trim().parse()?);
        let init = unshare.wait_for("the node's first process", only_child).await?;
        let connected = plan.port.connect(init).await;
        unshare.ensure_running().and(connected)?;

        let pod_networks = format!("/proc/{init}/root/run/netns").into();
        Ok(Self {
            machine: plan.machine.clone(),
            dir: plan.dir,
            init,
            _cloud_access: JoinSet::from_iter([lend_to_pods(plan.cloud, pod_networks)]),
            unshare: Mutex::new(unshare),
            _cgroups: cgroups,
        })
    }

    pub fn name(&self) -> &str {
        &self.machine.name
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Runs a shell script on the node, as root, and returns what it prints.
    pub async fn run(&self, script: &str) -> Result<String> {
        // Or the ID might be another process's by now.
        self.ensure_running()?;
        let mut command = clean_command("nsenter");
        command.arg(format!("--target={}", self.init));
        command
            .args(["--mount", "--net", "--uts", "--ipc", "--pid", "bash", "-euo", "pipefail", "-c", script]);
        output(command).await
    }

    /// Kills kubelet, which is started again a second later. Its pods keep running.
    pub async fn restart_kubelet(&self) -> Result<()> {
        self.run(r#"kill -KILL "$(</run/kubelet.pid)""#).await.map(drop)
    }

    /// Kills the container of this name in a pod, with no warning. Kubelet finds out by itself.
    pub async fn kill_container(&self, pod: &str, container: &str) -> Result<()> {
        let filter = format!(
            r#"labels."io.kubernetes.pod.name"=={pod},labels."io.kubernetes.container.name"=={container}"#
        );
        let script = format!(
            "export CONTAINERD_NAMESPACE=k8s.io
             for id in $(ctr containers list --quiet '{filter}'); do
               if ctr tasks kill --signal SIGKILL $id; then echo $id; fi
             done"
        );
        ensure!(!self.run(&script).await?.is_empty(), "{pod} has no running {container} on {}", self.name());
        Ok(())
    }

    /// Kills everything on the node at once. Kubernetes and the cloud are not told.
    pub fn crash(&self) {
        self.unshare.lock().kill();
    }

    /// The log of `init`, `containerd` or `kubelet`, which is empty until that has started.
    pub fn log(&self, program: &str) -> String {
        let log = fs::read(self.dir.join(format!("log/{program}.log"))).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// The node's `/var/log`, as the machine sees it.
    pub(super) fn log_dir(&self) -> PathBuf {
        self.dir.join("log")
    }

    pub(super) fn ensure_running(&self) -> Result<()> {
        self.unshare.lock().ensure_running().with_context(|| format!("node {} is down", self.name()))
    }
}
