//! A controller that shares its pod with vSphere's syncer, and commands that are killed half way.

use anyhow::{Result, ensure};
use hawser_local_cluster::rig::vsphere::Vsphere;
use hawser_local_cluster::rig::{Change, Cloud};
use hawser_mock_cloud::faults::Effect;
use serde_json::json;

use super::vendor::{VendorModel, container_names};
use super::{APPLY, NOTHING_TO_DO, ROLLBACK, manifests, wait_for_leading};
use crate::support::Cluster;

#[tokio::test]
async fn the_syncer_stays_and_killed_commands_end_well_when_run_again() -> Result<()> {
    let cluster = Cluster::<Vsphere>::start().await?;
    cluster.add_node("a", &cluster.cloud.zones()[0]).await?;
    let vendor = VendorModel::start(&cluster.cluster, Vsphere::DRIVER, manifests::vsphere()).await?;
    let hawser = cluster.hawser_to_upgrade_to().await?;
    let before = vendor.deployment().await?;
    let has_only_the_syncer = async || {
        let now = json!(vendor.deployment().await?);
        ensure!(container_names(&now) == ["vsphere-syncer"] && now["spec"]["replicas"] == 2, "{now}");
        Ok(())
    };
    cluster.hawser_says(&["upgrade", "plan"], 0, &["Keeps       vsphere-syncer"]).await?;

    // Killed while the old pods still run, and again while the canary is being attached.
    vendor.hold_rollout(true);
    cluster.interrupt(APPLY, has_only_the_syncer).await?;
    vendor.hold_rollout(false);
    let attach = cluster.cloud.inject(Change::Attach, Effect::Hold, Some(1))?;
    let is_attaching = async || {
        ensure!(attach.count() > 0);
        Ok(())
    };
    cluster.interrupt(APPLY, is_attaching).await?;
    attach.remove();
    let skipping = ["upgrade", "apply", "--dry-run", "--skip-canary"];
    cluster.hawser_says(&skipping, 0, &["Delete the canary volume of an earlier run"]).await?;
    cluster.hawser_says(APPLY, 0, &["leaving vsphere-syncer"]).await?;
    has_only_the_syncer().await?;
    cluster.wait_until_empty().await?;
    cluster.assert_nowhere(&["canary"]).await?;
    cluster.run_pod("app").await?;

    // Pods that do not start leave Hawser acting.
    vendor.hold_rollout(true);
    cluster.hawser_says(&[ROLLBACK, &["--timeout=1s"]].concat(), 1, &["has no ready pod"]).await?;
    assert_eq!(cluster.stand_down_order().await?, json!(null));
    vendor.hang(true);
    vendor.hold_rollout(false);

    // So do pods that never take the leases.
    cluster
        .hawser_says(&[ROLLBACK, &["--timeout=8s"]].concat(), 1, &["Hawser has been told to act again"])
        .await?;
    wait_for_leading(&hawser, true).await?;

    let is_ordered = async || {
        ensure!(cluster.stand_down_order().await?.is_string());
        Ok(())
    };
    cluster.interrupt(ROLLBACK, is_ordered).await?;
    vendor.hang(false);
    cluster.hawser_says(ROLLBACK, 0, &[]).await?;
    vendor.wait_until_leading().await?;
    let after = vendor.deployment().await?;
    assert_eq!((after.spec, after.metadata.annotations), (before.spec, before.metadata.annotations));
    cluster.hawser_says(ROLLBACK, 0, &[NOTHING_TO_DO]).await?;
    cluster.wait_until_using("app", "app").await?;
    assert_eq!(cluster.cloud.disks().len(), 1);
    Ok(())
}
