//! Every cloud in the cloud config.

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider_common::Reloading;
use parking_lot::Mutex;

use crate::{
    Config, Options,
    api::{Client, Logins},
    plan::Zoning,
};

pub(crate) struct Clouds {
    config: Arc<Reloading<Config>>,
    pub(super) options: Options,
    /// They outlive the controller's accounts, and with them the pause after a rejected login.
    clients: Mutex<BTreeMap<String, Arc<Client>>>,
    logins: Arc<Logins>,
}

impl Clouds {
    pub(crate) fn new(config: Reloading<Config>, options: Options) -> Self {
        Self { config: Arc::new(config), options, clients: Mutex::default(), logins: Arc::default() }
    }

    pub(crate) fn zoning(&self) -> Zoning {
        match (self.options.with_topology, self.config().storage.ignore_volume_az) {
            (false, _) => Zoning::Off,
            (true, true) => Zoning::Ignored,
            (true, false) => Zoning::Matched,
        }
    }

    pub(super) fn config(&self) -> Arc<Config> {
        self.config.current()
    }

    pub(super) fn client(&self, name: &str) -> Arc<Client> {
        let mut clients = self.clients.lock();
        Arc::clone(
            clients
                .entry(name.into())
                .or_insert_with(|| Arc::new(Client::new(name, &self.config, &self.logins))),
        )
    }

    /// The unnamed one first.
    pub(super) fn all_clients(&self) -> Vec<Arc<Client>> {
        self.config().clouds.keys().map(|name| self.client(name)).collect()
    }
}
