//! A cluster from `ceph.sh`, and images opened through `rbd-fuse`.

use std::{
    fs::{self, File},
    io,
    net::TcpListener,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::{Process, Signal, clean_command, wait_for};
use hawser_provider::{Account, Provider};
use hawser_rbd::{Options, Rbd};
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/backends/rbd/ceph.sh");
const CREATE_USER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/rbd/create-user.sh");
const USER: &str = "kubernetes";

pub(super) struct Cluster {
    pub(super) provider: Rbd,
    pub(super) account: Arc<dyn Account>,
    daemons: Daemons,
}

struct Daemons(TempDir);

impl Drop for Daemons {
    fn drop(&mut self) {
        _ = clean_command(SCRIPT).arg("down").arg(self.0.path()).status();
    }
}

impl Cluster {
    pub(super) async fn start() -> Result<Self> {
        let daemons = Daemons(TempDir::new()?);
        let dir = daemons.0.path();
        let (path, port) =
            (dir.display().to_string(), TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        run(dir, &[SCRIPT, "up", &path, &port.to_string()]).await?;
        run(dir, &[SCRIPT, "manager", &path]).await.context("is ceph-mgr installed?")?;
        let key = run(dir, &[CREATE_USER, USER, "rbd"]).await?;
        fs::write(dir.join(USER), &key)?;
        wait_for("the manager", async || run(dir, &["ceph", "rbd", "task", "list"]).await).await?;

        let provider = Rbd::new(Options { config: dir.join("config.json"), ..Options::default() })?;
        let account = provider
            .account(&[("userID".into(), USER.into()), ("userKey".into(), key)].into_iter().collect())?;
        Ok(Self { provider, account, daemons })
    }

    pub(super) fn dir(&self) -> &Path {
        self.daemons.0.path()
    }

    /// Spaces separate the words.
    pub(super) async fn admin(&self, line: &str) -> Result<String> {
        run(self.dir(), &Vec::from_iter(line.split(' '))).await
    }

    /// The mount is in a namespace of its own, so it goes with the process.
    pub(super) async fn open(&self, image: &str) -> Result<Opened> {
        let folder = tempfile::tempdir_in(self.dir())?.keep();
        let mut command = clean_command("unshare");
        command
            .args(["--mount", "rbd-fuse", "-f", "-p", "rbd", "-r", image, "-c"])
            .arg(self.dir().join("ceph.conf"));
        // Once it is fenced, `rbd-fuse` never returns from looking up a file. So the file stays open and known.
        command.args(["-o", "direct_io,attr_timeout=3600,entry_timeout=3600"]);
        let keyfile = self.dir().join(USER);
        command
            .arg(&folder)
            .env("CEPH_ARGS", format!("--id={USER} --keyfile={} --rbd-cache=false", keyfile.display()));
        let mut process = Process::spawn(command, folder.with_extension("log"))?;
        let path = PathBuf::from(format!("/proc/{}/root{}/{image}", process.id(), folder.display()));
        let open = async |_: &str| Ok(File::options().read(true).write(true).open(&path)?);
        let file = process.wait_for("rbd-fuse, which needs root and /dev/fuse", open).await?;
        Ok(Opened { file: Arc::new(file), _server: Server(process) })
    }

    /// What [`Opened::write`] wrote.
    pub(super) async fn read(&self, image: &str) -> Result<String> {
        let mut text = vec![0; 6];
        self.open(image).await?.file.read_exact_at(&mut text, 0)?;
        Ok(String::from_utf8(text)?)
    }
}

/// A client that watches an image.
pub(super) struct Opened {
    file: Arc<File>,
    _server: Server,
}

struct Server(Process);

impl Opened {
    /// Six bytes, at the start.
    pub(super) async fn write(&self, text: &'static str) -> io::Result<()> {
        let file = Arc::clone(&self.file);
        let writing = tokio::task::spawn_blocking(move || file.write_all_at(text.as_bytes(), 0));
        tokio::time::timeout(Duration::from_secs(30), writing).await.expect("rbd-fuse hangs")?
    }
}

impl Drop for Server {
    /// The watch of a client that is killed lasts half a minute more.
    fn drop(&mut self) {
        _ = self.0.signal(Signal::TERM);
        for _ in 0..500 {
            if self.0.ensure_running().is_ok() {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

async fn run(dir: &Path, words: &[&str]) -> Result<String> {
    let mut command = tokio::process::Command::from(clean_command("timeout"));
    let output = command.arg("120").args(words).env("CEPH_CONF", dir.join("ceph.conf")).output().await?;
    ensure!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
