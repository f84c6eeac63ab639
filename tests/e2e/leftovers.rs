//! The harness runs as root on people's machines, so it has to clean up after the worst.

use std::fs;

use anyhow::{Result, ensure};
use hawser_local_cluster::pods::{Cluster, RealCloud};
use hawser_local_cluster::wait_for;

use crate::app::App;

/// Killing the test does the same to every node. Kubelet's loop device for a raw volume is what could outlive one.
pub(crate) async fn a_crashed_node_leaves_no_loop_device<C: RealCloud>(
    cluster: &Cluster<C>,
    name: &str,
    raw: &App<'_, C>,
) -> Result<()> {
    let node = cluster.node(name)?;
    let volume = cluster.volume_of(&raw.claim).await?.metadata.name.unwrap_or_default();
    let backing_file =
        node.run(&format!("grep -ls {volume}/dev /sys/block/loop*/loop/backing_file || :")).await?;
    ensure!(backing_file.lines().count() == 1, "kubelet's loop devices for {volume} are {backing_file:?}");
    // It changes when the device is freed, even if someone else takes the device at once.
    let sequence = backing_file.replace("loop/backing_file", "diskseq");
    let in_use = fs::read_to_string(&sequence)?;

    node.crash();
    wait_for("kubelet's loop device to be freed", async || {
        ensure!(fs::read_to_string(&sequence)? != in_use, "{backing_file} is as it was");
        Ok(())
    })
    .await
}
