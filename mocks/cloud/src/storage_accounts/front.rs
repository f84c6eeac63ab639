//! Microsoft.Storage as a service.

use std::time::Duration;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use fastrand::Rng;
use http::Request;

use super::model::Estate;
use super::{Config, StorageAccounts, accounts, shares};
use crate::arm::auth;
use crate::arm::gateway::Gateway;
use crate::arm::route::{Route, SIGN_IN, route};
use crate::arm::throttle::Policy::{ListStorage, ReadStorage, SignIn, WriteStorage};
use crate::arm::world::World;
use crate::calls::Call;
use crate::faults::Faults;
use crate::simulator::{Delivery, Service};

const GROUP: &str =
    "/subscriptions/{subscriptionId}/resourceGroups/{resourceGroupName}/providers/Microsoft.Storage";
const ALL: &str = "/subscriptions/{subscriptionId}/providers/Microsoft.Storage";
const ACCOUNT: (&str, &str) = (GROUP, "storageAccounts/{accountName}");
const SERVICE: (&str, &str) = (GROUP, "storageAccounts/{accountName}/fileServices/default");
const SHARES: (&str, &str) = (GROUP, "storageAccounts/{accountName}/fileServices/default/shares");
const SHARE: (&str, &str) = (GROUP, "storageAccounts/{accountName}/fileServices/default/shares/{shareName}");

#[rustfmt::skip]
static ROUTES: &[Route<Estate>] = &[
    route("Token.Get", "POST", SIGN_IN, SignIn, |estate, input| auth::issue(&mut estate.arm, input)),
    route("StorageAccounts.Create", "PUT", ACCOUNT, WriteStorage, accounts::put),
    route("StorageAccounts.GetProperties", "GET", ACCOUNT, ReadStorage, accounts::get),
    route("StorageAccounts.ListByResourceGroup", "GET", (GROUP, "storageAccounts"), ListStorage, accounts::list),
    route("StorageAccounts.List", "GET", (ALL, "storageAccounts"), ListStorage, accounts::list),
    route("StorageAccounts.ListKeys", "POST",
        (GROUP, "storageAccounts/{accountName}/listKeys"), ReadStorage, accounts::keys),
    route("Operations.Get", "GET",
        (ALL, "locations/{region}/asyncoperations/{accountName}"), ReadStorage, accounts::operation),
    route("FileServices.GetServiceProperties", "GET", SERVICE, ReadStorage, accounts::get_service),
    route("FileServices.SetServiceProperties", "PUT", SERVICE, WriteStorage, accounts::put_service),
    route("FileShares.Create", "PUT", SHARE, WriteStorage, shares::put),
    route("FileShares.Update", "PATCH", SHARE, WriteStorage, shares::patch),
    route("FileShares.Delete", "DELETE", SHARE, WriteStorage, shares::delete),
    route("FileShares.Get", "GET", SHARE, ReadStorage, shares::get),
    route("FileShares.List", "GET", SHARES, ListStorage, shares::list),
];

pub struct Front {
    pub(super) estate: Estate,
    gateway: Gateway<Estate>,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        let mut rng = Rng::with_seed(config.seed);
        Self { estate: Estate::new(World::new(config, rng.fork())), gateway: Gateway::new(ROUTES, &mut rng) }
    }

    fn advance(&mut self, now: Duration) {
        self.gateway.advance(&mut self.estate, now);
    }

    fn receive(&mut self, request: &Request<Bytes>) -> Delivery {
        self.gateway.receive(&mut self.estate, request)
    }

    fn has_action(action: &str) -> bool {
        ROUTES.iter().any(|route| route.action == action)
    }

    fn admin(simulator: StorageAccounts) -> Router {
        Router::new()
            .route("/accounts", get(async |State(azure): State<StorageAccounts>| Json(azure.accounts())))
            .route("/shares", get(async |State(azure): State<StorageAccounts>| Json(azure.shares())))
            .route("/snapshots", get(async |State(azure): State<StorageAccounts>| Json(azure.snapshots())))
            .with_state(simulator)
    }

    fn faults(&mut self) -> &mut Faults {
        &mut self.gateway.faults
    }

    fn calls(&self) -> &[Call] {
        &self.gateway.calls
    }
}
