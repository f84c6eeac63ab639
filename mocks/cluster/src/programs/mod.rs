//! Finding or installing etcd, Kubernetes and the tools that tests use.

mod conda;
mod download;
mod sources;
#[cfg(test)]
mod tests;
mod tool;
mod version;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use self::download::Downloader;
pub use self::sources::cache_home;
pub(crate) use self::sources::which;
use self::sources::{Package, Sources};
pub use self::tool::Tool;
pub(crate) use self::version::Version;
use crate::process::clean_command;

/// The release that gets installed.
const KUBERNETES: Version = Version(1, 34, 3);
const OLDEST_ETCD: Version = Version(3, 4, 16);
const ETCD: Version = Version(3, 6, 5);
const KUBERNETES_PROGRAMS: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// The programs of a control plane, known to run and to be of matching versions.
#[derive(Clone, Debug)]
pub struct Programs {
    pub(crate) etcd: PathBuf,
    pub(crate) apiserver: PathBuf,
    pub(crate) controller_manager: PathBuf,
    pub(crate) scheduler: PathBuf,
    pub(crate) kubectl: PathBuf,
    pub(crate) version: Version,
}

impl Programs {
    /// Takes the first of these that works, telling `progress` about anything slow or passed over:
    ///
    /// 1. `PATH`, if it has all five programs and they are Kubernetes 1.34;
    /// 2. an earlier install under `$XDG_CACHE_HOME/hawser` (by default `~/.cache/hawser`);
    /// 3. conda-forge, through micromamba, mamba or conda;
    /// 4. the projects' own releases, checked against their published SHA-256 sums.
    ///    `HAWSER_KUBERNETES_MIRROR` and `HAWSER_ETCD_MIRROR` replace the URL up to the version.
    ///
    /// Any number of processes may call this at once, and may be interrupted at any point.
    pub async fn ensure(progress: impl Fn(&str) + Sync) -> Result<Self> {
        Sources::from_env()?.obtain(&ControlPlanePrograms, &progress).await
    }

    /// The version of Kubernetes, such as `1.34.3`.
    pub fn version(&self) -> String {
        self.version.to_string()
    }

    async fn check_versions(&self) -> Result<Version> {
        let (etcd, apiserver, ..) = tokio::try_join!(
            Version::of(self.etcd_command(), &["--version"]),
            kubernetes_version(&self.apiserver, &["--version"]),
            kubernetes_version(&self.controller_manager, &["--version"]),
            kubernetes_version(&self.scheduler, &["--version"]),
            kubernetes_version(&self.kubectl, &["version", "--client"]),
        )?;
        ensure!(etcd >= OLDEST_ETCD, "{} is version {etcd}, older than {OLDEST_ETCD}", self.etcd.display());
        Ok(apiserver)
    }

    pub(crate) fn etcd_command(&self) -> Command {
        let mut command = clean_command(&self.etcd);
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without this.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
    }
}

struct ControlPlanePrograms;

impl Package for ControlPlanePrograms {
    type Found = Programs;

    fn name(&self) -> &'static str {
        "Kubernetes"
    }

    fn version(&self) -> Version {
        KUBERNETES
    }

    fn programs(&self) -> String {
        format!("etcd, {}", KUBERNETES_PROGRAMS.join(", "))
    }

    fn conda_packages(&self) -> Vec<String> {
        let Version(major, minor, _) = KUBERNETES;
        vec![
            format!("kubernetes-server={major}.{minor}"),
            format!("kubernetes-client={major}.{minor}"),
            format!("etcd>={OLDEST_ETCD}"),
        ]
    }

    async fn find_in(&self, dirs: &[PathBuf]) -> Option<Result<Programs>> {
        let programs = Programs {
            etcd: which(dirs, "etcd")?,
            apiserver: which(dirs, "kube-apiserver")?,
            controller_manager: which(dirs, "kube-controller-manager")?,
            scheduler: which(dirs, "kube-scheduler")?,
            kubectl: which(dirs, "kubectl")?,
            version: KUBERNETES,
        };
        Some(programs.check_versions().await.map(|version| Programs { version, ..programs }))
    }

    async fn download(&self, downloader: &Downloader<'_>) -> Result<()> {
        for name in KUBERNETES_PROGRAMS {
            downloader.kubernetes(name).await?;
        }
        downloader.etcd(ETCD).await
    }
}

/// Fails unless `program` is of the minor release that gets installed.
async fn kubernetes_version(program: &Path, arguments: &[&str]) -> Result<Version> {
    let found = Version::of(clean_command(program), arguments).await?;
    let Version(major, minor, _) = KUBERNETES;
    let matches = (found.0, found.1) == (major, minor);
    ensure!(matches, "{} is version {found}, not {major}.{minor}", program.display());
    Ok(found)
}
