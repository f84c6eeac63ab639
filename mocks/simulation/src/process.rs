//! One run of the controller, which can crash or freeze between any two of its steps.

use std::{
    fmt::Debug,
    future::{pending, poll_fn, ready},
    io,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use hawser_controller::{Clock, Controller, Environment, Random, Settings};
use hawser_mock_apiserver::{Response, failure};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use crate::{
    cloud::ModelProvider,
    weather::{Mishap, Traffic},
    world::{State, World},
};

const MOST_LATENCY: Duration = Duration::from_millis(80);

pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) world: Arc<World>,
    /// It is a controller, which may write only while it leads.
    needs_leases: bool,
    lease_duration: Duration,
    life: Mutex<Life>,
    stop: CancellationToken,
}

enum Life {
    Running,
    /// With the tasks that would have run meanwhile.
    Frozen(Vec<Waker>),
    Ended,
}

/// Why a request got no answer of its own.
#[derive(Clone, Copy)]
pub(crate) enum Unanswered {
    Throttled,
    Denied,
    /// It may have taken effect, or may yet.
    Broken,
}

/// What the sender of a request waits for.
enum Fate<T> {
    Silence,
    Refusal(Unanswered, Instant),
    /// It gives `None` if nothing is heard.
    Landing(JoinHandle<Option<Result<T, Unanswered>>>),
}

impl Process {
    pub(crate) fn start(world: &Arc<World>, name: String, mut settings: Settings) -> Arc<Self> {
        let seed = world.with(|state| {
            state.log.note(format_args!("{name:9} starts"));
            state.dice.seed()
        });
        settings.replica.clone_from(&name);
        let process = Self::new(world, name, true, settings.lease_duration);
        let (scheduler, main) = (Arc::clone(&process), Arc::clone(&process));
        let env = Environment {
            client: process.client(),
            clock: Clock::starting_at(world.api.now()),
            random: Random::from_seed(seed),
        };
        let controller = Controller::new(env, settings, vec![Arc::new(ModelProvider::of(&process))])
            .wrapping_tasks(move |task| scheduler.schedule(task));
        let run = async move {
            let outcome = controller.run(main.stop.cancelled()).await;
            main.end(&format!("exits: {outcome:?}"));
        };
        tokio::spawn(process.schedule(run.boxed()));
        process
    }

    /// An operator's command.
    pub(crate) fn run_command<F>(
        world: &Arc<World>,
        name: &str,
        command: impl FnOnce(Arc<Self>) -> F,
    ) -> Arc<Self>
    where
        F: Future<Output: Debug> + Send + 'static,
    {
        let process = Self::new(world, name.into(), false, Settings::default().lease_duration);
        let (main, command) = (Arc::clone(&process), command(Arc::clone(&process)));
        let run = async move {
            let outcome = command.await;
            main.end(&format!("exits: {outcome:?}"));
        };
        tokio::spawn(process.schedule(run.boxed()));
        process
    }

    fn new(world: &Arc<World>, name: String, needs_leases: bool, lease_duration: Duration) -> Arc<Self> {
        let (life, stop) = (Mutex::new(Life::Running), CancellationToken::new());
        Arc::new(Self { name, world: Arc::clone(world), needs_leases, lease_duration, life, stop })
    }

    pub(crate) fn client(self: &Arc<Self>) -> kube::Client {
        let transport = Arc::clone(self);
        // A request leaves as it is handed over. No lease covers a freeze between the two.
        kube::Client::new(tower::service_fn(move |request| transport.call_api(request)), "default")
    }

    /// The task, running only while the process is.
    fn schedule(self: &Arc<Self>, mut task: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let process = Arc::clone(self);
        let scheduled = poll_fn(move |context| {
            match &mut *process.life.lock() {
                Life::Running => {}
                Life::Frozen(waiting) => {
                    waiting.push(context.waker().clone());
                    return Poll::Pending;
                }
                Life::Ended => return Poll::Ready(()),
            }
            task.poll_unpin(context)
        });
        scheduled.boxed()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(*self.life.lock(), Life::Ended)
    }

    pub(crate) fn shut_down(&self) {
        self.stop.cancel();
    }

    pub(crate) fn end(&self, how: &str) {
        *self.life.lock() = Life::Ended;
        self.world.with(|state| state.log.note(format_args!("{:9} {how}", self.name)));
    }

    /// For up to three lease durations. On waking, its tasks run in any order.
    pub(crate) fn freeze(self: &Arc<Self>) {
        let mut life = self.life.lock();
        if !matches!(*life, Life::Running) {
            return;
        }
        *life = Life::Frozen(Vec::new());
        let lasts = self.world.with(|state| {
            state.log.note(format_args!("{:9} FREEZES", self.name));
            state.dice.up_to(self.lease_duration * 3)
        });
        let process = Arc::clone(self);
        self.world.after(lasts, move |state| {
            let mut life = process.life.lock();
            let Life::Frozen(waiting) = &mut *life else { return };
            state.log.note(format_args!("{:9} wakes", process.name));
            waiting.sort_by_cached_key(|_| state.dice.seed());
            waiting.drain(..).for_each(Waker::wake);
            *life = Life::Running;
        });
    }

