//! A model of a vendor's controller, and of the deployment controller that the rig lacks.
//!
//! While its Deployment has the sidecars and some replicas, it takes their leases as client-go does. It serves no volume.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use hawser_local_cluster::{ControlPlane, wait_for};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, from_value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

const LEASE_SECONDS: u64 = 4;
const RETRY_PERIOD: Duration = Duration::from_millis(300);
const LEASE_PREFIXES: [&str; 4] =
    ["", "external-attacher-leader-", "external-resizer-", "external-snapshotter-leader-"];

pub(super) struct VendorModel {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    deployments: Api<Deployment>,
    leases: Api<Lease>,
    name: String,
    identity: String,
    lease_names: [String; 4],
    is_rollout_held: AtomicBool,
    is_hung: AtomicBool,
}

/// The version of each lease, and when it was first seen.
type Observed = BTreeMap<String, (Option<String>, Instant)>;

impl VendorModel {
    /// Returns once it leads.
    pub(super) async fn start(cluster: &ControlPlane, driver: &str, manifest: Value) -> Result<Self> {
        cluster.apply(&manifest.to_string()).await?;
        let (client, deployment): (Client, Deployment) = (cluster.client(), from_value(manifest)?);
        let (namespace, name) = (deployment.namespace().unwrap_or_default(), deployment.name_any());
        let state = Arc::new(State {
            deployments: Api::namespaced(client.clone(), &namespace),
            leases: Api::namespaced(client, &namespace),
            identity: format!("{name}-7d9c6b5f4-x2x8q"),
            name,
            lease_names: LEASE_PREFIXES.map(|prefix| format!("{prefix}{}", driver.replace('.', "-"))),
            is_rollout_held: AtomicBool::new(false),
            is_hung: AtomicBool::new(false),
        });
        let model = Self { _task: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&state).run())), state };
        model.wait_until_leading().await?;
        Ok(model)
    }

    pub(super) async fn deployment(&self) -> Result<Deployment> {
        Ok(self.state.deployments.get(&self.state.name).await?)
    }

    pub(super) async fn patch(&self, patch: Value) -> Result<()> {
        let State { deployments, name, .. } = &*self.state;
        Ok(deployments.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
    }

    /// While it is held, the pods stay as they are whatever the Deployment says.
    pub(super) fn hold_rollout(&self, is_held: bool) {
        self.state.is_rollout_held.store(is_held, Ordering::Relaxed);
    }

    /// Its pods are ready, but touch no lease.
    pub(super) fn hang(&self, is_hung: bool) {
        self.state.is_hung.store(is_hung, Ordering::Relaxed);
    }

    /// How many of the four leases name it.
    pub(super) async fn leases_held(&self) -> Result<usize> {
        let leases = self.state.leases.list(&ListParams::default()).await?;
        Ok(leases.iter().filter(|lease| json!(lease.spec)["holderIdentity"] == self.state.identity).count())
    }

    pub(super) async fn wait_until_leading(&self) -> Result<()> {
        wait_for("the vendor's controller to lead", async || {
            let held = self.leases_held().await?;
            ensure!(held == LEASE_PREFIXES.len(), "it has {held} leases");
            Ok(())
        })
        .await
    }
}

impl State {
    async fn run(self: Arc<Self>) {
        let (mut has_sidecars, mut observed) = (false, Observed::new());
        loop {
            // What fails here has lost a race, and is tried again.
            if !self.is_rollout_held.load(Ordering::Relaxed) {
                has_sidecars = self.roll_out().await.unwrap_or(has_sidecars);
            }
            if has_sidecars && !self.is_hung.load(Ordering::Relaxed) {
                for name in &self.lease_names {
                    _ = self.take_or_renew(name, &mut observed).await;
                }
            } else {
                observed.clear();
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Whether sidecars run now.
    async fn roll_out(&self) -> Result<bool> {
        let deployment = json!(self.deployments.get(&self.name).await?);
        let (replicas, generation) = (&deployment["spec"]["replicas"], &deployment["metadata"]["generation"]);
        if deployment["status"]["observedGeneration"] != *generation {
            let counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
            let mut status = Value::from_iter(counts.map(|count| (count, replicas.clone())));
            status["observedGeneration"] = generation.clone();
            let patch = Patch::Merge(json!({"status": status}));
            self.deployments.patch_status(&self.name, &PatchParams::default(), &patch).await?;
        }
        Ok(*replicas != 0 && container_names(&deployment).contains(&"csi-provisioner"))
    }

    async fn take_or_renew(&self, name: &str, observed: &mut Observed) -> Result<()> {
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": format!("{:.6}", Timestamp::now()),
        });
        let Some(mut lease) = self.leases.get_opt(name).await? else {
            let lease = from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
            return Ok(self.leases.create(&PostParams::default(), &lease).await.map(drop)?);
        };
        let now = (lease.resource_version(), Instant::now());
        let seen = observed.entry(name.into()).or_insert_with(|| now.clone());
        if seen.0 != now.0 {
            *seen = now;
        }
        let held = lease.spec.replace(from_value(spec)?).unwrap_or_default();
        let duration = Duration::from_secs(held.lease_duration_seconds.unwrap_or_default().try_into()?);
        let is_free = held.holder_identity.is_none_or(|holder| holder.is_empty() || holder == self.identity);
        if is_free || seen.1.elapsed() > duration {
            self.leases.replace(name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

pub(super) fn container_names(deployment: &Value) -> Vec<&str> {
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array();
    containers.into_iter().flatten().filter_map(|container| container["name"].as_str()).collect()
}
