//! Access tokens, from `token-url` or from application default credentials.

use std::{fmt, sync::Arc, time::Duration};

use google_cloud_auth::{
    credentials::{Builder, CacheableResource, Credentials},
    errors::CredentialsError,
};
use hawser_provider::conceal;
use hawser_provider_common::http::client_for;
use http::{
    Extensions, HeaderMap, HeaderValue, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{
    Config, ConfigError, config,
    metadata::{Metadata, short_body},
};

const DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EARLY: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone)]
pub(crate) enum Tokens {
    Url(Arc<TokenUrl>),
    Default(Arc<DefaultCredentials>),
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

impl Tokens {
    pub(crate) fn new(config: &Config, metadata: &Metadata) -> Result<Self, ConfigError> {
        let Some(url) = &config.token_url else {
            return Ok(Self::Default(Arc::new(DefaultCredentials::new(Box::new(load_default))?)));
        };
        let url = config::http_url("token-url", url)?;
        // The instance's own token must not travel in the clear.
        let introducer = (url.scheme() == "https").then(|| metadata.clone());
        let body = config.token_body.clone().unwrap_or_default();
        Ok(Self::Url(Arc::new(TokenUrl::new(url, body, introducer)?)))
    }

    /// Makes the next request get a new token.
    pub(crate) fn forget(&self) {
        match self {
            Self::Url(source) => *source.token.lock() = None,
            Self::Default(source) => *source.loaded.lock() = None,
        }
    }

    /// What a request needs to be let in.
    pub(crate) async fn headers(&self) -> Result<HeaderMap, CredentialsError> {
        let headers = async {
            match self {
                Self::Url(source) => source.headers().await,
                Self::Default(source) => source.headers().await,
            }
        };
        let late = |_| Err(CredentialsError::from_msg(true, "the token server did not answer in time"));
        // After one permanent error, or one request that hangs, the library never fetches a token again.
        let headers = tokio::time::timeout(DEADLINE, headers)
            .await
            .unwrap_or_else(late)
            .inspect_err(|_| self.forget())?;
        if let Some(Ok(bearer)) = headers.get(AUTHORIZATION).map(HeaderValue::to_str) {
            conceal(bearer.trim_start_matches("Bearer "));
        }
        Ok(headers)
    }
}

type Loader = Box<dyn Fn() -> Result<Credentials, ConfigError> + Send + Sync>;

pub(crate) struct DefaultCredentials {
    load: Loader,
    loaded: Mutex<Option<Credentials>>,
}

impl DefaultCredentials {
    fn new(load: Loader) -> Result<Self, ConfigError> {
        Ok(Self { loaded: Mutex::new(Some(load()?)), load })
    }

    async fn headers(&self) -> Result<HeaderMap, CredentialsError> {
        match self.current()?.headers(Extensions::new()).await? {
            CacheableResource::New { data, .. } => Ok(data),
            // Only the answer to a request that names an earlier token.
            CacheableResource::NotModified => {
                Err(CredentialsError::from_msg(true, "the library gave no token"))
            }
        }
    }

    fn current(&self) -> Result<Credentials, CredentialsError> {
        let mut loaded = self.loaded.lock();
        let credentials = loaded.take().map_or_else(&self.load, Ok);
        Ok(loaded.insert(credentials.map_err(|error| CredentialsError::from_msg(false, error.0))?).clone())
    }
}

fn load_default() -> Result<Credentials, ConfigError> {
    // The library's own words can quote the file.
    Builder::default().build().map_err(|error| {
        let fault = if error.is_loading() {
            "cannot be read"
        } else {
            "is not a Google credentials file of a known type"
        };
        ConfigError(match std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS") {
            Some(path) => format!("GOOGLE_APPLICATION_CREDENTIALS names {path:?}, which {fault}"),
            None => format!("gcloud's application_default_credentials.json {fault}"),
        })
    })
}

pub(crate) struct TokenUrl {
    client: reqwest::Client,
    url: reqwest::Url,
    body: String,
    /// Gives the token with which the instance proves itself to `url`.
    introducer: Option<Metadata>,
    token: Mutex<Option<Token>>,
    /// Requests that find the token stale share one renewal.
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    access_token: String,
    expire_time: Timestamp,
}

