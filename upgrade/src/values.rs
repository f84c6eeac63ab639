//! The chart values under which Hawser behaves as a vendor's controller does.

use std::collections::BTreeSet;

use hawser_provider::redact;
use k8s_openapi::api::core::v1::EnvVar;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Form, Setting, Vendor, VendorController,
    vendor::{Invocation, Mounted},
};

/// Of any driver: its socket, its logs, its metrics and its own client.
const NEEDLESS_FLAGS: [&str; 18] = [
    "v",
    "vmodule",
    "logtostderr",
    "alsologtostderr",
    "stderrthreshold",
    "legacy_stderr_threshold_behavior",
    "logging-format",
    "endpoint",
    "nodeid",
    "drivername",
    "http-endpoint",
    "metrics-address",
    "kubeconfig",
    "kube-api-qps",
    "kube-api-burst",
    "user-agent-suffix",
    "enable-otel-tracing",
    "leader-election",
];
const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
const CERTIFICATE_WORDS: [&str; 4] = ["cert", "-ca", "ssl", "pki"];
const SECRET_WORDS: [&str; 4] = ["SECRET", "KEY", "TOKEN", "PASSWORD"];

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Values(Value);

impl Values {
    /// Also returns what could not be carried over. No value of an unknown flag or of a secret is repeated.
    pub fn of(vendor: &Vendor, controller: &VendorController) -> (Self, Vec<String>) {
        let mut carrier = Carrier {
            vendor,
            driver: controller.driver(),
            namespace: controller.source.namespace(),
            pod_labels: &controller.source.object.data["spec"]["template"]["metadata"]["labels"],
            values: Self::default(),
            lost: Vec::new(),
            flags: NEEDLESS_FLAGS.into_iter().chain(vendor.needless_flags.iter().copied()).collect(),
            variables: BTreeSet::new(),
        };
        vendor.settings.iter().for_each(|setting| carrier.setting(setting));
        carrier.the_rest();
        let Carrier { mut values, lost, .. } = carrier;

        let pod = &controller.pod;
        if let Some(name) = pod.service_account_name.as_ref().filter(|_| vendor.identifies_by_service_account)
        {
            values.set("controller.serviceAccount", json!({"create": false, "name": name}));
        }
        if pod.host_network == Some(true) {
            values.set("controller.hostNetwork", json!(true));
        }
        // An identity or a config file may be only on the nodes that it runs on.
        let mut selector = pod.node_selector.clone().unwrap_or_default();
        selector.remove("kubernetes.io/os");
        if !selector.is_empty() {
            values.set("controller.nodeSelector", json!(selector));
        }
        if let Some(tolerations) = pod.tolerations.as_ref().filter(|all| !all.is_empty()) {
            values.set("controller.tolerations", json!(tolerations));
        }
        values.set("controller.sidecarNamespaces", json!(controller.lease_namespaces()));
        (values, lost)
    }

    /// Lists are joined. Of two other values, the one that is here already stays.
    pub fn merge(&mut self, other: Self) {
        fn merge(into: &mut Value, from: Value) {
            match (into, from) {
                (Value::Object(into), Value::Object(from)) => {
                    from.into_iter()
                        .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
                }
                (Value::Array(into), Value::Array(mut from)) => {
                    from.retain(|item| !into.contains(item));
                    into.extend(from);
                }
                (into @ Value::Null, from) => *into = from,
                _ => {}
            }
        }
        merge(&mut self.0, other.0);
    }

    pub(crate) fn set(&mut self, path: &str, value: Value) {
        self.merge(Self(path.rsplit('.').fold(value, |inner, key| json!({key: inner}))));
    }
}

struct Carrier<'a> {
    vendor: &'a Vendor,
    driver: Invocation<'a>,
    namespace: String,
    pod_labels: &'a Value,
    values: Values,
    lost: Vec<String>,
    /// Those that have been dealt with.
    flags: BTreeSet<&'static str>,
    variables: BTreeSet<&'static str>,
}

