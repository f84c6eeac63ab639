//! A peer as a Deployment. No pod is made: the benchmark stands in for the deployment controller and the kubelet.

use std::convert::Infallible;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{NAMESPACE, Peer, SIDECARS, SOCKET};
use crate::cloud::Simulated;
use crate::contender::{ClientLimit, Running, Site};
use crate::stage::create;

const POLL: Duration = Duration::from_millis(200);
/// A pod's default.
const GRACE: Duration = Duration::from_secs(30);
const SOCKET_DIR: &str = "/csi";

impl Peer {
    /// Creates its Deployment, and from then on runs one replica whenever that asks for any. Fails if a process
    /// ends by itself.
    pub(crate) async fn deploy<C: Simulated>(
        &self,
        site: &Site<'_, C>,
        client: Client,
    ) -> Result<Infallible> {
        let (api, name) = (Api::<Deployment>::namespaced(client, NAMESPACE), self.vendor.deployment);
        create(&api, self.manifest()).await?;
        let (mut pod, mut observed) = (None::<Running>, None);
        loop {
            let Deployment { metadata, spec, .. } = api.get(name).await?;
            let is_wanted = spec.and_then(|spec| spec.replicas).is_some_and(|replicas| replicas > 0);
            if is_wanted && pod.is_none() {
                pod = Some(self.spawn(site, ClientLimit::Chart).await?);
            }
            if observed != metadata.generation {
                observed = metadata.generation;
                // A pod with no readiness probe is ready once it runs, and one that is terminating is not counted.
                let count = u8::from(is_wanted);
                let status = Patch::Merge(json!({"status": {
                    "observedGeneration": observed,
                    "replicas": count,
                    "updatedReplicas": count,
                    "readyReplicas": count,
                    "availableReplicas": count,
                }}));
                api.patch_status(name, &PatchParams::default(), &status).await?;
            }
            if let Some(unwanted) = pod.take_if(|_| !is_wanted) {
                unwanted.evict(GRACE).await?;
            }
            pod.iter().try_for_each(Running::ensure_running)?;
            sleep(POLL).await;
        }
    }

    /// Its containers have the flags that the processes get, but for the kubeconfig and the socket's folder.
    fn manifest(&self) -> Value {
        let socket = Path::new(SOCKET_DIR).join(SOCKET);
        let container = |name: &str, image: &str, command: Command| {
            json!({
                "name": name,
                "image": format!("registry.invalid/{image}"),
                "args": Vec::from_iter(command.get_args().map(|flag| flag.to_string_lossy())),
                "volumeMounts": [{"name": "socket-dir", "mountPath": SOCKET_DIR}],
            })
        };
        let mut containers = Vec::from_iter(SIDECARS.iter().map(|sidecar| {
            container(sidecar.program, sidecar.program, self.sidecar(sidecar, &socket, ClientLimit::Chart))
        }));
        let vendor = self.vendor;
        let mut driver = container(vendor.container, vendor.image, self.driver(&socket, ClientLimit::Chart));
        if let Some(mounts) = driver["volumeMounts"].as_array_mut() {
            mounts.push(json!({"name": "config", "mountPath": vendor.config_dir}));
        }
        containers.push(driver);
        let labels = json!({"app": vendor.deployment});
        let volumes = json!([
            {"name": "socket-dir", "emptyDir": {}},
            {"name": "config", "hostPath": {"path": vendor.config_dir}},
        ]);
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": vendor.deployment, "namespace": NAMESPACE},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": containers, "volumes": volumes}},
            },
        })
    }
}
