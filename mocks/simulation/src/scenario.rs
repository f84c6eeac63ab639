//! One run: a storm of work and faults, then calm until all is done and quiet, then the deletion of everything.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use hawser_controller::Settings;
use tokio::time::{Instant, sleep};

use crate::{
    Flavour, Rule, Violation,
    cluster::SIDECAR_LEASES,
    dice::Dice,
    goals::{leftover, stranded, unfinished},
    kubernetes::Kubernetes,
    options::Options,
    process::Process,
    trace,
    vendor::Sidecar,
    weather::Weather,
    workload::Workload,
    world::{State, World},
};

/// Far beyond every backoff and deadline of the controller.
const PATIENCE: Duration = Duration::from_secs(1800);
/// Before the storm of a run with options, which need volumes that are bound and in use.
const PRELUDE: Duration = Duration::from_secs(25);
/// A restore waits for a snapshot, which waits for a claim. A failover waits for a read lag.
const LONGER_WITH_MORE_WORK: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracing {
    Off,
    On,
}

/// It prints as its trace, if it has one, and its verdict.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    pub seed: u64,
    pub flavour: Flavour,
    pub violation: Option<Violation>,
    /// On the virtual clock.
    pub lasted: Duration,
    /// How often each kind of work and fault came up.
    pub counts: BTreeMap<&'static str, u64>,
    pub trace: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "seed {} ({:?}), after {:.3?}: ", self.seed, self.flavour, self.lasted)?;
        match &self.violation {
            Some(violation) => write!(f, "{violation}"),
            None => write!(f, "passed"),
        }
    }
}

pub fn simulate(seed: u64, tracing: Tracing) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O needs nothing from the system").block_on(async {
        let (flavour, began) = (Flavour::ALL[(seed % 3) as usize], Instant::now());
        let world = World::new(flavour, Options::pick(Dice::new(!seed)), Dice::new(seed), tracing);
        Run::new(&world).play().await;
        world.with(|State { checker, log, .. }| {
            let (violation, at) = checker.violation.take().unzip();
            let lasted = at.unwrap_or_else(Instant::now) - began;
            let trace = log.lines.take().map(|lines| trace::render(lines, &world.api.journal(), lasted));
            Report {
                seed,
                flavour,
                violation,
                lasted,
                counts: std::mem::take(&mut log.counts),
                trace: trace.unwrap_or_default(),
            }
        })
    })
}

struct Run {
    world: Arc<World>,
    workload: Workload,
    settings: Settings,
    replicas: usize,
    processes: Vec<Arc<Process>>,
    started: usize,
}

impl Run {
    fn new(world: &Arc<World>) -> Self {
        world.with(|state| {
            let options = state.checker.options;
            state.log.note(format_args!("WITH      {options:?}"));
            let mut settings = options.settings();
            settings.lease_duration = Duration::from_secs(state.dice.one_of([15, 30, 60]));
            settings.verify_interval = state.dice.seconds(5, 30);
            settings.retry_max = state.dice.seconds(5, 30);
            let kubernetes = Kubernetes::new(&world.api, options, &mut state.dice);
            let (workload, replicas) = (Workload::new(kubernetes, state), state.dice.one_of([1, 2]));
            Self { world: Arc::clone(world), workload, settings, replicas, processes: Vec::new(), started: 0 }
        })
    }

    /// `None` at the first violation.
    async fn play(mut self) -> Option<()> {
        while self.world.with(|state| state.checker.options.are_any_on() && state.log.elapsed() < PRELUDE) {
            self.tick().await?;
        }
        self.storm().await?;
        self.world.with(|state| {
            state.log.note(format_args!("CALM"));
            state.weather = Weather::default();
            self.workload.calm_down(state);
        });
        self.replicas = 1;
        self.until(|run, state| stranded(&run.workload.kubernetes, state)).await?;
        self.world.with(|state| self.workload.revive_machines(state));
        self.until(|run, state| {
            run.workload.vouch_for_unmounted_volumes(state);
            run.workload.restart_stranded_pods(state);
            run.workload.give_up_on_snapshots(state);
            run.workload.give_up_on_copies(state);
            run.workload
                .tidy_restores(state)
                .or_else(|| unfinished(&run.workload.kubernetes, state))
                .or_else(|| run.unrest(state))
        })
        .await?;
        self.world.with(|state| state.log.note(format_args!("EVERYTHING IS DELETED")));
        self.until(|run, state| {
            run.workload.clear_out(state);
            leftover(state).or_else(|| run.unrest(state))
        })
        .await
    }

