//! One HTTP request, with no retry and no redirect, and what its failure leaves open.

use std::time::Duration;

use bytes::Bytes;
use hawser_provider::{CappedBody, Effect, Error, conceal, keeps_credentials_private};
use reqwest::{
    Client, ClientBuilder, RequestBuilder, StatusCode,
    header::{HeaderMap, RETRY_AFTER},
    redirect,
};
use url::Url;

use crate::ConfigError;

/// A server cannot stop the work for longer with one header.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(20);

/// A URL that may be sent credentials. `what` names the setting. The text is never quoted, since it can hold a secret.
pub fn private_url(what: &str, text: &str) -> Result<Url, ConfigError> {
    let url = Url::parse(text).ok().filter(|url| keeps_credentials_private(url.scheme(), url.host_str()));
    url.iter().filter_map(Url::password).for_each(conceal);
    url.ok_or_else(|| ConfigError(format!("{what} is not an https URL, or an http one on loopback")))
}

/// `tls` adds the caller's roots and identity, where the server speaks HTTPS.
pub fn client_for(
    server: &Url,
    tls: impl FnOnce(ClientBuilder) -> Result<ClientBuilder, ConfigError>,
) -> Result<Client, ConfigError> {
    let builder = Client::builder()
        .user_agent(concat!("hawser/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never());
    // Plain HTTP is only for loopback and metadata services. It needs no roots, and no proxy may see it.
    let builder =
        if server.scheme() == "http" { builder.no_proxy().tls_certs_only([]) } else { tls(builder)? };
    builder.build().map_err(|error| ConfigError(format!("cannot set up HTTPS: {}", root_cause(&error))))
}

/// A whole reply, of any status.
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
        Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
    }
}

/// `server` names it in errors. A change that may have been sent fails as [`Error::uncertain`].
pub async fn exchange(server: &str, effect: Effect, request: RequestBuilder) -> Result<Answer, Error> {
    let lost = |error: reqwest::Error| {
        let unsent = error.is_connect() || error.is_builder();
        let cause = root_cause(&error.without_url());
        if unsent {
            Error::unavailable(format!("cannot connect to {server}: {cause}"))
        } else {
            unanswered(server, effect, &cause)
        }
    };
    let mut response = request.send().await.map_err(lost)?;
    let mut body = CappedBody::new(CappedBody::API_LIMIT);
    while let Some(chunk) = response.chunk().await.map_err(lost)? {
        body.push(&chunk).map_err(|excess| unanswered(server, effect, &excess.to_string()))?;
    }
    let headers = std::mem::take(response.headers_mut());
    Ok(Answer { status: response.status(), headers, body: body.into_bytes().into() })
}

/// Also for a reply that cannot be understood.
pub fn unanswered(server: &str, effect: Effect, why: &str) -> Error {
    let error = Error::unavailable(format!("{server} gave no usable reply: {why}"));
    if effect == Effect::Change { error.uncertain() } else { error }
}

/// The innermost error says what happened. Those around it only say in which layer.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
