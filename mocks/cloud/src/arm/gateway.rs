//! The way of a request: token, API version, throttle, faults, the action itself, and the log.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use serde_json::json;

use super::auth;
use super::error::{Error, Result, ensure};
use super::request::{Input, Reply};
use super::route::Route;
use super::throttle::{Policy, Refusal, Throttle, Verdict};
use super::world::{World, guid};
use crate::agenda::Agenda;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::history::Replicas;
use crate::simulator::Delivery;

/// The `Retry-After` of a 429 that a fault causes.
const INJECTED_RETRY_AFTER: Duration = Duration::from_secs(1);

/// What every resource provider has before it. `W` is the state that its actions work on.
pub(crate) struct Gateway<W: 'static> {
    routes: &'static [Route<W>],
    pub(crate) faults: Faults,
    pub(crate) calls: Vec<Call>,
    pub(super) throttle: Throttle,
    replicas: Replicas,
    /// Requests that have yet to land, with their place in `calls`.
    late: Agenda<(usize, &'static Route<W>, Input)>,
    request_ids: Rng,
}

impl<W: AsMut<World>> Gateway<W> {
    pub(crate) fn new(routes: &'static [Route<W>], rng: &mut Rng) -> Self {
        Self {
            routes,
            faults: Faults::default(),
            calls: Vec::new(),
            throttle: Throttle::default(),
            replicas: Replicas::new(rng.fork()),
            late: Agenda::new(),
            request_ids: rng.fork(),
        }
    }

    pub(crate) fn advance(&mut self, state: &mut W, now: Duration) {
        while let Some((at, (index, route, input))) = self.late.pop_due(now) {
            state.as_mut().advance(at);
            self.calls[index].outcome = outcome(&self.run(state, route, input));
        }
        state.as_mut().advance(now);
    }

    pub(crate) fn receive(&mut self, state: &mut W, request: &Request<Bytes>) -> Delivery {
        let (method, path) = (request.method().as_str(), request.uri().path());
        let (route, names) =
            self.routes.iter().find_map(|route| Some((route, route.capture(method, path)?))).unzip();
        let input = Input::new(request, names.unwrap_or_default());
        let action = route.map_or_else(|| format!("{method} {path}"), |route| route.action.to_owned());
        let params = input.params();

        let mut verdict = Verdict::default();
        let admitted = route
            .ok_or_else(|| Error::new(404, "InvalidResourceType", format!("Nothing answers '{action}'.")))
            .and_then(|route| {
                self.admit(state.as_mut(), route, request, &input, &mut verdict).map(|()| route)
            });
        let (fault, handle) = admitted.is_ok().then(|| self.faults.catch(&action, &params)).flatten().unzip();
        let result = match admitted {
            Ok(route) => self.perform(state, route, input, fault.as_ref()),
            Err(error) => Some(Err(error)),
        };

        let outcome = result.as_ref().map_or(Outcome::NotRun, outcome);
        let signing_in = route.is_some_and(|route| route.policy == Policy::SignIn);
        let world = state.as_mut();
        let latency = world.config.delays.latency;
        let delivery = Delivery::under(fault.as_ref(), handle, latency, result, |result| {
            self.reply(world, result, verdict, signing_in)
        });
        self.calls.push(Call { at: world.now, action, params, outcome, fault });
        delivery
    }

    fn admit(
        &mut self,
        world: &World,
        route: &Route<W>,
        request: &Request<Bytes>,
        input: &Input,
        verdict: &mut Verdict,
    ) -> Result<()> {
        if route.policy == Policy::SignIn {
            return Ok(());
        }
        auth::check(world, request)?;
        route.check_version(input)?;
        let media = request.headers().get(CONTENT_TYPE).map_or(&[][..], |media| media.as_bytes());
        ensure!(
            input.body.is_empty() || media.starts_with(b"application/json"),
            Error::new(415, "UnsupportedMediaType", "Only 'application/json' is supported.")
        );
        if let Some(rates) = &world.config.rates {
            *verdict = self.throttle.admit(route.policy, rates, input, world.now);
        }
        ensure!(verdict.refusal.is_none(), route.throttled());
        Ok(())
    }

    /// `None` if the action does not run now.
    fn perform(
        &mut self,
        state: &mut W,
        route: &'static Route<W>,
        input: Input,
        fault: Option<&Effect>,
    ) -> Option<Result<Reply>> {
        Some(match fault {
            None | Some(Effect::LoseReply | Effect::Hold) => self.run(state, route, input),
            Some(Effect::Error { status, code, message }) => Err(Error::new(*status, code, message)),
            Some(Effect::Throttle) => Err(route.throttled()),
            Some(Effect::Deny) if route.policy == Policy::SignIn => {
                Err(Error::new(400, "unauthorized_client", "AADSTS7000112: The application is disabled."))
            }
            Some(Effect::Deny) => {
                Err(Error::denied(&state.as_mut().config.client_id, &route.permission(), &input.path))
            }
            Some(Effect::ServerError) => Err(Error::internal()),
            Some(Effect::Hang) => return None,
            Some(Effect::LandLate(delay)) => {
                self.late
                    .schedule(state.as_mut().now.saturating_add(*delay), (self.calls.len(), route, input));
                return None;
            }
        })
    }

    fn run(&mut self, state: &mut W, route: &Route<W>, input: Input) -> Result<Reply> {
        let world = state.as_mut();
        world.check_scope(&input)?;
        let seen = world.now.checked_sub(self.replicas.age(world.config.staleness, route.action));
        (route.run)(state, &Input { seen, ..input })
    }

    fn reply(
        &mut self,
        world: &World,
        result: Result<Reply>,
        verdict: Verdict,
        signing_in: bool,
    ) -> Response<Bytes> {
        let mut reply = match result {
            Ok(reply) => reply,
            Err(Error { status, code, message }) if signing_in => {
                Reply::new(status, json!({ "error": code, "error_description": message }))
            }
            Err(error) => Self::envelope(world, error, verdict.refusal),
        };
        if !verdict.remaining.is_empty() {
            reply = reply.with("x-ms-ratelimit-remaining-resource", verdict.remaining.join(","));
        }
        reply.with("x-ms-request-id", guid(&mut self.request_ids)).into_response()
    }

    fn envelope(world: &World, Error { status, code, message }: Error, refusal: Option<Refusal>) -> Reply {
        let mut reply = Reply::new(status, json!({ "error": { "code": code, "message": message } }));
        if status == 401 {
            return reply.with("www-authenticate", r#"Bearer error="invalid_token""#);
        }
        if status != 429 {
            return reply;
        }
        let Refusal { policy, allowed, retry_after } = refusal.unwrap_or(Refusal {
            policy: "SubscriptionMaximum".to_owned(),
            allowed: 0,
            retry_after: INJECTED_RETRY_AFTER,
        });
        let start = world.clock();
        let window = json!({
            "operationGroup": policy,
            "startTime": start,
            "endTime": start.saturating_add(retry_after).unwrap_or(start),
            "allowedRequestCount": allowed,
            "measuredRequestCount": allowed.saturating_add(1),
        });
        reply.body["error"]["details"] =
            json!([{ "code": "TooManyRequests", "target": policy, "message": window.to_string() }]);
        reply.with("retry-after", retry_after.as_secs())
    }
}

fn outcome(result: &Result<Reply>) -> Outcome {
    result.as_ref().map_or_else(|error| Outcome::Error(error.code.clone()), |_| Outcome::Ok)
}
