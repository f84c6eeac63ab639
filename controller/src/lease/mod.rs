//! Leader election. Hawser's own lease keeps out other replicas, and the sidecars' leases keep out the vendor's
//! controller. A replica acts only while it holds them all.

mod authority;
mod stand_down;
mod vacancy;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api,
    api::{ListParams, ObjectMeta, PostParams},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::stand_down::StandDown;
use self::vacancy::{Vacancy, key_of};
pub(crate) use self::{
    authority::{Authority, Predecessor},
    vacancy::{duration_of, holder_of},
};
use crate::{
    Environment, Settings,
    kube_api::{ApiError, timely},
    names::DriverNames,
    objects::Key,
    report::{Reason, Report},
};

/// How often a standby looks, and a leader retries a failed renewal.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Setback {
    #[error("lease {lease} is held by {holder}")]
    Held { lease: Key, holder: String },
    #[error("the leases cannot be read or written: {0}")]
    Api(#[from] ApiError),
    #[error("the leases were not renewed in time")]
    Lapsed,
    #[error("it has been told to stand down")]
    StoodDown,
}

#[derive(Clone, Copy, PartialEq)]
enum Freshness {
    /// From the API server's cache. Cheap, though the cluster has a lease for every node.
    Any,
    Latest,
}

pub(crate) struct Elector {
    env: Environment,
    identity: String,
    namespace: String,
    sidecar_namespaces: Vec<String>,
    duration: Duration,
    names: DriverNames,
    vacancy: Vacancy,
    /// As we last wrote them.
    held: BTreeMap<Key, Lease>,
    /// The replica that we took Hawser's lease from. Without that one, its other leases mean nothing.
    deposed: Option<String>,
    /// Until when some leader, ourselves included, may have sent a change that got no answer.
    unanswered_at: Option<Instant>,
    predecessor: Predecessor,
    /// As of the last round.
    is_finishing: bool,
    awaits_upgrade: bool,
}

impl Elector {
    pub(crate) fn new(env: Environment, settings: &Settings, identity: String, driver: &str) -> Self {
        Self {
            env,
            identity,
            namespace: settings.lease_namespace.clone(),
            duration: settings.lease_duration,
            names: DriverNames::of(driver),
            vacancy: Vacancy::default(),
            held: BTreeMap::new(),
            deposed: None,
            unanswered_at: None,
            predecessor: Predecessor::None,
            is_finishing: false,
            awaits_upgrade: settings.await_upgrade,
            sidecar_namespaces: settings.sidecar_namespaces.clone(),
        }
    }

    pub(crate) async fn acquire(&mut self, report: &Report) -> Authority {
        let (mut last, mut since, mut advised) = (None, Instant::now(), false);
        loop {
            let expiry = self.expiry_from_now();
            let setback = match timeout_at(expiry, self.round(Freshness::Latest)).await {
                Ok(Ok(())) => {
                    let predecessor = std::mem::replace(&mut self.predecessor, Predecessor::Unknown);
                    // A sidecar that releases its lease does not wait for its driver's requests.
                    if predecessor == Predecessor::Vendor {
                        self.unanswered_at = Some(Instant::now());
                    }
                    let authority = Authority::new(expiry, self.unanswered_at).succeeding(predecessor);
                    authority.set_finishing(self.is_finishing);
                    return authority;
                }
                Ok(Err(setback)) => setback,
                Err(_) => Setback::Lapsed,
            };
            if self.points_to_a_vendor(&setback) {
                self.predecessor = Predecessor::Vendor;
            }
            if last.as_ref() != Some(&setback) {
                tracing::info!(lease = self.names.own_lease, "standing by: {setback}");
                (since, advised) = (Instant::now(), false);
            }
            if let Some(advice) = self.advice(&setback, since.elapsed()).filter(|_| !advised) {
                let message = format!("Hawser does nothing while {setback}. {advice}");
                report.note(&report.driver_subject(), Reason::LeaseHeld, &message);
                advised = true;
            }
            last = Some(setback);
            sleep(POLL).await;
        }
    }

    fn points_to_a_vendor(&self, setback: &Setback) -> bool {
        match setback {
            Setback::Held { holder, .. } => !is_replica(holder),
            other => *other == Setback::StoodDown,
        }
    }

