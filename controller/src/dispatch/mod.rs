//! Between the jobs and a provider: everything that depends on what else is going on.
//!
//! Order is kept for the whole driver, because two sets of credentials can reach the same disk or machine:
//! a [`Turn`] at a time on each disk, and one [`Roster`] of slots and device names. Pace is kept for each
//! account, in its [`Cloud`]. A job that waits here holds its own disk and nothing else.

mod batch;
mod budget;
mod cloud;
mod link;
mod machine_queue;
mod merged;
mod pacer;
mod patience;
mod roster;
#[cfg(test)]
mod tests;
mod turn;
mod urgency;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hawser_provider::{Account, AccountId, DiskId, DiskName, Policy};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::turn::History;
pub(crate) use self::{
    cloud::Cloud,
    patience::Patience,
    roster::{NoRoom, Roster, Stage, Survey},
    turn::{Sighting, Turn},
    urgency::Urgency,
};
use crate::{lease::Authority, report::Metrics, tasks::Tasks};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Far longer than a refused detach usually waits for its next try.
const OBSTRUCTION_MEMORY: Duration = Duration::from_secs(24 * 3600);
/// Rotated secrets leave accounts behind.
const ACCOUNT_MEMORY: Duration = Duration::from_secs(600);
/// How long a job polls once reads have had time to catch up.
const PATIENCE: Duration = Duration::from_secs(30);

/// What holds for one term of leadership.
struct Terms {
    driver: &'static str,
    policy: Policy,
    /// Of each of an account's token buckets.
    budget_percent: u32,
    authority: Arc<Authority>,
    metrics: Arc<Metrics>,
    tasks: Tasks,
}

pub(crate) struct Dispatcher {
    terms: Arc<Terms>,
    /// Of any disk, as the last leader may have left it.
    inherited: History,
    /// Each with the time that it was last asked for.
    clouds: Mutex<BTreeMap<AccountId, (Arc<Cloud>, Instant)>>,
    disks: Mutex<BTreeMap<DiskId, Arc<tokio::sync::Mutex<History>>>>,
    /// By name, since a create that got no answer gave no ID.
    unanswered_creates: Mutex<BTreeMap<DiskName, Instant>>,
    pub(crate) roster: Roster,
}

impl Dispatcher {
    pub(crate) fn start(
        driver: &'static str,
        policy: Policy,
        budget_percent: u32,
        authority: &Arc<Authority>,
        metrics: &Arc<Metrics>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let inherited = History {
            changed_at: Instant::now(),
            unanswered_at: authority.unanswered_at(),
            grown: None,
            obstructed_at: None,
        };
        let roster = Roster::new(policy.read_lag);
        let (authority, metrics) = (Arc::clone(authority), Arc::clone(metrics));
        let dispatcher = Arc::new(Self {
            terms: Arc::new(Terms {
                driver,
                policy,
                budget_percent,
                authority,
                metrics,
                tasks: tasks.clone(),
            }),
            inherited,
            clouds: Mutex::default(),
            disks: Mutex::default(),
            unanswered_creates: Mutex::default(),
            roster,
        });
        tasks.spawn(Arc::clone(&dispatcher).sweep());
        dispatcher
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.terms.policy
    }

    pub(crate) fn cloud(&self, account: Arc<dyn Account>) -> Arc<Cloud> {
        let mut clouds = self.clouds.lock();
        let (cloud, asked_at) = clouds
            .entry(account.id().clone())
            .or_insert_with(|| (Arc::new(Cloud::start(&self.terms, account)), Instant::now()));
        *asked_at = Instant::now();
        Arc::clone(cloud)
    }

    /// Waits until the jobs ahead are done with the disk.
    pub(crate) async fn turn(&self, cloud: &Arc<Cloud>, disk: &DiskId) -> Turn<'_> {
        let fresh = || Arc::new(tokio::sync::Mutex::new(self.inherited));
        let history = Arc::clone(self.disks.lock().entry(disk.clone()).or_insert_with(fresh));
        Turn {
            disk: disk.clone(),
            cloud: Arc::clone(cloud),
            dispatcher: self,
            history: history.lock_owned().await,
        }
    }

    pub(crate) fn note_unanswered_create(&self, name: &DiskName) {
        self.unanswered_creates.lock().insert(name.clone(), Instant::now());
    }

    /// Whether a create can still land, and bring back a disk of this name that is deleted now.
    pub(crate) fn may_yet_create(&self, name: &DiskName) -> bool {
        self.unanswered_creates.lock().get(name).is_some_and(|at| !self.has_settled(*at))
    }

    /// `doing` completes "the cloud is still ...".
    pub(crate) fn patience(&self, doing: &'static str) -> Patience {
        Patience::lasting(self.policy().read_lag + PATIENCE, doing)
    }

    /// Whether a read that starts now shows whatever a request sent `at` did.
    pub(crate) fn has_settled(&self, at: Instant) -> bool {
        at.elapsed() >= self.policy().read_lag
    }

    pub(crate) fn started(&self) -> Instant {
        self.inherited.changed_at
    }

    /// Whether reads may still be missing the last leader's changes.
    pub(crate) fn is_new(&self) -> bool {
        !self.has_settled(self.started())
    }

    /// Whether a job has the disk, or has changed it too recently for reads to be sure.
    pub(crate) fn is_in_flux(&self, disk: &DiskId) -> bool {
        let disks = self.disks.lock();
        disks
            .get(disk)
            .is_some_and(|history| history.try_lock().map_or(true, |idle| !self.has_settled(idle.changed_at)))
    }

    /// Forgets what no longer bears on any read, so that memory follows the work in hand.
    async fn sweep(self: Arc<Self>) {
        let policy = self.policy();
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.disks.lock().retain(|_, history| {
                Arc::get_mut(history).map(|unused| *unused.get_mut()).is_none_or(|unused| {
                    !self.has_settled(unused.changed_at)
                        || unused.obstructed_at.is_some_and(|at| at.elapsed() < OBSTRUCTION_MEMORY)
                })
            });
            self.unanswered_creates.lock().retain(|_, at| !self.has_settled(*at));
            self.roster.sweep(policy.read_lag + policy.attach_deadline + 10 * SWEEP_INTERVAL);
            self.clouds.lock().retain(|_, (cloud, asked_at)| {
                cloud.sweep();
                Arc::strong_count(cloud) > 1 || asked_at.elapsed() < ACCOUNT_MEMORY
            });
        }
    }
}
