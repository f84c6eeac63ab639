//! Running Helm on the chart.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hawser_local_cluster::{ControlPlane, Options, Programs, Tool, clean_command};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(crate) const PROVIDERS: [&str; 7] = ["aws", "azure", "azure-files", "cinder", "gce", "rbd", "vsphere"];

pub(crate) fn deploy_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy")
}

/// The least that installs, with `changes` merged in.
pub(crate) fn aws_with(changes: Value) -> Value {
    let mut values = json!({
        "image": {"repository": "registry.example:5000/team/hawser"},
        "providers": {"aws": {"enabled": true}},
    });
    json_patch::merge(&mut values, &changes);
    values
}

/// The same with other providers in place of AWS, each enabled with its node plugin.
pub(crate) fn only(providers: Value) -> Value {
    let mut values = aws_with(json!({"providers": {"aws": {"enabled": false}}}));
    for name in providers.as_object().into_iter().flat_map(Map::keys) {
        values["providers"][name] = json!({"enabled": true, "node": {"enabled": true}});
    }
    json_patch::merge(&mut values["providers"], &providers);
    values
}

/// The value of `providers.cinder.clouds` for the regions `one` and `two`.
pub(crate) fn two_clouds() -> Value {
    let cloud = |name| json!({"nodeSelector": {"region": name}, "additionalTopology": {"region": name}});
    json!({"one": cloud("one"), "two": cloud("two")})
}

/// Values that give every flag, and every object of Kubernetes' own kinds.
pub(crate) fn everything_with(changes: Value) -> Value {
    let pod = json!({
        "hostNetwork": true,
        "podLabels": {"team": "storage"},
        "podAnnotations": {"note": "1"},
        "extraArgs": ["--context=other"],
        "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}],
        "extraVolumes": [{"name": "certificates", "configMap": {"name": "certificates"}}],
        "extraVolumeMounts": [{"name": "certificates", "mountPath": "/etc/ssl/certs"}],
    });
    let mut values = aws_with(json!({
        "image": {"pullSecrets": ["registry"]},
        "providers": {
            "aws": {
                "region": "eu-west-1",
                "credentialsSecret": {"name": "aws-secret"},
                "extraTags": {"team": "storage"},
                "k8sTagClusterId": "prod",
            },
            "azure": {"configHostPath": "/etc/kubernetes/azure.json", "workloadIdentity": {"clientId": "1-a"}},
            "azure-files": {"storageSuffix": "core.usgovcloudapi.net", "secretNamespaces": ["default"]},
            "cinder": {"ca": {"volume": {"hostPath": {"path": "/etc/cacert"}}}, "secretNamespaces": ["default"]},
            "gce": {
                "credentialsSecret": {"name": "cloud-sa"},
                "configSecret": {"name": "gce"},
                "extraLabels": {"team": "storage"},
            },
            "rbd": {
                "domainLabels": ["topology.kubernetes.io/zone", "rack"],
                "cephConfigMap": {"name": "ceph-config"},
                "storageClass": {"parameters": {"clusterID": "a", "pool": "b"}},
            },
            "vsphere": {"ca": {"volume": {"configMap": {"name": "ca"}}}, "namespace": "default"},
        },
        "controller": pod,
        "node": pod,
    }));
    let on = json!({"enabled": true, "node": {"enabled": true, "volumeLimit": 7}, "storageClass": {"create": true}});
    for provider in PROVIDERS {
        json_patch::merge(&mut values["providers"][provider], &on);
    }
    json_patch::merge(
        &mut values["controller"],
        &json!({
            "clusterId": "prod",
            "sidecarNamespaces": ["a", "b"],
            "awaitUpgrade": true,
            "failover": {"enabled": true, "fenceAfter": "2m", "holdForcedDetach": true},
            "holdFor": "7d",
            "copyLabels": ["team", "example.com/cost-centre"],
        }),
    );
    json_patch::merge(&mut values, &changes);
    values
}

pub(crate) struct Helm {
    pub(crate) program: PathBuf,
    home: TempDir,
    kubeconfig: PathBuf,
}

