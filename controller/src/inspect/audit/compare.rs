//! The findings of one driver, from what has been read.

use std::{collections::BTreeSet, time::Duration};

use hawser_provider::{Disk, DiskId, DiskState, Owner, Size, SnapshotId, SnapshotState, Stocked};
use jiff::Timestamp;

use super::{
    Finding,
    FindingKind::{self, *},
    evidence::{Evidence, snapshot_of},
};
use crate::{
    inspect::{Held, HeldState, Lens},
    jobs::{Outlook, attachment::decide, verify},
    names,
    objects::{Object, PersistentVolume},
};

#[derive(Default)]
pub(super) struct Comparison {
    pub(super) findings: Vec<Finding>,
    /// What the findings rest on.
    pub(super) disks: BTreeSet<DiskId>,
    pub(super) snapshots: BTreeSet<SnapshotId>,
    pub(super) note: Option<String>,
}

struct Comparer<'a> {
    lens: Lens<'a>,
    evidence: &'a Evidence,
    so_far: Comparison,
}

impl Comparison {
    pub(super) fn of(lens: Lens<'_>, evidence: &Evidence, stuck_after: Duration) -> Self {
        let mut comparer = Comparer { lens, evidence, so_far: Self::default() };
        lens.volumes().for_each(|pv| comparer.volume(pv));
        comparer.held_disks();
        comparer.listed_disks();
        comparer.snapshots();
        comparer.finalizers(stuck_after);
        comparer.so_far
    }

    pub(super) fn rests_on_the_cloud(&self) -> bool {
        !(self.disks.is_empty() && self.snapshots.is_empty())
    }
}

