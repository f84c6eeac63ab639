//! The end of a volume: its disk, then the object, with the sidecars' finalizers in between.

#[cfg(test)]
mod tests;
pub(crate) mod trash;

use std::sync::Arc;

use hawser_provider::{Disk, DiskId, DiskName, DiskState, Error, ErrorClass};
use serde_json::json;

use self::trash::{Holding, Move};
use super::{
    Context,
    provision::parameters::{Parameters, Role, Tokens},
};
use crate::{
    cache::View,
    kube_api::Part,
    names::{self, PROVISIONER_FINALIZER},
    objects::{Claim, Key, Object, Pairs, PersistentVolume, SecretRef},
    problem::{ClassKind, Problem},
    queue::{Goal, Job, Queue, Work},
    records,
    report::{Activity, Reason, Success},
};

pub(super) struct Reclaim {
    pub(super) cx: Arc<Context>,
}

#[derive(Debug)]
pub(super) struct Step {
    pv: Arc<PersistentVolume>,
    action: Action,
}

#[derive(Debug, PartialEq)]
enum Action {
    /// Add the provisioner's finalizer, so that the object cannot go before the disk.
    Protect,
    RemoveFinalizer(String),
    /// The object is being deleted, but no claim ever released it.
    LetGoAndKeepDisk,
    Trash(Move),
    DeleteDisk {
        disk: DiskId,
        secret: Option<SecretRef>,
    },
}

#[derive(Default)]
pub(super) struct Memory {
    /// What remains is to remove the object, and the cloud need not be asked again.
    disk_deleted: bool,
}

fn decide(view: View<'_>, key: &Key, holding: Holding) -> Option<Work<Step>> {
    let pv = view.volumes.get(key)?;
    let next = next_action(view, pv, holding)?.map(|action| Step { pv: Arc::clone(pv), action });
    let goal = Goal::new(&pv.metadata.uid, (&pv.status.phase, &pv.spec.persistent_volume_reclaim_policy));
    Some(Work {
        activity: Activity::Reclaim,
        subject: pv.subject(),
        goal,
        next: pv.check_readable().and(next),
    })
}

pub(super) fn pending(view: View<'_>, key: &Key) -> Option<Work<Step>> {
    let is_due =
        |step: &Step| step.pv.metadata.is_deleting() || matches!(step.action, Action::DeleteDisk { .. });
    decide(view, key, Holding::default()).filter(|work| work.next.as_ref().ok().is_none_or(is_due))
}

/// A held volume is in no queue, since it is not stuck.
pub(super) async fn await_expiries(cx: Arc<Context>, queue: Arc<Queue<Reclaim>>) {
    loop {
        tokio::time::sleep(cx.settings.verify_interval).await;
        let is_held = |pv: &&Arc<PersistentVolume>| pv.metadata.annotation(records::TRASH).is_some();
        let held: Vec<_> =
            cx.look(|view| view.volumes.values().filter(is_held).map(|pv| pv.metadata.key()).collect());
        held.iter().for_each(|key| queue.poke(key));
    }
}

fn next_action(view: View<'_>, pv: &PersistentVolume, holding: Holding) -> Option<Result<Action, Problem>> {
    let (meta, attacher_finalizer) = (&pv.metadata, &view.names.attacher_finalizer);
    if meta.is_deleting()
        && meta.has_finalizer(attacher_finalizer)
        && view.attachments_of_volume(&meta.name).next().is_none()
    {
        return Some(Ok(Action::RemoveFinalizer(attacher_finalizer.clone())));
    }
    if !is_ours(view, pv) {
        return None;
    }
    let protected = meta.has_finalizer(PROVISIONER_FINALIZER);
    // Whoever deletes the object and takes the finalizer off wants the disk left alone.
    let is_abandoned = meta.is_deleting() && !protected;
    if let Some(next) = trash::next_move(view, pv, holding).transpose().filter(|_| !is_abandoned) {
        return Some(next.map(Action::Trash));
    }
    if pv.spec.persistent_volume_reclaim_policy != "Delete" {
        // A held volume keeps it, so that deleting the object neither leaks the disk nor ends the hold.
        let is_held = meta.annotation(records::TRASH).is_some() && pv.spec.claim_ref.is_some();
        return match (protected, is_held) {
            (true, false) => Some(Ok(Action::RemoveFinalizer(PROVISIONER_FINALIZER.into()))),
            (false, true) if !meta.is_deleting() => Some(Ok(Action::Protect)),
            _ => None,
        };
    }
    // Kubernetes has yet to bind or release a volume whose reference has a UID.
    let unclaimed = pv.spec.claim_ref.as_ref().is_none_or(|claim| claim.uid.is_empty());
    match pv.status.phase.as_str() {
        "Bound" if !protected && !meta.is_deleting() => Some(Ok(Action::Protect)),
        "Released" if !unclaimed && !is_abandoned => Some(deletion(view, pv)),
        phase if protected && meta.is_deleting() && (unclaimed || phase == "Failed") => {
            Some(Ok(Action::LetGoAndKeepDisk))
        }
        _ => None,
    }
}

/// As the provisioner sidecar defines it, which includes volumes made by hand.
fn is_ours(view: View<'_>, pv: &PersistentVolume) -> bool {
    let migrated = pv.metadata.annotation(names::MIGRATED_TO) == Some(view.driver.name);
    match pv.metadata.annotation(names::PROVISIONED_BY) {
        Some(provisioner) => migrated || view.answers_to(provisioner),
        None => migrated || (pv.is_served_by(view.driver.name) && pv.spec.in_tree.is_none()),
    }
}

