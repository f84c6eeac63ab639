//! What Azure Files, Cinder, Ceph RBD and vSphere add to the chart.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::helm::{
    Helm, Objects, PROVIDERS, arguments, aws_with, container, everything_with, mounted_at, only, two_clouds,
};

#[tokio::test]
async fn bad_combinations_are_refused_by_name() -> Result<()> {
    let helm = Helm::offline().await?;
    let class = |parameters: Value| json!({"create": true, "parameters": parameters});
    let overlapping = json!({"a": {"nodeSelector": {"zone": "1"}}, "b": {"nodeSelector": {"rack": "2"}}});
    let ca = json!({"volume": {"configMap": {"name": "ca"}}, "mountPath": "/etc/cloud/"});
    let elsewhere =
        json!({"secretNamespaces": ["a"], "storageClass": class(json!({"clusterID": "a", "pool": "b"}))});
    let mut pinned = only(json!({"rbd": {}}));
    pinned["image"]["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    for (values, complaint) in [
        (only(json!({"azure-files": {"secretNamespaces": []}})), "no storage account's key"),
        (only(json!({"cinder": {"clouds": overlapping}})), "a and b could select the same node"),
        (only(json!({"cinder": {"clouds": two_clouds(), "withTopology": false}})), "withTopology=true"),
        (only(json!({"rbd": {"driverName": "ebs.csi.aws.com"}})), "the name of aws's driver"),
        (only(json!({"rbd": {"secretNamespaces": []}})), "no Ceph key"),
        (only(json!({"rbd": {"storageClass": class(json!({"pool": "b"}))}})), "a clusterID and a pool"),
        (only(json!({"rbd": elsewhere})), "lacks kube-system"),
        (pinned, "set providers.rbd.image.digest"),
        (only(json!({"vsphere": {"ca": ca}})), "two volumes at /etc/cloud"),
        (only(json!({"vsphere": {"configSecret": {"name": ""}}})), "configSecret"),
    ] {
        let error = helm.template(&values).err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(complaint)), "{values}: {error:?}");
    }
    Ok(())
}

/// As after `helm upgrade --reuse-values`, which hides the new chart's defaults.
#[tokio::test]
async fn values_that_lack_these_providers_still_render() -> Result<()> {
    let mut values = aws_with(json!({"providers": {"aws": {"node": {"enabled": true}}}}));
    for provider in ["azure-files", "cinder", "rbd", "vsphere"] {
        values["providers"][provider] = Value::Null;
    }
    assert_eq!(Helm::offline().await?.template(&values)?.names("DaemonSet"), ["hawser-node-aws"]);
    Ok(())
}

#[tokio::test]
async fn each_file_that_a_flag_names_is_in_a_folder_that_kubelet_updates() -> Result<()> {
    let objects = Helm::offline().await?.template(&everything_with(json!({})))?;
    let (controller, node) = (objects.controller()?, objects.node("rbd")?);
    let secret = |name| ("secret", json!({"secretName": name}));
    let config_map = |name| ("configMap", json!({"name": name}));
    for (pod, flag, key, (kind, source)) in [
        (controller, "--cinder-cloud-config=", "cloud.conf", secret("cloud-config")),
        (controller, "--vsphere-config=", "csi-vsphere.conf", secret("vsphere-config-secret")),
        (controller, "--rbd-config=", "config.json", config_map("ceph-csi-config")),
        (controller, "--rbd-ceph-conf=", "ceph.conf", config_map("ceph-config")),
        (node, "--rbd-config=", "config.json", config_map("ceph-csi-config")),
        (node, "--rbd-ceph-conf=", "ceph.conf", config_map("ceph-config")),
    ] {
        let path = arguments(pod).into_iter().find_map(|argument| argument.strip_prefix(flag));
        let (folder, file) = path.and_then(|path| path.rsplit_once('/')).context(flag)?;
        assert_eq!((file, &mounted_at(pod, folder)?[kind]), (key, &source));
    }
    assert_eq!(mounted_at(controller, "/etc/vsphere-ca")?["configMap"]["name"], "ca");
    Ok(())
}

