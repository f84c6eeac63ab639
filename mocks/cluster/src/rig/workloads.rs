//! Pods and claims in the `default` namespace, held against what the cloud truly has.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Cloud, Disk, Reach, Rig, ZONE_LABEL, last_segment};
use crate::kubelet::CsiVolume;
use crate::{wait_for, wait_for_object};

impl<C: Cloud> Rig<C> {
    pub fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.cluster.client())
    }

    pub fn claims(&self) -> Api<PersistentVolumeClaim> {
        Api::default_namespaced(self.cluster.client())
    }

    pub fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.cluster.client())
    }

    pub fn attachments(&self) -> Api<VolumeAttachment> {
        Api::all(self.cluster.client())
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.cluster.client())
    }

    /// Waits for a claim to be bound, and returns its volume.
    pub async fn volume_of(&self, claim: &str) -> Result<PersistentVolume> {
        let is_bound = |claim: &PersistentVolumeClaim| json!(claim)["status"]["phase"] == "Bound";
        let claim = wait_for_object(&self.claims(), claim, "bound", is_bound).await?;
        let name = claim.spec.and_then(|spec| spec.volume_name).context("a bound claim names no volume")?;
        Ok(self.volumes().get(&name).await?)
    }

    /// Waits for a claim to be bound, and returns the disk that its volume names.
    pub async fn disk_of(&self, claim: &str) -> Result<Disk> {
        let volume = self.volume_of(claim).await?;
        let handle = CsiVolume::persistent(&volume).context("the volume is no cloud's disk")?.handle;
        // An in-tree volume may leave out where its disk is.
        let is_in_tree = volume.spec.is_some_and(|spec| spec.csi.is_none());
        let is_it = |disk: &Disk| disk.id == handle || is_in_tree && disk.name() == last_segment(&handle);
        let disk = self.cloud.disks().into_iter().find(is_it);
        disk.with_context(|| format!("claim {claim} names disk {handle}, which the cloud does not have"))
    }

    /// Waits for a pod to run, and returns its node.
    pub async fn wait_until_running(&self, pod: &str) -> Result<String> {
        let is_running = |pod: &Pod| {
            json!(pod)["status"]["phase"] == "Running" && pod.metadata.deletion_timestamp.is_none()
        };
        let running = wait_for_object(&self.pods(), pod, "running", is_running).await?;
        running.spec.and_then(|spec| spec.node_name).context("a running pod has no node")
    }

    /// [`wait_until_running`](Self::wait_until_running), but fails unless the claim's disk is by then in the
    /// node's zone and on its machine.
    pub async fn wait_until_using(&self, pod: &str, claim: &str) -> Result<String> {
        let node = self.wait_until_running(pod).await?;
        let (disk, machine) = (self.disk_of(claim).await?, self.machine_of(&node).await?);
        let in_zone =
            !C::HAS_ZONES || self.nodes().get(&node).await?.labels().get(ZONE_LABEL) == Some(&disk.zone);
        let attached =
            C::REACH != Reach::Attached || disk.attachments.iter().any(|held| held.machine == machine);
        ensure!(in_zone && attached, "pod {pod} runs on {node} ({machine}), but its disk is {disk:?}");
        Ok(node)
    }

    pub async fn request_size(&self, claim: &str, gib: u32) -> Result<()> {
        let patch = json!({"spec": {"resources": {"requests": {"storage": format!("{gib}Gi")}}}});
        let patched = self.claims().patch(claim, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).with_context(|| format!("cannot ask for {gib} GiB in claim {claim}"))
    }

    /// Waits for a claim to report a size. Fails unless its disk has that size by then.
    pub async fn wait_for_size(&self, claim: &str, gib: u32) -> Result<PersistentVolumeClaim> {
        let size = format!("{gib}Gi");
        let has_size = |claim: &PersistentVolumeClaim| json!(claim)["status"]["capacity"]["storage"] == size;
        let grown = wait_for_object(&self.claims(), claim, &size, has_size).await?;
        let disk = self.disk_of(claim).await?;
        ensure!(disk.size_gib == gib, "claim {claim} reports {size}, but its disk is {disk:?}");
        Ok(grown)
    }

    /// Waits until there is no claim, volume, attachment, disk or snapshot.
    pub async fn wait_until_empty(&self) -> Result<()> {
        let all = ListParams::default();
        wait_for("all storage to be gone", async || {
            let mut left: Vec<_> = self.cloud.disks().into_iter().map(|disk| disk.id).collect();
            left.extend(self.claims().list(&all).await?.iter().map(ResourceExt::name_any));
            left.extend(self.volumes().list(&all).await?.iter().map(ResourceExt::name_any));
            left.extend(self.attachments().list(&all).await?.iter().map(ResourceExt::name_any));
            left.extend(self.cloud.snapshots().into_iter().map(|snapshot| snapshot.id));
            if self.snapshot_controller.get().is_some() {
                left.extend(self.snapshots().list(&all).await?.iter().map(ResourceExt::name_any));
                left.extend(self.snapshot_contents().list(&all).await?.iter().map(ResourceExt::name_any));
            }
            if !left.is_empty() {
                bail!(left.join(", "));
            }
            Ok(())
        })
        .await
    }
}
