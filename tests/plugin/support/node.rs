//! A node, and the plugin that runs on it.

use std::cell::Cell;
use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use hawser_local_cluster::rig::built_program;
use hawser_local_cluster::{Process, clean_command};
use hawser_mock_apiserver::{ApiServer, Kind};
use hawser_node::wire::csi::ProbeRequest;
use hawser_node::wire::csi::identity_client::IdentityClient;
use hawser_node::{Plugin, Settings};
use hawser_provider::NodeRules;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tonic::transport::{Channel, Endpoint};

use super::{Cloud, Hardware, NODE, Volume, api, eventually, mounts_under, run, scratch, shims};

const VSPHERE_VM: &str = "42010a0b-0000-4000-8000-000000000001";

pub(crate) struct Node {
    plugin: Option<Process>,
    embedded: Option<JoinHandle<()>>,
    pub(crate) cloud: Cloud,
    pub(crate) api: ApiServer,
    pub(crate) kubelet: PathBuf,
    /// Runs the plugin.
    pub(crate) wrapper: &'static str,
    counter: Cell<u32>,
}

impl Node {
    pub(crate) async fn aws() -> Self {
        Self::start(Hardware::AwsNitro).await
    }

    pub(crate) async fn start(hardware: Hardware) -> Self {
        let mut node = Self::without_plugin(hardware).await;
        node.restart(&[]).await;
        node
    }

    pub(crate) async fn without_plugin(hardware: Hardware) -> Self {
        let (cloud, api, kubelet) = (Cloud::new(hardware), ApiServer::new(0), scratch().join("kubelet"));
        api.create(Kind::Node, cloud.node_object.clone()).unwrap();
        api::serve(&api, "127.0.0.1", &scratch().join("kubeconfig")).await;
        let dir = kubelet.display();
        run(format!("mkdir -p {dir}/plugins_registry; mount --bind --make-shared {dir} {dir}"));
        let node =
            Self { plugin: None, embedded: None, cloud, api, kubelet, wrapper: "", counter: Cell::new(0) };
        node.shim_nvme();
        node
    }

    /// Like its container, the plugin has a mount namespace that shares only kubelet's folder.
    fn command(&self, flags: &[&str]) -> Command {
        let path = format!("{}:{}", shims::folder().display(), std::env::var("PATH").unwrap());
        let mut command = clean_command("unshare");
        command.args(["--mount", "--propagation", "unchanged"]).args(self.wrapper.split_whitespace());
        command.arg(built_program("hawser").unwrap());
        command.args([
            "node",
            "--provider",
            self.cloud.provider,
            "--node-name",
            NODE,
            "--listen",
            "127.0.0.1:0",
        ]);
        command.arg("--kubelet-dir").arg(&self.kubelet).arg("--kubeconfig").arg(scratch().join("kubeconfig"));
        command.arg("--dev-dir").arg(&self.cloud.guest.dev).arg("--sys-dir").arg(&self.cloud.guest.sys);
        command.env("PATH", path).env("HOME", scratch()).env("HAWSER_LIMIT_WAIT", "0s").args(flags);
        command
    }

    pub(crate) fn spawn(&self, flags: &[&str]) -> Process {
        Process::spawn(self.command(flags), scratch().join(format!("plugin-{}.log", self.next()))).unwrap()
    }

    /// Sends SIGKILL to the plugin, if there is one, and returns once a new one answers.
    pub(crate) async fn restart(&mut self, flags: &[&str]) {
        self.plugin = None;
        let mut plugin = self.spawn(flags);
        let probe = async |_: &str| Ok(IdentityClient::new(self.channel()).probe(ProbeRequest {}).await?);
        plugin.wait_for("the plugin to answer", probe).await.unwrap();
        self.plugin = Some(plugin);
    }

