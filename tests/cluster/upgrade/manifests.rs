//! Deployments in the shape of the vendors'.

use serde_json::{Value, json};

use crate::support::Manifest;

pub(super) fn ebs() -> Value {
    let flags = ["controller", "--batching=true", "--extra-tags=team=storage", "--k8s-tag-cluster-id=prod"];
    let driver = container("ebs-plugin", "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.45.0", &flags)
        .with("env", json!([{"name": "AWS_REGION", "value": "us-east-1"}]));
    let [provisioner, attacher, resizer, snapshotter] = sidecars();
    let containers = json!([driver, provisioner, attacher, snapshotter, resizer, liveness_probe()]);
    deployment("kube-system", "ebs-csi-controller", containers)
        .with("spec.template.spec.serviceAccountName", "ebs-csi-controller-sa")
}

pub(super) fn vsphere() -> Value {
    let config = json!({"name": "config", "mountPath": "/etc/cloud"});
    let driver = container("vsphere-csi-controller", "registry.k8s.io/csi-vsphere/driver:v3.5.0", &[])
        .with("volumeMounts", json!([config, socket()]));
    let syncer =
        container("vsphere-syncer", "registry.k8s.io/csi-vsphere/syncer:v3.5.0", &["--leader-election"])
            .with("volumeMounts", json!([config]));
    let [provisioner, attacher, resizer, snapshotter] = sidecars();
    let containers = json!([attacher, resizer, driver, liveness_probe(), syncer, provisioner, snapshotter]);
    let secret = json!({"name": "config", "secret": {"secretName": "vsphere-config-secret"}});
    deployment("vmware-system-csi", "vsphere-csi-controller", containers)
        .with("spec.template.spec.volumes", json!([secret, {"name": "socket-dir", "emptyDir": {}}]))
}

/// Nothing runs it. It stands for the chart's, and so names the ServiceAccount.
pub(super) fn hawser(service_account: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": "hawser", "app.kubernetes.io/component": "controller"});
    deployment(
        "kube-system",
        "hawser",
        json!([container("hawser", "hawser", &["controller", "--provider=aws"])]),
    )
    .with("metadata.labels", labels)
    .with("spec.template.spec.serviceAccountName", service_account)
}

fn deployment(namespace: &str, name: &str, containers: Value) -> Value {
    let pod = json!({"containers": containers, "volumes": [{"name": "socket-dir", "emptyDir": {}}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}

fn sidecars() -> [Value; 4] {
    ["csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter"].map(|name| {
        let flags = ["--csi-address=/csi/csi.sock", "--leader-election=true"];
        container(name, &format!("registry.k8s.io/sig-storage/{name}"), &flags)
    })
}

fn liveness_probe() -> Value {
    container("liveness-probe", "registry.k8s.io/sig-storage/livenessprobe", &["--csi-address=/csi/csi.sock"])
}

fn container(name: &str, image: &str, args: &[&str]) -> Value {
    json!({"name": name, "image": image, "args": args, "volumeMounts": [socket()]})
}

fn socket() -> Value {
    json!({"name": "socket-dir", "mountPath": "/csi"})
}
