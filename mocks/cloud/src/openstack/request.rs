//! From a method and a path to an action.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

use super::config::PROJECT_ID;
use super::error::{Error, Result};
use super::world::World;
use super::{keystone, metadata, nova, snapshots, volumes};

/// `Null` is a reply with no body.
type Handler = fn(&mut World, &Request) -> Result<Value>;

pub(super) struct Route {
    pub(super) action: &'static str,
    /// The method, and the path without the project. A part in braces is a parameter.
    pattern: &'static str,
    pub(super) status: u16,
    pub(super) handler: Handler,
}

const fn route(action: &'static str, pattern: &'static str, status: u16, handler: Handler) -> Route {
    Route { action, pattern, status, handler }
}

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    route("versions.get", "GET identity/v3", 200, keystone::version),
    route("tokens.create", "POST identity/v3/auth/tokens", 201, keystone::issue),
    route("tokens.validate", "GET identity/v3/auth/tokens", 200, keystone::validate),
    route("volumes.create", "POST volume/v3/volumes", 202, volumes::create),
    route("volumes.list", "GET volume/v3/volumes/detail", 200, volumes::list),
    route("volumes.get", "GET volume/v3/volumes/{volume}", 200, volumes::get),
    route("volumes.extend", "POST volume/v3/volumes/{volume}/action", 202, volumes::extend),
    route("volumes.delete", "DELETE volume/v3/volumes/{volume}", 202, volumes::delete),
    route("metadata.get", "GET volume/v3/volumes/{volume}/metadata", 200, metadata::get),
    route("metadata.merge", "POST volume/v3/volumes/{volume}/metadata", 200, metadata::merge),
    route("metadata.replace", "PUT volume/v3/volumes/{volume}/metadata", 200, metadata::replace),
    route("attachments.list", "GET volume/v3/attachments", 200, volumes::list_attachments),
    route("messages.list", "GET volume/v3/messages", 200, volumes::list_messages),
    route("zones.list", "GET volume/v3/os-availability-zone", 200, volumes::list_zones),
    route("snapshots.create", "POST volume/v3/snapshots", 202, snapshots::create),
    route("snapshots.list", "GET volume/v3/snapshots/detail", 200, snapshots::list),
    route("snapshots.get", "GET volume/v3/snapshots/{snapshot}", 200, snapshots::get),
    route("snapshots.delete", "DELETE volume/v3/snapshots/{snapshot}", 202, snapshots::delete),
    route("backups.list", "GET volume/v3/backups/detail", 200, snapshots::list),
    route("backups.get", "GET volume/v3/backups/{snapshot}", 200, snapshots::get),
    route("backups.delete", "DELETE volume/v3/backups/{snapshot}", 202, snapshots::delete),
    route("servers.list", "GET compute/v2.1/servers/detail", 200, nova::list),
    route("servers.get", "GET compute/v2.1/servers/{server}", 200, nova::get),
    route("servers.attach", "POST compute/v2.1/servers/{server}/os-volume_attachments", 200, nova::attach),
    route("servers.detach", "DELETE compute/v2.1/servers/{server}/os-volume_attachments/{volume}", 202, nova::detach),
];

pub(super) struct Request {
    pub(super) route: &'static Route,
    /// Those of the path, and of the query.
    pub(super) params: BTreeMap<String, String>,
    /// With its scheme.
    pub(super) host: String,
    pub(super) path: String,
    pub(super) query: Vec<(String, String)>,
    pub(super) token: String,
    pub(super) subject_token: String,
    pub(super) if_match: String,
    /// The minor part of the microversion.
    pub(super) version: u32,
    /// `Null` unless it is JSON.
    pub(super) body: Value,
}

impl Request {
    pub(super) fn route(http: &http::Request<Bytes>) -> Option<Self> {
        let path = http.uri().path();
        let bare = path.replacen(&format!("/{PROJECT_ID}"), "", 1);
        let line = format!("{} {}", http.method(), bare.trim_matches('/'));
        let (route, mut params) =
            ROUTES.iter().find_map(|route| Some((route, matched(route.pattern, &line)?)))?;
        let query = form_urlencoded::parse(http.uri().query().unwrap_or_default().as_bytes()).into_owned();
        let query = Vec::from_iter(query);
        params.extend(query.iter().cloned());

        let header =
            |name: &str| http.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let prefix = if path.starts_with("/volume") { "volume 3." } else { "compute 2." };
        let version =
            header("OpenStack-API-Version").strip_prefix(prefix).and_then(|minor| minor.parse().ok());
        Some(Self {
            route,
            params,
            host: format!("http://{}", header("Host")),
            path: path.into(),
            query,
            token: header("X-Auth-Token").into(),
            subject_token: header("X-Subject-Token").into(),
            if_match: header("If-Match").into(),
            version: version.unwrap_or(0),
            body: serde_json::from_slice(http.body()).unwrap_or_default(),
        })
    }

    pub(super) fn service(&self) -> &str {
        self.path.split('/').nth(1).unwrap_or_default()
    }

    pub(super) fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    /// Whether a listing's filter, if it has this one, lets `value` through.
    pub(super) fn admits(&self, filter: &str, value: &str) -> bool {
        self.params.get(filter).is_none_or(|wanted| wanted == value)
    }

    /// A route that is newer than the request's microversion does not exist.
    pub(super) fn require_version(&self, least: u32) -> Result<()> {
        if self.version < least { Err(Error::new(404, "The resource could not be found.")) } else { Ok(()) }
    }

    /// The object under `key`. What the simulator would ignore is refused, unless it is empty.
    pub(super) fn object(&self, key: &str, fields: &[&str]) -> Result<&Value> {
        let object = self.body[key]
            .as_object()
            .ok_or_else(|| Error::bad(format!("'{key}' is a required property")))?;
        match object.iter().find(|(field, value)| !fields.contains(&field.as_str()) && !value.is_null()) {
            Some((field, _)) => Err(Error::bad(format!("Additional properties are not allowed ('{field}')"))),
            None => Ok(&self.body[key]),
        }
    }
}

fn matched(pattern: &str, line: &str) -> Option<BTreeMap<String, String>> {
    let mut params = BTreeMap::new();
    for (wanted, given) in pattern.split('/').zip(line.split('/')) {
        if wanted.starts_with('{') {
            params.insert(wanted.trim_matches(['{', '}']).into(), given.into());
        } else if wanted != given {
            return None;
        }
    }
    (pattern.split('/').count() == line.split('/').count()).then_some(params)
}

/// A JSON string, or the empty one.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
