//! Tokens, by password or application credential.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::config::{ADMIN, CREDENTIAL_ID, CREDENTIAL_SECRET, PROJECT, PROJECT_ID, REGION, USER};
use super::error::{Error, Result};
use super::request::{Request, text};
use super::world::World;

/// A reply's field that goes in the header of this name instead.
pub(super) const SUBJECT_TOKEN: &str = "X-Subject-Token";

pub(super) struct Keystone {
    pub(super) password: String,
    /// Wrong passwords since the last right one.
    pub(super) failures: u32,
    pub(super) tokens: BTreeMap<String, Token>,
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    user: &'static str,
    issued_at: Duration,
}

impl Keystone {
    pub(super) fn new(password: &str) -> Self {
        Self { password: password.into(), failures: 0, tokens: BTreeMap::new() }
    }
}

impl World {
    pub(super) fn token(&self, id: &str) -> Option<Token> {
        self.keystone
            .tokens
            .get(id)
            .copied()
            .filter(|token| self.now < token.issued_at + self.config.token_life)
    }

    pub(super) fn is_locked_out(&self) -> bool {
        self.keystone.failures >= self.config.lockout_after
    }
}

pub(super) fn version(_: &mut World, request: &Request) -> Result<Value> {
    let link = json!({"rel": "self", "href": format!("{}/identity/v3/", request.host)});
    Ok(json!({"version": {"id": "v3.14", "status": "stable", "links": [link]}}))
}

pub(super) fn issue(world: &mut World, request: &Request) -> Result<Value> {
    let auth = request.object("auth", &["identity", "scope"])?;
    let (identity, scope) = (&auth["identity"], auth.get("scope"));
    let user = match text(&identity["methods"][0]) {
        "password" if scope.is_none_or(|scope| names(&scope["project"], PROJECT, PROJECT_ID)) => {
            by_password(world, &identity["password"]["user"])
        }
        // It has a project of its own, and may not ask for one.
        "application_credential" if scope.is_none() => {
            let credential = &identity["application_credential"];
            (credential["id"] == CREDENTIAL_ID && credential["secret"] == CREDENTIAL_SECRET).then_some(USER)
        }
        _ => None,
    };
    let token = Token { user: user.ok_or_else(Error::unauthorized)?, issued_at: world.now };
    let id = String::from_iter((0..40).map(|_| world.rng.uppercase()));
    world.keystone.tokens.insert(id.clone(), token);
    Ok(describe(world, request, &id, token))
}

/// For a service that has been shown a token.
pub(super) fn validate(world: &mut World, request: &Request) -> Result<Value> {
    let token =
        world.token(&request.subject_token).ok_or_else(|| Error::new(404, "Failed to validate token"))?;
    Ok(describe(world, request, &request.subject_token, token))
}

fn by_password(world: &mut World, user: &Value) -> Option<&'static str> {
    let name = [USER, ADMIN].into_iter().find(|name| names(user, name, name))?;
    let is_right = user["password"] == world.keystone.password && !world.is_locked_out();
    world.keystone.failures = if is_right { 0 } else { world.keystone.failures + 1 };
    is_right.then_some(name)
}

/// A name means nothing without its domain.
fn names(reference: &Value, name: &str, id: &str) -> bool {
    let domain = &reference["domain"];
    reference["id"] == id
        || (reference["name"] == name && (domain["id"] == "default" || domain["name"] == "Default"))
}

fn describe(world: &World, request: &Request, id: &str, Token { user, issued_at }: Token) -> Value {
    let services = world.config.services_at.as_ref().unwrap_or(&request.host);
    let listing = |kind: &str, url: String| {
        let endpoint =
            json!({"id": kind, "interface": "public", "region": REGION, "region_id": REGION, "url": url});
        json!({"id": kind, "name": kind, "type": kind, "endpoints": [endpoint]})
    };
    let domain = json!({"id": "default", "name": "Default"});
    let roles: &[&str] =
        if user == ADMIN { &["admin", "service", "member", "reader"] } else { &["member", "reader"] };
    json!({SUBJECT_TOKEN: id, "token": {
        "methods": ["password"],
        "audit_ids": ["simulated"],
        "issued_at": format!("{}Z", world.timestamp(issued_at)),
        "expires_at": format!("{}Z", world.timestamp(issued_at + world.config.token_life)),
        "user": {"id": user, "name": user, "domain": domain},
        "project": {"id": PROJECT_ID, "name": PROJECT, "domain": domain},
        "roles": Vec::from_iter(roles.iter().map(|role| json!({"id": role, "name": role}))),
        "catalog": [
            listing("identity", format!("{}/identity/v3", request.host)),
            listing("compute", format!("{services}/compute/v2.1")),
            listing("volumev3", format!("{services}/volume/v3/{PROJECT_ID}")),
        ],
    }})
}
