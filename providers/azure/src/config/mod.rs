//! `azure.json`, as the vendor's driver reads it.

mod comments;
mod rotation;

use std::{collections::BTreeMap, path::PathBuf};

use hawser_provider::{Password, keeps_credentials_private};
pub use hawser_provider_common::ConfigError;
use serde_json::Value;
use url::Url;

pub(crate) use self::rotation::Rotation;
use crate::ids::{self, Group};

struct Cloud {
    names: &'static [&'static str],
    manager: &'static str,
    authority: &'static str,
    storage_suffix: &'static str,
}

/// The first is the default.
const CLOUDS: [Cloud; 3] = [
    Cloud {
        names: &["AzurePublicCloud", "AzureCloud"],
        manager: "https://management.azure.com",
        authority: "https://login.microsoftonline.com",
        storage_suffix: "core.windows.net",
    },
    Cloud {
        names: &["AzureChinaCloud"],
        manager: "https://management.chinacloudapi.cn",
        authority: "https://login.chinacloudapi.cn",
        storage_suffix: "core.chinacloudapi.cn",
    },
    Cloud {
        names: &["AzureUSGovernmentCloud", "AzureUSGovernment"],
        manager: "https://management.usgovcloudapi.net",
        authority: "https://login.microsoftonline.us",
        storage_suffix: "core.usgovcloudapi.net",
    },
];

const METADATA_SERVICE: &str = "http://169.254.169.254";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where disks go, and where machines are, unless a class or a node says otherwise.
    pub(crate) group: Group,
    pub(crate) location: String,
    pub(crate) edge_zone: Option<String>,
    /// Whether a node's name may be that of an instance of a uniform scale set.
    pub(crate) uniform_scale_sets: bool,
    pub(crate) endpoint: Url,
    pub(crate) token_scope: String,
    pub(crate) login: Login,
    pub(crate) rotation: Option<Rotation>,
    home: Home,
}

