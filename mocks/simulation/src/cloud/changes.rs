//! How the cloud takes a change, and how the job that it starts ends. Changes always meet the present truth.

use std::fmt;

use hawser_provider::{
    AttachmentState::{Attached, Attaching, Detaching, Failed},
    Change, Created, Device, DiskId, DiskState, Error, ErrorClass, MachineId, Operation, OperationState,
    Reply, Scope, Size, SnapshotId, SnapshotState, TagChanges,
};

use super::{Blueprint, Cloud, DiskRecord, Flavour, Holder, SLOTS, tagger};
use crate::{options::OWNER, weather::Weather};

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(super) number: usize,
    work: Work,
    pub(super) fails: bool,
    running: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Work {
    Create { disk: DiskId, zone: String },
    Resize { disk: DiskId, size: Size, tier: Option<String> },
    Delete { disk: DiskId, from: DiskState },
    Update { machine: MachineId, attach: Vec<DiskId>, detach: Vec<DiskId> },
    Snapshot { id: SnapshotId, from: SnapshotState, to: Option<SnapshotState> },
    Tag { disk: DiskId, changes: TagChanges },
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "operation {}{}: {:?}",
            self.number,
            if self.fails { ", which FAILS" } else { "" },
            self.work
        )
    }
}

impl Cloud {
    pub(super) fn create(&mut self, blueprint: &Blueprint, weather: &Weather) -> Result<Created, Error> {
        let Blueprint { name, zone, size, attempt, original, tier } = blueprint;
        let earlier = self.requests.get(&(name.into(), *attempt)).map(|job| &self.jobs[*job]);
        let state = |disk| self.truth().disks.get(disk).map(|disk| disk.state);
        match (self.flavour, earlier) {
            (Flavour::Aws, Some(Job { work: Work::Create { disk, zone: first }, .. })) => {
                let stands = first == zone && state(disk).is_some_and(|state| state != DiskState::Deleting);
                return Ok(if stands { Created::Disk(disk.clone()) } else { Created::AttemptSpent });
            }
            (Flavour::Gce, Some(job @ Job { work: Work::Create { disk, .. }, .. })) => {
                return Ok(if job.running || job.fails {
                    Created::Pending(handle(job.number))
                } else {
                    Created::Disk(disk.clone())
                });
            }
            _ => {}
        }
        let short = &name[..name.len().min(12)];
        let disk = DiskId::new(match self.flavour {
            Flavour::Aws => format!("{short}-{}", self.jobs.len()),
            Flavour::Azure => short.into(),
            Flavour::Gce => format!("{zone}/{short}"),
        });
        match self.truth().disks.get(&disk).map(|disk| disk.state) {
            Some(DiskState::Deleting) => {
                return Err(conflict("an earlier disk of this name is being deleted"));
            }
            Some(_) => return Ok(Created::Disk(disk)),
            None if self.dice.chance(weather.stock_outs) => {
                return Err(Error::new(ErrorClass::OutOfCapacity, "sold out"));
            }
            None => self.truth().admit_copy(blueprint)?,
        }
        let record = DiskRecord {
            name: name.into(),
            zone: zone.into(),
            size: *size,
            state: DiskState::Creating,
            holders: Vec::new(),
            original: original.clone(),
            tier: tier.clone(),
            tags: [(OWNER.into(), name.into())].into(),
        };
        self.edit(|truth| _ = truth.disks.insert(disk.clone(), record));
        let job = self.begin(Work::Create { disk: disk.clone(), zone: zone.into() }, weather);
        self.requests.insert((name.into(), *attempt), job);
        Ok(if self.flavour == Flavour::Aws { Created::Disk(disk) } else { Created::Pending(handle(job)) })
    }

    pub(super) fn delete(&mut self, id: &DiskId, weather: &Weather) -> Result<Reply, Error> {
        let Some(disk) = self.truth().disks.get(id) else { return Ok(Reply::AlreadySo) };
        match disk.state {
            DiskState::Deleting => Ok(Reply::Accepted),
            DiskState::Creating => Err(conflict("the disk is being created")),
            _ if !disk.holders.is_empty() => Err(conflict("the disk is in use")),
            from => {
                self.edit_disk(id, |disk| disk.state = DiskState::Deleting);
                let job = self.begin(Work::Delete { disk: id.clone(), from }, weather);
                Ok(self.reply(job))
            }
        }
    }

