//! Runs a job: one task for each object that needs work, and none for the rest.

use std::{
    any::Any,
    collections::BTreeMap,
    future::Future,
    hash::{DefaultHasher, Hash, Hasher},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use hawser_provider::ErrorClass;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{
    dispatch::Urgency,
    jobs::Context,
    objects::{Key, Text},
    problem::{Problem, Retry, Severity},
    report::{Activity, Backlog, Subject, Success},
};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const SOON: Duration = Duration::from_secs(1);
/// No job needs this many steps in a row. More would be a loop against another writer.
const STEP_LIMIT: u32 = 25;
/// A cloud's hiccup must not send a waiting pod to the back of the line.
const FAILURES_FORGIVEN: u32 = 2;

pub(crate) trait Job: Send + Sync + 'static {
    const QUEUE: &'static str;
    type Step: Send + Sync;
    /// What one step tells the next. It lasts while the object needs work, and no longer than the process.
    type Memory: Default + Send;

    /// From the cache alone. `None` if the object needs nothing.
    fn decide(&self, key: &Key) -> Option<Work<Self::Step>>;

    fn act(
        &self,
        step: &Self::Step,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Option<Success>, Problem>> + Send;

    /// Puts a problem in the object's status, for kinds that have a place for it.
    fn show(
        &self,
        _key: &Key,
        _work: &Work<Self::Step>,
        _problem: &Problem,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }
}

#[derive(Debug)]
pub(crate) struct Work<Step> {
    pub(crate) activity: Activity,
    /// Where the events go.
    pub(crate) subject: Subject,
    pub(crate) goal: Goal,
    pub(crate) next: Result<Step, Problem>,
}

/// What is wanted. After a failure the same goal waits for its backoff, however often the object changes,
/// while a new goal starts at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Goal {
    pub(crate) uid: Text,
    digest: u64,
}

impl Goal {
    pub(crate) fn new(uid: &Text, wanted: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        wanted.hash(&mut hasher);
        Self { uid: uid.clone(), digest: hasher.finish() }
    }
}

pub(crate) struct Queue<J> {
    cx: Arc<Context>,
    job: J,
    entries: Mutex<BTreeMap<Key, Entry>>,
}

struct Entry {
    since: Instant,
    /// Poked since the worker last decided.
    dirty: bool,
    wake: Arc<Notify>,
}

impl<J: Job> Queue<J> {
    pub(crate) fn new(cx: &Arc<Context>, job: J) -> Arc<Self> {
        let queue = Arc::new(Self { cx: Arc::clone(cx), job, entries: Mutex::default() });
        cx.report.track_backlog(J::QUEUE, &queue);
        queue
    }

    /// Says that something which the object's next step depends on may have changed.
    pub(crate) fn poke(self: &Arc<Self>, key: &Key) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(key) {
            entry.dirty = true;
            entry.wake.notify_one();
        } else if self.decide(key).is_some() {
            let wake = Arc::new(Notify::new());
            entries
                .insert(key.clone(), Entry { since: Instant::now(), dirty: false, wake: Arc::clone(&wake) });
            self.cx.tasks.spawn(Arc::clone(self).work_on(key.clone(), wake));
        }
    }

    fn decide(&self, key: &Key) -> Option<Work<J::Step>> {
        catch_unwind(AssertUnwindSafe(|| self.job.decide(key))).unwrap_or_else(|panic| {
            tracing::error!(queue = J::QUEUE, object = %key, problem = %bug(&*panic), "cannot decide");
            None
        })
    }

    async fn work_on(self: Arc<Self>, key: Key, wake: Arc<Notify>) {
        let mut progress: Option<Progress<J::Memory>> = None;
        while let Some(work) = self.next_work(&key) {
            let progress = progress.get_or_insert_with(|| Progress::new(&work.goal));
            progress.aim_at(&work.goal);
            match progress.held_until(&work) {
                Some(until) => _ = tokio::time::timeout_at(until, wake.notified()).await,
                None => self.take_step(&key, &work, progress).await,
            }
        }
    }

    /// Retires the entry when there is no work, unless a poke came while that was being decided.
    fn next_work(&self, key: &Key) -> Option<Work<J::Step>> {
        loop {
            if let Some(work) = self.decide(key) {
                return Some(work);
            }
            let mut entries = self.entries.lock();
            if !std::mem::take(&mut entries.get_mut(key)?.dirty) {
                entries.remove(key);
                return None;
            }
        }
    }

    async fn take_step(&self, key: &Key, work: &Work<J::Step>, progress: &mut Progress<J::Memory>) {
        progress.steps += 1;
        let urgency = progress.urgency(work.activity);
        let outcome = match &work.next {
            Err(problem) => Err(problem.clone()),
            Ok(_) if progress.steps > STEP_LIMIT => Err(Problem::NoProgress),
            Ok(step) => {
                // Boxed, so that a task which only waits is small.
                let acting = urgency.applied_to(Box::pin(self.job.act(step, &mut progress.memory)));
                AssertUnwindSafe(acting).catch_unwind().await.unwrap_or_else(|panic| {
                    progress.memory = J::Memory::default();
                    Err(bug(&*panic))
                })
            }
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(success)) => {
                self.cx.report.succeeded(work.activity, &work.subject, success, progress.since.elapsed());
            }
            Err(problem) => {
                if progress.is_worth_reporting(&problem) {
                    self.cx.report.hindered(work.activity, &work.subject, &problem);
                }
                urgency.applied_to(Box::pin(self.job.show(key, work, &problem))).await;
                progress.hold(work, problem, &self.cx);
            }
        }
    }
}

