//! Serving a cloud, with the part of the JSON admin API that every cloud has: the call log and the faults.

use std::io;
use std::net::SocketAddr;

use axum::extract::{Path, State};
use axum::routing::{delete, get};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::{Value, json};

use crate::faults::{Fault, FaultHandle};
use crate::server::{self, Server};
use crate::simulator::{Service, Simulator};

type Refusal = (StatusCode, Json<Value>);

impl<S: Service> Simulator<S> {
    /// Serves the cloud and the admin API on a free loopback port.
    pub async fn serve(&self) -> io::Result<Server> {
        self.serve_on(([127, 0, 0, 1], 0).into()).await
    }

    /// Like [`serve`](Self::serve), on a given loopback address.
    pub async fn serve_on(&self, address: SocketAddr) -> io::Result<Server> {
        let simulator = self.clone();
        let handle = move |request| {
            let simulator = simulator.clone();
            async move { simulator.handle(request).await }
        };
        let admin = routes(self.clone()).merge(S::admin(self.clone()));
        server::serve(address, admin, handle).await
    }
}

fn routes<S: Service>(simulator: Simulator<S>) -> Router {
    Router::new()
        .route("/calls", get(async |State(simulator): State<Simulator<S>>| Json(simulator.calls())))
        .route("/faults", get(list_faults).post(add_fault).delete(clear_faults))
        .route("/faults/{id}", delete(remove_fault))
        .with_state(simulator)
}

async fn list_faults<S: Service>(State(simulator): State<Simulator<S>>) -> Json<Value> {
    let describe = |(fault, handle): &(Fault, FaultHandle)| {
        let (id, caught) = (handle.id(), handle.count());
        json!({ "id": id, "caught": caught, "fault": fault })
    };
    Json(simulator.lock().faults().iter().map(describe).collect())
}

async fn add_fault<S: Service>(
    State(simulator): State<Simulator<S>>,
    Json(fault): Json<Fault>,
) -> Result<Json<Value>, Refusal> {
    let handle = simulator.inject(fault).map_err(|bad| refuse(StatusCode::BAD_REQUEST, &bad.to_string()))?;
    Ok(Json(json!({ "id": handle.id() })))
}

async fn clear_faults<S: Service>(State(simulator): State<Simulator<S>>) -> StatusCode {
    simulator.clear_faults();
    StatusCode::NO_CONTENT
}

async fn remove_fault<S: Service>(
    State(simulator): State<Simulator<S>>,
    Path(id): Path<usize>,
) -> Result<StatusCode, Refusal> {
    let mut service = simulator.lock();
    let found = service.faults().iter().find(|(_, handle)| handle.id() == id);
    found.ok_or_else(|| refuse(StatusCode::NOT_FOUND, &format!("There is no fault {id}.")))?.1.remove();
    Ok(StatusCode::NO_CONTENT)
}

fn refuse(status: StatusCode, message: &str) -> Refusal {
    (status, Json(json!({ "code": "InvalidFault", "message": message })))
}
