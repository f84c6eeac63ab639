//! The way of a request: signature, throttle, faults, the action itself, and the log.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};

use super::actions;
use super::config::Config;
use super::error::{Error, Result};
use super::params::Params;
use super::world::World;
use super::xml::Xml;
use crate::agenda::Agenda;
use crate::bucket::Buckets;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::history::Replicas;
use crate::simulator::{Delivery, Service, Simulator};

const API_VERSION: &str = "2016-11-15";
const NAMESPACE: &str = "http://ec2.amazonaws.com/doc/2016-11-15/";

pub struct Front {
    pub(super) world: World,
    faults: Faults,
    calls: Vec<Call>,
    pub(super) buckets: Buckets,
    replicas: Replicas,
    /// Requests that have yet to land, by their place in `calls`.
    late: Agenda<usize>,
    request_ids: Rng,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        // Separate streams, so that one more poll does not change the IDs of later volumes.
        let mut rng = Rng::with_seed(config.seed);
        Self {
            world: World::new(config, &mut rng),
            faults: Faults::default(),
            calls: Vec::new(),
            buckets: Buckets::default(),
            replicas: Replicas::new(rng.fork()),
            late: Agenda::new(),
            request_ids: rng.fork(),
        }
    }

    fn advance(&mut self, now: Duration) {
        while let Some((at, index)) = self.late.pop_due(now) {
            self.world.advance(at);
            let Call { action, params, .. } = self.calls[index].clone();
            self.calls[index].outcome = outcome(&self.run(&action, params));
        }
        self.world.advance(now);
    }

    fn receive(&mut self, request: &Request<Bytes>) -> Delivery {
        let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let mut params: BTreeMap<_, _> =
            query.into_owned().chain(form_urlencoded::parse(request.body()).into_owned()).collect();
        let action = params.remove("Action").unwrap_or_default();
        let version = params.remove("Version");

        let admitted = self.authenticate(request).and_then(|()| self.admit(&action, version, &params));
        let (fault, handle) = admitted.is_ok().then(|| self.faults.catch(&action, &params)).flatten().unzip();
        let result = match &fault {
            None | Some(Effect::LoseReply | Effect::Hold) => {
                Some(admitted.and_then(|()| self.run(&action, params.clone())))
            }
            Some(Effect::Error { status, code, message }) => Some(Err(Error::new(*status, code, message))),
            Some(Effect::Throttle) => Some(Err(Error::throttled())),
            Some(Effect::Deny) => Some(Err(Error::denied(&action))),
            Some(Effect::ServerError) => Some(Err(Error::internal())),
            Some(Effect::Hang) => None,
            Some(Effect::LandLate(delay)) => {
                self.late.schedule(self.world.now.saturating_add(*delay), self.calls.len());
                None
            }
        };

        let outcome = result.as_ref().map_or(Outcome::NotRun, outcome);
        let latency = self.world.jittered(self.world.config.delays.latency);
        let delivery =
            Delivery::under(fault.as_ref(), handle, latency, result, |result| self.reply(&action, result));
        self.calls.push(Call { at: self.world.now, action, params, outcome, fault });
        delivery
    }

    fn has_action(action: &str) -> bool {
        actions::find(action).is_ok()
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

impl Front {
    /// Checks the form and scope of a SigV4 header, though not the signature in it.
    fn authenticate(&self, request: &Request<Bytes>) -> Result<()> {
        let Some(header) = request.headers().get(AUTHORIZATION) else {
            return Err(Error::new(
                403,
                "MissingAuthenticationToken",
                "Request is missing Authentication Token",
            ));
        };
        let fields = header.to_str().ok().and_then(|text| text.strip_prefix("AWS4-HMAC-SHA256 "));
        let field = |name| fields?.split(',').find_map(|field| field.trim().strip_prefix(name));
        let scope: Vec<_> = field("Credential=").unwrap_or_default().split('/').collect();
        let (&[_key, _date, region, service, "aws4_request"], Some(_), Some(_)) =
            (scope.as_slice(), field("SignedHeaders="), field("Signature="))
        else {
            let message =
                "Authorization header requires 'Credential', 'SignedHeaders' and 'Signature' parameters.";
            return Err(Error::client("IncompleteSignature", message));
        };
        let message = if region != self.world.config.region {
            format!("Credential should be scoped to a valid region, not '{region}'.")
        } else if service != "ec2" {
            "Credential should be scoped to correct service: 'ec2'.".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(401, "AuthFailure", message))
    }

    fn admit(
        &mut self,
        action: &str,
        version: Option<String>,
        params: &BTreeMap<String, String>,
    ) -> Result<()> {
        let action = actions::find(action)?;
        let version = version.ok_or_else(|| Error::missing("Version"))?;
        if version != API_VERSION {
            let message = format!("The requested version ({version}) of service AmazonEC2 does not exist");
            return Err(Error::client("NoSuchVersion", message));
        }
        let Some(rates) = &self.world.config.rates else { return Ok(()) };
        let (bucket, rate) = action.bucket(rates, params);
        if self.buckets.take(bucket, rate, self.world.now) { Ok(()) } else { Err(Error::throttled()) }
    }

    fn run(&mut self, action: &str, params: BTreeMap<String, String>) -> Result<Xml> {
        let seen = self.world.now.checked_sub(self.replicas.age(self.world.config.staleness, action));
        let mut xml = Xml::default();
        (actions::find(action)?.run)(&mut self.world, Params(params), seen, &mut xml)?;
        Ok(xml)
    }

    fn reply(&mut self, action: &str, result: Result<Xml>) -> Response<Bytes> {
        let hex = format!("{:032x}", self.request_ids.u128(..));
        let request_id = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        let (status, body) = match result {
            Ok(mut xml) => {
                xml.text("requestId", &request_id);
                (StatusCode::OK, xml.into_document(&format!("{action}Response"), Some(NAMESPACE)))
            }
            Err(error) => {
                let mut xml = Xml::default();
                xml.element("Errors", |xml| {
                    xml.element("Error", |xml| {
                        xml.text("Code", &error.code).text("Message", &error.message);
                    });
                });
                xml.text("RequestID", &request_id);
                let status = StatusCode::from_u16(error.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                (status, xml.into_document("Response", None))
            }
        };
        let mut response = Response::new(Bytes::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/xml;charset=UTF-8"));
        if let Ok(request_id) = HeaderValue::try_from(request_id) {
            response.headers_mut().insert("x-amzn-requestid", request_id);
        }
        response
    }
}

fn outcome(result: &Result<Xml>) -> Outcome {
    match result {
        Ok(_) => Outcome::Ok,
        Err(error) => Outcome::Error(error.code.clone()),
    }
}
