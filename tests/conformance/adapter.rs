//! What the cases need of a provider and its simulator, and the world that is made of them.

use std::{rc::Rc, sync::Arc, time::Duration};

use hawser_controller::Settings;
use hawser_mock_cloud::{
    calls::Call,
    faults::{Effect, Fault, FaultHandle},
    server::Server,
};
use hawser_provider::{Outline, Power, Properties, Provider};
use serde_json::Value;

use crate::world::{Cloud, Node, Pace, Setup, Volume, World};

/// How long each change should take in a simulator. It outlasts its reply, so an early report of success shows.
pub(crate) const DELAY: Duration = Duration::from_millis(300);

const PACE: Pace = Pace {
    poll_least: Duration::from_millis(50),
    poll_most: Duration::from_millis(200),
    deadline: Duration::from_secs(120),
};

/// The changes in a volume's life.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Create,
    Attach,
    Resize,
    Detach,
    Delete,
}

impl Step {
    pub(crate) const ALL: [Self; 5] = [Self::Create, Self::Attach, Self::Resize, Self::Detach, Self::Delete];
}

/// It acts in the first zone, and the controller is not told of what it changes.
pub(crate) trait Adapter: Cloud {
    /// The simulator's names for the reads that the provider may make.
    const READS: &[&str];
    /// Those that change something in the cloud.
    const STEPS: &[Step] = &Step::ALL;
    /// Whether the cloud has a way to say that it is asked too often.
    const THROTTLES: bool = true;
    /// The steps that the cloud can accept and then fail.
    const FAIL_LATE: &[Step];

    /// Each change takes [`DELAY`], and the documented rates apply.
    fn simulator() -> Self;

    async fn listen(&self) -> Server;

    fn provider(endpoint: &str) -> Arc<dyn Provider>;

    fn outline() -> Outline;

    /// The simulator's name for the request that makes a step.
    fn action(step: Step) -> &'static str;

    /// Every change that the cloud accepts in one volume's life, in order.
    fn changes_in_a_life() -> Vec<&'static str> {
        Self::STEPS.iter().copied().map(Self::action).collect()
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle;

    /// The step's next operation on the disk fails, with these words. A disk to be created goes by its name.
    fn fail_late(&self, step: Step, disk: &str, words: &str);

    fn delay_replies(&self, latency: Duration);

    /// Of 10 GiB. Returns its handle.
    fn add_disk(&self) -> String;

    /// Of 10 GiB, as the vendor's controller leaves it for a volume of that name when it is given no cluster's ID. It is
    /// in the zone of that number, if there are zones. Returns its handle.
    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String;

    fn remove_disk(&self, handle: &str);
}

/// A simulator that is being served.
pub(crate) struct Served<C> {
    pub(crate) cloud: C,
    server: Server,
}

impl<C: Adapter> Served<C> {
    pub(crate) async fn new() -> Self {
        let cloud = C::simulator();
        Self { server: cloud.listen().await, cloud }
    }

    pub(crate) fn provider(&self) -> Arc<dyn Provider> {
        C::provider(&self.server.url())
    }
}

pub(crate) fn setup(providers: impl Fn() -> Vec<Arc<dyn Provider>> + 'static) -> Setup {
    let mut settings = Settings::default();
    settings.read_lag = Some(Duration::from_secs(1));
    settings.retry_max = Duration::from_secs(1);
    // Rounds spend the budgets that a cloud keeps for each machine, so only the cases about them have them often.
    settings.verify_interval = Duration::from_secs(60);
    Setup { seed: 1, pace: PACE, settings, providers: Rc::new(providers) }
}

impl<C: Adapter> World<C> {
    /// With no nodes, and no controller yet.
    pub(crate) async fn new() -> Self {
        let served = Served::<C>::new().await;
        Self::around(served.cloud.clone(), setup(move || vec![served.provider()]))
    }

    /// With a running controller and the node `a` in the first zone.
    pub(crate) async fn running() -> (Self, Node) {
        let world = Self::new().await;
        let node = world.node("a", 0);
        world.start();
        (world, node)
    }

    pub(crate) fn verifying_often(mut self) -> Self {
        self.setup.settings.verify_interval = Duration::from_secs(3);
        self
    }

