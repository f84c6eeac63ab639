//! Volumes of the built-in plugins, under Kubernetes' own migration. One `hawser` serves AWS, Azure and GCE at once.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Aws, Azure, Cloud, Disk, Gce};
use hawser_local_cluster::{wait_for, wait_until_gone};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use crate::support::{Cluster, Manifest, claim, class, pod};
use crate::vendors::Vendor;

const BETA_ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

#[tokio::test]
async fn c42_in_tree_volumes_of_every_cloud_are_served_by_one_process() -> Result<()> {
    let aws = Cluster::<Aws>::start().await?;
    let (azure, gce) = (aws.with_cloud::<Azure>().await?, aws.with_cloud::<Gce>().await?);
    let dir = aws.cluster.dir();
    let mut command = aws.hawser_command()?;
    command.args(["--provider", "aws,azure,gce"]);
    command.envs(azure.cloud.environment(dir)?).envs(gce.cloud.environment(dir)?);
    // Azure's configuration is only in the Secret.
    command.env("AZURE_CREDENTIAL_FILE", dir.join("absent"));
    azure.apply([cloud_provider_secret(&azure.cloud)]).await?;
    aws.enable_snapshots().await?;
    tokio::try_join!(azure.enable_snapshots(), gce.enable_snapshots())?;
    let _hawser = aws.hawser_as(command).await?;

    tokio::try_join!(every_kind(&aws), every_kind(&azure), every_kind(&gce)).map(drop)
}

fn cloud_provider_secret(azure: &Azure) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "kube-system", "name": "azure-cloud-provider"},
        "stringData": {"cloud-config": azure.azure_json().to_string()},
    })
}

/// The cloud has one node, which is named after it.
async fn every_kind<C: Vendor>(cluster: &Cluster<C>) -> Result<()> {
    let zone = cluster.cloud.zones().pop().context("no zone")?;
    // A cluster this old has kept its beta labels.
    let machine = cluster.cloud.add_machine(C::PROVIDER, &zone)?.label(BETA_ZONE_LABEL, &zone);
    cluster.kubelets.add_node(&machine).await?;
    tokio::try_join!(new_volume(cluster, &zone), old_volume(cluster, &zone), inline_volume(cluster, &zone))
        .map(drop)
        .context(C::PROVIDER)
}

/// A claim of an in-tree class gets a volume in in-tree form.
async fn new_volume<C: Vendor>(cluster: &Cluster<C>, zone: &str) -> Result<()> {
    let name = &format!("{}-new", C::PROVIDER);
    let zones = json!([{"matchLabelExpressions": [{"key": BETA_ZONE_LABEL, "values": [zone]}]}]);
    let class = class(name, C::in_tree_parameters())
        .with("provisioner", C::IN_TREE_PLUGIN)
        .with("volumeBindingMode", "WaitForFirstConsumer")
        .with("allowedTopologies", zones);
    cluster.apply([class, claim(name, name), pod(name, name).on(C::PROVIDER)]).await?;

    let (volume, disk) = (cluster.volume_of(name).await?, cluster.disk_of(name).await?);
    assert_eq!(volume.annotations()[PROVISIONED_BY], C::IN_TREE_PLUGIN);
    assert_eq!(json!(volume.labels()), C::translated_labels(&disk));
    let spec = json!(volume.spec);
    assert_eq!(spec.get("csi"), None);
    assert_eq!(spec[C::IN_TREE_FIELD], C::translated_source(&disk));
    let terms = &spec["nodeAffinity"]["required"]["nodeSelectorTerms"];
    let in_zone = json!({"key": C::TRANSLATED_ZONE_KEY, "operator": "In", "values": [zone]});
    assert!(terms[0]["matchExpressions"].as_array().is_some_and(|all| all.contains(&in_zone)), "{terms}");
    use_grow_and_delete(cluster, name).await
}

