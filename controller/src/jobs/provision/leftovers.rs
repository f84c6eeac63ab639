//! Finds, and removes, the disks that an attempt has left.

use std::sync::Arc;

use hawser_provider::{Disk, DiskState, Error};
use tokio::time::Instant;

use super::{Memory, Provision};
use crate::{
    dispatch::Cloud,
    jobs::reclaim::require_unattached,
    objects::{Claim, Key, Object, PersistentVolume},
    problem::Problem,
    records::Intent,
};

/// The disks that an attempt has left.
pub(super) struct Search {
    pub(super) disks: Vec<Disk>,
    /// No other disk can still turn up.
    pub(super) complete: bool,
    /// How the recorded operation ended, if it failed.
    pub(super) failure: Option<Error>,
}

impl Provision {
    /// Goes by the name that the claim's UID gives, never by anything that a tenant can write.
    pub(super) async fn search(
        &self,
        cloud: &Cloud,
        claim: &Claim,
        intent: &Intent,
        memory: &Memory,
    ) -> Result<Search, Problem> {
        let Some(last_sent) = memory.last_sent else {
            return Ok(Search { disks: Vec::new(), complete: true, failure: None });
        };
        let dispatcher = &self.cx.dispatcher;
        let failure = match &intent.operation {
            Some(operation) => {
                cloud.outcome_of(operation, &dispatcher.patience("creating the disk")).await?.err()
            }
            None => None,
        };
        let refused = failure.as_ref().is_some_and(|error| !error.may_have_happened);
        let settled = dispatcher.has_settled(last_sent);
        let disks = cloud.find(&claim.disk_name(), intent.placement()).await?;
        // A create that fails can leave a failed disk, which an early read would miss.
        let complete = settled || (refused && memory.only_the_operation && !disks.is_empty());
        // An operation that ended in doubt has done all that it will, and this search tells what that was.
        let failure =
            failure.map(|error| Error { may_have_happened: error.may_have_happened && !complete, ..error });
        // A delete can still fail, and then the disk is back.
        if disks.iter().any(|disk| disk.state == DiskState::Deleting) {
            return Err(Problem::InProgress("deleting the disk"));
        }
        Ok(Search { disks, complete, failure })
    }

    /// For an attempt that is being given up, whose placement may have been edited to point away from its disk.
    pub(super) async fn search_everywhere(
        &self,
        cloud: &Cloud,
        claim: &Claim,
        intent: &Intent,
        memory: &Memory,
    ) -> Result<Search, Problem> {
        let search = self.search(cloud, claim, intent, memory).await?;
        if search.complete { self.widen(search, cloud, claim, intent, memory).await } else { Ok(search) }
    }

    /// Looks in every other place, if `search` found nothing.
    pub(super) async fn widen(
        &self,
        search: Search,
        cloud: &Cloud,
        claim: &Claim,
        intent: &Intent,
        memory: &Memory,
    ) -> Result<Search, Problem> {
        if !search.disks.is_empty() || intent.placement().is_empty() {
            return Ok(search);
        }
        Ok(Search { disks: self.search(cloud, claim, &intent.withdrawn(), memory).await?.disks, ..search })
    }

    /// Deletes a disk that was made for the claim and never given to it.
    pub(super) async fn discard(
        &self,
        cloud: &Arc<Cloud>,
        claim: &Claim,
        disk: &Disk,
    ) -> Result<(), Problem> {
        let (cx, name) = (&self.cx, claim.disk_name());
        let mut turn = cx.dispatcher.turn(cloud, &disk.id).await;
        if turn.in_doubt_until().is_some() || cx.dispatcher.may_yet_create(&name) {
            return Err(Problem::Confirming);
        }
        if cx.kube.fetch::<PersistentVolume>(&Key::cluster(name.as_str())).await?.is_some() {
            return Err(Problem::WatchBehind);
        }
        let current = cx.kube.fetch::<Claim>(&claim.metadata.key()).await?;
        let never_bound = match current.filter(|now| now.metadata.uid == claim.metadata.uid) {
            Some(now) => now.spec.volume_name != name.as_str(),
            None => self.open_attempt(claim).is_some(),
        };
        if !never_bound {
            return Err(Problem::WatchBehind);
        }
        let named_by = || cx.look(|view| view.volumes_naming(&disk.id).next().map(|pv| pv.name().to_owned()));
        if let Some(volume) = named_by() {
            return Err(Problem::DiskShared { disk: disk.id.clone(), volume });
        }
        require_unattached(disk)?;
        // It may be so new that the cloud does not know it everywhere yet.
        turn.note_change();
        turn.delete(&|| named_by().is_none()).await?;
        // The next attempt's disk may get the same ID, and a stale read of this one would pass for it.
        tokio::time::sleep_until(turn.settles_at()).await;
        Ok(())
    }

    /// Returns their IDs. It starts only once no request can still land, a late write of the volume included.
    pub(super) async fn discard_all(
        &self,
        cloud: &Arc<Cloud>,
        claim: &Claim,
        intent: &Intent,
        memory: &mut Memory,
    ) -> Result<Vec<String>, Problem> {
        let search = self.search_everywhere(cloud, claim, intent, memory).await?;
        if !search.complete {
            return Err(Problem::Confirming);
        }
        for disk in &search.disks {
            // A delete that ends in an error may have worked, and then reads need time to lose the disk too.
            self.discard(cloud, claim, disk).await.inspect_err(|problem| {
                if matches!(problem, Problem::Cloud(_) | Problem::InProgress(_)) {
                    memory.last_sent = Some(Instant::now());
                }
            })?;
        }
        Ok(search.disks.iter().map(|disk| disk.id.to_string()).collect())
    }
}
