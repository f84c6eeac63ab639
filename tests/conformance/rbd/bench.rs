//! The provider and the simulator in one process, with no controller.

use std::{fs, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use hawser_local_cluster::rig::rbd::CLUSTER_ID;
use hawser_mock_cloud::ceph::{self, Ceph, Config, KEY};
use hawser_provider::{
    Account, Call, Created, DiskId, DiskSpec, Error, Places, Provider, Secrets, SnapshotId, SnapshotState,
};
use hawser_rbd::{Invocation, Options, Output, Rbd, Runner};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::world::{Cloud, clouds::rbd::snapshot_spec};

pub(super) const CALL: Call<'static> = Call::UNPACED;

pub(super) struct Files(pub(super) TempDir);

impl Files {
    pub(super) fn new(clusters: Value) -> Self {
        let files = Self(TempDir::new().unwrap());
        files.write(clusters);
        files
    }

    pub(super) fn write(&self, clusters: Value) {
        fs::write(self.options().config, clusters.to_string()).unwrap();
    }

    pub(super) fn options(&self) -> Options {
        Options { config: self.0.path().join("config.json"), ..Options::default() }
    }
}

/// No test's runner goes by the monitor's address.
pub(super) fn cluster(id: &str) -> Value {
    json!({"clusterID": id, "monitors": [format!("{id}.invalid:6789")]})
}

pub(super) fn encode(Invocation { program, args, key }: Invocation<'_>) -> String {
    assert!(!args.iter().any(|arg| arg.contains(KEY)), "the key is in {args:?}");
    json!(ceph::Invocation { program: program.into(), args: args.into(), key: key.expose().into() })
        .to_string()
}

pub(super) fn decode(reply: &[u8]) -> io::Result<Output> {
    let ceph::Output { code, stdout, stderr } = serde_json::from_slice(reply)?;
    Ok(Output { code: Some(code), stdout: stdout.into(), stderr: stderr.into() })
}

pub(super) struct Direct(pub(super) Ceph);

#[async_trait]
impl Runner for Direct {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        let reply = self.0.handle(http::Request::new(encode(invocation).into())).await;
        decode(reply.map_err(io::Error::other)?.body())
    }
}

pub(super) struct Bench {
    pub(super) ceph: Ceph,
    pub(super) provider: Rbd,
    pub(super) account: Arc<dyn Account>,
    pub(super) files: Files,
}

pub(super) fn secrets() -> Secrets {
    Ceph::SECRET.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

impl Bench {
    pub(super) fn new() -> Self {
        Self::with(|_, options| options)
    }

    /// It has the pools `rbd` and `fast`, and the manager takes no time.
    pub(super) fn with(adjust: impl FnOnce(&Ceph, Options) -> Options) -> Self {
        let pools = vec!["rbd".into(), "fast".into()];
        let ceph = Ceph::new(Config { pools, task_delay: Duration::ZERO, ..Config::default() });
        let files = Files::new(json!([cluster(CLUSTER_ID)]));
        let options = Options { runner: Arc::new(Direct(ceph.clone())), ..files.options() };
        let provider = Rbd::new(adjust(&ceph, options)).unwrap();
        Self { account: provider.account(&secrets()).unwrap(), ceph, provider, files }
    }

    /// It takes a paused clock.
    pub(super) async fn reconfigure(&self, clusters: Value) {
        self.files.write(clusters);
        tokio::time::advance(Duration::from_secs(1)).await;
    }

    pub(super) async fn create(&self, spec: &DiskSpec) -> Result<DiskId, Error> {
        let placement = self.provider.plan(spec, Places::default())?.placement;
        match self.account.create(CALL, spec, &placement, 1).await? {
            Created::Disk(id) => Ok(id),
            other => panic!("{other:?}"),
        }
    }

    pub(super) async fn snapshot(&self, name: &str, disk: &DiskId) -> Result<SnapshotId, Error> {
        let (snapshotter, spec) = (self.account.snapshotter().unwrap(), snapshot_spec(name, disk));
        snapshotter.take_snapshot(CALL, &spec).await?;
        let [snapshot] = snapshotter.find_snapshots(CALL, &spec).await?.try_into().unwrap();
        assert_eq!(snapshot.state, SnapshotState::Ready);
        Ok(snapshot.id)
    }

    pub(super) async fn delete_snapshot(&self, id: &SnapshotId) {
        self.account.snapshotter().unwrap().delete_snapshot(CALL, id).await.unwrap();
    }

    pub(super) fn administer(&self, line: &str) {
        self.ceph.administer(line).unwrap();
    }
}
