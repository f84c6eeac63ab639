//! A cluster as the sidecars leave it, through plan, apply, use and rollback.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Aws, Change, Cloud, ZONE_LABEL};
use hawser_local_cluster::{Tool, clean_command, wait_for, wait_until_gone};
use hawser_mock_cloud::ec2::NewVolume;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::vendor::VendorModel;
use super::{APPLY, NOTHING_TO_DO, ROLLBACK, expect, manifests, wait_for_leading};
use crate::support::{Cluster, Manifest, SELECTED_NODE, ZONE_A, ZONE_B, claim, class, pod, run};
use crate::vendors::Vendor;

const PROVISIONER_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const DEVICE: &str = "/dev/xvdaa";

#[tokio::test]
async fn attached_volumes_go_through_plan_apply_use_and_rollback() -> Result<()> {
    let cluster = Cluster::with_nodes(&[("a", ZONE_A), ("a2", ZONE_A), ("b", ZONE_B)]).await?;
    let vendor = VendorModel::start(&cluster.cluster, Aws::DRIVER, manifests::ebs()).await?;
    tokio::try_join!(
        run_as_of_old(&cluster, "db", "b", ZONE_B),
        run_as_of_old(&cluster, "web", "a", ZONE_A)
    )?;
    cluster
        .apply([
            class("urgent", json!({})),
            claim("half-made", "urgent").with("metadata.annotations", json!({SELECTED_NODE: "a"})),
        ])
        .await?;
    let is_the_drivers = |claim: &Value| claim["metadata"].to_string().contains("storage-provisioner");
    cluster.wait_for_claim("half-made", "left to the driver", is_the_drivers).await?;
    let (_, half_made) = vendors_disk(&cluster, "half-made", ZONE_B).await?;
    let (spec, untouched) = (vendor.deployment().await?.spec, identities(&cluster).await?);

    cluster
        .hawser_says(&["upgrade", "plan"], 0, &["deployment/kube-system/ebs-csi-controller", "No blockers"])
        .await?;
    the_chart_takes_the_values(&cluster).await?;
    cluster.hawser_says(APPLY, 1, &["Hawser is not running"]).await?;

    let hawser = cluster.hawser_to_upgrade_to().await?;
    let before = cluster.objects().await?;
    cluster.hawser_says(&["upgrade", "apply", "--dry-run"], 0, &["1. Record the way back", "canary"]).await?;
    expect(cluster.operator(&["upgrade", "apply"])?.stdin("n\n"), 1, &["nothing was changed"]).await?;
    assert_eq!(cluster.objects().await?, before);
    assert_eq!(requests(&cluster), [0; 4]);

    expect(cluster.operator(&["upgrade", "apply"])?.stdin("y\n"), 0, &["Done for ebs.csi.aws.com"]).await?;
    assert_eq!(
        (json!(vendor.deployment().await?.spec)["replicas"].take(), vendor.leases_held().await?),
        (json!(0), 0)
    );
    assert_eq!(cluster.disk_of("half-made").await?.id, half_made);
    assert!(!requests(&cluster).contains(&0), "the canary is made, attached, detached and deleted");
    assert_eq!(cluster.cloud.disks().len(), 3);
    cluster.assert_nowhere(&["canary"]).await?;
    cluster.hawser_says(APPLY, 0, &[NOTHING_TO_DO]).await?;

    use_it(&cluster).await?;
    cluster.hawser_says(&["upgrade", "rollback", "--dry-run"], 0, &["1. Restore"]).await?;
    assert_eq!(json!(vendor.deployment().await?.spec)["replicas"], 0);
    cluster.hawser_says(ROLLBACK, 0, &["begin no new disk\n", "Done for ebs.csi.aws.com"]).await?;
    vendor.wait_until_leading().await?;
    wait_for_leading(&hawser, false).await?;
    assert_eq!(vendor.deployment().await?.spec, spec);
    only_the_sidecars_marks_are_left(&cluster).await?;
    cluster.hawser_says(ROLLBACK, 0, &[NOTHING_TO_DO]).await?;

    let again = cluster.hawser_says(&[APPLY, &["-o", "json"]].concat(), 0, &["Withdraw"]).await?.json()?;
    assert_eq!(again["outcomes"][0]["ending"], "done");
    cluster.run_pod("last").await?;
    assert_eq!(identities(&cluster).await?, untouched);
    let (db, ec2) = (cluster.disk_of("db").await?, cluster.cloud.ec2());
    assert_eq!(cluster.wait_until_using("db", "db").await?, "b");
    assert!(ec2.calls_to("DetachVolume").iter().all(|call| call.params["VolumeId"] != db.id));
    Ok(())
}

