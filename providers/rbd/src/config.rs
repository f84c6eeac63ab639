//! Settings, ceph-csi's list of clusters, and the user that a Secret names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hawser_provider::{AccountId, Error, ErrorClass, Password, Secrets};
use hawser_provider_common::{ConfigError, read_file, text_of};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Programs, Runner, ids::check_name};

pub const DEFAULT_CONFIG: &str = "/etc/ceph-csi-config/config.json";
pub const DEFAULT_DRIVER: &str = "rbd.csi.ceph.com";
pub const DEFAULT_INSTANCE: &str = "default";

/// What fits in a handle of 128 characters.
const LONGEST_CLUSTER_ID: usize = 64;

#[derive(Clone)]
pub struct Options {
    /// ceph-csi's `config.json`.
    pub config: PathBuf,
    /// More settings for Ceph's programs.
    pub ceph_conf: Option<PathBuf>,
    pub driver: String,
    /// Names the journal's directories.
    pub instance: String,
    /// ceph-csi's name for this Kubernetes cluster, which new images get in their metadata.
    pub cluster_name: Option<String>,
    /// The node labels that make up the topology.
    pub domain_labels: Vec<String>,
    /// For each run of a program.
    pub deadline: Duration,
    pub runner: Arc<dyn Runner>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            config: DEFAULT_CONFIG.into(),
            ceph_conf: None,
            driver: DEFAULT_DRIVER.into(),
            instance: DEFAULT_INSTANCE.into(),
            cluster_name: None,
            domain_labels: Vec::new(),
            deadline: Duration::from_secs(45),
            runner: Arc::new(Programs),
        }
    }
}

impl Options {
    /// It lasts as long as the process, which makes one provider.
    pub(crate) fn driver_name(&self) -> Result<&'static str, ConfigError> {
        let name = &self.driver;
        let is_part =
            |part: &str| !part.is_empty() && part.trim_matches('-') == part && is_made_of(part, "-");
        if name.len() > 63 || !name.split('.').all(is_part) {
            return Err(ConfigError(format!(
                "driver name {name:?} is not a domain name of up to 63 characters"
            )));
        }
        Ok(name.clone().leak())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Cluster {
    #[serde(rename = "clusterID")]
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) monitors: Vec<String>,
    #[serde(default)]
    pub(crate) rbd: RbdSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RbdSettings {
    pub(crate) rados_namespace: String,
    pub(crate) net_namespace_file_path: String,
}

impl Cluster {
    /// Checked at each use, so that one bad entry does not stop the others.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let bad = |what: String| Err(Error::invalid(format!("Ceph cluster {:?} {what}", self.id)));
        if self.id.len() > LONGEST_CLUSTER_ID {
            return bad(format!("has an ID of more than {LONGEST_CLUSTER_ID} bytes"));
        }
        if self.monitors.is_empty() {
            return bad("has no monitors".into());
        }
        if let Some(monitor) = self.monitors.iter().find(|it| it.is_empty() || !is_made_of(it, ".:,/[]_-")) {
            return bad(format!("has the monitor {monitor:?}, which is not an address"));
        }
        match self.rbd.rados_namespace.as_str() {
            "" => Ok(()),
            namespace => check_name("radosNamespace", namespace).map(drop),
        }
    }
}

pub(crate) fn read_clusters(path: &Path) -> Result<Vec<Cluster>, ConfigError> {
    parse_clusters(&read_file(path)?)
        .map_err(|cause| ConfigError(format!("{} is not a list of Ceph clusters: {cause}", path.display())))
}

fn parse_clusters(bytes: &[u8]) -> Result<Vec<Cluster>, ConfigError> {
    serde_json::from_str(&without_comments(text_of(bytes)?)).map_err(|error| ConfigError(error.to_string()))
}

