//! An in-process model of the Kubernetes API server, behind a real [`kube::Client`] and with no socket.
//! For another process, it can also [listen](ApiServer::listen) on loopback.
//!
//! On a current-thread runtime with a paused clock, a run replays identically from its seed.
//!
//! ```
//! use hawser_mock_apiserver::{ApiServer, Fault, Kind, Requests, Verb};
//! use k8s_openapi::api::core::v1::Node;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = ApiServer::new(7);
//! server.create(Kind::Node, serde_json::json!({"metadata": {"name": "worker"}}))?;
//! server.inject(Requests::to(Verb::Get, Kind::Node).once(), Fault::Fail(500));
//!
//! let nodes = kube::Api::<Node>::all(server.client("hawser"));
//! assert!(nodes.get("worker").await.is_err());
//! assert!(nodes.get("worker").await.is_ok());
//! # Ok(())
//! # }
//! ```
//!
//! # Limits
//!
//! - Refused: selectors other than `metadata.name` and, in a list, one label's value or `spec.nodeName`; streaming
//!   lists, dry runs, discovery, collection deletes and every patch type but JSON merge patch.
//! - Absent: bookmarks, managed fields, garbage collection, the emptying of a deleted namespace, the
//!   expiry of events, the default StorageClass, the check that a class allows expansion, the protection of a
//!   VolumeAttributesClass in use, and `metadata.generation`.
//! - Quantities stay as written (`1024Mi` does not become `1Gi`), and validation covers only what a storage
//!   controller is likely to get wrong.

mod admission;
mod custom;
mod fault;
mod journal;
mod kind;
mod list;
mod listener;
mod object;
mod refusal;
mod request;
mod server;
mod service;
pub mod snapshot_controller;
mod storage_controllers;
mod store;
mod stored;
#[cfg(test)]
mod tests;
mod validation;
mod watch;
mod write;

pub use fault::{Fault, Held, Hold, Injected, Moment, Requests};
pub use journal::{Entry, Journal, Outcome};
pub use kind::Kind;
pub use listener::Listener;
pub use refusal::Refusal;
pub use request::{Request, Verb};
pub use server::ApiServer;
pub use service::{Response, failure};
pub use storage_controllers::attachment_name;
pub use store::Change;
