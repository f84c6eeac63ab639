//! Pods that each use a claim of their own name, and what must stay true of them whoever is the controller.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Attachment, Cloud, Rig};
use hawser_local_cluster::{wait_for, wait_until_gone};
use kube::ResourceExt;
use kube::api::DeleteParams;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::objects::{CLASS, SIZE_GIB};
use crate::stage::create;

/// Far less than the cloud takes to detach.
const POLL: Duration = Duration::from_millis(20);

pub(super) struct Apps<'a, C> {
    rig: &'a Rig<C>,
    known: Mutex<BTreeMap<String, App>>,
}

#[derive(Clone)]
struct App {
    volume_uid: Option<String>,
    disk: String,
    /// `None` from just before its pod is deleted.
    pod: Option<Placement>,
}

#[derive(Clone)]
struct Placement {
    uid: Option<String>,
    held: Vec<Attachment>,
}

impl<'a, C: Cloud> Apps<'a, C> {
    pub(super) fn new(rig: &'a Rig<C>) -> Self {
        Self { rig, known: Mutex::default() }
    }

    pub(super) async fn start(&self, name: &str, node: &str) -> Result<()> {
        let spec = json!({
            "storageClassName": CLASS,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{SIZE_GIB}Gi")}},
        });
        create(&self.rig.claims(), json!({"metadata": {"name": name}, "spec": spec})).await?;
        self.run_pod(name, node).await
    }

    /// Moves it to the node, and then grows its volume there.
    pub(super) async fn move_and_grow(&self, name: &str, node: &str) -> Result<()> {
        self.stop_pod(name).await?;
        self.run_pod(name, node).await?;
        let gib = self.rig.disk_of(name).await?.size_gib * 2;
        self.rig.request_size(name, gib).await?;
        self.rig.wait_for_size(name, gib).await.map(drop)
    }

    /// Returns once its volume and its disk have gone.
    pub(super) async fn delete(&self, name: &str) -> Result<()> {
        self.check(name).await?;
        let (volume, disk) = (self.rig.volume_of(name).await?.name_any(), self.rig.disk_of(name).await?.id);
        self.stop_pod(name).await?;
        self.known.lock().remove(name);
        self.rig.claims().delete(name, &DeleteParams::default()).await?;
        wait_until_gone(&self.rig.volumes(), &volume).await?;
        wait_for(&format!("the disk of {name} to go"), async || {
            ensure!(self.rig.cloud.disks().iter().all(|left| left.id != disk), "{disk}");
            Ok(())
        })
        .await
    }

    /// Fails if a volume, a disk or a pod has been replaced.
    pub(super) async fn check_all(&self) -> Result<()> {
        let names = Vec::from_iter(self.known.lock().keys().cloned());
        for name in names {
            self.check(&name).await?;
        }
        Ok(())
    }

    /// Fails as soon as a running pod's disk is not where it was.
    pub(super) async fn watch_over(&self) -> Result<Infallible> {
        loop {
            let disks = self.rig.cloud.disks();
            for (name, App { disk, pod, .. }) in self.known.lock().iter() {
                let Some(Placement { held, .. }) = pod else { continue };
                let now = disks.iter().find(|it| it.id == *disk).map(|it| &it.attachments);
                ensure!(
                    now == Some(held),
                    "pod {name} is running, but its disk went from {held:?} to {now:?}"
                );
            }
            sleep(POLL).await;
        }
    }

    async fn check(&self, name: &str) -> Result<()> {
        let app = self.known.lock().get(name).cloned().with_context(|| format!("{name} never started"))?;
        ensure!(self.rig.volume_of(name).await?.uid() == app.volume_uid, "the PV of {name} was recreated");
        ensure!(self.rig.disk_of(name).await?.id == app.disk, "{name} has another disk");
        let pod = self.rig.pods().get_opt(name).await?.and_then(|pod| pod.uid());
        ensure!(pod == app.pod.and_then(|pod| pod.uid), "pod {name} was deleted");
        Ok(())
    }

    async fn run_pod(&self, name: &str, node: &str) -> Result<()> {
        let spec = json!({
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        });
        let uid = create(&self.rig.pods(), json!({"metadata": {"name": name}, "spec": spec})).await?.uid();
        self.rig.wait_until_using(name, name).await?;
        let (volume_uid, disk) = (self.rig.volume_of(name).await?.uid(), self.rig.disk_of(name).await?);
        let first = App { volume_uid, disk: disk.id, pod: None };
        self.known.lock().entry(name.into()).or_insert(first).pod =
            Some(Placement { uid, held: disk.attachments });
        Ok(())
    }

    async fn stop_pod(&self, name: &str) -> Result<()> {
        self.known.lock().entry(name.into()).and_modify(|app| app.pod = None);
        self.rig.pods().delete(name, &DeleteParams::default()).await?;
        wait_until_gone(&self.rig.pods(), name).await
    }
}