impl Helm {
    /// With no cluster.
    pub(crate) async fn offline() -> Result<Self> {
        let program = Tool::Helm.ensure(|step| eprintln!("{step}")).await?;
        let home = TempDir::new()?;
        Ok(Self { program, kubeconfig: home.path().join("absent"), home })
    }

    /// With a new cluster.
    pub(crate) async fn online() -> Result<(Self, ControlPlane)> {
        let programs = Programs::ensure(|step| eprintln!("{step}")).await?;
        let cluster = ControlPlane::start(&programs, Options::default()).await?;
        Ok((Self { kubeconfig: cluster.kubeconfig(), ..Self::offline().await? }, cluster))
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String> {
        output_of(self.command().args(arguments))
    }

    /// Runs `helm ARGUMENTS CHART --values VALUES`.
    pub(crate) fn on_chart(&self, arguments: &[&str], values: &Value) -> Result<String> {
        let file = self.home.path().join("values.json");
        fs::write(&file, values.to_string())?;
        output_of(self.command().args(arguments).arg(deploy_dir().join("chart")).arg("--values").arg(file))
    }

    /// Installs or upgrades the release `hawser`, and returns what Helm printed.
    pub(crate) fn install(&self, namespace: &str, values: &Value) -> Result<String> {
        self.on_chart(&["upgrade", "--install", "--namespace", namespace, "hawser"], values)
    }

    pub(crate) fn template(&self, values: &Value) -> Result<Objects> {
        self.template_for("1.34.0", values)
    }

    pub(crate) fn template_for(&self, kubernetes: &str, values: &Value) -> Result<Objects> {
        let arguments = ["template", "--kube-version", kubernetes, "--namespace=kube-system", "hawser"];
        Objects::parse(&self.on_chart(&arguments, values)?)
    }

    /// What the release `hawser` holds.
    pub(crate) fn manifest(&self, namespace: &str) -> Result<Objects> {
        Objects::parse(&self.run(&["get", "manifest", "--namespace", namespace, "hawser"])?)
    }

    fn command(&self) -> Command {
        let mut command = clean_command(&self.program);
        command.env("HOME", self.home.path()).env("KUBECONFIG", &self.kubeconfig);
        command
    }
}

/// The standard output of a command that succeeds. A failure quotes both outputs.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{}: {stderr}{stdout}", output.status);
    Ok(stdout.into_owned())
}

pub(crate) struct Objects(Vec<Value>);

impl Objects {
    fn parse(yaml: &str) -> Result<Self> {
        Ok(Self(serde_saphyr::from_multiple(yaml)?))
    }

    pub(crate) fn names(&self, kind: &str) -> Vec<&str> {
        self.of_kind(kind).filter_map(|object| object["metadata"]["name"].as_str()).collect()
    }

    pub(crate) fn get(&self, kind: &str, name: &str) -> Result<&Value> {
        let found = self.of_kind(kind).find(|object| object["metadata"]["name"] == name);
        found.with_context(|| format!("no {kind} {name} among {:?}", self.names(kind)))
    }

    /// The controller's pod template.
    pub(crate) fn controller(&self) -> Result<&Value> {
        Ok(&self.get("Deployment", "hawser-controller")?["spec"]["template"])
    }

    /// A node plugin's pod template.
    pub(crate) fn node(&self, provider: &str) -> Result<&Value> {
        Ok(&self.get("DaemonSet", &format!("hawser-node-{provider}"))?["spec"]["template"])
    }

    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }
}

pub(crate) fn container(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

pub(crate) fn arguments(pod: &Value) -> Vec<&str> {
    container(pod)["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The volume of which the container has all at `folder`. Kubelet would never update a part of one.
pub(crate) fn mounted_at<'a>(pod: &'a Value, folder: &str) -> Result<&'a Value> {
    let find =
        |list: &'a Value, key: &str, value: &Value| list.as_array()?.iter().find(|item| item[key] == *value);
    let mount = find(&container(pod)["volumeMounts"], "mountPath", &json!(folder));
    let mount = mount.with_context(|| format!("nothing is mounted at {folder}"))?;
    ensure!(mount.get("subPath").is_none(), "{mount}");
    find(&pod["spec"]["volumes"], "name", &mount["name"]).with_context(|| format!("no volume for {mount}"))
}
