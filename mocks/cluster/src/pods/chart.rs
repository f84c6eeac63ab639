//! Installing Hawser as an operator would.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::clouds::{Access, SECRET};
use super::command::output;
use super::host::{Host, deploy_dir};
use super::images::{HAWSER_REPOSITORY, HAWSER_TAG};
use super::node::SIMULATED_SYS;
use crate::rig::{NAMESPACE, write_file};
use crate::{ControlPlane, clean_command};

/// The controller and the node plugin for one provider. `overrides` are values that come on top.
pub(super) async fn install(
    host: &Host,
    cluster: &ControlPlane,
    provider: &str,
    access: &Access,
    overrides: &Value,
) -> Result<()> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": SECRET, "namespace": NAMESPACE},
        "stringData": access.secret,
    });
    cluster.apply(&secret.to_string()).await?;

    let variable = |(name, value): &(&str, String)| json!({"name": name, "value": value});
    let local = json!({
        "image": {"repository": HAWSER_REPOSITORY, "tag": HAWSER_TAG, "pullPolicy": "Never"},
        "providers": {provider: {"enabled": true, "node": {"enabled": true}}},
        "controller": {"extraEnv": access.environment.iter().map(variable).collect::<Vec<_>>()},
        "node": {"hostPaths": {"sys": SIMULATED_SYS}},
    });
    let mut helm = helm(host, cluster, "install");
    let layers = [&local, &json!({"providers": {provider: access.values}}), overrides];
    for (index, values) in layers.into_iter().enumerate() {
        let file = write_file(cluster.dir(), &format!("values-{index}.json"), &values.to_string())?;
        helm.args(["--values", &file]);
    }
    output(helm).await.map(drop)
}

/// It does not wait for the pods.
pub(super) async fn upgrade(host: &Host, cluster: &ControlPlane, values: &Value) -> Result<()> {
    let mut helm = helm(host, cluster, "upgrade");
    let file = write_file(cluster.dir(), "values-upgrade.json", &values.to_string())?;
    helm.args(["--reuse-values", "--values", &file]);
    output(helm).await.map(drop)
}

fn helm(host: &Host, cluster: &ControlPlane, verb: &str) -> Command {
    let mut helm = clean_command(&host.helm);
    helm.env("HOME", cluster.dir()).env("KUBECONFIG", cluster.kubeconfig());
    helm.args([verb, "--namespace", NAMESPACE, "hawser"]).arg(deploy_dir().join("chart"));
    helm
}
