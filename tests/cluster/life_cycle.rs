//! A volume from its claim to its deletion, as a user sees it.

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Reach, last_segment};
use hawser_local_cluster::{clean_command, events_of, wait_for, wait_for_object};
use hawser_provider::PUBLISHED_SIZE;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::support::{Cluster, Manifest, claim, class, pod, run};
use crate::vendors::{Quick, Vendor, on_every_cloud};

const IDENTITY: &str = "storage.kubernetes.io/csiProvisionerIdentity";

on_every_cloud!(every_outcome_is_an_event_that_kubectl_describe_shows);
on_every_cloud!(volumes_and_attachments_have_the_form_that_the_sidecars_give_them);

async fn every_outcome_is_an_event_that_kubectl_describe_shows<C: Vendor>() -> Result<()> {
    live(&Cluster::<C>::start().await?, async || Ok(())).await
}

/// The life of claim `data` of 4 GiB. `inspect` runs while pod `app` uses it on `node-b`.
pub(crate) async fn live<C: Quick>(
    cluster: &Cluster<C>,
    inspect: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let zones = cluster.cloud.zones();
    cluster.add_node("node-a", &zones[0]).await?;
    cluster.add_node("node-b", &zones[1]).await?;
    let _hawser = cluster.hawser().await?;

    cluster.apply([claim("data", "standard"), pod("app", "data").on("node-b")]).await?;
    assert_eq!(cluster.wait_until_using("app", "data").await?, "node-b");
    let (disk, volume) = (cluster.disk_of("data").await?, cluster.volume_of("data").await?);
    let machine = cluster.machine_of("node-b").await?;
    inspect().await?;

    // A handle can hold more than the ID that events give.
    let name = if C::REACH == Reach::Attached { disk.name() } else { "" };
    let mut expected = vec![
        ("Normal", "Provisioning", if C::HAS_ZONES { &*zones[1] } else { "" }),
        ("Normal", "ProvisioningSucceeded", name),
        ("Normal", "Resizing", "8Gi"),
    ];
    if C::REACH == Reach::Mounted {
        expected.push(("Normal", "VolumeResizeSuccessful", "8Gi"));
    } else {
        expected.extend([
            ("Normal", "VolumeAttached", last_segment(&machine)),
            ("Normal", "FileSystemResizeRequired", "8Gi"),
            ("Normal", "VolumeDetached", last_segment(&machine)),
        ]);
    }
    if C::REACH == Reach::Attached {
        cluster.claim_event("data", "VolumeVerified", &[name]).await?;
        cluster.cloud.detach(&disk.id, &machine)?;
        cluster.claim_event("data", "VolumeReattached", &[name, "restart the pod"]).await?;
        assert_eq!(cluster.disk_of("data").await?, disk);
        expected.extend([
            ("Normal", "VolumeVerified", name),
            ("Warning", "VolumeNotAttached", name),
            ("Warning", "VolumeReattached", name),
        ]);
    }

    cluster.request_size("data", 8).await?;
    cluster.wait_for_size("data", 8).await?;
    wait_for_object(&cluster.volumes(), &volume.name_any(), "rid of its old size", |volume| {
        !volume.annotations().contains_key("volume.alpha.kubernetes.io/pre-resize-capacity")
    })
    .await?;

    cluster.pods().delete("app", &DeleteParams::default()).await?;
    match C::REACH {
        Reach::Mounted => cluster.claim_event("data", "VolumeResizeSuccessful", &[]).await?,
        _ => cluster.claim_event("data", "VolumeDetached", &[name, last_segment(&machine)]).await?,
    };
    assert_eq!(cluster.disk_of("data").await?.attachments, []);

    let mut kubectl = clean_command(cluster.cluster.kubectl());
    kubectl.env("HOME", cluster.cluster.dir()).env("KUBECONFIG", cluster.cluster.kubeconfig());
    kubectl.args(["describe", "pvc", "data"]);
    let (code, description) = run(kubectl).await?;
    assert_eq!(code, Some(0), "{description}");
    for (kind, reason, detail) in expected {
        let is_it = |line: &str| {
            line.split_whitespace().take(2).eq([kind, reason])
                && line.contains(" hawser ")
                && line.contains(detail)
        };
        assert!(description.lines().any(is_it), "no {reason} with {detail} in:\n{description}");
    }

    let claim = cluster.claims().get("data").await?;
    cluster.claims().delete("data", &DeleteParams::default()).await?;
    cluster.event(&volume, "VolumeDeleted", &[name]).await?;
    cluster.wait_until_empty().await?;

    let client = cluster.cluster.client();
    let events = [events_of(&client, &claim).await?, events_of(&client, &volume).await?].concat();
    for event in events {
        assert!(!event.reason.unwrap_or_default().contains("Failed"), "{:?}", event.message);
    }
    Ok(())
}

