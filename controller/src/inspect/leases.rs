//! Who acts for a driver, as far as its leases tell.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    client::Body,
};
use serde::Serialize;
use serde_json::json;

use super::InspectError;
use crate::{
    kube_api::{ApiError, timely},
    lease::{StandDown, duration_of, holder_of, is_replica},
    names::DriverNames,
    records::STAND_DOWN,
};

const OWN: &str = "hawser";
const SIDECARS: [&str; 4] = ["provisioner", "attacher", "resizer", "snapshotter"];
/// For the holder's clock, which is not the API server's.
const SKEW: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Leadership {
    pub acting: Actor,
    pub leases: Vec<LeaseState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Actor {
    Hawser,
    Vendor,
    /// Each has leases in a namespace that the other does not look at.
    Both,
    Nobody,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseState {
    /// `hawser`, or the sidecar's.
    pub role: &'static str,
    pub namespace: String,
    pub name: String,
    /// `None` once it is released or has expired.
    pub holder: Option<String>,
    pub renewed: Option<Timestamp>,
    pub stand_down: Option<StandDown>,
}

/// Where to read one driver's.
#[derive(Clone)]
pub struct Leases {
    pub(super) client: Client,
    pub(super) driver: String,
    pub(super) namespaces: Vec<String>,
}

impl Leases {
    pub async fn read(&self) -> Result<Leadership, InspectError> {
        let Self { client, driver, namespaces } = self;
        let DriverNames { own_lease, sidecar_leases, .. } = DriverNames::of(driver);
        let now = server_time(client).await?;
        let named = async |(role, name): (&'static str, String)| {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            let listed = timely(Api::<Lease>::all(client.clone()).list(&params)).await?;
            Ok::<_, ApiError>(Vec::from_iter(listed.iter().map(|lease| LeaseState::of(lease, role, now))))
        };
        let roles = [(OWN, own_lease)].into_iter().chain(SIDECARS.into_iter().zip(sidecar_leases));
        let mut leases = try_join_all(roles.map(named)).await?.concat();
        leases.retain(|lease| namespaces.is_empty() || namespaces.contains(&lease.namespace));
        let holders = || leases.iter().filter(|it| it.role != OWN).filter_map(|it| it.holder.as_deref());
        let acting = match (holders().any(is_replica), holders().any(|holder| !is_replica(holder))) {
            (true, true) => Actor::Both,
            (true, false) => Actor::Hawser,
            (false, true) => Actor::Vendor,
            (false, false) => Actor::Nobody,
        };
        Ok(Leadership { acting, leases })
    }
}

impl Leadership {
    /// Where a Hawser is running. More than one is a second release, or somebody's imitation.
    pub fn namespaces_of_hawser(&self) -> Vec<&str> {
        self.own().filter(|lease| lease.holder.is_some()).map(|lease| lease.namespace.as_str()).collect()
    }

    /// Where something other than Hawser holds a sidecar's lease.
    pub fn namespaces_of_vendor(&self) -> BTreeSet<&str> {
        let is_vendors = |lease: &&LeaseState| {
            lease.role != OWN && lease.holder.as_deref().is_some_and(|holder| !is_replica(holder))
        };
        self.leases.iter().filter(is_vendors).map(|lease| lease.namespace.as_str()).collect()
    }

    /// Hawser's own lease. A running Hawser holds it, whether it acts or stands by.
    pub fn of_hawser(&self) -> Option<&LeaseState> {
        self.own().max_by_key(|lease| (lease.holder.is_some(), lease.renewed))
    }

    pub fn is_hawser_running(&self) -> bool {
        self.of_hawser().is_some_and(|lease| lease.holder.is_some())
    }

    pub fn is_all_hawsers(&self) -> bool {
        let is_held = |role| self.leases.iter().any(|lease| lease.role == role && lease.holder.is_some());
        self.acting == Actor::Hawser && self.is_hawser_running() && SIDECARS.into_iter().all(is_held)
    }

    pub fn stand_down(&self) -> Option<StandDown> {
        self.of_hawser()?.stand_down
    }

    /// Gives Hawser the order, or takes it back.
    pub async fn order(&self, client: &Client, order: Option<StandDown>) -> Result<(), InspectError> {
        let annotations = json!({STAND_DOWN: order.map(StandDown::encode)});
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        for lease in self.own().filter(|lease| lease.stand_down != order) {
            let api = Api::<Lease>::namespaced(client.clone(), &lease.namespace);
            timely(api.patch(&lease.name, &PatchParams::default(), &patch)).await?;
        }
        Ok(())
    }

    fn own(&self) -> impl Iterator<Item = &LeaseState> {
        self.leases.iter().filter(|lease| lease.role == OWN)
    }
}

impl LeaseState {
    fn of(lease: &Lease, role: &'static str, now: Timestamp) -> Self {
        let renewed = lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
        let is_live = renewed.is_none_or(|at| {
            let age = now.duration_since(at) - SKEW;
            age.is_negative() || age.unsigned_abs() < duration_of(lease)
        });
        Self {
            role,
            namespace: lease.namespace().unwrap_or_default(),
            name: lease.name_any(),
            holder: holder_of(lease).filter(|_| is_live).map(Into::into),
            renewed,
            stand_down: StandDown::on(lease),
        }
    }
}

/// A laptop's clock may be far off.
pub(super) async fn server_time(client: &Client) -> Result<Timestamp, ApiError> {
    let mut request = http::Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/version");
    let reply = timely(client.send(request)).await?;
    let date = reply.headers().get(http::header::DATE);
    let time = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
    Ok(time.unwrap_or_else(Timestamp::now))
}
