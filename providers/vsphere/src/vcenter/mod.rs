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
mod vms;
mod xml;
mod zones;

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{Call, Effect, Error, MachineId, Password};
use hawser_provider_common::{ConfigError, Reloading, Session, http::unanswered};
use parking_lot::Mutex;

use self::{cached::Cached, fault::Failure, methods::Method, soap::Login, vms::Sighting, zones::Zones};
pub(crate) use self::{
    catalogue::{Filter, volume_manager},
    disks::DiskSnapshot,
    inventory::{Datastore, Inventory},
    tasks::{Outcome, is_object_id},
    vms::{VirtualDisk, Vm},
    xml::{Ref, Xml},
};
use crate::config::{Config, Server, Topology};

pub(crate) struct VCenter {
    config: Arc<Reloading<Config>>,
    /// As it was at the start, for when the file no longer has it.
    first: Server,
    topology: Topology,
    session: Session<Server, Arc<Login>>,
    tagging: Session<Server, Password>,
    inventory: Cached<Inventory>,
    zones: Cached<Zones>,
    /// Each node's VM. It is only a hint: the UUID is checked at each read.
    vms: Mutex<BTreeMap<MachineId, Sighting>>,
}

impl VCenter {
    pub(crate) fn new(config: &Arc<Reloading<Config>>, server: &Server) -> Result<Self, ConfigError> {
        tls::client(server)?;
        Ok(Self {
            config: Arc::clone(config),
            first: server.clone(),
            topology: config.current().topology.clone(),
            session: Session::default(),
            tagging: Session::default(),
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
        self.session.get(&server, Box::pin(async { Login::new(call, &server).await.map(Arc::new) })).await
    }

    /// Runs `work` again if its session turns out to have ended, since vCenter has then done nothing.
    async fn in_session<T, F>(&self, call: Call<'_>, work: impl Fn(Arc<Login>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let login = self.login(call).await?;
        match work(Arc::clone(&login)).await {
            Err(Failure { fault: Some(fault), .. }) if fault.ends_the_session() => {}
            outcome => return outcome,
        }
        self.session.expire(&login).await;
        work(self.login(call).await?).await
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