async fn volumes_and_attachments_have_the_form_that_the_sidecars_give_them<C: Vendor>() -> Result<()> {
    let cluster = Cluster::<C>::start().await?;
    let zone = &cluster.cloud.zones()[0];
    cluster.add_node("a", zone).await?;
    let _hawser = cluster.hawser().await?;
    let mut parameters = C::parameters();
    parameters["csi.storage.k8s.io/fstype"] = json!("xfs");
    let class =
        class("xfs", parameters).with("provisioner", C::DRIVER).with("mountOptions", json!(["noatime"]));
    let uneven = claim("data", "xfs").with("spec.resources.requests.storage", "1500Mi");
    cluster.apply([class, uneven, pod("app", "data")]).await?;
    cluster.wait_until_using("app", "data").await?;

    let claim = cluster.claims().get("data").await?;
    let (volume, disk) = (cluster.volume_of("data").await?, cluster.disk_of("data").await?);
    assert_eq!(volume.name_any(), format!("pvc-{}", claim.uid().context("no UID")?));
    assert_eq!(
        json!(volume.annotations()),
        json!({
            "pv.kubernetes.io/provisioned-by": C::DRIVER,
            "volume.kubernetes.io/provisioner-deletion-secret-name": "",
            "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
        })
    );
    let mut finalizers = volume.finalizers().to_vec();
    finalizers.sort();
    assert_eq!(
        finalizers,
        [
            C::ATTACHER_FINALIZER,
            "external-provisioner.volume.kubernetes.io/finalizer",
            "kubernetes.io/pv-protection",
        ]
    );

    let spec = json!(volume.spec);
    let identity = &spec["csi"]["volumeAttributes"][IDENTITY];
    let parts: Vec<_> = identity.as_str().context("no identity")?.splitn(3, '-').collect();
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    assert!(
        matches!(parts[..], [time, n, driver] if driver == C::DRIVER && is_number(time) && is_number(n)),
        "{identity}"
    );
    let mut attributes = C::attributes(&volume.name_any());
    attributes[IDENTITY] = identity.clone();
    assert_eq!(
        spec,
        json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "2Gi"},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": "default",
                "name": "data",
                "uid": claim.uid(),
            },
            "csi": {
                "driver": C::DRIVER,
                "fsType": "xfs",
                "volumeHandle": cluster.cloud.handle(&volume.name_any(), &disk),
                "volumeAttributes": attributes,
            },
            "mountOptions": ["noatime"],
            "nodeAffinity": {"required": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": C::ZONE_KEY, "operator": "In", "values": [zone]}]},
            ]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": "xfs",
            "volumeMode": "Filesystem",
        })
    );

    let attachment = cluster.attachments().list(&ListParams::default()).await?.items.pop().context("none")?;
    assert_eq!(attachment.finalizers(), [C::ATTACHER_FINALIZER]);
    assert_eq!(attachment.annotations()["csi.alpha.kubernetes.io/node-id"], cluster.machine_of("a").await?);
    let status = json!(attachment.status);
    assert_eq!([&status["attached"], &status["attachError"]], [&json!(true), &json!(null)]);
    let mut published = C::attachment_metadata(&disk);
    published[PUBLISHED_SIZE] = json!((u64::from(disk.size_gib) << 30).to_string());
    assert_eq!(status["attachmentMetadata"], published);

    let system = Api::<Namespace>::all(cluster.cluster.client()).get("kube-system").await?;
    cluster.cloud.assert_marks(&disk, &volume.name_any(), &system.uid().context("no UID")?)?;

    wait_for("the claim to bear no mark of Hawser's", async || {
        let claim = cluster.claims().get("data").await?;
        let mut marks = claim.annotations().keys().chain(claim.finalizers());
        ensure!(!marks.any(|mark| mark.starts_with("hawser.dev/")), "{:?}", claim.metadata);
        Ok(())
    })
    .await
}
