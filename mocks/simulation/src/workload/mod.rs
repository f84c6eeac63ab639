//! What people do to the cluster and the cloud while the controller works.

mod classes;
mod console;
mod copies;
mod labels;
mod nodes;
mod outages;
mod snapshots;
mod trash;

use std::time::Duration;

use hawser_mock_apiserver::Kind;
use hawser_provider::{DiskId, MachineId};
use serde_json::{Value, json};

use crate::{
    cluster::{DRIVER, Volume},
    dice::Dice,
    kubernetes::Kubernetes,
    world::State,
};

const ZONES: [&str; 2] = ["east", "west"];
/// Few, so that names are used again.
const CLAIMS: [&str; 5] = ["a", "b", "c", "d", "e"];
const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];
const SHARE_WITH_COPIES: f64 = 0.3;

/// It says what it did, or `None` if there was nothing to do it to.
type Deed = fn(&mut Workload, &mut State) -> Option<String>;

/// Each with its weight. Every run has the first three.
pub(crate) const DEEDS: [(&str, u32, Deed); 20] = [
    ("claims made", 8, Workload::make_claim),
    ("pods moved", 8, Workload::move_pod),
    ("claims deleted", 3, Workload::delete_claim),
    ("claims deleted while their disk is made", 2, Workload::abandon_claim),
    ("claims grown", 4, Workload::grow_claim),
    ("claims copied", 1, Workload::copy_claim),
    ("classes made again", 1, Workload::remake_class),
    ("volumes retained", 1, Workload::retain_volume),
    ("volumes deleted while bound", 1, Workload::delete_volume),
    ("disks given a second volume", 1, Workload::alias_volume),
    ("nodes added", 2, Workload::add_node),
    ("nodes removed", 1, Workload::remove_node),
    ("nodes replaced", 2, Workload::replace_node),
    ("nodes cut off or brought back", 2, Workload::cut_off_node),
    ("addresses given to an outside machine", 5, Workload::give_address_away),
    ("disks attached from outside", 2, Workload::attach_by_hand),
    ("disks detached from outside", 2, Workload::detach_by_hand),
    ("disks deleted from outside", 1, Workload::delete_by_hand),
    ("watches delayed", 3, Workload::delay_watch),
    ("watches dropped", 2, Workload::drop_watches),
];

/// For runs with copies. Each of them has the first two.
pub(crate) const COPYING_DEEDS: [(&str, u32, Deed); 12] = [
    ("snapshots taken", 12, Workload::take_snapshot),
    ("snapshots deleted", 8, Workload::delete_snapshot),
    ("snapshots restored", 10, Workload::restore_snapshot),
    ("snapshots given another content", 8, Workload::import_snapshot),
    ("snapshot contents deleted", 5, Workload::delete_content),
    ("snapshot policies changed", 3, Workload::change_policy),
    ("snapshot watches delayed", 3, Workload::delay_snapshot_watch),
    ("claims cloned", 6, Workload::clone_claim),
    ("sources deleted while they are copied", 8, Workload::delete_source),
    ("claims made with an attributes class", 2, Workload::make_claim_with_class),
    ("attributes classes changed", 12, Workload::change_class),
    ("attributes classes changed with the size", 5, Workload::change_class_and_size),
];

/// For runs with failover or held detaches. Each of them has the first three.
pub(crate) const OUTAGE_DEEDS: [(&str, u32, Deed); 9] = [
    ("machines powered off", 16, Workload::power_off),
    ("machines started", 20, Workload::power_on),
    ("busy nodes cut off", 12, Workload::isolate),
    ("zones powered off", 8, Workload::power_off_zone),
    ("machines hibernated", 10, Workload::hibernate),
    ("machines ended under their nodes", 4, Workload::end_machine),
    ("operators' taints put on or taken off", 4, Workload::taint_by_hand),
    ("Hawser's taints taken off by hand", 4, Workload::overrule),
    ("watches of nodes delayed", 6, Workload::delay_node_watch),
];