    async fn storm(&mut self) -> Option<()> {
        let (read_lag, lease_duration) = (self.world.flavour.policy().read_lag, self.settings.lease_duration);
        let (end, busyness, trouble, mut sidecar) =
            self.world.with(|State { dice, weather, log, .. }| {
                *weather = Weather::storm(dice, read_lag);
                log.note(format_args!("STORM     {weather:?}"));
                let sidecar = dice.chance(0.15).then(|| {
                    (
                        log.elapsed() + dice.seconds(10, 130),
                        Sidecar::new(dice.one_of(SIDECAR_LEASES), lease_duration),
                    )
                });
                let end = log.elapsed() + dice.seconds(30, 130);
                (end, dice.one_of([0.2, 0.4, 0.6]), dice.one_of([0.0, 0.01, 0.03]), sidecar)
            });
        let (end, busyness) =
            if self.workload.has_copies || self.world.with(|state| state.checker.options.are_any_on()) {
                (end + LONGER_WITH_MORE_WORK, busyness * 1.5)
            } else {
                (end, busyness)
            };
        loop {
            let (now, victim) = self.world.with(|state| {
                if state.dice.chance(busyness) {
                    self.workload.act(state);
                }
                if let Some((_, sidecar)) = sidecar.as_mut().filter(|(until, _)| state.log.elapsed() < *until)
                {
                    sidecar.step(&self.world.api, state);
                }
                let blow = state
                    .dice
                    .chance(trouble)
                    .then(|| state.dice.one_of(["crashes", "freezes", "shutdowns"]));
                let victim = blow.zip(state.dice.pick(&self.processes).cloned());
                victim.iter().for_each(|(blow, _)| state.log.count(blow));
                (state.log.elapsed(), victim)
            });
            match victim {
                Some(("crashes", process)) => process.end("CRASHES"),
                Some(("freezes", process)) => process.freeze(),
                Some((_, process)) => process.shut_down(),
                None => {}
            }
            self.tick().await?;
            if now >= end {
                return Some(());
            }
        }
    }

    /// Waits until `lacking` has nothing to name.
    async fn until(&mut self, lacking: impl Fn(&mut Self, &mut State) -> Option<String>) -> Option<()> {
        let (deadline, world) = (Instant::now() + PATIENCE, Arc::clone(&self.world));
        self.world.with(|state| state.last_activity = Instant::now());
        while let Some(what) = world.with(|state| lacking(self, state)) {
            if Instant::now() >= deadline {
                self.world.with(|state| state.checker.record(Err(Violation { rule: Rule::Stuck, what })));
            }
            self.tick().await?;
        }
        Some(())
    }

    /// Long enough for a late request to land, a retry to come and verify to have looked.
    fn unrest(&self, state: &State) -> Option<String> {
        let Settings { verify_interval, retry_max, .. } = self.settings;
        let quiet = self.world.flavour.policy().read_lag + verify_interval.max(retry_max * 6 / 5);
        (state.last_activity.elapsed() < quiet).then(|| "the controller keeps writing".into())
    }

    async fn tick(&mut self) -> Option<()> {
        self.processes.retain(|process| !process.has_ended());
        self.processes.iter().skip(self.replicas).for_each(|process| process.shut_down());
        if self.processes.len() < self.replicas {
            self.started += 1;
            self.processes.push(Process::start(
                &self.world,
                format!("hawser{}", self.started),
                self.settings.clone(),
            ));
        }
        self.workload.run_restores(&self.world);
        let pause = self.world.with(|state| {
            self.workload.kubernetes.step(state);
            state.dice.seconds(0, 2)
        });
        sleep(pause).await;
        self.world.with(|state| state.checker.violation.is_none().then_some(()))
    }
}
