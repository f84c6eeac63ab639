//! `hawser` as an operator runs it, with its two outputs kept apart.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Azure, Cloud, built_program};
use hawser_local_cluster::{PATIENCE, clean_command};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::Cluster;

const PROVIDER: &str = "HAWSER_PROVIDER";

/// A command that has not run yet.
#[must_use]
pub(crate) struct Invocation {
    command: Command,
    input: Option<String>,
}

pub(crate) struct Outcome {
    /// None if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl<C: Cloud> Cluster<C> {
    /// `hawser ARGS` as the cluster's administrator, for this cloud alone and with its credentials.
    pub(crate) fn operator(&self, args: &[&str]) -> Result<Invocation> {
        self.operator_through(&built_program("hawser")?, args)
    }

    /// [`operator`](Self::operator), with a choice of program.
    pub(crate) fn operator_through(&self, program: &Path, args: &[&str]) -> Result<Invocation> {
        // A folder for each run, since the cloud's files are written anew while another run may read them.
        let files = tempfile::tempdir_in(self.cluster.dir())?.keep();
        let mut invocation = self.invocation(program, args);
        invocation.command.envs(self.cloud.environment(&files)?);
        Ok(invocation)
    }

    fn invocation(&self, program: &Path, args: &[&str]) -> Invocation {
        let mut command = Command::from(clean_command(program));
        command.args(args).env("HOME", self.cluster.dir()).env(PROVIDER, C::PROVIDER);
        Invocation { command, input: None }.kubeconfig(&self.cluster.kubeconfig())
    }
}

impl Cluster<Azure> {
    /// Only for Azure, which dials nothing without its file. AWS and GCE would ask a metadata server.
    pub(crate) fn operator_without_credentials(&self, args: &[&str]) -> Result<Invocation> {
        let absent = self.cluster.dir().join("absent.json");
        Ok(self.invocation(&built_program("hawser")?, args).env("AZURE_CREDENTIAL_FILE", absent))
    }
}

impl Invocation {
    pub(crate) fn kubeconfig(self, path: &Path) -> Self {
        self.env("KUBECONFIG", path)
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Leaves it to find the providers. The cluster must have no other cloud's driver, which it would dial.
    pub(crate) fn detecting(mut self) -> Self {
        self.command.env_remove(PROVIDER);
        self
    }

    /// Through a pipe. Without this, its input is empty.
    pub(crate) fn stdin(self, text: &str) -> Self {
        Self { input: Some(text.into()), ..self }
    }

    pub(crate) async fn run(mut self) -> Result<Outcome> {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = self.command.spawn().context("cannot run hawser")?;
        if let (Some(mut pipe), Some(text)) = (child.stdin.take(), self.input) {
            // It may end without reading.
            _ = pipe.write_all(text.as_bytes()).await;
        }
        let output = timeout(PATIENCE, child.wait_with_output()).await.context("hawser did not end")??;
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Ok(Outcome { code: output.status.code(), stdout: stdout?, stderr: stderr? })
    }
}

impl Outcome {
    /// Fails, with all that was printed, on any other exit code.
    pub(crate) fn exited(self, code: i32) -> Result<Self> {
        ensure!(self.code == Some(code), "expected exit code {code}, but got {self}");
        Ok(self)
    }

    pub(crate) fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("the output is not JSON: {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