    /// What an operator should do about a setback that has lasted so long, if anything.
    fn advice(&self, setback: &Setback, lasted: Duration) -> Option<&'static str> {
        match setback {
            Setback::Held { lease, .. } if lease.name == self.names.own_lease => None,
            // A replica that has died leaves these behind, and they run out by themselves.
            Setback::Held { holder, .. } if is_replica(holder) => (lasted > self.duration * 2)
                .then_some("That is another Hawser: stop it, or give both the same --lease-namespace"),
            Setback::Held { .. } => Some(
                "Stop the vendor's controller, as hawser upgrade apply does; if the lease \
                    is not one of its own, delete it and set --sidecar-namespaces",
            ),
            Setback::StoodDown => Some("Run hawser upgrade apply when it is to act"),
            Setback::Api(_) | Setback::Lapsed => None,
        }
    }

    /// Renews until it cannot, and says why.
    pub(crate) async fn keep(&mut self, authority: &Authority) -> Setback {
        let mut pause = self.duration / 5;
        loop {
            let renewal = async {
                sleep(pause).await;
                let expiry = self.expiry_from_now();
                // One request that hangs must leave time for another try.
                timeout(self.duration / 3, self.round(Freshness::Any))
                    .await
                    .map_err(|_| Setback::Lapsed)??;
                Ok(expiry)
            };
            match timeout_at(authority.expiry(), renewal).await {
                Ok(Ok(expiry)) => {
                    authority.extend(expiry);
                    authority.set_finishing(self.is_finishing);
                    pause = self.duration / 5;
                }
                Ok(Err(end @ (Setback::Held { .. } | Setback::StoodDown))) => return end,
                Ok(Err(setback)) => {
                    // An order is such a write, and the next round reads it.
                    if !matches!(&setback, Setback::Api(error) if error.is_conflict()) {
                        tracing::warn!(lease = self.names.own_lease, "{setback}");
                    }
                    pause = POLL.min(self.duration / 10);
                }
                Err(_) => return Setback::Lapsed,
            }
        }
    }

    pub(crate) async fn step_down(&mut self, authority: &Authority, grace: Duration) {
        authority.resign(grace).await;
        self.unanswered_at = self.unanswered_at.max(authority.unanswered_at());
    }

    /// Gives up what we hold, Hawser's own lease last, so that whoever takes that finds the others free.
    ///
    /// A released lease tells the next leader that no change is still on its way. While one may be, the leases
    /// are left to expire.
    pub(crate) async fn release(&mut self, read_lag: Duration) {
        // Forgotten either way: a stale copy would hide from the next term how long a new holder has been gone.
        let mut keys: Vec<_> = std::mem::take(&mut self.held).into_keys().collect();
        if self.unanswered_at.is_some_and(|at| at.elapsed() < read_lag) {
            tracing::warn!(
                lease = self.names.own_lease,
                "a change may still land, so the leases are not released"
            );
            return;
        }
        keys.sort_by_key(|key| key.name == self.names.own_lease);
        for key in keys {
            if let Err(error) = self.vacate(&key).await {
                tracing::warn!(lease = %key, %error, "cannot release the lease; it will expire");
            }
        }
    }

    /// A third of the lease is left over for clocks that run at different speeds and requests under way.
    fn expiry_from_now(&self) -> Instant {
        Instant::now() + self.duration * 2 / 3
    }

    /// Takes or renews every lease, but none of the sidecars' while any of those has a live holder.
    async fn round(&mut self, freshness: Freshness) -> Result<(), Setback> {
        let key = Key::new(&self.namespace, &self.names.own_lease);
        let own = match self.held.get(&key) {
            Some(lease) => lease.clone(),
            None => match timely(self.api(&key).get_opt(&key.name)).await? {
                Some(lease) => lease,
                None => self.first_lease(&key).await?,
            },
        };
        self.require_vacant(&own, None)?;
        if let Some(holder) = holder_of(&own).filter(|holder| *holder != self.identity) {
            self.deposed = Some(holder.into());
        }
        let order = StandDown::on(&own);
        // It is kept even after an order to stop, to show that Hawser is there.
        self.take(own).await?;
        self.is_finishing = order == Some(StandDown::Finishing);
        if order == Some(StandDown::Stopped) {
            return Err(Setback::StoodDown);
        }

        let mut sidecars = self.vacant_sidecar_leases(Freshness::Any).await?;
        if freshness == Freshness::Latest {
            sidecars = self.vacant_sidecar_leases(freshness).await?;
        }
        for lease in sidecars {
            self.take(lease).await?;
        }
        Ok(())
    }

    /// A standby would otherwise take over, unchecked, when the vendor's pod next restarts.
    async fn first_lease(&mut self, key: &Key) -> Result<Lease, Setback> {
        let mut lease = blank(key);
        if self.awaits_upgrade {
            match self.vacant_sidecar_leases(Freshness::Latest).await {
                Err(setback) if self.points_to_a_vendor(&setback) => StandDown::Stopped.put_on(&mut lease),
                Err(setback @ Setback::Api(_)) => return Err(setback),
                _ => {}
            }
        }
        Ok(lease)
    }

    /// In whichever namespaces they are. One that exists nowhere belongs in ours.
    async fn vacant_sidecar_leases(&mut self, freshness: Freshness) -> Result<Vec<Lease>, Setback> {
        let mut leases = Vec::new();
        for name in &self.names.sidecar_leases {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            let params = if freshness == Freshness::Any { params.match_any() } else { params };
            let listed = timely(Api::<Lease>::all(self.env.client.clone()).list(&params)).await?;
            let ours = self.held.values().filter(|lease| lease.metadata.name.as_ref() == Some(name)).cloned();
            let found: BTreeMap<_, _> = listed
                .into_iter()
                .filter(|lease| self.counts(&key_of(lease)))
                .chain(ours)
                .map(|lease| (key_of(&lease), lease))
                .collect();
            if found.is_empty() {
                leases.push(blank(&Key::new(&self.namespace, name)));
            }
            leases.extend(found.into_values());
        }
        // All are looked at before any verdict, so that their durations run together.
        let deposed = self.deposed.clone();
        let verdicts: Vec<_> =
            leases.iter().map(|lease| self.require_vacant(lease, deposed.as_deref())).collect();
        verdicts.into_iter().collect::<Result<(), _>>().map(|()| leases)
    }

    fn counts(&self, lease: &Key) -> bool {
        self.sidecar_namespaces.is_empty()
            || lease.namespace == self.namespace
            || self.sidecar_namespaces.iter().any(|namespace| lease.namespace == *namespace)
    }

    fn require_vacant(&mut self, lease: &Lease, deposed: Option<&str>) -> Result<(), Setback> {
        match self.vacancy.live_holder(lease, Instant::now()) {
            Some(holder) if holder != self.identity && Some(holder) != deposed => {
                Err(Setback::Held { lease: key_of(lease), holder: holder.into() })
            }
            _ => Ok(()),
        }
    }

    async fn take(&mut self, mut lease: Lease) -> Result<(), ApiError> {
        let (key, now) = (key_of(&lease), MicroTime(self.env.clock.now()));
        if lease.metadata.resource_version.is_some() && !self.held.contains_key(&key) {
            self.predecessor = self.predecessor.max(Predecessor::Unknown);
        }
        if holder_of(&lease).is_some_and(|holder| holder != self.identity) {
            self.unanswered_at = Some(Instant::now());
        }
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);

        let (api, params) = (self.api(&key), PostParams::default());
        let written = match lease.metadata.resource_version {
            Some(_) => timely(api.replace(&key.name, &params, &lease)).await,
            None => timely(api.create(&params, &lease)).await,
        };
        match written {
            Ok(lease) => _ = self.held.insert(key, lease),
            Err(error) => {
                if error.is_conflict() || error.is_not_found() {
                    self.held.remove(&key);
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Reads first, because a renewal may have been cut off after it landed.
    async fn vacate(&self, key: &Key) -> Result<(), ApiError> {
        let api = self.api(key);
        let current = timely(api.get_opt(&key.name)).await?;
        if let Some(mut lease) = current.filter(|lease| holder_of(lease) == Some(&self.identity)) {
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            timely(api.replace(&key.name, &PostParams::default(), &lease)).await?;
        }
        Ok(())
    }

    fn api(&self, key: &Key) -> Api<Lease> {
        Api::namespaced(self.env.client.clone(), &key.namespace)
    }
}

/// Whether an identity has the form that Hawser gives its own. Anyone can write that, so it never gives the right to act.
pub(crate) fn is_replica(holder: &str) -> bool {
    let is_random = |suffix: &str| suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    holder.rsplit_once('_').is_some_and(|(_, suffix)| is_random(suffix))
}

fn blank(key: &Key) -> Lease {
    let (name, namespace) = (Some(key.name.to_string()), Some(key.namespace.to_string()));
    Lease { metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() }, spec: None }
}
