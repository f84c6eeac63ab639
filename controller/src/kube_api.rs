//! Reads and writes of single objects.
//!
//! Every patch names the version that it was decided on, so a decision made on a stale cache fails instead of
//! landing. It returns once the cache shows it, so the next decision starts from its result.

use std::{future::Future, sync::Arc, time::Duration};

use hawser_provider::{MountKey, Secrets, redact};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Client, Resource,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    client::AuthError,
    core::Request,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::{
    cache::{Cache, Cached, SharedCache},
    lanes::Lanes,
    lease::Authority,
    objects::{Key, Object, SecretRef},
    problem::Problem,
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const CACHE_DEADLINE: Duration = Duration::from_secs(10);
/// How often a write is rebuilt after losing to other writers.
const AMEND_TRIES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct ApiError {
    /// The HTTP status, if the server answered.
    pub(crate) code: Option<u16>,
    pub(crate) cause: String,
}

impl ApiError {
    pub(crate) fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub(crate) fn unanswered(cause: impl Into<String>) -> Self {
        Self { code: None, cause: cause.into() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self { code: Some(status.code), cause: status.message };
        }
        // The innermost error says what happened; those around it only say in which layer.
        let mut root: &dyn std::error::Error = &error;
        while let Some(source) = root.source() {
            // These quote the plugin's environment and what it printed.
            if let Some(
                AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_) | AuthError::AuthExec(_),
            ) = source.downcast_ref()
            {
                return Self::unanswered(
                    "the kubeconfig's credential plugin failed; run it by hand to see why",
                );
            }
            root = source;
        }
        Self::unanswered(redact(&root.to_string()))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::unanswered(redact(&format!("the reply is malformed: {error}")))
    }
}

/// The client has no deadline of its own for a reply.
pub(crate) async fn timely<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    within(REQUEST_DEADLINE, request).await
}

pub(crate) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(ApiError::unanswered(format!("no answer within {deadline:?}"))),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Object,
    Status,
}

pub(crate) struct KubeApi {
    pub(crate) client: Client,
    pub(crate) cache: Arc<SharedCache>,
    pub(crate) authority: Arc<Authority>,
    pub(crate) lanes: Lanes,
}

pub(crate) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl KubeApi {
    /// Asks the API server, not the cache.
    pub(crate) async fn fetch<K: Object>(&self, key: &Key) -> Result<Option<K>, Problem> {
        Ok(self.lanes.run(fetch(&self.client, key)).await?)
    }

    /// Fails unless `seen` is still current. A change in the cloud that no write precedes needs this first.
    pub(crate) async fn confirm<K: Cached>(&self, seen: &K) -> Result<(), Problem> {
        match self.fetch::<K>(&seen.meta().key()).await? {
            Some(current) if current.meta().resource_version == seen.meta().resource_version => Ok(()),
            _ => Err(self.outdated(seen).await),
        }
    }

    /// The cache's present version of `seen`, unless the object has been deleted or replaced.
    pub(crate) fn latest<K: Cached>(&self, seen: &K) -> Option<Arc<K>> {
        same_object(&self.cache.read(), seen).cloned()
    }

    /// Applies a merge patch to exactly the version `seen`.
    pub(crate) async fn patch<K: Cached>(&self, seen: &K, part: Part, patch: Value) -> Result<(), Problem> {
        let written: K = self.write_to(seen, patch_request(seen, part, patch)).await?;
        let written = written.meta();
        let lives_on = !(written.is_deleting() && written.finalizers.is_empty());
        self.cache_shows(|cache| {
            same_object(cache, seen).is_none_or(|now| lives_on && now.meta().version() >= written.version())
        })
        .await;
        Ok(())
    }

    /// Patches whichever version of the object is current, for results that hold whatever else has changed.
    /// There is nothing to do if the object is gone or `build` returns `None`.
    pub(crate) async fn amend<K: Cached>(
        &self,
        seen: &K,
        part: Part,
        build: impl Fn(&K) -> Option<Value>,
    ) -> Result<(), Problem> {
        for _ in 0..AMEND_TRIES {
            let Some(current) = self.latest(seen) else { return Ok(()) };
            let Some(patch) = build(&current) else { return Ok(()) };
            match self.patch(&*current, part, patch).await {
                Err(Problem::Outdated) => {}
                done => return done,
            }
        }
        Err(Problem::Outdated)
    }

    pub(crate) async fn remove_finalizer<K: Cached>(&self, seen: &K, finalizer: &str) -> Result<(), Problem> {
        self.amend(seen, Part::Object, |current| {
            let meta = current.meta();
            meta.has_finalizer(finalizer)
                .then(|| json!({"metadata": {"finalizers": meta.finalizers_without(finalizer)}}))
        })
        .await
    }

    /// An object that already has the name counts as success.
    pub(crate) async fn create<K: Cached>(&self, key: &Key, object: &Value) -> Result<(), Problem> {
        let request =
            requests::<K::Full>(key).create(&PostParams::default(), object.to_string().into_bytes());
        let version = match self.write::<K>(request).await? {
            Ok(created) => created.meta().version(),
            Err(error) if error.is_conflict() => u64::MAX,
            Err(error) => return Err(error.into()),
        };
        self.cache_shows(|cache| K::table(cache).get(key).is_some() || K::table(cache).has_reached(version))
            .await;
        Ok(())
    }

    /// Deletes this object, and no later one of the same name.
    pub(crate) async fn delete<K: Cached>(&self, seen: &K) -> Result<(), Problem> {
        let meta = seen.meta();
        let preconditions = Preconditions { uid: Some(meta.uid.to_string()), resource_version: None };
        let params = DeleteParams::default().preconditions(preconditions);
        match self
            .write_to::<K, IgnoredAny>(seen, requests::<K::Full>(&meta.key()).delete(&meta.name, &params))
            .await
        {
            Ok(_) | Err(Problem::Outdated) => {}
            Err(problem) => return Err(problem),
        }
        self.cache_shows(|cache| same_object(cache, seen).is_none_or(|now| now.meta().is_deleting())).await;
        Ok(())
    }

    pub(crate) async fn secrets(&self, secret: &SecretRef) -> Result<Secrets, Problem> {
        self.lanes.run(read_secret(&self.client, secret)).await
    }

    /// A Secret that already has the name stays as it is.
    pub(crate) async fn store(&self, MountKey { secret, contents }: &MountKey) -> Result<(), Problem> {
        let key = Key::new(&secret.namespace, &secret.name);
        let data = contents.expose_all().map(|(key, value)| (key, json!(ByteString(value.into()))));
        let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret.name}, "data": Value::from_iter(data)});
        let request = requests::<Secret>(&key).create(&PostParams::default(), body.to_string().into_bytes());
        match self.write::<IgnoredAny>(request).await? {
            Err(error) if !error.is_conflict() => Err(ApiError {
                cause: format!("cannot create Secret {key}: {}", redact(&error.cause)),
                ..error
            }
            .into()),
            _ => Ok(()),
        }
    }

    /// The outer error means that nothing was sent.
    async fn write<T: DeserializeOwned>(&self, request: Built) -> Result<Result<T, ApiError>, Problem> {
        let while_leading = async {
            self.authority.check()?;
            Ok(send(&self.client, request).await)
        };
        self.lanes.run(while_leading).await
    }

    async fn write_to<K: Cached, T: DeserializeOwned>(&self, seen: &K, request: Built) -> Result<T, Problem> {
        seen.check_readable()?;
        match self.write(request).await? {
            Err(error) if error.is_conflict() || error.is_not_found() => Err(self.outdated(seen).await),
            reply => Ok(reply?),
        }
    }

    /// Waits for the cache to move past `seen`, so that deciding again is worth it.
    pub(crate) async fn outdated<K: Cached>(&self, seen: &K) -> Problem {
        let stale = &seen.meta().resource_version;
        let moved_on =
            |cache: &Cache| same_object(cache, seen).is_none_or(|now| now.meta().resource_version != *stale);
        if self.cache_shows(moved_on).await { Problem::Outdated } else { Problem::WatchBehind }
    }

    async fn cache_shows(&self, condition: impl Fn(&Cache) -> bool) -> bool {
        tokio::time::timeout(CACHE_DEADLINE, self.cache.until(condition)).await.is_ok()
    }
}

