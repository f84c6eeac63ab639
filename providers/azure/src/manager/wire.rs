//! HTTP to Resource Manager. This is the only place that a token is sent from.

use bytes::Bytes;
use hawser_provider::{Action, Call, Effect, Error, conceal};
use hawser_provider_common::http;
use reqwest::{Client, Method, StatusCode, header::CONTENT_TYPE};
use serde::de::IgnoredAny;
use url::Url;

use super::{
    credential::Tokens,
    errors::{Failure, Refusal},
};
use crate::{Config, ConfigError};

#[derive(Debug)]
pub struct Wire {
    http: Client,
    endpoint: Url,
    tokens: Tokens,
}

pub struct Request {
    method: Method,
    url: Url,
    header: Option<(&'static str, String)>,
    body: Bytes,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, header: None, body: Bytes::new() }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    #[must_use]
    pub fn json(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    #[must_use]
    pub fn with_header(self, name: &'static str, value: String) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

/// A reply with a status of success.
pub struct Answer {
    pub status: u16,
    /// The `Azure-AsyncOperation` header.
    pub operation: Option<String>,
    pub body: Bytes,
}

impl Wire {
    /// No token is asked for until the first request.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let endpoint = config.endpoint.clone();
        Ok(Self { http: http::client_for(&endpoint, Ok)?, endpoint, tokens: Tokens::new(config)? })
    }

    pub fn url(&self, path: &str, query: &str) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(path);
        url.set_query(Some(query));
        url
    }

    pub(crate) fn serves(&self, url: &Url) -> bool {
        url.origin() == self.endpoint.origin() && url.username().is_empty() && url.password().is_none()
    }

    /// Sends a change that Azure makes before it answers, or whose progress shows on the resource.
    pub async fn change(&self, call: Call<'_>, action: &Action, request: Request) -> Result<Answer, Error> {
        call.send(action, async { self.send(request).await.map_err(|failure| failure.into_error(action)) })
            .await
    }

    pub(crate) async fn send(
        &self,
        Request { method, url, header, body }: Request,
    ) -> Result<Answer, Failure> {
        if !self.serves(&url) {
            let origin = url.origin().ascii_serialization();
            let cause =
                format!("a link to {origin} is not followed, since the endpoint is {}", self.endpoint);
            return Err(Failure::Unsent(Error::unavailable(cause)));
        }
        let token = self.tokens.get().await.map_err(Failure::Unsent)?;
        conceal(token.secret());
        let is_change = method != Method::GET;
        let mut request = self.http.request(method, url).bearer_auth(token.secret());
        if let Some((name, value)) = header {
            request = request.header(name, value);
        }
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json").body(body);
        } else if is_change {
            // Azure answers 411 to a POST without it.
            request = request.header(reqwest::header::CONTENT_LENGTH, 0);
        }
        // As a change, its error tells whether it left. The action decides later what that means.
        let http::Answer { status, headers, body } =
            http::exchange(self.endpoint.as_str(), Effect::Change, request).await.map_err(lost)?;
        if status == StatusCode::UNAUTHORIZED {
            self.tokens.forget();
        }
        if !status.is_success() {
            return Err(Failure::Refused(Box::new(Refusal::new(status.as_u16(), &headers, &body))));
        }
        // Nothing else reads the body of a change's reply, and a proxy's page is no acceptance.
        if is_change && !body.is_empty() && serde_json::from_slice::<IgnoredAny>(&body).is_err() {
            return Err(Failure::Unanswered("it is not a whole JSON document".into()));
        }
        let operation = headers.get("azure-asyncoperation").and_then(|url| url.to_str().ok()).map(Into::into);
        Ok(Answer { status: status.as_u16(), operation, body })
    }
}

fn lost(error: Error) -> Failure {
    if error.may_have_happened {
        return Failure::Lost(error);
    }
    Failure::Unsent(
        error.advise("Check cloud and resourceManagerEndpoint, and the controller's route there."),
    )
}