    pub(super) fn resize(&mut self, id: &DiskId, size: Size, weather: &Weather) -> Result<Reply, Error> {
        let disk = self.truth().disks.get(id).ok_or_else(|| not_found("disk"))?;
        match self.running(|work| matches!(work, Work::Resize { disk, .. } if disk == id)) {
            Some(_) if self.flavour == Flavour::Azure => Ok(Reply::Accepted),
            Some(job) => Ok(Reply::Pending(handle(job.number))),
            None if disk.size >= size => Ok(Reply::AlreadySo),
            None => Ok(Reply::Pending(handle(
                self.begin(Work::Resize { disk: id.clone(), size, tier: None }, weather),
            ))),
        }
    }

    pub(super) fn update(
        &mut self,
        machine: &MachineId,
        changes: &[Change],
        weather: &Weather,
    ) -> Result<Reply, Error> {
        self.truth().machines.get(machine).ok_or_else(|| not_found("machine"))?;
        if let Some(reply) = self.under_way(machine, changes)? {
            return Ok(reply);
        }
        let (mut attach, mut detach) = (Vec::new(), Vec::new());
        for change in changes {
            let (id, blame) = (change.disk(), |error: Error| error.only(Scope::Disk(change.disk().clone())));
            let disk = self.truth().disks.get(id).ok_or_else(|| blame(not_found("disk")))?;
            match (change, disk.holder(machine)) {
                (Change::Attach { device, .. }, _) => {
                    let device = device.clone().unwrap_or_else(|| Device::new(id.as_str()));
                    self.admit(disk, machine, &device, &attach).map_err(blame)?;
                    attach.push((id.clone(), device));
                }
                (Change::Detach { .. }, None) => {}
                (Change::Detach { .. }, Some(holder)) => {
                    if holder.state == Detaching && holder.job.is_some_and(|job| self.jobs[job].running) {
                        return Err(blame(conflict("the disk is already being detached")));
                    }
                    detach.push(id.clone());
                }
            }
        }
        if attach.is_empty() && detach.is_empty() {
            return Ok(Reply::AlreadySo);
        }
        if self.flavour == Flavour::Azure
            && self
                .running(|work| matches!(work, Work::Update { machine: busy, .. } if busy == machine))
                .is_some()
        {
            return Err(conflict("the machine is being updated"));
        }
        let attached = attach.iter().map(|(disk, _)| disk.clone()).collect();
        let number = self.begin(
            Work::Update { machine: machine.clone(), attach: attached, detach: detach.clone() },
            weather,
        );
        let job = Some(number);
        for (disk, device) in attach {
            let holder = Holder { machine: machine.clone(), device, state: Attaching, by_hand: false, job };
            self.edit_disk(&disk, |disk| disk.holders.push(holder));
        }
        for disk in detach {
            self.edit_disk(&disk, |disk| {
                let here = disk.holders.iter_mut().filter(|holder| holder.machine == *machine);
                here.for_each(|holder| (holder.state, holder.job) = (Detaching, job));
            });
        }
        Ok(self.reply(number))
    }

    /// The GCE provider finds its own unfinished operations, since the instance does not show them.
    fn under_way(&self, machine: &MachineId, changes: &[Change]) -> Result<Option<Reply>, Error> {
        let (Flavour::Gce, [change]) = (self.flavour, changes) else { return Ok(None) };
        let disk = change.disk();
        let on_pair = |work: &Work| matches!(work, Work::Update { machine: busy, attach, detach } if busy == machine && (attach.contains(disk) || detach.contains(disk)));
        match self.running(on_pair) {
            Some(Job { work: Work::Update { attach, .. }, .. })
                if attach.is_empty() == matches!(change, Change::Attach { .. }) =>
            {
                Err(conflict("the opposite change has not finished").only(Scope::Disk(disk.clone())))
            }
            job => Ok(job.map(|job| Reply::Pending(handle(job.number)))),
        }
    }

    fn admit(
        &self,
        disk: &DiskRecord,
        machine: &MachineId,
        device: &Device,
        with: &[(DiskId, Device)],
    ) -> Result<(), Error> {
        let truth = self.truth();
        let held = truth.held_by(machine).map(|(_, holder)| &holder.device);
        let devices: Vec<_> = held.chain(with.iter().map(|(_, device)| device)).collect();
        let is_held = !self.permissive && disk.holders.iter().any(|holder| holder.state != Failed);
        if truth.machines[machine].zone != disk.zone {
            Err(Error::invalid("the disk is in another zone"))
        } else if disk.state != DiskState::Usable || is_held || disk.holder(machine).is_some() {
            Err(conflict("the disk is in use"))
        } else if devices.contains(&device) {
            Err(Error::new(ErrorClass::DeviceTaken, "the device is taken"))
        } else if devices.len() >= SLOTS as usize {
            Err(Error::new(ErrorClass::MachineFull, "the machine is full"))
        } else {
            Ok(())
        }
    }

