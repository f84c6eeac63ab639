//! What must come about once the faults have stopped. Each function names something that has not.

use hawser_provider::{Power, Size};

use crate::{
    cloud::UNFIT_VALUE,
    cluster::{Attachment, Claim, Content, Volume},
    kubernetes::Kubernetes,
    options::COPIED_LABELS,
    world::State,
};

pub(crate) fn unfinished(kubernetes: &Kubernetes, state: &State) -> Option<String> {
    unfinished_volume(kubernetes, state)
        .or_else(|| unfinished_class(state))
        .or_else(|| unfinished_snapshot(state))
        .or_else(|| unlifted_taint(state))
        .or_else(|| unfinished_tags(state))
}

/// While the machines that are off or gone stay so.
pub(crate) fn stranded(
    kubernetes: &Kubernetes,
    State { cluster, cloud, checker, .. }: &State,
) -> Option<String> {
    checker.options.failover?;
    let (name, _) = kubernetes.nodes.iter().find(|(name, node)| {
        let is_overruled = cluster.nodes.get(*name).is_some_and(|it| it.recorded && !it.has_hawsers());
        cloud.truth().power(&node.machine).is_none_or(|power| power == Power::Off)
            && !is_overruled
            && cluster.attachments_on(name).any(|one| one.attached)
    })?;
    Some(format!("the dead node {name} keeps its volumes"))
}

fn unlifted_taint(State { cluster, .. }: &State) -> Option<String> {
    let (name, taints) = cluster.nodes.iter().find(|(_, taints)| taints.has_hawsers() || taints.recorded)?;
    Some(format!("node {name} is left with {taints:?}"))
}

fn unfinished_tags(State { cluster, cloud, .. }: &State) -> Option<String> {
    cloud.truth().disks.iter().find_map(|(id, disk)| {
        let (claim, is_shared) = (cluster.claims_of(id).next()?, cluster.volumes_of(id).count() > 1);
        let wanted = |key: &str| claim.labels[key].as_str().filter(|it| *it != UNFIT_VALUE && !is_shared);
        let is_so =
            COPIED_LABELS.into_iter().all(|key| disk.tags.get(key).map(String::as_str) == wanted(key));
        (!is_so).then(|| format!("disk {id} has the tags {:?} for the labels {}", disk.tags, claim.labels))
    })
}

fn unfinished_volume(kubernetes: &Kubernetes, State { cluster, cloud, .. }: &State) -> Option<String> {
    let is_served = |claim: &Claim| {
        let volume = cluster.volumes.get(&claim.volume);
        let disk = volume.and_then(|volume| cloud.truth().disks.get(&volume.disk));
        let sizes = [Some(claim.capacity), volume.map(|volume| volume.capacity), disk.map(|disk| disk.size)];
        // A restored claim may ask for less than it gets, and the last one may have gone in the middle of a resize.
        let fits = |size: Option<Size>| {
            size == Some(claim.request) || claim.is_restored() && size > Some(claim.request)
        };
        !claim.deleting
            && volume.is_some_and(|volume| !volume.held)
            && !claim.guarded
            && !claim.protected
            && claim.intent.is_none()
            && sizes.into_iter().all(fits)
    };
    if let Some((name, claim)) = cluster.claims.iter().find(|(_, claim)| !is_served(claim)) {
        return Some(format!("claim {name} is {claim:?}"));
    }
    let is_due = |volume: &&Volume| {
        volume.released && cluster.volumes_of(&volume.disk).all(|(_, volume)| !volume.retained)
    };
    if let Some(volume) = cluster.volumes.values().find(is_due) {
        return Some(format!("{volume:?} is not reclaimed"));
    }
    let is_amiss = |one: &&Attachment| {
        let disk = one.disk.as_ref().and_then(|disk| cloud.truth().disks.get(disk));
        let is_in_place =
            kubernetes.nodes.get(&one.node).is_some_and(|node| one.is_in_place(&node.machine, cloud.truth()));
        // The controller refuses to attach a volume that is being deleted.
        let is_refused =
            !one.deleting && cluster.volumes.get(&one.volume).is_some_and(|volume| volume.deleting);
        let is_done = one.is_live() && is_in_place && disk.is_some_and(|disk| disk.size == one.size);
        !is_refused && !is_done
    };
    let amiss = cluster.attachments.values().find(is_amiss)?;
    Some(format!("{amiss:?} has {:?}", amiss.disk.as_ref().and_then(|disk| cloud.truth().disks.get(disk))))
}

fn unfinished_class(State { cluster, .. }: &State) -> Option<String> {
    let has_class = |claim: &Claim| {
        let volume = cluster.volumes.get(&claim.volume);
        let is_applied = claim.current_class == claim.class && claim.target_class.is_empty();
        !claim.modifying
            && (claim.class.is_empty() || is_applied)
            && volume.is_some_and(|volume| volume.class == claim.current_class)
    };
    let (name, claim) = cluster.claims.iter().find(|(_, claim)| !has_class(claim))?;
    Some(format!("the class of claim {name} is not settled: {claim:?}"))
}

fn unfinished_snapshot(State { cluster, cloud, .. }: &State) -> Option<String> {
    let waits_for_twin = |content: &Content| {
        let snapshot = content.handle.as_ref().and_then(|id| cloud.truth().snapshots.get_key_value(id));
        content.lets_snapshot_go()
            && snapshot.is_some_and(|(id, it)| cluster.contents_of(id, it).any(|(_, other)| !other.due))
    };
    let is_amiss = |content: &Content| {
        if content.due {
            !waits_for_twin(content)
        } else {
            content.ready && (content.being_created || content.recorded)
        }
    };
    if let Some((name, content)) = cluster.contents.iter().find(|(_, content)| is_amiss(content)) {
        return Some(format!("{name} is {content:?}"));
    }
    let (name, snapshot) = cluster.snapshots.iter().find(|(_, snapshot)| {
        let is_done = if snapshot.deleting {
            cluster.contents.get(&snapshot.content).is_some_and(waits_for_twin)
        } else {
            snapshot.ready
        };
        snapshot.protected || !is_done
    })?;
    Some(format!("snapshot {name} is {snapshot:?}, with {:?}", cluster.contents.get(&snapshot.content)))
}

pub(crate) fn leftover(State { cluster, cloud, checker, .. }: &State) -> Option<String> {
    let objects = cluster.attachments.keys().chain(cluster.claims.keys()).chain(cluster.volumes.keys());
    let objects = objects.chain(cluster.snapshots.keys()).chain(cluster.contents.keys());
    let disks = cloud
        .truth()
        .disks
        .iter()
        .filter(|(id, disk)| !checker.kept.contains(*id) || !disk.holders.is_empty());
    let snapshots = cloud.truth().snapshots.iter().filter(|(_, snapshot)| !checker.keeps(snapshot));
    objects
        .map(String::as_str)
        .chain(snapshots.map(|(id, _)| id.as_str()))
        .chain(disks.map(|(id, _)| id.as_str()))
        .next()
        .map(|name| format!("{name} is left"))
}
