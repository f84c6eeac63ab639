//! A holding period between a volume's release and its disk's end.
//!
//! A held volume has the policy Retain and its old `claimRef`, so that no controller deletes it and no claim gets it.
//! Its expiry only gives it its policy back.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cache::View,
    names::{HELD, HOLD_FOR, RESTORED_AS},
    objects::{Object, PersistentVolume},
    problem::Problem,
    records::{self, Trashed},
};

/// With the old volume's UID, the name of a restore's copy.
pub(crate) const COPY_PREFIX: &str = "restored-";
const LONGEST: Duration = Duration::from_secs(3650 * 24 * 3600);

/// What holding depends on besides the cluster.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holding {
    /// Where neither the class nor the volume gives a period.
    pub(crate) period: Duration,
    pub(crate) now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub(super) enum Move {
    /// Copy the class's period, since a class is often deleted with its claims.
    Remember(Option<String>),
    Hold(Trashed),
    /// The claim of a restore has gone before the volume got its policy back.
    HoldAgain(Trashed),
    Expire(Trashed),
    /// A restore has made a copy of it, and stopped there.
    GiveWay,
    /// It has a claim again.
    Revive(Trashed),
}

/// Such as `7d` or `36h`. `0` is none.
pub fn holding_period(text: &str) -> Result<Duration, String> {
    // Whoever means months would lose the disk within minutes.
    if text.split(|it: char| !it.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could be minutes or months, so write m or a number of days".into());
    }
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(period) if period <= LONGEST => Ok(period),
        Ok(_) => Err("it must be at most 3650d".into()),
        Err(_) => Err("expected a duration with its unit, such as 7d or 36h".into()),
    }
}

/// A damaged record is an error, since it may be all that keeps the disk.
pub(crate) fn record_of(pv: &PersistentVolume) -> Result<Option<Trashed>, Problem> {
    match records::decode(&pv.metadata, records::TRASH)? {
        None if pv.metadata.annotation(records::TRASH).is_some() => {
            Err(Problem::Malformed(format!("annotation {} is damaged", records::TRASH)))
        }
        record => Ok(record),
    }
}

/// The copy that has taken the place of `pv`, perhaps by way of another.
pub(crate) fn heir_of<'a>(view: View<'a>, pv: &PersistentVolume) -> Option<&'a PersistentVolume> {
    let (disk, _) = view.disk_of(pv).ok()?;
    let mut copies =
        view.volumes_naming(&disk).filter(|it| it.name() != pv.name() && it.name().starts_with(COPY_PREFIX));
    copies.find(|copy| copy.metadata.annotation(RESTORED_AS).is_none()).map(|copy| &**copy)
}

/// For a volume that is ours. `None` leaves it to its policy.
pub(super) fn next_move(
    view: View<'_>,
    pv: &PersistentVolume,
    holding: Holding,
) -> Result<Option<Move>, Problem> {
    let claim = pv.spec.claim_ref.as_ref().map_or("", |claim| &claim.uid);
    let (phase, deletes) = (pv.status.phase.as_str(), pv.spec.persistent_volume_reclaim_policy == "Delete");
    let of_class =
        view.classes.named(&pv.spec.storage_class_name).and_then(|class| class.metadata.annotation(HOLD_FOR));
    let own = pv.metadata.annotation(HOLD_FOR);
    Ok(match (record_of(pv)?, phase) {
        (Some(record), "Bound") if record.claim != claim => Some(Move::Revive(record)),
        (Some(_), "Released") if pv.metadata.annotation(RESTORED_AS).is_some() => {
            heir_of(view, pv).map(|_| Move::GiveWay)
        }
        (Some(record), "Released") if record.claim == claim => {
            (!deletes && !record.expired && record.expires <= holding.now).then_some(Move::Expire(record))
        }
        (Some(record), "Released") if !deletes && !claim.is_empty() && view.claim_of(pv).is_none() => {
            let period = record.expires.duration_since(record.since);
            let expires = holding.now.checked_add(period).unwrap_or(Timestamp::MAX);
            Some(Move::HoldAgain(Trashed {
                claim: claim.into(),
                since: holding.now,
                expires,
                expired: false,
                ..record
            }))
        }
        (_, "Released") if deletes && !claim.is_empty() => {
            let unreadable = |cause| {
                Problem::Malformed(format!("the {HOLD_FOR} of the volume or its class is not valid: {cause}"))
            };
            let period = of_class.or(own).map_or(Ok(holding.period), holding_period).map_err(unreadable)?;
            let expires = holding.now.checked_add(period).unwrap_or(Timestamp::MAX);
            let record = Trashed {
                claim: claim.into(),
                policy: "Delete".into(),
                since: holding.now,
                expires,
                expired: false,
            };
            (!period.is_zero()).then_some(Move::Hold(record))
        }
        (_, "Bound") if deletes => {
            // A copy of 0 would outlive the class, and overrule the controller's period.
            let copy =
                of_class.and_then(|text| Some((!holding_period(text).ok()?.is_zero()).then_some(text)));
            copy.filter(|copy| own != *copy).map(|copy| Move::Remember(copy.map(Into::into)))
        }
        _ => None,
    })
}

impl Move {
    pub(super) fn patch(&self) -> Value {
        let policy = |policy: &str| json!({"persistentVolumeReclaimPolicy": policy});
        match self {
            Self::Remember(period) => json!({"metadata": {"annotations": {HOLD_FOR: period}}}),
            Self::Hold(record) | Self::HoldAgain(record) => {
                let metadata = json!({"labels": {HELD: "true"}, "annotations": {records::TRASH: records::encode(record)}});
                json!({"metadata": metadata, "spec": policy("Retain")})
            }
            Self::Expire(record) => {
                let expired = records::encode(&Trashed { expired: true, ..record.clone() });
                json!({"metadata": {"annotations": {records::TRASH: expired}}, "spec": policy(&record.policy)})
            }
            Self::GiveWay => json!({"metadata": {"annotations": {records::TRASH: null}}}),
            Self::Revive(record) => revival(record),
        }
    }

    pub(super) fn news(&self, pv: &PersistentVolume) -> Option<(crate::Reason, String)> {
        use crate::Reason::{VolumeExpired, VolumeHeld, VolumeRestored};
        Some(match self {
            Self::Remember(_) | Self::GiveWay => return None,
            Self::Hold(Trashed { expires, .. }) | Self::HoldAgain(Trashed { expires, .. }) => (
                VolumeHeld,
                format!(
                    "Its disk is kept until {expires:.0}. To have it back, run: hawser trash restore pv/{}",
                    pv.name()
                ),
            ),
            Self::Expire(_) => {
                (VolumeExpired, "Its holding period is over, so its disk will be deleted".into())
            }
            Self::Revive(record) => {
                (VolumeRestored, format!("It has a claim again, and the policy {}", record.policy))
            }
        })
    }
}

/// Only for a volume that is bound: one that still shows as released would be deleted.
pub(crate) fn revival(record: &Trashed) -> Value {
    let metadata = json!({"labels": {HELD: null}, "annotations": {records::TRASH: null}});
    json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": record.policy}})
}
