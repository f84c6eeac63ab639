//! One attempt at a disk, from the request to the volume or to the proof that it left nothing.

use std::sync::Arc;

use hawser_provider::{Created, Disk, DiskId, DiskState, Error, ErrorClass};
use serde_json::json;
use tokio::time::Instant;

use super::{Memory, Provision, describe, order::Order};
use crate::{
    dispatch::{Cloud, Sighting},
    jobs::sources,
    kube_api::Part,
    names,
    objects::{Claim, Key, PersistentVolume},
    problem::Problem,
    records::{self, Intent},
    report::{Reason, Success},
};

type Outcome = Result<Option<Success>, Problem>;

impl Provision {
    pub(super) async fn create(&self, order: &Order, intent: &Intent, memory: &mut Memory) -> Outcome {
        let cloud = self.cx.cloud(order.secret()).await?;
        let (resumed, just_recorded) =
            (memory.last_sent.is_some(), std::mem::take(&mut memory.just_recorded));
        let mut search = self.search(&cloud, &order.claim, intent, memory).await?;
        // A vendor's controller may have chosen another zone.
        if self.is_inherited(&order.claim, intent) && intent.operation.is_none() {
            search = self.widen(search, &cloud, &order.claim, intent, memory).await?;
        }
        if let Some(error) =
            search.failure.filter(|_| search.disks.iter().all(|disk| disk.state == DiskState::Failed))
        {
            for disk in &search.disks {
                self.discard(&cloud, &order.claim, disk).await?;
            }
            return self.refused(order, intent, error, search.complete).await;
        }
        if !search.disks.is_empty() {
            return self.adopt(&cloud, order, intent, &search.disks, memory).await;
        }
        let differs = |open: Intent| (open.attempt, &open.placement) != (intent.attempt, &intent.placement);
        let may_double = !self.cx.provider.create_is_repeatable()
            || memory.follows_a_vendor
            || self.open_attempt(&order.claim).is_some_and(differs);
        if !search.complete && may_double {
            return Err(Problem::Confirming);
        }
        sources::confirm_protection(&self.cx, &order.claim).await?;
        let intent = &if just_recorded && !resumed {
            intent.clone()
        } else {
            self.renew(&order.claim, intent).await?
        };

        self.open.lock().insert(order.claim.metadata.key(), (Arc::clone(&order.claim), intent.clone()));
        memory.only_the_operation = search.complete;
        let earlier = memory.last_sent.replace(Instant::now());
        let members = || self.cx.look(|view| view.hosts.members().collect());
        let reply = cloud.create(&order.spec, intent.placement(), intent.attempt.max(1), &members).await;
        if reply.as_ref().is_err_and(|error| error.may_have_happened) {
            self.cx.dispatcher.note_unanswered_create(&order.spec.name);
        }
        memory.last_sent = match &reply {
            Err(error) if !error.may_have_happened => earlier,
            Ok(Created::AttemptSpent) if resumed => earlier,
            _ => Some(Instant::now()),
        };
        match reply {
            Ok(Created::Disk(disk)) => self.complete(&cloud, order, intent, &disk, memory).await,
            Ok(Created::Pending(operation)) => {
                let record = records::encode(&Intent { operation: Some(operation), ..intent.clone() });
                let patch = json!({"metadata": {"annotations": {records::INTENT: record}}});
                self.cx.kube.amend(&*order.claim, Part::Object, |_| Some(patch.clone())).await.map(|()| None)
            }
            Ok(Created::AttemptSpent) if resumed && search.complete => self.lost(order, intent).await,
            Ok(Created::AttemptSpent) => Err(Problem::Confirming),
            Err(error) => self.refused(order, intent, error, search.complete).await,
        }
    }

    /// A read would prove the intent current, but not that it stays: a withdrawal that got no answer can still land.
    /// Once the claim has changed, it cannot.
    async fn renew(&self, claim: &Claim, intent: &Intent) -> Result<Intent, Problem> {
        let renewed = Intent { repeats: Some(intent.repeats.unwrap_or(0).wrapping_add(1)), ..intent.clone() };
        let patch = json!({"metadata": {"annotations": {records::INTENT: records::encode(&renewed)}}});
        self.cx.kube.patch(claim, Part::Object, patch).await.map(|()| renewed)
    }

    pub(super) async fn recover(&self, order: &Order, intent: &Intent, memory: &mut Memory) -> Outcome {
        let cloud = self.cx.cloud(order.secret()).await?;
        // A disk of the class as it was, perhaps unencrypted, must not pass for one of the class as it is.
        if intent.class.as_ref().is_some_and(|uid| order.class.metadata.uid != *uid) {
            self.discard_all(&cloud, &order.claim, intent, memory).await?;
            return self.withdraw(&order.claim, &intent.withdrawn(), false).await.map(|()| None);
        }
        let search = self.search_everywhere(&cloud, &order.claim, intent, memory).await?;
        if !search.disks.is_empty() {
            self.adopt(&cloud, order, intent, &search.disks, memory).await
        } else if search.complete {
            self.withdraw(&order.claim, &intent.withdrawn(), false).await.map(|()| None)
        } else {
            Err(Problem::Confirming)
        }
    }

