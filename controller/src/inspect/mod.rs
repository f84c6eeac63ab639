//! Views that join the cluster and the cloud, by the controller's own decisions. No controller need be running.
//!
//! An [`Inspector`] changes nothing in a cloud, and writes to the cluster only to restore a volume or to remove
//! Hawser's marks. What it cannot read goes in each report's `unread`, and is never taken for absent.

mod audit;
mod fitness;
mod hand_back;
mod leases;
mod lens;
mod pods;
mod stand_in;
mod status;
mod trash;
mod why;

use std::{collections::BTreeSet, sync::Arc};

use hawser_provider::{Outline, Provider};
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;

use self::lens::{Lens, Seat};
pub use self::{
    audit::{Audit, Checked, Finding, FindingKind},
    fitness::{Drain, Fitness, Remark},
    hand_back::{Edit, Unfinished},
    leases::{Actor, Leadership, LeaseState, Leases},
    status::{DriverStatus, NodeSlots, Pending, Status, ZoneVolumes},
    trash::{Held, HeldState, Restoration},
    why::{Chain, Evidence, Explanation, Health, Link, Part, Target, Verdict},
};
use crate::{cache::Cache, controller::default_cluster_id, kube_api::ApiError, tasks::TaskScope};
pub use crate::{
    lease::StandDown,
    permissions::{Right, rights_of_controller},
    report::printable,
};

/// Further ones would only repeat the cause for other disks.
const MOST_UNREAD: usize = 20;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InspectError {
    #[error("the Kubernetes API failed: {0}")]
    Api(String),
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0}")]
    Refused(String),
}

impl From<ApiError> for InspectError {
    fn from(error: ApiError) -> Self {
        Self::Api(error.cause)
    }
}

/// What went wrong, without the client's layers around it or anything that a credential plugin printed.
pub fn cause_of(error: kube::Error) -> String {
    ApiError::from(error).cause
}

impl From<kube::Error> for InspectError {
    fn from(error: kube::Error) -> Self {
        ApiError::from(error).into()
    }
}

/// Those of `rights` that a ServiceAccount lacks, given its namespace and name, or else that the caller does.
pub async fn lacking_rights(
    client: &Client,
    account: Option<(&str, &str)>,
    rights: &[Right],
) -> Result<Vec<String>, InspectError> {
    Ok(crate::permissions::missing(client, account, rights).await?)
}

/// A driver to look at.
#[derive(Clone)]
pub struct Served {
    pub outline: Outline,
    /// Or why it could not be set up, which leaves the cluster's half.
    pub provider: Result<Arc<dyn Provider>, String>,
}

/// Hears what is being waited for.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Inspector {
    client: Client,
    cluster_id: String,
    /// Where leases count. Empty means everywhere.
    lease_namespaces: Vec<String>,
    seats: Vec<Seat>,
    cache: Cache,
    /// When the cache was filled, by the API server's clock.
    now: Timestamp,
    unread: Mutex<BTreeSet<String>>,
    progress: Progress,
    _tasks: TaskScope,
}

impl Inspector {
    /// Lists the cluster. `cluster_id` is as in [`crate::Settings`].
    pub async fn open(
        client: Client,
        cluster_id: Option<String>,
        drivers: Vec<Served>,
        progress: Progress,
    ) -> Result<Self, InspectError> {
        let cluster_id = match cluster_id {
            Some(given) => given,
            None => default_cluster_id(&client).await?,
        };
        let tasks = TaskScope::new(None);
        let mut inspector = Self {
            client,
            cluster_id,
            lease_namespaces: Vec::new(),
            seats: drivers.into_iter().map(|served| Seat::new(served, tasks.tasks())).collect(),
            cache: Cache::default(),
            now: Timestamp::UNIX_EPOCH,
            unread: Mutex::default(),
            progress,
            _tasks: tasks,
        };
        inspector.refresh().await?;
        Ok(inspector)
    }

    /// Lists the cluster again. After a failure it still has the last listing.
    pub async fn refresh(&mut self) -> Result<(), InspectError> {
        (self.progress)("Reading the cluster");
        let providers = Vec::from_iter(self.seats.iter().map(|seat| Arc::clone(&seat.provider)));
        let (cache, refusals) = Cache::listed_once(&self.client, &providers).await?;
        (self.cache, self.now) = (cache, leases::server_time(&self.client).await?);
        refusals.into_iter().for_each(|refusal| self.miss(refusal.cause));
        Ok(())
    }

    /// When the cluster was listed, by its own clock.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Leaves out the leases of every other namespace, which may be a tenant's.
    #[must_use]
    pub fn heeding_leases_in(self, lease_namespaces: Vec<String>) -> Self {
        Self { lease_namespaces, ..self }
    }

    pub fn leases(&self, driver: &str) -> Leases {
        Leases {
            client: self.client.clone(),
            driver: driver.into(),
            namespaces: self.lease_namespaces.clone(),
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// What could not be read so far, each with its cause.
    pub fn unread(&self) -> Vec<String> {
        self.unread.lock().iter().cloned().collect()
    }

    pub fn miss(&self, what: String) {
        let mut unread = self.unread.lock();
        if unread.len() < MOST_UNREAD {
            unread.insert(what);
        }
    }

    fn lenses(&self) -> impl Iterator<Item = Lens<'_>> {
        let lens = |(position, seat)| Lens { inspector: self, seat, view: self.cache.view(position) };
        self.seats.iter().enumerate().map(lens)
    }

    fn lens(&self, driver: &str) -> Option<Lens<'_>> {
        self.lenses().find(|lens| lens.view.answers_to(driver))
    }
}
