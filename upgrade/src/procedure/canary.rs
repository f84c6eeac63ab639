//! One small volume that is made, attached, detached and deleted, to see that Hawser can.
//!
//! It has a class of its own, so that it can bind to nobody's volume and is deleted whatever the policy of the class
//! that it copies. No pod is run. Its objects share one name, by which a later run finds them.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hawser_controller::inspect::{Inspector, Progress, Right};
use hawser_provider::{Outline, Size};
use k8s_openapi::api::{
    core::v1::{Event, Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{StorageClass, VolumeAttachment},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};
use tokio::time::Instant;

use super::wait::until;
use crate::api::Reply;

const LABEL: &str = "hawser.dev/canary";
const NAMESPACE_LABEL: &str = "hawser.dev/canary-namespace";
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Until it is given up, the cluster's own volumes wait too.
const MOST_FAILURES: i32 = 4;
const MOST_NODES_TRIED: usize = 50;

#[derive(Clone, Debug)]
pub struct CanaryOptions {
    /// The class to copy. Otherwise the driver's default one, or its first.
    pub class: Option<String>,
    /// Otherwise that of Hawser's lease.
    pub namespace: Option<String>,
    pub size: Size,
}

pub(super) struct Canary {
    driver: &'static str,
    model: StorageClass,
    namespace: String,
    size: Size,
    /// `None` where nothing is attached.
    node: Option<String>,
}

impl fmt::Display for Canary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attach =
            self.node.as_ref().map(|node| format!(", attach it to node {node},")).unwrap_or_default();
        write!(
            f,
            "Make a canary volume of {} like class {}{attach} and delete it",
            self.size,
            self.model.name_any()
        )
    }
}

impl Canary {
    pub(super) async fn choose(
        inspector: &Inspector,
        outline: &Outline,
        namespace: &str,
        options: &CanaryOptions,
    ) -> Result<Self> {
        let (client, driver) = (inspector.client(), outline.driver.name);
        let classes = Api::<StorageClass>::all(client.clone()).list(&ListParams::default()).await.plain()?;
        let is_fit = |class: &StorageClass| {
            let in_tree = outline.in_tree.is_some_and(|plugin| plugin.plugin() == class.provisioner);
            (class.provisioner == driver || in_tree)
                && !class.labels().contains_key(LABEL)
                && options.class.as_ref().is_none_or(|wanted| *wanted == class.name_any())
        };
        // A Secret that is named after the claim will not exist for this one.
        let rank = |class: &StorageClass| {
            let is_templated = class
                .parameters
                .iter()
                .flatten()
                .any(|(key, value)| key.contains("secret") && value.contains("${"));
            (
                is_templated,
                class.annotations().get(DEFAULT_CLASS).is_none_or(|it| it != "true"),
                class.provisioner != driver,
            )
        };
        let model =
            classes.into_iter().filter(is_fit).min_by_key(rank).with_context(|| match &options.class {
                Some(name) => format!("{driver} has no StorageClass {name}"),
                None => format!(
                    "{driver} has no StorageClass for a canary volume. Make one, or pass --skip-canary"
                ),
            })?;
        let node = if outline.attaches || outline.has_gate {
            Some(choose_node(inspector, driver, &model).await?)
        } else {
            None
        };
        let namespace = options.namespace.clone().unwrap_or_else(|| namespace.into());
        Ok(Self { driver, model, namespace, size: options.size, node })
    }

    pub(super) fn rights(&self) -> Vec<Right> {
        let right = |group, resource, verbs| Right { group, resource, verbs, ..Right::default() };
        let here = |right| Right { namespace: Some(self.namespace.clone()), ..right };
        vec![
            here(right("", "persistentvolumeclaims", &["get", "create", "delete"])),
            here(right("", "events", &["list"])),
            right("", "persistentvolumes", &["get"]),
            right("storage.k8s.io", "storageclasses", &["create", "delete"]),
            right("storage.k8s.io", "volumeattachments", &["get", "create", "delete"]),
        ]
    }

    pub(super) async fn run(&self, client: &Client, progress: &Progress, limit: Duration) -> Result<String> {
        remove(client, self.driver, progress, limit).await.context("an earlier canary is still there")?;
        let (began, name) = (Instant::now(), name(self.driver));
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &self.namespace);
        let attachments = Api::<VolumeAttachment>::all(client.clone());
        Api::all(client.clone())
            .create(&PostParams::default(), &self.class()?)
            .await
            .plain()
            .context("cannot create its class")?;
        let claim = claims
            .create(&PostParams::default(), &self.claim()?)
            .await
            .plain()
            .context("cannot create its claim")?;

