//! Logging in, and finding Cinder and Nova in the catalogue.

use std::{sync::Arc, time::Duration};

use hawser_provider::{Call, Effect, Error, ErrorClass, Password};
use hawser_provider_common::{
    ConfigError, Session,
    http::{client_for, exchange, private_url, unanswered},
};
use jiff::Timestamp;
use reqwest::{Method, RequestBuilder, header::ACCEPT};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};
use url::Url;

use super::{Service, actions::LOG_IN, errors::refusal};
use crate::config::{Cloud, Domain, Login, Scope, User};

const KEYSTONE: &str = "Keystone";
const LONGEST_USE: Duration = Duration::from_hours(24);

pub(super) struct Token {
    id: Password,
    renew_at: Instant,
    /// How many renewals came before it.
    pub(super) renewal: u64,
    cinder: Endpoint,
    nova: Endpoint,
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

struct Endpoint {
    url: Url,
    http: reqwest::Client,
}

impl Token {
    /// Nova goes on using a token after it has replied, and one that expires then leaves a volume half attached.
    pub(super) fn is_ageing(&self) -> bool {
        Instant::now() >= self.renew_at
    }

    pub(super) fn request(
        &self,
        service: Service,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> RequestBuilder {
        let endpoint = match service {
            Service::Cinder => &self.cinder,
            Service::Nova => &self.nova,
        };
        let mut url = under(&endpoint.url, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        endpoint
            .http
            .request(method, url)
            .header("X-Auth-Token", self.id.expose())
            .header(ACCEPT, "application/json")
    }
}

#[derive(Deserialize)]
struct Issued {
    token: Details,
}

#[derive(Deserialize)]
struct Details {
    issued_at: Timestamp,
    expires_at: Timestamp,
    #[serde(default)]
    catalog: Vec<Listing>,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    interface: String,
    region: Option<String>,
    region_id: Option<String>,
    url: String,
}

/// What Keystone gave for a login.
struct Grant {
    id: Password,
    renew_at: Instant,
    catalogue: Vec<Listing>,
}

impl PartialEq for Grant {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// It only remembers failures.
type Gate = Mutex<Session<(), Arc<Grant>>>;

/// Clouds that differ only in their region log in alike. A rejection holds for all of them, or between them they
/// would lock the account.
#[derive(Default)]
pub(crate) struct Logins(parking_lot::Mutex<Vec<(Url, Login, Arc<Gate>)>>);

impl Logins {
    pub(super) async fn log_in(
        &self,
        call: Call<'_>,
        cloud: &Cloud,
        renewal: u64,
    ) -> Result<Arc<Token>, Error> {
        let gate = self.gate(cloud);
        let gate = gate.lock().await;
        let grant = gate.get(&(), call.send(&LOG_IN, ask(cloud))).await?;
        gate.expire(&grant).await;
        let endpoint = |service| {
            let url = locate(&grant.catalogue, service, cloud)?;
            Ok(Endpoint { http: client_for(&url, |builder| cloud.tls.apply(builder))?, url })
        };
        Ok(Arc::new(Token {
            id: grant.id.clone(),
            renew_at: grant.renew_at,
            renewal,
            cinder: endpoint(Service::Cinder).map_err(misconfigured)?,
            nova: endpoint(Service::Nova).map_err(misconfigured)?,
        }))
    }

    fn gate(&self, cloud: &Cloud) -> Arc<Gate> {
        let mut gates = self.0.lock();
        if let Some((.., gate)) =
            gates.iter().find(|(url, login, _)| (url, login) == (&cloud.auth_url, &cloud.login))
        {
            return Arc::clone(gate);
        }
        let gate = Arc::default();
        gates.push((cloud.auth_url.clone(), cloud.login.clone(), Arc::clone(&gate)));
        gate
    }
}

async fn ask(cloud: &Cloud) -> Result<Arc<Grant>, Error> {
    let url = under(&with_v3(cloud.auth_url.clone()), &["auth", "tokens"]);
    let http = client_for(&url, |builder| cloud.tls.apply(builder)).map_err(misconfigured)?;
    let (asked_at, request) = (Instant::now(), http.post(url).json(&json!({"auth": auth(&cloud.login)})));
    let answer = exchange(KEYSTONE, Effect::Read, request).await?;
    if !answer.status.is_success() {
        let error = refusal(KEYSTONE, &LOG_IN, &answer);
        // No other class may pass for the answer to the request that wanted the token.
        let class = match error.class {
            ErrorClass::Denied | ErrorClass::Invalid => ErrorClass::Denied,
            ErrorClass::Throttled => ErrorClass::Throttled,
            _ => ErrorClass::Unavailable,
        };
        return Err(Error { class, ..error });
    }
    let id = answer.headers.get("X-Subject-Token").and_then(|id| id.to_str().ok());
    let (Some(id), Ok(Issued { token })) = (id, serde_json::from_slice::<Issued>(&answer.body)) else {
        return Err(unanswered(KEYSTONE, Effect::Read, "it holds no token"));
    };
    // By Keystone's clock alone, which need not agree with ours.
    let life = token.expires_at.duration_since(token.issued_at).unsigned_abs().min(LONGEST_USE);
    Ok(Arc::new(Grant { id: Password::new(id), renew_at: asked_at + life * 3 / 4, catalogue: token.catalog }))
}

fn misconfigured(error: ConfigError) -> Error {
    Error::unavailable(error.0).advise("Check the project, region and os-endpoint-type in the cloud config")
}

fn auth(login: &Login) -> Value {
    let credential = |fields: Value| json!({"identity": {"methods": ["application_credential"], "application_credential": fields}});
    match login {
        Login::CredentialById { id, secret } => credential(json!({"id": id, "secret": secret.expose()})),
        Login::CredentialByName { name, user, secret } => {
            credential(json!({"name": name, "user": user_fields(user), "secret": secret.expose()}))
        }
        Login::Password { user, password, scope } => {
            let mut user = user_fields(user);
            user["password"] = password.expose().into();
            let mut auth = json!({"identity": {"methods": ["password"], "password": {"user": user}}});
            if let Some(scope) = scope {
                auth["scope"] = match scope {
                    Scope::Trust(id) => json!({"OS-TRUST:trust": {"id": id}}),
                    Scope::ProjectId(id) => json!({"project": {"id": id}}),
                    Scope::ProjectName(name, domain) => json!({"project": named(name, domain)}),
                };
            }
            auth
        }
    }
}

fn user_fields(user: &User) -> Value {
    match user {
        User::Id(id) => json!({"id": id}),
        User::Name(name, domain) => named(name, domain),
    }
}

fn named(name: &str, domain: &Domain) -> Value {
    match domain {
        Domain::Id(id) => json!({"name": name, "domain": {"id": id}}),
        Domain::Name(domain) => json!({"name": name, "domain": {"name": domain}}),
    }
}

fn locate(catalogue: &[Listing], service: Service, cloud: &Cloud) -> Result<Url, ConfigError> {
    let (name, interface) = (service.name(), cloud.interface);
    let kinds: &[&str] = match service {
        Service::Cinder => &["volumev3", "block-storage", "block-store"],
        Service::Nova => &["compute"],
    };
    let listings =
        kinds.iter().flat_map(|kind| catalogue.iter().filter(move |listing| listing.kind == *kind));
    let fitting = Vec::from_iter(listings.flat_map(|listing| &listing.endpoints).filter(|address| {
        address.interface == interface
            && (cloud.region.is_none() || [&address.region, &address.region_id].contains(&&cloud.region))
    }));
    let Some(first) = fitting.first() else {
        let region = cloud.region.as_ref().map(|region| format!(" in region {region}")).unwrap_or_default();
        return Err(ConfigError(format!(
            "Keystone's catalogue has no {interface} endpoint of {name}{region}"
        )));
    };
    // In the wrong region every volume would seem to be deleted.
    if fitting.iter().any(|other| other.region != first.region) {
        return Err(ConfigError(format!("{name} is in several regions, and the cloud config names none")));
    }
    let url =
        private_url(&format!("the {interface} endpoint of {name} in Keystone's catalogue"), &first.url)?;
    Ok(if service == Service::Cinder { with_v3(url) } else { url })
}

fn with_v3(url: Url) -> Url {
    if url.path().split('/').any(|part| part == "v3") { url } else { under(&url, &["v3"]) }
}

fn under(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut parts) = url.path_segments_mut() {
        parts.pop_if_empty().extend(path);
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    fn find(lines: &str) -> Result<String, ConfigError> {
        let at = |interface, region, url| json!({"interface": interface, "region": region, "url": url});
        let catalogue = json!([
            {"type": "volumev2", "endpoints": [at("public", "one", "https://old.test/v2/p")]},
            {"type": "block-storage", "endpoints": [at("public", "two", "https://two.test/volume/")]},
            {"type": "volumev3", "endpoints": [
                at("public", "one", "https://one.test/v3/p"),
                at("internal", "one", "http://inside.test/v3/p"),
            ]},
        ]);
        let config = format!("[Global]\nauth-url=https://keystone.test\nuser-id=u\npassword=p\n{lines}");
        let (catalogue, config) = (Vec::deserialize(catalogue).unwrap(), Config::parse(config.as_bytes())?);
        locate(&catalogue, Service::Cinder, &config.clouds[""]).map(String::from)
    }

    #[test]
    fn an_endpoint_is_chosen_by_region_and_interface_and_never_guessed() {
        assert_eq!(find("region=one").unwrap(), "https://one.test/v3/p");
        assert_eq!(find("region=two").unwrap(), "https://two.test/volume/v3");
        for (lines, cause) in [
            ("", "several regions"),
            ("region=three", "no public endpoint of Cinder in region three"),
            ("os-endpoint-type=internalURL", "not an https URL"),
        ] {
            assert!(find(lines).unwrap_err().0.contains(cause), "{lines}");
        }
    }
}
