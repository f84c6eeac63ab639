//! Requests to one cloud's Cinder and Nova, under a token from its Keystone.

pub(crate) mod actions;
mod errors;
mod keystone;
mod read;
pub(crate) mod records;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use hawser_provider::{Action, Call, Error};
use hawser_provider_common::{
    Reloading, Session,
    http::{Answer, exchange, unanswered},
};
use parking_lot::Mutex;
use reqwest::{
    Method, StatusCode,
    header::{ETAG, HeaderValue, IF_MATCH},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use self::keystone::Token;
pub(crate) use self::{errors::is_about, keystone::Logins, read::Found};
use crate::{Config, config::Cloud};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Cinder,
    Nova,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::Cinder => "Cinder",
            Self::Nova => "Nova",
        }
    }

    /// As the header for microversions has it.
    fn kind(self) -> &'static str {
        match self {
            Self::Cinder => "volume",
            Self::Nova => "compute",
        }
    }
}

pub(crate) struct Request<'a> {
    pub(crate) service: Service,
    pub(crate) action: &'static Action,
    pub(crate) method: Method,
    pub(crate) path: &'a [&'a str],
    pub(crate) query: &'a [(&'a str, &'a str)],
    /// Only where the base version will not do, so that old clouds serve the rest.
    pub(crate) microversion: Option<&'static str>,
    pub(crate) if_match: Option<HeaderValue>,
    pub(crate) body: Option<Value>,
}

impl<'a> Request<'a> {
    pub(crate) fn get(service: Service, action: &'static Action, path: &'a [&'a str]) -> Self {
        Self {
            service,
            action,
            method: Method::GET,
            path,
            query: &[],
            microversion: None,
            if_match: None,
            body: None,
        }
    }

    pub(crate) fn post(service: Service, action: &'static Action, path: &'a [&'a str], body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(service, action, path) }
    }

    pub(crate) fn delete(service: Service, action: &'static Action, path: &'a [&'a str]) -> Self {
        Self { method: Method::DELETE, ..Self::get(service, action, path) }
    }

    fn garbled(&self, why: &str) -> Error {
        unanswered(self.service.name(), self.action.effect, why)
    }

    /// OpenStack wraps each reply in an object, under a key that says what it is.
    fn open<T: DeserializeOwned>(&self, answer: &Answer, key: &str) -> Result<T, Error> {
        let fields = serde_json::from_slice::<BTreeMap<String, &RawValue>>(&answer.body).unwrap_or_default();
        let value = serde_json::from_str(fields.get(key).map_or("null", |raw| raw.get()));
        value.map_err(|_| self.garbled(&format!("its {key} is missing or malformed")))
    }
}

pub(crate) struct Client {
    /// Of its `[Global]` section.
    name: String,
    config: Arc<Reloading<Config>>,
    logins: Arc<Logins>,
    /// A renewal counts as new credentials, so that the old token serves until one has succeeded.
    session: Session<(Cloud, u64), Arc<Token>>,
    renewals: AtomicU64,
    /// How many records the last listing of each kind went through.
    listed: Mutex<BTreeMap<&'static str, usize>>,
}

impl Client {
    pub(crate) fn new(name: &str, config: &Arc<Reloading<Config>>, logins: &Arc<Logins>) -> Self {
        Self {
            name: name.into(),
            config: Arc::clone(config),
            logins: Arc::clone(logins),
            session: Session::default(),
            renewals: AtomicU64::new(0),
            listed: Mutex::default(),
        }
    }

    /// The part of the reply under `key`.
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        call: Call<'_>,
        request: Request<'_>,
        key: &str,
    ) -> Result<T, Error> {
        request.open(&self.send(call, &request).await?, key)
    }

    /// With the reply's ETag.
    pub(crate) async fn fetch_versioned<T: DeserializeOwned>(
        &self,
        call: Call<'_>,
        request: Request<'_>,
        key: &str,
    ) -> Result<(T, Option<HeaderValue>), Error> {
        let answer = self.send(call, &request).await?;
        Ok((request.open(&answer, key)?, answer.headers.get(ETAG).cloned()))
    }

    /// For a change whose reply has no body.
    pub(crate) async fn begin(&self, call: Call<'_>, request: Request<'_>) -> Result<(), Error> {
        match self.send(call, &request).await?.status {
            StatusCode::ACCEPTED => Ok(()),
            status => Err(request.garbled(&format!("its status is {status}, not 202"))),
        }
    }

    /// A request with a dead token has done nothing, so it goes once more under a new one.
    async fn send(&self, call: Call<'_>, request: &Request<'_>) -> Result<Answer, Error> {
        let mut token = self.token(call).await?;
        if token.is_ageing() {
            self.renewals.fetch_max(token.renewal + 1, Ordering::Relaxed);
            token = self.token(call).await?;
        }
        if let Some(answer) = attempt(call, request, &token, true).await? {
            return Ok(answer);
        }
        self.session.expire(&token).await;
        token = self.token(call).await?;
        attempt(call, request, &token, false).await?.ok_or_else(|| request.garbled("it rejected a new token"))
    }

    async fn token(&self, call: Call<'_>) -> Result<Arc<Token>, Error> {
        let config = self.config.current();
        let cloud = config.cloud(&self.name)?;
        let renewal = self.renewals.load(Ordering::Relaxed);
        self.session.get(&(cloud.clone(), renewal), self.logins.log_in(call, cloud, renewal)).await
    }
}

/// `None` if the token is rejected and `may_be_dead`.
async fn attempt(
    call: Call<'_>,
    request: &Request<'_>,
    token: &Token,
    may_be_dead: bool,
) -> Result<Option<Answer>, Error> {
    let Request { service, action, .. } = *request;
    let once = async {
        let mut http = token.request(service, request.method.clone(), request.path, request.query);
        if let Some(version) = request.microversion {
            http = http.header("OpenStack-API-Version", format!("{} {version}", service.kind()));
        }
        if let Some(etag) = &request.if_match {
            http = http.header(IF_MATCH, etag);
        }
        if let Some(body) = &request.body {
            http = http.json(body);
        }
        match exchange(service.name(), action.effect, http).await? {
            answer if answer.status.is_success() => Ok(Some(answer)),
            answer if answer.status == StatusCode::UNAUTHORIZED && may_be_dead => Ok(None),
            answer => Err(errors::refusal(service.name(), action, &answer)),
        }
    };
    call.send(action, once).await
}