        let bound = async || {
            let now = claims.get(&name).await.plain()?;
            let is_bound = now.status.and_then(|status| status.phase).as_deref() == Some("Bound");
            Ok(now.spec.and_then(|spec| spec.volume_name).filter(|_| is_bound))
        };
        let volume =
            unless_it_keeps_failing(client, &claim, "the canary has no volume", progress, limit, bound)
                .await?;
        if let Some(node) = &self.node {
            let spec = json!({"attacher": self.driver, "nodeName": node, "source": {"persistentVolumeName": volume}});
            let attachment = from_value(json!({"metadata": self.metadata(), "spec": spec}))?;
            attachments
                .create(&PostParams::default(), &attachment)
                .await
                .plain()
                .context("cannot create its attachment")?;
            let attached =
                async || Ok(attachments.get(&name).await.plain()?.status.filter(|status| status.attached));
            unless_it_keeps_failing(client, &claim, "the canary is not attached", progress, limit, attached)
                .await?;
        }
        remove(client, self.driver, progress, limit).await?;
        Ok(format!("{volume} took {} s", began.elapsed().as_secs()))
    }

    fn metadata(&self) -> Value {
        json!({"name": name(self.driver), "labels": {LABEL: self.driver, NAMESPACE_LABEL: self.namespace}})
    }

    fn class(&self) -> Result<StorageClass> {
        let mut metadata = self.metadata();
        metadata["annotations"] = json!({"hawser.dev/hold-for": "0"});
        let binding = if self.node.is_some() { "WaitForFirstConsumer" } else { "Immediate" };
        Ok(StorageClass {
            metadata: from_value(metadata)?,
            reclaim_policy: Some("Delete".into()),
            volume_binding_mode: Some(binding.into()),
            ..self.model.clone()
        })
    }

    fn claim(&self) -> Result<PersistentVolumeClaim> {
        let mut metadata = self.metadata();
        metadata["annotations"] = Value::from_iter(self.node.as_deref().map(|node| (SELECTED_NODE, node)));
        let spec = json!({
            "storageClassName": name(self.driver),
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": self.size.to_string()}},
        });
        Ok(from_value(json!({"metadata": metadata, "spec": spec}))?)
    }
}

async fn choose_node(inspector: &Inspector, driver: &str, class: &StorageClass) -> Result<String> {
    let nodes = Api::<Node>::all(inspector.client().clone());
    for name in inspector.nodes_with_room(driver).into_iter().take(MOST_NODES_TRIED) {
        if nodes.get_opt(&name).await.plain()?.is_some_and(|node| suits(&node, class)) {
            return Ok(name);
        }
    }
    bail!(
        "no ready node has room for a canary volume of class {}. Pass another --canary-class, or --skip-canary",
        class.name_any()
    )
}

fn suits(node: &Node, class: &StorageClass) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let terms = class.allowed_topologies.as_deref().unwrap_or_default();
    let is_allowed = terms.iter().any(|term| {
        let mut wanted = term.match_label_expressions.iter().flatten();
        wanted.all(|wanted| node.labels().get(&wanted.key).is_none_or(|value| wanted.values.contains(value)))
    });
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true))
        && (terms.is_empty() || is_allowed)
}

async fn unless_it_keeps_failing<T>(
    client: &Client,
    claim: &PersistentVolumeClaim,
    so_far: &str,
    progress: &Progress,
    limit: Duration,
    probe: impl AsyncFn() -> Result<Option<T>>,
) -> Result<T> {
    let events = Api::<Event>::namespaced(client.clone(), &claim.namespace().unwrap_or_default());
    let warnings = ListParams::default()
        .fields(&format!("involvedObject.uid={},type=Warning", claim.uid().unwrap_or_default()));
    let ended = async || {
        if let Some(found) = probe().await? {
            return Ok(Ok(found));
        }
        let mut failures = events.list(&warnings).await.plain()?.items;
        failures.retain(|event| event.reason.as_deref().is_some_and(|reason| reason.ends_with("Failed")));
        let count: i32 = failures.iter().map(|event| event.count.unwrap_or(1)).sum();
        let last = failures.into_iter().max_by_key(|event| event.last_timestamp.as_ref().map(|time| time.0));
        let error = match last.and_then(|event| event.message) {
            Some(message) => anyhow!("{so_far}: {message}"),
            None => anyhow!("{so_far}"),
        };
        if count >= MOST_FAILURES { Ok(Err(error)) } else { Err(error) }
    };
    until(limit, progress, ended).await?
}

