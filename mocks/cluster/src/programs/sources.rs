//! Where programs come from: `PATH`, the cache, conda-forge or their own releases.

use std::env;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::download::{Downloader, Releases};
use super::{Progress, Version, conda};

const LOCK_POLL: Duration = Duration::from_millis(200);

/// Programs that are found, or installed, together.
pub(super) trait Package {
    type Found;

    fn name(&self) -> &'static str;
    /// The release that gets downloaded.
    fn version(&self) -> Version;
    /// What a user would put on `PATH`.
    fn programs(&self) -> String;
    fn conda_packages(&self) -> Vec<String>;
    /// `None` if a program is missing, in which case none is run.
    async fn find_in(&self, dirs: &[PathBuf]) -> Option<Result<Self::Found>>;
    async fn download(&self, downloader: &Downloader<'_>) -> Result<()>;
}

pub(super) struct Sources {
    pub(super) path: Vec<PathBuf>,
    pub(super) cache: PathBuf,
    pub(super) releases: Releases,
}

impl Sources {
    pub(super) fn from_env() -> Result<Self> {
        ensure!(env::consts::OS == "linux", "the local cluster runs on Linux only");
        Ok(Self {
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: cache_home()?.join("hawser"),
            releases: Releases::from_env(),
        })
    }

    pub(super) async fn obtain<P: Package>(&self, package: &P, progress: Progress<'_>) -> Result<P::Found> {
        match package.find_in(&self.path).await {
            Some(Ok(found)) => return Ok(found),
            Some(Err(error)) => progress(&format!("Not using the programs on PATH: {error:#}")),
            None => {}
        }
        let folder = format!("{}-{}-{}", package.name().to_lowercase(), package.version(), env::consts::ARCH);
        let install = Install(self.cache.join(folder));
        if let Some(found) = install.completed(package).await {
            return Ok(found);
        }
        let _lock = self.lock(package.name(), progress).await?;
        match install.completed(package).await {
            Some(found) => Ok(found),
            None => self.install(package, &install, progress).await,
        }
    }

    async fn install<P: Package>(
        &self,
        package: &P,
        install: &Install,
        progress: Progress<'_>,
    ) -> Result<P::Found> {
        let name = package.name();
        let mut failures = Vec::new();
        if let Some(tool) = conda::TOOLS.iter().find_map(|tool| which(&self.path, tool)) {
            progress(&format!("Installing {name} from conda-forge into {}", install.0.display()));
            match install.fill(package, conda::install(&tool, &install.0, package.conda_packages())).await {
                Ok(found) => return Ok(found),
                Err(error) => failures.push(format!("from conda-forge: {error:#}")),
            }
            progress("The install from conda-forge failed; trying the official releases");
        }
        let download =
            async { package.download(&Downloader::new(&self.releases, install.bin(), progress)?).await };
        match install.fill(package, download).await {
            Ok(found) => return Ok(found),
            Err(error) => failures.push(format!("from the official releases: {error:#}")),
        }
        bail!(
            "cannot install {name} {}; put {} on PATH, or see to one of these:\n- {}",
            package.version(),
            package.programs(),
            failures.join("\n- ")
        )
    }

    /// The kernel releases the lock when its holder dies.
    async fn lock(&self, name: &str, progress: Progress<'_>) -> Result<File> {
        let path = self.cache.join(format!("{}.lock", name.to_lowercase()));
        let file = fs::create_dir_all(&self.cache).and_then(|()| File::create(&path)).with_context(|| {
            format!("cannot write to {}; set XDG_CACHE_HOME to a writable folder", self.cache.display())
        })?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if announced => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => {
                    progress(&format!("Waiting for another install of {name} to finish"));
                    announced = true;
                }
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
        }
    }
}

/// A folder in the cache. A conda environment cannot be renamed into place, so a marker tells that it is whole.
struct Install(PathBuf);

impl Install {
    fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    fn marker(&self) -> PathBuf {
        self.0.join("complete")
    }

    async fn completed<P: Package>(&self, package: &P) -> Option<P::Found> {
        if !self.marker().exists() {
            return None;
        }
        package.find_in(&[self.bin()]).await?.ok()
    }

    /// Clears away what an earlier attempt left, and only then runs `installer`.
    async fn fill<P: Package>(
        &self,
        package: &P,
        installer: impl Future<Output = Result<()>>,
    ) -> Result<P::Found> {
        if self.0.exists() {
            let _ = fs::remove_file(self.marker());
            fs::remove_dir_all(&self.0).with_context(|| format!("cannot remove {}", self.0.display()))?;
        }
        installer.await?;
        let found = package.find_in(&[self.bin()]).await.context("a program is missing afterwards")??;
        File::create(self.marker()).with_context(|| format!("cannot write to {}", self.0.display()))?;
        Ok(found)
    }
}

/// The user's folder for caches.
pub fn cache_home() -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    configured.or_else(|| Some(env::home_dir()?.join(".cache"))).context("set HOME or XDG_CACHE_HOME")
}

pub(crate) fn which(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    dirs.iter().filter_map(|dir| std::path::absolute(dir.join(name)).ok()).find(is_executable)
}
