//! A provider that leans on the whole contract: it takes secrets, answers with operations, takes one update
//! at a time on a machine, and reuses machine addresses.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use hawser_provider::*;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) const DRIVER: &str = "fake.csi";
const OPERATION_TAKES: Duration = Duration::from_secs(5);
const BUDGET: Budget = Budget { bucket: "all", burst: 100, per_second: 100.0 };

#[derive(Clone)]
pub(crate) struct FakeCloud {
    pub(crate) driver: Driver,
    pub(crate) policy: Policy,
    pub(crate) attaches: bool,
    /// It has a gate if it attaches nothing, issues keys, tells nodes their place and takes no create twice.
    pub(crate) is_unusual: bool,
    account: AccountId,
    state: Arc<Mutex<State>>,
}

type Work = Box<dyn FnOnce(&mut State) + Send>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) disks: BTreeMap<DiskId, Disk>,
    /// Goes up when every machine is replaced under its old address.
    pub(crate) generation: u32,
    /// Disks that fail any update which includes them.
    pub(crate) spoilers: BTreeMap<DiskId, Scope>,
    /// Operations, by number, that do their work and then report this.
    pub(crate) failures: BTreeMap<usize, Error>,
    pub(crate) hides_machines: bool,
    /// What reads show of the machines that are not running. `None` is one that is gone.
    pub(crate) power: BTreeMap<MachineId, Option<Power>>,
    /// Of every disk, after each change. Reads trail it by almost the read lag.
    pub(crate) tags: Vec<(Instant, TagChanges)>,
    /// A client that has every disk open.
    pub(crate) intruder: Option<&'static str>,
    pub(crate) departures: Vec<(Visit, Departure)>,
    /// As the last create saw them.
    pub(crate) members: Vec<Member>,
    /// The next create gets no answer, and has yet to land.
    pub(crate) drops_next_create: bool,
    pub(crate) next_machine_reply_takes: Option<Duration>,
    /// Each as `account action items`.
    pub(crate) calls: Vec<String>,
    operations: Vec<(Instant, Option<Work>)>,
    growth: Option<Operation>,
    /// When an attach from outside ends, and when reads show it.
    unseen_attach: Option<(Instant, Instant)>,
}

impl State {
    /// Reads show the size at once.
    pub(crate) fn grow_from_outside(&mut self, disk: &DiskId, size: Size, takes: Duration) {
        self.disks.get_mut(disk).unwrap().size = size;
        self.growth = Some(Operation::new(self.operations.len().to_string()));
        self.operations.push((Instant::now() + takes, Some(Box::new(|_| ()))));
    }

    /// Every update is refused until it ends. For `lag` more, no read shows it and an update finds nothing to do.
    pub(crate) fn begin_unseen_attach(&mut self, attachment: Attachment, takes: Duration, lag: Duration) {
        let attach =
            |state: &mut Self| state.disks.get_mut(&attachment.disk).unwrap().attachments.push(attachment);
        let ends = Instant::now() + takes;
        self.unseen_attach = Some((ends, ends + lag));
        self.operations.push((ends + lag, Some(Box::new(attach))));
    }

    pub(crate) fn drop_work_in_progress(&mut self) {
        self.operations.iter_mut().for_each(|(_, work)| *work = None);
    }
}

impl FakeCloud {
    pub(crate) fn new() -> Self {
        Self {
            driver: Driver {
                name: DRIVER,
                default_fs_type: Some("ext4"),
                has_topology: true,
                takes_secrets: true,
            },
            policy: Policy {
                read_batch: 10,
                read_spacing: Duration::from_millis(200),
                read_lag: Duration::ZERO,
                request_deadline: Duration::from_secs(10),
                attach_deadline: Duration::from_secs(60),
                details_on_machine: false,
                machine_updates: MachineUpdates::Queued {
                    at_once: 1,
                    batch: 4,
                    gather: Duration::from_millis(500),
                },
            },
            attaches: true,
            is_unusual: false,
            account: AccountId::new("default"),
            state: Arc::default(),
        }
    }

