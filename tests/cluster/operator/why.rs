//! `why` on all that can be stuck at once on AWS, and `status` on the same cluster.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use hawser_local_cluster::rig::{Aws, Change, Cloud, ZONE_LABEL};
use hawser_local_cluster::{Machine, PATIENCE, wait_for};
use hawser_mock_cloud::ec2::{Effect, Fault, NewInstance};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::expectation::{Expectation, blocked, waiting};
use super::row;
use crate::support::{Cluster, Manifest, ZONE_A, ZONE_B, claim, class, pod};

#[tokio::test]
async fn why_marks_the_link_and_gives_the_cause_and_the_next_step() -> Result<()> {
    let cluster = Cluster::with_nodes(&[("a1", ZONE_A), ("a2", ZONE_A), ("b1", ZONE_B)]).await?;
    let mut hawser = cluster.hawser().await?;
    cluster.apply([class_in("zone-a", ZONE_A), class_in("zone-b", ZONE_B)]).await?;
    let (provisioning, placement, nodes, disks, endings, ()) = tokio::try_join!(
        provisioning(&cluster),
        placement(&cluster),
        nodes(&cluster),
        disks(&cluster),
        endings(&cluster),
        run_on(&cluster, "sound", "b1"),
    )?;
    cluster.wait_for_verdicts([provisioning, placement, nodes, disks, endings].into_iter().flatten()).await?;
    a_sound_pod_has_every_link(&cluster).await?;
    status_says_what_the_work_waits_for(&cluster).await?;

    hawser.process.terminate(PATIENCE).await?;
    cluster.apply([claim("unserved", "zone-a")]).await?;
    cluster.cloud.detach(&cluster.disk_of("sound").await?.id, &cluster.machine_of("b1").await?)?;
    cluster
        .wait_for_verdicts([
            blocked("pvc/unserved", "claim", &["no controller is running", Aws::DRIVER], "Start Hawser"),
            blocked("pod/sound", "disk", &["is not on node b1"], "Restart the pod"),
        ])
        .await
}

fn class_in(name: &str, zone: &str) -> Value {
    let only = json!([{"matchLabelExpressions": [{"key": ZONE_LABEL, "values": [zone]}]}]);
    class(name, json!({})).with("allowedTopologies", only)
}

async fn run_on(cluster: &Cluster, name: &str, node: &str) -> Result<()> {
    cluster.apply([claim(name, "standard"), pod(name, name).on(node)]).await?;
    cluster.wait_until_using(name, name).await.map(drop)
}

/// Returns the ID of a new claim's disk.
async fn provision(cluster: &Cluster, name: &str, class: &str) -> Result<String> {
    cluster.apply([claim(name, class)]).await?;
    Ok(cluster.disk_of(name).await?.id)
}

fn deny(cluster: &Cluster, change: Change, disk: &str) -> Result<()> {
    cluster.cloud.ec2().inject(Fault::on(Aws::action(change), Effect::Deny).when("VolumeId", disk))?;
    Ok(())
}

async fn provisioning(cluster: &Cluster) -> Result<Vec<Expectation>> {
    const KEY: &str = "arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab";
    cluster.cloud.ec2().set_key_denied(KEY, true);
    cluster.cloud.ec2().set_storage_quota("io2", Some(1))?;
    for (name, parameters) in [
        ("locked", json!({"encrypted": "true", "kmsKeyId": KEY})),
        ("fast", json!({"type": "io2", "iops": "1000"})),
        ("typo", json!({"type": "gp9"})),
    ] {
        cluster.apply([class(name, parameters), claim(name, name)]).await?;
    }
    cluster.apply([claim("classless", "gold"), claim("unused", "standard")]).await?;
    cluster.apply([pod("claimless", "absent"), pod("fast", "fast")]).await?;
    Ok(vec![
        blocked("pvc/locked", "claim", &["denied", KEY], "Check that the KMS key"),
        blocked("pod/fast", "claim", &["over the account's quota", "io2"], "Delete unused volumes, or raise"),
        blocked("pvc/typo", "claim", &["StorageClass \"typo\"", "gp9", "gp3"], "Correct the class"),
        blocked("pvc/classless", "claim", &["StorageClass \"gold\" does not exist"], "Create it"),
        waiting("pvc/unused", "claim", &["only once a pod is scheduled"], "Start a pod"),
        blocked("pod/claimless", "claim", &["default/absent does not exist"], "Create it"),
    ])
}

