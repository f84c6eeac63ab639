//! The truth of one run. Every change to it goes through [`World::with`], which is where the checker looks.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use hawser_mock_apiserver::{ApiServer, Change, Kind};
use parking_lot::Mutex;
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

use crate::{
    Tracing,
    checker::Checker,
    cloud::{Cloud, Flavour},
    cluster::{Cluster, Taints},
    dice::Dice,
    options::Options,
    weather::Weather,
};

pub(crate) struct World {
    pub(crate) api: ApiServer,
    pub(crate) flavour: Flavour,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) dice: Dice,
    pub(crate) weather: Weather,
    pub(crate) cloud: Cloud,
    pub(crate) cluster: Cluster,
    pub(crate) checker: Checker,
    pub(crate) log: Log,
    /// When a process last sent a change, or a write other than to a lease or an event.
    pub(crate) last_activity: Instant,
    changes: UnboundedReceiver<Arc<Change>>,
    checked_version: usize,
}

pub(crate) struct Log {
    began: Instant,
    pub(crate) lines: Option<Vec<(Duration, String)>>,
    pub(crate) counts: BTreeMap<&'static str, u64>,
}

impl Log {
    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn note(&mut self, line: fmt::Arguments<'_>) {
        if let Some(lines) = &mut self.lines {
            lines.push((self.began.elapsed(), line.to_string()));
        }
    }

    pub(crate) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

impl World {
    pub(crate) fn new(flavour: Flavour, options: Options, mut dice: Dice, tracing: Tracing) -> Arc<Self> {
        let api = ApiServer::new(dice.seed());
        let state = State {
            weather: Weather::default(),
            cloud: Cloud::new(flavour, Dice::new(dice.seed())),
            cluster: Cluster::default(),
            checker: Checker { options, ..Checker::default() },
            log: Log {
                began: Instant::now(),
                lines: (tracing == Tracing::On).then(Vec::new),
                counts: BTreeMap::new(),
            },
            last_activity: Instant::now(),
            changes: api.changes(),
            checked_version: 0,
            dice,
        };
        Arc::new(Self { api, flavour, state: Mutex::new(state) })
    }

    /// One step. Writes to the API server are checked against the cloud as it was when they were made.
    pub(crate) fn with<T>(self: &Arc<Self>, step: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        state.catch_up();
        let outcome = step(state);
        state.catch_up();
        self.run_jobs(state);
        outcome
    }

    fn run_jobs(self: &Arc<Self>, state: &mut State) {
        for (operation, takes) in std::mem::take(&mut state.cloud.begun) {
            self.after(takes, move |state| {
                let ended = state.cloud.finish(operation, &state.weather);
                state.log.note(format_args!("cloud     ends {ended}"));
            });
        }
    }

    pub(crate) fn after(self: &Arc<Self>, delay: Duration, step: impl FnOnce(&mut State) + Send + 'static) {
        let world = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            world.with(step);
        });
    }
}

impl State {
    fn catch_up(&mut self) {
        if self.checked_version != self.cloud.version() {
            self.checked_version = self.cloud.version();
            self.checker.check_state(&self.cluster, self.cloud.truth());
        }
        while let Ok(change) = self.changes.try_recv() {
            if let (Kind::Node, Some(before), Some(after)) = (change.kind, &change.before, &change.after) {
                match [before, after].map(|node| Taints::of(node).has_hawsers()) {
                    [false, true] => self.log.count("nodes failed over"),
                    [true, false] => self.log.count("taints lifted"),
                    _ => {}
                }
            }
            self.checker.check_write(&change, &self.cluster, self.cloud.truth());
            if self.cluster.apply(&change) {
                self.checker.check_state(&self.cluster, self.cloud.truth());
            }
        }
    }
}