    /// With the operations that are due carried out.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let due = state.operations.iter_mut().filter(|(at, _)| *at <= Instant::now());
        for work in due.filter_map(|(_, work)| work.take()).collect::<Vec<_>>() {
            work(&mut state);
        }
        state
    }

    pub(crate) fn calls_to(&self, action: &str) -> Vec<String> {
        self.state().calls.iter().filter(|call| call.split(' ').nth(1) == Some(action)).cloned().collect()
    }

    async fn ask<T: Send>(
        &self,
        call: Call<'_>,
        (name, effect, items): (&'static str, Effect, usize),
        answer: impl FnOnce(&mut State) -> T + Send,
    ) -> Result<T, Error> {
        let request = async {
            self.state().calls.push(format!("{} {name} {items}", self.account));
            if self.account.as_str() == "hangs" {
                std::future::pending::<()>().await;
            }
            Ok(answer(&mut self.state()))
        };
        call.send(&Action { name, effect, budget: BUDGET }, request).await
    }

    async fn begin(
        &self,
        call: Call<'_>,
        name: &'static str,
        items: usize,
        work: Work,
    ) -> Result<Operation, Error> {
        let begin = |state: &mut State| {
            state.operations.push((Instant::now() + OPERATION_TAKES, Some(work)));
            Operation::new((state.operations.len() - 1).to_string())
        };
        self.ask(call, (name, Effect::Change, items), begin).await
    }
}

impl Provider for FakeCloud {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn account(&self, secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(Arc::new(Self {
            account: AccountId::new(secrets.expose("account").unwrap_or("default")),
            ..self.clone()
        }))
    }

    fn plan(&self, spec: &DiskSpec, Places { candidates, .. }: Places<'_>) -> Result<Plan, Error> {
        match spec.parameters.get("bad") {
            Some(value) => Err(Error::invalid(format!("bad is {value}"))),
            None => {
                Ok(Plan { placement: candidates.iter().take(1).cloned().collect(), warnings: Vec::new() })
            }
        }
    }

    fn describe(&self, spec: &DiskSpec, _: &[Segment], disk: &Disk) -> Result<Description, Error> {
        assert_ne!(spec.claim.name, "panics", "the provider has a bug");
        let source = Source { handle: disk.id.to_string(), ..Source::default() };
        Ok(Description { source, reachable_from: disk.reachable_from.clone() })
    }

    fn explain_lost_disk(&self, _: &DiskSpec) -> Error {
        Error::unavailable("lost")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(DiskId::new(volume.handle.to_lowercase()))
    }

    /// IDs may have the form `zone/name`, and `?/name` leaves the zone out.
    fn placeless_id(&self, disk: &DiskId) -> Option<DiskId> {
        Some(DiskId::new(format!("?/{}", disk.as_str().split_once('/')?.1)))
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(self)
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        self.attaches.then_some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }

    fn has_gate(&self) -> bool {
        self.is_unusual && !self.attaches
    }

    fn create_is_repeatable(&self) -> bool {
        !self.is_unusual
    }

    fn claim_annotations(&self) -> &[&str] {
        &["bad"]
    }

    fn retired_plugin(&self) -> Option<RetiredPlugin> {
        Some(RetiredPlugin { plugin: "kubernetes.io/rbd", field: "rbd", advice: "Move it." })
    }
}

impl InTree for FakeCloud {
    fn plugin(&self) -> &'static str {
        "kubernetes.io/fake"
    }

    fn field(&self) -> &'static str {
        "fakeDisk"
    }

    fn zone_key(&self) -> &'static str {
        "zone"
    }

    fn read(&self, field: &Value, zones: &[&str]) -> Result<Source, Error> {
        let name = field["name"].as_str().ok_or_else(|| Error::invalid("fakeDisk has no name"))?;
        Ok(Source { handle: format!("{}/{name}", zones.first().unwrap_or(&"?")), ..Source::default() })
    }

    fn write(&self, source: &Source, fs_type: Option<&str>) -> Value {
        json!({"name": source.handle, "fsType": fs_type})
    }

    fn region_of(&self, _: &str) -> Option<String> {
        Some("north".into())
    }
}