/// For runs with a holding period. Each of them has the first two.
pub(crate) const TRASH_DEEDS: [(&str, u32, Deed); 4] = [
    ("bound claims deleted", 8, Workload::release_volume),
    ("held volumes restored", 20, Workload::restore_volume),
    ("rivals for held volumes", 4, Workload::make_rival_claim),
    ("held volumes deleted", 8, Workload::delete_held_volume),
];

pub(crate) const LABEL_DEEDS: [(&str, u32, Deed); 1] = [("labels changed", 16, Workload::change_label)];

pub(crate) struct Workload {
    pub(crate) kubernetes: Kubernetes,
    /// Whether people use snapshots, clones and attributes classes.
    pub(crate) has_copies: bool,
    /// Each as often as its weight.
    choices: Vec<(&'static str, Deed)>,
    /// Machines that still run, although their nodes have gone or have others.
    abandoned: Vec<MachineId>,
    restores: Vec<trash::Restore>,
}

impl Workload {
    pub(crate) fn new(kubernetes: Kubernetes, state: &mut State) -> Self {
        let choices = choose(&DEEDS, 3, 0.5, &mut state.dice);
        let has_copies = state.dice.chance(SHARE_WITH_COPIES);
        let mut workload =
            Self { kubernetes, has_copies, choices, abandoned: Vec::new(), restores: Vec::new() };
        let options = state.checker.options;
        for (is_on, deeds, always) in [
            (options.has_outages(), &OUTAGE_DEEDS[..], 3),
            (options.holding_period.is_some(), &TRASH_DEEDS[..], 2),
            (options.copies_labels, &LABEL_DEEDS[..], 1),
        ] {
            if is_on {
                workload.choices.extend(choose(deeds, always, 0.7, &mut state.dice));
            }
        }
        state.cloud.permissive = state.dice.chance(0.3);
        for zone in ZONES {
            let outsider = state.cloud.launch(&format!("outsider-{zone}"), zone);
            state.checker.outsiders.insert(outsider);
        }
        let stranger = state.cloud.create_by_hand("stranger", ZONES[0]);
        if has_copies {
            workload.choices.extend(choose(&COPYING_DEEDS, 2, 0.7, &mut state.dice));
            workload.prepare_snapshots(&stranger, state);
            workload.make_attributes_classes();
        }
        state.checker.kept.insert(stranger);
        for (name, zone) in NODES.into_iter().zip([ZONES[0], ZONES[0], state.dice.one_of(ZONES)]) {
            workload.launch_node(name, zone, state);
        }
        // Otherwise a short storm is over before any pod has its disk.
        for name in &CLAIMS
            [..state.dice.one_of([0, 1, 2]) + usize::from(has_copies) + 2 * usize::from(options.are_any_on())]
        {
            workload.claim(name, &mut state.dice);
        }
        workload
    }

    pub(crate) fn act(&mut self, state: &mut State) {
        let Some(&(what, deed)) = state.dice.pick(&self.choices) else { return };
        if let Some(done) = deed(self, state) {
            state.log.count(what);
            state.log.note(format_args!("SOMEONE   {done}"));
        }
    }

    /// Does what the controller's events would ask of an operator.
    pub(crate) fn calm_down(&mut self, state: &mut State) {
        self.kubernetes.calm_down();
        self.wake_machines(state);
        self.correct_classes(state);
        for machine in std::mem::take(&mut self.abandoned) {
            state.cloud.terminate(&machine);
        }
        let is_lost = |name| {
            state
                .cluster
                .volumes
                .get(name)
                .is_some_and(|volume| state.checker.deleted_by_hand.contains(&volume.disk))
        };
        for (name, _) in state.cluster.claims.iter().filter(|(_, claim)| is_lost(&claim.volume)) {
            self.remove(Kind::Claim, name);
        }
        let disks = state.cloud.truth().disks.iter();
        let held: Vec<_> = disks
            .filter(|(_, disk)| disk.holders.iter().any(|holder| holder.by_hand))
            .map(|(id, _)| id.clone())
            .collect();
        for disk in held {
            console::take_away(&disk, state);
        }
    }

