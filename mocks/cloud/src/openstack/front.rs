//! The way of a request: token, rate limit, faults, the action itself, and the log.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use serde_json::Value;

use super::config::Config;
use super::error::{Error, Result};
use super::keystone::SUBJECT_TOKEN;
use super::metadata::ETAG;
use super::request::{ROUTES, Request};
use super::world::World;
use crate::agenda::Agenda;
use crate::bucket::Buckets;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::simulator::{Delivery, Service, Simulator};

pub struct Front {
    pub(super) world: World,
    faults: Faults,
    calls: Vec<Call>,
    buckets: Buckets,
    /// Requests that have yet to land, with their place in `calls`.
    late: Agenda<(usize, Request)>,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        let world = World::new(config);
        Self {
            world,
            faults: Faults::default(),
            calls: Vec::new(),
            buckets: Buckets::default(),
            late: Agenda::new(),
        }
    }

    fn has_action(action: &str) -> bool {
        ROUTES.iter().any(|route| route.action == action)
    }

    fn admin(simulator: Simulator<Self>) -> axum::Router {
        super::program::admin(simulator)
    }

    fn advance(&mut self, now: Duration) {
        while let Some((at, (index, request))) = self.late.pop_due(now) {
            self.world.advance(at);
            self.calls[index].outcome = outcome(&self.run(&request));
        }
        self.world.advance(now);
    }

    fn receive(&mut self, http: &http::Request<Bytes>) -> Delivery {
        let Some(request) = Request::route(http) else { return self.refuse_unknown(http) };
        let (route, params) = (request.route, logged(&request));
        let admitted = self.admit(&request);
        let (fault, handle) =
            admitted.is_ok().then(|| self.faults.catch(route.action, &params)).flatten().unzip();
        let result = match &fault {
            None | Some(Effect::LoseReply | Effect::Hold) => Some(admitted.and_then(|()| self.run(&request))),
            Some(Effect::Error { status, code, message }) => {
                Some(Err(Error { status: *status, name: code.clone(), message: message.clone() }))
            }
            Some(Effect::Throttle) => Some(Err(Error::throttled())),
            Some(Effect::Deny) => {
                Some(Err(Error::new(403, format!("Policy doesn't allow {}.", route.action))))
            }
            Some(Effect::ServerError) => Some(Err(Error::new(500, "The server has erred."))),
            Some(Effect::Hang | Effect::LandLate(_)) => None,
        };

        let outcome = result.as_ref().map_or(Outcome::NotRun, outcome);
        let latency = self.world.config.latency;
        let delivery =
            Delivery::under(fault.as_ref(), handle, latency, result, |result| respond(route.status, result));
        if let Some(Effect::LandLate(delay)) = fault {
            self.late.schedule(self.world.now.saturating_add(delay), (self.calls.len(), request));
        }
        self.calls.push(Call { at: self.world.now, action: route.action.into(), params, outcome, fault });
        delivery
    }

    fn faults(&mut self) -> &mut Faults {
        &mut self.faults
    }

    fn calls(&self) -> &[Call] {
        &self.calls
    }
}

impl Front {
    /// Not with a 404, which a client might take for a missing resource.
    fn refuse_unknown(&mut self, http: &http::Request<Bytes>) -> Delivery {
        let action = format!("{} {}", http.method(), http.uri().path());
        let result = Err(Error::bad(format!("The simulator has no {action}")));
        self.calls.push(Call {
            at: self.world.now,
            action,
            params: BTreeMap::new(),
            outcome: outcome(&result),
            fault: None,
        });
        Delivery::at_once(respond(400, result))
    }

    fn admit(&mut self, request: &Request) -> Result<()> {
        let is_open = matches!(request.route.action, "versions.get" | "tokens.create");
        if !is_open && self.world.token(&request.token).is_none() {
            return Err(Error::unauthorized());
        }
        match self.world.config.rate {
            Some(rate) if !self.buckets.take(request.service().into(), rate, self.world.now) => {
                Err(Error::throttled())
            }
            _ => Ok(()),
        }
    }

    fn run(&mut self, request: &Request) -> Result<Value> {
        (request.route.handler)(&mut self.world, request)
    }
}

/// With the body of any request but a login.
fn logged(request: &Request) -> BTreeMap<String, String> {
    let mut params = request.params.clone();
    if !request.body.is_null() && request.service() != "identity" {
        params.insert("body".into(), request.body.to_string());
    }
    params
}

fn respond(status: u16, result: Result<Value>) -> Response<Bytes> {
    let (status, mut body) =
        result.map_or_else(|error| (error.status, error.envelope()), |body| (status, body));
    let lifted = [("x-subject-token", SUBJECT_TOKEN), ("etag", ETAG)]
        .map(|(header, field)| (header, body.as_object_mut().and_then(|fields| fields.remove(field))));
    let mut response = Response::new(if body.is_null() { Bytes::new() } else { body.to_string().into() });
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (header, value) in lifted {
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value.as_str()?).ok()) {
            headers.insert(header, value);
        }
    }
    // Cinder sends it with a refusal for quota.
    if status == 413 {
        headers.insert(RETRY_AFTER, HeaderValue::from_static("0"));
    }
    response
}

fn outcome(result: &Result<Value>) -> Outcome {
    result.as_ref().map_or_else(|error| Outcome::Error(error.name.clone()), |_| Outcome::Ok)
}