/// Keeps the line breaks, so that an error names the right line.
fn without_comments(mut text: &str) -> String {
    let (mut kept, mut in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(next) = text.chars().next() {
        let comment = match text.as_bytes() {
            _ if in_string => None,
            [b'#', ..] | [b'/', b'/', ..] => Some(text.find('\n').unwrap_or(text.len())),
            [b'/', b'*', ..] => text[2..].find("*/").map(|end| end + 4),
            _ => None,
        };
        let (taken, rest) = text.split_at(comment.unwrap_or(next.len_utf8()));
        kept.extend(taken.chars().filter(|it| comment.is_none() || *it == '\n'));
        in_string ^= next == '"' && !is_escaped;
        is_escaped = in_string && next == '\\' && !is_escaped;
        text = rest;
    }
    kept
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
}

#[derive(Debug)]
pub(crate) struct User {
    /// Without `client.`.
    pub(crate) id: String,
    pub(crate) key: Password,
}

impl User {
    /// A Secret of the in-tree plugin has `key`, and perhaps `adminId`.
    pub(crate) fn from_secrets(secrets: &Secrets) -> Result<Self, Error> {
        let get = |key: &str| secrets.expose(key).map(str::trim).filter(|value| !value.is_empty());
        let denied = |cause: &str| {
            Error::new(ErrorClass::Denied, cause)
                .advise("Name a Secret with the keys userID and userKey in the class or the volume")
        };
        let (id, key) = match (get("key"), get("userID"), get("userKey")) {
            (Some(key), ..) => (get("adminId").unwrap_or("admin"), key),
            (None, Some(id), Some(key)) => (id, key),
            _ if secrets.is_empty() => return Err(denied("no Secret names a Ceph user")),
            (None, None, _) => return Err(denied("the Secret has no userID")),
            (None, _, None) => return Err(denied("the Secret has no userKey")),
        };
        // Neither is quoted, since the two may have been swapped.
        if id.len() > 255 || !is_made_of(id, "._-@") {
            return Err(denied("the Secret's user is not up to 255 letters, digits and any of ._-@"));
        }
        if key.len() > 1024 || !is_made_of(key, "+/=") {
            return Err(denied("the Secret's key is not a Ceph key, which is in base64"));
        }
        Ok(Self { id: id.into(), key: Password::new(key) })
    }

    /// It changes with the key.
    pub(crate) fn account_id(&self) -> AccountId {
        let digest = Sha256::digest(self.key.expose());
        AccountId::new(format!("client.{}/{}", self.id, hex::encode(&digest[..8])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(entries: &[(&str, &str)]) -> Result<User, Error> {
        User::from_secrets(&entries.iter().map(|&(key, value)| (key.into(), value.into())).collect())
    }

    #[test]
    fn the_list_reads_the_same_with_a_bom_crlf_and_comments() {
        let plain = r##"[{"clusterID": "a#;//\"\\", "monitors": ["m:1"], "cephFS": {}}]"##;
        let noisy = format!("\u{feff}# \"one\r\n/* é\r\n */{} // three\r\n", plain.replace(", ", ",\r\n"));
        let clusters = parse_clusters(plain.as_bytes()).unwrap();
        assert_eq!(clusters[0].id, "a#;//\"\\");
        assert_eq!(parse_clusters(noisy.as_bytes()).unwrap(), clusters);
        assert!(parse_clusters(b"/*\n*/[{}]").unwrap_err().0.contains("`clusterID` at line 2"));
        assert!(parse_clusters(b"[] /*/").is_err());
    }

    #[test]
    fn a_monitor_is_an_address() {
        let check = |monitor: &str| {
            Cluster { id: "a".into(), monitors: vec![monitor.into()], rbd: RbdSettings::default() }.check()
        };
        for good in ["mon-a.ceph:6789", "[v2:10.0.0.1:3300/0,v1:10.0.0.1:6789/0]", "[fd00::1]:6789"] {
            assert_eq!(check(good), Ok(()));
        }
        for bad in ["", "a --id=admin", "$host"] {
            assert!(check(bad).unwrap_err().cause.ends_with("not an address"));
        }
    }

    #[test]
    fn a_secret_has_either_form_and_a_new_key_is_a_new_account() {
        let (old, new) =
            (user(&[("key", "QQ==")]).unwrap(), user(&[("userID", "admin\r\n"), ("userKey", "Qg==\n")]));
        let new = new.unwrap();
        assert_eq!((&*old.id, &*new.id, new.key.expose()), ("admin", "admin", "Qg=="));
        assert_ne!(old.account_id(), new.account_id());
        assert_eq!(user(&[("userID", "a")]).unwrap_err().cause, "the Secret has no userKey");
        let cause = user(&[("userID", "a"), ("userKey", "p#;\\w")]).unwrap_err().cause;
        assert_eq!(cause, "the Secret's key is not a Ceph key, which is in base64");
    }
}