    /// A repair never detaches, so when its attach fails, its event asks for the pod to be restarted.
    pub(crate) fn restart_stranded_pods(&self, State { cluster, cloud, checker, .. }: &State) {
        let disturbed = cluster
            .attachments
            .iter()
            .filter(|(_, one)| one.is_live() && checker.disturbed.contains(&one.uid));
        for (name, _) in
            disturbed.filter(|(_, one)| one.disk.as_ref().is_some_and(|disk| cloud.has_stalled(disk)))
        {
            _ = self.kubernetes.api.delete(Kind::Attachment, name);
        }
    }

    /// Called again until nothing is left. A volume that is to be deleted is left to the controller.
    pub(crate) fn clear_out(&self, state @ State { cluster, .. }: &State) {
        self.clear_out_snapshots(state);
        let api = &self.kubernetes.api;
        for (name, _) in cluster.claims.iter().filter(|(_, claim)| !claim.deleting) {
            self.remove(Kind::Claim, name);
        }
        let is_kept = |volume: &Volume| cluster.volumes_of(&volume.disk).any(|(_, volume)| volume.retained);
        for (name, volume) in cluster.volumes.iter().filter(|(_, volume)| is_kept(volume)) {
            if !volume.retained {
                let metadata = json!({"annotations": {"hawser.dev/trash": null}});
                let spec = json!({"persistentVolumeReclaimPolicy": "Retain"});
                _ = api.patch(Kind::Volume, name, json!({"metadata": metadata, "spec": spec}));
            } else if !volume.deleting && cluster.volumes_of(&volume.disk).all(|(_, volume)| volume.retained)
            {
                _ = api.delete(Kind::Volume, name);
            }
        }
    }

    fn make_claim(&mut self, state: &mut State) -> Option<String> {
        let name = unused_claim_name(state)?;
        self.claim(name, &mut state.dice);
        Some(format!("makes claim {name}"))
    }

    fn claim(&self, name: &str, dice: &mut Dice) {
        self.kubernetes.create(Kind::Claim, json!({"metadata": {"name": name}, "spec": claim_spec(dice)}));
    }

    /// Deletes a claim or a snapshot, if it is there.
    fn remove(&self, kind: Kind, name: &str) {
        _ = self.kubernetes.api.delete(kind, &format!("default/{name}"));
    }

    /// As a backup tool would, with Hawser's finalizer and record.
    fn copy_claim(&mut self, state: &mut State) -> Option<String> {
        let name = unused_claim_name(state)?;
        let (original, _) = state.dice.pick(
            state.cluster.claims.iter().filter(|(_, claim)| claim.guarded && claim.volume.is_empty()),
        )?;
        let claim = self.kubernetes.api.get(Kind::Claim, &format!("default/{original}"))?;
        let metadata = json!({"name": name, "annotations": claim["metadata"]["annotations"], "finalizers": claim["metadata"]["finalizers"]});
        self.kubernetes.create(Kind::Claim, json!({"metadata": metadata, "spec": claim["spec"]}));
        Some(format!("copies claim {original} to {name}"))
    }

    fn delete_claim(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let name = dice.pick(cluster.claims.keys())?;
        self.kubernetes.api.delete(Kind::Claim, &format!("default/{name}")).ok()?;
        Some(format!("deletes claim {name}"))
    }

    fn abandon_claim(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let (name, _) =
            dice.pick(cluster.claims.iter().filter(|(_, claim)| claim.guarded && !claim.deleting))?;
        self.kubernetes.api.delete(Kind::Claim, &format!("default/{name}")).ok()?;
        Some(format!("deletes claim {name}"))
    }

    fn grow_claim(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let (name, claim) =
            dice.pick(cluster.claims.iter().filter(|(_, claim)| claim.capacity.bytes() > 0))?;
        let size = format!("{}Gi", (claim.request.bytes() >> 30) + 1);
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        self.kubernetes.api.patch(Kind::Claim, &format!("default/{name}"), patch).ok()?;
        Some(format!("grows claim {name} to {size}"))
    }

