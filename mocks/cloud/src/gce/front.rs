//! The way of a request: token, rate quota, faults, the method itself, and the log.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use fastrand::Rng;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, StatusCode};
use serde_json::{Value, json};

use super::config::Config;
use super::error::{Error, Result};
use super::render;
use super::request::Request;
use super::routes::Handler;
use super::world::World;
use crate::agenda::Agenda;
use crate::bucket::Buckets;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::history::Replicas;
use crate::simulator::{Delivery, Service, Simulator};

const TOKEN_LIFE: Duration = Duration::from_secs(3600);

pub struct Front {
    pub(super) world: World,
    faults: Faults,
    calls: Vec<Call>,
    pub(super) buckets: Buckets,
    replicas: Replicas,
    /// Requests that have yet to land, with their place in `calls`.
    late: Agenda<(usize, Request)>,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        let mut rng = Rng::with_seed(config.seed);
        Self {
            world: World::new(config, &mut rng),
            faults: Faults::default(),
            calls: Vec::new(),
            buckets: Buckets::default(),
            replicas: Replicas::new(rng.fork()),
            late: Agenda::new(),
        }
    }

    fn advance(&mut self, now: Duration) {
        while let Some((at, (index, request))) = self.late.pop_due(now) {
            self.world.advance(at);
            self.calls[index].outcome = outcome(&self.run(&request));
        }
        self.world.advance(now);
    }

    fn receive(&mut self, http: &http::Request<Bytes>) -> Delivery {
        let Some(request) = Request::route(http) else { return self.receive_other(http) };
        let (action, params) = (request.route.action, request.params.clone());
        let admitted = authenticate(http).and_then(|()| self.admit(&request));
        let (fault, handle) = admitted.is_ok().then(|| self.faults.catch(action, &params)).flatten().unzip();
        let result = match &fault {
            None | Some(Effect::LoseReply | Effect::Hold) => Some(admitted.and_then(|()| self.run(&request))),
            Some(Effect::Error { status, code, message }) => Some(Err(Error::new(*status, code, message))),
            Some(Effect::Throttle) => Some(Err(Error::throttled())),
            Some(Effect::Deny) => Some(Err(Error::denied(action, &request.target()))),
            Some(Effect::ServerError) => Some(Err(Error::internal())),
            Some(Effect::Hang | Effect::LandLate(_)) => None,
        };

        let outcome = result.as_ref().map_or(Outcome::NotRun, outcome);
        let waits = matches!((request.route.handler, &result), (Handler::Wait, Some(Ok(_))));
        let latency = self.world.jittered(self.world.config.delays.latency);
        let mut delivery = Delivery::under(fault.as_ref(), handle, latency, result, respond);
        if waits && delivery.reply.is_ok() {
            delivery.awaits = self.world.operations.find(&request.target()).ok();
        }
        if let Some(Effect::LandLate(delay)) = fault {
            self.late.schedule(self.world.now.saturating_add(delay), (self.calls.len(), request));
        }
        self.calls.push(Call { at: self.world.now, action: action.to_owned(), params, outcome, fault });
        delivery
    }

    fn has_action(action: &str) -> bool {
        super::routes::named(action).is_ok()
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

    /// A `wait` call ends with its operation, or when the server has waited long enough.
    fn awaited(&self, index: usize, waited: Duration) -> Option<Response<Bytes>> {
        let (world, operation) = (&self.world, &self.world.operations.all[index]);
        (operation.is_done() || waited >= world.config.delays.wait)
            .then(|| respond(Ok(render::operation(world, operation))))
    }
}

impl Front {
    /// A request for a token, or for a method that does not exist. No fault catches either.
    fn receive_other(&mut self, http: &http::Request<Bytes>) -> Delivery {
        let (method, path) = (http.method(), http.uri().path());
        let (action, result) = if method == Method::POST && path == "/token" {
            ("token".to_owned(), Ok(token(self.calls.len())))
        } else {
            // Not `notFound`, which a client would take for a missing resource.
            let error = Error::bad_request(format!("The simulator has no method {method} {path}"));
            (format!("{method} {path}"), Err(error))
        };
        let (at, outcome) = (self.world.now, outcome(&result));
        self.calls.push(Call { at, action, params: BTreeMap::new(), outcome, fault: None });
        Delivery::at_once(respond(result))
    }

    fn admit(&mut self, request: &Request) -> Result<()> {
        let Some(rates) = &self.world.config.rates else { return Ok(()) };
        let (metric, rate) = match request.route.handler {
            Handler::Get(_) => ("Read requests", rates.read),
            Handler::List(_) => ("List requests", rates.list),
            Handler::Poll | Handler::Wait => ("Operation read requests", rates.operations),
            Handler::Mutate(_) => ("Queries", rates.mutate),
        };
        if self.buckets.take(metric.to_owned(), rate, self.world.now) {
            return Ok(());
        }
        let message = format!(
            "Quota exceeded for quota metric '{metric}' and limit '{metric} per minute' of service \
             'compute.googleapis.com' for consumer 'project:{}'.",
            self.world.config.project
        );
        Err(Error { message, ..Error::throttled() })
    }

    fn run(&mut self, request: &Request) -> Result<Value> {
        let (world, action) = (&mut self.world, request.route.action);
        request.check(&world.config.project)?;
        // A zone's own record is global.
        if let Some(scope) = request.scope.as_ref().filter(|_| action != "zones.get") {
            world.check_scope(scope)?;
            if world.is_down(scope) {
                return Err(Error::internal());
            }
        }
        let operation = match request.route.handler {
            Handler::Get(get) => return get(world, request),
            Handler::List(list) => {
                let seen = world.now.checked_sub(self.replicas.age(world.config.staleness, action));
                return list(world, request, seen);
            }
            Handler::Mutate(plan) => world.submit(request, plan)?,
            Handler::Poll | Handler::Wait => world.operations.find(&request.target())?,
        };
        Ok(render::operation(world, &world.operations.all[operation]))
    }
}

fn authenticate(request: &http::Request<Bytes>) -> Result<()> {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    match header.and_then(|header| header.trim().split_once(' ')) {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("bearer") => Ok(()),
        _ => Err(Error::new(401, "required", "Request is missing required authentication credential.")),
    }
}

/// Serves as OAuth's reply and as IAM's. It expires by the real clock, which is the one that clients read.
fn token(serial: usize) -> Value {
    let token = format!("simulated-token-{serial}");
    json!({
        "access_token": token,
        "token_type": "Bearer",
        "expires_in": TOKEN_LIFE.as_secs(),
        "accessToken": token,
        "expireTime": humantime::format_rfc3339_seconds(SystemTime::now() + TOKEN_LIFE).to_string(),
    })
}

fn respond(result: Result<Value>) -> Response<Bytes> {
    let (status, body) = result.map_or_else(|error| (error.status, error.envelope()), |body| (200, body));
    let mut response = Response::new(Bytes::from(body.to_string()));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=UTF-8"));
    response
}

fn outcome(result: &Result<Value>) -> Outcome {
    result.as_ref().map_or_else(|error| Outcome::Error(error.code.clone()), |_| Outcome::Ok)
}
