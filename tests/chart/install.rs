//! Installing, upgrading and uninstalling.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::rig::{Aws, Cloud, Hawser};
use hawser_local_cluster::{
    ControlPlane, Kubelets, clean_command, create_csi_driver, install_snapshot_crds, wait_for,
    wait_for_object,
};
use hawser_mock_cloud::ec2::Config;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::CSIDriver;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::helm::{Helm, PROVIDERS, arguments, aws_with, deploy_dir, everything_with, output_of, two_clouds};

const AWS: &str = "ebs.csi.aws.com";
const AZURE: &str = "disk.csi.azure.com";
const SYSTEM: &str = "kube-system";

#[tokio::test]
async fn csi_drivers_are_made_only_when_absent_and_outlive_the_release() -> Result<()> {
    let (helm, cluster) = Helm::online().await?;
    let drivers = Api::<CSIDriver>::all(cluster.client());
    let vendors = create_csi_driver(&cluster.client(), AZURE).await?;
    install_snapshot_crds(&cluster).await?;

    let everything = everything_with(json!({"providers": {"cinder": {"clouds": two_clouds()}}}));
    let printed = helm.install(SYSTEM, &everything)?;
    assert!(
        printed.contains("Hawser serves disk.csi.azure.com.") && !printed.contains("WARNING"),
        "{printed}"
    );
    let release = helm.manifest(SYSTEM)?;
    let made = release.names("CSIDriver");
    assert!(made.len() == PROVIDERS.len() - 1 && !made.contains(&AZURE), "{made:?}");
    let uid = drivers.get(AWS).await?.metadata.uid;

    // An upgrade changes ours, and keeps that of a provider which is turned off.
    let changes = json!({
        "aws": {"csiDriver": {"seLinuxMount": true}},
        "azure": {"enabled": true},
        "azure-files": {"enabled": true, "node": {"enabled": true}},
    });
    let printed = helm.install(SYSTEM, &aws_with(json!({"providers": changes})))?;
    assert!(
        printed.contains("WARNING: root on any node with this plugin can read every Secret"),
        "{printed}"
    );
    assert_eq!(drivers.get(AWS).await?.spec.se_linux_mount, Some(true));

    helm.run(&["uninstall", "--namespace", SYSTEM, "hawser"])?;
    assert_eq!(drivers.list(&Default::default()).await?.items.len(), PROVIDERS.len());

    // Another release leaves them alone, and the same one takes them back.
    helm.install("default", &aws_with(json!({})))?;
    assert_eq!(helm.manifest("default")?.names("CSIDriver"), [""; 0]);
    helm.run(&["uninstall", "--namespace=default", "hawser"])?;
    let both = aws_with(json!({"providers": {"azure": {"enabled": true}}}));
    helm.install(SYSTEM, &both)?;
    let ours = drivers.get(AWS).await?;
    assert_eq!((ours.metadata.uid, ours.spec.se_linux_mount), (uid, Some(false)));
    assert_eq!(drivers.get(AZURE).await?, vendors);

    // The vendor's goes with its chart, and the next upgrade makes it again.
    drivers.delete(AZURE, &Default::default()).await?;
    helm.install(SYSTEM, &both)?;
    assert_eq!(drivers.get(AZURE).await?.spec.fs_group_policy.as_deref(), Some("File"));

    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "vmware-system-csi"}});
    cluster.apply(&namespace.to_string()).await?;
    let mut apply = clean_command(cluster.kubectl());
    apply.current_dir(deploy_dir()).env("HOME", cluster.dir()).env("KUBECONFIG", cluster.kubeconfig());
    apply.args(["apply", "--dry-run=server", "--validate=strict", "--recursive"]);
    output_of(apply.arg("--filename=manifests,examples"))?;
    Ok(())
}

#[tokio::test]
async fn the_controller_runs_as_installed_in_a_restricted_namespace() -> Result<()> {
    let (helm, cluster) = Helm::online().await?;
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "storage", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
    });
    cluster.apply(&namespace.to_string()).await?;
    helm.install("storage", &aws_with(json!({})))?;
    let release = helm.manifest("storage")?;
    let controller = release.controller()?;
    assert!(arguments(controller).contains(&"--sidecar-namespaces=storage,kube-system"));

    let cloud = Aws::start(Config::default()).await?;
    replicas_take_a_tainted_node_each(&cluster, &cloud, controller).await?;

    let mut command = Hawser::command(&cloud, cluster.dir())?;
    command.env("KUBECONFIG", cluster.kubeconfig_for("storage", "hawser").await?);
    command.args(arguments(controller).iter().skip(1).filter(|flag| !flag.starts_with("--listen")));
    command.arg("--verify-interval=1s");
    let mut hawser = Hawser::start(command, cluster.dir().join("hawser.log")).await?;
    hawser.wait_until_ready().await?;
    it_serves_what_the_alerts_read(&helm, &hawser).await?;

    a_lease_in_an_unusual_namespace_must_be_decided_on(&helm, &cluster).await
}