impl AttachRules for FakeCloud {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        node.provider_id.or(node.node_id).map(MachineId::new).ok_or_else(|| Error::invalid("unregistered"))
    }

    fn check(&self, _: &Volume) -> Result<(), Error> {
        Ok(())
    }

    fn pick_device(&self, _: &DiskId, taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        let free = (0..8).map(|lun| Device::new(lun.to_string())).find(|device| !taken.contains(device));
        free.map(Some).ok_or_else(|| Error::new(ErrorClass::MachineFull, "no device"))
    }

    fn growth(&self, _: &DiskId, _: Size) -> Option<Operation> {
        self.state().growth.clone()
    }

    fn publish(&self, _: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        Ok(attachment.device.iter().map(|device| ("lun".into(), device.to_string())).collect())
    }

    fn published_device(&self, published: &Properties) -> Option<Device> {
        published.get("lun").map(|lun| Device::new(lun.as_str()))
    }
}

#[async_trait]
impl Account for FakeCloud {
    fn id(&self) -> &AccountId {
        &self.account
    }

    async fn create(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
        _: u32,
    ) -> Result<Created, Error> {
        let disk = Disk {
            size: spec.size,
            reachable_from: placement.to_vec(),
            ..super::disk(spec.name.as_str(), Vec::new())
        };
        self.state().members = call.members();
        if std::mem::take(&mut self.state().drops_next_create) {
            return Err(Error::unavailable("no answer").uncertain());
        }
        let work = Box::new(|state: &mut State| _ = state.disks.insert(disk.id.clone(), disk));
        self.begin(call, "create", 1, work).await.map(Created::Pending)
    }

    async fn find(&self, call: Call<'_>, name: &DiskName, hint: &[Segment]) -> Result<Vec<Disk>, Error> {
        let is_there = |disk: &&Disk| hint.is_empty() || disk.reachable_from == hint;
        let find = |state: &mut State| {
            Vec::from_iter(state.disks.get(&DiskId::new(name.as_str())).filter(is_there).cloned())
        };
        self.ask(call, ("find", Effect::Read, 1), find).await
    }

    async fn disks(&self, call: Call<'_>, ids: &[DiskId]) -> Reading<Disk> {
        let read = |state: &mut State| {
            ids.iter()
                .map(|id| state.disks.get(id).cloned().map_or(Presence::Absent, Presence::Present))
                .collect()
        };
        self.ask(call, ("disks", Effect::Read, ids.len()), read).await
    }

    async fn delete(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        let disk = disk.clone();
        self.begin(call, "delete", 1, Box::new(move |state| _ = state.disks.remove(&disk)))
            .await
            .map(Reply::Pending)
    }

    async fn poll(&self, call: Call<'_>, operations: &[Operation]) -> Result<Vec<OperationState>, Error> {
        let poll = |state: &mut State| {
            let state_of = |operation: &Operation| {
                let number: usize = operation.as_str().parse().unwrap();
                match (&state.operations[number].1, state.failures.get(&number)) {
                    (Some(_), _) => OperationState::Running,
                    (None, Some(error)) => OperationState::Failed(error.clone()),
                    (None, None) => OperationState::Done,
                }
            };
            operations.iter().map(state_of).collect()
        };
        self.ask(call, ("poll", Effect::Read, operations.len()), poll).await
    }

    fn attacher(&self) -> Option<&dyn Attacher> {
        self.attaches.then_some(self)
    }

    fn tagger(&self) -> Option<&dyn Tagger> {
        Some(self)
    }

    fn resizer(&self) -> Option<&dyn Resizer> {
        None
    }

    fn gatekeeper(&self) -> Option<&dyn Gatekeeper> {
        self.has_gate().then_some(self)
    }

    async fn mount_key(&self, _: Call<'_>, spec: &DiskSpec, disk: &Disk) -> Result<Option<MountKey>, Error> {
        let secret = SecretName { namespace: spec.claim.namespace.clone(), name: "key".into() };
        let contents = Secrets::from_iter([("for".into(), disk.id.to_string())]);
        Ok(self.is_unusual.then_some(MountKey { secret, contents }))
    }
}

#[async_trait]
impl Gatekeeper for FakeCloud {
    async fn admit(&self, call: Call<'_>, _: &DiskId, _: &Visit) -> Result<(), Error> {
        let intruder = self.ask(call, ("admit", Effect::Read, 1), |state| state.intruder).await?;
        intruder
            .map_or(Ok(()), |client| Err(Error::new(ErrorClass::Conflict, format!("{client} has it open"))))
    }

