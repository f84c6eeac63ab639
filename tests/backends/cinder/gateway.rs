//! What stands between Hawser and real Cinder: a proxy that can lose a reply, and a Nova with no hypervisor, which
//! makes in Cinder the calls that the real one makes.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::{any, delete, get, post},
};
use hawser_mock_cloud::openstack::PROJECT_ID;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::text;

pub(super) const DEVICE: &str = "/dev/vdb";

/// A status, and a fault in OpenStack's form.
pub(super) type Refusal = (StatusCode, Json<Value>);
type Shared = State<Arc<Gateway>>;

pub(super) struct Gateway {
    http: reqwest::Client,
    /// Cinder's own URL, and a token with the roles `admin` and `service`.
    pub(super) cinder: OnceLock<(String, String)>,
    /// For each server, its volumes and Cinder's IDs of their attachments.
    pub(super) servers: Mutex<BTreeMap<String, BTreeMap<String, String>>>,
    /// What Cinder has told Nova.
    pub(super) events: Mutex<Vec<Value>>,
    /// The reply to the next POST to a path with one of these endings is lost.
    pub(super) doomed: Mutex<Vec<&'static str>>,
    /// Another writer adds this to a volume's metadata just before the next request that replaces it.
    pub(super) rival_metadata: Mutex<Option<Value>>,
}

impl Gateway {
    pub(super) fn new(http: reqwest::Client) -> Arc<Self> {
        let (servers, events, doomed, rival_metadata) = Default::default();
        Arc::new(Self { http, cinder: OnceLock::new(), servers, events, doomed, rival_metadata })
    }

    pub(super) fn routes(self: &Arc<Self>) -> Router {
        let nova = Router::new()
            .route("/servers/detail", get(list_servers))
            .route("/servers/{server}", get(get_server))
            .route("/servers/{server}/os-volume_attachments", post(attach))
            .route("/servers/{server}/os-volume_attachments/{volume}", delete(detach))
            .route("/os-server-external-events", post(hear));
        Router::new()
            .nest("/compute/v2.1", nova)
            .route("/volume/{*path}", any(forward))
            .with_state(Arc::clone(self))
    }

    /// As a service.
    pub(super) async fn ask_cinder(&self, method: Method, path: &str, body: Value) -> Result<Value, Refusal> {
        let (url, token) = self.cinder.get().unwrap();
        let request = self.http.request(method, format!("{url}/v3/{PROJECT_ID}/{path}"));
        let request = request.header("X-Auth-Token", token).header("X-Service-Token", token);
        let request = request.header("OpenStack-API-Version", "volume 3.44");
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        let (status, body) = (reply.status(), reply.json().await.unwrap_or_default());
        if status.is_success() { Ok(body) } else { Err((status, Json(body))) }
    }

    fn render(&self, server: &str) -> Result<Value, Refusal> {
        let servers = self.servers.lock();
        let volumes = servers.get(server).ok_or_else(|| missing(server))?.keys().map(|id| json!({"id": id}));
        Ok(json!({"id": server, "os-extended-volumes:volumes_attached": Vec::from_iter(volumes)}))
    }
}

fn missing(id: &str) -> Refusal {
    (
        StatusCode::NOT_FOUND,
        Json(json!({"itemNotFound": {"code": 404, "message": format!("{id} could not be found.")}})),
    )
}

async fn forward(
    State(gateway): Shared,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let url = uri.to_string().replacen("/volume", &gateway.cinder.get().unwrap().0, 1);
    let is_lost = method == Method::POST
        && gateway.doomed.lock().extract_if(.., |end| uri.path().ends_with(*end)).count() > 0;
    let rival = gateway.rival_metadata.lock().take_if(|_| method == Method::PUT);
    if let Some((metadata, (_, path))) = rival.zip(uri.path().split_once("/volumes/")) {
        gateway
            .ask_cinder(Method::POST, &format!("volumes/{path}"), json!({"metadata": metadata}))
            .await
            .unwrap();
    }
    let reply = gateway.http.request(method, url).headers(headers).body(body).send().await.unwrap();
    if is_lost {
        return Body::from_stream(futures::stream::iter([Err::<Bytes, _>("lost")])).into_response();
    }
    (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
}

async fn list_servers(State(gateway): Shared) -> Json<Value> {
    let ids = Vec::from_iter(gateway.servers.lock().keys().cloned());
    Json(json!({"servers": Vec::from_iter(ids.iter().flat_map(|id| gateway.render(id)))}))
}

async fn get_server(State(gateway): Shared, Path(server): Path<String>) -> Result<Json<Value>, Refusal> {
    Ok(Json(json!({"server": gateway.render(&server)?})))
}

/// Nova's API reserves the volume. The compute host then connects it, and says when that is done.
async fn attach(
    State(gateway): Shared,
    Path(server): Path<String>,
    Json(body): Json<Value>,
) -> Result<Json<Value>, Refusal> {
    let volume = text(&body["volumeAttachment"]["volumeId"]);
    gateway.render(&server)?;
    let reservation = json!({"attachment": {"volume_uuid": volume, "instance_uuid": server}});
    let id = text(&gateway.ask_cinder(Method::POST, "attachments", reservation).await?["attachment"]["id"])
        .to_owned();
    gateway.servers.lock().entry(server.clone()).or_default().insert(volume.into(), id.clone());
    tokio::spawn(async move {
        let connection = json!({"attachment": {"connector": {"host": server, "initiator": format!("iqn.2000-01.test:{server}"), "mountpoint": DEVICE}}});
        gateway.ask_cinder(Method::PUT, &format!("attachments/{id}"), connection).await.unwrap();
        gateway
            .ask_cinder(Method::POST, &format!("attachments/{id}/action"), json!({"os-complete": null}))
            .await
            .unwrap();
    });
    Ok(Json(json!({"volumeAttachment": {"volumeId": volume, "device": DEVICE}})))
}

/// Cinder's record goes first, and Nova's last.
async fn detach(
    State(gateway): Shared,
    Path((server, volume)): Path<(String, String)>,
) -> Result<StatusCode, Refusal> {
    let id = gateway.servers.lock().get(&server).and_then(|volumes| volumes.get(&volume).cloned());
    let id = id.ok_or_else(|| missing(&volume))?;
    gateway
        .ask_cinder(Method::POST, &format!("volumes/{volume}/action"), json!({"os-begin_detaching": null}))
        .await?;
    tokio::spawn(async move {
        gateway.ask_cinder(Method::DELETE, &format!("attachments/{id}"), Value::Null).await.unwrap();
        gateway.servers.lock().entry(server).or_default().remove(&volume);
    });
    Ok(StatusCode::ACCEPTED)
}

async fn hear(State(gateway): Shared, Json(mut body): Json<Value>) -> Json<Value> {
    for event in body["events"].as_array_mut().into_iter().flatten() {
        gateway.events.lock().push(event.clone());
        event["code"] = 200.into();
    }
    Json(body)
}
