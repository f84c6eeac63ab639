//! A cluster, a cloud and the controller between them.

mod audit;
pub(crate) mod clouds;
mod copies;
mod events;
mod inspector;
pub(crate) mod life_cycle;
mod objects;
mod replica;
mod secret;

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use hawser_controller::Settings;
use hawser_mock_apiserver::{ApiServer, Entry, Kind};
use hawser_mock_cloud::calls::Call;
use hawser_provider::Provider;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing_subscriber::EnvFilter;

pub(crate) use hawser_local_cluster::rig::Reach;

pub(crate) use self::{
    clouds::{Cloud, Disk, Holder, Stage},
    copies::Snapshot,
    objects::{Attachment, Claim, LATE, Node, SELECTED_NODE, STANDARD, Volume},
    replica::Replica,
    secret::SECRET,
};

/// The API user of the replica that [`World::start`] runs.
pub(crate) const HAWSER: &str = "hawser";

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) pace: Pace,
    pub(crate) settings: Settings,
    /// New ones for each process, so that nothing they remember survives a crash.
    pub(crate) providers: Rc<dyn Fn() -> Vec<Arc<dyn Provider>>>,
}

/// A wait looks often at first, and then at a tenth of the time so far.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) poll_least: Duration,
    pub(crate) poll_most: Duration,
    pub(crate) deadline: Duration,
}

pub(crate) struct World<C: Cloud> {
    pub(crate) api: ApiServer,
    pub(crate) cloud: C,
    pub(crate) setup: Setup,
    /// The class of [`Self::claim_on`].
    late_class: &'static str,
    began: Instant,
    replica: RefCell<Option<Replica>>,
    replicas_started: RefCell<u64>,
    /// What the controller wrote that the cloud did not bear out.
    untruths: Arc<Mutex<Vec<String>>>,
}

impl<C: Cloud> World<C> {
    /// With the classes [`STANDARD`] and [`LATE`], no nodes, and no controller yet.
    pub(crate) fn around(cloud: C, setup: Setup) -> Self {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off"));
        _ = tracing_subscriber::fmt().with_env_filter(filter).with_test_writer().without_time().try_init();

        let api = ApiServer::new(setup.seed);
        api.spawn_storage_controllers();
        let world = Self::in_cluster(api, cloud, setup, LATE);
        world.class(STANDARD, json!({}));
        world
    }

    /// The same cluster as it relates to another cloud. The controller stays with `self`.
    pub(crate) fn beside<D: Cloud>(&self, cloud: D) -> World<D> {
        World::in_cluster(self.api.clone(), cloud, self.setup.clone(), D::DRIVER)
    }

    fn in_cluster(api: ApiServer, cloud: C, setup: Setup, late_class: &'static str) -> Self {
        let world = Self {
            untruths: audit::follow(&api, &cloud),
            api,
            cloud,
            setup,
            late_class,
            began: Instant::now(),
            replica: RefCell::default(),
            replicas_started: RefCell::default(),
        };
        world.store_secret();
        world.class(late_class, json!({"volumeBindingMode": "WaitForFirstConsumer"}));
        world
    }

    /// On the scale of the journal and the call log.
    pub(crate) fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) async fn pass(&self, seconds: u64) {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }

    pub(crate) async fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.until_some(what, || holds().then_some(())).await;
    }

    pub(crate) async fn until_some<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let (since, Pace { poll_least, poll_most, .. }) = (Instant::now(), self.setup.pace);
        let polling = async {
            loop {
                match probe() {
                    Some(found) => return found,
                    None => tokio::time::sleep((since.elapsed() / 10).clamp(poll_least, poll_most)).await,
                }
            }
        };
        self.soon(what, polling).await
    }

    /// Gives a deadline to a wait that has none.
    pub(crate) async fn soon<T>(&self, what: &str, wait: impl Future<Output = T>) -> T {
        let deadline = self.setup.pace.deadline;
        let outcome = tokio::time::timeout(deadline, wait).await;
        outcome.unwrap_or_else(|_| panic!("waited {deadline:?} in vain for {what}"))
    }

    /// Null if there is no such object.
    pub(crate) fn get(&self, kind: Kind, key: &str) -> Value {
        self.api.get(kind, key).unwrap_or_default()
    }

    pub(crate) async fn gone(&self, kind: Kind, key: &str) {
        self.until(&format!("{kind:?} {key} to go"), || self.api.get(kind, key).is_none()).await;
    }

    /// What any replica has tried to write, but for leases.
    pub(crate) fn writes(&self) -> Vec<Entry> {
        let ours =
            |entry: &&Entry| entry.request.user.starts_with(HAWSER) && entry.request.kind != Kind::Lease;
        self.api.journal().iter().filter(ours).cloned().collect()
    }

    /// The requests to the cloud that were not reads.
    pub(crate) fn changes(&self) -> Vec<Call> {
        self.cloud.log().into_iter().filter(C::is_change).collect()
    }

    /// The actions of [`Self::changes`] from a time on.
    pub(crate) fn changes_since(&self, time: Duration) -> Vec<String> {
        self.changes().into_iter().filter(|call| call.at >= time).map(|call| call.action).collect()
    }

    /// Every write to the API and every call to the cloud, a line each, in order of time.
    pub(crate) fn trace(&self) -> Vec<String> {
        let journal = self.api.journal();
        let writes = journal.iter().map(|entry| (entry.at, entry.to_string()));
        let calls = self.cloud.log().into_iter().map(|Call { at, action, params, outcome, fault }| {
            let fault = fault.map(|fault| format!(" [{fault:?}]")).unwrap_or_default();
            (at, format!("{:9.3}s cloud {action} -> {outcome:?}{fault} {params:?}", at.as_secs_f64()))
        });
        let mut lines: Vec<_> = writes.chain(calls).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

impl<C: Cloud> Drop for World<C> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (mut trace, thread) = (self.trace(), std::thread::current());
            trace.retain(|line| !line.contains("update leases"));
            let (name, seed) = (thread.name().unwrap_or_default(), self.setup.seed);
            println!("trace of {name}, seed {seed}, without lease renewals:\n{}", trace.join("\n"));
        }
    }
}

/// Runs a scenario on a runtime of its own, for tests that need several.
pub(crate) fn simulate<T>(scenario: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().expect("a runtime").block_on(scenario)
}

/// A JSON string, or the empty one.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().map(text).collect()
}