pub(crate) async fn send<T: DeserializeOwned>(client: &Client, request: Built) -> Result<T, ApiError> {
    timely(client.request(request.map_err(kube::Error::BuildRequest)?)).await
}

pub(crate) async fn fetch<K: Object>(client: &Client, key: &Key) -> Result<Option<K>, ApiError> {
    match send(client, requests::<K::Full>(key).get(&key.name, &GetParams::default())).await {
        Err(error) if error.is_not_found() => Ok(None),
        found => found.map(Some),
    }
}

pub(crate) async fn read_secret(client: &Client, secret: &SecretRef) -> Result<Secrets, Problem> {
    let key = Key::new(&secret.namespace, &secret.name);
    let unreadable = |error: ApiError| Problem::SecretUnreadable {
        secret: key.to_string(),
        is_missing: error.is_not_found(),
        cause: error.cause,
    };
    let request = requests::<Secret>(&key).get(&key.name, &GetParams::default());
    let request = request.map_err(|error| unreadable(ApiError::unanswered(error.to_string())))?;
    // Parsed here, because the client logs a body that it cannot parse.
    let body = timely(client.request_text(request)).await.map_err(unreadable)?;
    let secret: Secret =
        serde_json::from_str(&body).map_err(|_| unreadable(ApiError::unanswered("it is malformed")))?;
    let entries = secret.data.unwrap_or_default().into_iter();
    Ok(entries.map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned())).collect())
}

/// A merge patch that applies to exactly the version `seen`.
pub(crate) fn patch_request<K: Object>(seen: &K, part: Part, mut patch: Value) -> Built {
    let key = seen.meta().key();
    patch["metadata"]["resourceVersion"] = json!(seen.meta().resource_version);
    let (requests, params, patch) = (requests::<K::Full>(&key), PatchParams::default(), Patch::Merge(patch));
    match part {
        Part::Object => requests.patch(&key.name, &params, &patch),
        Part::Status => requests.patch_subresource("status", &key.name, &params, &patch),
    }
}

fn requests<R: Resource<DynamicType = ()>>(key: &Key) -> Request {
    Request::new(R::url_path(&(), key.namespace()))
}

fn same_object<'a, K: Cached>(cache: &'a Cache, seen: &K) -> Option<&'a Arc<K>> {
    K::table(cache).get(&seen.meta().key()).filter(|now| now.meta().uid == seen.meta().uid)
}
