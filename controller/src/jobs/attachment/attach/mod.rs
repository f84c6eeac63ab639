//! Gets a disk onto a machine.

mod obstacles;

use hawser_provider::{Attachment, Device, Error, ErrorClass, Machine, PUBLISHED_SIZE, Reply, Size};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Attachments, Memory,
    decide::{self, Wanted},
    judge::{Attempt, Move, Sent, judge},
};
use crate::{
    dispatch::{NoRoom, Patience, Sighting, Stage, Survey, Turn},
    kube_api::Part,
    names,
    objects::{Object, VolumeAttachment},
    problem::Problem,
    records::{self, Target},
    report::{Reason, Success},
};

/// One attach, while it holds the disk's turn.
pub(super) struct Attach<'a> {
    job: &'a Attachments,
    wanted: &'a Wanted,
    turn: Turn<'a>,
    target: Target,
    patience: Patience,
    /// A read of the machine that no reservation has used yet.
    unused_read: Option<(Machine, Instant)>,
    first_sighting: Option<Sighting>,
    /// The operation of our latest attach has ended well.
    has_ended: bool,
    /// The device that the node already knows, when a live attachment is being repaired.
    required: Option<Device>,
}

impl Attachments {
    pub(super) async fn attach(&self, wanted: &Wanted, memory: &mut Memory) -> Result<Success, Problem> {
        let (cx, rules) = (&self.cx, self.rules()?);
        let cloud = cx.cloud(wanted.pv.publish_secret().as_ref()).await?;
        let turn = cx.dispatcher.turn(&cloud, &wanted.disk).await;
        // It keeps the turn until it has reported, so that no resize ends between the read and the report.
        let mut attach = Attach::begin(self, wanted, turn, None).await?;
        let (held, size) = attach.run(memory).await?;
        if let Some(readiness) = rules.readiness(&wanted.volume) {
            cloud.outcome_of(&readiness, &cx.dispatcher.patience("preparing the disk")).await??;
        }

        self.require_still_wanted(wanted)?;
        let mut published = rules.publish(&wanted.volume, &held)?;
        published.extend(size.map(|size| (PUBLISHED_SIZE.into(), size.bytes().to_string())));
        let status =
            json!({"status": {"attached": true, "attachmentMetadata": published, "attachError": null}});
        cx.kube.amend(&*wanted.attachment, Part::Status, |_| Some(status.clone())).await?;
        self.watchlist.expect(&wanted.attachment.meta().key());
        let device = match held.device {
            Some(lun) if lun.as_str().parse::<u32>().is_ok() => format!(" as LUN {lun}"),
            Some(device) => format!(" as {device}"),
            None => String::new(),
        };
        let message = format!(
            "Attached disk {} to node {} ({}){device}",
            held.disk,
            wanted.attachment.node(),
            held.machine
        );
        Ok(Success::new(Reason::VolumeAttached, message))
    }

    async fn read_machine(&self, turn: &Turn<'_>, wanted: &Wanted) -> Result<(Machine, Instant), Problem> {
        let (id, rules, asked_at) = (&wanted.machine, self.rules()?, Instant::now());
        let mut machine = turn.cloud.machine(id).await?.ok_or_else(|| Problem::MachineGone(id.clone()))?;
        // A label that lowers the limit is for the scheduler, and strands no pod that is already placed.
        if let Some(node) = self.cx.look(|view| view.nodes.named(wanted.attachment.node()).cloned()) {
            machine.slots = machine.slots.max(rules.slots(&machine, &node.metadata.labels.to_map()));
        }
        Ok((machine, asked_at))
    }

    /// The attachment is still live, and its node has not moved to another machine.
    fn require_still_wanted(&self, wanted: &Wanted) -> Result<(), Problem> {
        let live = self.cx.kube.latest(&*wanted.attachment).is_some_and(|now| !now.metadata.is_deleting());
        let moved = self.cx.look(|view| {
            let host = view.hosts.get(wanted.attachment.node()).filter(|host| host.node_id.is_some());
            host.is_some_and(|host| host.machine.as_ref() != Ok(&wanted.machine))
        });
        if live && !moved { Ok(()) } else { Err(Problem::Outdated) }
    }
}

