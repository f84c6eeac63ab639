//! A server that answers badly, and counts what it gets to send.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, Uri, header::HeaderName};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// Which requests get the bad replies. Under `Api`, those for tokens get good ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Api,
    Everything,
}

pub(crate) struct Hostile {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
    sent: Arc<AtomicU64>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Hostile {
    /// `reply` is given the server's URL, and how many bad replies came before.
    pub(crate) async fn start(
        target: Target,
        reply: impl Fn(&str, usize) -> (u16, Body) + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, sent) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicU64>::default());
        let (own_url, log, counter) = (url.clone(), requests.clone(), sent.clone());
        let answer = move |method: Method, uri: Uri, form: String| async move {
            if target == Target::Api && uri.path().ends_with("/token") {
                return token();
            }
            let (status, body) = reply(&own_url, log.lock().len());
            log.lock().push(format!("{method} {uri}?{form}"));
            let counted = body.into_data_stream().inspect(move |chunk| {
                counter.fetch_add(chunk.as_ref().map_or(0, Bytes::len) as u64, Ordering::Relaxed);
            });
            let flavor = [(HeaderName::from_static("metadata-flavor"), "Google")];
            (StatusCode::from_u16(status).unwrap(), flavor, Body::from_stream(counted)).into_response()
        };
        let listener = axum::serve::ListenerExt::tap_io(listener, |socket| socket.set_nodelay(true).unwrap());
        let task = tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { url, requests, sent, _task: AbortOnDropHandle::new(task) }
    }

    /// Those that got a bad reply.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    pub(crate) fn bytes_sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }
}

/// In Azure's form and in GCE's at once.
fn token() -> Response {
    let token = json!({"access_token": "t", "expires_in": 3600, "accessToken": "t", "expireTime": "2999-01-01T00:00:00Z"});
    axum::Json(token).into_response()
}

pub(crate) fn whole(status: u16, text: impl Into<String>) -> (u16, Body) {
    (status, Body::from(text.into()))
}

/// Far more than any limit. It ends only so that a client without one fails its test, and not the machine.
pub(crate) fn flood(status: u16) -> (u16, Body) {
    static SPACES: [u8; 1 << 16] = [b' '; 1 << 16];
    (status, Body::from_stream(stream::repeat(Ok::<_, Infallible>(&SPACES[..])).take(1 << 12)))
}

/// A byte a second, for ever.
pub(crate) fn drip() -> (u16, Body) {
    let drops = stream::iter(0..).then(|count: u64| async move {
        tokio::time::sleep(Duration::from_secs(count.min(1))).await;
        Ok::<_, Infallible>(" ")
    });
    (200, Body::from_stream(drops))
}

/// The connection fails after `text`.
pub(crate) fn cut_off(text: String) -> (u16, Body) {
    let failure = stream::once(async {
        tokio::task::yield_now().await;
        Err("cut off")
    });
    (200, Body::from_stream(stream::iter([Ok(text)]).chain(failure)))
}
