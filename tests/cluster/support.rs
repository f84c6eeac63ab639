//! A rig with a quick cloud, and objects to put in it.

pub(crate) mod operator;

use std::ops::{Deref, DerefMut};
use std::process::Command;

use anyhow::{Context, Result, bail};
use hawser_local_cluster::rig::{Aws, Cloud, Hawser, Rig};
use hawser_local_cluster::{PATIENCE, Process, Programs, events_of, wait_for, wait_for_object};
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim};
use kube::Resource;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::vendors::Quick;

pub(crate) const ZONE_A: &str = "us-east-1a";
pub(crate) const ZONE_B: &str = "us-east-1b";
pub(crate) const ZONE_C: &str = "us-east-1c";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

const QUICK: [&str; 2] = ["--verify-interval=1s", "--read-lag=1s"];

/// A rig with the example StorageClass, `standard`.
pub(crate) struct Cluster<C = Aws>(Rig<C>);

impl<C> Deref for Cluster<C> {
    type Target = Rig<C>;

    fn deref(&self) -> &Rig<C> {
        &self.0
    }
}

impl Cluster {
    /// Each node is a name and a zone.
    pub(crate) async fn with_nodes(nodes: &[(&str, &str)]) -> Result<Self> {
        let cluster = Self::start().await?;
        for (name, zone) in nodes {
            cluster.add_node(name, zone).await?;
        }
        Ok(cluster)
    }
}

impl<C: Quick> Cluster<C> {
    pub(crate) async fn start() -> Result<Self> {
        let programs = Programs::ensure(|step| eprintln!("{step}")).await?;
        let rig = Rig::start(&programs, C::quick().await?).await?;
        rig.cluster.apply(C::STORAGE_CLASS).await?;
        let cluster = Self(rig);
        C::prepare(&cluster).await?;
        Ok(cluster)
    }

    /// The same cluster, with another cloud in it.
    pub(crate) async fn with_cloud<D: Quick>(&self) -> Result<Cluster<D>> {
        self.beside(D::quick().await?).await
    }

    pub(crate) async fn beside<D: Quick>(&self, cloud: D) -> Result<Cluster<D>> {
        self.join(cloud).await.map(Cluster)
    }

    pub(crate) async fn hawser(&self) -> Result<Replica> {
        self.hawser_with(&[]).await
    }

    pub(crate) async fn hawser_with(&self, flags: &[&str]) -> Result<Replica> {
        self.start_hawser(&[&QUICK, flags].concat()).await.map(Replica)
    }

    pub(crate) async fn hawser_as(&self, mut command: Command) -> Result<Replica> {
        command.args(QUICK);
        self.start_hawser_as(command).await.map(Replica)
    }

    pub(crate) async fn apply(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        for object in objects {
            self.cluster.apply(&object.to_string()).await?;
        }
        Ok(())
    }

    /// Runs a pod with a new claim of the same name, and returns its node.
    pub(crate) async fn run_pod(&self, name: &str) -> Result<String> {
        self.apply([claim(name, "standard"), pod(name, name)]).await?;
        self.wait_until_using(name, name).await
    }

    pub(crate) async fn delete_pod_and_claim(&self, name: &str) -> Result<()> {
        self.pods().delete(name, &DeleteParams::default()).await?;
        self.claims().delete(name, &DeleteParams::default()).await?;
        Ok(())
    }

    pub(crate) async fn wait_for_claim(
        &self,
        name: &str,
        state: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Result<PersistentVolumeClaim> {
        wait_for_object(&self.claims(), name, state, |claim| condition(&json!(claim))).await
    }

    /// Waits for an event about `object` with this reason, whose message has all of `words`.
    pub(crate) async fn event(&self, object: &impl Resource, reason: &str, words: &[&str]) -> Result<Event> {
        wait_for(&format!("a {reason} event with {words:?}"), async || {
            let mut others = Vec::new();
            for event in events_of(&self.cluster.client(), object).await? {
                let [its_reason, message] =
                    [&event.reason, &event.message].map(|text| text.as_deref().unwrap_or(""));
                if its_reason == reason && words.iter().all(|word| message.contains(word)) {
                    return Ok(event);
                }
                others.push(format!("{its_reason}: {message}"));
            }
            bail!("{others:#?}")
        })
        .await
    }

    pub(crate) async fn claim_event(&self, claim: &str, reason: &str, words: &[&str]) -> Result<Event> {
        self.event(&self.claims().get(claim).await?, reason, words).await
    }
}

/// A controller whose log becomes part of the test's output, which is shown if the test fails.
pub(crate) struct Replica(Hawser);

impl Deref for Replica {
    type Target = Hawser;

    fn deref(&self) -> &Hawser {
        &self.0
    }
}

impl DerefMut for Replica {
    fn deref_mut(&mut self) -> &mut Hawser {
        &mut self.0
    }
}

impl Replica {
    /// Waits for a metric to satisfy `condition`.
    pub(crate) async fn wait_for_metric(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        condition: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        wait_for(&format!("{name} with {labels:?}"), async || match self.metric(name, labels).await? {
            value if condition(value) => Ok(value),
            value => bail!("{value}"),
        })
        .await
    }

    /// Lets the controller run for long enough to have retried, had it been going to.
    pub(crate) async fn let_rounds_pass(&self, rounds: u32) -> Result<()> {
        let name = "hawser_verify_rounds_total";
        let start = self.wait_for_metric(name, &[], |_| true).await?;
        self.wait_for_metric(name, &[], |now| now >= start + f64::from(rounds)).await.map(drop)
    }

    pub(crate) async fn wait_for_log(&self, text: &str) -> Result<()> {
        let find = async || self.process.log().find(text).map(drop).context("no such line");
        wait_for(&format!("{text:?} in the log"), find).await
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        eprintln!("--- {}\n{}", self.process.log_path().display(), self.process.log());
    }
}

/// Runs a program to its end, and returns its exit code and all that it printed.
pub(crate) async fn run(command: Command) -> Result<(Option<i32>, String)> {
    let dir = tempfile::tempdir()?;
    let mut process = Process::spawn(command, dir.path().join("output"))?;
    Ok((process.wait(PATIENCE).await?.code(), process.log()))
}

/// A class that binds at once, so that its claims need no pod.
pub(crate) fn class(name: &str, parameters: Value) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": Aws::DRIVER,
        "allowVolumeExpansion": true,
        "parameters": parameters,
    })
}

/// 4 GiB, ReadWriteOnce.
pub(crate) fn claim(name: &str, class: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "4Gi"}},
        },
    })
}

pub(crate) fn pod(name: &str, claim: &str) -> Value {
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "containers": [{"name": "app", "image": "app", "volumeMounts": mounts}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        },
    })
}

/// Changes to the objects above.
pub(crate) trait Manifest: Sized {
    /// Sets the field at a dotted path.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;

    /// Of a pod: leaves the scheduler only this node.
    fn on(self, node: &str) -> Self {
        self.with("spec.nodeSelector", json!({"kubernetes.io/hostname": node}))
    }

    /// Of a pod: takes its volume as a raw device.
    fn raw(self) -> Self {
        let devices = json!([{"name": "data", "devicePath": "/dev/data"}]);
        self.with("spec.containers", json!([{"name": "app", "image": "app", "volumeDevices": devices}]))
    }
}

impl Manifest for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self, |parent, key| &mut parent[key]) = value.into();
        self
    }
}