#[tokio::test]
async fn each_node_plugin_gets_only_what_it_needs_of_the_host() -> Result<()> {
    let objects =
        Helm::offline().await?.template(&everything_with(json!({"node": {"hostNetwork": false}})))?;
    let mut ports = BTreeSet::new();
    for provider in PROVIDERS {
        let pod = objects.node(provider)?;
        let volumes = pod["spec"]["volumes"].as_array().context("no volumes")?;
        let paths: Vec<_> = volumes.iter().filter_map(|volume| volume["hostPath"]["path"].as_str()).collect();
        let expected = match provider {
            "azure-files" => (true, vec!["/var/lib/kubelet"]),
            "rbd" => (true, vec!["/dev", "/var/lib/kubelet", "/sys", "/lib/modules"]),
            _ => (false, vec!["/dev", "/var/lib/kubelet", "/sys"]),
        };
        assert_eq!((pod["spec"]["hostNetwork"] == true, paths), expected, "{provider}");
        let image = container(pod)["image"].as_str().context("no image")?;
        assert_eq!(image.ends_with("-rbd"), provider == "rbd", "{image}");
        assert!(ports.insert(container(pod)["ports"][0]["containerPort"].as_u64()), "{provider}'s port");
    }
    assert_eq!(mounted_at(objects.node("rbd")?, "/sys")?["hostPath"]["path"], "/sys");
    Ok(())
}

#[tokio::test]
async fn rights_follow_the_providers() -> Result<()> {
    let helm = Helm::offline().await?;
    let azure_config = "hawser get in kube-system";
    for (providers, expected) in [
        (json!({"cinder": {}, "vsphere": {}}), vec![]),
        (json!({"cinder": {"secretNamespaces": ["a", "a"]}}), vec!["hawser get in a"]),
        (json!({"rbd": {}}), vec!["hawser get in *"]),
        (
            json!({"azure-files": {}}),
            vec!["hawser create in *", "hawser get in *", azure_config, "hawser-node-azure-files get in *"],
        ),
        (
            json!({"azure-files": {"secretNamespaces": ["a"], "nodeReadsSecrets": false}}),
            vec!["hawser create in a", "hawser get in a", azure_config],
        ),
    ] {
        let objects = helm.template(&only(providers.clone()))?;
        assert_eq!(rights_to("secrets", &objects), expected, "{providers}");
        // Only a start-up taint needs the right to patch, and so the policy.
        let has_taint = providers.get("azure-files").is_some();
        let node_may_patch = |right: &String| right.starts_with("hawser-node") && right.contains("patch");
        assert_eq!(rights_to("nodes", &objects).iter().any(node_may_patch), has_taint, "{providers}");
        assert_eq!(objects.names("ValidatingAdmissionPolicy").len(), usize::from(has_taint));
        if providers.get("vsphere").is_some() {
            let expected = ["hawser create in vmware-system-csi", "hawser get in vmware-system-csi"];
            assert_eq!(rights_to("configmaps", &objects), expected);
        }
    }
    Ok(())
}

#[tokio::test]
async fn azure_files_takes_azures_settings_with_or_without_it() -> Result<()> {
    let helm = Helm::offline().await?;
    for (enabled, served) in [(true, "--provider=azure,azure-files"), (false, "--provider=azure-files")] {
        let azure =
            json!({"enabled": enabled, "node": {"enabled": false}, "configSecret": {"name": "azure"}});
        let objects = helm.template(&only(json!({"azure": azure, "azure-files": {}})))?;
        let (controller, flags) = (objects.controller()?, arguments(objects.controller()?));
        assert!(flags.contains(&served), "{flags:?}");
        assert_eq!(flags.iter().filter(|flag| flag.starts_with("--azure-config=")).count(), 1);
        assert_eq!(mounted_at(controller, "/etc/hawser/azure")?["secret"]["secretName"], "azure");
    }
    Ok(())
}

