//! The guest, and the plugins that run in it.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use hawser_local_cluster::rig::built_program;
use hawser_local_cluster::{Process, clean_command, wait_for};
use hawser_mock_apiserver::{ApiServer, Kind};
use hawser_node::wire::csi::NodeGetInfoRequest;
use hawser_node::wire::csi::node_client::NodeClient;
use serde_json::json;
use tonic::transport::{Channel, Endpoint};

use crate::{api, beside, on_host, unpacked};

pub(crate) const HOST: &str = "10.77.0.1";
/// As in `init.sh`.
const GUEST: [u8; 4] = [10, 77, 0, 2];
const SHELL_PORT: u16 = 7000;
const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) struct Guest {
    /// The guest can read it.
    pub(crate) scratch: PathBuf,
    pub(crate) api: ApiServer,
    _qemu: Process,
}

impl Guest {
    pub(crate) async fn boot(scratch: PathBuf) -> Self {
        let packages = unpacked();
        on_host(&format!(
            "mount -t overlay -o 'lowerdir=/usr:{}/usr' packages /usr
            ip link set lo up; ip tuntap add tap0 mode tap; ip address add {HOST}/24 dev tap0; ip link set tap0 up",
            packages.display()
        ));
        let api = ApiServer::new(0);
        api.create(Kind::Node, json!({"metadata": {"name": "guest"}})).unwrap();
        api::serve(&api, HOST, &scratch.join("kubeconfig")).await;
        let mut boot = clean_command(beside("boot.sh"));
        boot.arg(packages.join("vmlinuz")).arg(&scratch);
        let mut qemu = Process::spawn(boot, scratch.join("console.log")).unwrap();
        qemu.wait_for("the guest's shell", async |_| Ok(shell()?)).await.unwrap();
        Self { scratch, api, _qemu: qemu }
    }

    /// Runs a line of shell in the guest, and returns all that it printed.
    pub(crate) fn try_sh(&self, line: &str) -> Result<String, String> {
        let mut shell = shell().unwrap();
        shell.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(shell, "(set -e\n{line}\n) </dev/null 2>&1; printf ' %s' $?; exit\n").unwrap();
        let said = io::read_to_string(shell).unwrap_or_else(|error| panic!("`{line}`: {error}"));
        match said.rsplit_once(' ') {
            Some((output, "0")) => Ok(output.trim().into()),
            _ => Err(said),
        }
    }

    #[track_caller]
    pub(crate) fn sh(&self, line: &str) -> String {
        match self.try_sh(line) {
            Ok(output) => output,
            Err(output) => panic!("`{line}` failed: {output}"),
        }
    }

    /// Starts `hawser node`, which logs to /run/PORT.log, and forwards `port` to its socket.
    pub(crate) async fn plugin(&self, port: u16, flags: &str) -> NodeClient<Channel> {
        let (hawser, scratch) = (built_program("hawser").unwrap(), self.scratch.display());
        let kubelet = format!("/run/kubelet/{port}");
        self.sh(&format!(
            "mkdir -p {kubelet}/plugins_registry
            setsid '{}' node --node-name guest --kubelet-dir {kubelet} --kubeconfig {scratch}/kubeconfig \
              --log-level debug {flags} >/run/{port}.log 2>&1 &
            until [ -S {kubelet}/plugins/*/csi.sock ]; do kill -0 $!; sleep 0.5; done
            setsid socat TCP-LISTEN:{port},fork UNIX-CONNECT:$(echo {kubelet}/plugins/*/csi.sock) >/dev/null 2>&1 &",
            hawser.display()
        ));
        let endpoint = Endpoint::from_shared(format!("http://{}", SocketAddr::from((GUEST, port)))).unwrap();
        let client = NodeClient::new(endpoint.timeout(PATIENCE).connect_lazy());
        let info =
            wait_for("the plugin", async || Ok(client.clone().node_get_info(NodeGetInfoRequest {}).await?));
        assert_eq!(info.await.unwrap().into_inner().max_volumes_per_node, 0);
        client
    }
}

fn shell() -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&(GUEST, SHELL_PORT).into(), Duration::from_secs(10))
}