impl TokenUrl {
    fn new(url: reqwest::Url, body: String, introducer: Option<Metadata>) -> Result<Self, ConfigError> {
        let client = client_for(&url, Ok)?;
        Ok(Self { client, url, body, introducer, token: Mutex::default(), renewing: Default::default() })
    }

    async fn headers(&self) -> Result<HeaderMap, CredentialsError> {
        let _alone = self.renewing.lock().await;
        let fresh = self
            .token
            .lock()
            .clone()
            .filter(|token| Timestamp::now().duration_until(token.expire_time) > RENEW_EARLY);
        let token = match fresh {
            Some(token) => token,
            None => self.fetch().await?,
        };
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.access_token))
            .map_err(|_| CredentialsError::from_msg(false, "token-url gave a token that fits no header"))?;
        bearer.set_sensitive(true);
        *self.token.lock() = Some(token);
        Ok(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
    }

    async fn fetch(&self) -> Result<Token, CredentialsError> {
        let mut request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .body(self.body.clone());
        if let Some(token) = self.instance_token().await {
            request = request.bearer_auth(token);
        }
        let silent = |_| CredentialsError::from_msg(true, "token-url does not answer");
        let reply = request.send().await.map_err(silent)?;
        let status = reply.status();
        if !status.is_success() {
            let passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
            return Err(CredentialsError::from_msg(passing, format!("token-url answered {status}")));
        }
        let body = short_body(reply)
            .await
            .map_err(|why| CredentialsError::from_msg(true, format!("token-url {why}")))?;
        serde_json::from_slice(&body).map_err(|_| {
            CredentialsError::from_msg(false, "token-url's reply lacks accessToken or expireTime")
        })
    }

    async fn instance_token(&self) -> Option<String> {
        let reply = self.introducer.as_ref()?.get("instance/service-accounts/default/token").await;
        let reply = reply.inspect_err(|why| {
            tracing::warn!("asking token-url without the instance's token: the metadata server {why}")
        });
        serde_json::from_str::<serde_json::Value>(&reply.ok()?).ok()?["access_token"]
            .as_str()
            .map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use google_cloud_auth::credentials::user_account;
    use serde_json::json;
    use wiremock::{
        Mock, MockServer, ResponseTemplate,
        matchers::{header, method},
    };

    use super::*;

    async fn bearer(tokens: &Tokens) -> Result<HeaderValue, CredentialsError> {
        Ok(tokens.headers().await?[AUTHORIZATION].clone())
    }

    #[tokio::test]
    async fn default_credentials_recover_from_a_refusal() {
        let server = MockServer::start().await;
        let token = json!({"access_token": "good", "token_type": "Bearer", "expires_in": 3600});
        Mock::given(method("POST"))
            .respond_with(ResponseTemplate::new(400))
            .up_to_n_times(1)
            .mount(&server)
            .await;
        Mock::given(method("POST"))
            .respond_with(ResponseTemplate::new(200).set_body_json(token))
            .expect(1)
            .mount(&server)
            .await;
        let file = json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "hush", "refresh_token": "hush",
            "token_uri": server.uri(),
        });
        let load = move || Ok(user_account::Builder::new(file.clone()).build().unwrap());
        let tokens = Tokens::Default(Arc::new(DefaultCredentials::new(Box::new(load)).unwrap()));

        let refusal = bearer(&tokens).await.unwrap_err();
        assert!(!refusal.is_transient() && !refusal.to_string().contains("hush"), "{refusal}");
        for _ in 0..2 {
            assert_eq!(bearer(&tokens).await.unwrap(), "Bearer good");
        }
    }

    #[tokio::test]
    async fn the_instance_proves_itself_to_token_url() {
        let server = MockServer::start().await;
        let own = ResponseTemplate::new(200)
            .insert_header("Metadata-Flavor", "Google")
            .set_body_json(json!({"access_token": "own"}));
        let given = ResponseTemplate::new(200)
            .set_body_json(json!({"accessToken": "given", "expireTime": "2999-01-01T00:00:00Z"}));
        Mock::given(method("GET")).respond_with(own).mount(&server).await;
        Mock::given(header("authorization", "Bearer own")).respond_with(given).mount(&server).await;
        let metadata = Metadata::new(Some(server.address().to_string()));
        let source = TokenUrl::new(server.uri().parse().unwrap(), String::new(), Some(metadata)).unwrap();
        assert_eq!(bearer(&Tokens::Url(Arc::new(source))).await.unwrap(), "Bearer given");
    }
}
