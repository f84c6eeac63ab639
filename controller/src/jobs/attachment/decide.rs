//! What a VolumeAttachment needs next, as far as the cluster alone can tell.

use std::sync::Arc;

use hawser_provider::{AttachRules, DiskId, Error, MachineId, NodeIdentity, Volume};

use super::gate;
use crate::{
    cache::{Host, View},
    names,
    objects::{Key, Object, PersistentVolume, SecretRef, VolumeAttachment},
    problem::Problem,
    queue::{Goal, Work},
    records::{self, Target},
    report::{Activity, Subject},
};

#[derive(Debug)]
pub(crate) enum Step {
    Attach(Wanted),
    /// Bulk verify did not find the disk where the attachment says.
    Recheck(Wanted),
    Detach {
        attachment: Arc<VolumeAttachment>,
        target: Target,
        secret: Option<SecretRef>,
    },
    Gate(gate::Step, gate::Guest),
    /// For a driver that attaches nothing.
    MarkAttached(Arc<VolumeAttachment>),
    LetGo(Arc<VolumeAttachment>),
}

/// A disk, and the machine that should hold it.
#[derive(Debug)]
pub(crate) struct Wanted {
    pub(crate) attachment: Arc<VolumeAttachment>,
    pub(crate) pv: Arc<PersistentVolume>,
    pub(crate) volume: Volume,
    pub(crate) disk: DiskId,
    pub(crate) node_id: String,
    pub(crate) machine: MachineId,
    /// Where the disk was last sent, which may be an earlier machine of the same node.
    pub(crate) recorded: Option<Target>,
}

pub(super) fn decide(view: View<'_>, key: &Key, suspect: bool) -> Option<Work<Step>> {
    let attachment = view.attachments.get(key).filter(|found| found.spec.attacher == view.driver.name)?;
    let (meta, shared) = (&attachment.metadata, || Arc::clone(attachment));
    let (activity, next) =
        match (view.provider.attach_rules(), meta.is_deleting(), attachment.status.attached) {
            (None, ..) if view.provider.has_gate() => gate::decide(view, attachment)?,
            (_, true, _) if !meta.has_finalizer(&view.names.attacher_finalizer) => return None,
            (Some(rules), true, _) => (Activity::Detach, detach(view, rules, attachment)),
            (Some(rules), false, false) => (Activity::Attach, attach(view, rules, attachment)),
            (Some(rules), false, true) if suspect => {
                (Activity::Verify, Ok(Step::Recheck(wanted(view, rules, attachment).ok()?)))
            }
            (None, true, _) => (Activity::Detach, Ok(Step::LetGo(shared()))),
            (None, false, false) => (Activity::Attach, Ok(Step::MarkAttached(shared()))),
            (_, false, true) => return None,
        };
    let machine = view.hosts.get(attachment.node()).and_then(|host| host.machine.as_ref().ok());
    let goal = Goal::new(&meta.uid, (activity, machine, gate::is_vouched_for(attachment)));
    Some(Work {
        activity,
        subject: subject(view, attachment),
        goal,
        next: attachment.check_readable().and(next),
    })
}

/// The claim, which is what a user describes. Failing that, the nearest object that still exists.
pub(crate) fn subject(view: View<'_>, attachment: &VolumeAttachment) -> Subject {
    match attachment.volume_name().and_then(|name| view.volumes.named(name)) {
        Some(pv) => view.claim_of(pv).map_or_else(|| pv.subject(), |claim| claim.subject()),
        None => attachment.subject(),
    }
}

pub(crate) fn wanted(
    view: View<'_>,
    rules: &dyn AttachRules,
    attachment: &Arc<VolumeAttachment>,
) -> Result<Wanted, Problem> {
    let pv = volume_of(view, attachment)?;
    let (disk, volume) = view.disk_of(pv)?;
    let recorded = recorded(view, rules, attachment, || Ok(disk.clone()))?;
    let (node_id, machine) = match (registered(view, attachment), &recorded) {
        // While the node is away, the disk should at least stay where it was put.
        (Err(_), Some(target)) if attachment.status.attached => {
            (target.node_id.clone(), target.machine.clone())
        }
        (registered, _) => registered?,
    };
    Ok(Wanted {
        attachment: Arc::clone(attachment),
        pv: Arc::clone(pv),
        volume,
        disk: rules.localize(&disk, &machine),
        node_id,
        machine,
        recorded,
    })
}

pub(super) fn require_no_rival(view: View<'_>, wanted: &Wanted) -> Result<(), Problem> {
    require_sole_holder(view, &wanted.attachment, &wanted.disk, &wanted.volume)
}

