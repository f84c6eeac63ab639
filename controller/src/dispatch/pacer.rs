//! What every request to a cloud passes through.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use hawser_provider::{Action, Budget, Effect, Error, ErrorClass, Pacer, Request, ResourceBudget, Scope};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Terms, Urgency, budget::Bucket};

/// One account's budgets.
pub(super) struct AccountPacer {
    terms: Arc<Terms>,
    /// By name and resource. The account's own have no resource.
    buckets: Mutex<BTreeMap<(&'static str, String), Arc<Bucket>>>,
}

/// A pacer that drops a change if, by the time its token comes, it is no longer wanted.
pub(super) struct WhileWanted<'a> {
    pub(super) pacer: &'a AccountPacer,
    pub(super) wanted: &'a (dyn Fn() -> bool + Sync),
}

impl AccountPacer {
    pub(super) fn new(terms: Arc<Terms>) -> Self {
        Self { terms, buckets: Mutex::default() }
    }

    /// A bucket that is full again is as good as a new one.
    pub(super) fn sweep(&self) {
        self.buckets.lock().retain(|_, bucket| Arc::strong_count(bucket) > 1 || !bucket.is_full());
    }

    fn bucket(&self, budget: Budget, resource: &str) -> Arc<Bucket> {
        // A machine's own few tokens are spent by whoever manages its disks, which is us.
        let percent = if resource.is_empty() { self.terms.budget_percent } else { 100 };
        let mut buckets = self.buckets.lock();
        Arc::clone(
            buckets
                .entry((budget.bucket, resource.into()))
                .or_insert_with(|| Arc::new(Bucket::new(budget, percent))),
        )
    }
}

#[async_trait]
impl Pacer for AccountPacer {
    async fn run(
        &self,
        action: &Action,
        resource: Option<ResourceBudget<'_>>,
        request: Request<'_>,
    ) -> Result<(), Error> {
        WhileWanted { pacer: self, wanted: &|| true }.run(action, resource, request).await
    }

    fn is_spent(&self, own: ResourceBudget<'_>) -> bool {
        self.buckets
            .lock()
            .get(&(own.budget.bucket, own.resource.into()))
            .is_some_and(|bucket| bucket.is_empty())
    }
}

#[async_trait]
impl Pacer for WhileWanted<'_> {
    async fn run(
        &self,
        action: &Action,
        resource: Option<ResourceBudget<'_>>,
        request: Request<'_>,
    ) -> Result<(), Error> {
        let (terms, bucket) = (&self.pacer.terms, self.pacer.bucket(action.budget, ""));
        // The resource's comes first, so that waiting for one busy machine holds none of the account's tokens.
        let own = resource.map(|own| self.pacer.bucket(own.budget, own.resource));
        if let Some(own) = &own {
            own.take(Urgency::current()).await;
        }
        bucket.take(Urgency::current()).await;

        let is_change = action.effect == Effect::Change;
        if is_change && terms.authority.is_onlooker {
            return Err(Error::invalid(format!(
                "{} would change the cloud, and this only reads",
                action.name
            )));
        }
        if is_change && !(self.wanted)() {
            return Err(Error::new(ErrorClass::Conflict, format!("{} is no longer wanted", action.name)));
        }
        let _in_flight = match is_change.then(|| terms.authority.begin_change()).transpose() {
            Ok(token) => token,
            // The term is over, and this task is about to be dropped with it.
            Err(_) => std::future::pending().await,
        };

        let (started, deadline) = (Instant::now(), terms.policy.request_deadline);
        let request = async {
            if !is_change {
                return request.await;
            }
            let abandoned =
                || Err(Error::unavailable(format!("the leases ran out during {}", action.name)).uncertain());
            terms.authority.unless_lapsed(request).await.unwrap_or_else(abandoned)
        };
        let outcome = tokio::time::timeout(deadline, request).await.unwrap_or_else(|_| {
            let error = Error::unavailable(format!("{} had no answer within {deadline:?}", action.name));
            Err(if is_change { error.uncertain() } else { error })
        });
        let error = outcome.as_ref().err();
        if error.is_some_and(|error| error.may_have_happened) {
            terms.authority.note_unanswered();
        }
        if let Some(error) = error.filter(|error| error.class == ErrorClass::Throttled) {
            own.filter(|_| error.scope == Scope::Resource).unwrap_or(bucket).throttled(error.retry_after);
        }
        terms.metrics.cloud_call(terms.driver, action, error.map(|error| error.class), started.elapsed());
        tracing::debug!(
            driver = terms.driver,
            action = action.name,
            error = error.map(|e| &e.cause),
            "cloud call"
        );
        outcome
    }

    fn is_spent(&self, own: ResourceBudget<'_>) -> bool {
        self.pacer.is_spent(own)
    }
}
