//! etcd, the API server, the controller manager and the scheduler, as one value.

mod components;
mod pki;
mod restore;

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

use self::components::{Components, Ports};
use self::pki::Authority;
use crate::objects;
use crate::process::{Process, Watchdog};
use crate::programs::Programs;
use crate::wait::PATIENCE;

/// The address of the `kubernetes` Service, which is the first of its range.
pub(crate) const SERVICE_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

const KUBECONFIG: &str = "kubeconfig";
/// Its place among the processes.
const APISERVER: usize = 1;
const PORT_ATTEMPTS: u32 = 5;
const READY_POLL: Duration = Duration::from_millis(50);
/// Whoever won a race for our port may accept a connection and never answer.
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const TOKEN_SECONDS: i64 = 365 * 24 * 60 * 60;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether the attach/detach controller runs. Turn it off to make VolumeAttachments by hand.
    pub attach_detach: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { attach_detach: true }
    }
}

/// Who binds claims, releases volumes and protects both from deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binder {
    ControllerManager,
    /// No controller manager runs, and objects get no protection finalizers.
    Caller,
}

/// The kind of kubelet that will join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Nodes {
    Simulated,
    /// Simulated, and treated as dead once the caller marks one not ready.
    Mortal,
    Real,
    /// No kubelet, so no pods.
    Inert(Binder),
}

/// A running control plane with RBAC on and no nodes.
///
/// Dropping it kills the programs and removes [`dir`](Self::dir), and so does the death of this process.
/// A panic leaves the folder behind for its logs, and prints where it is.
pub struct ControlPlane {
    client: Client,
    address: SocketAddr,
    authority: Authority,
    programs: Programs,
    ports: Ports,
    nodes: Nodes,
    /// In the order they were started.
    processes: Mutex<Vec<Process>>,
    dir: TempDir,
    _dir_remover: Watchdog,
}

impl ControlPlane {
    /// Returns once the API server is ready and pods can be created in the `default` namespace.
    pub async fn start(programs: &Programs, options: Options) -> Result<Self> {
        let started = Self::start_trying(programs, options, Nodes::Simulated, Ports::free()?).await;
        started.context("cannot start the control plane")
    }

    /// [`start`](Self::start), with the controllers that taint a node which is not ready and evict its pods. They
    /// never miss a heartbeat, so it is for the caller to change a node's condition.
    pub async fn start_with_eviction(programs: &Programs) -> Result<Self> {
        let started = Self::start_trying(programs, Options::default(), Nodes::Mortal, Ports::free()?).await;
        started.context("cannot start the control plane")
    }

    /// For measurements: with no scheduler and no attach/detach controller, it is quiet unless objects change.
    pub async fn start_without_pods(programs: &Programs, binder: Binder) -> Result<Self> {
        let options = Options { attach_detach: false };
        let started = Self::start_trying(programs, options, Nodes::Inert(binder), Ports::free()?).await;
        started.context("cannot start the control plane")
    }

    /// For real kubelets. The caller must have a network to itself, with [`SERVICE_ADDRESS`] in it. The API server
    /// listens on every address and on that Service's port, so no kube-proxy is needed.
    pub(crate) async fn start_for_real_nodes(programs: &Programs) -> Result<Self> {
        let ports = Ports { apiserver: 443, ..Ports::free()? };
        let started = Self::start_on(programs, Options::default(), Nodes::Real, ports).await;
        started.context("cannot start the control plane")
    }

    /// The kubeconfig of a node's kubelet, which reaches the API server at [`SERVICE_ADDRESS`].
    pub(crate) fn node_kubeconfig(&self, node: &str) -> Result<String> {
        let user = self.authority.user(&format!("system:node:{node}"), "system:nodes")?;
        Ok(self.authority.kubeconfig(SERVICE_ADDRESS, &user))
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join(KUBECONFIG)
    }

    /// Writes a kubeconfig with only the rights of a ServiceAccount, which must exist.
    pub async fn kubeconfig_for(&self, namespace: &str, service_account: &str) -> Result<PathBuf> {
        let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..Default::default() };
        let reply = Api::<ServiceAccount>::namespaced(self.client(), namespace)
            .create_token_request(
                service_account,
                &PostParams::default(),
                &TokenRequest { spec, ..Default::default() },
            )
            .await
            .with_context(|| {
                format!("cannot get a token for ServiceAccount {namespace}/{service_account}")
            })?;
        let token = reply.status.context("the API server sent no token")?.token;
        let path = self.dir().join(format!("{namespace}.{service_account}.{KUBECONFIG}"));
        fs::write(&path, self.authority.kubeconfig(self.address, &json!({"token": token})))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A kubectl of the cluster's version.
    pub fn kubectl(&self) -> &Path {
        &self.programs.kubectl
    }

