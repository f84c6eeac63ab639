//! Which faults a run has, and how often. Each run leaves about half the kinds out, so that those which remain
//! are not drowned by the others.

use std::time::Duration;

use crate::dice::Dice;

/// What befalls one request, to the cloud or to the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mishap {
    Throttled,
    Denied,
    /// It fails on the way there.
    Dropped,
    /// It takes effect, and the connection breaks.
    ReplyLost,
    /// It takes effect, and nothing more is heard.
    Unanswered,
    /// The connection breaks, and it takes effect afterwards.
    LandsLate,
    CrashBefore,
    CrashAfter,
    /// The process dies with it on its way.
    CrashAndLandLate,
    /// The process stops for up to three lease durations, just as the request has taken effect.
    FreezeAfter,
}

impl Mishap {
    pub(crate) const ALL: [Self; 10] = [
        Self::Throttled,
        Self::Denied,
        Self::Dropped,
        Self::ReplyLost,
        Self::Unanswered,
        Self::LandsLate,
        Self::CrashBefore,
        Self::CrashAfter,
        Self::CrashAndLandLate,
        Self::FreezeAfter,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Throttled => "requests throttled",
            Self::Denied => "requests denied",
            Self::Dropped => "requests dropped",
            Self::ReplyLost => "replies lost",
            Self::Unanswered => "requests left unanswered",
            Self::LandsLate => "requests that landed late",
            Self::CrashBefore => "crashes before a write",
            Self::CrashAfter => "crashes after a write",
            Self::CrashAndLandLate => "crashes with a write on its way",
            Self::FreezeAfter => "freezes after a request",
        }
    }

    /// Reads far outnumber writes, and a process that keeps stopping does no work.
    fn weight(self, traffic: Traffic) -> f64 {
        let stops =
            matches!(self, Self::CrashBefore | Self::CrashAfter | Self::CrashAndLandLate | Self::FreezeAfter);
        match (traffic, self) {
            (Traffic::CloudRead(_), _) => self.weight(Traffic::Read),
            (Traffic::CachedLeases, _) => self.weight(Traffic::Lease),
            (Traffic::CloudChange, _) => 1.0,
            (Traffic::ApiWrite, _) => 0.3,
            (Traffic::Read, Self::FreezeAfter) => 0.03,
            (Traffic::Lease, _) if stops => 0.01,
            (Traffic::Lease, _) => 0.1,
            (Traffic::Read, Self::Throttled | Self::Denied | Self::Dropped) => 0.5,
            (Traffic::Listing, Self::Throttled | Self::Dropped) => 0.1,
            (Traffic::Read, Self::Unanswered) => 0.05,
            (Traffic::Read | Traffic::Listing, _) => 0.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    CloudChange,
    CloudRead(Query),
    ApiWrite,
    Read,
    Lease,
    /// A list of leases from the API server's cache.
    CachedLeases,
    /// Lists and watches. They have no deadline short of the connection's, so they can fail but not hang.
    Listing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Query {
    Search,
    Disks,
    Machines,
    Operations,
}

/// The default is calm.
#[derive(Clone, Debug, Default)]
pub(crate) struct Weather {
    pub(crate) is_stormy: bool,
    mishaps: Vec<(Mishap, f64)>,
    /// A read that mostly fails in one way, as when a cloud throttles one action or a policy leaves it out.
    ailing: Option<(Query, Mishap)>,
    /// The most that a read of the cloud trails the truth.
    pub(crate) staleness: Duration,
    /// The most that a request takes effect after its sender has given up on it.
    pub(crate) lateness: Duration,
    /// The chance that the cloud accepts a change and then fails it.
    pub(crate) late_failures: f64,
    pub(crate) stock_outs: f64,
}

impl Weather {
    /// Staleness and lateness together stay within `read_lag`, as providers promise.
    pub(crate) fn storm(dice: &mut Dice, read_lag: Duration) -> Self {
        let mut rate = || dice.one_of([0.0, 0.0, 0.0, 0.02, 0.05, 0.15]);
        let mishaps =
            Mishap::ALL.map(|mishap| (mishap, rate())).into_iter().filter(|(_, rate)| *rate > 0.0).collect();
        let (late_failures, stock_outs) = (2.0 * rate(), 2.0 * rate());
        let bound = read_lag - Duration::from_secs(1);
        let staleness = bound * dice.one_of([0, 0, 1, 2, 3]) / 4;
        // Searches are rare, and the controller asks twice before it believes one.
        let query = if dice.chance(0.6) {
            Query::Search
        } else {
            dice.one_of([Query::Disks, Query::Machines, Query::Operations])
        };
        let ailing = dice
            .chance(0.3)
            .then(|| (query, dice.one_of([Mishap::Throttled, Mishap::Denied, Mishap::Dropped])));
        Self {
            is_stormy: true,
            mishaps,
            ailing,
            staleness,
            lateness: bound - staleness,
            late_failures,
            stock_outs,
        }
    }

    pub(crate) fn strike(&self, dice: &mut Dice, traffic: Traffic) -> Option<Mishap> {
        if let Some((query, mishap)) = self.ailing
            && traffic == Traffic::CloudRead(query)
            && dice.chance(0.75)
        {
            return Some(mishap);
        }
        self.mishaps
            .iter()
            .find(|(mishap, rate)| dice.chance(rate * mishap.weight(traffic)))
            .map(|(mishap, _)| *mishap)
    }
}