    async fn dismiss(
        &self,
        call: Call<'_>,
        _: &DiskId,
        visit: &Visit,
        departure: Departure,
    ) -> Result<Vec<String>, Error> {
        self.ask(call, ("dismiss", Effect::Change, 1), |state| {
            state.departures.push((visit.clone(), departure))
        })
        .await?;
        match (departure, visit.addresses.first()) {
            (Departure::Clean, _) => Ok(Vec::new()),
            (Departure::Unclean, Some(address)) => Ok(vec![address.to_string()]),
            (Departure::Unclean, None) => {
                Err(Error::new(ErrorClass::Conflict, "there is no address to fence"))
            }
        }
    }
}

impl TagRules for FakeCloud {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        Ok(label.into())
    }

    fn check_tag_value(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait]
impl Tagger for FakeCloud {
    async fn retag(&self, call: Call<'_>, _: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        let retag = |state: &mut State| {
            let seen = state.tags.iter().rfind(|(at, _)| at.elapsed() >= self.policy.read_lag * 9 / 10);
            let shown = |key: &String| seen.and_then(|(_, tags)| tags.get(key)?.as_ref());
            if changes.iter().all(|(key, value)| shown(key) == value.as_ref()) {
                return Reply::AlreadySo;
            }
            state.tags.push((Instant::now(), changes.clone()));
            Reply::Accepted
        };
        self.ask(call, ("retag", Effect::Change, 1), retag).await
    }
}

#[async_trait]
impl Attacher for FakeCloud {
    async fn machines(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Machine> {
        if self.state().hides_machines {
            return Err(Error::new(ErrorClass::Denied, "hidden"));
        }
        let read = |state: &mut State| {
            let machine = |id: &MachineId| Machine {
                uid: Some(state.generation.to_string()),
                attachments: state
                    .disks
                    .values()
                    .filter_map(|disk| disk.attachment_to(id).cloned())
                    .collect(),
                ..super::machine(id.as_str(), 8, &[])
            };
            ids.iter().map(machine).map(Presence::Present).collect()
        };
        let reply = self.ask(call, ("machines", Effect::Read, ids.len()), read).await;
        let takes = self.state().next_machine_reply_takes.take();
        if let Some(takes) = takes {
            tokio::time::sleep(takes).await;
        }
        reply
    }

    async fn power(&self, call: Call<'_>, ids: &[MachineId]) -> Reading<Power> {
        let read = |state: &mut State| {
            let power = |id| state.power.get(id).copied().unwrap_or(Some(Power::Running));
            ids.iter().map(|id| power(id).map_or(Presence::Absent, Presence::Present)).collect()
        };
        self.ask(call, ("power", Effect::Read, ids.len()), read).await
    }

    async fn places(&self, _: Call<'_>, ids: &[MachineId]) -> Option<Reading<Segment>> {
        let place = |id: &MachineId| Presence::Present(Segment::from([("rack".into(), id.to_string())]));
        self.is_unusual.then(|| Ok(ids.iter().map(place).collect()))
    }

    async fn update(&self, call: Call<'_>, machine: &MachineId, changes: &[Change]) -> Result<Reply, Error> {
        let unseen_attach = self.state().unseen_attach;
        match unseen_attach {
            Some((ends, _)) if Instant::now() < ends => {
                return Err(Error::new(ErrorClass::Conflict, "an earlier change has not finished"));
            }
            Some((_, shows)) if Instant::now() < shows => return Ok(Reply::AlreadySo),
            _ => {}
        }
        if let Some(bad) =
            changes.iter().map(Change::disk).find(|disk| self.state().spoilers.contains_key(disk))
        {
            let scope = self.state().spoilers[bad].clone();
            self.ask(call, ("update", Effect::Change, changes.len()), |_| ()).await?;
            return Err(Error::invalid("spoiled").only(scope));
        }
        let (count, machine, changes) = (changes.len(), machine.clone(), changes.to_vec());
        let work = move |state: &mut State| {
            for change in changes {
                let attachments = &mut state.disks.get_mut(change.disk()).unwrap().attachments;
                attachments.retain(|held| held.machine != machine);
                if let Change::Attach { disk, device, .. } = change {
                    attachments.push(Attachment {
                        disk,
                        machine: machine.clone(),
                        device,
                        state: AttachmentState::Attached,
                        read_only: false,
                    });
                }
            }
        };
        self.begin(call, "update", count, Box::new(work)).await.map(Reply::Pending)
    }
}