    /// The private folder that holds the logs and keys. Callers may put their own files in it.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Creates or updates each object in `yaml`, in order, by server-side apply. Unknown fields are errors.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        objects::apply(&self.client, yaml).await
    }

    /// Fails with the tail of its log if one of the programs has ended.
    pub fn ensure_running(&self) -> Result<()> {
        self.processes.lock().iter_mut().try_for_each(Process::ensure_running)
    }

    /// Kills the API server, awaits `meanwhile`, and starts another with the same address, keys and objects.
    pub async fn restart_apiserver<T>(&self, meanwhile: impl Future<Output = T>) -> Result<T> {
        self.processes.lock()[APISERVER].kill();
        let outcome = meanwhile.await;
        let (programs, ports, nodes) = (&self.programs, self.ports, self.nodes);
        self.processes.lock()[APISERVER] =
            Components { programs, dir: self.dir(), ports, nodes }.apiserver()?;
        self.wait_until_served("/readyz").await.context("cannot restart the API server")?;
        Ok(outcome)
    }

    async fn start_trying(
        programs: &Programs,
        options: Options,
        nodes: Nodes,
        mut ports: Ports,
    ) -> Result<Self> {
        for _ in 1..PORT_ATTEMPTS {
            match Self::start_on(programs, options, nodes, ports).await {
                Err(error) if error.to_string().contains("address already in use") => ports = Ports::free()?,
                outcome => return outcome,
            }
        }
        Self::start_on(programs, options, nodes, ports).await
    }

    async fn start_on(programs: &Programs, options: Options, nodes: Nodes, ports: Ports) -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("hawser-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary folder")?;
        let path = dir.path().to_owned();
        // The pause lets the programs' own watchdogs go first, so that nothing still writes there.
        let dir_remover = Watchdog::spawn(r#"sleep 1; rm -rf -- "$1""#, &[path.as_os_str()])?;
        let components = Components { programs, dir: &path, ports, nodes };

        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, ports.apiserver));
        let authority = Authority::new()?;
        let kubeconfig = authority.kubeconfig(address, &authority.user("admin", "system:masters")?);
        components.write(KUBECONFIG, &kubeconfig)?;
        components.write_apiserver_keys(&authority)?;

        let cluster = Self {
            client: connect(&kubeconfig).await?,
            processes: Mutex::new(vec![components.etcd()?, components.apiserver()?]),
            programs: programs.clone(),
            ports,
            nodes,
            address,
            authority,
            dir,
            _dir_remover: dir_remover,
        };
        cluster.wait_until_served("/readyz").await?;
        if !matches!(nodes, Nodes::Inert(_)) {
            cluster.processes.lock().push(components.scheduler()?);
        }
        if nodes == Nodes::Inert(Binder::Caller) {
            cluster.wait_until_served("/api/v1/namespaces/default").await?;
        } else {
            cluster.processes.lock().push(components.controller_manager(options)?);
            cluster.wait_until_served("/api/v1/namespaces/default/serviceaccounts/default").await?;
        }
        Ok(cluster)
    }

    /// Waits for the newest program to make `path` readable, and gives up as soon as any program ends.
    async fn wait_until_served(&self, path: &str) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let request = http::Request::get(path).body(Vec::new())?;
            let reply = timeout(PROBE_LIMIT, self.client.request_text(request)).await;
            self.ensure_running()?;
            let seen = match reply {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "no answer".to_owned(),
            };
            if let Some(newest) = self.processes.lock().last().filter(|_| Instant::now() >= deadline) {
                return Err(newest.failure(&format!("is not ready after {PATIENCE:?} ({path}: {seen})")));
            }
            sleep(READY_POLL).await;
        }
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // No state is worth a graceful stop. Clients go first, so that their logs do not end in noise.
        self.processes.get_mut().drain(..).rev().for_each(drop);
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            let _ = fs::remove_dir_all(self.dir().join("etcd"));
            eprintln!("The cluster's logs are in {}", self.dir().display());
        }
    }
}

async fn connect(kubeconfig: &str) -> Result<Client> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // Unlike kubectl, kube sends even loopback traffic to HTTPS_PROXY.
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    async fn programs() -> Programs {
        Programs::ensure(|step| eprintln!("{step}")).await.unwrap()
    }

    #[tokio::test]
    async fn a_lost_race_for_a_port_is_retried() {
        let winner = TcpListener::bind("127.0.0.1:0").unwrap();
        let (taken, free) = (winner.local_addr().unwrap().port(), || Ports::free().unwrap());
        let programs = programs().await;
        for ports in [Ports { apiserver: taken, ..free() }, Ports { etcd: taken, ..free() }] {
            let started = ControlPlane::start_trying(&programs, Options::default(), Nodes::Simulated, ports);
            let cluster = started.await.unwrap();
            assert_eq!(cluster.client().apiserver_version().await.unwrap().minor, "34");
        }
    }

    #[tokio::test]
    async fn a_program_that_ends_is_named_with_the_tail_of_its_log() {
        let real = programs().await;
        // The scheduler rejects etcd's flags.
        let programs = Programs { etcd: real.scheduler.clone(), ..real };
        let error = format!("{:#}", ControlPlane::start(&programs, Options::default()).await.err().unwrap());
        assert!(error.contains("kube-scheduler ended (exit status: 1)"), "{error}");
        assert!(error.contains("unknown flag: --data-dir"), "{error}");
    }
}
