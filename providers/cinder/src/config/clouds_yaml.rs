//! `clouds.yaml` and the `secure.yaml` beside it, in the keys of `cloud.conf`.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use hawser_provider_common::{ConfigError, read_file, text_of};
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct File {
    #[serde(default)]
    clouds: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: BTreeMap<String, Option<String>>,
    region_name: Option<String>,
    interface: Option<String>,
    endpoint_type: Option<String>,
    cacert: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

pub(super) fn read(
    file: Option<String>,
    cloud: Option<String>,
) -> Result<BTreeMap<String, String>, ConfigError> {
    let path = file.map(PathBuf::from).or_else(find);
    let path = path.ok_or_else(|| {
        ConfigError("use-clouds is on, but there is no clouds.yaml: set clouds-file".into())
    })?;
    let mut clouds = parse(&path)?.clouds;
    let only = clouds.keys().next().filter(|_| clouds.len() == 1).cloned();
    let name = cloud.or(env::var("OS_CLOUD").ok()).or(only);
    let name =
        name.ok_or_else(|| ConfigError(format!("set cloud to one of the clouds in {}", path.display())))?;
    let entry = clouds
        .remove(&name)
        .ok_or_else(|| ConfigError(format!("{} has no cloud {name:?}", path.display())))?;

    let secure = path.with_file_name("secure.yaml");
    let secrets = if secure.exists() { parse(&secure)?.clouds.remove(&name) } else { None };
    Ok([entry].into_iter().chain(secrets).flat_map(Entry::values).collect())
}

/// Where OpenStack's own clients look.
fn find() -> Option<PathBuf> {
    let in_home = env::home_dir().map(|home| home.join(".config/openstack/clouds.yaml"));
    let usual = [Some("clouds.yaml".into()), in_home, Some("/etc/openstack/clouds.yaml".into())];
    let named = env::var_os("OS_CLIENT_CONFIG_FILE").map(PathBuf::from);
    named.or_else(|| usual.into_iter().flatten().find(|path: &PathBuf| path.exists()))
}

/// The parser's own message quotes the text, which holds secrets.
fn parse(path: &Path) -> Result<File, ConfigError> {
    let bytes = read_file(path)?;
    let text = text_of(&bytes).map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
    serde_saphyr::from_str(text).map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        ConfigError(format!("{} is not a valid clouds.yaml{place}", path.display()))
    })
}

impl Entry {
    fn values(self) -> impl Iterator<Item = (String, String)> {
        let auth = self.auth.into_iter().map(|(key, value)| {
            let key = match key.as_str() {
                "default_domain" | "default_domain_id" => "domain-id".into(),
                "default_domain_name" => "domain-name".into(),
                other => other.replace("project", "tenant").replace('_', "-"),
            };
            (key, value)
        });
        let rest = [
            ("region", self.region_name),
            ("os-endpoint-type", self.endpoint_type.or(self.interface)),
            ("ca-file", self.cacert),
            ("cert-file", self.cert),
            ("key-file", self.key),
        ];
        let all = auth.chain(rest.map(|(key, value)| (key.to_owned(), value)));
        all.filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_empty())?)))
    }
}