impl Comparer<'_> {
    fn volume(&mut self, pv: &PersistentVolume) {
        let view = self.lens.view;
        let id = match view.disk_of(pv) {
            Ok((id, _)) => id,
            Err(problem) => return self.lens.inspector.miss(format!("{}: {problem}", pv.subject())),
        };
        let (Some(seen), capacity) = (self.evidence.disk(&id), pv.capacity().ok()) else { return };
        let claim = view.claim_of(pv);
        let whose = claim.map_or_else(|| "no claim".into(), |claim| claim.subject().to_string());
        let before = self.so_far.findings.len();
        match seen {
            // Its object is about to follow it.
            None if pv.status.phase == "Released" && pv.spec.persistent_volume_reclaim_policy == "Delete" => {
            }
            None => {
                let evidence = format!("the cloud has no disk {id}; it serves {whose}");
                self.report(MissingDisk, pv.subject(), capacity, None, evidence);
            }
            Some(disk) => {
                let is_resizing = claim.is_some_and(|claim| claim.requested_size().ok() > capacity);
                if let Some(capacity) =
                    capacity.filter(|capacity| !is_resizing && differs(*capacity, disk.size))
                {
                    let evidence = format!("disk {id} has {}; it serves {whose}", disk.size);
                    self.report(SizeDiffers, pv.subject(), Some(capacity), None, evidence);
                }
                self.attachments(pv, disk, &whose);
            }
        }
        if self.so_far.findings.len() > before {
            self.so_far.disks.insert(id);
        }
    }

    fn attachments(&mut self, pv: &PersistentVolume, disk: &Disk, whose: &str) {
        let view = self.lens.view;
        let Some(rules) = view.provider.attach_rules() else { return };
        let (mut expected, mut is_certain) = (BTreeSet::new(), true);
        for attachment in view.attachments_of_disk(&disk.id) {
            let Ok(wanted) = decide::wanted(view, rules, attachment) else {
                is_certain = false;
                continue;
            };
            expected.extend(wanted.recorded.iter().map(|target| target.machine.clone()));
            expected.insert(wanted.machine.clone());
            let is_its = verify::is_live(attachment) && attachment.volume_name() == Some(pv.name());
            if is_its && disk.attachment_to(&wanted.machine).is_none() {
                let (node, machine) = (attachment.node(), &wanted.machine);
                let evidence = format!("disk {} of {whose} is not on node {node} ({machine})", disk.id);
                self.report(AttachedOnlyInCluster, attachment.subject(), None, None, evidence);
            }
        }
        for held in disk.attachments.iter().filter(|held| is_certain && !expected.contains(&held.machine)) {
            let place = match view.hosts.nodes_on(&held.machine).next() {
                Some(node) => format!("node {node} ({}), with no VolumeAttachment", held.machine),
                None => format!("{}, a machine outside this cluster", held.machine),
            };
            self.report(
                AttachedOnlyInCloud,
                &disk.id,
                None,
                None,
                format!("the disk of {whose} is on {place}"),
            );
        }
    }

    fn held_disks(&mut self) {
        for pv in self.lens.volumes() {
            if let Some(Held { namespace, claim, since, expires, .. }) = self.held(pv) {
                let evidence = format!("released by pvc/{namespace}/{claim}; held until {expires:.0}");
                self.report(HeldDisk, pv.subject(), pv.capacity().ok(), Some(since), evidence);
            }
        }
    }

    fn held(&self, pv: &PersistentVolume) -> Option<Held> {
        Held::of(pv, self.lens.driver()).filter(|held| held.state != HeldState::Deleting)
    }

    fn listed_disks(&mut self) {
        let (view, evidence) = (self.lens.view, self.evidence);
        let awaited = view.claims.values().filter(|claim| claim.is_unbound() || claim.is_provisioning());
        let awaited = BTreeSet::from_iter(awaited.map(|claim| claim.disk_name().to_string()));
        // A handle may leave its place to a Secret, and so name a listed disk by another ID.
        let named = self.lens.volumes().filter_map(|pv| Some(view.disk_of(pv).ok()?.0));
        let unlisted = named.filter(|id| !evidence.disks.contains_key(id) && evidence.disk(id) != Some(None));
        let unlisted = BTreeSet::from_iter(unlisted.map(|id| last_part(id.as_str()).to_owned()));
        for (id, (listed, _)) in &evidence.disks {
            if view.knows_disk(id) {
                if let Owner::AnotherCluster(mark) = &listed.owner {
                    self.so_far.note = Some(format!(
                        "This cluster uses disks with another cluster's mark, such as {id} with {mark}. If that is \
                         this cluster's ID, give it as --cluster-id, or no orphan with it is reported"
                    ));
                }
                continue;
            }
            let Some(Some(disk)) = evidence.disk(id) else { continue };
            if unlisted.contains(last_part(id.as_str())) {
                continue;
            }
            // Its volume may spell the handle in a way that cannot be read.
            let is_spoken_for = |name: &String| awaited.contains(name) || self.has_unreadable_volume(name);
            if disk.state == DiskState::Deleting || listed.made_as.as_ref().is_some_and(is_spoken_for) {
                continue;
            }
            let holders = Vec::from_iter(disk.attachments.iter().map(|held| held.machine.as_str()));
            let held = (!holders.is_empty()).then(|| format!("attached to {}", holders.join(" and ")));
            // A disk keeps its marks when a volume written by hand moves it to another cluster.
            let is_elsewhere =
                disk.attachments.iter().any(|held| view.hosts.nodes_on(&held.machine).next().is_none());
            let ours = if is_elsewhere { UnattributedDisk } else { OrphanedDisk };
            if self.unnamed([ours, UnattributedDisk], id, listed, disk.size, held) {
                self.so_far.disks.insert(id.clone());
            }
        }
    }

    fn has_unreadable_volume(&self, name: &str) -> bool {
        self.lens.view.volumes.named(name).is_some_and(|pv| self.lens.view.disk_of(pv).is_err())
    }

    fn snapshots(&mut self) {
        let (lens, evidence) = (self.lens, self.evidence);
        let view = lens.view;
        for content in
            view.contents.values().filter(|it| it.status.ready_to_use && !it.metadata.is_deleting())
        {
            if let Some(id) = snapshot_of(lens, content).filter(|id| evidence.is_snapshot_gone(id)) {
                let owner = content.spec.volume_snapshot_ref.key();
                let evidence = format!("the cloud has no snapshot {id}; it serves VolumeSnapshot {owner}");
                self.report(MissingSnapshot, content.subject(), None, None, evidence);
                self.so_far.snapshots.insert(id);
            }
        }
        if view.contents.require_whole().is_err() {
            return;
        }
        let awaited = view.contents.values().filter(|content| !content.status.ready_to_use);
        let awaited = BTreeSet::from_iter(awaited.map(|content| content.snapshot_name().to_string()));
        for (id, (listed, _)) in &evidence.snapshots {
            let is_wanted = view.contents_naming(id).next().is_some()
                || listed.made_as.as_ref().is_some_and(|name| awaited.contains(name));
            if !is_wanted
                && listed.item.state != SnapshotState::Deleting
                && self.unnamed([OrphanedSnapshot, UnattributedSnapshot], id, listed, listed.item.size, None)
            {
                self.so_far.snapshots.insert(id.clone());
            }
        }
    }

    /// Reports what nothing in the cluster names, unless it is another cluster's. Returns whether it is an orphan.
    fn unnamed<T>(
        &mut self,
        [orphaned, unattributed]: [FindingKind; 2],
        id: impl ToString,
        listed: &Stocked<T>,
        size: Size,
        more: Option<String>,
    ) -> bool {
        let (kind, mark) = match &listed.owner {
            Owner::ThisCluster(mark) => (orphaned, mark.clone()),
            Owner::AnotherCluster(_) => return false,
            Owner::Unknown => (unattributed, "no cluster's mark".into()),
        };
        let made = listed.made_for.as_ref().map(|owner| format!("made for {owner}"));
        let made = made.or_else(|| listed.made_as.as_ref().map(|name| format!("made as {name}")));
        let evidence = Vec::from_iter([Some(mark), made, more].into_iter().flatten()).join("; ");
        let since = listed.created.and_then(|time| time.try_into().ok());
        self.report(kind, id, Some(size), since, evidence);
        kind == orphaned
    }

    fn finalizers(&mut self, stuck_after: Duration) {
        let (lens, view) = (self.lens, self.lens.view);
        let cluster_id = &lens.inspector.cluster_id;
        for claim in view.cache.claims.values().filter(|claim| claim.metadata.is_deleting()) {
            let named =
                claim.metadata.annotation(names::STORAGE_PROVISIONER).is_some_and(|it| view.answers_to(it));
            if named
                || view
                    .volumes
                    .named(&claim.spec.volume_name)
                    .is_some_and(|pv| pv.is_served_by(lens.driver()))
            {
                self.stuck(&**claim, stuck_after, || Outlook::of_claim(view, claim, cluster_id));
            }
        }
        for pv in lens.volumes() {
            if self.held(pv).is_none() {
                self.stuck(&**pv, stuck_after, || Outlook::of_volume(view, pv));
            }
        }
        for one in view.cache.attachments.values().filter(|one| one.spec.attacher == lens.driver()) {
            self.stuck(&**one, stuck_after, || Outlook::of_attachment(view, one));
        }
        for content in view.cache.contents.values().filter(|content| content.spec.driver == lens.driver()) {
            self.stuck(&**content, stuck_after, || Outlook::of_content(view, content, cluster_id));
        }
    }

    fn stuck(&mut self, object: &impl Object, after: Duration, outlook: impl FnOnce() -> Option<Outlook>) {
        let (meta, now) = (object.meta(), self.lens.inspector.now);
        let is_overdue = |at: &Timestamp| now >= *at && now.duration_since(*at).unsigned_abs() >= after;
        let Some(since) = meta.deletion_timestamp.and_then(|moment| moment.time()).filter(is_overdue) else {
            return;
        };
        let cause = outlook().and_then(|it| it.problem).map(|it| format!("; {it}")).unwrap_or_default();
        let evidence =
            format!("deleted, but held by {}{cause}", Vec::from_iter(meta.finalizers.iter()).join(", "));
        self.report(StuckFinalizer, object.subject(), None, Some(since), evidence);
    }

    fn report(
        &mut self,
        kind: FindingKind,
        object: impl ToString,
        size: Option<Size>,
        since: Option<Timestamp>,
        evidence: String,
    ) {
        let (driver, object) = (self.lens.driver(), object.to_string());
        let bytes = size.map(Size::bytes).filter(|bytes| *bytes > 0);
        self.so_far.findings.push(Finding { kind, driver, object, bytes, since, evidence });
    }
}

fn last_part(id: &str) -> &str {
    id.rsplit_once('/').map_or(id, |(_, last)| last)
}

/// Clouds round up to whole GiB, and some do not say.
fn differs(capacity: Size, actual: Size) -> bool {
    actual.bytes() > 0
        && (actual < capacity || actual.in_units_of(Size::GIB) > capacity.in_units_of(Size::GIB))
}
