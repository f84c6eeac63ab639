//! A machine loses power with the leader and the apps on it, and nobody helps.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hawser_local_cluster::pods::Cluster;
use hawser_local_cluster::rig::Gce;
use hawser_local_cluster::{events_of, wait_for, wait_for_object};
use hawser_mock_cloud::gce::InstanceStatus;
use k8s_openapi::api::core::v1::{Node, Taint};

use crate::app::{App, node_of, ready_pods};

/// `node` has been drained, so the leader is on the other.
pub(crate) async fn start_a_standby(cluster: &Cluster<Gce>, node: &str) -> Result<()> {
    cluster.kubectl(&["uncordon", node]).await?;
    wait_for(&format!("a replica of the controller on {node}"), async || {
        ensure!(ready_pods(cluster, "controller").await?.iter().any(|pod| node_of(pod) == node), "none");
        Ok(())
    })
    .await
}

/// `dead` has crashed, and the cloud has yet to say so.
pub(crate) async fn pods_leave_a_machine_that_is_off(
    cluster: &Cluster<Gce>,
    apps: &[App<'_, Gce>],
    dead: &str,
    survivor: &str,
) -> Result<()> {
    cluster.cloud.compute().set_status(&cluster.machine_of(dead).await?, InstanceStatus::Terminated)?;
    let is_tainted = |node: &Node| out_of_service(node).is_some();
    let node = wait_for_object(&cluster.nodes(), dead, "out of service", is_tainted).await?;
    let taint = out_of_service(&node).context("no taint")?;
    ensure!(taint.value.as_deref() == Some("hawser") && taint.effect == "NoExecute", "{taint:?}");
    let message = wait_for_event(cluster, &node, "NodeFailedOver").await?;
    ensure!(message.contains("is powered off"), message);

    try_join_all(apps.iter().map(|app| app.check_on(survivor))).await?;
    let still = cluster.nodes().get(dead).await?;
    ensure!(is_tainted(&still), "{dead} is off, but its taint has gone");
    Ok(())
}

pub(crate) async fn the_taint_is_lifted_when_it_returns(cluster: &Cluster<Gce>, name: &str) -> Result<()> {
    cluster.cloud.compute().set_status(&cluster.machine_of(name).await?, InstanceStatus::Running)?;
    cluster.boot_again(name).await?;
    let is_back = |node: &Node| out_of_service(node).is_none();
    let node = wait_for_object(&cluster.nodes(), name, "back in service", is_back).await?;
    wait_for_event(cluster, &node, "NodeRestored").await.map(drop)
}

fn out_of_service(node: &Node) -> Option<&Taint> {
    node.spec.as_ref()?.taints.as_ref()?.iter().find(|taint| taint.key == "node.kubernetes.io/out-of-service")
}

/// Returns its message.
async fn wait_for_event(cluster: &Cluster<Gce>, node: &Node, reason: &str) -> Result<String> {
    wait_for(&format!("the event {reason}"), async || {
        let events = events_of(&cluster.cluster.client(), node).await?;
        events
            .into_iter()
            .find(|event| event.reason.as_deref() == Some(reason))
            .and_then(|event| event.message)
            .context("none")
    })
    .await
}
