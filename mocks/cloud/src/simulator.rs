//! What every simulated cloud has in common: its clock, its faults and its log.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use crate::calls::Call;
use crate::faults::{Effect, Fault, FaultHandle, Faults};
use crate::server::ConnectionDropped;

/// How often a long poll looks again.
const POLL_STEP: Duration = Duration::from_millis(20);

/// One cloud's state and protocol.
pub trait Service: Sized + Send + 'static {
    type Config: Default;

    fn new(config: Self::Config) -> Self;

    fn has_action(action: &str) -> bool;

    /// The cloud's own part of the admin API.
    fn admin(simulator: Simulator<Self>) -> Router;

    fn advance(&mut self, now: Duration);

    fn receive(&mut self, request: &Request<Bytes>) -> Delivery;

    /// The reply to a long poll, once it is due.
    fn awaited(&self, _ticket: usize, _waited: Duration) -> Option<Response<Bytes>> {
        None
    }

    fn faults(&mut self) -> &mut Faults;

    fn calls(&self) -> &[Call];
}

/// What the caller gets, and when.
pub struct Delivery {
    pub(crate) reply: Result<Response<Bytes>, ConnectionDropped>,
    pub(crate) latency: Duration,
    pub(crate) held_by: Option<FaultHandle>,
    /// For a long poll, whose reply comes from [`Service::awaited`] instead.
    pub(crate) awaits: Option<usize>,
}

impl Delivery {
    /// What the caller hears of a call that `fault` may have caught. One that did not run has no `result`.
    pub(crate) fn under<R>(
        fault: Option<&Effect>,
        handle: Option<FaultHandle>,
        latency: Duration,
        result: Option<R>,
        respond: impl FnOnce(R) -> Response<Bytes>,
    ) -> Self {
        let heard = result.filter(|_| fault != Some(&Effect::LoseReply));
        Self {
            reply: heard.map(respond).ok_or(ConnectionDropped),
            latency,
            held_by: handle.filter(|_| matches!(fault, Some(Effect::Hang | Effect::Hold))),
            awaits: None,
        }
    }

    pub(crate) fn at_once(reply: Response<Bytes>) -> Self {
        Self { reply: Ok(reply), latency: Duration::ZERO, held_by: None, awaits: None }
    }
}

/// Legal but awkward ways to page a listing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Paging {
    /// No page holds more than this, whatever the request allows.
    pub max_page: Option<usize>,
    /// Every page is preceded by an empty one that carries a token.
    pub empty_pages: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadFault {
    #[error("There is no action '{0}'.")]
    Action(String),
    #[error("An error's status is 400 to 599, not {0}.")]
    Status(u16),
}

/// A handle on a simulated cloud. Clones share it.
pub struct Simulator<S> {
    started: Instant,
    shared: Arc<Mutex<Shared<S>>>,
}

pub(crate) struct Shared<S> {
    pub(crate) service: S,
    watchers: Vec<Watcher<S>>,
}

/// Returns whether to go on watching.
type Watcher<S> = Box<dyn FnMut(&S) -> bool + Send>;

impl<S> Shared<S> {
    fn notify(&mut self) {
        self.watchers.retain_mut(|watcher| watcher(&self.service));
    }
}

/// The state. Watchers see what was done to it before anyone else can.
pub(crate) struct Locked<'a, S>(MutexGuard<'a, Shared<S>>);

impl<S> Deref for Locked<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0.service
    }
}

impl<S> DerefMut for Locked<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.0.service
    }
}

impl<S> Drop for Locked<'_, S> {
    fn drop(&mut self) {
        self.0.notify();
    }
}

impl<S: Service> Simulator<S> {
    pub fn new(config: S::Config) -> Self {
        let shared = Shared { service: S::new(config), watchers: Vec::new() };
        Self { started: Instant::now(), shared: Arc::new(Mutex::new(shared)) }
    }

    /// Answers one request. It takes effect when first polled, and the latency delays only the reply.
    pub async fn handle(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ConnectionDropped> {
        let Delivery { mut reply, latency, held_by, awaits } = self.lock().receive(&request);
        if let Some(ticket) = awaits {
            reply = Ok(self.long_poll(ticket).await);
        }
        if !latency.is_zero() {
            sleep(latency).await;
        }
        if let Some(fault) = held_by {
            fault.removed().await;
        }
        reply
    }

    pub fn inject(&self, fault: Fault) -> Result<FaultHandle, BadFault> {
        match (&fault.action, &fault.effect) {
            (Some(action), _) if !S::has_action(action) => Err(BadFault::Action(action.clone())),
            (_, Effect::Error { status, .. }) if !(400..600).contains(status) => {
                Err(BadFault::Status(*status))
            }
            _ => Ok(self.lock().faults().add(fault)),
        }
    }

    /// Removes every fault, as [`FaultHandle::remove`] does.
    pub fn clear_faults(&self) {
        self.lock().faults().iter().for_each(|(_, handle)| handle.remove());
    }

    /// The moment from which the times of its calls count.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Every request so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.lock().calls().to_vec()
    }

    pub fn calls_to(&self, action: &str) -> Vec<Call> {
        self.lock().calls().iter().filter(|call| call.action == action).cloned().collect()
    }

    /// The state, brought up to the present.
    pub(crate) fn lock(&self) -> Locked<'_, S> {
        Locked(self.settled())
    }

    /// Like [`lock`](Self::lock), for a caller that changes nothing.
    pub(crate) fn settled(&self) -> MutexGuard<'_, Shared<S>> {
        let mut shared = self.shared.lock();
        shared.service.advance(self.started.elapsed());
        shared.notify();
        shared
    }

    pub(crate) fn watch(&self, watcher: impl FnMut(&S) -> bool + Send + 'static) {
        self.shared.lock().watchers.push(Box::new(watcher));
    }

    async fn long_poll(&self, ticket: usize) -> Response<Bytes> {
        let began = Instant::now();
        loop {
            if let Some(reply) = self.lock().awaited(ticket, began.elapsed()) {
                return reply;
            }
            sleep(POLL_STEP).await;
        }
    }
}

impl<S> Clone for Simulator<S> {
    fn clone(&self) -> Self {
        Self { started: self.started, shared: Arc::clone(&self.shared) }
    }
}

impl<S: Service> Default for Simulator<S> {
    fn default() -> Self {
        Self::new(S::Config::default())
    }
}
