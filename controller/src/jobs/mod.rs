//! The work. Each job decides from the cache in plain code, then acts through the dispatcher and the API.

pub(crate) mod attachment;
mod failover;
mod limits;
mod outlook;
pub(crate) mod provision;
pub(crate) mod reclaim;
pub(crate) mod resize;
mod retired;
mod router;
mod sizes;
pub(crate) mod snapshot;
mod sources;
pub(crate) mod tags;
pub(crate) mod verify;

use std::{future::Future, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use hawser_provider::{Provider, Secrets};

pub(crate) use self::{outlook::Outlook, router::start};
use crate::{
    Environment, Settings,
    cache::View,
    dispatch::{Cloud, Dispatcher},
    kube_api::KubeApi,
    names::DriverNames,
    objects::SecretRef,
    problem::Problem,
    queue,
    report::{Activity, Report},
    tasks::Tasks,
};

/// What one driver's jobs share during one term of leadership.
pub(crate) struct Context {
    pub(crate) env: Environment,
    pub(crate) settings: Settings,
    pub(crate) cluster_id: String,
    /// The provider's position in the cache.
    pub(crate) position: usize,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) names: DriverNames,
    pub(crate) kube: KubeApi,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) report: Report,
    pub(crate) tasks: Tasks,
}

impl Context {
    fn look<T>(&self, at: impl FnOnce(View<'_>) -> T) -> T {
        at(self.kube.cache.read().view(self.position))
    }

    /// An unreadable secret is an error: going on without it could select another account.
    async fn cloud(&self, secret: Option<&SecretRef>) -> Result<Arc<Cloud>, Problem> {
        let secrets = match secret.filter(|_| self.provider.driver().takes_secrets) {
            Some(secret) => self.kube.secrets(secret).await?,
            None => Secrets::default(),
        };
        Ok(self.dispatcher.cloud(self.provider.account(&secrets)?))
    }

    /// Runs one round of a periodic job, so that its failure is reported and the next round still comes.
    async fn run_round(&self, activity: Activity, round: impl Future<Output = Result<(), Problem>>) {
        let outcome = AssertUnwindSafe(round).catch_unwind().await;
        if let Err(problem) = outcome.unwrap_or_else(|panic| Err(queue::bug(&*panic))) {
            self.report.round_failed(activity, &problem);
        }
    }
}
