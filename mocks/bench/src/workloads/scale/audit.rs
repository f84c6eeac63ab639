//! `hawser audit` over a large cluster, in which a few disks are orphaned and a few are gone.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Aws, last_segment};
use hawser_mock_cloud::ec2::NewVolume;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::cluster;
use super::estate::{Estate, SIZE_GIB, uid, zone_of};
use super::vendor::Vendor;
use crate::bench::Bench;
use crate::cloud::Simulated;
use crate::contender::Contender;
use crate::operator;
use crate::report::{Figure, Target, Trial, Unit};

/// Of each kind.
const PLANTED: usize = 5;
const EXIT_WITH_FAULTS: i32 = 3;

/// Each finding's kind, and the name of its object.
type Findings = BTreeSet<(String, String)>;

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Trial>> {
    bench.alone::<Aws>(measure).await
}

async fn measure(bench: &Bench, _: Contender<'_>) -> Result<Vec<Figure>> {
    let cloud = Aws::realistic().await?;
    let estate = Estate::new(&cloud, bench.sized(500), Estate::VOLUMES_A_NODE)?;
    let stage = cluster::real(&bench.programs, cloud, &estate).await?;
    let cluster_id = Api::<Namespace>::all(stage.client()).get("kube-system").await?.uid();
    let planted = plant(&stage.cloud, &estate, &cluster_id.context("kube-system has no UID")?)?;
    bench.progress("    loaded");

    let ran = operator::run(bench, &stage.site(), "audit -o json", EXIT_WITH_FAULTS).await?;
    let (report, calls) = (ran.json()?, stage.cloud.calls());
    let (checked, unread) = (&report["checked"][0]["volumes"], &report["unread"]);
    ensure!(*checked == estate.volumes.len(), "it checked {checked} of {} volumes", estate.volumes.len());
    ensure!(unread.as_array().is_some_and(Vec::is_empty), "it could not read {unread}");
    let found = findings(&report).context("the findings are malformed")?;
    ensure!(found.len() == planted.len() && planted.iter().all(|it| found.contains(it)), {
        format!("it found {found:?}, but these were planted: {planted:?}")
    });
    let change = calls.iter().find(|call| !call.action.starts_with("Describe"));
    ensure!(change.is_none(), "it did more than read: {change:?}");
    Ok(vec![
        Figure::seconds("total", ran.took).target(Target::Under(15.0)),
        Figure::count("cloud calls", calls.len()),
        Figure::mebibytes("peak RSS", ran.usage.peak_rss),
        Figure::new("CPU", ran.usage.cpu_seconds, Unit::Seconds),
        Figure::count("volumes", estate.volumes.len()),
        Figure::count("planted faults, all found", found.len()),
    ])
}

/// Returns what an audit must find. That leaves out the disks that it plants for another cluster.
fn plant(cloud: &Aws, estate: &Estate, cluster_id: &str) -> Result<Findings> {
    let mut planted = Findings::new();
    for volume in estate.volumes.iter().step_by(estate.volumes.len().div_ceil(PLANTED)) {
        let host = estate.host_of(volume);
        cloud.pull(&volume.handle, host)?;
        cloud.ec2().delete_volume(&volume.handle)?;
        planted.insert(("missing-disk".into(), volume.names.volume.clone()));

        let left_by = |cluster: &str| {
            let name = format!("pvc-{}", uid(&format!("{cluster}/{}", volume.handle)));
            let tags = [("CSIVolumeName".into(), name), ("hawser.dev/cluster-id".into(), cluster.into())];
            let disk = NewVolume { tags: tags.into(), ..NewVolume::new(zone_of(host), SIZE_GIB) };
            cloud.ec2().create_volume(disk)
        };
        planted.insert(("orphaned-disk".into(), left_by(cluster_id)?));
        left_by(&uid("another cluster"))?;
    }
    Ok(planted)
}

fn findings(report: &Value) -> Option<Vec<(String, String)>> {
    let finding =
        |it: &Value| Some((it["kind"].as_str()?.into(), last_segment(it["object"].as_str()?).into()));
    report["findings"].as_array()?.iter().map(finding).collect()
}