impl Carrier<'_> {
    fn setting(&mut self, setting: &Setting) {
        match *setting {
            Setting::Flag(flag, path, form) => {
                self.flags.insert(flag);
                self.flag(flag, path, form);
            }
            Setting::Variable(name, path) => {
                if let Some(value) = self.driver.plain_variable(name) {
                    self.variables.insert(name);
                    self.set_config(path, json!(value));
                }
            }
            Setting::SecretVariable { name, secret, key } => {
                let source =
                    self.driver.variable(name).and_then(|it| it.value_from.as_ref()?.secret_key_ref.as_ref());
                // The chart's Secret has to exist, so one that is optional stays a plain variable.
                if let Some(source) = source.filter(|source| source.optional != Some(true)) {
                    self.variables.insert(name);
                    self.set_config(secret, json!(source.name));
                    self.set_config(key, json!(source.key));
                }
            }
            Setting::File { flag, variable, usual, source, host_path } => {
                self.flags.insert(flag);
                self.variables.insert(variable);
                let named = self.driver.flag(flag).or(self.driver.plain_variable(variable));
                let (is_named, file) = (named.is_some(), named.unwrap_or(usual).to_owned());
                if self.driver.all_of(flag).len() > 1 {
                    self.lost.push(format!(
                        "it has --{flag} more than once, and the chart takes one file. Join them"
                    ));
                }
                match self.driver.source_of(&file) {
                    Some(Mounted::Secret { name, key } | Mounted::ConfigMap { name, key })
                        if self.fits(&file, source) =>
                    {
                        self.set_config(source, json!({"name": name, "key": key}));
                    }
                    Some(Mounted::Host(path)) if !host_path.is_empty() => {
                        self.set_config(host_path, json!(path))
                    }
                    None if !is_named => {}
                    _ => self.lost.push(format!(
                        "it reads {file} from where the chart cannot. Copy that, and name the \
                        copy in {source}"
                    )),
                }
            }
            Setting::PreferredSecret { flags, usual, source } => {
                self.flags.extend(flags);
                let [namespace, name] =
                    [0, 1].map(|at| self.driver.all_of(flags[at]).last().map_or(usual[at], String::as_str));
                let provider = self.vendor.configured_under.unwrap_or(self.vendor.provider);
                if !namespace.is_empty() && !name.is_empty() {
                    self.lost.push(format!(
                        "it prefers the Secret {namespace}/{name} to its file. If that exists, \
                            name it, or a copy in Hawser's namespace, in \
                            providers.{provider}.{source}"
                    ));
                }
            }
            Setting::PodLabel(key) => {
                if let Some(value) = self.pod_labels.get(key) {
                    self.values.set("controller.podLabels", json!({key: value}));
                }
            }
            Setting::Namespace(path) => self.set_config(path, json!(self.namespace)),
            Setting::Certificates(path) => self.certificates(path),
            Setting::UnreadVariables(names, advice) => {
                let set = names.iter().filter(|name| self.driver.variable(name).is_some());
                self.lost.extend(set.map(|name| format!("it has the variable {name}. {advice}")));
            }
            Setting::Lacking(flag, advice) => {
                self.flags.insert(flag);
                self.lost.extend(self.driver.is_on(flag).then(|| format!("it has --{flag}. {advice}")));
            }
        }
    }

    /// Only the config file says which mount it is, and that is a secret. So this goes by their paths.
    fn certificates(&mut self, path: &str) {
        let mounts = self.driver.container.volume_mounts.iter().flatten();
        let mounts =
            mounts.filter(|mount| CERTIFICATE_WORDS.iter().any(|word| mount.mount_path.contains(word)));
        for (position, mount) in mounts.enumerate() {
            let volume = self.driver.volumes().find(|volume| volume.name == mount.name);
            match volume.filter(|it| position == 0 && mount.sub_path.is_none() && it.empty_dir.is_none()) {
                Some(volume) => {
                    let mut source = json!(volume);
                    source.as_object_mut().map(|fields| fields.remove("name"));
                    self.set_config(path, json!({"volume": source, "mountPath": mount.mount_path}));
                }
                None => self.lost.push(format!(
                    "it mounts {}. If its config names a file there, add that to controller.extraVolumes and extraVolumeMounts",
                    mount.mount_path
                )),
            }
        }
    }

    /// The name of a value says whether it is for a Secret or for a ConfigMap.
    fn fits(&self, file: &str, source: &str) -> bool {
        matches!(self.driver.source_of(file), Some(Mounted::Secret { .. })) == source.ends_with("Secret")
    }

    fn flag(&mut self, flag: &str, path: &str, form: Form) {
        let Some(text) = self.driver.flag(flag) else { return };
        if text.contains("$(") {
            return self.lost.push(format!(
                "its --{flag} comes from a variable that is not in the manifest. Set {path} yourself"
            ));
        }
        let parts = || text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let value = match form {
            Form::Text => json!(text),
            Form::Switch => json!(self.driver.is_on(flag)),
            Form::List => parts().collect(),
            Form::Pairs => {
                let pairs = parts().map(|part| part.split_once('=').unwrap_or((part, "")));
                pairs.map(|(key, value)| (key.trim(), value.trim())).collect()
            }
        };
        self.values.set(&format!("providers.{}.{path}", self.vendor.provider), value);
    }

    fn the_rest(&mut self) {
        let unknown = Vec::from_iter(self.driver.flag_names().filter(|name| !self.flags.contains(name)));
        if !unknown.is_empty() {
            self.lost.push(format!(
                "Hawser has no equal of --{}. Check that you can do without",
                unknown.join(", --")
            ));
        }
        let is_shared = |name: &str| {
            PROXIES.contains(&name.to_uppercase().as_str())
                || self.vendor.shared_variables.iter().any(|start| name.starts_with(start))
        };
        for variable in self
            .driver
            .variables()
            .filter(|it| is_shared(&it.name) && !self.variables.contains(it.name.as_str()))
        {
            if may_be_secret(variable) {
                self.lost.push(format!(
                    "its variable {} may hold a secret, so it is left out. Add it to controller.extraEnv",
                    variable.name
                ));
            } else {
                self.values.set("controller.extraEnv", json!([variable]));
            }
        }
        if self.driver.container.env_from.as_ref().is_some_and(|sources| !sources.is_empty()) {
            self.lost.push(
                "it takes variables by envFrom. Add those that Hawser needs to controller.extraEnv".into(),
            );
        }
    }

    fn set_config(&mut self, path: &str, value: Value) {
        let provider = self.vendor.configured_under.unwrap_or(self.vendor.provider);
        self.values.set(&format!("providers.{provider}.{path}"), value);
    }
}

