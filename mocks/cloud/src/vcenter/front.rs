//! The way of a request: its session, faults, the method itself, and the log.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use http::{HeaderValue, Response, StatusCode};
use serde_json::json;

use super::methods::{METHODS, Method, VERSION};
use super::model::Config;
use super::soap::{Error, Node, Result, envelope, nest, text};
use super::tagging;
use super::world::World;
use crate::agenda::Agenda;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::simulator::{Delivery, Service, Simulator};

const SESSION_COOKIE: &str = "vmware_soap_session";
/// No fault of vCenter's: its proxy answers so when it is overloaded.
const BUSY: &str = "ServiceUnavailable";

pub struct Front {
    pub(super) world: World,
    faults: Faults,
    calls: Vec<Call>,
    /// Requests that have yet to land, with their place in `calls`.
    late: Agenda<(usize, Asked)>,
}

/// A SOAP request.
pub(super) struct Request {
    pub(super) body: Node,
    pub(super) session: String,
    pub(super) operation_id: Option<String>,
}

enum Asked {
    Soap(&'static Method, Request),
    Rest(&'static str, Box<http::Request<Bytes>>),
    Versions,
    Unknown(String),
}

impl Asked {
    fn new(http: &http::Request<Bytes>) -> Self {
        let path = http.uri().path();
        match tagging::action(http) {
            Some(action) => Self::Rest(action, Box::new(http.clone())),
            None if path == "/sdk/vsanServiceVersions.xml" => Self::Versions,
            None => Self::soap(http).unwrap_or_else(|| Self::Unknown(format!("{} {path}", http.method()))),
        }
    }

    fn soap(http: &http::Request<Bytes>) -> Option<Self> {
        let envelope = Node::parse(http.body())?;
        let body = envelope.at("Body")?.children.first()?.clone();
        let method =
            METHODS.iter().find(|method| method.name == body.name && method.path == http.uri().path())?;
        let cookie = http.headers().get(COOKIE).and_then(|cookies| {
            cookies
                .to_str()
                .ok()?
                .split("; ")
                .find_map(|cookie| cookie.strip_prefix(SESSION_COOKIE)?.strip_prefix('='))
        });
        // The policy service looks only in the envelope.
        let session = if method.path == "/pbm" { envelope.get("Header.vcSessionCookie") } else { cookie };
        let (session, operation_id) =
            (session.unwrap_or_default().trim_matches('"').into(), envelope.get("Header.operationID"));
        Some(Self::Soap(method, Request { body, session, operation_id: operation_id.map(Into::into) }))
    }

    fn action(&self) -> &str {
        match self {
            Self::Soap(method, _) => method.name,
            Self::Rest(action, _) => action,
            Self::Versions => "vsanServiceVersions",
            Self::Unknown(what) => what,
        }
    }

    /// Returns the contents of the reply.
    fn run(&self, world: &mut World) -> Result<String> {
        match self {
            Self::Soap(method, request) => {
                request.body.check()?;
                if request.body.at("_this").is_none_or(|this| this.kind != method.of) {
                    return Err(Error::new(
                        "MethodNotFound",
                        format!("{} is a method of {}", method.name, method.of),
                    ));
                }
                if !matches!(method.name, "RetrieveServiceContent" | "PbmRetrieveServiceContent" | "Login") {
                    world.session(&request.session)?;
                }
                (method.run)(world, request)
            }
            Self::Rest(action, http) => Ok(json!({"value": world.rest(action, http)?}).to_string()),
            Self::Versions => Ok(nest(
                "namespaces",
                nest("namespace", text("name", "urn:vsan") + &text("version", VERSION)),
            )),
            Self::Unknown(what) => {
                Err(Error::new("MethodNotFound", format!("The simulator has no such method at {what}")))
            }
        }
    }

    fn respond(&self, result: Result<String>) -> Response<Bytes> {
        let mut cookie = None;
        let (status, body) = match (self, result) {
            (_, Err(error)) if error.kind == BUSY => (503, error.message),
            (Self::Rest(..), Err(error)) => (rest_status(&error), json!({"type": error.kind}).to_string()),
            (_, Err(error)) => (500, error.envelope()),
            (Self::Soap(Method { name, path, .. }, _), Ok(contents)) => {
                if *name == "Login" {
                    cookie = Node::parse(contents.as_bytes())
                        .and_then(|session| Some(session.get("key")?.to_owned()));
                }
                let namespace = match *path {
                    "/sdk" => "vim25",
                    "/pbm" => "pbm",
                    _ => "vsan",
                };
                (
                    200,
                    envelope(&format!(
                        r#"<{name}Response xmlns="urn:{namespace}">{contents}</{name}Response>"#
                    )),
                )
            }
            (_, Ok(contents)) => (200, contents),
        };
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let kind =
            if matches!(self, Self::Rest(..)) { "application/json" } else { "text/xml; charset=utf-8" };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        let cookie = cookie.and_then(|key| {
            HeaderValue::try_from(format!("{SESSION_COOKIE}=\"{key}\"; Path=/; HttpOnly")).ok()
        });
        response.headers_mut().extend(cookie.map(|cookie| (SET_COOKIE, cookie)));
        response
    }
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        Self { world: World::new(config), faults: Faults::default(), calls: Vec::new(), late: Agenda::new() }
    }

    fn advance(&mut self, now: Duration) {
        while let Some((at, (index, asked))) = self.late.pop_due(now) {
            self.world.advance(at);
            self.calls[index].outcome = outcome(&asked.run(&mut self.world));
        }
        self.world.advance(now);
    }

    fn receive(&mut self, http: &http::Request<Bytes>) -> Delivery {
        let (asked, mut params) = (Asked::new(http), BTreeMap::new());
        if let Asked::Soap(_, request) = &asked {
            request.body.flatten("", &mut params);
        }
        let action = asked.action().to_owned();
        let (fault, handle) = self.faults.catch(&action, &params).unzip();
        let result = match &fault {
            None | Some(Effect::LoseReply | Effect::Hold) => Some(asked.run(&mut self.world)),
            Some(Effect::Error { code, message, .. }) => Some(Err(Error::new(code, message))),
            Some(Effect::Throttle) => Some(Err(Error::new(BUSY, "no healthy upstream"))),
            Some(Effect::Deny) => Some(Err(Error::denied("System.Read"))),
            Some(Effect::ServerError) => {
                Some(Err(Error::new("SystemError", "A general system error occurred.")))
            }
            Some(Effect::Hang | Effect::LandLate(_)) => None,
        };
        let outcome = result.as_ref().map_or(Outcome::NotRun, outcome);
        let latency = self.world.config.delays.latency;
        let delivery =
            Delivery::under(fault.as_ref(), handle, latency, result, |result| asked.respond(result));
        if let Some(Effect::LandLate(delay)) = fault {
            self.late.schedule(self.world.now.saturating_add(delay), (self.calls.len(), asked));
        }
        self.calls.push(Call { at: self.world.now, action, params, outcome, fault });
        delivery
    }

    fn has_action(action: &str) -> bool {
        METHODS.iter().any(|method| method.name == action) || tagging::ACTIONS.contains(&action)
    }

    fn admin(simulator: Simulator<Self>) -> axum::Router {
        super::admin::routes(simulator)
    }

    fn faults(&mut self) -> &mut Faults {
        &mut self.faults
    }

    fn calls(&self) -> &[Call] {
        &self.calls
    }
}

fn rest_status(error: &Error) -> u16 {
    match error.kind.as_str() {
        "NotAuthenticated" | "InvalidLogin" => 401,
        "NoPermission" => 403,
        "NotFound" | "ManagedObjectNotFound" => 404,
        "InvalidArgument" => 400,
        _ => 500,
    }
}

fn outcome(result: &Result<String>) -> Outcome {
    result.as_ref().map_or_else(|error| Outcome::Error(error.kind.clone()), |_| Outcome::Ok)
}
