//! A controller that cannot start says why in one line, and exits with the documented code.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use anyhow::Result;
use hawser_local_cluster::PATIENCE;
use hawser_local_cluster::rig::{Aws, Hawser, RBAC};
use http::StatusCode;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use wiremock::matchers::header;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::{Cluster, run};
use crate::vendors::Quick;

const FAILURE: i32 = 1;
const USAGE: i32 = 2;
const TOKEN: &str = "very-private-token";

/// A home with a kubeconfig, whose server is a closed port.
struct Home {
    dir: TempDir,
    cloud: Aws,
    server: String,
    /// Bound and not listening, so that the port stays closed.
    _port: TcpSocket,
}

impl Home {
    async fn new() -> Result<Self> {
        let port = TcpSocket::new_v4()?;
        port.bind(([127, 0, 0, 1], 0).into())?;
        let server = format!("http://{}", port.local_addr()?);
        let home = Self { dir: tempfile::tempdir()?, cloud: Aws::quick().await?, server, _port: port };
        home.save(&kubeconfig(&home.server))?;
        Ok(home)
    }

    fn save(&self, kubeconfig: &str) -> Result<()> {
        Ok(fs::write(self.dir.path().join("config"), kubeconfig)?)
    }

    fn hawser(&self, flags: &[&str]) -> Result<Command> {
        let mut command = Hawser::command(&self.cloud, self.dir.path())?;
        command.current_dir(&self.dir).env("KUBECONFIG", "config").args(flags);
        Ok(command)
    }

    fn hawser_without(&self, variable: &str) -> Result<Command> {
        let mut command = self.hawser(&[])?;
        command.env_remove(variable);
        Ok(command)
    }
}

fn kubeconfig(server: &str) -> String {
    format!(
        "apiVersion: v1
kind: Config
current-context: test
clusters:
  - name: test
    cluster:
      server: {server}
contexts:
  - name: test
    context:
      cluster: test
      user: test
users:
  - name: test
    user:
      token: {TOKEN}
"
    )
}

async fn assert_one_line(command: Command, code: i32, words: &[&str]) -> Result<()> {
    let (actual, output) = run(command).await?;
    assert_eq!((actual, output.lines().count()), (Some(code), 1), "{output}");
    assert!(output.starts_with("hawser: ") && !output.contains(TOKEN), "{output}");
    assert!(words.iter().all(|word| output.contains(word)), "not all of {words:?} are in: {output}");
    Ok(())
}

#[tokio::test]
async fn a_bad_flag_is_named_with_what_it_takes() -> Result<()> {
    let home = Home::new().await?;
    for (flag, words) in [
        ("--provider=floppy", ["floppy", "aws"]),
        ("--verify-intervall=1m", ["--verify-intervall", "'--verify-interval'"]),
        ("--verify-interval=60", ["--verify-interval", "unit"]),
        ("--lease-duration=1s", ["--lease-duration", "3s"]),
        ("--listen=8080", ["--listen", ":8080"]),
        ("--log-format=xml\nyaml", ["--log-format", "text, json"]),
        ("--aws-extra-tags=team", ["--aws-extra-tags", "key=value"]),
    ] {
        assert_one_line(home.hawser(&[flag])?, USAGE, &words).await?;
    }
    assert_one_line(home.hawser_without("HAWSER_PROVIDER")?, USAGE, &["--provider"]).await
}

#[tokio::test]
async fn a_missing_region_names_its_variable() -> Result<()> {
    assert_one_line(Home::new().await?.hawser_without("AWS_REGION")?, FAILURE, &["AWS_REGION"]).await
}

#[tokio::test]
async fn an_unreachable_cluster_is_named_with_the_cause() -> Result<()> {
    let home = Home::new().await?;
    assert_one_line(home.hawser(&[])?, FAILURE, &["cannot reach", &home.server, "refused"]).await
}

#[tokio::test]
async fn while_the_cluster_is_silent_it_is_alive_but_not_ready_and_can_be_stopped() -> Result<()> {
    let (home, silent) = (Home::new().await?, TcpListener::bind("127.0.0.1:0")?);
    home.save(&kubeconfig(&format!("http://{}", silent.local_addr()?)))?;
    let mut hawser = Hawser::start(home.hawser(&[])?, home.dir.path().join("log")).await?;
    assert_eq!(hawser.get("/healthz").await?.0, StatusCode::OK);
    assert_eq!(hawser.get("/readyz").await?.0, StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(hawser.process.terminate(PATIENCE).await?.code(), Some(0));
    Ok(())
}

#[tokio::test]
async fn a_missing_kubeconfig_or_context_is_named() -> Result<()> {
    let home = Home::new().await?;
    assert_one_line(home.hawser(&["--kubeconfig=absent"])?, FAILURE, &["absent", "No such file"]).await?;
    assert_one_line(home.hawser(&["--context=staging"])?, FAILURE, &["context", "staging"]).await?;
    assert_one_line(home.hawser_without("KUBECONFIG")?, FAILURE, &["--kubeconfig", "KUBECONFIG"]).await
}

#[tokio::test]
async fn a_malformed_kubeconfig_is_not_quoted() -> Result<()> {
    let home = Home::new().await?;
    let good = kubeconfig(&home.server);
    for damaged in [
        String::new(),
        good.replace("token: ", "token: \""),
        good.replace("      token", "\ttoken"),
        good.replace("token: ", "token:"),
        good.replace("token: ", "disable-compression: [").replace("user: test", "user: {"),
        good.replace("      server", &format!("      insecure-skip-tls-verify: {TOKEN}\n      server")),
        format!("{good}      {TOKEN}: 1\n      {TOKEN}: 2\n      ]"),
        TOKEN.to_owned(),
    ] {
        home.save(&damaged)?;
        assert_one_line(home.hawser(&[])?, FAILURE, &["kubeconfig"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_saved_with_crlf_and_a_byte_order_mark_reaches_its_server_with_its_token() -> Result<()>
{
    let (home, server) = (Home::new().await?, MockServer::start().await);
    let status =
        json!({"kind": "Status", "status": "Failure", "code": 401, "message": "the token has expired"});
    Mock::given(header("authorization", format!("Bearer {TOKEN}")))
        .respond_with(ResponseTemplate::new(401).set_body_json(status))
        .mount(&server)
        .await;
    home.save(&format!("\u{feff}{}", kubeconfig(&server.uri()).replace('\n', "\r\n")))?;
    assert_one_line(home.hawser(&[])?, FAILURE, &["refused", "the token has expired"]).await
}

#[tokio::test]
async fn a_port_in_use_is_named() -> Result<()> {
    let (home, taken) = (Home::new().await?, TcpListener::bind("127.0.0.1:0")?);
    let address = taken.local_addr()?.to_string();
    assert_one_line(home.hawser(&["--listen", &address])?, FAILURE, &[&address, "in use"]).await
}

#[tokio::test]
async fn c13_a_missing_verb_is_named() -> Result<()> {
    let cluster = Cluster::with_nodes(&[]).await?;
    cluster.cluster.apply(&RBAC.replace("create, patch, delete]", "create, delete]")).await?;
    cluster.wait_for_right(json!({"verb": "patch", "resource": "persistentvolumes"}), false).await?;
    assert_one_line(cluster.hawser_command()?, FAILURE, &["RBAC permissions: patch persistentvolumes"])
        .await?;
    assert_eq!(cluster.cloud.ec2().calls(), []);
    Ok(())
}
