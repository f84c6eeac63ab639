//! Hawser's own pods, and kubelet, die at bad moments.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::pods::Cluster;
use hawser_local_cluster::rig::{Aws, Change, Cloud};
use hawser_local_cluster::wait_for;
use hawser_mock_cloud::faults::Effect;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::app::{App, node_of, ready_pods};

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "hawser-ebs-csi-aws-com";

/// Writes, syncs and reads back past the page cache, and counts the rounds. The first error ends it.
const WRITER: &str = "
    : >/data/rounds
    while [ ! -e /dev/shm/stop ]; do
      head -c 65536 /dev/urandom >/dev/shm/block
      dd if=/dev/shm/block of=/data/block conv=fsync status=none
      dd if=/data/block bs=64k iflag=direct status=none | cmp - /dev/shm/block
      echo >>/data/rounds
      sleep 0.2
    done";

/// The node plugin is killed, then its pod is replaced, then kubelet is killed.
pub(crate) async fn a_pod_keeps_writing_through_restarts(
    cluster: &Cluster<Aws>,
    app: &App<'_, Aws>,
    node: &str,
) -> Result<()> {
    app.run(&format!("setsid sh -euo pipefail -c '{WRITER}' </dev/null >/dev/shm/errors 2>&1 &")).await?;
    wait_for_more_writes(app).await?;

    let first = ready_plugin(cluster, node, |_| true).await?;
    cluster.node(node)?.kill_container(&first.name_any(), "hawser").await?;
    ready_plugin(cluster, node, |pod| restarts(pod) > restarts(&first)).await?;
    wait_for_more_writes(app).await?;

    cluster.kubectl(&["delete", "pod", "--namespace", NAMESPACE, &first.name_any()]).await?;
    let second = ready_plugin(cluster, node, |pod| pod.uid() != first.uid()).await?;
    wait_for_more_writes(app).await?;

    // The new kubelet can ask for usage only once the plugin has registered with it.
    cluster.node(node)?.restart_kubelet().await?;
    app.wait_for_usage(node).await?;
    let plugin = ready_plugin(cluster, node, |_| true).await?;
    ensure!(plugin.uid() == second.uid() && restarts(&plugin) == 0, "the plugin had to restart to register");
    wait_for_more_writes(app).await?;

    app.run("touch /dev/shm/stop").await?;
    app.check_on(node).await
}

/// Deletes the apps' pods on `from`. The leader dies as it waits to hear of an attach that the cloud has carried out.
pub(crate) async fn kill_the_leader_mid_move(cluster: &Cluster<Aws>, from: &str) -> Result<()> {
    let replicas = wait_for("two replicas of the controller", async || {
        let ready = ready_pods(cluster, "controller").await?;
        ensure!(ready.len() == 2, "{} are ready", ready.len());
        Ok(ready)
    })
    .await?;

    let hold = cluster.cloud.inject(Change::Attach, Effect::Hold, None)?;
    cluster.kubectl(&["cordon", from]).await?;
    cluster.kubectl(&["delete", "pods", "--all", "--wait=false"]).await?;
    wait_for("an attach", async || (hold.count() > 0).then_some(()).context("none")).await?;

    let leader = leader(cluster).await?;
    let pod = replicas.iter().find(|pod| leader.starts_with(&pod.name_any()));
    let pod = pod.with_context(|| format!("the leader {leader} is none of the replicas"))?;
    cluster.node(node_of(pod))?.kill_container(&pod.name_any(), "hawser").await?;
    hold.remove();

    wait_for("another leader", async || {
        ensure!(self::leader(cluster).await? != leader, "{leader}");
        Ok(())
    })
    .await
}

async fn leader(cluster: &Cluster<Aws>) -> Result<String> {
    let lease = Api::<Lease>::namespaced(cluster.cluster.client(), NAMESPACE).get(LEASE).await?;
    lease.spec.and_then(|spec| spec.holder_identity).filter(|name| !name.is_empty()).context("no leader")
}

async fn wait_for_more_writes(app: &App<'_, Aws>) -> Result<()> {
    let script = "touch /data/rounds; before=$(wc -l </data/rounds)
        until [ -s /dev/shm/errors ] || [ $(wc -l </data/rounds) -gt $((before + 1)) ]; do sleep 0.1; done
        cat /dev/shm/errors";
    let errors = app.run(script).await?;
    ensure!(errors.is_empty(), "the writer in {} failed: {errors}", app.pod);
    Ok(())
}

async fn ready_plugin(cluster: &Cluster<Aws>, node: &str, is_wanted: impl Fn(&Pod) -> bool) -> Result<Pod> {
    wait_for(&format!("the node plugin on {node} to be ready"), async || {
        let ready = ready_pods(cluster, "node").await?;
        ready
            .into_iter()
            .find(|pod| node_of(pod) == node && is_wanted(pod))
            .context("none, or the earlier one")
    })
    .await
}

fn restarts(pod: &Pod) -> u64 {
    json!(pod)["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default()
}
