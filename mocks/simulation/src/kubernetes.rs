//! The scheduler, the attach/detach controller and the kubelets. Each claim has one pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hawser_mock_apiserver::{ApiServer, Kind};
use hawser_provider::{DiskId, MachineId};
use serde_json::{Value, json};

use crate::{
    cloud::SLOTS,
    cluster::{DRIVER, SELECTED_NODE, ZONE},
    dice::Dice,
    options::Options,
    world::State,
};

/// The chance, at each step, that Kubernetes stops waiting for a node that is not ready to unmount a volume.
const GIVES_UP: f64 = 0.2;

pub(crate) struct Kubernetes {
    pub(crate) api: ApiServer,
    options: Options,
    /// It asks for the next attach while the last detach is still going, as it can after a restart.
    hasty: bool,
    /// The chance, at each step, that a kubelet unmounts a volume whose pod has gone.
    unmounts: f64,
    pub(crate) nodes: BTreeMap<String, Node>,
    /// The node of each volume's pod. A pod that is removed from here is scheduled again.
    pub(crate) pods: BTreeMap<String, String>,
}

pub(crate) struct Node {
    pub(crate) zone: &'static str,
    pub(crate) machine: MachineId,
    /// If not, its kubelet does and reports nothing.
    pub(crate) ready: bool,
    /// The disks of its pods, and those still to be unmounted.
    in_use: BTreeSet<DiskId>,
    /// Those of them that its machine may be writing to.
    pub(crate) mounted: BTreeSet<DiskId>,
    /// What its Node says: whether it is ready, and what it uses.
    reported: (bool, BTreeSet<DiskId>),
    /// When it last said otherwise about being ready.
    since: String,
}

impl Kubernetes {
    pub(crate) fn new(api: &ApiServer, options: Options, dice: &mut Dice) -> Self {
        api.spawn_storage_controllers();
        let (hasty, unmounts) = (dice.chance(0.3), dice.one_of([1.0, 1.0, 0.5, 0.15]));
        let kubernetes = Self {
            api: api.clone(),
            options,
            hasty,
            unmounts,
            nodes: BTreeMap::new(),
            pods: BTreeMap::new(),
        };
        kubernetes.make_class("late");
        kubernetes.make_class("now");
        kubernetes
    }

    pub(crate) fn calm_down(&mut self) {
        self.api.set_watch_lag(Duration::ZERO);
        self.unmounts = 1.0;
    }

    pub(crate) fn make_class(&self, name: &str) {
        _ = self.api.delete(Kind::StorageClass, name);
        let mode = if name == "late" { "WaitForFirstConsumer" } else { "Immediate" };
        let period = self
            .options
            .period_of_classes()
            .map(|period| json!({"hawser.dev/hold-for": format!("{}s", period.as_secs())}));
        let class = json!({"metadata": {"name": name, "annotations": period}, "provisioner": DRIVER, "volumeBindingMode": mode, "allowVolumeExpansion": true});
        self.create(Kind::StorageClass, class);
    }

    pub(crate) fn create(&self, kind: Kind, object: Value) {
        self.api.create(kind, object).expect("the workload makes only valid objects");
    }

    pub(crate) fn register(&mut self, name: &str, zone: &'static str, machine: MachineId, state: &mut State) {
        let (reported, since) = ((true, BTreeSet::new()), self.api.now().to_string());
        let status = node_status(&reported, &since);
        let spec = json!({"providerID": machine, "taints": [{"key": "spot", "effect": "PreferNoSchedule"}]});
        let metadata = json!({"name": name, "labels": {ZONE: zone}});
        self.create(Kind::Node, json!({"metadata": metadata, "spec": spec, "status": status}));
        let driver = json!({"name": DRIVER, "nodeID": machine, "topologyKeys": [ZONE]});
        self.create(Kind::CsiNode, json!({"metadata": {"name": name}, "spec": {"drivers": [driver]}}));
        state.checker.machines.insert(name.into(), machine.clone());
        let (in_use, mounted) = Default::default();
        self.nodes.insert(name.into(), Node { zone, machine, ready: true, in_use, mounted, reported, since });
    }

    pub(crate) fn unregister(&mut self, name: &str, state: &mut State) -> Option<Node> {
        _ = self.api.delete(Kind::Node, name);
        _ = self.api.delete(Kind::CsiNode, name);
        state.checker.machines.remove(name);
        state.checker.has_died.remove(name);
        state.checker.forget_mounts(name);
        self.nodes.remove(name)
    }

    pub(crate) fn step(&mut self, state: &mut State) {
        self.schedule(state);
        self.run_kubelets(state);
        self.attach_and_detach(state);
    }

