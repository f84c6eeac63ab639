//! The vendor's `csi-vsphere.conf`.

use std::{collections::BTreeMap, path::Path};

use hawser_provider::{BETA_ZONE_LABEL, Password};
use hawser_provider_common::{
    ConfigError,
    http::private_url,
    ini::{self, Entry, Section},
    read_file,
};
use url::Url;

pub(crate) const TOPOLOGY_PREFIX: &str = "topology.csi.vmware.com/";
const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
const LONGEST_CLUSTER_ID: usize = 64;
const MOST_CATEGORIES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Whether a paravirtual SCSI controller takes 64 disks, and not 15. The file has no key for it.
    pub high_density: bool,
    pub(crate) servers: Vec<Server>,
    pub(crate) cluster_id: Option<String>,
    pub(crate) distribution: Option<String>,
    pub(crate) topology: Topology,
    pub(crate) snapshot_limits: SnapshotLimits,
}

/// The node label for each category of tags. Empty where there are no zones.
pub(crate) type Topology = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Server {
    /// As the file has it, which is how the vendor's records name it.
    pub(crate) host: String,
    pub(crate) url: Url,
    pub(crate) user: String,
    pub(crate) password: Password,
    pub(crate) trust: Trust,
    /// Names or inventory paths. Empty means all.
    pub(crate) datacenters: Vec<String>,
    pub(crate) migration_datastore_url: Option<String>,
}

/// What vouches for the server's certificate. With nothing, the system's roots do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trust {
    pub(crate) anything: bool,
    /// In PEM.
    pub(crate) roots: Option<Vec<u8>>,
    /// The certificate's SHA-1 or SHA-256.
    pub(crate) thumbprint: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SnapshotLimits {
    pub(crate) usual: usize,
    pub(crate) vsan: usize,
    pub(crate) vvol: usize,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_file(path)?).map_err(|error| ConfigError(format!("{}: {error}", path.display())))
    }

    /// It also reads any `ca-file`. Keys that only the vendor's programs use are skipped.
    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        let file = File(ini::parse(bytes)?);
        let mut servers = Vec::<Server>::new();
        for section in file.0.iter().filter(|section| section.name == "virtualcenter") {
            if !servers.iter().any(|server| server.host == section.subsection) {
                servers.push(file.server(&section.subsection)?);
            }
        }
        let (cluster_id, topology) = (text(file.entry("global", "", "cluster-id"))?, file.topology()?);
        let refuse = |why: &str| Err(ConfigError(why.into()));
        if servers.is_empty() {
            return refuse("there is no [VirtualCenter \"host\"] section");
        }
        if servers.len() > 1 && topology.is_empty() {
            return refuse("several vCenters need topology-categories under [Labels]");
        }
        if cluster_id.as_ref().is_some_and(|id| id.len() > LONGEST_CLUSTER_ID) {
            return refuse(&format!("cluster-id is longer than {LONGEST_CLUSTER_ID} characters"));
        }
        Ok(Self {
            high_density: false,
            servers,
            cluster_id,
            distribution: text(file.entry("global", "", "cluster-distribution"))?,
            topology,
            snapshot_limits: file.snapshot_limits()?,
        })
    }
}

struct File(Vec<Section>);

impl File {
    /// The last one wins.
    fn entry(&self, name: &str, subsection: &str, key: &str) -> Option<&Entry> {
        let sections =
            self.0.iter().filter(|section| section.name == name && section.subsection == subsection);
        sections.flat_map(|section| &section.entries).rfind(|entry| entry.key == key)
    }

    fn server(&self, host: &str) -> Result<Server, ConfigError> {
        // As for the vendor, an empty value leaves the global one in force.
        let setting = |key: &str| {
            let own = self.entry("virtualcenter", host, key);
            own.filter(|own| own.password() != Ok(Password::default())).or(self.entry("global", "", key))
        };
        let flag =
            |name, subsection| self.entry(name, subsection, "insecure-flag").map_or(Ok(false), Entry::flag);
        let url = address(host, setting("port").map(Entry::number).transpose()?)?;
        let missing = |key| ConfigError(format!("vCenter {host} has no {key}"));
        let password = setting("password").map(Entry::password).transpose()?;
        Ok(Server {
            host: host.into(),
            url,
            user: text(setting("user"))?.ok_or_else(|| missing("user"))?,
            password: password
                .filter(|given| *given != Password::default())
                .ok_or_else(|| missing("password"))?,
            trust: Trust {
                anything: flag("virtualcenter", host)? || flag("global", "")?,
                roots: text(setting("ca-file"))?.map(|path| read_file(path.as_ref())).transpose()?,
                thumbprint: setting("thumbprint").map(thumbprint).transpose()?.flatten(),
            },
            datacenters: list(setting("datacenters"))?,
            migration_datastore_url: text(setting("migration-datastore-url"))?,
        })
    }

