//! govmomi's vCenter simulator, built from Debian's source and served over TLS.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::{Process, cache_home, clean_command};
use hawser_provider::{Account, Provider, Secrets};
use hawser_vsphere::{Config, Vsphere};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::world::clouds::vsphere::Records;

const SOURCE: &str = include_str!("govmomi.go");
const GOPATH: &str = "/usr/share/gocode";
const INSTALL: &str = "install Debian's golang-go and golang-github-vmware-govmomi-dev";

/// Built once for each version of its source.
pub(super) fn program() -> Result<PathBuf> {
    let dir = cache_home()?.join("hawser/govmomi");
    fs::create_dir_all(&dir)?;
    let lock = File::create(dir.join("lock"))?;
    lock.lock()?;
    let program = dir.join(hex::encode(&Sha256::digest(SOURCE)[..8]));
    if !program.exists() {
        ensure!(Path::new(GOPATH).join("src/github.com/vmware/govmomi").exists(), "{INSTALL}");
        fs::write(dir.join("main.go"), SOURCE)?;
        let mut go = clean_command("go");
        go.args(["build", "-gcflags=all=-N -l", "-o", "new", "main.go"]).current_dir(&dir);
        go.envs([("GO111MODULE", "off"), ("CGO_ENABLED", "0"), ("GOPATH", GOPATH)])
            .env("GOCACHE", dir.join("build"));
        let output = go.output().context(INSTALL)?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(dir.join("new"), &program)?;
    }
    Ok(program)
}

pub(super) struct Vcsim {
    pub(super) records: Arc<Records>,
    /// Of its certificate.
    pub(super) sha256: String,
    facts: BTreeMap<String, String>,
    _process: Process,
    dir: TempDir,
}

impl Vcsim {
    pub(super) async fn start() -> Result<Self> {
        let (dir, key) = (tempfile::tempdir()?, KeyPair::generate()?);
        let (authority, other) = (authority()?, authority()?);
        let mut server = CertificateParams::new(["127.0.0.1".to_owned()])?;
        server.distinguished_name.push(rcgen::DnType::CommonName, "vcsim");
        let certificate = server.signed_by(&key, &authority)?;
        let pems = [authority.pem(), other.pem(), certificate.pem(), key.serialize_pem()];
        for (name, pem) in ["ca.pem", "other.pem", "server.pem", "key.pem"].into_iter().zip(pems) {
            fs::write(dir.path().join(name), pem)?;
        }
        let mut command = clean_command(program()?);
        command.args(["serve", "server.pem", "key.pem"]).current_dir(&dir).env("TMPDIR", dir.path());
        let mut process = Process::spawn(command, dir.path().join("log"))?;
        let announced = async |log: &str| {
            log.lines().find_map(|line| serde_json::from_str(line).ok()).context("no address")
        };
        let facts = process.wait_for("the simulator to listen", announced).await?;
        let sha256 = hex::encode(Sha256::digest(certificate.der()));
        Ok(Self { records: Arc::default(), sha256, facts, _process: process, dir })
    }

    /// One of the things that `govmomi.go` prints.
    pub(super) fn get(&self, fact: &str) -> &str {
        &self.facts[fact]
    }

    pub(super) fn file(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// `more` follows the vCenter's section of the config file.
    pub(super) fn account(&self, more: &str) -> Result<Arc<dyn Account>> {
        let (host, port) = self.get("host").split_once(':').context("no port")?;
        let file =
            format!("[VirtualCenter \"{host}\"]\nport = {port}\nuser = user\npassword = pass\n{more}\n");
        Ok(Vsphere::new(move || Config::parse(file.as_bytes()), self.records.clone())?
            .account(&Secrets::default())?)
    }
}

fn authority() -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?)
}