fn deletion(view: View<'_>, pv: &PersistentVolume) -> Result<Action, Problem> {
    let (disk, _) = view.disk_of(pv)?;
    if let Some(other) = view.volumes_naming(&disk).find(|other| other.name() != pv.name()) {
        return Err(Problem::DiskShared { disk, volume: other.name().into() });
    }
    if let Some(attachment) = view.attachments_of_disk(&disk).next() {
        return Err(Problem::StillAttached(attachment.node().into()));
    }
    Ok(Action::DeleteDisk { disk, secret: deletion_secret(view, pv)? })
}

/// From the volume, so that it survives the class. Only volumes older than those annotations use the class.
fn deletion_secret(view: View<'_>, pv: &PersistentVolume) -> Result<Option<SecretRef>, Problem> {
    if !view.driver.takes_secrets {
        return Ok(None);
    }
    if let [Some(name), Some(namespace)] =
        names::DELETION_SECRET.map(|key| pv.metadata.annotations.get(key).map(Into::into))
    {
        return Ok(Some(SecretRef { name, namespace }).filter(|secret| !secret.name.is_empty()));
    }
    let (Some(class), Some(claim)) = (view.classes.named(&pv.spec.storage_class_name), &pv.spec.claim_ref)
    else {
        return Ok(None);
    };
    let tokens = Tokens {
        volume: pv.name(),
        namespace: &claim.namespace,
        claim: &claim.name,
        annotations: &Pairs::default(),
    };
    Parameters::parse(&class.parameters)
        .and_then(|parameters| parameters.secret(Role::Provisioner, &tokens))
        .map_err(|cause| ClassKind::Storage.refusal(class.name(), cause))
}

impl Job for Reclaim {
    const QUEUE: &'static str = "reclaim";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide(view, key, self.holding()))
    }

    async fn act(&self, Step { pv, action }: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        let (kube, pv) = (&self.cx.kube, &**pv);
        let set_finalizers = |list| kube.patch(pv, Part::Object, json!({"metadata": {"finalizers": list}}));
        match action {
            Action::Protect => set_finalizers(pv.metadata.finalizers_with(PROVISIONER_FINALIZER)).await?,
            Action::RemoveFinalizer(name) => set_finalizers(pv.metadata.finalizers_without(name)).await?,
            Action::Trash(change) => {
                if let (Move::HoldAgain(_), Some(reference)) = (change, &pv.spec.claim_ref)
                    && let Some(claim) = kube.fetch::<Claim>(&reference.key()).await?
                    && claim.metadata.uid == reference.uid
                {
                    return Err(Problem::WatchBehind);
                }
                kube.patch(pv, Part::Object, change.patch()).await?;
                if let Some((reason, message)) = change.news(pv) {
                    self.cx.report.note(&pv.subject(), reason, &message);
                }
            }
            Action::LetGoAndKeepDisk => {
                set_finalizers(pv.metadata.finalizers_without(PROVISIONER_FINALIZER)).await?;
                let handle = pv.spec.csi.as_ref().map_or("", |csi| &csi.volume_handle);
                let message = format!(
                    "No claim released this volume, so disk {handle} stays. Delete it in the cloud if it is not needed"
                );
                self.cx.report.note(&pv.subject(), Reason::DiskKept, &message);
            }
            Action::DeleteDisk { .. } if memory.disk_deleted => {
                kube.delete(pv).await?;
                kube.remove_finalizer(pv, PROVISIONER_FINALIZER).await?;
            }
            Action::DeleteDisk { disk, secret } => {
                self.delete_disk(pv, disk, secret.as_ref()).await?;
                memory.disk_deleted = true;
                return Ok(Some(Success::new(Reason::VolumeDeleted, format!("Deleted disk {disk}"))));
            }
        }
        Ok(None)
    }
}

impl Reclaim {
    fn holding(&self) -> Holding {
        Holding { period: self.cx.settings.hold_for, now: self.cx.env.clock.now() }
    }

    async fn delete_disk(
        &self,
        pv: &PersistentVolume,
        id: &DiskId,
        secret: Option<&SecretRef>,
    ) -> Result<(), Problem> {
        let cx = &self.cx;
        let cloud = cx.cloud(secret).await?;
        let mut turn = cx.dispatcher.turn(&cloud, id).await;
        if turn.in_doubt_until().is_some() || cx.dispatcher.may_yet_create(&DiskName::new(pv.name())) {
            return Err(Problem::Confirming);
        }
        if let Some(disk) = turn.read().await?.disk {
            require_unattached(&disk)?;
            if disk.state == DiskState::Deleting {
                return Err(Problem::InProgress("deleting the disk"));
            }
        }
        cx.kube.confirm(pv).await?;
        let still_due = || {
            cx.kube.latest(pv).is_some_and(|pv| {
                cx.look(|view| {
                    matches!(next_action(view, &pv, self.holding()), Some(Ok(Action::DeleteDisk { .. })))
                })
            })
        };
        turn.delete(&still_due).await
    }
}

/// Not every cloud refuses to delete a disk that is in use.
pub(crate) fn require_unattached(disk: &Disk) -> Result<(), Error> {
    let Some(held) = disk.attachments.first() else { return Ok(()) };
    let error = Error::new(ErrorClass::Conflict, format!("disk {} is attached to {}", disk.id, held.machine));
    Err(error.advise("Hawser deletes it once it has been detached there"))
}
