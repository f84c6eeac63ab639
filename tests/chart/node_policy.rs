//! What a node plugin's token may do.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::{ControlPlane, wait_for};
use k8s_openapi::api::core::v1::{Node, Pod, Secret, ServiceAccount};
use k8s_openapi::api::storage::v1::CSINode;
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::{Value, from_value, json};

use crate::helm::{Helm, everything_with};

const NAMESPACE: &str = "kube-system";
const ACCOUNT: &str = "hawser-node";
const FILES_ACCOUNT: &str = "hawser-node-azure-files";

#[tokio::test]
async fn a_node_plugin_may_only_remove_its_own_nodes_start_up_taint() -> Result<()> {
    let (helm, cluster) = Helm::online().await?;
    helm.install(NAMESPACE, &everything_with(json!({})))?;
    let start_up = json!({"key": "ebs.csi.aws.com/agent-not-ready", "effect": "NoExecute"});
    let dedicated = json!({"key": "dedicated", "value": "batch", "effect": "NoSchedule"});
    for name in ["own", "other"] {
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"pool": "a"}},
            "spec": {"taints": [start_up, dedicated], "unschedulable": true},
        });
        cluster.apply(&node.to_string()).await?;
    }
    let release = helm.manifest(NAMESPACE)?;
    let plugin = client_of_pod(&cluster, release.node("aws")?, ACCOUNT, "own").await?;
    let files = client_of_pod(&cluster, release.node("azure-files")?, FILES_ACCOUNT, "own").await?;
    let unbound = client_with(&cluster, ACCOUNT, None).await?;
    let taints = |taints: &[&Value]| json!({"spec": {"taints": taints}});
    let removal = taints(&[&dedicated]);

    wait_for("the policy to take effect", async || {
        refused(&plugin, "other", &removal, "only the Node that").await?;
        refused(&files, "other", &removal, "only the Node that").await
    })
    .await?;
    refused(&files, "own", &removal, "only remove its start-up taint").await?;
    for (client, namespace, allowed) in
        [(&files, "default", true), (&files, NAMESPACE, false), (&plugin, "default", false)]
    {
        let answer = Api::<Secret>::namespaced(client.clone(), namespace).get_opt("key").await;
        assert_eq!(answer.is_ok(), allowed, "a Secret in {namespace}: {answer:?}");
    }
    refused(&unbound, "own", &removal, "only the Node that").await?;
    for change in [
        json!({"metadata": {"labels": {"pool": "b"}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": {"hawser.dev/volume-limit.ebs.csi.aws.com": "99"}}}),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        json!({"spec": {"providerID": "aws:///a/i-1"}}),
        json!({"spec": {"unschedulable": null, "taints": [dedicated]}}),
    ] {
        refused(&plugin, "own", &change, "only a Node's taints").await?;
    }
    let added = json!({"key": "disk.csi.azure.com/agent-not-ready", "effect": "NoExecute"});
    let altered = json!({"key": "dedicated", "value": "web", "effect": "NoSchedule"});
    for change in [taints(&[]), taints(&[&start_up]), taints(&[&dedicated, &added]), taints(&[&altered])] {
        refused(&plugin, "own", &change, "only remove its start-up taint").await?;
    }

    assert_eq!(Api::<CSINode>::all(plugin.clone()).get_opt("own").await?, None);
    let (as_plugin, as_admin) = (Api::<Node>::all(plugin), Api::<Node>::all(cluster.client()));
    let params = PatchParams::default();
    let node = as_plugin.patch("own", &params, &Patch::Merge(&removal)).await?;
    assert_eq!(json!(node)["spec"]["taints"], json!([dedicated]));
    // Others are not bound by the policy, and the start-up taint may be the last of a Node's spec.
    let only_start_up = json!({"spec": {"unschedulable": null, "taints": [start_up]}});
    as_admin.patch("own", &params, &Patch::Merge(only_start_up)).await?;
    as_plugin.patch("own", &params, &Patch::Merge(taints(&[]))).await?;
    assert_eq!(json!(as_plugin.get("own").await?)["spec"], json!({}));
    Ok(())
}

async fn refused(client: &Client, node: &str, change: &Value, reason: &str) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let outcome = nodes.patch(node, &PatchParams::default().dry_run(), &Patch::Merge(change)).await;
    let error = outcome.err().with_context(|| format!("{change} is allowed on {node}"))?;
    ensure!(error.to_string().contains(reason), "{change} on {node}: {error}");
    Ok(())
}

/// With the token that kubelet would give a pod of `template` on `node`.
async fn client_of_pod(
    cluster: &ControlPlane,
    template: &Value,
    account: &str,
    node: &str,
) -> Result<Client> {
    let mut pod = template.clone();
    json_patch::merge(&mut pod, &json!({"metadata": {"name": account}, "spec": {"nodeName": node}}));
    let (pods, pod) = (Api::<Pod>::namespaced(cluster.client(), NAMESPACE), from_value(pod)?);
    wait_for("the pod to be admitted", async || Ok(pods.create(&Default::default(), &pod).await?)).await?;
    client_with(cluster, account, Some(json!({"apiVersion": "v1", "kind": "Pod", "name": account}))).await
}

async fn client_with(cluster: &ControlPlane, account: &str, bound_to: Option<Value>) -> Result<Client> {
    let request = from_value(json!({"spec": {"audiences": [], "boundObjectRef": bound_to}}))?;
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), NAMESPACE);
    let reply = accounts.create_token_request(account, &Default::default(), &request).await?;
    let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig_for(NAMESPACE, account).await?)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.auth_info.token = Some(reply.status.context("no token")?.token.into());
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}
