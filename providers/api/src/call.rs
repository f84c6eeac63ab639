//! The one way from a provider to the network.

use std::{future::Future, pin::Pin};

use async_trait::async_trait;

use crate::{Error, MachineId, Segment};

/// A token bucket, as the cloud documents it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// Actions that name the same bucket share its tokens.
    pub bucket: &'static str,
    pub burst: u32,
    pub per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Change,
}

/// One kind of request to a cloud.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action {
    /// The cloud's own name for it. It appears in metrics and messages.
    pub name: &'static str,
    pub effect: Effect,
    pub budget: Budget,
}

/// A bucket that the cloud keeps for each resource, such as each machine, on top of the account's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceBudget<'a> {
    pub resource: &'a str,
    pub budget: Budget,
}

/// A request that has not started yet.
pub type Request<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// Decides when, and whether, a request leaves, and how long it may take.
#[async_trait]
pub trait Pacer: Send + Sync {
    async fn run(
        &self,
        action: &Action,
        resource: Option<ResourceBudget<'_>>,
        request: Request<'_>,
    ) -> Result<(), Error>;

    /// Whether a request would have to wait for `resource`'s own bucket.
    fn is_spent(&self, _resource: ResourceBudget<'_>) -> bool {
        false
    }
}

/// A machine of the cluster on which the driver's node plugin has registered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub machine: MachineId,
    /// Empty if the plugin registered no topology.
    pub place: Segment,
}

/// Permission to talk to the cloud. Every request, each page of a read included, goes through
/// [`Call::send`], which is where budgets, deadlines, metrics and the check of leadership apply.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pacer: Option<&'a dyn Pacer>,
    resource: Option<ResourceBudget<'a>>,
    listener: Option<&'a (dyn Fn(&str) + Sync)>,
    members: Option<&'a (dyn Fn() -> Vec<Member> + Sync)>,
}

impl<'a> Call<'a> {
    /// Sends each request at once. For tests of a provider.
    pub const UNPACED: Call<'static> = Call { pacer: None, resource: None, listener: None, members: None };

    pub fn paced_by(pacer: &'a dyn Pacer) -> Self {
        Self { pacer: Some(pacer), ..Call::UNPACED }
    }

    /// A call whose requests also draw on `resource`'s own bucket.
    #[must_use]
    pub fn on(self, resource: &'a str, budget: Budget) -> Self {
        Self { resource: Some(ResourceBudget { resource, budget }), ..self }
    }

    #[must_use]
    pub fn heard_by(self, listener: &'a (dyn Fn(&str) + Sync)) -> Self {
        Self { listener: Some(listener), ..self }
    }

    #[must_use]
    pub fn among(self, members: &'a (dyn Fn() -> Vec<Member> + Sync)) -> Self {
        Self { members: Some(members), ..self }
    }

    /// In a create: the cluster's machines, for a cloud where only they tell which storage is within reach.
    pub fn members(self) -> Vec<Member> {
        self.members.map(|members| members()).unwrap_or_default()
    }

    /// Says what was tolerated or adjusted, where it takes a read to know. In a modification it becomes an event.
    pub fn warn(self, warning: &str) {
        if let Some(listener) = self.listener {
            listener(warning);
        }
    }

    /// Whether the bucket named in [`Call::on`] is empty. A read of many resources asks, so that the others need
    /// not wait for one.
    pub fn is_spent(self) -> bool {
        self.pacer.zip(self.resource).is_some_and(|(pacer, resource)| pacer.is_spent(resource))
    }

    /// Runs `request`, which must make exactly one attempt and nothing before it is first polled.
    pub async fn send<T: Send>(
        self,
        action: &Action,
        request: impl Future<Output = Result<T, Error>> + Send,
    ) -> Result<T, Error> {
        let Some(pacer) = self.pacer else { return request.await };
        let mut reply = None;
        let keep_reply = async {
            reply = Some(request.await?);
            Ok(())
        };
        pacer.run(action, self.resource, Box::pin(keep_reply)).await?;
        reply.ok_or_else(|| Error::unavailable(format!("{} was not sent", action.name)))
    }
}
