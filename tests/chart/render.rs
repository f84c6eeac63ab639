//! What needs no cluster.

use std::fs;

use anyhow::Result;
use hawser_local_cluster::clean_command;
use hawser_local_cluster::rig::built_program;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::{
    Helm, PROVIDERS, arguments, aws_with, container, deploy_dir, everything_with, mounted_at, output_of,
    two_clouds,
};

#[tokio::test]
async fn the_chart_passes_lint_and_has_the_programs_version() -> Result<()> {
    let helm = Helm::offline().await?;
    let monitoring = json!({"serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}});
    for values in [aws_with(json!({})), everything_with(json!({"monitoring": monitoring}))] {
        helm.on_chart(&["lint", "--strict", "--kube-version=1.34.0"], &values)?;
    }
    let chart: Value = serde_saphyr::from_str(&fs::read_to_string(deploy_dir().join("chart/Chart.yaml"))?)?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[tokio::test]
async fn the_plain_manifests_match_the_chart() -> Result<()> {
    let (helm, out) = (Helm::offline().await?, TempDir::new()?);
    let mut render = clean_command(deploy_dir().join("render.sh"));
    output_of(render.arg(out.path()).env("HELM", &helm.program).env("HOME", out.path()))?;
    for path in ["manifests", "rbac.yaml"] {
        let mut diff = clean_command("diff");
        diff.arg("-ru").arg(deploy_dir().join(path)).arg(out.path().join(path));
        output_of(&mut diff).map_err(|error| error.context("run `make manifests`"))?;
    }
    Ok(())
}

#[tokio::test]
async fn the_values_in_the_manual_render() -> Result<()> {
    let helm = Helm::offline().await?;
    for page in ["failover.md", "install.md", "metrics.md", "tags.md"] {
        let text = fs::read_to_string(deploy_dir().join("../docs").join(page))?;
        let examples: Vec<_> = text.split("```").filter_map(|block| block.strip_prefix("yaml\n")).collect();
        assert!(!examples.is_empty(), "{page}");
        for example in examples {
            helm.template(&aws_with(serde_saphyr::from_str(example)?))?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn mistakes_in_the_values_are_refused_by_name() -> Result<()> {
    let helm = Helm::offline().await?;
    let azure = |values: Value| json!({"providers": {"azure": values}});
    let aws = |values: Value| json!({"providers": {"aws": values}});
    let account = |values: Value| json!({"controller": {"serviceAccount": values}});
    for (changes, complaint) in [
        (
            json!({"providers": null}),
            "set providers.NAME.enabled=true, where NAME is one of aws, azure, azure-files",
        ),
        (json!({"image": null}), "image.repository is not set"),
        (json!({"image": {"repository": "registry.example/hawser:1"}}), "repository"),
        (json!({"controler": {}}), "controler"),
        (json!({"providers": {"gcp": {"enabled": true}}}), "gcp"),
        (json!({"controller": {"replicas": "two"}}), "replicas"),
        (json!({"controller": {"sidecarNamespaces": ["a,b"]}}), "sidecarNamespaces"),
        (json!({"node": {"hostPaths": {"kubelet": "var/lib/kubelet"}}}), "kubelet"),
        (json!({"log": {"level": "trace"}}), "level"),
        (json!({"monitoring": {"prometheusRule": {"enabled": true}}}), "needs monitoring.serviceMonitor"),
        (aws(json!({"node": {"enable": true}})), "enable"),
        (aws(json!({"enabled": "false"})), "enabled"),
        (aws(json!({"extraTags": {"team": "a,b=c"}})), "team"),
        (aws(json!({"extraTags": {"a=b": "c"}})), "a=b"),
        (aws(json!({"storageClass": {"parameters": {"iops": 4000}}})), "iops"),
        (azure(json!({"node": {"enabled": true}})), "need providers.azure.enabled=true"),
        (azure(json!({"configSecret": {"name": "a"}, "configHostPath": "/a"})), "not both"),
        (azure(json!({"workloadIdentity": {"tenantId": "a"}})), "needs a clientId"),
        (account(json!({"create": false})), "needs the account's name"),
        (account(json!({"create": false, "name": "a", "annotations": {"a": "b"}})), "cannot annotate"),
    ] {
        let error = helm.template(&aws_with(changes.clone())).err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(complaint)), "{changes}: {error:?}");
    }
    Ok(())
}

#[tokio::test]
async fn users_text_stays_text() -> Result<()> {
    const TEXT: &str = "{{ .PVCName }}: \"a\" 'b' \\ <é> #c $(HOME) $$\n---\nkind: [Secret";
    // Kubelet turns each $$ of an argument into $.
    let escaped = TEXT.replace('$', "$$");
    let (path, map) = (
        format!("/{TEXT}").replace('\n', ""),
        json!({"key": TEXT, "on": "no", "empty": "", "number": "1e3"}),
    );
    let pod = json!({"podAnnotations": map, "extraArgs": [TEXT], "extraEnv": [{"name": "A", "value": TEXT}]});
    let mut values = everything_with(json!({"controller": pod, "node": pod}));
    let changes = json!({
        "image": {"tag": "1.10"},
        "providers": {
            "aws": {"extraTags": {"team": TEXT}, "k8sTagClusterId": TEXT},
            "azure": {"configHostPath": path},
            "cinder": {"cluster": TEXT, "ca": {"mountPath": path}},
            "rbd": {"instanceId": TEXT, "driverName": "123", "modulesHostPath": path},
            "gce": {"extraLabels": {"team": TEXT}, "storageClass": {"name": "123", "parameters": map}},
        },
        "controller": {"serviceAccount": {"name": "true", "annotations": map}, "nodeSelector": map},
        "node": {"hostPaths": {"kubelet": path}},
    });
    json_patch::merge(&mut values, &changes);
    let objects = Helm::offline().await?.template(&values)?;
    let (controller, node) = (objects.controller()?, objects.node("aws")?);

    for flag in [
        "--aws-extra-tags=team=",
        "--aws-k8s-tag-cluster-id=",
        "--cinder-cluster=",
        "--gce-extra-labels=team=",
        "--rbd-instance-id=",
    ] {
        assert!(arguments(controller).contains(&format!("{flag}{escaped}").as_str()), "{flag}");
    }
    assert!(arguments(node).contains(&format!("--kubelet-dir={}", path.replace('$', "$$")).as_str()));
    assert_eq!(container(node)["volumeMounts"][0]["mountPath"], path);
    assert_eq!(controller["spec"]["volumes"][0]["hostPath"]["path"], path);
    assert_eq!(mounted_at(controller, &path)?["hostPath"]["path"], "/etc/cacert");
    assert_eq!(mounted_at(objects.node("rbd")?, "/lib/modules")?["hostPath"]["path"], path);
    objects.get("CSIDriver", "123")?;
    for (pod, tag) in [(controller, "1.10-rbd"), (node, "1.10")] {
        assert_eq!(container(pod)["image"], format!("registry.example:5000/team/hawser:{tag}"));
        assert_eq!(arguments(pod).last(), Some(&TEXT));
        assert_eq!(container(pod)["env"].as_array().unwrap().last().unwrap()["value"], TEXT);
    }
    for copy in [
        &controller["metadata"]["annotations"],
        &controller["spec"]["nodeSelector"],
        &node["metadata"]["annotations"],
        &objects.get("ServiceAccount", "true")?["metadata"]["annotations"],
        &objects.get("StorageClass", "123")?["parameters"],
    ] {
        assert!(map.as_object().unwrap().iter().all(|(key, value)| copy[key] == *value), "{copy}");
    }
    Ok(())
}

#[tokio::test]
async fn the_program_takes_every_flag_that_the_chart_passes() -> Result<()> {
    let values = everything_with(json!({"providers": {"cinder": {"clouds": two_clouds()}}}));
    let objects = Helm::offline().await?.template(&values)?;
    // Flags before --help are still checked.
    let parse = |flags: &[&str]| output_of(clean_command(built_program("hawser")?).args(flags).arg("--help"));
    for bad in ["--absent=1", "--listen=nowhere"] {
        assert!(parse(&["controller", bad]).is_err(), "{bad} went unnoticed");
    }
    parse(&arguments(objects.controller()?))?;
    assert_eq!(objects.names("DaemonSet").len(), PROVIDERS.len() + 1);
    for plugin in objects.of_kind("DaemonSet") {
        let flags = arguments(&plugin["spec"]["template"]).join("\n").replace("$(NODE_NAME)", "node-a");
        parse(&flags.lines().collect::<Vec<_>>())?;
    }
    Ok(())
}

#[tokio::test]
async fn credentials_reach_the_controller_and_no_node() -> Result<()> {
    let azure = json!({"configHostPath": "", "configSecret": {"name": "azure"}});
    let objects =
        Helm::offline().await?.template(&everything_with(json!({"providers": {"azure": azure}})))?;
    let controller = objects.controller()?;
    let (env, volumes) = (&container(controller)["env"], &controller["spec"]["volumes"]);

    assert_eq!(env[1]["valueFrom"]["secretKeyRef"], json!({"name": "aws-secret", "key": "key_id"}));
    assert_eq!(env[2]["valueFrom"]["secretKeyRef"], json!({"name": "aws-secret", "key": "access_key"}));

    let items = |key, path| json!([{"key": key, "path": path}]);
    let mounts = &container(controller)["volumeMounts"];
    assert!(arguments(controller).contains(&"--azure-config=/etc/hawser/azure/azure.json"));
    assert_eq!(
        mounts[0],
        json!({"name": volumes[0]["name"], "mountPath": "/etc/hawser/azure", "readOnly": true})
    );
    assert_eq!(
        volumes[0]["secret"],
        json!({"secretName": "azure", "items": items("cloud-config", "azure.json")})
    );
    assert!(
        !objects.names("Role").contains(&"hawser-azure-config"),
        "a mounted file needs no right to Secrets"
    );
    assert_eq!(controller["metadata"]["labels"]["azure.workload.identity/use"], "true");
    let account = &objects.get("ServiceAccount", "hawser")?["metadata"];
    assert_eq!(account["annotations"], json!({"azure.workload.identity/client-id": "1-a"}));

    assert!(arguments(controller).contains(&"--gce-cloud-config=/etc/hawser/gce/cloud-config"));
    assert_eq!(
        env[3],
        json!({"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/etc/hawser/gce/key.json"})
    );
    assert!(
        mounts
            .as_array()
            .unwrap()
            .contains(&json!({"name": "gce-config", "mountPath": "/etc/hawser/gce", "readOnly": true}))
    );
    let sources = json!([
        {"secret": {"name": "gce", "items": items("cloud-config", "cloud-config")}},
        {"secret": {"name": "cloud-sa", "items": items("cloud-sa.json", "key.json")}},
    ]);
    assert_eq!(mounted_at(controller, "/etc/hawser/gce")?["projected"]["sources"], sources);

    assert_eq!(objects.get("ServiceAccount", "hawser-node")?["metadata"]["annotations"], Value::Null);
    for provider in PROVIDERS {
        let node = objects.node(provider)?.to_string();
        assert!(
            !["secret", "workload.identity", "azure.json"].iter().any(|word| node.contains(word)),
            "{node}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn optional_objects_follow_the_values_and_the_version() -> Result<()> {
    let helm = Helm::offline().await?;
    let least = helm.template(&aws_with(json!({"controller": {"replicas": 1}})))?;
    for kind in
        ["DaemonSet", "PodDisruptionBudget", "StorageClass", "ValidatingAdmissionPolicy", "ServiceMonitor"]
    {
        assert_eq!(least.names(kind), [""; 0], "{kind}");
    }
    assert_eq!(least.names("ServiceAccount"), ["hawser"]);
    assert_eq!([least.names("ClusterRole"), least.names("Role")], [["hawser"]; 2]);
    let role = least.get("ClusterRole", "hawser")?.to_string();
    assert!(!["azure", "secrets", "vmware"].iter().any(|word| role.contains(word)), "{role}");
    // With no cluster to check the usual namespaces against, a vendor's lease counts anywhere.
    assert!(!arguments(least.controller()?).concat().contains("--sidecar-namespaces"));

    let old = helm.template_for("v1.29.15-eks-4096722", &everything_with(json!({})))?;
    assert_eq!(old.names("DaemonSet").len(), PROVIDERS.len());
    assert_eq!(old.names("ValidatingAdmissionPolicy"), [""; 0]);
    assert_eq!(
        old.get("CSIDriver", "ebs.csi.aws.com")?["spec"].get("nodeAllocatableUpdatePeriodSeconds"),
        None
    );
    Ok(())
}