    fn topology(&self) -> Result<Topology, ConfigError> {
        let label = |key| self.entry("labels", "", key);
        let categories = list(label("topology-categories"))?;
        match (text(label("zone"))?, text(label("region"))?) {
            (None, None) if categories.len() > MOST_CATEGORIES => {
                Err(ConfigError(format!("topology-categories names more than {MOST_CATEGORIES} categories")))
            }
            (None, None) => {
                Ok(categories.iter().map(|name| (name.clone(), format!("{TOPOLOGY_PREFIX}{name}"))).collect())
            }
            (Some(zone), Some(region)) if categories.is_empty() => {
                [(zone, BETA_ZONE_LABEL), (region, BETA_REGION)]
                    .into_iter()
                    .map(|(category, usual)| {
                        let label = text(self.entry("topologycategory", &category, "label"))?;
                        Ok((category, label.unwrap_or_else(|| usual.into())))
                    })
                    .collect()
            }
            _ => {
                Err(ConfigError("[Labels] takes either topology-categories, or both zone and region".into()))
            }
        }
    }

    fn snapshot_limits(&self) -> Result<SnapshotLimits, ConfigError> {
        let limit = |key, otherwise: usize| {
            let given = self.entry("snapshot", "", key).map(Entry::number::<usize>).transpose()?;
            Ok::<_, ConfigError>(given.filter(|limit| *limit > 0).unwrap_or(otherwise))
        };
        let usual = limit("global-max-snapshots-per-block-volume", 3)?;
        Ok(SnapshotLimits {
            usual,
            vsan: limit("granular-max-snapshots-per-block-volume-vsan", usual)?,
            vvol: limit("granular-max-snapshots-per-block-volume-vvol", usual)?,
        })
    }
}

fn address(host: &str, port: Option<u16>) -> Result<Url, ConfigError> {
    let written = match host {
        _ if host.contains("://") => host.to_owned(),
        _ if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("https://[{host}]"),
        _ => format!("https://{host}"),
    };
    let mut url = private_url("the host of a [VirtualCenter] section", &written)?;
    let is_bare = url.path() == "/" && !written.contains(['@', '?', '#']);
    if !is_bare || url.set_port(url.port().or(port)).is_err() {
        return Err(ConfigError("a [VirtualCenter] section is named by more than a host and a port".into()));
    }
    Ok(url)
}

fn text(entry: Option<&Entry>) -> Result<Option<String>, ConfigError> {
    Ok(entry.map(Entry::text).transpose()?.filter(|text| !text.is_empty()))
}

fn list(entry: Option<&Entry>) -> Result<Vec<String>, ConfigError> {
    let text = text(entry)?.unwrap_or_default();
    Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect())
}

fn thumbprint(entry: &Entry) -> Result<Option<Vec<u8>>, ConfigError> {
    match hex::decode(entry.text()?.replace(':', "")) {
        Ok(digest) if matches!(digest.len(), 0 | 20 | 32) => Ok((!digest.is_empty()).then_some(digest)),
        _ => Err(entry.fault("is not a SHA-1 or SHA-256 sum in hexadecimal")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "[VirtualCenter \"vc\"]\nuser = u\npassword = p\n";

    fn parse(more: &str) -> Result<Config, String> {
        Config::parse(format!("{SERVER}{more}").as_bytes()).map_err(|error| error.0)
    }

    #[test]
    fn a_file_reads_the_same_however_it_is_written() {
        let plain = "[Global]\ncluster-id=one\n[VirtualCenter \"vc\"]\nuser=CORP\\kube\npassword=p#a;s\\s\n\
                     port=8443\ndatacenters=a,f/b\n";
        let ornate = "\u{feff}; ours\r\n[global]\r\nCluster-ID = \"one\" # why\r\nport = \"8443\"\r\n\
                      password = \"p#a;s\\\\s\"\r\nquery-limit = 9\r\n[VirtualCenter \"vc\"]\r\npassword = \"\"\r\n\
                      user = \"CORP\\\\kube\"\r\ndatacenters = \"a, f/b\"\r\n[NetPermissions \"A\"]\r\nips = *\r\n";
        let config = Config::parse(plain.as_bytes()).unwrap();
        assert_eq!(Config::parse(ornate.as_bytes()).unwrap(), config);
        let server = &config.servers[0];
        assert_eq!((server.url.as_str(), &*server.user), ("https://vc:8443/", r"CORP\kube"));
        assert_eq!(server.password, Password::new(r"p#a;s\s"));
        assert!(!format!("{config:?}").contains("p#a"));
    }

    #[test]
    fn categories_become_the_vendors_labels() {
        let labels = |more| Vec::from_iter(parse(more).unwrap().topology.into_values());
        assert_eq!(labels("[Labels]\ntopology-categories = k8s-zone"), ["topology.csi.vmware.com/k8s-zone"]);
        assert_eq!(
            labels("[Labels]\nzone=z\nregion=r\n[TopologyCategory \"z\"]\nlabel=own"),
            [BETA_REGION, "own"]
        );
    }

    #[test]
    fn what_cannot_work_is_named() {
        for (more, words) in [
            ("thumbprint = AB:CD", "line 4: thumbprint is not"),
            ("port = 443443", "line 4: port"),
            ("[VirtualCenter \"other\"]\nuser = u", "vCenter other has no password"),
            ("[VirtualCenter \"other\"]\nuser = u\npassword = p", "need topology-categories"),
            ("[VirtualCenter \"http://vc\"]", "not an https URL"),
            ("[VirtualCenter \"u:p@vc\"]", "more than a host and a port"),
            ("[Labels]\nzone = z", "both zone and region"),
            ("[Labels]\ntopology-categories = a,b,c,d,e,f", "more than 5"),
        ] {
            let error = parse(more).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
        assert!(Config::parse(b"[Global]").unwrap_err().0.contains("no [VirtualCenter"));
    }
}