#[tokio::test]
async fn each_named_cloud_has_a_node_plugin_of_its_own() -> Result<()> {
    let cinder = json!({"clouds": two_clouds(), "node": {"nodeSelector": {"pool": "a"}}});
    let objects = Helm::offline().await?.template(&only(json!({"cinder": cinder})))?;
    assert_eq!(objects.names("DaemonSet"), ["hawser-node-cinder-one", "hawser-node-cinder-two"]);
    for cloud in ["one", "two"] {
        let spec = &objects.get("DaemonSet", &format!("hawser-node-cinder-{cloud}"))?["spec"];
        assert_eq!(spec["selector"]["matchLabels"]["hawser.dev/cloud"], cloud);
        let selector = json!({"kubernetes.io/os": "linux", "pool": "a", "region": cloud});
        assert_eq!(spec["template"]["spec"]["nodeSelector"], selector);
        let flag = format!("--cinder-additional-topology=region={cloud}");
        assert!(arguments(&spec["template"]).contains(&flag.as_str()));
    }
    Ok(())
}

#[tokio::test]
async fn everything_follows_rbds_driver_name() -> Result<()> {
    const NAME: &str = "rook-ceph.block.example.com";
    let digest = format!("sha256:{}", "0".repeat(64));
    let parameters =
        json!({"clusterID": "a", "pool": "b", "csi.storage.k8s.io/node-stage-secret-name": "node"});
    let class = json!({"create": true, "parameters": parameters});
    let rbd = json!({"driverName": NAME, "image": {"digest": digest}, "storageClass": class});
    let objects = Helm::offline().await?.template(&only(json!({"rbd": rbd})))?;

    assert_eq!(objects.names("CSIDriver"), [NAME]);
    let role = objects.get("ClusterRole", "hawser")?.to_string();
    for lease in ["hawser-", "external-attacher-leader-", ""] {
        assert!(role.contains(&format!(r#""{lease}rook-ceph-block-example-com""#)), "{role}");
    }
    assert!(!role.contains("rbd-csi"), "{role}");
    for pod in [objects.controller()?, objects.node("rbd")?] {
        assert!(arguments(pod).contains(&format!("--rbd-driver-name={NAME}").as_str()));
        assert_eq!(container(pod)["image"], format!("registry.example:5000/team/hawser@{digest}"));
    }
    let class = objects.get("StorageClass", "hawser-rbd")?;
    assert_eq!(class["provisioner"], NAME);
    let secret = |role| &class["parameters"][format!("csi.storage.k8s.io/{role}-secret-name")];
    assert_eq!([secret("provisioner"), secret("node-stage")], ["csi-rbd-secret", "node"]);
    Ok(())
}

/// Each as "ACCOUNT VERB in NAMESPACE", in order.
fn rights_to(resource: &str, objects: &Objects) -> Vec<String> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let mut rights = Vec::new();
    for binding in objects.of_kind("ClusterRoleBinding").chain(objects.of_kind("RoleBinding")) {
        let (namespace, role) = (&binding["metadata"]["namespace"], &binding["roleRef"]);
        let account = binding["subjects"][0]["name"].as_str().unwrap_or_default();
        let verbs = objects
            .of_kind(role["kind"].as_str().unwrap_or_default())
            .filter(|it| it["metadata"]["name"] == role["name"] && it["metadata"]["namespace"] == *namespace)
            .flat_map(|role| items(&role["rules"]))
            .filter(|rule| items(&rule["resources"]).any(|it| it == resource))
            .flat_map(|rule| items(&rule["verbs"]).filter_map(Value::as_str));
        rights.extend(verbs.map(|verb| format!("{account} {verb} in {}", namespace.as_str().unwrap_or("*"))));
    }
    rights.sort();
    rights
}
