//! One `[Global]` section: where a cloud is, and how to log in to it.

use std::{collections::BTreeMap, path::Path};

use hawser_provider::Password;
use hawser_provider_common::{ConfigError, http::private_url, ini::Entry, read_file, text_of};
use reqwest::{Certificate, ClientBuilder, Identity};
use url::Url;

use super::clouds_yaml;

const SECRET_KEYS: [&str; 4] = ["password", "application-credential-secret", "trustee-password", "token"];
const TEXT_KEYS: [&str; 22] = [
    "auth-url",
    "username",
    "user-id",
    "tenant-id",
    "tenant-name",
    "domain-id",
    "domain-name",
    "tenant-domain-id",
    "tenant-domain-name",
    "user-domain-id",
    "user-domain-name",
    "application-credential-id",
    "application-credential-name",
    "trust-id",
    "trustee-id",
    "region",
    "os-endpoint-type",
    "ca-file",
    "cert-file",
    "key-file",
    "clouds-file",
    "cloud",
];

/// Any change to it calls for a new login.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cloud {
    pub(crate) auth_url: Url,
    pub(crate) login: Login,
    pub(crate) region: Option<String>,
    pub(crate) interface: &'static str,
    pub(crate) tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Login {
    /// With no scope, Keystone takes the user's default project.
    Password {
        user: User,
        password: Password,
        scope: Option<Scope>,
    },
    CredentialById {
        id: String,
        secret: Password,
    },
    CredentialByName {
        name: String,
        user: User,
        secret: Password,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum User {
    Id(String),
    Name(String, Domain),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Domain {
    Id(String),
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scope {
    Trust(String),
    ProjectId(String),
    ProjectName(String, Domain),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tls {
    roots: Option<String>,
    /// The certificate and its key.
    identity: Option<Password>,
    insecure: bool,
}

/// The section as it is written. It cannot be printed.
#[derive(Default)]
pub(super) struct Global {
    values: BTreeMap<String, String>,
    use_clouds: bool,
    insecure: bool,
}

impl Global {
    pub(super) fn set(&mut self, entry: &Entry) -> Result<(), ConfigError> {
        match entry.key.as_str() {
            "use-clouds" => self.use_clouds = entry.flag()?,
            "tls-insecure" => self.insecure = entry.flag()?,
            key if SECRET_KEYS.contains(&key) => {
                self.values.insert(key.into(), entry.password()?.expose().into());
            }
            key if TEXT_KEYS.contains(&key) => _ = self.values.insert(key.into(), entry.text()?),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn resolve(mut self) -> Result<Cloud, ConfigError> {
        self.values.retain(|_, value| !value.is_empty());
        if self.use_clouds {
            let mut values = clouds_yaml::read(self.get("clouds-file"), self.get("cloud"))?;
            values.append(&mut self.values);
            self.values = values;
        }
        let auth_url = private_url("auth-url", &self.get("auth-url").ok_or_else(|| missing("auth-url"))?)?;
        if auth_url.path().trim_end_matches('/').ends_with("/v2.0") {
            return Err(ConfigError("auth-url is that of Keystone v2.0, and only v3 is supported".into()));
        }
        let interface = match self.get("os-endpoint-type").as_deref().map(|name| name.trim_end_matches("URL"))
        {
            None | Some("public") => "public",
            Some("internal") => "internal",
            Some("admin") => "admin",
            Some(_) => return Err(ConfigError("os-endpoint-type must be public, internal or admin".into())),
        };
        Ok(Cloud { auth_url, login: self.login()?, region: self.get("region"), interface, tls: self.tls()? })
    }

    fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).cloned()
    }

    /// A password beats an application credential, as under the vendor's driver.
    fn login(&self) -> Result<Login, ConfigError> {
        let of_trustee = |key| self.get("trust-id").and(self.get(key));
        if let Some(password) = of_trustee("trustee-password").or(self.get("password")) {
            let user = of_trustee("trustee-id").map_or_else(|| self.user(), |id| Ok(User::Id(id)))?;
            return Ok(Login::Password { user, password: Password::new(password), scope: self.scope()? });
        }
        let Some(secret) = self.get("application-credential-secret").map(Password::new) else {
            return Err(match self.get("token") {
                Some(_) => ConfigError(
                    "token is not supported, since it expires: use an application credential".into(),
                ),
                None => missing("password or application-credential-secret"),
            });
        };
        match (self.get("application-credential-id"), self.get("application-credential-name")) {
            (Some(id), _) => Ok(Login::CredentialById { id, secret }),
            (None, Some(name)) => Ok(Login::CredentialByName { name, user: self.user()?, secret }),
            (None, None) => Err(missing("application-credential-id or application-credential-name")),
        }
    }

    fn user(&self) -> Result<User, ConfigError> {
        match (self.get("user-id"), self.get("username")) {
            (Some(id), _) => Ok(User::Id(id)),
            (None, Some(name)) => Ok(User::Name(name, self.domain(["user-", "", "tenant-"])?)),
            (None, None) => Err(missing("username or user-id")),
        }
    }

    fn scope(&self) -> Result<Option<Scope>, ConfigError> {
        let by_id = self.get("trust-id").map(Scope::Trust).or(self.get("tenant-id").map(Scope::ProjectId));
        Ok(match (by_id, self.get("tenant-name")) {
            (None, Some(name)) => Some(Scope::ProjectName(name, self.domain(["tenant-", "", "user-"])?)),
            (scope, _) => scope,
        })
    }

    /// Under the first of these prefixes that has one.
    fn domain(&self, prefixes: [&str; 3]) -> Result<Domain, ConfigError> {
        let under = |prefix: &str| {
            let id = self.get(&format!("{prefix}domain-id")).map(Domain::Id);
            id.or(self.get(&format!("{prefix}domain-name")).map(Domain::Name))
        };
        prefixes.into_iter().find_map(under).ok_or_else(|| missing("domain-name or domain-id"))
    }

    fn tls(&self) -> Result<Tls, ConfigError> {
        let pem = |key: &str| {
            let read = |path: String| Ok(text_of(&read_file(Path::new(&path))?)?.to_owned());
            self.get(key)
                .map(read)
                .transpose()
                .map_err(|error: ConfigError| ConfigError(format!("{key}: {error}")))
        };
        let identity = match (pem("cert-file")?, pem("key-file")?) {
            (Some(certificate), Some(key)) => Some(Password::new(format!("{certificate}\n{key}"))),
            (None, None) => None,
            _ => return Err(ConfigError("cert-file and key-file must be set together".into())),
        };
        let tls = Tls { roots: pem("ca-file")?, identity, insecure: self.insecure };
        tls.apply(ClientBuilder::new()).map(|_| tls.clone())
    }
}

impl Tls {
    /// A `ca-file` takes the place of the system's roots.
    pub(crate) fn apply(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, ConfigError> {
        if let Some(pem) = &self.roots {
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
            builder = builder
                .tls_certs_only(roots.ok_or_else(|| ConfigError("ca-file holds no PEM certificate".into()))?);
        }
        if let Some(pem) = &self.identity {
            let unusable =
                |_| ConfigError("cert-file and key-file are not a PEM certificate and its key".into());
            builder = builder.identity(Identity::from_pem(pem.expose().as_bytes()).map_err(unusable)?);
        }
        Ok(builder.tls_danger_accept_invalid_certs(self.insecure))
    }
}

fn missing(key: &str) -> ConfigError {
    ConfigError(format!("{key} is not set"))
}
