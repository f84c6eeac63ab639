//! A cloud at the level of the provider's contract, with the habits of one real cloud or another.

mod account;
mod changes;
mod copies;
mod flavour;
mod modifier;
mod provider;
mod reads;
mod snapshots;
mod snapshotter;
mod tagger;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hawser_provider::{
    AttachmentState, Device, DiskId, DiskState, MachineId, Power, Ration, Size, SnapshotId,
};
use tokio::time::Instant;

use self::changes::Job;
pub use self::flavour::Flavour;
pub(crate) use self::{
    account::{Blueprint, Order},
    copies::Original,
    modifier::{TIER, TIERS},
    provider::ModelProvider,
    snapshots::{Route, SnapshotRecord},
    snapshotter::REGION,
    tagger::UNFIT_VALUE,
};
use crate::{dice::Dice, options::OWNER};

pub(crate) const SLOTS: u32 = 4;

pub(crate) struct Cloud {
    pub(crate) flavour: Flavour,
    dice: Dice,
    /// Disks take a second machine, as a multi-attach one does. Only the controller then prevents two writers.
    pub(crate) permissive: bool,
    /// Every state so far, and when it began. Stale reads come from here.
    history: Vec<(Instant, Arc<Truth>)>,
    jobs: Vec<Job>,
    /// The job that each name and attempt began.
    requests: BTreeMap<(String, u32), usize>,
    /// Jobs, and how long each takes, for the world to end in time.
    pub(crate) begun: Vec<(usize, Duration)>,
    /// Shared with each change that has been sent and may still land.
    on_their_way: Arc<()>,
    snapshot_times: BTreeMap<DiskId, Vec<Instant>>,
    modification_times: BTreeMap<DiskId, Vec<Instant>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Truth {
    pub(crate) disks: BTreeMap<DiskId, DiskRecord>,
    pub(crate) machines: BTreeMap<MachineId, MachineRecord>,
    pub(crate) snapshots: BTreeMap<SnapshotId, SnapshotRecord>,
}

#[derive(Clone, Debug)]
pub(crate) struct DiskRecord {
    pub(crate) name: String,
    pub(crate) zone: String,
    pub(crate) size: Size,
    pub(crate) state: DiskState,
    pub(crate) holders: Vec<Holder>,
    pub(crate) original: Option<Original>,
    /// Empty until a class sets one.
    pub(crate) tier: String,
    pub(crate) tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Holder {
    pub(crate) machine: MachineId,
    pub(crate) device: Device,
    pub(crate) state: AttachmentState,
    /// Someone other than the controller attached it.
    pub(crate) by_hand: bool,
    /// The job that is changing it, or last did.
    job: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct MachineRecord {
    pub(crate) zone: String,
    /// Tells it from earlier machines at the same address.
    uid: u64,
    power: Power,
}

impl DiskRecord {
    pub(crate) fn holder(&self, machine: &MachineId) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.machine == *machine)
    }
}

impl Truth {
    pub(crate) fn power(&self, machine: &MachineId) -> Option<Power> {
        Some(self.machines.get(machine)?.power)
    }

    fn held_by(&self, machine: &MachineId) -> impl Iterator<Item = (&DiskId, &Holder)> {
        self.disks.iter().filter_map(move |(id, disk)| Some((id, disk.holder(machine)?)))
    }
}

impl Cloud {
    pub(crate) fn new(flavour: Flavour, dice: Dice) -> Self {
        let history = vec![(Instant::now(), Arc::default())];
        Self {
            flavour,
            dice,
            permissive: false,
            history,
            jobs: Vec::new(),
            requests: BTreeMap::new(),
            begun: Vec::new(),
            on_their_way: Arc::default(),
            snapshot_times: BTreeMap::new(),
            modification_times: BTreeMap::new(),
        }
    }

    pub(crate) fn truth(&self) -> &Truth {
        &self.history[self.history.len() - 1].1
    }

    pub(crate) fn version(&self) -> usize {
        self.history.len()
    }

    fn dispatch(&self) -> Arc<()> {
        Arc::clone(&self.on_their_way)
    }

    pub(crate) fn expects_a_change(&self) -> bool {
        Arc::strong_count(&self.on_their_way) > 1
    }

    pub(crate) fn has_ever_held(&self, disk: &DiskId, machine: &MachineId) -> bool {
        self.history
            .iter()
            .any(|(_, truth)| truth.disks.get(disk).is_some_and(|disk| disk.holder(machine).is_some()))
    }

    fn as_of(&self, ago: Duration) -> &Truth {
        let older = self.history.partition_point(|(since, _)| since.elapsed() >= ago);
        &self.history[older.saturating_sub(1)].1
    }

    fn edit(&mut self, change: impl FnOnce(&mut Truth)) {
        let mut next = self.truth().clone();
        change(&mut next);
        self.history.push((Instant::now(), Arc::new(next)));
    }

    fn edit_disk(&mut self, id: &DiskId, change: impl FnOnce(&mut DiskRecord)) {
        self.edit(|truth| truth.disks.get_mut(id).map_or((), change));
    }
}

/// How long until `ration` allows one more, given when it was used. `None` if it does now.
fn wait_for(ration: Ration, used: &[Instant]) -> Option<Duration> {
    let oldest = used.iter().rev().nth(ration.count - 1)?;
    ration.period.checked_sub(oldest.elapsed()).filter(|wait| !wait.is_zero())
}

/// What people do in the cloud's console. It takes effect at once.
impl Cloud {
    pub(crate) fn launch(&mut self, name: &str, zone: &str) -> MachineId {
        let uid = self.dice.seed() & 0xffff_ffff;
        let id = self.flavour.address_of(name).unwrap_or_else(|| MachineId::new(format!("i-{name}-{uid:x}")));
        let machine = MachineRecord { zone: zone.into(), uid, power: Power::Running };
        self.edit(|truth| _ = truth.machines.insert(id.clone(), machine));
        id
    }

    pub(crate) fn set_power(&mut self, machine: &MachineId, power: Power) {
        self.edit(|truth| truth.machines.get_mut(machine).map_or((), |machine| machine.power = power));
    }

    pub(crate) fn terminate(&mut self, machine: &MachineId) {
        self.edit(|truth| {
            truth.machines.remove(machine);
            truth
                .disks
                .values_mut()
                .for_each(|disk| disk.holders.retain(|holder| holder.machine != *machine));
        });
    }

    pub(crate) fn create_by_hand(&mut self, name: &str, zone: &str) -> DiskId {
        let disk = DiskRecord {
            name: name.into(),
            zone: zone.into(),
            size: Size::GIB,
            state: DiskState::Usable,
            holders: Vec::new(),
            original: None,
            tier: String::new(),
            tags: [(OWNER.into(), name.into())].into(),
        };
        self.edit(|truth| _ = truth.disks.insert(DiskId::new(name), disk));
        DiskId::new(name)
    }

    pub(crate) fn attach_by_hand(&mut self, disk: &DiskId, machine: &MachineId) {
        let (machine, device) = (
            machine.clone(),
            Device::new(if self.flavour == Flavour::Gce { disk.to_string() } else { format!("hand-{disk}") }),
        );
        let holder = Holder { machine, device, state: AttachmentState::Attached, by_hand: true, job: None };
        self.edit_disk(disk, |disk| disk.holders.push(holder));
    }

    pub(crate) fn detach_by_hand(&mut self, disk: &DiskId) {
        self.edit_disk(disk, |disk| disk.holders.clear());
    }

    pub(crate) fn delete_by_hand(&mut self, disk: &DiskId) {
        self.edit(|truth| _ = truth.disks.remove(disk));
    }
}
