//! A vendor's driver and the CSI sidecars, from a folder of their programs.

mod authority;
mod deployment;
mod fence;
#[cfg(test)]
mod tests;
mod vendors;
mod wiring;

use std::io;
use std::net::Ipv4Addr;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::{Process, clean_command};
use tokio::net::{TcpListener, UnixStream};
use tokio::time::Instant;

use self::fence::Fence;
use self::vendors::{VENDORS, Vendor};
use crate::cloud::Simulated;
use crate::contender::{ClientLimit, Running, Site};

/// They follow the chart's flags, and the last of each counts.
const LIFTED: &[&str] = &["--kube-api-qps=1000", "--kube-api-burst=2000"];
const SOCKET: &str = "csi.sock";
const NAMESPACE: &str = "kube-system";

struct Sidecar {
    program: &'static str,
    flags: fn(&Vendor) -> &'static [&'static str],
    /// What it logs once it leads.
    leading: &'static str,
}

const SIDECARS: [Sidecar; 3] = [
    Sidecar {
        program: "csi-provisioner",
        flags: |vendor| vendor.provisioner,
        leading: "Starting provisioner controller",
    },
    Sidecar { program: "csi-attacher", flags: |vendor| vendor.attacher, leading: "Starting CSI attacher" },
    Sidecar { program: "csi-resizer", flags: |vendor| vendor.resizer, leading: "Starting external resizer" },
];

pub(crate) struct Peer {
    vendor: &'static Vendor,
    programs: PathBuf,
    versions: String,
}

impl Peer {
    pub(crate) const SIDECAR_COUNT: usize = SIDECARS.len();

    /// Every peer whose programs are in `dir`. It is an error if there is none.
    pub(crate) fn find(dir: &Path) -> Result<Vec<Self>> {
        ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        let vendors: Vec<_> = VENDORS.iter().filter(|vendor| dir.join(vendor.program).is_file()).collect();
        ensure!(!vendors.is_empty(), {
            let known: Vec<_> = VENDORS.iter().map(|vendor| vendor.program).collect();
            format!("{} holds no driver: it needs {}", dir.display(), known.join(" or "))
        });
        let sidecars = SIDECARS.map(|sidecar| sidecar.program);
        let missing: Vec<_> = sidecars.into_iter().filter(|name| !dir.join(name).is_file()).collect();
        ensure!(missing.is_empty(), "{} lacks {}", dir.display(), missing.join(" and "));

        let programs = path::absolute(dir)?;
        let peer = |vendor: &'static Vendor| {
            let versions = [vendor.program].into_iter().chain(sidecars).map(|name| version(&programs, name));
            let versions = versions.collect::<Result<Vec<_>>>()?.join(", ");
            Ok(Self { vendor, programs: programs.clone(), versions })
        };
        vendors.into_iter().map(peer).collect()
    }

    pub(crate) fn name(&self) -> &str {
        self.vendor.name
    }

    pub(crate) fn provider(&self) -> &str {
        self.vendor.provider
    }

    pub(crate) fn versions(&self) -> &str {
        &self.versions
    }

    /// Starts one replica with an administrator's rights, and returns once its sidecars lead.
    pub(crate) async fn start<C: Simulated>(
        &self,
        site: &Site<'_, C>,
        limit: ClientLimit,
    ) -> Result<Running> {
        let mut running = self.spawn(site, limit).await?;
        for (process, Sidecar { program, leading, .. }) in running.processes().iter_mut().zip(SIDECARS) {
            let leads = async |log: &str| log.find(leading).with_context(|| format!("no {leading:?}"));
            process.wait_for(&format!("{program} to lead"), leads).await?;
        }
        Ok(running)
    }

    /// The sidecars come first among its processes.
    async fn spawn<C: Simulated>(&self, site: &Site<'_, C>, limit: ClientLimit) -> Result<Running> {
        let Vendor { name, program, wire, .. } = self.vendor;
        let home = tempfile::Builder::new().prefix("peer-").tempdir_in(site.dir)?.keep();
        let wiring = wire(site.cloud, &home)?;
        let fence = Fence::start(move |request| eprintln!("warning: refused the {name} this: {request}"))?;
        let spawn = |mut command: Command, program: &str| {
            command.arg("--kubeconfig").arg(site.admin_kubeconfig);
            command.env("HOME", &home).envs(fence.variables());
            Process::spawn(command, home.join(format!("{program}.log")))
        };

        let socket = home.join(SOCKET);
        let mut command = self.driver(&socket, limit);
        command.envs(wiring.variables.iter().cloned());
        let started = Instant::now();
        let mut driver = spawn(command, program)?;
        // A sidecar that finds no socket waits a second before it tries again.
        driver.wait_for("the driver to listen", async |_| Ok(UnixStream::connect(&socket).await?)).await?;

        let sidecars =
            SIDECARS.iter().map(|sidecar| spawn(self.sidecar(sidecar, &socket, limit), sidecar.program));
        let mut processes = sidecars.collect::<Result<Vec<_>>>()?;
        processes.push(driver);
        Ok(Running::new(started, processes, (wiring, fence)))
    }

    fn driver(&self, socket: &Path, limit: ClientLimit) -> Command {
        let mut command = clean_command(self.programs.join(self.vendor.program));
        command.args(self.vendor.driver).arg(format!("--endpoint=unix://{}", socket.display()));
        if limit == ClientLimit::Lifted {
            command.args(LIFTED);
        }
        command
    }

    fn sidecar(&self, sidecar: &Sidecar, socket: &Path, limit: ClientLimit) -> Command {
        let mut command = clean_command(self.programs.join(sidecar.program));
        command.args((sidecar.flags)(self.vendor)).arg("--csi-address").arg(socket);
        // In a pod, that of its ServiceAccount.
        command.arg(format!("--leader-election-namespace={NAMESPACE}"));

        if limit == ClientLimit::Lifted {
            command.args(LIFTED);
        }
        command
    }
}

/// A program's name and version. The driver prints YAML, and a sidecar its own path and the version.
fn version(dir: &Path, program: &str) -> Result<String> {
    let path = dir.join(program);
    let output = clean_command(&path).arg("--version").output();
    let output = output.with_context(|| format!("cannot run {}", path.display()))?;
    ensure!(output.status.success(), "{} --version failed ({})", path.display(), output.status);
    let text = String::from_utf8_lossy(&output.stdout);
    let labelled = text.lines().find(|line| line.contains("Driver Version"));
    let version = labelled.unwrap_or(&text).split_whitespace().last().unwrap_or("unknown");
    Ok(format!("{program} {}", version.trim_matches('"')))
}

fn listen() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