    /// For a change or a write that only a leader may send, at the moment that it leaves.
    pub(crate) fn announce(&self, also: impl FnOnce(&mut State)) {
        if !self.has_ended() {
            self.world.with(|state| {
                state.last_activity = Instant::now();
                also(state);
                if self.needs_leases {
                    state.checker.check_leader(&self.name, &state.cluster);
                }
            });
        }
    }

    /// Carries a request through the weather. It leaves at once, and from then on outlives its sender.
    pub(crate) fn send<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        traffic: Traffic,
        effect: F,
    ) -> impl Future<Output = Result<T, Unanswered>> + use<T, F> {
        let fate = self.depart(traffic, effect);
        async move {
            match fate {
                Fate::Silence => pending().await,
                Fate::Refusal(why, at) => {
                    sleep_until(at).await;
                    Err(why)
                }
                Fate::Landing(landing) => {
                    match landing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
                    {
                        Some(reply) => reply,
                        None => pending().await,
                    }
                }
            }
        }
    }

    fn depart<T: Send + 'static>(
        self: &Arc<Self>,
        traffic: Traffic,
        effect: impl Future<Output = T> + Send + 'static,
    ) -> Fate<T> {
        // It may have crashed on another request of the same poll. One that froze had already decided to send.
        if self.has_ended() {
            return Fate::Silence;
        }
        let (mishap, at) = self.world.with(|State { weather, dice, log, .. }| {
            let mishap = weather.strike(dice, traffic);
            if let Some(mishap) = mishap {
                log.count(mishap.name());
                log.note(format_args!("{:9} meets {mishap:?} on a {traffic:?}", self.name));
            }
            let is_late = matches!(mishap, Some(Mishap::LandsLate | Mishap::CrashAndLandLate));
            let delay = match traffic {
                _ if is_late => dice.up_to(weather.lateness),
                // A renewal has four. They nearly double its period, and so save a long calm from being mostly
                // renewals. Any slower, and the leases would lapse.
                Traffic::CachedLeases if !weather.is_stormy => self.lease_duration / 22,
                _ => dice.up_to(MOST_LATENCY),
            };
            (mishap, Instant::now() + delay)
        });
        match mishap {
            Some(Mishap::Throttled) => return Fate::Refusal(Unanswered::Throttled, at),
            Some(Mishap::Denied) => return Fate::Refusal(Unanswered::Denied, at),
            Some(Mishap::Dropped) => return Fate::Refusal(Unanswered::Broken, at),
            Some(Mishap::CrashBefore) => {
                self.end("CRASHES");
                return Fate::Silence;
            }
            _ => {}
        }
        // Boxed, because tokio moves a task several times.
        let (process, effect) = (Arc::clone(self), Box::pin(effect));
        let landing = tokio::spawn(async move {
            sleep_until(at).await;
            let reply = effect.await;
            match mishap {
                Some(Mishap::ReplyLost) => return Some(Err(Unanswered::Broken)),
                Some(Mishap::Unanswered) => return None,
                Some(Mishap::CrashAfter) => process.end("CRASHES"),
                Some(Mishap::FreezeAfter) => process.freeze(),
                _ => {}
            }
            Some(Ok(reply))
        });
        match mishap {
            Some(Mishap::LandsLate) => Fate::Refusal(Unanswered::Broken, Instant::now()),
            Some(Mishap::CrashAndLandLate) => {
                self.end("CRASHES");
                Fate::Silence
            }
            _ => Fate::Landing(landing),
        }
    }

    fn call_api(self: &Arc<Self>, request: Request<Body>) -> BoxFuture<'static, Result<Response, BoxError>> {
        let (path, is_read) = (request.uri().path(), request.method() == Method::GET);
        // Dozens come at each start, and a failure of any is only one more restart.
        if path.ends_with("/selfsubjectaccessreviews") {
            let allowed = Full::from(r#"{"spec":{},"status":{"allowed":true}}"#);
            return ready(Ok(Response::new(allowed.boxed_unsync()))).boxed();
        }
        let query = request.uri().query().unwrap_or_default();
        let traffic = if path.starts_with("/apis/coordination.k8s.io/") {
            if query.contains("resourceVersion=0") { Traffic::CachedLeases } else { Traffic::Lease }
        } else if is_read && !query.is_empty() {
            Traffic::Listing
        } else if is_read {
            Traffic::Read
        } else {
            Traffic::ApiWrite
        };
        if traffic == Traffic::ApiWrite && !path.contains("/events") {
            self.announce(|state| state.log.count("API writes"));
        }
        let (world, name) = (Arc::clone(&self.world), self.name.clone());
        let land = async move {
            let reply = world.api.clone().serve(name, request).await;
            world.with(|_| ());
            reply
        };
        let answer = |sent| match sent {
            Ok(reply) => reply,
            Err(Unanswered::Throttled) => Ok(failure(StatusCode::TOO_MANY_REQUESTS)),
            Err(Unanswered::Denied) => Ok(failure(StatusCode::FORBIDDEN)),
            Err(Unanswered::Broken) => Err(io::Error::from(io::ErrorKind::ConnectionReset).into()),
        };
        self.send(traffic, land).map(answer).boxed()
    }
}
