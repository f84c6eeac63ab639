//! One vCenter: its session, and what can be read from it.

mod cached;
mod catalogue;
mod disks;
mod fault;
mod inventory;
pub(crate) mod methods;
mod policies;
mod properties;
mod soap;
mod tagging;
mod tasks;
mod tls;
mod turnstile;
mod vms;
mod xml;
mod zones;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use hawser_provider::{Call, Effect, Error, MachineId, Password};
use hawser_provider_common::{ConfigError, Reloading, Session, http::unanswered};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{cached::Cached, fault::Failure, methods::Method, soap::Login, vms::Sighting, zones::Zones};
pub(crate) use self::{
    catalogue::{Filter, Listed, Marks, volume_manager},
    disks::DiskSnapshot,
    inventory::{Datastore, Inventory},
    tasks::{Outcome, is_object_id},
    turnstile::Turnstile,
    vms::{VirtualDisk, Vm},
    xml::{Ref, Xml},
};
use crate::config::{Config, Server, Topology};

/// How long a session is kept after a service has refused it even when it was new.
const NO_RENEWAL: Duration = Duration::from_mins(1);

pub(crate) struct VCenter {
    config: Arc<Reloading<Config>>,
    /// As it was at the start, for when the file no longer has it.
    first: Server,
    topology: Topology,
    session: Session<Server, Arc<Login>>,
    futile_renewal: Mutex<Option<Instant>>,
    tagging: Session<Server, Password>,
    turnstile: Arc<Turnstile>,
    inventory: Cached<Inventory>,
    zones: Cached<Zones>,
    /// Each node's VM. It is only a hint: the UUID is checked at each read.
    vms: Mutex<BTreeMap<MachineId, Sighting>>,
    /// The URLs of the datastores on which a volume has been seen.
    used_datastores: Mutex<BTreeSet<String>>,
}

impl VCenter {
    pub(crate) fn new(
        config: &Arc<Reloading<Config>>,
        server: &Server,
        turnstile: &Arc<Turnstile>,
    ) -> Result<Self, ConfigError> {
        tls::client(server)?;
        Ok(Self {
            config: Arc::clone(config),
            first: server.clone(),
            topology: config.current().topology.clone(),
            session: Session::default(),
            futile_renewal: Mutex::default(),
            tagging: Session::default(),
            turnstile: Arc::clone(turnstile),
            used_datastores: Mutex::default(),
            inventory: Cached::default(),
            zones: Cached::default(),
            vms: Mutex::default(),
        })
    }

    pub(crate) fn host(&self) -> &str {
        &self.first.host
    }

    pub(crate) fn has_zones(&self) -> bool {
        !self.topology.is_empty()
    }

    pub(crate) fn server(&self) -> Server {
        self.config
            .current()
            .servers
            .iter()
            .find(|server| server.host == self.host())
            .unwrap_or(&self.first)
            .clone()
    }

    async fn login(&self, call: Call<'_>) -> Result<Arc<Login>, Error> {
        let server = self.server();
        self.session
            .get(&server, Box::pin(async { Login::new(call, &server, &self.turnstile).await.map(Arc::new) }))
            .await
    }

    /// Runs `work` again if its session turns out to have ended, since vCenter has then done nothing.
    async fn in_session<T: Send, F>(
        &self,
        call: Call<'_>,
        work: impl Fn(Arc<Login>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let login = self.login(call).await?;
        let outcome = work(Arc::clone(&login)).await;
        let is_futile = self.futile_renewal.lock().is_some_and(|at| at.elapsed() < NO_RENEWAL);
        if is_futile || !outcome.as_ref().is_err_and(Failure::ends_the_session) {
            return outcome;
        }
        self.session.expire(&login).await;
        // It may be only one of vCenter's services that has lost it.
        login.wire.log_out(call, &login.sessions).await;
        let outcome = work(self.login(call).await?).await;
        if outcome.as_ref().is_err_and(Failure::ends_the_session) {
            *self.futile_renewal.lock() = Some(Instant::now());
        }
        outcome
    }

    async fn ask(
        &self,
        call: Call<'_>,
        method: &Method,
        arguments: impl Fn(&Login) -> Xml + Sync,
    ) -> Result<xml::Element, Failure> {
        let arguments = &arguments;
        self.in_session(call, |login| async move {
            Ok(login.wire.send(call, method, None, arguments(&login)).await?.0)
        })
        .await
    }

    /// Of a reply to a read.
    fn garbled(&self, why: &str) -> Error {
        unanswered(&format!("vCenter {}", self.host()), Effect::Read, why)
    }
}