    /// Runs the plugin in this process, for rules that no provider has, in place of the one that ran before.
    pub(crate) async fn embed(&mut self, rules: Arc<dyn NodeRules>) {
        if let Some(earlier) = self.embedded.take() {
            earlier.abort();
            earlier.await.unwrap_err();
        }
        let mut settings = Settings::for_node(NODE);
        settings.kubelet_dir = self.kubelet.clone();
        (settings.dev_dir, settings.sys_dir) = (self.cloud.guest.dev.clone(), self.cloud.guest.sys.clone());
        settings.limit_wait = Duration::from_secs(3600);
        let plugin = Plugin::new(self.api.client(api::USER), rules, settings);
        self.embedded = Some(tokio::spawn(async { plugin.run(std::future::pending()).await.unwrap() }));
        let probe = async || IdentityClient::new(self.channel()).probe(ProbeRequest {}).await.is_ok();
        eventually("the plugin to answer", probe).await;
    }

    /// The machine stays the cloud's, but the plugin will be another provider's.
    pub(crate) fn serving(mut self, provider: &'static str, driver: &'static str) -> Self {
        (self.cloud.provider, self.cloud.driver) = (provider, driver);
        self
    }

    /// Its plugin is not started, since it would wait for its place.
    pub(crate) async fn on_vsphere() -> Self {
        let node = Self::without_plugin(Hardware::GceScsi).await.serving("vsphere", "csi.vsphere.vmware.com");
        node.set_provider_id(&format!("vsphere://{VSPHERE_VM}"));
        node
    }

    /// As the controller does for a node on vSphere.
    pub(crate) fn place(&self, place: Value) {
        let record = json!({"v": 1, "machine": VSPHERE_VM, "place": place}).to_string();
        let annotations = json!({format!("hawser.dev/place.{}", self.cloud.driver): record});
        self.api.patch(Kind::Node, NODE, json!({"metadata": {"annotations": annotations}})).unwrap();
    }

    pub(crate) fn set_provider_id(&self, id: &str) {
        let mut node = self.cloud.node_object.clone();
        node["spec"]["providerID"] = id.into();
        self.api.delete(Kind::Node, NODE).unwrap();
        self.api.create(Kind::Node, node).unwrap();
    }

    pub(crate) fn plugin(&mut self) -> &mut Process {
        self.plugin.as_mut().unwrap()
    }

    pub(crate) fn http_status(&mut self, path: &str) -> u16 {
        let log = self.plugin().log();
        let after = log
            .lines()
            .filter(|line| line.contains("serving"))
            .find_map(|line| line.split_once("127.0.0.1:"));
        let port: String = after.unwrap().1.chars().take_while(char::is_ascii_digit).collect();
        let mut connection = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        io::read_to_string(connection).unwrap().split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.kubelet.join(format!("plugins/{}/csi.sock", self.cloud.driver))
    }

    pub(crate) fn registration_socket(&self) -> PathBuf {
        self.kubelet.join(format!("plugins_registry/{}-reg.sock", self.cloud.driver))
    }

    pub(crate) fn channel(&self) -> Channel {
        Self::dial(&self.socket())
    }

    pub(crate) fn dial(socket: &Path) -> Channel {
        Endpoint::from_shared(format!("unix://{}", socket.display())).unwrap().connect_lazy()
    }

    /// A blank disk of 1 GiB, attached and wanted as ext4.
    pub(crate) fn volume(&self) -> Volume {
        self.volume_of(1)
    }

    pub(crate) fn volume_of(&self, gib: u32) -> Volume {
        let name = format!("pvc-{}", self.next());
        let mut volume = Volume::new(self, &name, self.cloud.create(&name, gib));
        volume.attach(&self.cloud);
        volume
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_mounted(&self) {
        let mut mounts = mounts_under(&self.kubelet);
        mounts.retain(|mount| mount.point != self.kubelet);
        assert_eq!(mounts, []);
    }

    fn next(&self) -> u32 {
        self.counter.replace(self.counter.get() + 1)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let files = fs::read_dir(scratch()).into_iter().flatten().flatten().map(|entry| entry.path());
            for log in files.filter(|path| path.extension().is_some_and(|ending| ending == "log")) {
                eprintln!("{}:\n{}", log.display(), fs::read_to_string(&log).unwrap_or_default());
            }
        }
    }
}