async fn replicas_take_a_tainted_node_each(
    cluster: &ControlPlane,
    cloud: &Aws,
    template: &Value,
) -> Result<()> {
    let (kubelets, nodes) = (Kubelets::start(cluster.client()), Api::<Node>::all(cluster.client()));
    let tainted =
        json!({"spec": {"taints": [{"key": "ebs.csi.aws.com/agent-not-ready", "effect": "NoExecute"}]}});
    for name in ["a", "b"] {
        kubelets.add_node(&cloud.add_machine(name, &cloud.zones()[0])?).await?;
        nodes.patch(name, &PatchParams::default(), &Patch::Merge(&tainted)).await?;
    }
    let pods = Api::<Pod>::namespaced(cluster.client(), "storage");
    let mut placed = BTreeSet::new();
    for name in ["first", "second"] {
        let mut pod: Pod = serde_json::from_value(template.clone())?;
        pod.metadata.name = Some(name.into());
        pods.create(&Default::default(), &pod).await?;
        let node = |pod: &Pod| pod.spec.as_ref()?.node_name.clone();
        placed.extend(node(&wait_for_object(&pods, name, "scheduled", |pod| node(pod).is_some()).await?));
    }
    assert_eq!(placed.len(), 2);
    Ok(())
}

async fn it_serves_what_the_alerts_read(helm: &Helm, hawser: &Hawser) -> Result<()> {
    let monitoring = json!({"serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}});
    let objects = helm.template(&aws_with(json!({"monitoring": monitoring})))?;
    let service = objects.get("Service", "hawser-controller")?;
    let monitor = &objects.get("ServiceMonitor", "hawser-controller")?["spec"];
    let selector = monitor["selector"]["matchLabels"].as_object().context("no selector")?;
    assert!(selector.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);

    let rules = &objects.get("PrometheusRule", "hawser-controller")?["spec"]["groups"][0]["rules"];
    let documented = std::fs::read_to_string(deploy_dir().join("../docs/metrics.md"))?;
    let mut metrics = BTreeSet::new();
    for rule in rules.as_array().context("no rules")? {
        let [name, query] = ["alert", "expr"].map(|key| rule[key].as_str().unwrap_or_default());
        assert!(documented.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
        metrics.extend(query.split(['(', '{', ' ']).filter(|word| word.starts_with("hawser_")));
    }
    assert!(metrics.contains("hawser_leader"), "{metrics:?}");
    wait_for("each metric that an alert reads", async || {
        for metric in &metrics {
            hawser.metric(metric, &[("driver", AWS)]).await?;
        }
        hawser.metric("hawser_queue_oldest_age_seconds", &[("queue", "attachment")]).await?;
        ensure!(hawser.metric("hawser_leader", &[]).await? == 1.0, "it does not lead");
        Ok(())
    })
    .await
}

async fn a_lease_in_an_unusual_namespace_must_be_decided_on(
    helm: &Helm,
    cluster: &ControlPlane,
) -> Result<()> {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "external-resizer-ebs-csi-aws-com", "namespace": "default"},
    });
    cluster.apply(&lease.to_string()).await?;
    let refusal = helm.install("storage", &aws_with(json!({}))).err().context("the upgrade went through")?;
    for words in ["default/external-resizer-ebs-csi-aws-com", "set controller.sidecarNamespaces"] {
        assert!(refusal.to_string().contains(words), "{refusal}");
    }

    for (namespace, expected) in [("default", Some("default")), ("*", None)] {
        helm.install("storage", &aws_with(json!({"controller": {"sidecarNamespaces": [namespace]}})))?;
        let release = helm.manifest("storage")?;
        let flags = arguments(release.controller()?);
        assert_eq!(flags.iter().find_map(|flag| flag.strip_prefix("--sidecar-namespaces=")), expected);
    }
    Ok(())
}
