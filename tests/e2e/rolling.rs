//! A `helm upgrade` that replaces every pod of Hawser's while volumes are being made, grown and deleted.

use std::cell::Cell;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use hawser_local_cluster::pods::{Cluster, RealCloud};
use hawser_local_cluster::{wait_for, wait_for_object, wait_until_gone};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::app::is_ready;

const TENANTS: usize = 3;
const REVISED: &str = "example.com/revised";

/// The caller sees at the end that no disk has leaked.
pub(crate) async fn upgrade_under_load<C: RealCloud>(cluster: &Cluster<C>, node: &str) -> Result<()> {
    let is_rolling = Cell::new(true);
    let roll = async {
        let pods = Api::<Pod>::namespaced(cluster.cluster.client(), "kube-system");
        let revised = json!({"podAnnotations": {REVISED: "yes"}});
        cluster.upgrade_release(&json!({"controller": revised, "node": revised})).await?;
        wait_for("every pod to be replaced", async || {
            let all = pods.list(&ListParams::default()).await?.items;
            let (new, old): (Vec<_>, Vec<_>) =
                all.iter().partition(|pod| pod.annotations().contains_key(REVISED));
            let ready = new.into_iter().filter(|pod| is_ready(pod)).count();
            // A plugin and a controller on each node.
            ensure!(old.is_empty() && ready == 4, "{} are old, and {ready} are new and ready", old.len());
            Ok(())
        })
        .await?;
        is_rolling.set(false);
        Ok(())
    };
    let tenant = async |number| {
        for round in 0.. {
            let is_the_last = !is_rolling.get();
            live(cluster, &format!("load-{number}-{round}"), node).await?;
            if is_the_last {
                break;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(roll, try_join_all((0..TENANTS).map(tenant))).map(drop)
}

async fn live<C: RealCloud>(cluster: &Cluster<C>, name: &str, node: &str) -> Result<()> {
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "annotations": {"volume.kubernetes.io/selected-node": node}},
        "spec": {"storageClassName": "ext4", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    cluster.cluster.apply(&claim.to_string()).await?;
    let volume = cluster.volume_of(name).await?.name_any();
    cluster.request_size(name, 2).await?;
    let has_grown = |volume: &PersistentVolume| json!(volume)["spec"]["capacity"]["storage"] == "2Gi";
    wait_for_object(&cluster.volumes(), &volume, "grown", has_grown).await?;
    let disks =
        Vec::from_iter(cluster.cloud.disks().into_iter().filter(|disk| disk.claim.as_deref() == Some(name)));
    ensure!(matches!(&disks[..], [only] if only.size_gib == 2), "claim {name} has {disks:?}");
    cluster.claims().delete(name, &DeleteParams::default()).await?;
    wait_until_gone(&cluster.volumes(), &volume).await
}