fn name(driver: &str) -> String {
    format!("hawser-canary-{}", driver.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
}

/// Those that have both the canary's name and its label.
async fn objects<K>(client: &Client, driver: &str) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + fmt::Debug + DeserializeOwned,
{
    let params = ListParams::default()
        .labels(&format!("{LABEL}={driver}"))
        .fields(&format!("metadata.name={}", name(driver)));
    Ok(Api::all(client.clone()).list(&params).await.plain()?.items)
}

/// A tenant can give a claim that name and label too. Only the class, which no tenant makes, says where ours is.
async fn claims(
    client: &Client,
    driver: &str,
) -> Result<Vec<(Api<PersistentVolumeClaim>, PersistentVolumeClaim)>> {
    let Some(class) = objects::<StorageClass>(client, driver).await?.pop() else { return Ok(Vec::new()) };
    let mut claims = objects::<PersistentVolumeClaim>(client, driver).await?;
    claims.retain(|claim| {
        claim.namespace().as_ref() == class.labels().get(NAMESPACE_LABEL)
            && claim.spec.as_ref().is_some_and(|spec| spec.storage_class_name == Some(name(driver)))
    });
    let with_api = |claim: PersistentVolumeClaim| {
        (Api::namespaced(client.clone(), &claim.namespace().unwrap_or_default()), claim)
    };
    Ok(claims.into_iter().map(with_api).collect())
}

async fn delete<K: Resource + Clone + fmt::Debug + DeserializeOwned>(api: &Api<K>, object: &K) -> Result<()> {
    match api.delete(&object.name_any(), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => Ok(outcome.map(drop).plain()?),
    }
}

pub(super) async fn is_left(client: &Client, driver: &str) -> Result<bool> {
    Ok(!objects::<StorageClass>(client, driver).await?.is_empty())
}

/// Deletes its attachment and claim, and does not wait.
pub(super) async fn dismiss(client: &Client, driver: &str) -> Result<()> {
    for attachment in objects::<VolumeAttachment>(client, driver).await? {
        delete(&Api::all(client.clone()), &attachment).await?;
    }
    for (api, claim) in claims(client, driver).await? {
        delete(&api, &claim).await?;
    }
    Ok(())
}

/// The class goes last, since its Secret may be needed to delete the disk.
pub(super) async fn remove(
    client: &Client,
    driver: &str,
    progress: &Progress,
    limit: Duration,
) -> Result<()> {
    let volumes =
        Vec::from_iter(claims(client, driver).await?.iter().filter_map(|(_, claim)| volume_of(claim)));
    dismiss(client, driver).await?;
    let gone = async || {
        ensure!(
            objects::<VolumeAttachment>(client, driver).await?.is_empty(),
            "the canary is still attached"
        );
        ensure!(claims(client, driver).await?.is_empty(), "the canary's claim is still there");
        for volume in &volumes {
            let left = Api::<PersistentVolume>::all(client.clone()).get_opt(volume).await.plain()?;
            ensure!(left.is_none(), "the canary's volume {volume} is still there");
        }
        Ok(())
    };
    until(limit, progress, gone).await?;
    delete_class(client, driver).await
}

/// For when Hawser has stopped. The canary holds no data, so its claim need not wait for a Hawser that may never
/// return. Says so if a disk may be left.
pub(super) async fn abandon(client: &Client, driver: &str) -> Result<Option<String>> {
    dismiss(client, driver).await?;
    let mut left = None;
    for (api, claim) in claims(client, driver).await? {
        let (ours, others): (Vec<_>, Vec<_>) =
            claim.finalizers().iter().partition(|it| it.starts_with("hawser.dev/"));
        if !ours.is_empty() {
            let patch =
                json!({"metadata": {"finalizers": others, "resourceVersion": claim.resource_version()}});
            api.patch(&claim.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.plain()?;
            left = volume_of(&claim).map(|name| {
                format!("the canary may have left a disk named {name}, which hawser audit would show")
            });
        }
    }
    delete_class(client, driver).await?;
    Ok(left)
}

async fn delete_class(client: &Client, driver: &str) -> Result<()> {
    for class in objects::<StorageClass>(client, driver).await? {
        delete(&Api::all(client.clone()), &class).await?;
    }
    Ok(())
}

/// It may be there before the claim names it.
fn volume_of(claim: &PersistentVolumeClaim) -> Option<String> {
    Some(format!("pvc-{}", claim.uid()?))
}