impl<'a> Attach<'a> {
    /// Everything that has to be true, and recorded, before an attach is sent.
    pub(super) async fn begin(
        job: &'a Attachments,
        wanted: &'a Wanted,
        mut turn: Turn<'a>,
        required: Option<Device>,
    ) -> Result<Self, Problem> {
        job.cx.look(|view| decide::require_no_rival(view, wanted))?;
        // Nothing that is written here would notice a registration that the cache has yet to hear is replaced.
        if let Some(registration) =
            job.cx.look(|view| view.csi_nodes.named(wanted.attachment.node()).cloned())
        {
            job.cx.kube.confirm(&*registration).await?;
        }
        job.require_still_wanted(wanted)?;
        let failure = match &wanted.recorded {
            Some(recorded) => job.await_recorded_operation(&turn, recorded).await?,
            None => None,
        };
        // With nothing on record, nothing changes the disk before the first look at it, which need not wait.
        let is_first = wanted.recorded.is_none() && !wanted.attachment.status.attached;
        let early = async { if is_first { turn.read().await.ok() } else { None } };
        let (machine, first_sighting) = futures::join!(job.read_machine(&turn, wanted), early);
        let (machine, asked_at) = machine?;
        // It will have aged, so it may only lead to an attach, which the cloud can still refuse.
        let is_free = |seen: &Sighting| seen.disk.as_ref().is_some_and(|disk| disk.attachments.is_empty());
        let first_sighting = first_sighting.filter(is_free);
        let target = Target {
            disk: wanted.disk.clone(),
            node_id: wanted.node_id.clone(),
            machine: machine.id.clone(),
            machine_uid: machine.uid.clone(),
            operation: None,
        };
        // No pod has used an attach that was never reported, so the node's former machine can be made to let go.
        if let Some(former) = wanted.recorded.as_ref().filter(|former| former.machine != target.machine)
            && !wanted.attachment.status.attached
            && !job.is_still_needed(&wanted.attachment, former)?
        {
            job.cx.kube.confirm(&*wanted.attachment).await?;
            job.release(&mut turn, &former.machine, &wanted.attachment, former).await?;
        }
        let patience = job.cx.dispatcher.patience("attaching the disk");
        let mut attach = Self {
            job,
            wanted,
            turn,
            target,
            patience,
            unused_read: Some((machine, asked_at)),
            first_sighting,
            has_ended: false,
            required,
        };
        if let Some(error) = failure.filter(|_| !wanted.attachment.status.attached) {
            attach.recover_from(error).await?;
        }
        attach.record().await?;
        Ok(attach)
    }