    fn schedule(&mut self, State { cluster, cloud, dice, checker, .. }: &mut State) {
        let wanted = cluster.claims.values().filter(|claim| !claim.deleting).map(|claim| &claim.volume);
        let usable = |name: &&String| {
            cluster.volumes.get(*name).is_some_and(|volume| !checker.deleted_by_hand.contains(&volume.disk))
        };
        let wanted: BTreeSet<_> = wanted.filter(usable).collect();
        self.pods.retain(|volume, node| {
            wanted.contains(volume) && self.nodes.contains_key(node) && !cluster.is_out_of_service(node)
        });

        for (name, claim) in cluster.claims.iter().filter(|(_, claim)| !claim.deleting) {
            if claim.volume.is_empty() && claim.waits_for_scheduler && claim.selected_node.is_empty() {
                let patch =
                    json!({"metadata": {"annotations": {SELECTED_NODE: dice.pick(self.nodes.keys())}}});
                _ = self.api.patch(Kind::Claim, &format!("default/{name}"), patch);
            } else if wanted.contains(&claim.volume) && !self.pods.contains_key(&claim.volume) {
                let volume = &cluster.volumes[&claim.volume];
                let zone = cloud.truth().disks.get(&volume.disk).map(|disk| disk.zone.as_str());
                let has_room = |node: &String| {
                    self.pods.values().filter(|other| *other == node).count() < SLOTS as usize
                };
                let fitting = self
                    .nodes
                    .iter()
                    .filter(|(name, node)| node.ready && Some(node.zone) == zone && has_room(name))
                    .filter(|(name, _)| !cluster.is_out_of_service(name));
                if let Some((node, _)) = dice.pick(fitting).filter(|_| !volume.deleting) {
                    self.pods.insert(claim.volume.clone(), node.clone());
                }
            }
        }
    }

    fn run_kubelets(&mut self, State { cluster, dice, checker, .. }: &mut State) {
        for (name, node) in &mut self.nodes {
            let mut in_use = node.reported.1.clone();
            if node.ready {
                // A mount outlasts a forced detach, until kubelet gets to it.
                let is_attached = |disk: &DiskId| {
                    cluster.attachments_on(name).any(|one| one.attached && one.disk.as_ref() == Some(disk))
                };
                node.mounted.retain(|disk| is_attached(disk) && !dice.chance(self.unmounts));
                for (volume, _) in self.pods.iter().filter(|(_, node)| *node == name) {
                    if cluster.attachments_on(name).any(|one| one.volume == *volume && one.is_live()) {
                        node.mounted.insert(cluster.volumes[volume].disk.clone());
                        checker.has_died.remove(name);
                    }
                }
                checker.forced.retain(|(node_name, disk)| node_name != name || node.mounted.contains(disk));
                let pods = self.pods.iter().filter(|(_, node)| *node == name);
                let awaited = pods.map(|(volume, _)| &cluster.volumes[volume].disk);
                node.in_use = node.mounted.iter().chain(awaited).cloned().collect();
                let by_hand = checker.mounted_by_hand.iter().filter(|(_, machine)| *machine == node.machine);
                in_use = node.in_use.iter().chain(by_hand.map(|(disk, _)| disk)).cloned().collect();
            }
            let report = (node.ready, in_use);
            if report != node.reported {
                if report.0 != node.reported.0 {
                    node.since = self.api.now().to_string();
                }
                _ = self.api.patch_status(
                    Kind::Node,
                    name,
                    json!({"status": node_status(&report, &node.since)}),
                );
                node.reported = report;
            }
        }
        for (name, _) in cluster.claims.iter().filter(|(_, claim)| claim.waits_for_node) {
            _ = self.api.finish_node_resize(&format!("default/{name}"));
        }
    }

    fn attach_and_detach(&self, State { cluster, dice, log, checker, .. }: &mut State) {
        let mut staying = BTreeSet::new();
        for (name, one) in cluster.attachments.iter().filter(|(_, one)| !one.deleting) {
            let is_wanted = self.pods.get(&one.volume) == Some(&one.node);
            let uses = |node: &&Node| {
                one.is_live() && one.disk.as_ref().is_some_and(|disk| node.in_use.contains(disk))
            };
            match self.nodes.get(&one.node).filter(uses).filter(|_| !cluster.is_out_of_service(&one.node)) {
                _ if is_wanted => {}
                Some(node) if node.ready || !dice.chance(GIVES_UP) => {}
                user => {
                    user.inspect(|_| log.count("detaches forced"));
                    let mounted =
                        one.disk.iter().filter(|disk| user.is_some_and(|node| node.mounted.contains(*disk)));
                    checker.forced.extend(mounted.map(|disk| (one.node.clone(), disk.clone())));
                    _ = self.api.delete(Kind::Attachment, name);
                    continue;
                }
            }
            staying.insert(&one.volume);
        }
        for (volume, node) in self.pods.iter().filter(|(volume, _)| !staying.contains(volume)) {
            let short = Vec::from_iter(volume.split('-').take(2)).join("-");
            let name = format!("{short}-on-{node}");
            let is_blocked = !self.hasty && cluster.attachments.values().any(|other| other.volume == *volume);
            if !is_blocked && !cluster.attachments.contains_key(&name) {
                let spec =
                    json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}});
                self.create(Kind::Attachment, json!({"metadata": {"name": name}, "spec": spec}));
            }
        }
    }
}

fn node_status((ready, in_use): &(bool, BTreeSet<DiskId>), since: &str) -> Value {
    let in_use: Vec<_> = in_use.iter().map(|disk| format!("kubernetes.io/csi/{DRIVER}^{disk}")).collect();
    let ready = if *ready { "True" } else { "Unknown" };
    json!({"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}], "volumesInUse": in_use})
}