/// Refuses while another attachment has, or may be getting, a disk that only one machine may hold.
pub(super) fn require_sole_holder(
    view: View<'_>,
    own: &VolumeAttachment,
    disk: &DiskId,
    volume: &Volume,
) -> Result<(), Problem> {
    let finalizer = &view.names.attacher_finalizer;
    let is_rival = |other: &&Arc<VolumeAttachment>| {
        let shareable =
            || view.volume_of(other).and_then(|pv| pv.volume().ok()).is_some_and(|v| v.access.is_shared());
        // Of two that a sidecar had both begun, one has to go first.
        let behind_us = own.metadata.has_finalizer(finalizer) && own.name() < other.name();
        let begun = other.metadata.has_finalizer(finalizer) && (other.metadata.is_deleting() || !behind_us);
        other.node() != own.node()
            && (other.status.attached || begun)
            && !(volume.access.is_shared() && shareable())
    };
    match view.attachments_of_disk(disk).find(is_rival) {
        Some(rival) => Err(Problem::StillAttached(rival.node().into())),
        None => Ok(()),
    }
}

/// Whether another live attachment relies on the same disk being on the same machine, as after a node is renamed.
pub(super) fn is_still_needed(
    view: View<'_>,
    rules: &dyn AttachRules,
    asker: &VolumeAttachment,
    target: &Target,
) -> bool {
    view.attachments_of_disk(&target.disk)
        .filter(|other| other.name() != asker.name() && !other.metadata.is_deleting())
        // One that has begun may be about to report the disk attached, and detaches it itself when it ends.
        .filter(|other| other.status.attached || other.metadata.has_finalizer(&view.names.attacher_finalizer))
        .any(|other| wanted(view, rules, other).is_ok_and(|wanted| wanted.machine == target.machine))
}

fn attach(
    view: View<'_>,
    rules: &dyn AttachRules,
    attachment: &Arc<VolumeAttachment>,
) -> Result<Step, Problem> {
    let wanted = wanted(view, rules, attachment)?;
    if wanted.pv.metadata.is_deleting() {
        return Err(Problem::VolumeDeleting(wanted.pv.name().into()));
    }
    rules.check(&wanted.volume)?;
    require_no_rival(view, &wanted)?;
    Ok(Step::Attach(wanted))
}

fn detach(
    view: View<'_>,
    rules: &dyn AttachRules,
    attachment: &Arc<VolumeAttachment>,
) -> Result<Step, Problem> {
    let disk = || Ok(view.disk_of(volume_of(view, attachment)?)?.0);
    // The record comes first: by now the node's name may belong to another machine.
    let target = match recorded(view, rules, attachment, disk)? {
        Some(target) => target,
        None => {
            let (node_id, machine) = registered(view, attachment)?;
            Target {
                disk: rules.localize(&disk()?, &machine),
                node_id,
                machine,
                machine_uid: None,
                operation: None,
            }
        }
    };
    let secret = match volume_of(view, attachment) {
        Ok(pv) => pv.publish_secret(),
        Err(problem) if view.driver.takes_secrets => return Err(problem),
        Err(_) => None,
    };
    Ok(Step::Detach { attachment: Arc::clone(attachment), target, secret })
}

pub(crate) fn volume_of<'a>(
    view: View<'a>,
    attachment: &'a VolumeAttachment,
) -> Result<&'a Arc<PersistentVolume>, Problem> {
    view.volume_of(attachment)
        .ok_or_else(|| Problem::NoVolume(attachment.volume_name().unwrap_or_default().into()))
}

fn registered(view: View<'_>, attachment: &VolumeAttachment) -> Result<(String, MachineId), Problem> {
    match view.hosts.get(attachment.node()) {
        Some(Host { node_id: Some(node_id), machine, .. }) => Ok((node_id.clone(), machine.clone()?)),
        _ => Err(Problem::NodeUnregistered(attachment.node().into())),
    }
}

/// Where a node ID is only a name, it takes the Node to say which machine that is.
fn machine_behind(
    view: View<'_>,
    rules: &dyn AttachRules,
    node: &str,
    node_id: &str,
) -> Result<MachineId, Error> {
    if let Some(Host { node_id: Some(registered), machine: Ok(machine), .. }) = view.hosts.get(node)
        && registered == node_id
    {
        return Ok(machine.clone());
    }
    let node = view.nodes.named(node);
    rules.machine_id(NodeIdentity {
        node_id: Some(node_id),
        provider_id: node.and_then(|node| node.spec.provider_id.as_deref()),
        labels: node.map(|node| node.metadata.labels.to_map()).as_ref(),
    })
}

/// Our record, or else as much of one as the sidecar's annotation gives.
fn recorded(
    view: View<'_>,
    rules: &dyn AttachRules,
    attachment: &VolumeAttachment,
    disk: impl Fn() -> Result<DiskId, Problem>,
) -> Result<Option<Target>, Problem> {
    let ours = records::decode::<Target>(&attachment.metadata, records::TARGET)?;
    match attachment.metadata.annotation(names::NODE_ID) {
        Some(node_id) if ours.as_ref().is_none_or(|target| target.node_id != node_id) => {
            let machine = machine_behind(view, rules, attachment.node(), node_id)?;
            Ok(Some(Target {
                disk: rules.localize(&disk()?, &machine),
                node_id: node_id.into(),
                machine,
                machine_uid: None,
                operation: None,
            }))
        }
        _ => Ok(ours),
    }
}