    /// Also returns the disk's size, if the cloud gave one.
    pub(super) async fn run(&mut self, memory: &mut Memory) -> Result<(Attachment, Option<Size>), Problem> {
        let (cx, Wanted { disk, machine, .. }) = (&self.job.cx, self.wanted);
        let roster = &cx.dispatcher.roster;
        let mut seen_done = false;
        loop {
            let sighting = match self.first_sighting.take() {
                Some(sighting) => sighting,
                None => self.turn.read().await?,
            };
            self.job.require_still_wanted(self.wanted)?;
            let sent = roster.latest_attach(machine, disk).map(|entry| Sent {
                accepted: entry.stage == Stage::Accepted,
                overdue: entry.at.elapsed() >= cx.dispatcher.policy().attach_deadline,
                device: entry.device,
                ended: self.has_ended,
            });
            let exclusive = !self.wanted.volume.access.is_shared();
            let attempt = Attempt { machine, exclusive, sent, told_in_use: memory.told_in_use };
            let mut leaving = None;
            let next = judge(&sighting, &attempt);
            let done_twice = std::mem::replace(&mut seen_done, matches!(next, Move::Done(_)));
            match next {
                // We cannot know which device the last leader has just freed, and may have picked that very one.
                Move::Done(_) if cx.dispatcher.is_new() && !done_twice => {}
                Move::Done(held) => {
                    roster.note(machine, disk, held.device.clone(), Stage::Attached);
                    return Ok((held, sighting.disk.map(|disk| disk.size).filter(|size| size.bytes() > 0)));
                }
                Move::Wait => {}
                Move::AwaitRelease(holder) => leaving = Some(holder),
                Move::Send if attempt.sent.is_none() && self.machine_lists_a_failure().await? => {
                    self.withdraw().await?
                }
                Move::Send => {
                    let shown = sighting.disk.as_ref().and_then(|disk| disk.attachment_to(machine));
                    memory.asked = true;
                    memory.told_in_use = self.send(attempt.sent, shown).await?;
                }
                Move::Follow(device) => roster.note(machine, disk, device, Stage::Accepted),
                Move::Forget => {
                    roster.cancel(machine, disk);
                    if attempt.sent.is_some_and(|sent| sent.accepted) {
                        return Err(Problem::AttachLost(disk.clone()));
                    }
                }
                Move::Withdraw => self.withdraw().await?,
                Move::Undo(device) => return Err(self.undo(device).await),
                Move::HeldBy(holder) => self.evict(&holder).await?,
                Move::Gone => return Err(Problem::DiskGone(disk.clone())),
                Move::Unusable => return Err(Problem::DiskUnusable(disk.clone())),
            }
            self.patience.pause().await.map_err(|slow| {
                leaving.map_or(slow, |machine| Problem::DetachStuck { disk: disk.clone(), machine })
            })?;
        }
    }

    /// Also proves that the attachment is still live, by a write or else by a read.
    async fn record(&self) -> Result<(), Problem> {
        let (cx, Wanted { attachment, pv, .. }) = (&self.job.cx, self.wanted);
        let finalizer = &cx.names.attacher_finalizer;
        self.job.protect(pv).await?;
        let usable = attachment.volume_name().is_none()
            || cx
                .kube
                .latest(&**pv)
                .is_some_and(|pv| !pv.metadata.is_deleting() || attachment.status.attached);
        let current = cx.kube.latest(&**attachment).filter(|now| usable && is_unchanged(attachment, now));
        let current = current.ok_or(Problem::Outdated)?;

        let (meta, record) = (&current.metadata, records::encode(&self.target));
        if meta.has_finalizer(finalizer) && meta.annotation(records::TARGET) == Some(&record) {
            return cx.kube.confirm(&*current).await;
        }
        let annotations = json!({names::NODE_ID: self.target.node_id, records::TARGET: record});
        let patch =
            json!({"metadata": {"finalizers": meta.finalizers_with(finalizer), "annotations": annotations}});
        cx.kube.patch(&*current, Part::Object, patch).await
    }

