//! One driver's part of the cluster, and the way to its cloud.

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{Disk, DiskId, Error, Outline, Provider, Secrets};
use parking_lot::Mutex;

use super::{Inspector, Leadership, Served, stand_in::StandIn};
use crate::{
    cache::View,
    dispatch::{Cloud, Dispatcher},
    kube_api,
    lease::Authority,
    objects::{PersistentVolume, SecretRef},
    problem::Problem,
    report::Metrics,
    tasks::Tasks,
};

/// Of each rate limit. The controller that is at work needs the rest.
const BUDGET_PERCENT: u32 = 50;

pub(super) struct Seat {
    pub(super) outline: Outline,
    pub(super) provider: Arc<dyn Provider>,
    /// Why `provider` is only a stand-in.
    pub(super) unconnected: Option<String>,
    dispatcher: Arc<Dispatcher>,
    secrets: Mutex<BTreeMap<SecretRef, Result<Secrets, Problem>>>,
}

impl Seat {
    pub(super) fn new(Served { outline, provider }: Served, tasks: &Tasks) -> Self {
        let unconnected = provider.as_ref().err().cloned();
        let provider = provider.unwrap_or_else(|_| Arc::new(StandIn(outline.clone())));
        let (authority, metrics) = (Arc::new(Authority::of_onlooker()), Arc::new(Metrics::new()));
        let (name, policy) = (outline.driver.name, provider.policy().clone());
        let dispatcher = Dispatcher::start(name, policy, BUDGET_PERCENT, &authority, &metrics, tasks);
        Self { outline, provider, unconnected, dispatcher, secrets: Mutex::default() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lens<'a> {
    pub(super) inspector: &'a Inspector,
    pub(super) seat: &'a Seat,
    pub(super) view: View<'a>,
}

/// What has been read of some disks. `None` is a disk that does not exist, and one that is left out is unknown.
pub(super) type Sightings = BTreeMap<DiskId, Option<Disk>>;

impl<'a> Lens<'a> {
    pub(super) fn driver(self) -> &'static str {
        self.view.driver.name
    }

    pub(super) fn volumes(self) -> impl Iterator<Item = &'a Arc<PersistentVolume>> {
        self.view.cache.volumes.values().filter(move |pv| pv.is_served_by(self.driver()))
    }

    /// The one that selects the volume's account.
    pub(super) fn secret_of(self, pv: &PersistentVolume) -> Option<SecretRef> {
        pv.gate_secret().filter(|_| self.view.driver.takes_secrets)
    }

    pub(super) async fn secrets(self, secret: &SecretRef) -> Result<Secrets, Problem> {
        if let Some(known) = self.seat.secrets.lock().get(secret) {
            return known.clone();
        }
        let read = kube_api::read_secret(&self.inspector.client, secret).await;
        self.seat.secrets.lock().insert(secret.clone(), read.clone());
        read
    }

    /// Notes among what could not be read if it does not.
    pub(super) fn reaches_the_cloud(self) -> bool {
        let Some(why_not) = &self.seat.unconnected else { return true };
        self.inspector.miss(format!("the cloud of {}: {why_not}", self.driver()));
        false
    }

    pub(super) async fn cloud(self, secret: Option<&SecretRef>) -> Option<Arc<Cloud>> {
        if !self.reaches_the_cloud() {
            return None;
        }
        let secrets = match secret.filter(|_| self.view.driver.takes_secrets) {
            Some(secret) => self.secrets(secret).await,
            None => Ok(Secrets::default()),
        };
        if let Err(Problem::SecretUnreadable { secret, cause, .. }) = &secrets {
            self.inspector.miss(format!("Secret {secret}, and the disks behind it: {cause}"));
        }
        Some(self.seat.dispatcher.cloud(self.known(self.view.provider.account(&secrets.ok()?))?))
    }

    /// Notes a failure among what could not be read.
    pub(super) fn known<T>(self, answer: Result<T, Error>) -> Option<T> {
        answer.map_err(|error| self.inspector.miss(format!("the cloud of {}: {error}", self.driver()))).ok()
    }

    /// Reads disks a page at a time, each under the account that its secret selects.
    pub(super) async fn survey(self, disks: impl Iterator<Item = (Option<SecretRef>, DiskId)>) -> Sightings {
        let mut accounts = BTreeMap::<_, Vec<_>>::new();
        disks.for_each(|(secret, disk)| accounts.entry(secret).or_default().push(disk));
        let (mut sightings, total) = (Sightings::new(), accounts.values().map(Vec::len).sum::<usize>());
        for (secret, mut ids) in accounts {
            let Some(cloud) = self.cloud(secret.as_ref()).await else { continue };
            ids.sort();
            ids.dedup();
            for page in ids.chunks(self.view.provider.policy().read_batch.max(1)) {
                (self.inspector.progress)(&format!("Reading disks: {} of {total}", sightings.len()));
                let (before, answers) = (sightings.len(), cloud.survey_disks(page).await);
                let known = page.iter().zip(answers);
                sightings.extend(known.filter_map(|(id, answer)| Some((id.clone(), self.known(answer)?))));
                // Without credentials, each further page would only take as long to fail.
                if sightings.len() == before {
                    break;
                }
            }
        }
        sightings
    }

    pub(super) async fn leadership(self) -> Option<Leadership> {
        let read = self.inspector.leases(self.driver()).read().await;
        read.map_err(|error| self.inspector.miss(format!("the leases: {error}"))).ok()
    }
}
