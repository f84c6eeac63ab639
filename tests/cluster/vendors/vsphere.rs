use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::vsphere::{Vsphere, ZONE_KEY};
use hawser_local_cluster::wait_for;
use hawser_mock_cloud::vcenter::{Config, Delays};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{CLOUD_DELAY, Quick};
use crate::life_cycle::live;
use crate::support::{Cluster, Manifest, claim, class};

/// What the vendor's driver leaves in a cluster, and the rights to it.
const VENDORS: &str = r#"
{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "vmware-system-csi"}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cnsvspherevolumemigrations.cns.vmware.com}
spec:
  group: cns.vmware.com
  scope: Cluster
  names: {kind: CnsVSphereVolumeMigration, plural: cnsvspherevolumemigrations}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vsphere}
rules:
  - {apiGroups: [cns.vmware.com], resources: [cnsvspherevolumemigrations], verbs: [list, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vsphere}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vsphere}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: hawser}]
"#;

impl Quick for Vsphere {
    async fn quick() -> Result<Self> {
        Self::start(Config { delays: Delays::all(CLOUD_DELAY), ..Config::default() }).await
    }

    async fn prepare(cluster: &Cluster<Self>) -> Result<()> {
        cluster.cluster.apply(VENDORS).await?;
        cluster.wait_for_right(json!({"verb": "create", "resource": "configmaps"}), true).await
    }
}

#[tokio::test]
async fn a_volume_lives_in_the_form_that_the_vendor_gives_it() -> Result<()> {
    let cluster = Cluster::<Vsphere>::start().await?;
    live(&cluster, async || {
        let (volume, client) = (cluster.volume_of("data").await?, cluster.cluster.client());
        let spec = json!(volume.spec);
        let disk = cluster.cloud.vcenter().disks().pop().context("no disk")?;
        assert_eq!((&disk.name, &spec["csi"]["volumeHandle"]), (&volume.name_any(), &json!(disk.id)));
        assert_eq!(spec["csi"]["volumeAttributes"]["type"], "vSphere CNS Block Volume");
        assert_eq!(
            spec["nodeAffinity"]["required"]["nodeSelectorTerms"],
            json!([{"matchExpressions": [{"key": ZONE_KEY, "operator": "In", "values": ["zone-b"]}]}])
        );
        let attachment =
            cluster.attachments().list(&ListParams::default()).await?.items.pop().context("none")?;
        assert_eq!(attachment.finalizers(), ["external-attacher/csi-vsphere-vmware-com"]);
        assert_eq!(json!(attachment.status)["attachmentMetadata"]["diskUUID"], disk.wwn);

        let uid = Api::<Namespace>::all(client.clone()).get("kube-system").await?.uid();
        let stored =
            Api::<ConfigMap>::namespaced(client, "vmware-system-csi").get("vsphere-csi-cluster-id").await?;
        assert_eq!(json!(stored.data), json!({"clusterID": uid}));
        assert_eq!((&disk.cluster_id, disk.labels.get("hawser.dev/cluster-id")), (&uid, uid.as_ref()));
        c43_the_path_of_an_in_tree_volume_is_recorded(&cluster).await
    })
    .await
}

async fn c43_the_path_of_an_in_tree_volume_is_recorded(cluster: &Cluster<Vsphere>) -> Result<()> {
    let kind = GroupVersionKind::gvk("cns.vmware.com", "v1alpha1", "CnsVSphereVolumeMigration");
    let records = Api::<DynamicObject>::all_with(cluster.cluster.client(), &ApiResource::from_gvk(&kind));
    let old = class("old", json!({"diskformat": "thin"})).with("provisioner", "kubernetes.io/vsphere-volume");
    cluster.apply([old.with("volumeBindingMode", "Immediate"), claim("old", "old")]).await?;
    let volume = wait_for("the in-tree volume", async || cluster.volume_of("old").await).await?;
    let path = json!(volume.spec)["vsphereVolume"]["volumePath"].take();
    let disk = cluster.cloud.vcenter().disk(path.as_str().context("no path")?).context("no disk")?;
    assert_eq!(
        records.get(&disk.id).await?.data["spec"],
        json!({"volumepath": path, "volumeid": disk.id, "protectvolumefromvmdelete": false})
    );

    cluster.claims().delete("old", &DeleteParams::default()).await?;
    wait_for("the record to go with its disk", async || {
        ensure!(
            records.get_opt(&disk.id).await?.is_none() && cluster.cloud.vcenter().disk(&disk.id).is_none()
        );
        Ok(())
    })
    .await
}