fn may_be_secret(EnvVar { name, value, .. }: &EnvVar) -> bool {
    value.as_ref().is_some_and(|value| {
        let is_named_so = SECRET_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("_FILE");
        is_named_so || value.contains('@') || redact(value) != *value
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::tests::{VENDOR, workload};

    #[test]
    fn settings_carry_over_and_what_cannot_is_named_without_its_value() {
        let args = [
            "--extra-tags=a.b=1, c=x=y",
            "--zones=a,b",
            "--topology=false",
            "--config=/c/cloud.conf",
            "--magic",
            "--v=5",
            "--batching",
            "--password=hunter2",
        ];
        let env = json!([
            {"name": "CLOUD_REGION", "value": "north"},
            {"name": "CLOUD_KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
            {"name": "CLOUD_TOKEN", "value": "hunter2"},
            {"name": "HTTPS_PROXY", "value": "http://me:hunter2@proxy"},
            {"name": "CLOUD_ENDPOINT", "value": "https://cloud.example"},
            {"name": "CSI_ENDPOINT", "value": "unix:///csi"},
        ]);
        let driver = json!({"name": "disk-plugin", "args": args, "env": env, "volumeMounts": [{"name": "config", "mountPath": "/c"}]});
        let controller =
            VendorController::recognise(&workload("csi", 1, vec![driver]), &VENDOR, VENDOR.usual_driver);
        let (values, lost) = Values::of(&VENDOR, &controller.unwrap().unwrap());
        let provider = json!({
            "extraTags": {"a.b": "1", "c": "x=y"},
            "zones": ["a", "b"],
            "withTopology": false,
            "region": "north",
            "credentials": {"name": "s", "key": "k"},
            "configSecret": {"name": "cloud", "key": "cloud.conf"},
        });
        let controller = json!({
            "extraEnv": [{"name": "CLOUD_ENDPOINT", "value": "https://cloud.example"}],
            "serviceAccount": {"create": false, "name": "disk"},
            "sidecarNamespaces": ["storage"],
        });
        assert_eq!(json!(values), json!({"providers": {"example": provider}, "controller": controller}));
        assert_eq!(lost.len(), 4, "{lost:?}");
        for (text, word) in lost.iter().zip(["no magic", "--password", "CLOUD_TOKEN", "HTTPS_PROXY"]) {
            assert!(text.contains(word) && !text.contains("hunter2"), "{text}");
        }
    }
}
