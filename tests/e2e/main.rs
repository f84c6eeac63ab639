//! Real pods keep their data: the image, the chart, the controller and the node plugin on real kubelets.
//!
//! Run these with `make e2e`, as root. A cluster is costly, so AWS, Azure and GCE each have one, for one story.

mod app;
mod aws;
mod failover;
mod leftovers;
mod limit;
mod restarts;
mod rolling;

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use hawser_local_cluster::pods::{Cluster, RealCloud};
use hawser_local_cluster::rig::{Azure, Gce};
use hawser_mock_cloud::{arm, gce};
use serde_json::json;

use crate::app::{App, Format, drain};

/// How long a change takes in the cloud: enough for it to be seen unfinished.
const DELAY: Duration = Duration::from_millis(300);

#[test]
fn data_follows_its_pod_through_a_rolling_upgrade_on_azure() -> Result<()> {
    let config = arm::Config { delays: arm::Delays::all(DELAY), ..arm::Config::default() };
    Cluster::run(
        async || Azure::start(config).await,
        json!({}),
        async |cluster| {
            let apps = write_on_a(cluster).await?;
            let moved = async {
                move_to_b(cluster, &apps).await?;
                // With one node, the only replica that runs could never be replaced.
                cluster.kubectl(&["uncordon", "node-a"]).await
            };
            tokio::try_join!(moved, rolling::upgrade_under_load(cluster, "node-b"))?;
            delete(cluster, apps).await
        },
    )
}

#[test]
fn data_follows_its_pod_off_a_dead_node_on_gce() -> Result<()> {
    let config = gce::Config { delays: gce::Delays::all(DELAY), ..gce::Config::default() };
    Cluster::run(
        async || Gce::start(config).await,
        json!({"controller": {"failover": {"enabled": true}}}),
        async |cluster| {
            let apps = write_on_a(cluster).await?;
            move_to_b(cluster, &apps).await?;
            let [mut ext4, mut xfs] = apps;
            let raw = App::start(cluster, Format::Raw, "node-b").await?;
            for app in [&mut ext4, &mut xfs] {
                app.write().await?;
                app.run("sync -f /data").await?;
            }
            failover::start_a_standby(cluster, "node-a").await?;
            leftovers::a_crashed_node_leaves_no_loop_device(cluster, "node-b", &raw).await?;

            let apps = [ext4, xfs, raw];
            failover::pods_leave_a_machine_that_is_off(cluster, &apps, "node-b", "node-a").await?;
            let back = failover::the_taint_is_lifted_when_it_returns(cluster, "node-b");
            tokio::try_join!(back, delete(cluster, apps)).map(drop)
        },
    )
}

/// With two disks on a machine, the plugin has to tell them apart.
async fn write_on_a<C: RealCloud>(cluster: &Cluster<C>) -> Result<[App<'_, C>; 2]> {
    tokio::try_join!(cluster.add_node("node-a"), cluster.add_node("node-b"))?;
    tokio::try_join!(cluster.wait_for_plugin("node-a"), cluster.wait_for_plugin("node-b"))?;
    cluster.kubectl(&["cordon", "node-b"]).await?;
    let (ext4, xfs) = tokio::try_join!(
        App::start(cluster, Format::Ext4, "node-a"),
        App::start(cluster, Format::Xfs, "node-a")
    )?;

    cluster.kubectl(&["uncordon", "node-b"]).await?;
    Ok([ext4, xfs])
}

async fn move_to_b<C: RealCloud>(cluster: &Cluster<C>, apps: &[App<'_, C>]) -> Result<()> {
    drain(cluster, "node-a").await?;
    try_join_all(apps.iter().map(|app| app.check_on("node-b"))).await.map(drop)
}

async fn delete<C: RealCloud, const N: usize>(cluster: &Cluster<C>, apps: [App<'_, C>; N]) -> Result<()> {
    try_join_all(apps.map(App::delete)).await?;
    cluster.wait_until_empty().await
}