async fn placement(cluster: &Cluster) -> Result<Vec<Expectation>> {
    try_join_all(["far", "pinned"].map(|name| provision(cluster, name, "zone-b"))).await?;
    cluster.apply([pod("far", "far").on("a1"), pod("pinned", "pinned").with("spec.nodeName", "a1")]).await?;
    cluster.apply([claim("web", "standard"), pod("web-old", "web").on("a1")]).await?;
    cluster.wait_until_using("web-old", "web").await?;
    cluster.apply([pod("web-new", "web").on("a2")]).await?;
    let held = ["detached from node a1", "pod default/web-old uses it"];
    Ok(vec![
        blocked(
            "pod/far",
            "volume",
            &["is in us-east-1b, where no node can take the pod"],
            "Give the pod a node",
        ),
        blocked(
            "pod/pinned",
            "volume",
            &["is in us-east-1b, but node a1 is in us-east-1a"],
            "Give the pod a node",
        ),
        blocked("pod/web-new", "attachment", &held, "Stop that pod"),
        blocked("pvc/web", "attachment", &held, "Stop that pod"),
    ])
}

async fn nodes(cluster: &Cluster) -> Result<Vec<Expectation>> {
    // The scheduler knows that one is full. The other is full of disks that Kubernetes knows nothing of.
    let mut counted = cluster.cloud.add_machine("counted", ZONE_A)?;
    counted.plugins[0].allocatable = Some(1);
    let small = cluster.cloud.add_instance("small", ZONE_A, "d3.8xlarge")?;
    for device in ["/dev/sdf", "/dev/sdg"] {
        cluster.cloud.ec2().add_foreign_disk(&small.plugins[0].node_id, device)?;
    }
    let bare = Machine { plugins: Vec::new(), ..cluster.cloud.add_machine("bare", ZONE_A)? };
    for machine in [counted, small, bare, cluster.cloud.add_machine("a3", ZONE_A)?] {
        cluster.kubelets.add_node(&machine).await?;
    }
    tokio::try_join!(
        run_on(cluster, "fits", "counted"),
        run_on(cluster, "stranded", "a3"),
        run_on(cluster, "leaving", "a3"),
        provision(cluster, "early", "zone-a"),
    )?;
    cluster.apply([claim("extra", "standard"), pod("extra", "extra").on("counted")]).await?;
    cluster.apply([claim("crowded", "standard"), pod("crowded", "crowded").on("small")]).await?;
    cluster.apply([pod("early", "early").with("spec.nodeName", "bare")]).await?;

    cluster.kubelets.pause("a3").await?;
    let silent = Patch::Merge(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    cluster.nodes().patch_status("a3", &PatchParams::default(), &silent).await?;
    cluster.delete_pod_and_claim("leaving").await?;
    cluster.apply([pod("successor", "stranded").on("a2")]).await?;
    Ok(vec![
        blocked("pod/extra", "node", &["full of volumes"], "Add a node"),
        blocked("pod/crowded", "node", &["node small (d3.8xlarge) is full"], "The pod needs another node"),
        blocked("pod/early", "node", &["node bare has not registered the driver"], "Check that the node"),
        blocked("pvc/leaving", "node", &["node a3 is not ready"], "Bring it back"),
        blocked("node/a3", "node", &["node a3 is not ready"], "Bring it back"),
        blocked("pod/successor", "attachment", &["detached from node a3", "not ready"], "Bring it back"),
    ])
}

async fn disks(cluster: &Cluster) -> Result<Vec<Expectation>> {
    let ec2 = cluster.cloud.ec2();
    let new = |name| provision(cluster, name, "zone-a");
    let (borrowed, lost, denied) = tokio::try_join!(new("borrowed"), new("lost"), new("denied"))?;
    let outsider = ec2.add_instance(NewInstance::new(ZONE_A, "m5.large"))?;
    ec2.attach_volume(&borrowed, &outsider, "/dev/sdf")?;
    ec2.delete_volume(&lost)?;
    deny(cluster, Change::Attach, &denied)?;
    cluster.apply(["borrowed", "lost", "denied"].map(|name| pod(name, name).on("a1"))).await?;
    Ok(vec![
        blocked(
            "pod/borrowed",
            "disk",
            &[&outsider, "outside this cluster"],
            "Hawser leaves it alone: detach it",
        ),
        blocked("pod/lost", "disk", &[&lost, "does not exist in the cloud"], "Restore it from a backup"),
        blocked("pod/denied", "attachment", &["denied", "AttachVolume"], "Allow ec2:AttachVolume"),
    ])
}

async fn endings(cluster: &Cluster) -> Result<Vec<Expectation>> {
    let now = DeleteParams::default();
    cluster.apply([class_in("keep", ZONE_A).with("reclaimPolicy", "Retain")]).await?;
    let (_, undeletable, ..) = tokio::try_join!(
        provision(cluster, "kept", "keep"),
        provision(cluster, "undeletable", "zone-a"),
        run_on(cluster, "in-use", "a2"),
        run_on(cluster, "clinging", "a2"),
    )?;
    let volume = async |claim| anyhow::Ok(format!("pv/{}", cluster.volume_of(claim).await?.name_any()));
    let (kept, leaving) = (volume("kept").await?, volume("undeletable").await?);
    deny(cluster, Change::Delete, &undeletable)?;
    deny(cluster, Change::Detach, &cluster.disk_of("clinging").await?.id)?;
    for claim in ["kept", "undeletable", "in-use"] {
        cluster.claims().delete(claim, &now).await?;
    }
    let (clinging, attachments) = (
        cluster.volume_of("clinging").await?.name_any(),
        cluster.attachments().list(&ListParams::default()).await?,
    );
    let attachment =
        attachments.iter().find(|it| it.spec.source.persistent_volume_name.as_ref() == Some(&clinging));
    let attachment = format!("volumeattachment/{}", attachment.context("no attachment")?.name_any());
    cluster.pods().delete("clinging", &now).await?;
    Ok(vec![
        blocked(
            "pvc/in-use",
            "claim",
            &["pod default/in-use still names it"],
            "Delete the pod, and the claim and its disk go",
        ),
        blocked(&kept, "volume", &["its claim is gone, and the volume is kept"], "Remove its claimRef"),
        blocked(&leaving, "volume", &["denied", "DeleteVolume"], "Allow ec2:DeleteVolume"),
        blocked("pvc/clinging", "attachment", &["denied", "DetachVolume"], "Allow ec2:DetachVolume"),
        blocked(&attachment, "attachment", &["denied", "DetachVolume"], "Allow ec2:DetachVolume"),
        blocked("node/a2", "attachment", &["denied", "DetachVolume"], "Allow ec2:DetachVolume"),
    ])
}

async fn a_sound_pod_has_every_link(cluster: &Cluster) -> Result<()> {
    let table = cluster.operator(&["why", "pod", "sound"])?.run().await?.exited(0)?;
    eprintln!("$ hawser why pod sound\n{}", table.stdout);
    assert!(table.stdout.ends_with("\nNothing is in the way.\n"), "{table}");
    let disk = cluster.disk_of("sound").await?.id;
    assert_eq!(row(&table.stdout, &["disk"]), ["ok", "disk", "4Gi, us-east-1b, on b1", &disk]);

    let report = cluster.operator(&["why", "node/b1", "-o", "json"])?.run().await?.exited(0)?.json()?;
    let links = report["chains"][0]["links"].as_array().context("no links")?;
    let parts = Vec::from_iter(links.iter().map(|link| &link["part"]));
    assert_eq!(parts, ["pod", "claim", "volume", "attachment", "node", "disk"]);
    assert!(links.iter().all(|link| link["health"] == "ok"), "{report}");
    assert_eq!([&report["chains"][0]["verdict"], &report["unread"]], [&Value::Null, &json!([])]);
    Ok(())
}

async fn status_says_what_the_work_waits_for(cluster: &Cluster) -> Result<()> {
    let expected = [
        ("provision", "pvc/default/typo", "gp9"),
        ("provision", "pvc/default/fast", "over the account's quota"),
        ("attach", "pvc/default/denied", "AttachVolume"),
        ("attach", "pvc/default/early", "has not registered"),
        ("detach", "pvc/default/clinging", "DetachVolume"),
    ];
    wait_for("status to give each cause", async || {
        let report = cluster.operator(&["status", "-o", "json"])?.run().await?.exited(0)?.json()?;
        let pending = report["drivers"][0]["pending"].as_array().context("no pending work")?;
        expected.iter().try_for_each(|(operation, object, cause)| {
            let work = pending.iter().find(|it| it["operation"] == *operation && it["object"] == *object);
            let said = work.and_then(|work| work["waitingFor"].as_str()?.find(cause));
            said.map(drop).with_context(|| format!("no {cause:?} for {object} in {report:#}"))
        })
    })
    .await?;

    let table = cluster.operator(&["status", "--all"])?.run().await?.exited(0)?.stdout;
    eprintln!("$ hawser status --all\n{table}");
    assert_eq!(row(&table, &["counted"]), ["counted", "1/1", "registered"]);
    assert!(row(&table, &["bare", "missing"])[1].starts_with("1/"), "{table}");
    assert_eq!(row(&table, &[ZONE_B]), [ZONE_B, "1", "2", "0", "0", "0", "12Gi"]);
    assert!(row(&table, &["attach", "pvc/default/denied"])[3].ends_with("..."), "{table}");
    let short = cluster.operator(&["status"])?.run().await?.exited(0)?.stdout;
    assert!(short.contains(" more: see --all\n") && !table.contains("--all"), "{short}");
    Ok(())
}
