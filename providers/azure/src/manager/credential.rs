//! Tokens. `azure_identity` asks for them and keeps each until five minutes before it expires.

use std::{error::Error as StdError, fs, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use azure_core::{
    cloud::CloudConfiguration,
    credentials::{Secret, TokenCredential},
    error::ErrorKind,
    http::{
        AsyncRawResponse, ClientMethodOptions, ClientOptions, HttpClient, Request, RetryOptions, Transport,
    },
};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId,
};
use futures::TryStreamExt;
use hawser_provider::{CappedBody, Error, ErrorClass, conceal};
use hawser_provider_common::http;
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::errors;
use crate::{
    Config, ConfigError,
    config::{Identity, Login, Rotation},
};

#[derive(Debug)]
pub(super) struct Tokens {
    scope: String,
    rotation: Option<Rotation>,
    signer: Mutex<Signer>,
}

/// What gets tokens for one login.
#[derive(Debug)]
struct Signer {
    login: Login,
    server: Arc<TokenServer>,
    credential: Option<Arc<dyn TokenCredential>>,
}

impl Tokens {
    pub(super) fn new(config: &Config) -> Result<Self, ConfigError> {
        let signer = Mutex::new(Signer::new(&config.login)?);
        Ok(Self { scope: config.token_scope.clone(), rotation: config.rotation.clone(), signer })
    }

    pub(super) async fn get(&self) -> Result<Secret, Error> {
        let token = async { self.credential()?.get_token(&[&self.scope], None).await };
        token.await.map(|token| token.token).map_err(|error| explain(&error))
    }

    /// Drops a token that Azure has refused before its time.
    pub(super) fn forget(&self) {
        self.signer.lock().credential = None;
    }

    fn credential(&self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let latest = self.rotation.as_ref().map(Rotation::current);
        let mut signer = self.signer.lock();
        if let Some(latest) = latest.filter(|latest| latest.login != signer.login) {
            *signer = Signer::new(&latest.login).map_err(|error| carry(Error::unavailable(error.0)))?;
        }
        signer.credential()
    }
}

impl Signer {
    fn new(login: &Login) -> Result<Self, ConfigError> {
        let server = TokenServer { http: http::client_for(&login.server, Ok)?, origin: login.server.clone() };
        Ok(Self { login: login.clone(), server: Arc::new(server), credential: None })
    }

    fn credential(&mut self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        // The library may send it with any request for a token.
        if let Identity::ServicePrincipal { secret, .. } = &self.login.identity {
            secret.expose();
        }
        if let Some(credential) = &self.credential {
            return Ok(credential.clone());
        }
        let client_options = ClientOptions {
            retry: RetryOptions::none(),
            transport: Some(Transport::new(self.server.clone())),
            // Only keeps the library from reading the environment: the transport chooses the server.
            cloud: Some(Arc::new(CloudConfiguration::AzurePublic)),
            ..ClientOptions::default()
        };
        let credential: Arc<dyn TokenCredential> = match self.login.identity.clone() {
            Identity::ServicePrincipal { tenant, client, secret } => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(
                    &tenant,
                    client,
                    Secret::new(secret.expose().to_owned()),
                    Some(options),
                )?
            }
            Identity::Workload { tenant, client, token_file } => {
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(tenant, client, TokenFile(token_file), Some(options))?
            }
            Identity::Managed { user_assigned } => {
                let user_assigned_id = user_assigned.map(|id| {
                    if id.starts_with('/') {
                        UserAssignedId::ResourceId(id)
                    } else {
                        UserAssignedId::ClientId(id)
                    }
                });
                let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                ManagedIdentityCredential::new(Some(options))?
            }
        };
        Ok(self.credential.insert(credential).clone())
    }
}

/// The service account's token. It is read each time, since the kubelet replaces it.
#[derive(Debug)]
struct TokenFile(PathBuf);

#[async_trait]
impl ClientAssertion for TokenFile {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let token = fs::read_to_string(&self.0).map_err(|error| {
            carry(Error::new(ErrorClass::Denied, format!("cannot read {}: {error}", self.0.display())))
        })?;
        conceal(token.trim());
        Ok(token.trim().into())
    }
}

/// Sends the library's requests to the configured server. A refusal comes back as an error that is not one of
/// I/O, because the library's managed identity would otherwise retry for a minute, whatever its options say.
#[derive(Debug)]
struct TokenServer {
    http: reqwest::Client,
    origin: Url,
}

#[async_trait]
impl HttpClient for TokenServer {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut request = request.clone();
        let mut url = self.origin.clone();
        url.set_path(request.url().path());
        url.set_query(request.url().query());
        *request.url_mut() = url;

        let exchange = async {
            let (status, headers, mut chunks) = self.http.execute_request(&request).await?.deconstruct();
            let mut body = CappedBody::new(CappedBody::TOKEN_LIMIT);
            while let Some(chunk) = chunks.try_next().await? {
                body.push(&chunk)
                    .map_err(|excess| azure_core::Error::with_message(ErrorKind::Io, excess.to_string()))?;
            }
            azure_core::Result::Ok((status, headers, body.into_bytes()))
        };
        let origin = &self.origin;
        let (status, headers, body) = exchange.await.map_err(|error| {
            carry(Error::unavailable(format!(
                "no usable reply from {origin}: {}",
                errors::root_cause(&error)
            )))
        })?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        // The library adds it to the present time, and panics if that overflows.
        if reply["expires_in"].as_i64().is_some_and(|seconds| i32::try_from(seconds).is_err()) {
            return Err(carry(Error::unavailable(format!(
                "{origin} gave an expires_in that is out of range"
            ))));
        }
        if status.is_success() {
            // The library would take a missing token for an empty one.
            if reply["access_token"].as_str().is_none_or(str::is_empty) {
                return Err(carry(Error::unavailable(format!("the reply from {origin} holds none"))));
            }
            return Ok(AsyncRawResponse::from_bytes(status, headers, body));
        }
        let said = errors::tidy(reply["error_description"].as_str().unwrap_or_default());
        let status = u16::from(status);
        let class =
            if matches!(status, 400 | 401 | 403) { ErrorClass::Denied } else { ErrorClass::Unavailable };
        let mut error = Error::new(class, format!("{origin} answered {status}: {said}"));
        error.retry_after = headers.get_optional_str(&"retry-after".into()).and_then(errors::seconds);
        Err(carry(error))
    }
}

fn carry(error: Error) -> azure_core::Error {
    azure_core::Error::new(ErrorKind::Credential, error)
}

/// The library's own messages are left out, since they can quote a reply that holds a token.
fn explain(failure: &azure_core::Error) -> Error {
    let mut cause: &(dyn StdError + 'static) = failure;
    while let Some(inner) = cause.downcast_ref().and_then(azure_core::Error::get_ref) {
        cause = inner;
    }
    let mut error = cause.downcast_ref().cloned().unwrap_or_else(|| {
        Error::unavailable("the reply holds none, or this host's kind of managed identity is not supported")
    });
    error.cause = format!("no Azure token: {}", error.cause);
    error.advise("Check the identity in azure.json, and the controller's route to the server of its tokens.")
}
