//! The way from a process to the model cloud, through the weather.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use hawser_provider::*;

use super::{Cloud, ModelProvider, Original, Route, modifier::tier_in, reads::Glimpse};
use crate::{
    cluster::ZONE,
    process::Unanswered,
    weather::{Query, Traffic, Weather},
    world::State,
};

const BUDGET: Budget = Budget { bucket: "all", burst: 20, per_second: 10.0 };
const READ: Action = Action { name: "Read", effect: Effect::Read, budget: BUDGET };
const CHANGE: Action = Action { name: "Change", effect: Effect::Change, budget: BUDGET };

/// A change, as the checker and the trace see it.
#[derive(Clone, Debug)]
pub(crate) enum Order {
    Create(Blueprint),
    Delete(DiskId),
    Resize(DiskId, Size),
    Update(MachineId, Vec<Change>),
    Modify { disk: DiskId, tier: String, size: Option<Size> },
    Take { name: String, disk: DiskId, route: Route },
    DeleteSnapshot(SnapshotId),
    Tag(DiskId, TagChanges),
}

#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    pub(crate) name: String,
    pub(crate) zone: String,
    pub(crate) size: Size,
    pub(crate) attempt: u32,
    pub(crate) original: Option<Original>,
    pub(crate) tier: String,
}

impl Order {
    /// For those that take several deeds in a row, so that a test can see that runs get that far.
    fn rarity(&self) -> Option<&'static str> {
        Some(match self {
            Self::Create(Blueprint { original: Some(Original::Snapshot(_)), .. }) => "restores sent",
            Self::Create(Blueprint { original: Some(Original::Disk(_)), .. }) => "clones sent",
            Self::Modify { size: None, .. } => "modifications sent",
            Self::Modify { .. } => "modifications sent with a size",
            Self::Take { route: Route::FromInterim, .. } => "snapshots sent to another region",
            Self::Take { .. } => "snapshots sent",
            Self::DeleteSnapshot(_) => "deletes of snapshots sent",
            Self::Tag(..) => "tags sent",
            _ => return None,
        })
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(Blueprint { name, zone, size, attempt, original, .. }) => {
                write!(f, "create {name} of {size} in {zone}, attempt {attempt}")?;
                original.iter().try_for_each(|original| write!(f, ", from {original:?}"))
            }
            Self::Modify { disk, tier, size } => {
                write!(f, "make {disk} {tier}")?;
                size.iter().try_for_each(|size| write!(f, " and {size}"))
            }
            Self::Take { name, disk, route } => write!(f, "take {name} of {disk}, {route:?}"),
            Self::DeleteSnapshot(id) => write!(f, "delete {id}"),
            Self::Tag(disk, changes) => write!(f, "tag {disk} with {changes:?}"),
            Self::Delete(disk) => write!(f, "delete {disk}"),
            Self::Resize(disk, size) => write!(f, "resize {disk} to {size}"),
            Self::Update(machine, changes) => changes.iter().try_for_each(|change| match change {
                Change::Attach { disk, device: Some(device), .. } => {
                    write!(f, "attach {disk} to {machine} as {device}; ")
                }
                Change::Attach { disk, .. } => write!(f, "attach {disk} to {machine}; "),
                Change::Detach { disk } => write!(f, "detach {disk} from {machine}; "),
            }),
        }
    }
}