    pub(super) fn poll(&self, operation: &Operation) -> OperationState {
        match operation.as_str().parse().ok().and_then(|job: usize| self.jobs.get(job)) {
            Some(job) if job.running => OperationState::Running,
            Some(Job { fails: true, work: Work::Create { .. }, number, .. }) if number % 2 == 0 => {
                OperationState::Failed(Error::new(ErrorClass::OutOfCapacity, "sold out after all"))
            }
            Some(job) if job.fails => OperationState::Failed(Error::unavailable("the operation failed")),
            _ => OperationState::Done,
        }
    }

    /// Whether a failed update has left the disk half on a machine.
    pub(crate) fn has_stalled(&self, disk: &DiskId) -> bool {
        let mut holders = self.truth().disks.get(disk).into_iter().flat_map(|disk| &disk.holders);
        holders
            .any(|holder| holder.state != Attached && holder.job.is_some_and(|job| !self.jobs[job].running))
    }

    pub(super) fn running(&self, is_it: impl Fn(&Work) -> bool) -> Option<&Job> {
        self.jobs.iter().find(|job| job.running && is_it(&job.work))
    }

    pub(super) fn reply(&self, job: usize) -> Reply {
        if self.flavour == Flavour::Aws { Reply::Accepted } else { Reply::Pending(handle(job)) }
    }

    pub(super) fn begin(&mut self, work: Work, weather: &Weather) -> usize {
        // EC2 has no way to say that a delete or a detach has failed, and goes on until it has not.
        let always_works = self.flavour == Flavour::Aws
            && (matches!(&work, Work::Delete { .. })
                || matches!(&work, Work::Update { attach, .. } if attach.is_empty()));
        let (number, fails) = (self.jobs.len(), !always_works && self.dice.chance(weather.late_failures));
        let takes = if self.dice.chance(0.05) { self.dice.seconds(20, 70) } else { self.dice.seconds(0, 5) };
        self.begun.push((number, takes));
        self.jobs.push(Job { number, work, fails, running: true });
        number
    }

    pub(crate) fn finish(&mut self, number: usize, weather: &Weather) -> Job {
        self.jobs[number].fails |= match &self.jobs[number].work {
            Work::Create { disk, .. } => {
                let original = self.truth().disks.get(disk).and_then(|disk| disk.original.as_ref());
                original.is_some_and(|original| self.truth().size_of(original).is_err())
            }
            Work::Snapshot { id, .. } => self.lacks_source(id),
            _ => false,
        };
        self.jobs[number].running = false;
        let (job, flavour) = (self.jobs[number].clone(), self.flavour);
        let vanishes = flavour == Flavour::Gce || (flavour == Flavour::Aws && self.dice.chance(0.5));
        match (&job.work, job.fails) {
            (Work::Create { disk, .. }, false) => self.edit_disk(disk, |disk| disk.state = DiskState::Usable),
            (Work::Create { disk, .. }, true) if !vanishes => {
                self.edit_disk(disk, |disk| disk.state = DiskState::Failed)
            }
            (Work::Create { disk, .. }, true) | (Work::Delete { disk, .. }, false) => {
                self.delete_by_hand(disk)
            }
            (Work::Delete { disk, from }, true) => self.edit_disk(disk, |disk| disk.state = *from),
            (Work::Resize { disk, size, tier }, false) => self.edit_disk(disk, |disk| {
                disk.size = *size;
                tier.iter().for_each(|tier| disk.tier.clone_from(tier));
            }),
            (Work::Snapshot { id, from, to }, _) => {
                self.finish_snapshot(id, from, to.as_ref(), number, weather)
            }
            (Work::Tag { disk, changes }, false) => {
                self.edit_disk(disk, |disk| tagger::apply(changes, &mut disk.tags))
            }
            (Work::Resize { .. } | Work::Tag { .. }, true) => {}
            (Work::Update { .. }, fails) => self.edit(|truth| {
                let settle = |holder: &mut Holder| {
                    match (holder.job == Some(number), holder.state, fails, flavour) {
                        (true, Attaching, false, _) | (true, Detaching, true, Flavour::Gce) => {
                            holder.state = Attached
                        }
                        (true, Attaching, true, Flavour::Azure) => holder.state = Failed,
                        (true, Attaching, true, _) => return !vanishes,
                        (true, Detaching, false, _) => return false,
                        _ => {}
                    }
                    true
                };
                truth.disks.values_mut().for_each(|disk| disk.holders.retain_mut(settle));
            }),
        }
        job
    }
}

pub(super) fn handle(job: usize) -> Operation {
    Operation::new(job.to_string())
}

pub(super) fn conflict(cause: &str) -> Error {
    Error::new(ErrorClass::Conflict, cause)
}

pub(super) fn not_found(what: &str) -> Error {
    Error::new(ErrorClass::NotFound, format!("no such {what}"))
}