fn requests(cluster: &Cluster) -> [usize; 4] {
    [Change::Create, Change::Attach, Change::Detach, Change::Delete].map(|it| cluster.cloud.requests(it))
}

/// The UIDs of both old volumes, and of the pod that runs throughout with its attachment.
async fn identities(cluster: &Cluster) -> Result<[Option<String>; 4]> {
    let (db, web) = (cluster.volume_of("db").await?, cluster.volume_of("web").await?);
    let attachment = attachment_of(cluster, &db.name_any()).await?;
    let attachment = cluster.attachments().get(&attachment).await?;
    Ok([db.uid(), web.uid(), attachment.uid(), cluster.pods().get("db").await?.uid()])
}

async fn attachment_of(cluster: &Cluster, volume: &str) -> Result<String> {
    wait_for("an attachment", async || {
        let all = cluster.attachments().list(&ListParams::default()).await?;
        let found = all.iter().find(|it| it.spec.source.persistent_volume_name.as_deref() == Some(volume));
        found.map(ResourceExt::name_any).context("none")
    })
    .await
}

/// Makes the disk of a claim as the vendor's driver does. Returns its name and its ID.
async fn vendors_disk(cluster: &Cluster, claim: &str, zone: &str) -> Result<(String, String)> {
    let name = format!("pvc-{}", cluster.claims().get(claim).await?.uid().context("no UID")?);
    let tags = [
        ("CSIVolumeName", &*name),
        ("ebs.csi.aws.com/cluster", "true"),
        ("kubernetes.io/created-for/pv/name", &name),
        ("kubernetes.io/created-for/pvc/name", claim),
        ("kubernetes.io/created-for/pvc/namespace", "default"),
    ];
    let tags = tags.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let id = cluster.cloud.ec2().create_volume(NewVolume { tags, ..NewVolume::new(zone, 4) })?;
    Ok((name, id))
}

/// Runs a pod on a new claim of the same name, doing by hand what the provisioner and the attacher do.
async fn run_as_of_old(cluster: &Cluster, name: &str, node: &str, zone: &str) -> Result<()> {
    cluster.apply([claim(name, "standard"), pod(name, name).on(node)]).await?;
    let is_placed = |claim: &Value| claim["metadata"]["annotations"][SELECTED_NODE] == node;
    let uid = cluster.wait_for_claim(name, "placed", is_placed).await?.uid();
    let (volume, disk) = vendors_disk(cluster, name, zone).await?;
    let identity =
        json!({"storage.kubernetes.io/csiProvisionerIdentity": "1700000000000-8081-ebs.csi.aws.com"});
    let in_zone = json!({"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]});
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {
            "name": volume,
            "finalizers": [PROVISIONER_FINALIZER, Aws::ATTACHER_FINALIZER],
            "annotations": {
                "pv.kubernetes.io/provisioned-by": Aws::DRIVER,
                "volume.kubernetes.io/provisioner-deletion-secret-name": "",
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
            },
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "4Gi"},
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "default", "name": name, "uid": uid},
            "csi": {"driver": Aws::DRIVER, "fsType": "ext4", "volumeHandle": disk, "volumeAttributes": identity},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": "standard",
        },
    });
    cluster.apply([manifest]).await?;

    let (attachment, machine) = (attachment_of(cluster, &volume).await?, cluster.machine_of(node).await?);
    cluster.cloud.ec2().attach_volume(&disk, &machine, DEVICE)?;
    let annotations = json!({"csi.alpha.kubernetes.io/node-id": machine});
    let marks = json!({"metadata": {"finalizers": [Aws::ATTACHER_FINALIZER], "annotations": annotations}});
    let status = json!({"status": {"attached": true, "attachmentMetadata": {"devicePath": DEVICE}}});
    cluster.attachments().patch(&attachment, &PatchParams::default(), &Patch::Merge(marks)).await?;
    cluster.attachments().patch_status(&attachment, &PatchParams::default(), &Patch::Merge(status)).await?;
    cluster.wait_until_using(name, name).await.map(drop)
}

