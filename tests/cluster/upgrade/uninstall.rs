//! Leaving Ceph RBD, where even the attacher's finalizer is Hawser's own.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::rbd::Rbd;
use hawser_local_cluster::rig::{Change, Cloud};
use hawser_local_cluster::{PATIENCE, wait_for};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{APPLY, NOTHING_TO_DO, wait_for_leading};
use crate::support::{Cluster, Manifest, SELECTED_NODE, claim};
use crate::vendors::Quick;

const UNINSTALL: &[&str] = &["uninstall", "--yes"];
const PROVISIONING: &str = "hawser.dev/provisioning.v1.rbd.csi.ceph.com";
const ATTACHER: &str = "external-attacher/rbd-csi-ceph-com";
const ANOTHER_DRIVERS: &str = "external-attacher/rbd-csi-ceph-com-2";

#[tokio::test]
async fn only_settled_finalizers_go_and_hawser_stays_idle() -> Result<()> {
    let cluster = Cluster::<Rbd>::start().await?;
    cluster.add_node("a", &cluster.cloud.zones()[0]).await?;
    a_missing_secret_blocks(&cluster).await?;
    let mut hawser = cluster.hawser_to_upgrade_to().await?;
    cluster.run_pod("app").await?;
    let volume = cluster.volume_of("app").await?;
    let (name, mut kept) = (volume.name_any(), volume.finalizers().to_vec());
    assert!(kept.contains(&ATTACHER.into()), "{kept:?}");
    kept.push(ANOTHER_DRIVERS.into());
    let patch = Patch::Merge(json!({"metadata": {"finalizers": kept}}));
    cluster.volumes().patch(&name, &PatchParams::default(), &patch).await?;
    kept.retain(|finalizer| finalizer != ATTACHER);

    cluster.hawser_says(UNINSTALL, 0, &["This starts no other controller", "2 removed"]).await?;
    assert_eq!(cluster.volumes().get(&name).await?.finalizers(), kept);
    let attachment = cluster.attachments().list(&ListParams::default()).await?.items.pop().context("none")?;
    assert!(attachment.finalizers().is_empty() && json!(attachment.status)["attached"] == true);
    cluster.hawser_says(UNINSTALL, 0, &[NOTHING_TO_DO]).await?;

    let creates = cluster.cloud.requests(Change::Create);
    let placed = |name| claim(name, "standard").with("metadata.annotations", json!({SELECTED_NODE: "a"}));
    cluster.apply([placed("later")]).await?;
    hawser.process.terminate(PATIENCE).await?;
    let mut hawser = cluster.hawser_to_upgrade_to().await?;
    hawser.wait_for_log("told to stand down").await?;
    wait_for_leading(&hawser, false).await?;

    // As a crash leaves them: one claim has its volume, and the other may have half a disk.
    let guarded = json!([PROVISIONING]);
    let settled = claim("app", "standard").with("metadata.finalizers", guarded.clone());
    cluster.apply([settled, placed("half-made").with("metadata.finalizers", guarded)]).await?;
    hawser.process.terminate(PATIENCE).await?;
    cluster
        .hawser_says(UNINSTALL, 4, &["1 removed", "Delete Hawser's lease", "half-made: its disk may be"])
        .await?;
    for (claim, is_guarded) in [("app", false), ("half-made", true), ("later", false)] {
        assert_eq!(
            cluster.claims().get(claim).await?.finalizers().contains(&PROVISIONING.into()),
            is_guarded
        );
    }
    assert_eq!((cluster.own_lease().await?, cluster.cloud.requests(Change::Create)), (json!(null), creates));

    // A Hawser that is installed anew has no order, and guards the volume again.
    let _hawser = cluster.hawser_to_upgrade_to().await?;
    cluster.disk_of("half-made").await?;
    wait_for("the attachment's finalizer", async || {
        ensure!(cluster.attachments().get(&attachment.name_any()).await?.finalizers() == [ATTACHER]);
        Ok(())
    })
    .await
}

async fn a_missing_secret_blocks(cluster: &Cluster<Rbd>) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(cluster.cluster.client(), "kube-system");
    secrets.delete("csi-rbd-secret", &DeleteParams::default()).await?;
    cluster.hawser_says(APPLY, 3, &["its Secret kube-system/csi-rbd-secret does not exist"]).await?;
    Rbd::prepare(cluster).await
}
