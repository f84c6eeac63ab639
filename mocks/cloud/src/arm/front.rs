//! Microsoft.Compute as a service.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::Request;

use super::config::Config;
use super::gateway::Gateway;
use super::routes::ROUTES;
use super::world::World;
use crate::calls::Call;
use crate::faults::Faults;
use crate::simulator::{Delivery, Service, Simulator};

pub struct Front {
    pub(super) world: World,
    pub(super) gateway: Gateway<World>,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        let mut rng = Rng::with_seed(config.seed);
        Self { world: World::new(config, rng.fork()), gateway: Gateway::new(ROUTES, &mut rng) }
    }

    fn advance(&mut self, now: Duration) {
        self.gateway.advance(&mut self.world, now);
    }

    fn receive(&mut self, request: &Request<Bytes>) -> Delivery {
        self.gateway.receive(&mut self.world, request)
    }

    fn has_action(action: &str) -> bool {
        ROUTES.iter().any(|route| route.action == action)
    }

    fn admin(simulator: Simulator<Self>) -> axum::Router {
        super::admin::routes(simulator)
    }

    fn faults(&mut self) -> &mut Faults {
        &mut self.gateway.faults
    }

    fn calls(&self) -> &[Call] {
        &self.gateway.calls
    }
}
