//! What an action is given and what it answers.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{Error, Result};
use crate::history::Moment;

pub(crate) type Params = BTreeMap<String, String>;

/// The header that makes a request about a snapshot of a share.
pub(crate) const SNAPSHOT: &str = "x-ms-snapshot";

#[derive(Clone)]
pub(crate) struct Input {
    /// The scheme and host that links in the reply start with.
    pub(crate) origin: String,
    pub(crate) path: String,
    pub(crate) query: Params,
    /// The path's placeholders, and [`SNAPSHOT`].
    pub(crate) names: Params,
    pub(crate) body: Bytes,
    /// The moment that a list shows.
    pub(crate) seen: Moment,
}

impl Input {
    pub(crate) fn new(request: &Request<Bytes>, mut names: Params) -> Self {
        let snapshot = request.headers().get(SNAPSHOT).and_then(|time| time.to_str().ok());
        names.extend(snapshot.map(|time| (SNAPSHOT.to_owned(), time.to_owned())));
        let uri = request.uri();
        let header = request.headers().get(HOST).and_then(|host| host.to_str().ok());
        let host = uri.authority().map(|authority| authority.as_str()).or(header).unwrap_or("localhost");
        Self {
            origin: format!("{}://{host}", uri.scheme_str().unwrap_or("http")),
            path: uri.path().to_owned(),
            query: form(uri.query().unwrap_or_default().as_bytes()),
            names,
            body: request.body().clone(),
            seen: None,
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.names.get(name).or_else(|| self.query.get(name)).map(String::as_str)
    }

    /// Empty if the request lacks it.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let message = format!("The request content was invalid and could not be deserialized: {error}.");
            Error::new(400, "InvalidRequestContent", message)
        })
    }

    /// The path, query and JSON body as one flat map. A sign-in's form stays out, as it holds the secret.
    pub(crate) fn params(&self) -> Params {
        let mut params = self.query.clone();
        flatten("", &self.json().unwrap_or_default(), &mut params);
        params.extend(self.names.clone());
        params
    }
}

pub(crate) fn form(bytes: &[u8]) -> Params {
    form_urlencoded::parse(bytes).into_owned().collect()
}

fn flatten(name: &str, value: &Value, params: &mut Params) {
    let child = |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(part, value)| flatten(&child(part), value, params)),
        Value::Array(items) => {
            for (index, value) in items.iter().enumerate() {
                flatten(&child(&index.to_string()), value, params);
            }
        }
        scalar => {
            params.insert(name.to_owned(), scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned));
        }
    }
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// Null for no body.
    pub(crate) body: Value,
}

impl Reply {
    pub(crate) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(crate) fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(crate) fn into_response(mut self) -> Response<Bytes> {
        let mut response = Response::new(Bytes::new());
        if !self.body.is_null() {
            drop_nulls(&mut self.body);
            *response.body_mut() = self.body.to_string().into();
            self = self.with("content-type", "application/json; charset=utf-8");
        }
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        for (name, value) in self.headers {
            if let Ok(value) = value.try_into() {
                response.headers_mut().append(name, value);
            }
        }
        response
    }
}

/// ARM leaves out what is not set.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