/// Where the cluster lives. The names of its network are as the file has them, and unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Home {
    pub subscription: String,
    pub group: String,
    pub location: String,
    /// Ends the host names of storage accounts.
    pub storage_suffix: &'static str,
    pub network_subscription: Option<String>,
    pub network_group: Option<String>,
    pub network: Option<String>,
    pub subnet: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Login {
    pub identity: Identity,
    /// The server that gives `identity` its tokens.
    pub server: Url,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Identity {
    ServicePrincipal { tenant: String, client: String, secret: Password },
    Workload { tenant: String, client: String, token_file: PathBuf },
    Managed { user_assigned: Option<String> },
}

impl Config {
    /// Reads the file's contents. `env` looks up the environment variables that override them.
    pub fn parse(bytes: &[u8], env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let settings = Settings { file: fields(bytes)?, env };
        let cloud = settings.text("cloud")?.unwrap_or_else(|| CLOUDS[0].names[0].into());
        let is_named = |known: &&Cloud| known.names.iter().any(|name| name.eq_ignore_ascii_case(&cloud));
        let &Cloud { manager, authority, storage_suffix, .. } =
            CLOUDS.iter().find(is_named).ok_or_else(|| {
                problem("cloud must be AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
            })?;
        let endpoint = settings.text("resourceManagerEndpoint")?;
        let endpoint = origin("resourceManagerEndpoint", endpoint.as_deref().unwrap_or(manager))?;

        let group = Group {
            subscription: settings.checked("subscriptionId", ids::is_subscription, "a subscription's ID")?,
            name: settings.checked("resourceGroup", ids::is_group, "a resource group's name")?,
        };
        let location = settings.checked("location", |text| ids::region(text).is_some(), "a region's name")?;
        let uniform_scale_sets = match settings.text("vmType")?.map(|kind| kind.to_lowercase()).as_deref() {
            None | Some("vmss") => true,
            Some("standard" | "vmssflex") => false,
            Some(_) => return Err(problem("vmType must be vmss, standard or vmssflex")),
        };

        let identity = settings.identity()?;
        let (variable, usual) = match identity {
            Identity::Managed { .. } => ("AZURE_POD_IDENTITY_AUTHORITY_HOST", METADATA_SERVICE),
            _ => ("AZURE_AUTHORITY_HOST", authority),
        };
        let server = match settings.variable(variable) {
            Some(server) => origin(variable, &server)?,
            None => Url::parse(usual).map_err(|error| problem(error.to_string()))?,
        };
        let location = ids::region(&location).unwrap_or(location);
        let home = Home {
            subscription: group.subscription.clone(),
            group: group.name.clone(),
            location: location.clone(),
            storage_suffix,
            network_subscription: settings.text("networkResourceSubscriptionID")?,
            network_group: settings.text("vnetResourceGroup")?,
            network: settings.text("vnetName")?,
            subnet: settings.text("subnetName")?,
        };
        Ok(Self {
            group,
            location,
            edge_zone: settings.text("extendedLocationName")?,
            uniform_scale_sets,
            endpoint,
            token_scope: format!("{manager}/.default"),
            login: Login { identity, server },
            rotation: None,
            home,
        })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }
}

struct Settings<'a> {
    /// By lower-cased key.
    file: BTreeMap<String, Value>,
    env: &'a dyn Fn(&str) -> Option<String>,
}

impl Settings<'_> {
    /// In the vendor's order of preference.
    fn identity(&self) -> Result<Identity, ConfigError> {
        let client = || self.required("aadClientId", "AZURE_CLIENT_ID");
        let tenant = || match self.required("tenantId", "AZURE_TENANT_ID")? {
            tenant if ids::is_name(&tenant) && !tenant.contains('_') => Ok(tenant),
            _ => Err(problem("tenantId is not a tenant's ID or domain")),
        };
        if self.variable("AZURE_FEDERATED_TOKEN_FILE").is_some()
            || self.flag("useFederatedWorkloadIdentityExtension")?
        {
            let token_file = self.required("aadFederatedTokenFile", "AZURE_FEDERATED_TOKEN_FILE")?.into();
            Ok(Identity::Workload { tenant: tenant()?, client: client()?, token_file })
        } else if self.flag("useManagedIdentityExtension")? {
            Ok(Identity::Managed { user_assigned: self.text("userAssignedIdentityID")? })
        } else if let Some(secret) = self.variable("AZURE_CLIENT_SECRET").or(self.text("aadClientSecret")?) {
            Ok(Identity::ServicePrincipal {
                tenant: tenant()?,
                client: client()?,
                secret: Password::new(secret),
            })
        } else if self.text("aadClientCertPath")?.is_some() {
            Err(problem(
                "aadClientCertPath: certificates are not supported; use a client secret, a managed identity \
                 or a workload identity",
            ))
        } else {
            Err(problem(
                "no credentials: set aadClientSecret, useManagedIdentityExtension or \
                 useFederatedWorkloadIdentityExtension",
            ))
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).as_deref().and_then(filled)
    }

    fn text(&self, field: &str) -> Result<Option<String>, ConfigError> {
        match self.file.get(&field.to_lowercase()) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(filled(text)),
            Some(_) => Err(problem(format!("{field} must be a string"))),
        }
    }

    fn flag(&self, field: &str) -> Result<bool, ConfigError> {
        match self.file.get(&field.to_lowercase()) {
            None | Some(Value::Null) => Ok(false),
            Some(Value::Bool(flag)) => Ok(*flag),
            Some(_) => Err(problem(format!("{field} must be true or false, without quotes"))),
        }
    }

    fn required(&self, field: &str, variable: &str) -> Result<String, ConfigError> {
        let value = self.variable(variable).or(self.text(field)?);
        value.ok_or_else(|| problem(format!("{field} is missing, and {variable} is not set")))
    }

    fn checked(&self, field: &str, is_valid: fn(&str) -> bool, what: &str) -> Result<String, ConfigError> {
        let value = self.text(field)?.ok_or_else(|| problem(format!("{field} is missing")))?;
        if is_valid(&value) { Ok(value) } else { Err(problem(format!("{field} is not {what}"))) }
    }
}

fn fields(bytes: &[u8]) -> Result<BTreeMap<String, Value>, ConfigError> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(problem("the configuration is UTF-16; save it as UTF-8"));
    }
    // Errors in reading a `Value` give a position and never the text.
    match serde_json::from_slice(&comments::blanked(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))) {
        Ok(Value::Object(fields)) => Ok(fields.into_iter().map(|(key, v)| (key.to_lowercase(), v)).collect()),
        Ok(_) => Err(problem("the configuration is not a JSON object")),
        Err(error) => Err(problem(format!("the configuration is not JSON: {error}"))),
    }
}

