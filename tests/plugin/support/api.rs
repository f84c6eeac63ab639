//! The model of the API server, on a port.

use std::fs;
use std::path::Path;

use axum::body::Bytes;
use axum::http::{Request, Response, request};
use hawser_mock_apiserver::ApiServer;
use serde_json::json;
use tokio::net::TcpListener;

/// The journal's name for the plugin.
pub(super) const USER: &str = "plugin";

pub(super) async fn serve(server: &ApiServer, address: &str, kubeconfig: &Path) {
    let listener = TcpListener::bind((address, 0)).await.unwrap();
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "model",
        "contexts": [{"name": "model", "context": {"cluster": "model", "user": USER}}],
        "clusters": [{"name": "model", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": USER, "user": {}}],
    });
    fs::write(kubeconfig, config.to_string()).unwrap();
    let client = server.client(USER);
    let relay = async move |head: request::Parts, body: Bytes| {
        let reply = client.send(Request::from_parts(head, body.into())).await.unwrap();
        let (head, body) = reply.into_parts();
        Response::from_parts(head, axum::body::Body::new(body))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
}
