//! What must hold during a holding period. It is counted from the release, whatever Hawser has recorded.

use hawser_mock_apiserver::{Change as Write, Kind};
use hawser_provider::DiskId;
use tokio::time::Instant;

use super::{Checker, Rule, Verdict, Violation, require};
use crate::cluster::{Cluster, Volume};

impl Checker {
    pub(super) fn held_volume(&mut self, write: &Write, cluster: &Cluster) -> Verdict {
        let (Kind::Volume, Some(period)) = (write.kind, self.options.holding_period) else { return Ok(()) };
        let (Some(old), Some(after)) = (cluster.volumes.get(&*write.key), &write.after) else {
            return Ok(());
        };
        let new = Volume::of(after);
        if old.bound && new.released {
            self.held_until.insert(new.disk.clone(), Instant::now() + period);
        }
        if old.released && new.claim != old.claim {
            let (name, uid) = &new.claim;
            let is_asked = self.restores.contains(&(new.disk.clone(), name.clone())) && !uid.is_empty();
            let claim = cluster.claims.get(name).filter(|claim| claim.uid == *uid);
            let is_so = is_asked && claim.is_none_or(|claim| claim.asks_for == *write.key);
            require!(is_so, WrongClaim, "held disk {} is given to claim {name}", new.disk);
        }
        Ok(())
    }

    pub(super) fn has_expired(&self, disk: &DiskId, cluster: &Cluster) -> Verdict {
        let is_over = self.held_until.get(disk).is_none_or(|until| *until <= Instant::now());
        let is_held = cluster.volumes_of(disk).any(|(_, volume)| volume.held);
        require!(is_over && !is_held, WrongDelete, "a held disk, {disk}, is deleted early");
        Ok(())
    }
}

pub(super) fn agreement(cluster: &Cluster) -> Verdict {
    for (name, claim) in &cluster.claims {
        let is_its = cluster.volumes.get(&claim.volume).is_none_or(|volume| volume.claim.1 == claim.uid);
        require!(is_its, WrongClaim, "claim {name} is bound to another's volume, {}", claim.volume);
    }
    Ok(())
}