impl ModelProvider {
    pub(super) async fn change<T: fmt::Debug + Send + 'static>(
        &self,
        call: Call<'_>,
        order: Order,
        make: impl FnOnce(&mut Cloud, &Weather) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (process, world) = (&self.process, Arc::clone(&self.process.world));
        let request = async {
            let mut on_its_way = None;
            process.announce(|state| {
                on_its_way = Some(state.cloud.dispatch());
                state.log.count("cloud changes");
                order.rarity().inspect(|kind| state.log.count(kind));
                state.log.note(format_args!("{:9} sends {order}", process.name));
                state.checker.check_sent(&order, &state.cluster, state.cloud.truth());
            });
            let land = async move {
                drop(on_its_way);
                world.with(|State { cloud, weather, checker, cluster, log, .. }| {
                    checker.check_landing(&order, cluster, cloud.truth());
                    let reply = make(cloud, weather);
                    log.note(format_args!(
                        "cloud     takes {order} -> {:?}",
                        reply.as_ref().map_err(|error| &error.cause)
                    ));
                    reply
                })
            };
            process
                .send(Traffic::CloudChange, land)
                .await
                .unwrap_or_else(|why| Err(error(why, Effect::Change)))
        };
        call.send(&CHANGE, request).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        call: Call<'_>,
        query: Query,
        answer: impl FnOnce(&Cloud, Glimpse<'_>) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (process, world) = (Arc::clone(&self.process), Arc::clone(&self.process.world));
        let look = async move {
            world.with(|State { cloud, weather, dice, log, .. }| {
                let ago = dice.up_to(weather.staleness * 2).saturating_sub(weather.staleness);
                let truth = cloud.as_of(ago);
                if !std::ptr::eq(truth, cloud.truth()) {
                    log.count("stale reads");
                    log.note(format_args!("{:9} reads the cloud as it was {ago:.1?} ago", process.name));
                }
                answer(cloud, Glimpse { flavour: world.flavour, truth })
            })
        };
        let request = async {
            self.process.send(Traffic::CloudRead(query), look).await.map_err(|why| error(why, Effect::Read))
        };
        call.send(&READ, request).await
    }
}

fn error(why: Unanswered, effect: Effect) -> Error {
    match why {
        Unanswered::Throttled => Error::new(ErrorClass::Throttled, "slow down"),
        Unanswered::Denied => Error::new(ErrorClass::Denied, "not allowed"),
        Unanswered::Broken => Error {
            may_have_happened: effect == Effect::Change,
            ..Error::unavailable("the connection broke")
        },
    }
}

pub(super) fn presence<T>(found: Option<T>) -> Presence<T> {
    found.map_or(Presence::Absent, Presence::Present)
}

#[async_trait]
impl Account for ModelProvider {
    fn id(&self) -> &AccountId {
        &self.account
    }

    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        attempt: u32,
    ) -> Result<Created, Error> {
        let zone = placement.first().and_then(|place| place.get(ZONE)).cloned().unwrap_or_default();
        let (original, tier) = (spec.origin.as_ref().map(Original::from), tier_in(&spec.mutable_parameters)?);
        let blueprint =
            Blueprint { name: spec.name.to_string(), zone, size: spec.size, attempt, original, tier };
        self.change(call, Order::Create(blueprint.clone()), move |cloud, weather| {
            cloud.create(&blueprint, weather)
        })
        .await
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, _: &[Segment]) -> Result<Vec<Disk>, Error> {
        let name = name.clone();
        self.read(call, Query::Search, move |_, seen| seen.named(&name)).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let ids = ids.to_vec();
        self.read(call, Query::Disks, move |_, seen| ids.iter().map(|id| presence(seen.disk(id))).collect())
            .await
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        let disk = disk.clone();
        self.change(call, Order::Delete(disk.clone()), move |cloud, weather| cloud.delete(&disk, weather))
            .await
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        let operations = operations.to_vec();
        self.read(call, Query::Operations, move |cloud, _| {
            operations.iter().map(|operation| cloud.poll(operation)).collect()
        })
        .await
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        Some(self)
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        Some(self)
    }

    fn modifier(&self) -> Option<&dyn Modifier> {
        Some(self)
    }

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn snapshotter(&self) -> Option<&dyn Snapshotter> {
        Some(self)
    }
}

#[async_trait]
impl Attacher for ModelProvider {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        let ids = ids.to_vec();
        self.read(call, Query::Machines, move |_, seen| {
            ids.iter().map(|id| presence(seen.machine(id))).collect()
        })
        .await
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        let ids = ids.to_vec();
        self.read(call, Query::Machines, move |_, seen| {
            ids.iter().map(|id| presence(seen.truth.power(id))).collect()
        })
        .await
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        let (machine, changes) = (machine.clone(), changes.to_vec());
        let order = Order::Update(machine.clone(), changes.clone());
        self.change(call, order, move |cloud, weather| cloud.update(&machine, &changes, weather)).await
    }
}

#[async_trait]
impl Resizer for ModelProvider {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let disk = disk.clone();
        self.change(call, Order::Resize(disk.clone(), size), move |cloud, weather| {
            cloud.resize(&disk, size, weather)
        })
        .await
    }

    fn needs_node(&self, _: &Volume) -> bool {
        true
    }
}
