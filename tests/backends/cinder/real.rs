//! Real Cinder, as the cloud of a world.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, mpsc},
};

use hawser_local_cluster::{Process, cache_home, clean_command};
use hawser_mock_cloud::{
    calls::Call,
    openstack::{ADMIN, Config, OpenStack, PASSWORD},
    server::Server,
};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, runtime::Handle};

use super::gateway::{DEVICE, Gateway};
use crate::world::{
    Cloud, Disk, Holder,
    clouds::cinder::{PV_NAME, stage},
    text,
};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/backends/cinder");

/// One of the scripts here, under the Python that has Cinder. The first call installs that.
pub(super) fn script(name: &str) -> Command {
    let home = cache_home().unwrap().join("hawser/cinder");
    let install = Command::new("bash").arg(Path::new(HERE).join("install.sh")).arg(&home).output().unwrap();
    assert!(install.status.success(), "cannot install Cinder: {}", String::from_utf8_lossy(&install.stderr));
    let mut command = clean_command(home.join("bin/python"));
    command.arg(Path::new(HERE).join(name));
    command
}

/// What has to stay alive for [`Real`].
pub(super) struct Servers {
    pub(super) keystone: Server,
    cinder: Process,
    _state: TempDir,
}

impl Drop for Servers {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.cinder.log();
            println!(
                "Cinder's errors:\n{}",
                Vec::from_iter(log.lines().filter(|line| line.contains(" ERROR "))).join("\n")
            );
        }
    }
}

#[derive(Clone)]
pub(super) struct Real {
    pub(super) gateway: Arc<Gateway>,
    /// The servers' own, since a world blocks its runtime while it asks for the true state.
    runtime: Handle,
}

impl Real {
    pub(super) async fn start() -> (Self, Servers) {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()
            .unwrap();
        let (gateway, listener) =
            (Gateway::new(http.clone()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let services_at = Some(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, gateway.routes()).into_future());
        let keystone = OpenStack::new(Config { services_at, ..Config::default() }).serve().await.unwrap();
        let identity = format!("{}/identity/v3", keystone.url());

        let (state, mut serve) = (tempfile::tempdir().unwrap(), script("serve.py"));
        serve.arg(state.path()).args([&identity, PASSWORD]);
        let mut cinder = Process::spawn(serve, state.path().join("cinder.log")).unwrap();
        let port = async |log: &str| {
            let port = log.lines().find_map(|line| line.strip_prefix("listening on "));
            port.map(str::to_owned).ok_or_else(|| anyhow::anyhow!("it does not listen yet"))
        };
        let port = cinder.wait_for("Cinder to listen", port).await.unwrap();

        let login =
            json!({"methods": ["password"], "password": {"user": {"id": ADMIN, "password": PASSWORD}}});
        let reply = http
            .post(format!("{identity}/auth/tokens"))
            .json(&json!({"auth": {"identity": login}}))
            .send()
            .await;
        let token = reply.unwrap().headers()["X-Subject-Token"].to_str().unwrap().to_owned();
        gateway.cinder.set((format!("http://127.0.0.1:{port}"), token)).unwrap();
        let has_storage = async |_: &str| {
            let pools =
                gateway.ask_cinder(Method::GET, "scheduler-stats/get_pools", Value::Null).await.unwrap();
            anyhow::ensure!(pools["pools"][0].is_object(), "it has none");
            Ok(())
        };
        cinder.wait_for("the scheduler to hear of the storage", has_storage).await.unwrap();
        (Self { gateway, runtime: Handle::current() }, Servers { keystone, cinder, _state: state })
    }

    /// As an administrator. `Null` if there is no such thing.
    pub(super) fn ask(&self, method: Method, path: &str, body: Value) -> Value {
        let ((sender, receiver), gateway, path) =
            (mpsc::channel(), Arc::clone(&self.gateway), path.to_owned());
        self.runtime.spawn(async move { sender.send(gateway.ask_cinder(method, &path, body).await) });
        match receiver.recv().unwrap() {
            Err((StatusCode::NOT_FOUND, _)) => Value::Null,
            reply => reply.unwrap(),
        }
    }

    pub(super) fn volume(&self, id: &str) -> Value {
        self.ask(Method::GET, &format!("volumes/{id}"), Value::Null)["volume"].take()
    }

    /// All of a collection, page by page.
    pub(super) fn all(&self, collection: &str) -> Vec<Value> {
        let mut all = Vec::<Value>::new();
        loop {
            let path = format!("{collection}/detail?offset={}", all.len());
            match self.ask(Method::GET, &path, Value::Null)[collection].as_array() {
                Some(page) if !page.is_empty() => all.extend_from_slice(page),
                _ => return all,
            }
        }
    }

    fn describe(&self, volume: &Value) -> Disk {
        let (id, servers) = (text(&volume["id"]), self.gateway.servers.lock());
        let holders = servers.iter().filter_map(|(server, volumes)| {
            let in_cinder = volume["attachments"].as_array()?.iter().any(|held| held["server_id"] == *server);
            let in_nova = volumes.contains_key(id);
            let holder =
                Holder { machine: server.clone(), device: DEVICE.into(), attached: in_cinder && in_nova };
            (in_cinder || in_nova).then_some(holder)
        });
        Disk {
            handle: id.into(),
            zone: text(&volume["availability_zone"]).into(),
            gib: volume["size"].as_u64().unwrap().try_into().unwrap(),
            stage: stage(text(&volume["status"])),
            holders: holders.collect(),
        }
    }
}

impl Cloud for Real {
    const DRIVER: &str = OpenStack::DRIVER;
    const ZONE_KEY: &str = OpenStack::ZONE_KEY;
    /// Cinder has only the first.
    const ZONES: [&str; 3] = ["nova", "az2", "az3"];
    const IN_TREE_SOURCE: (&str, &str) = OpenStack::IN_TREE_SOURCE;
    const SNAPSHOT_PARAMETERS: &[(&str, &str)] = OpenStack::SNAPSHOT_PARAMETERS;

    fn add_machine(&self, _zone: &str) -> String {
        let mut servers = self.gateway.servers.lock();
        let id = format!("5e5e5e5e-0000-4000-8000-{:012}", servers.len());
        servers.insert(id.clone(), Default::default());
        id
    }

    fn provider_id(&self, machine: &str) -> Option<String> {
        Some(format!("openstack:///{machine}"))
    }

    fn disk(&self, handle: &str) -> Option<Disk> {
        Some(self.volume(handle)).filter(Value::is_object).map(|volume| self.describe(&volume))
    }

    fn provisioned(&self) -> Vec<Disk> {
        let volumes = self.all("volumes");
        volumes
            .iter()
            .filter(|volume| volume["metadata"][PV_NAME].is_string())
            .map(|volume| self.describe(volume))
            .collect()
    }

    fn published_device(handle: &str, metadata: &Value) -> Option<String> {
        OpenStack::published_device(handle, metadata)
    }

    /// Cinder keeps none that a test can read.
    fn log(&self) -> Vec<Call> {
        Vec::new()
    }

    fn is_change(call: &Call) -> bool {
        OpenStack::is_change(call)
    }

    fn is_forced(call: &Call) -> bool {
        OpenStack::is_forced(call)
    }
}