    /// Returns whether the cloud said "in use" about what may well be this very attachment.
    async fn send(&mut self, earlier: Option<Sent>, shown: Option<&Attachment>) -> Result<bool, Problem> {
        let (job, Wanted { disk, machine, volume, attachment, .. }) = (self.job, self.wanted);
        let roster = &job.cx.dispatcher.roster;
        let device = match &earlier {
            Some(earlier) => earlier.device.clone(),
            None => self.reserve(shown.and_then(|held| held.device.clone())).await?,
        };
        // Said first, since an attach that lands after an error leaves nothing for the next round to notice.
        if attachment.status.attached && earlier.is_none() {
            job.announce_repair(self.wanted);
        }
        self.has_ended = false;
        let error = match self.turn.attach(machine, volume, device.clone()).await {
            Ok(Reply::Pending(operation)) => {
                match job
                    .see_through(&mut self.turn, attachment, &self.target, operation, &self.patience)
                    .await?
                {
                    // It may have been only a first step, so unless a read shows the disk, we ask again.
                    Ok(()) => {
                        self.has_ended = true;
                        return Ok(false);
                    }
                    Err(error) => error,
                }
            }
            Ok(Reply::Accepted | Reply::AlreadySo) => {
                roster.note(machine, disk, device, Stage::Accepted);
                return Ok(false);
            }
            Err(error) => error,
        };

        // The reservation stays for as long as any request that uses it may land.
        if earlier.is_none() && !error.may_have_happened {
            roster.cancel(machine, disk);
        }
        match error.class {
            ErrorClass::Conflict | ErrorClass::DeviceTaken | ErrorClass::MachineFull
                if earlier.is_some() || shown.is_some() =>
            {
                Ok(true)
            }
            ErrorClass::DeviceTaken if self.required.is_none() && device.is_some() => {
                roster.set_aside(machine, device);
                Ok(false)
            }
            ErrorClass::MachineFull => {
                let (machine, asked_at) = job.read_machine(&self.turn, self.wanted).await?;
                Err(self.no_room(roster.shortage(&self.survey(&machine, asked_at)?), &machine))
            }
            _ => Err(error.into()),
        }
    }

    async fn take_machine_read(&mut self) -> Result<(Machine, Instant), Problem> {
        match self.unused_read.take() {
            Some(read) => Ok(read),
            None => self.job.read_machine(&self.turn, self.wanted).await,
        }
    }

    /// A read that shows the disk under the device `stale` must not pass for the attach to come.
    async fn reserve(&mut self, stale: Option<Device>) -> Result<Option<Device>, Problem> {
        let (machine, asked_at) = self.take_machine_read().await?;
        let (roster, rules) = (&self.job.cx.dispatcher.roster, self.job.rules()?);
        let mut survey = self.survey(&machine, asked_at)?;
        survey.claimed.extend(stale);
        // The last leader went by the lowest free name, so that is the one that a stale read may still show.
        if self.turn.follows_a_recent_leader() || self.follows_an_unnamed_attachment() {
            survey.skip = 1 + self.job.cx.env.random.below(16);
        }
        roster
            .reserve(&survey, &self.wanted.disk, self.required.as_ref(), rules)
            .map_err(|why| self.no_room(why, &machine))
    }

    fn follows_an_unnamed_attachment(&self) -> bool {
        let (dispatcher, Wanted { disk, machine, .. }) = (&self.job.cx.dispatcher, self.wanted);
        !dispatcher.policy().details_on_machine && dispatcher.roster.just_left_unnamed(machine, disk)
    }

    fn survey<'m>(&self, machine: &'m Machine, asked_at: Instant) -> Result<Survey<'m>, Error> {
        let rules = self.job.rules()?;
        Ok(self.job.cx.look(|view| {
            let neighbours = || view.attachments_on(self.wanted.attachment.node());
            let published = neighbours().filter_map(|other| other.published_device(rules));
            let detach_pending = neighbours().any(|other| other.metadata.is_deleting());
            Survey { machine, asked_at, claimed: published.collect(), detach_pending, skip: 0 }
        }))
    }

    fn no_room(&self, why: NoRoom, machine: &Machine) -> Problem {
        let node = self.wanted.attachment.node().to_owned();
        match why {
            NoRoom::Full => {
                // The scheduler sent a pod that does not fit, so the limit that it knows is too high.
                self.job.limits.refresh(&node);
                Problem::NodeFull { node, kind: machine.kind.clone(), disks: machine.attachments.len() }
            }
            NoRoom::Crowded => Problem::NodeCrowded(node),
            NoRoom::DeviceInUse(device) => Problem::DeviceInUse(device),
        }
    }
}

/// In all that the decision to attach rested on.
fn is_unchanged(seen: &VolumeAttachment, now: &VolumeAttachment) -> bool {
    !now.metadata.is_deleting() && now.status.attached == seen.status.attached
}