async fn the_chart_takes_the_values(cluster: &Cluster) -> Result<()> {
    let (dir, values) =
        (cluster.cluster.dir(), cluster.hawser_says(&["upgrade", "plan", "--values"], 0, &[]).await?);
    std::fs::write(dir.join("values.yaml"), values.stdout)?;
    let mut helm = clean_command(Tool::Helm.ensure(|step| eprintln!("{step}")).await?);
    helm.current_dir(dir).env("HOME", dir).env("KUBECONFIG", dir.join("absent"));
    helm.args(["template", "hawser", concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart")]);
    helm.args(["--namespace=kube-system", "--values=values.yaml", "--set=image.repository=example/hawser"]);
    let (code, rendered) = run(helm).await?;
    assert_eq!(code, Some(0), "{rendered}");
    for carried in ["team=storage", "=prod", "us-east-1", "ebs-csi-controller-sa"] {
        assert!(rendered.contains(carried), "no {carried} in {rendered}");
    }
    Ok(())
}

/// Makes a volume, moves and grows the vendor's, and deletes the one that was adopted.
async fn use_it(cluster: &Cluster) -> Result<()> {
    cluster.run_pod("new").await?;
    cluster.pods().delete("web", &DeleteParams::default()).await?;
    cluster.apply([pod("web-2", "web").on("a2")]).await?;
    assert_eq!(cluster.wait_until_using("web-2", "web").await?, "a2");
    cluster.request_size("db", 8).await?;
    cluster.wait_for_size("db", 8).await?;

    let (volume, disk) = (cluster.volume_of("half-made").await?, cluster.disk_of("half-made").await?);
    cluster.claims().delete("half-made", &DeleteParams::default()).await?;
    wait_until_gone(&cluster.volumes(), &volume.name_any()).await?;
    wait_for("its disk to go", async || {
        ensure!(cluster.cloud.ec2().volume(&disk.id).is_none());
        Ok(())
    })
    .await?;
    assert!(json!(cluster.objects().await?).to_string().contains("hawser.dev/size"));
    Ok(())
}

async fn only_the_sidecars_marks_are_left(cluster: &Cluster) -> Result<()> {
    cluster.assert_nowhere(&["hawser.dev/size", "hawser.dev/upgrade", "hawser.dev/provisioning"]).await?;
    for claim in ["db", "web", "new"] {
        let volume = cluster.volume_of(claim).await?;
        let mut finalizers = volume.finalizers().to_vec();
        finalizers.sort();
        assert_eq!(
            finalizers,
            [Aws::ATTACHER_FINALIZER, PROVISIONER_FINALIZER, "kubernetes.io/pv-protection"]
        );
        let attachment =
            cluster.attachments().get(&attachment_of(cluster, &volume.name_any()).await?).await?;
        assert_eq!(attachment.finalizers(), [Aws::ATTACHER_FINALIZER]);
        let device = &cluster.disk_of(claim).await?.attachments[0].device;
        assert_eq!(
            json!(attachment.status),
            json!({"attached": true, "attachmentMetadata": {"devicePath": device}})
        );
    }
    Ok(())
}
