//! Whether a lease may be taken.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::Instant;

use crate::objects::Key;

/// What the sidecars use when a lease does not say.
const USUAL_DURATION: Duration = Duration::from_secs(15);

/// Times in a lease come from another machine's clock, so they are ignored. A lease has expired once we have
/// watched it stand still for its own duration.
#[derive(Default)]
pub(super) struct Vacancy {
    unchanged_since: BTreeMap<Key, (Option<String>, Instant)>,
}

impl Vacancy {
    pub(super) fn live_holder<'a>(&mut self, lease: &'a Lease, now: Instant) -> Option<&'a str> {
        let version = &lease.metadata.resource_version;
        let seen = self.unchanged_since.entry(key_of(lease)).or_insert_with(|| (version.clone(), now));
        if seen.0 != *version {
            *seen = (version.clone(), now);
        }
        holder_of(lease).filter(|_| now < seen.1 + duration_of(lease))
    }
}

pub(crate) fn duration_of(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
    seconds.map_or(USUAL_DURATION, Duration::from_secs)
}

pub(crate) fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub(super) fn key_of(lease: &Lease) -> Key {
    let meta = &lease.metadata;
    Key::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, version: &str) -> Lease {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 120, "renewTime": "2001-01-01T00:00:00.000000Z"});
        serde_json::from_value(json!({"metadata": {"name": "l", "resourceVersion": version}, "spec": spec}))
            .unwrap()
    }

    #[test]
    fn a_lease_expires_after_standing_still_for_its_own_duration() {
        let (mut vacancy, start) = (Vacancy::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(vacancy.live_holder(&lease("vendor", "1"), at(0)), Some("vendor"));
        assert_eq!(vacancy.live_holder(&lease("vendor", "2"), at(100)), Some("vendor"));
        assert_eq!(vacancy.live_holder(&lease("vendor", "2"), at(219)), Some("vendor"));
        assert_eq!(vacancy.live_holder(&lease("vendor", "2"), at(220)), None);
    }

    #[test]
    fn a_released_lease_is_free_at_once() {
        assert_eq!(Vacancy::default().live_holder(&lease("", "1"), Instant::now()), None);
    }
}