    /// Until the fault is removed.
    pub(crate) fn fail(&self, action: &str, effect: Effect) -> FaultHandle {
        self.cloud.add_fault(Fault::on(action, effect))
    }

    pub(crate) fn fail_once(&self, action: &str, effect: Effect) -> FaultHandle {
        self.cloud.add_fault(Fault::on(action, effect).times(1))
    }

    pub(crate) fn calls_to(&self, action: &str) -> Vec<Call> {
        self.cloud.log().into_iter().filter(|call| call.action == action).collect()
    }

    /// A disk that the controller did not make, with its volume and claim.
    pub(crate) fn old_volume(&self, name: &str) -> Volume {
        self.import(name, &self.cloud.add_disk())
    }

    /// Whether any attachment was ever given the code on which kubelet fails its pod for good.
    pub(crate) fn has_failed_a_pod(&self) -> bool {
        let mut writes = self.writes().into_iter();
        writes.any(|write| write.request.body["status"]["attachError"]["errorCode"] == RESOURCE_EXHAUSTED)
    }
}

pub(crate) const NOT_FOUND: u8 = 5;
pub(crate) const RESOURCE_EXHAUSTED: u8 = 8;

/// A cloud with snapshots.
pub(crate) trait Copies: Adapter {
    /// The simulator's names for the requests that take and delete a snapshot.
    const TAKE_SNAPSHOT: &str;
    const DELETE_SNAPSHOT: &str;

    /// The handles of all snapshots that truly exist.
    fn snapshot_handles(&self) -> Vec<String>;

    /// The handle of the snapshot or disk that this disk was made from.
    fn origin_of(&self, handle: &str) -> Option<String>;
}

/// A cloud that puts disks on machines.
pub(crate) trait Attaches: Adapter {
    /// How many disks [`Self::add_small_machine`] takes.
    const SMALL_SLOTS: usize;
    /// Every read that it takes to verify twelve disks on four machines.
    const VERIFY_ROUND: &[&str];
    /// Every read that it takes to work out the limits of those machines again.
    const LIMIT_ROUND: &[&str];

    /// Two items to a page, and an empty page before each.
    fn page_awkwardly(&self);

    fn asks_for_a_later_page(call: &Call) -> bool;

    fn add_small_machine(&self) -> String;

    fn remove_machine(&self, machine: &str);

    fn plug(&self, handle: &str, machine: &str);

    fn unplug(&self, handle: &str, machine: &str);
}

/// A cloud whose zones can run out of disks.
pub(crate) trait StocksOut: Adapter {
    /// It has no more disks of the type that a class gets by default.
    fn exhaust_zone(&self);
}

/// A cloud for which Kubernetes had a built-in plugin.
pub(crate) trait Migrates: Adapter {
    const IN_TREE_PLUGIN: &str;
    const REGION: &str;

    /// An in-tree source for the disk.
    fn in_tree_source(handle: &str) -> Value;

    /// What Kubernetes makes of that source in a pod, as the `csi` field of an inline attachment.
    fn inline_source(handle: &str) -> Value;
}

/// A cloud that changes a disk's performance.
pub(crate) trait Tunes: Adapter {
    /// The simulator's name for the request that changes a disk's size and performance together.
    const MODIFY: &str;
    /// StorageClass parameters for a disk of 10 GiB whose IOPS can be changed while it is detached.
    const TUNABLE: &[(&str, &str)];
    /// VolumeAttributesClass parameters for such a disk, and the IOPS that they give at 10 and at 20 GiB.
    const FASTER: (&[(&str, &str)], u64);

    fn iops_of(&self, handle: &str) -> Option<u64>;
}

/// A cloud that knows whether its machines run.
pub(crate) trait PowersOff: Attaches {
    /// Whether a machine that the cloud does not show is surely not running.
    const ABSENT_IS_GONE: bool = true;

    /// At once. Its disks stay attached. `Asleep` and `Uncertain` are any of the cloud's states that count as such.
    fn set_power(&self, machine: &str, power: Power);
}

/// A cloud whose disks take tags.
pub(crate) trait Tags: Adapter {
    /// All that the disk truly has.
    fn tags_of(&self, handle: &str) -> Properties;
}