/// A volume that the in-tree plugin itself made, years ago.
async fn old_volume<C: Vendor>(cluster: &Cluster<C>, zone: &str) -> Result<()> {
    let name = &format!("{}-old", C::PROVIDER);
    let id = cluster.cloud.add_disk(name, zone, 4)?;
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {
            "name": name,
            "labels": {BETA_ZONE_LABEL: zone},
            "annotations": {PROVISIONED_BY: C::IN_TREE_PLUGIN},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "4Gi"},
            C::IN_TREE_FIELD: C::in_tree_source(&id, zone),
            "nodeAffinity": {"required": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": BETA_ZONE_LABEL, "operator": "In", "values": [zone]}]},
            ]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": name,
        },
    });
    let class = class(name, C::in_tree_parameters()).with("provisioner", C::IN_TREE_PLUGIN);
    cluster
        .apply([class, volume, claim(name, name).with("spec.volumeName", &**name), pod(name, name)])
        .await?;
    assert_eq!(cluster.disk_of(name).await?.id, id);
    snapshot_and_delete(cluster, name).await?;
    use_grow_and_delete(cluster, name).await
}

/// The snapshot-controller refuses such a volume, so Hawser has to make the content.
async fn snapshot_and_delete<C: Vendor>(cluster: &Cluster<C>, name: &str) -> Result<()> {
    cluster.request_snapshot(name, name).await?;
    assert_eq!([cluster.wait_for_snapshot(name).await?], *cluster.cloud.snapshots());
    cluster.snapshots().delete(name, &DeleteParams::default()).await?;
    wait_for("the snapshot to be gone", async || {
        ensure!(cluster.snapshots().get_opt(name).await?.is_none(), "its object is still there");
        Ok(())
    })
    .await?;
    assert_eq!(cluster.cloud.snapshots(), []);
    Ok(())
}

/// Of a pod and a claim with this name.
async fn use_grow_and_delete<C: Vendor>(cluster: &Cluster<C>, name: &str) -> Result<()> {
    assert_eq!(cluster.wait_until_using(name, name).await?, C::PROVIDER);
    let (volume, disk) = (cluster.volume_of(name).await?, cluster.disk_of(name).await?);
    cluster.claim_event(name, "VolumeVerified", &[disk.name()]).await?;

    cluster.request_size(name, 8).await?;
    cluster.wait_for_size(name, 8).await?;
    let grown = json!(volume.spec).with("capacity.storage", "8Gi");
    assert_eq!(json!(cluster.volume_of(name).await?.spec), grown);

    cluster.delete_pod_and_claim(name).await?;
    wait_until_gone(&cluster.volumes(), &volume.name_any()).await?;
    assert_eq!(find(cluster, &disk.id), None);
    Ok(())
}

/// A pod that names its disk itself has no claim and no PersistentVolume.
async fn inline_volume<C: Vendor>(cluster: &Cluster<C>, zone: &str) -> Result<()> {
    let name = &format!("{}-inline", C::PROVIDER);
    let id = cluster.cloud.add_disk(name, zone, 4)?;
    let volumes = json!([{"name": "data", C::IN_TREE_FIELD: C::in_tree_source(&id, zone)}]);
    cluster.apply([pod(name, name).with("spec.volumes", volumes).on(C::PROVIDER)]).await?;
    cluster.wait_until_running(name).await?;

    let disk = find(cluster, &id).context("no disk")?;
    let holders = Vec::from_iter(disk.attachments.iter().map(|held| held.machine.clone()));
    assert_eq!(holders, [cluster.machine_of(C::PROVIDER).await?]);
    let mut attachments = cluster.attachments().list(&ListParams::default()).await?.into_iter();
    let attachment = attachments
        .find(|found| found.spec.attacher == C::DRIVER && found.spec.source.inline_volume_spec.is_some())
        .context("no inline VolumeAttachment")?;
    assert_eq!(attachment.finalizers(), [C::ATTACHER_FINALIZER]);

    cluster.pods().delete(name, &DeleteParams::default()).await?;
    wait_until_gone(&cluster.attachments(), &attachment.name_any()).await?;
    assert_eq!(find(cluster, &id).context("the disk was deleted")?.attachments, []);
    Ok(())
}

fn find(cluster: &Cluster<impl Vendor>, id: &str) -> Option<Disk> {
    cluster.cloud.disks().into_iter().find(|disk| disk.id == id)
}
