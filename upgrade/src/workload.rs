//! Deployments and StatefulSets.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::PodSpec,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::Reply,
    record::{self, Record},
};

const PAGE_SIZE: u32 = 250;
/// Its own controller writes its status all through a rollout.
const CONFLICTS: usize = 10;
const FIELD_MANAGER: &str = "hawser-upgrade";

/// It is kept as JSON, so that a container which is put back has the fields of any later Kubernetes too.
#[derive(Clone, Debug)]
pub struct Workload {
    resource: ApiResource,
    pub(crate) object: DynamicObject,
}

/// Those that may be a storage controller.
#[derive(Debug, Default)]
pub struct Workloads(pub(crate) Vec<Workload>);

impl Workloads {
    /// In one namespace, or in all.
    pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Self> {
        let mut found = Vec::new();
        for resource in [ApiResource::erase::<Deployment>(&()), ApiResource::erase::<StatefulSet>(&())] {
            let api: Api<DynamicObject> = match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            let mut params = ListParams::default().limit(PAGE_SIZE);
            loop {
                let page = api
                    .list(&params)
                    .await
                    .plain()
                    .with_context(|| format!("cannot list {}", resource.plural))?;
                let workloads =
                    page.items.into_iter().map(|object| Workload { resource: resource.clone(), object });
                found.extend(workloads.filter(Workload::may_serve_storage));
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(Self(found))
    }

    /// Those that the chart made.
    pub(crate) fn of_hawser(&self) -> impl Iterator<Item = &Workload> {
        self.0.iter().filter(|workload| workload.is_hawsers())
    }
}

impl Workload {
    /// From a Deployment's manifest.
    pub fn from_manifest(deployment: Value) -> Result<Self> {
        Ok(Self {
            resource: ApiResource::erase::<Deployment>(&()),
            object: serde_json::from_value(deployment)?,
        })
    }

    pub(crate) fn namespace(&self) -> String {
        self.object.namespace().unwrap_or_default()
    }

    pub(crate) fn replicas(&self) -> u64 {
        self.object.data["spec"]["replicas"].as_u64().unwrap_or(1)
    }

    pub(crate) fn containers(&self) -> &[Value] {
        self.pod_json()["containers"].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn pod(&self) -> PodSpec {
        self.pod_with(self.containers())
    }

    pub(crate) fn pod_with(&self, containers: &[Value]) -> PodSpec {
        let mut pod = PodSpec::deserialize(self.pod_json()).unwrap_or_default();
        pod.containers = containers.iter().filter_map(|one| Deserialize::deserialize(one).ok()).collect();
        pod
    }

    pub(crate) fn record(&self) -> Result<Option<Record>> {
        let text = self.object.annotations().get(record::KEY);
        text.map(|text| Record::parse(text)).transpose().with_context(|| format!("{self}"))
    }

    /// How many pods of the present template are ready, and how many of an earlier one are left. `None` until its
    /// controller has seen the last change.
    pub(crate) fn rollout(&self) -> Option<(u64, u64)> {
        let status = &self.object.data["status"];
        let count = |field: &str| status[field].as_u64().unwrap_or_default();
        let outdated = count("replicas").saturating_sub(count("updatedReplicas").min(self.replicas()));
        let is_current = status["observedGeneration"].as_i64() >= self.object.metadata.generation;
        is_current.then(|| (count("readyReplicas").saturating_sub(outdated), outdated))
    }

    pub(crate) async fn again(&self, client: &Client) -> Result<Self> {
        let object = self.api(client).get(&self.object.name_any()).await;
        Ok(Self {
            object: object.plain().with_context(|| format!("cannot read {self}"))?,
            resource: self.resource.clone(),
        })
    }

    /// Applies the merge patch that `change` makes of the latest version, to just that version.
    pub(crate) async fn amend(&self, client: &Client, change: impl Fn(&Self) -> Result<Value>) -> Result<()> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let mut conflicts = 0;
        loop {
            let latest = self.again(client).await?;
            let mut patch = change(&latest)?;
            patch["metadata"]["resourceVersion"] = json!(latest.object.resource_version());
            match self.api(client).patch(&self.object.name_any(), &params, &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.code == 409 && conflicts < CONFLICTS => {
                    conflicts += 1
                }
                outcome => return outcome.map(drop).plain().with_context(|| format!("cannot change {self}")),
            }
        }
    }

    pub(crate) fn is_a_stateful_set(&self) -> bool {
        self.resource.kind == "StatefulSet"
    }

    fn is_hawsers(&self) -> bool {
        let has = |key: &str, value: &str| self.object.labels().get(key).is_some_and(|it| it == value);
        has("app.kubernetes.io/name", "hawser") && has("app.kubernetes.io/component", "controller")
    }

    fn may_serve_storage(&self) -> bool {
        self.is_hawsers()
            || self.object.annotations().contains_key(record::KEY)
            || crate::controller::has_a_sidecar(&self.pod())
    }

    fn pod_json(&self) -> &Value {
        &self.object.data["spec"]["template"]["spec"]
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), &self.namespace(), &self.resource)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.resource.kind.to_lowercase(), self.namespace(), self.object.name_any())
    }
}
