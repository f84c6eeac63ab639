//! From a dead node turning not ready until its StatefulSet's volume is attached to another.
//!
//! Kubernetes' own controllers evict, replace, schedule and detach. The benchmark only marks the node not ready, so
//! that it knows the moment.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use hawser_local_cluster::rig::{Aws, Cloud, Rig};
use hawser_local_cluster::{ControlPlane, wait_for};
use hawser_mock_cloud::ec2::{Delays, Power};
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::bench::Bench;
use crate::cloud::Simulated;
use crate::contender::{Contender, Site};
use crate::objects::{CLASS, SIZE_GIB};
use crate::report::{Figure, Target, Trial};
use crate::watch::Watch;

const TRIES: usize = 5;
/// Between tries, so that they cover the 20 s cycle of Kubernetes' pod collector.
const STAGGER: Duration = Duration::from_secs(4);
/// The least that Kubernetes takes to notice a dead node. It is longer than a read lag.
const UNNOTICED: Duration = Duration::from_secs(40);
const APP_LABEL: &str = "app";

pub(super) async fn run(bench: &Bench) -> Result<Vec<Trial>> {
    bench.alone::<Aws>(measure).await
}

async fn measure(bench: &Bench, hawser: Contender<'_>) -> Result<Vec<Figure>> {
    let cluster = ControlPlane::start_with_eviction(&bench.programs).await?;
    let rig = Rig::start_on(cluster, Aws::realistic().await?).await?;
    rig.cluster.apply(Aws::STORAGE_CLASS).await?;
    let admin_kubeconfig = &rig.cluster.kubeconfig();
    let (cloud, dir, hawser_kubeconfig) = (&rig.cloud, rig.cluster.dir(), rig.hawser_kubeconfig());
    let site = Site { cloud, dir, hawser_kubeconfig, admin_kubeconfig };
    // No try may wait for another.
    let hawser = hawser.start(&site, &["--failover", &format!("--failover-max-nodes={TRIES}")]).await?;
    hawser.during(both_ways(&rig, bench.sized(TRIES))).await
}

async fn both_ways(rig: &Rig<Aws>, tries: usize) -> Result<Vec<Figure>> {
    let attachments = Watch::attachments(rig.attachments()).await?;
    let apps = try_join_all((0..2 * tries).map(|number| App::strand(rig, format!("app-{number}")))).await?;
    sleep(UNNOTICED).await;

    let times_of = async |apps: &[App]| {
        let attachments = &attachments;
        try_join_all(apps.iter().zip(0..).map(|(app, turn)| async move {
            sleep(STAGGER * turn).await;
            app.fail_over(rig, attachments).await
        }))
        .await
    };
    let (first, second) = apps.split_at(tries);
    let without = times_of(first).await?;
    grant_pods(rig).await?;
    let with = times_of(second).await?;
    Ok(vec![
        Figure::longest("longest time added", &with).target(Target::AtMost(15.0)),
        Figure::longest("without the right to delete pods", &without),
    ])
}

/// A StatefulSet of one pod, with two nodes to itself.
struct App {
    name: String,
    dead: String,
    spare: String,
}

impl App {
    /// Runs it on one node, and then powers that off.
    async fn strand(rig: &Rig<Aws>, name: String) -> Result<Self> {
        let app = Self { dead: format!("{name}-dead"), spare: format!("{name}-spare"), name };
        app.add_node(rig, &app.dead).await?;
        rig.cluster.apply(&stateful_set(&app.name)).await?;
        rig.wait_until_using(&app.pod(), &app.claim()).await?;
        app.add_node(rig, &app.spare).await?;
        rig.kubelets.pause(&app.dead).await?;
        rig.cloud.ec2().set_power(&rig.machine_of(&app.dead).await?, Power::Stopped)?;
        Ok(app)
    }

    /// Returns the time beyond the cloud's own.
    async fn fail_over(&self, rig: &Rig<Aws>, attachments: &Watch) -> Result<Duration> {
        let started = Instant::now();
        mark_not_ready(rig, &self.dead).await?;
        let on_spare = wait_for(&format!("an attachment on {}", self.spare), async || {
            let all = rig.attachments().list(&ListParams::default()).await?;
            Ok(all.iter().find(|one| one.spec.node_name == self.spare).context("none")?.name_any())
        })
        .await?;
        let attached = attachments.reached(&on_spare).await?;

        let node = rig.wait_until_using(&self.pod(), &self.claim()).await?;
        let disk = rig.disk_of(&self.claim()).await?;
        ensure!(
            node == self.spare && disk.attachments.len() == 1,
            "{} is on {node} with {disk:?}",
            self.pod()
        );
        let Delays { detach, attach, .. } = Delays::default();
        (attached - started).checked_sub(detach + attach).context("it took less than the cloud does")
    }

    async fn add_node(&self, rig: &Rig<Aws>, node: &str) -> Result<()> {
        let zone = rig.cloud.zones().into_iter().next().context("the cloud has no zone")?;
        let machine = rig.cloud.add_machine(node, &zone)?.label(APP_LABEL, &self.name);
        rig.kubelets.add_node(&machine).await.map(drop)
    }

    fn pod(&self) -> String {
        format!("{}-0", self.name)
    }

    fn claim(&self) -> String {
        format!("data-{}", self.pod())
    }
}

/// As Kubernetes does when a node's heartbeats have stopped.
async fn mark_not_ready(rig: &Rig<Aws>, node: &str) -> Result<()> {
    let unknown = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
    let status = Patch::Merge(json!({"status": {"conditions": [unknown]}}));
    Ok(rig.nodes().patch_status(node, &PatchParams::default(), &status).await.map(drop)?)
}

/// What the chart adds for `controller.failover.enabled`.
async fn grant_pods(rig: &Rig<Aws>) -> Result<()> {
    const RIGHTS: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: hawser-failover}
rules: [{apiGroups: [""], resources: [pods], verbs: [list, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: hawser-failover}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser-failover}
subjects: [{kind: ServiceAccount, name: hawser, namespace: kube-system}]
"#;
    rig.cluster.apply(RIGHTS).await?;
    rig.wait_for_right(json!({"verb": "delete", "resource": "pods"}), true).await
}

fn stateful_set(name: &str) -> String {
    let labels = json!({APP_LABEL: name});
    let container =
        json!({"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let claim = json!({
        "storageClassName": CLASS,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": format!("{SIZE_GIB}Gi")}},
    });
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"nodeSelector": labels, "containers": [container]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    });
    set.to_string()
}