/// A server that may be sent credentials.
fn origin(setting: &str, text: &str) -> Result<Url, ConfigError> {
    let url = Url::parse(text).map_err(|error| problem(format!("{setting} is not a URL: {error}")))?;
    if !keeps_credentials_private(url.scheme(), url.host_str()) {
        return Err(problem(format!("{setting} must start with https://, unless it is on loopback")));
    }
    if url.as_str().trim_end_matches('/') != url.origin().ascii_serialization() {
        return Err(problem(format!("{setting} must have only a scheme, a host and a port")));
    }
    Ok(url)
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn problem(message: impl Into<String>) -> ConfigError {
    ConfigError(message.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn reads_the_file_as_people_save_it() {
        let file = "\u{feff}{\r\n\"SUBSCRIPTIONID\": \"s\", \"resourcegroup\": \"g\", \"Location\": \"East US\",\r\n\
                    \"cloud\": \"AZURECHINACLOUD\", \"useManagedIdentityExtension\": true, \"other\": [1]}\r\n";
        let config = Config::parse(file.as_bytes(), &|_| None).unwrap();
        assert_eq!(config.location, "eastus");
        assert_eq!(config.endpoint.as_str(), "https://management.chinacloudapi.cn/");
        assert_eq!(config.token_scope, "https://management.chinacloudapi.cn/.default");
        assert!(matches!(config.login.identity, Identity::Managed { user_assigned: None }));
    }

    #[test]
    fn comments_end_nothing_inside_a_password() {
        for password in ["a#b;c\\d", "// e", "/* f */", "\"#", "g\\", "'h'"] {
            let plain = parse(json!({"aadClientSecret": password}), &[]).unwrap();
            let file = format!(
                "\u{feff}# the cluster's \"config\r\n{{ /* é\r\n\" */ \"aadClientSecret\": {}, // why\r\n\
                 \"tenantId\": \"t\", \"subscriptionId\": \"S\", \"resourceGroup\": \"Nodes\", # where\r\n\
                 \"location\": \"West Europe\", \"aadClientId\": \"c\"}} // end",
                json!(password)
            );
            let config = Config::parse(file.as_bytes(), &|_| None).unwrap();
            assert_eq!(config, plain);
            let Identity::ServicePrincipal { secret, .. } = config.login.identity else {
                panic!("{config:?}")
            };
            assert_eq!(secret, Password::new(password));
        }
        assert!(Config::parse(b"{} /* open", &|_| None).unwrap_err().0.contains("not JSON"));
    }

    #[test]
    fn the_environment_beats_the_file() {
        let env = [("AZURE_CLIENT_ID", "other"), ("AZURE_FEDERATED_TOKEN_FILE", "/token")];
        let identity = parse(json!({}), &env).unwrap().login.identity;
        assert!(matches!(identity, Identity::Workload { client, .. } if client == "other"));
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        for (field, value) in [
            ("aadClientSecret", json!(["hunter2"])),
            ("cloud", json!("hunter2")),
            ("vmType", json!("hunter2")),
            ("tenantId", json!("hunter2/x")),
            ("subscriptionId", json!("")),
            ("resourceGroup", json!("hunter2/..")),
            ("useManagedIdentityExtension", json!("hunter2")),
            ("resourceManagerEndpoint", json!("http://hunter2.example")),
            ("resourceManagerEndpoint", json!("https://me:hunter2@arm.example")),
        ] {
            let error = parse(json!({field: value}), &[]).unwrap_err().to_string();
            assert!(error.starts_with(field) && !error.contains("hunter2"), "{error}");
        }
        for broken in [&b"{\"aadClientSecret\": hunter2}"[..], b"\"hunter2\"", b"", b"\xff\xfe{\0"] {
            let error = Config::parse(broken, &|_| None).unwrap_err().to_string();
            assert!(error.starts_with("the configuration is") && !error.contains("hunter2"), "{error}");
        }
        assert!(!format!("{:?}", parse(json!({}), &[]).unwrap()).contains("hunter2"));
    }

    #[test]
    fn a_certificate_is_refused_by_name() {
        let error = parse(json!({"aadClientSecret": "", "aadClientCertPath": "/c.pfx"}), &[]).unwrap_err();
        assert!(error.to_string().starts_with("aadClientCertPath"), "{error}");
    }
}
