//! How each program is run: on loopback, quick to start and quick to react.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rcgen::KeyPair;
use serde_json::json;

use super::pki::Authority;
use super::{Binder, KUBECONFIG, Nodes, Options};
use crate::process::{Process, clean_command};
use crate::programs::{Programs, Version};

/// Without `node-lifecycle-controller`, nothing misses the heartbeats that simulated kubelets do not send.
const CONTROLLERS: &[&str] = &[
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-expander-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "volumeattributesclass-protection-controller",
];
/// What a Helm chart's workloads and a drain take.
const CONTROLLERS_FOR_REAL_NODES: &[&str] = &[
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
];
/// The second finds a node's pods by an index that the first sets up.
const CONTROLLERS_FOR_DEAD_NODES: [&str; 2] = ["node-lifecycle-controller", "taint-eviction-controller"];
const ATTACH_DETACH_CONTROLLER: &str = "persistentvolume-attach-detach-controller";

#[derive(Clone, Copy, Debug)]
pub(super) struct Ports {
    pub(super) apiserver: u16,
    pub(super) etcd: u16,
    pub(super) etcd_peer: u16,
}

impl Ports {
    /// Ports that are free now. Someone else may still take one before its program does.
    pub(super) fn free() -> Result<Self> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1");
        let held = [bind()?, bind()?, bind()?];
        let port = |index: usize| held[index].local_addr().map(|address| address.port());
        Ok(Self { apiserver: port(0)?, etcd: port(1)?, etcd_peer: port(2)? })
    }
}

/// Starts programs in `dir`, to which every file name below is relative.
pub(super) struct Components<'a> {
    pub(super) programs: &'a Programs,
    pub(super) dir: &'a Path,
    pub(super) ports: Ports,
    pub(super) nodes: Nodes,
}

impl Components<'_> {
    pub(super) fn etcd(&self) -> Result<Process> {
        let (clients, peers) = (http_url(self.ports.etcd), http_url(self.ports.etcd_peer));
        let mut command = self.programs.etcd_command();
        command.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
            // Even a lone member waits out an election before it serves.
            "--heartbeat-interval=10",
            "--election-timeout=100",
        ]);
        self.spawn(command, "etcd")
    }

    pub(super) fn write_apiserver_keys(&self, authority: &Authority) -> Result<()> {
        let (server, token_key) = (authority.server()?, KeyPair::generate()?);
        self.write("ca.crt", &authority.certificate())?;
        self.write("apiserver.crt", &server.certificate)?;
        self.write("apiserver.key", &server.key)?;
        self.write("tokens.pub", &token_key.public_key_pem())?;
        self.write("tokens.key", &token_key.serialize_pem())
    }

    pub(super) fn apiserver(&self) -> Result<Process> {
        let mut command = clean_command(&self.programs.apiserver);
        command.args(feature_gates(self.programs.version)).args([
            &format!("--etcd-servers={}", http_url(self.ports.etcd)),
            &format!("--etcd-prefix={}", etcd_prefix(self.dir)),
            &format!("--secure-port={}", self.ports.apiserver),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--client-ca-file=ca.crt",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ]);
        command.args::<&[&str], _>(match self.nodes {
            // That plugin taints new nodes as not ready, and the controller that would undo it is mostly off.
            Nodes::Simulated | Nodes::Mortal | Nodes::Inert(Binder::ControllerManager) => &[
                "--bind-address=127.0.0.1",
                "--authorization-mode=RBAC",
                "--disable-admission-plugins=TaintNodesByCondition",
            ],
            Nodes::Inert(Binder::Caller) => &[
                "--bind-address=127.0.0.1",
                "--authorization-mode=RBAC",
                "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
            ],
            Nodes::Real => &[
                "--bind-address=0.0.0.0",
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=NodeRestriction",
                "--kubelet-preferred-address-types=InternalIP",
            ],
        });
        self.spawn(command, "kube-apiserver")
    }

    pub(super) fn controller_manager(&self, options: Options) -> Result<Process> {
        let mut controllers = CONTROLLERS.to_vec();
        controllers.extend(options.attach_detach.then_some(ATTACH_DETACH_CONTROLLER));
        if self.nodes == Nodes::Real {
            controllers.extend(CONTROLLERS_FOR_REAL_NODES);
        }
        if matches!(self.nodes, Nodes::Real | Nodes::Mortal) {
            controllers.extend(CONTROLLERS_FOR_DEAD_NODES);
        }
        let mut command = clean_command(&self.programs.controller_manager);
        command.args(feature_gates(self.programs.version)).args([
            &format!("--kubeconfig={KUBECONFIG}"),
            &format!("--controllers={}", controllers.join(",")),
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            // The default is under /usr, and is created if missing.
            "--flex-volume-plugin-dir=flexvolume",
        ]);
        // Going over thousands of volumes every second would load the machine that is being measured.
        if !matches!(self.nodes, Nodes::Inert(_)) {
            command.arg("--pvclaimbinder-sync-period=1s");
        }
        if self.nodes == Nodes::Mortal {
            command.arg("--node-monitor-grace-period=24h");
        }
        self.spawn(command, "kube-controller-manager")
    }

    pub(super) fn scheduler(&self) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": KUBECONFIG, "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "podInitialBackoffSeconds": 1,
            "podMaxBackoffSeconds": 1,
        });
        self.write("scheduler.json", &config.to_string())?;
        let mut command = clean_command(&self.programs.scheduler);
        command.args(feature_gates(self.programs.version));
        command.args(["--config=scheduler.json", "--secure-port=0"]);
        // A claim's update can wake its pod before it reaches the scheduler's own cache of claims. The pod
        // then waits for a sweep, by default for five minutes.
        command.arg("--pod-max-in-unschedulable-pods-duration=1s");
        self.spawn(command, "kube-scheduler")
    }

    pub(super) fn write(&self, name: &str, contents: &str) -> Result<()> {
        let path = self.dir.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))
    }

    fn spawn(&self, mut command: Command, name: &str) -> Result<Process> {
        // Trades memory for processor time, much of which otherwise goes to collecting garbage at start-up.
        command.current_dir(self.dir).env("GOGC", "400");
        Process::spawn(command, self.dir.join(format!("{name}.log")))
    }
}

/// Should another cluster's etcd win our port, we must not write over its objects.
pub(super) fn etcd_prefix(dir: &Path) -> String {
    format!("/{}", dir.file_name().unwrap_or_default().display())
}

pub(super) fn http_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// Without this gate the API server drops `attachError.errorCode`. A gate that it does not know is fatal.
fn feature_gates(version: Version) -> Option<&'static str> {
    (version >= Version(1, 33, 0)).then_some("--feature-gates=MutableCSINodeAllocatableCount=true")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_is_set_only_where_it_exists() {
        assert_eq!(feature_gates(Version(1, 32, 9)), None);
        assert!(feature_gates(Version(1, 33, 0)).is_some());
    }
}