    /// Goes on with the best of the disks found. Any other would be left with nothing to name it.
    async fn adopt(
        &self,
        cloud: &Arc<Cloud>,
        order: &Order,
        intent: &Intent,
        disks: &[Disk],
        memory: &mut Memory,
    ) -> Outcome {
        let rank = |disk: &&Disk| {
            (disk.attachments.is_empty(), disk.state != DiskState::Usable, disk.state == DiskState::Failed)
        };
        let Some(best) = disks.iter().min_by_key(rank) else { return Ok(None) };
        for spare in disks.iter().filter(|disk| disk.id != best.id) {
            self.discard(cloud, &order.claim, spare).await?;
        }
        self.complete(cloud, order, intent, &best.id, memory).await
    }

    async fn complete(
        &self,
        cloud: &Arc<Cloud>,
        order: &Order,
        intent: &Intent,
        id: &DiskId,
        memory: &mut Memory,
    ) -> Outcome {
        match self.await_creation(cloud, id).await? {
            Some(disk) if disk.state == DiskState::Usable && disk.size >= order.spec.size => {
                if let Some(key) = cloud.mount_key(&order.spec, &disk).await? {
                    self.cx.kube.store(&key).await?;
                }
                self.publish(order, intent, &disk, memory).await
            }
            Some(disk) if disk.state == DiskState::Usable => {
                self.discard(cloud, &order.claim, &disk).await?;
                let cause = format!(
                    "disk {id} came out at {}, less than the {} asked for",
                    disk.size, order.spec.size
                );
                self.withdraw(&order.claim, &intent.withdrawn(), false).await?;
                Err(Error::unavailable(cause).into())
            }
            dead => {
                match dead {
                    Some(disk) if disk.state == DiskState::Failed => {
                        self.discard(cloud, &order.claim, &disk).await?
                    }
                    Some(_) => return Err(Problem::InProgress("deleting the disk")),
                    None => {}
                }
                self.lost(order, intent).await
            }
        }
    }

    /// `None` if the disk has been missing for longer than reads can lag.
    async fn await_creation(&self, cloud: &Arc<Cloud>, id: &DiskId) -> Result<Option<Disk>, Problem> {
        let patience = self.cx.dispatcher.patience("creating the disk");
        let mut turn = self.cx.dispatcher.turn(cloud, id).await;
        turn.note_change();
        loop {
            match turn.read().await? {
                Sighting { disk: Some(disk), .. } if disk.state != DiskState::Creating => {
                    return Ok(Some(disk));
                }
                Sighting { disk: None, settled: true } => return Ok(None),
                _ => patience.pause().await?,
            }
        }
    }

    async fn publish(&self, order: &Order, intent: &Intent, disk: &Disk, memory: &mut Memory) -> Outcome {
        let cx = &self.cx;
        if cx
            .kube
            .latest(&*order.claim)
            .is_none_or(|claim| claim.metadata.is_deleting() || !claim.is_unbound())
        {
            return Err(Problem::Outdated);
        }
        let mut description = cx.provider.describe(&order.spec, intent.placement(), disk)?;
        let identity = format!("{}-0-{}", cx.env.clock.now().as_millisecond(), cx.provider.driver().name);
        description.source.attributes.insert(names::PROVISIONER_IDENTITY.into(), identity);

        let name = &order.spec.name;
        let volume = order.volume(&*cx.provider, disk.size, description);
        // From here on the disk may come to hold data, so our memory alone must never delete it.
        self.close_attempt(&order.claim);
        let written = cx.kube.create::<PersistentVolume>(&Key::cluster(name.as_str()), &volume).await;
        // A write that failed may land late, and the disk must not be discarded before it could have.
        written.inspect_err(|_| memory.last_sent = Some(Instant::now()))?;
        let message =
            format!("Volume {name} is disk {} of {}{}", disk.id, disk.size, describe(&disk.reachable_from));
        Ok(Some(Success::new(Reason::ProvisioningSucceeded, message)))
    }

    async fn lost(&self, order: &Order, intent: &Intent) -> Outcome {
        self.withdraw(&order.claim, &intent.withdrawn(), false).await?;
        Err(self.cx.provider.explain_lost_disk(&order.spec).into())
    }

    /// `clean` says that no earlier request of this attempt left a disk.
    async fn refused(&self, order: &Order, intent: &Intent, error: Error, clean: bool) -> Outcome {
        let passing = matches!(error.class, ErrorClass::Throttled | ErrorClass::Unavailable)
            && intent.operation.is_none();
        if !clean || passing || error.may_have_happened {
            return Err(error.into());
        }
        // A clone's source may turn out to be in another zone, which calls for the same.
        let stock_out = matches!(error.class, ErrorClass::OutOfCapacity | ErrorClass::WrongMachine);
        let next =
            Intent { stock_outs: intent.stock_outs.wrapping_add(stock_out.into()), ..intent.withdrawn() };
        let hand_back =
            stock_out && order.claim.selected_node().is_some() && self.cx.provider.driver().has_topology;
        self.withdraw(&order.claim, &next, hand_back).await?;
        Err(if hand_back { Problem::HandedBack(error) } else { error.into() })
    }

    /// Ends an attempt that left nothing. Until the next, the claim can be deleted or placed elsewhere freely.
    async fn withdraw(&self, claim: &Claim, next: &Intent, hand_back: bool) -> Result<(), Problem> {
        self.close_attempt(claim);
        let withdraw = |claim: &Claim| {
            let mut annotations = json!({records::INTENT: records::encode(next)});
            if hand_back {
                annotations[names::SELECTED_NODE] = json!(null);
            }
            let finalizers = claim.metadata.finalizers_without(&self.cx.names.claim_finalizer);
            Some(json!({"metadata": {"finalizers": finalizers, "annotations": annotations}}))
        };
        self.cx.kube.amend(claim, Part::Object, withdraw).await
    }
}