    fn remake_class(&mut self, state: &mut State) -> Option<String> {
        let name = state.dice.one_of(["late", "now"]);
        self.kubernetes.make_class(name);
        Some(format!("makes class {name} again"))
    }

    fn move_pod(&mut self, state: &mut State) -> Option<String> {
        let volume = state.dice.pick(self.kubernetes.pods.keys())?.clone();
        self.kubernetes.pods.remove(&volume);
        Some(format!("evicts the pod of {volume}"))
    }

    fn retain_volume(&mut self, state: &mut State) -> Option<String> {
        // One that is just being restored has that policy already.
        let (name, disk) = bound_volume(state).filter(|(name, _)| !state.cluster.volumes[name].held)?;
        self.kubernetes
            .api
            .patch(Kind::Volume, &name, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
            .ok()?;
        state.checker.kept.insert(disk);
        Some(format!("sets {name} to Retain"))
    }

    fn delete_volume(&mut self, state: &mut State) -> Option<String> {
        let (name, _) = bound_volume(state)?;
        self.kubernetes.api.delete(Kind::Volume, &name).ok()?;
        Some(format!("deletes {name} ahead of its claim"))
    }

    fn alias_volume(&mut self, state: &mut State) -> Option<String> {
        let (name, disk) = bound_volume(state)?;
        let affinity = self.kubernetes.api.get(Kind::Volume, &name)?["spec"]["nodeAffinity"].take();
        let source = json!({"driver": DRIVER, "volumeHandle": disk});
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": source, "nodeAffinity": affinity});
        self.kubernetes
            .api
            .create(Kind::Volume, json!({"metadata": {"name": format!("alias-{name}")}, "spec": spec}))
            .ok()?;
        state.checker.kept.insert(disk);
        Some(format!("writes a second volume for the disk of {name}"))
    }

    fn delay_watch(&mut self, State { dice, .. }: &mut State) -> Option<String> {
        let kind = dice.one_of([
            Kind::Claim,
            Kind::Volume,
            Kind::Attachment,
            Kind::Node,
            Kind::CsiNode,
            Kind::StorageClass,
        ]);
        let lag = watch_lag(dice);
        self.kubernetes.api.set_watch_lag_of(kind, lag);
        Some(format!("delays the watch of each {kind:?} by {lag:?}"))
    }

    fn drop_watches(&mut self, state: &mut State) -> Option<String> {
        let must_list = state.dice.chance(0.5);
        if must_list {
            self.kubernetes.api.compact();
        }
        self.kubernetes.api.drop_watches();
        Some(format!("drops the watches{}", if must_list { " and their history" } else { "" }))
    }
}

/// The first `always` of `deeds`, and each of the others by `chance`.
fn choose(
    deeds: &[(&'static str, u32, Deed)],
    always: usize,
    chance: f64,
    dice: &mut Dice,
) -> Vec<(&'static str, Deed)> {
    let chosen = deeds.iter().enumerate().filter(|(position, _)| *position < always || dice.chance(chance));
    chosen.flat_map(|(_, &(what, weight, deed))| vec![(what, deed); weight as usize]).collect()
}

fn claim_spec(dice: &mut Dice) -> Value {
    let (class, size) = (dice.one_of(["late", "now"]), dice.one_of(["1Gi", "2Gi", "5Gi"]));
    json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

fn watch_lag(dice: &mut Dice) -> Duration {
    let most = dice.one_of([0, 1, 5, 40]);
    dice.seconds(0, most)
}

fn unused_claim_name(State { dice, cluster, .. }: &mut State) -> Option<&'static str> {
    dice.pick(CLAIMS.into_iter().filter(|name| !cluster.claims.contains_key(*name)))
}

/// One whose claim is staying, and its disk.
fn bound_volume(State { dice, cluster, .. }: &mut State) -> Option<(String, DiskId)> {
    let claim =
        dice.pick(cluster.claims.values().filter(|claim| !claim.deleting && claim.capacity.bytes() > 0))?;
    Some((claim.volume.clone(), cluster.volumes.get(&claim.volume)?.disk.clone()))
}