impl<J: Job> Backlog for Queue<J> {
    fn measure(&self) -> (usize, Duration) {
        let entries = self.entries.lock();
        (entries.len(), entries.values().map(|entry| entry.since.elapsed()).max().unwrap_or_default())
    }
}

/// How the work on one object is going.
struct Progress<Memory> {
    goal: Goal,
    since: Instant,
    memory: Memory,
    /// Steps since the last pause.
    steps: u32,
    /// Steps that have failed. A throttle is not the object's fault.
    failures: u32,
    /// After a step that failed.
    failed: Hold,
    /// After a decision to wait. It is kept apart so that a wait between two failures resets no backoff.
    waiting: Hold,
}

#[derive(Default)]
struct Hold {
    problem: Option<Problem>,
    until: Option<Instant>,
    count: u32,
}

impl<Memory: Default> Progress<Memory> {
    fn new(goal: &Goal) -> Self {
        Self {
            goal: goal.clone(),
            since: Instant::now(),
            memory: Memory::default(),
            steps: 0,
            failures: 0,
            failed: Hold::default(),
            waiting: Hold::default(),
        }
    }

    fn aim_at(&mut self, goal: &Goal) {
        if self.goal != *goal {
            let old = std::mem::replace(self, Self::new(goal));
            if old.goal.uid == goal.uid {
                self.memory = old.memory;
            }
        }
    }

    fn held_until<Step>(&self, work: &Work<Step>) -> Option<Instant> {
        let until = match &work.next {
            Ok(_) => self.failed.until,
            Err(problem) => self.waiting.until.filter(|_| self.waiting.problem.as_ref() == Some(problem)),
        };
        until.filter(|until| *until > Instant::now())
    }

    fn urgency(&self, activity: Activity) -> Urgency {
        let has_failed = self.failed.problem.as_ref().is_some_and(is_failure);
        match activity {
            Activity::Reclaim | Activity::DeleteSnapshot | Activity::Tag => Urgency::Background,
            Activity::Attach | Activity::Provision if !has_failed => Urgency::Pod,
            Activity::Attach | Activity::Provision if self.failures <= FAILURES_FORGIVEN => Urgency::Prompt,
            _ if has_failed => Urgency::Retry,
            _ => Urgency::Prompt,
        }
    }

    /// Each failure is reported, and each routine wait once.
    fn is_worth_reporting(&self, problem: &Problem) -> bool {
        let repeated =
            [&self.failed, &self.waiting].iter().any(|hold| hold.problem.as_ref() == Some(problem));
        match problem.severity() {
            Severity::Silent => false,
            Severity::Routine => !repeated,
            Severity::Failure => true,
        }
    }

    fn count(&mut self, problem: &Problem) {
        self.failures = self.failures.saturating_add(is_failure(problem).into());
    }

    fn hold<Step>(&mut self, work: &Work<Step>, problem: Problem, cx: &Context) {
        if work.next.is_ok() {
            self.count(&problem);
        }
        let hold = if work.next.is_ok() { &mut self.failed } else { &mut self.waiting };
        let longest = cx.settings.retry_max;
        let pause = match problem.retry() {
            Retry::Now => return,
            Retry::Soon => SOON,
            Retry::Rarely => longest,
            Retry::Backoff { at_least, at_most } => {
                let doubled = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(hold.count));
                hold.count = hold.count.saturating_add(1);
                // A cloud may ask for any delay, but what it allows can change sooner.
                doubled.min(at_most).max(at_least).min(longest)
            }
        };
        hold.until = Some(Instant::now() + cx.env.random.jitter(pause));
        hold.problem = Some(problem);
        self.steps = 0;
    }
}

/// A throttle does not count.
pub(crate) fn is_failure(problem: &Problem) -> bool {
    problem.severity() == Severity::Failure && problem.label() != ErrorClass::Throttled.label()
}

pub(crate) fn bug(panic: &(dyn Any + Send)) -> Problem {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Problem::Bug(text.unwrap_or("panic").into())
}

#[cfg(test)]
mod tests {
    use hawser_provider::Error;

    use super::*;

    #[test]
    fn work_loses_its_urgency_by_failing_but_not_by_being_throttled() {
        use Activity::{Attach, Detach, Provision, Reclaim};
        use ErrorClass::{Denied, Invalid, Throttled};
        for (activity, classes, urgency) in [
            (Attach, &[][..], Urgency::Pod),
            (Attach, &[Throttled; 9], Urgency::Pod),
            (Attach, &[Throttled, Throttled, Denied, Denied], Urgency::Prompt),
            (Provision, &[Invalid; 3], Urgency::Retry),
            (Detach, &[], Urgency::Prompt),
            (Detach, &[Denied], Urgency::Retry),
            (Reclaim, &[], Urgency::Background),
        ] {
            let mut progress = Progress::<()>::new(&Goal::new(&"uid".into(), ()));
            for problem in classes.iter().map(|&class| Error::new(class, "no").into()) {
                progress.count(&problem);
                progress.failed.problem = Some(problem);
            }
            assert_eq!(progress.urgency(activity), urgency, "{activity:?} after {classes:?}");
        }
    }
}
