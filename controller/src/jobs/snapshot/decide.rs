//! What a VolumeSnapshotContent needs next.

use std::sync::Arc;

use hawser_provider::{
    Access, DiskId, ErrorClass, Properties, SnapshotId, SnapshotName, SnapshotOwner, SnapshotRules,
    SnapshotSpec, Volume, VolumeMode,
};

use super::{MARKS, parameters};
use crate::{
    cache::View,
    names,
    objects::{Content, Key, Object, SecretRef, SourceKey, VolumeSnapshot},
    problem::{ClassKind, Problem},
    queue::{Goal, Work},
    records::{self, Taking},
    report::{Activity, Subject},
};

#[derive(Debug)]
pub(crate) struct Step {
    pub(super) content: Arc<Content>,
    pub(super) secret: Option<SecretRef>,
    pub(super) action: Action,
}

/// `begun` is what has been asked of the cloud, for as long as that is on record.
#[derive(Debug)]
pub(super) enum Action {
    Take(Attempt),
    Await {
        id: SnapshotId,
        begun: Option<SnapshotSpec>,
    },
    /// These annotations have served.
    Forget(&'static [&'static str]),
    Delete {
        id: Option<SnapshotId>,
        begun: Option<SnapshotSpec>,
    },
    /// The object is being deleted, and the cloud keeps whatever it has.
    LetGo,
}

#[derive(Debug)]
pub(super) struct Attempt {
    /// What to search for first.
    pub(super) sought: SnapshotSpec,
    /// How many requests are on record.
    pub(super) sent: Option<u32>,
    pub(super) discarded: bool,
    /// What to ask for if there is nothing, and its warnings. `None` if nobody wants the snapshot any more.
    pub(super) next: Option<Result<(SnapshotSpec, Vec<String>), Problem>>,
}

pub(super) fn decide(view: View<'_>, key: &Key, cluster_id: &str) -> Option<Work<Step>> {
    let content = view.contents.get(key).filter(|content| content.spec.driver == view.driver.name)?;
    let (meta, spec) = (&content.metadata, &content.spec);
    let case = Case { view, content, cluster_id };
    let (activity, next) = if is_released(content) {
        (Activity::DeleteSnapshot, meta.has_finalizer(names::CONTENT_FINALIZER).then(|| case.deletion())?)
    } else if spec.source.volume_handle.is_some() {
        (Activity::Snapshot, case.creation().transpose()?)
    } else {
        (Activity::CheckSnapshot, case.creation().transpose()?)
    };

    let secret = meta.secret(names::SNAPSHOT_SECRET);
    let class = view.snapshot_classes.named(&spec.volume_snapshot_class_name).map(|class| &class.parameters);
    Some(Work {
        activity,
        subject: if activity == Activity::Snapshot { owner(content) } else { content.subject() },
        goal: Goal::new(&meta.uid, (activity, class, &spec.deletion_policy)),
        next: content.check_readable().and(next).map(|action| Step {
            content: Arc::clone(content),
            secret,
            action,
        }),
    })
}

pub(in crate::jobs) fn pending(view: View<'_>, key: &Key, cluster_id: &str) -> Option<Work<Step>> {
    decide(view, key, cluster_id)
        .filter(|work| !matches!(work.next, Ok(Step { action: Action::Forget(_), .. })))
}

/// Whether a class could serve a snapshot of `disk`, and with what warnings.
pub(crate) fn rehearse(
    view: View<'_>,
    class: &str,
    disk: Option<&DiskId>,
    cluster_id: &str,
) -> Result<Vec<String>, Problem> {
    let parameters = parameters::for_provider(&parameters::class(view, class)?.parameters);
    let Some(disk) = disk.cloned() else { return Ok(Vec::new()) };
    let owner = SnapshotOwner { namespace: "default".into(), name: "any".into(), content: "any".into() };
    let name = SnapshotName::new("snapshot-00000000-0000-4000-8000-000000000000");
    check(view, class, &SnapshotSpec { name, disk, cluster_id: cluster_id.into(), owner, parameters })
}

fn check(view: View<'_>, class: &str, spec: &SnapshotSpec) -> Result<Vec<String>, Problem> {
    view.snapshot_rules()?.check_snapshot(spec).map_err(|error| match error.class {
        ErrorClass::Invalid if error.advice.is_none() => ClassKind::Snapshot.refusal(class, error.cause),
        _ => error.into(),
    })
}

/// The VolumeSnapshot, which is where its user looks.
pub(super) fn owner(content: &Content) -> Subject {
    let reference = &content.spec.volume_snapshot_ref;
    Subject { key: reference.key(), uid: reference.uid.clone(), ..VolumeSnapshot::default().subject() }
}

/// As the snapshotter sidecar defines it: deleted, and no VolumeSnapshot has it or ever had.
fn is_released(Content { metadata, spec, .. }: &Content) -> bool {
    let never_bound = spec.source.snapshot_handle.is_some() && spec.volume_snapshot_ref.uid.is_empty();
    metadata.is_deleting() && (never_bound || metadata.annotation(names::SNAPSHOT_BEING_DELETED).is_some())
}

fn gives_up_its_snapshot(content: &Content) -> bool {
    is_released(content) && content.spec.deletion_policy == "Delete" && !content.is_in_a_group()
}

fn require_no_restore(view: View<'_>, content: &Content) -> Result<(), Problem> {
    let source = SourceKey::Snapshot(content.spec.volume_snapshot_ref.key());
    let restoring = view.claims_copying(&source).find(|claim| claim.is_provisioning());
    restoring.map_or(Ok(()), |claim| Err(Problem::Restoring(claim.metadata.key())))
}

/// Nothing but `content` needs the snapshot.
pub(super) fn require_unshared(view: View<'_>, content: &Content, id: &SnapshotId) -> Result<(), Problem> {
    view.contents.require_whole()?;
    for other in view.contents_naming(id).filter(|other| other.name() != content.name()) {
        if !gives_up_its_snapshot(other) {
            return Err(Problem::SnapshotShared { snapshot: id.clone(), content: other.name().into() });
        }
        require_no_restore(view, other)?;
    }
    Ok(())
}

struct Case<'a> {
    view: View<'a>,
    content: &'a Content,
    cluster_id: &'a str,
}

impl Case<'_> {
    fn deletion(&self) -> Result<Action, Problem> {
        // Without its content, the claim could not go on to its volume.
        require_no_restore(self.view, self.content)?;
        if !gives_up_its_snapshot(self.content) {
            return Ok(Action::LetGo);
        }
        // Like the sidecar, we delete no snapshot that the content has only been pointed at.
        let handle = self.content.status.snapshot_handle.as_deref();
        let id = handle.map(|handle| Ok::<_, Problem>(self.rules()?.snapshot_id(handle)?)).transpose()?;
        let begun = self.begun()?.map(|(spec, _)| spec);
        if id.is_none() && begun.is_none() {
            return Ok(Action::LetGo);
        }
        id.iter().try_for_each(|id| require_unshared(self.view, self.content, id))?;
        Ok(Action::Delete { id, begun })
    }

    fn creation(&self) -> Result<Option<Action>, Problem> {
        let Content { metadata: meta, status, .. } = self.content;
        let has = |key: &&str| meta.annotation(key).is_some();
        let served = match (&status.snapshot_handle, status.ready_to_use) {
            (_, true) => MARKS,
            (Some(_), false) => &[names::SNAPSHOT_BEING_CREATED],
            (None, false) => &[],
        };
        if served.iter().any(has) {
            return Ok(Some(Action::Forget(served)));
        }
        if status.ready_to_use {
            return Ok(None);
        }
        if self.content.is_in_a_group() {
            return Err(Problem::Unsupported("group snapshots".into()));
        }
        let begun = self.begun()?;
        if let Some(handle) = self.content.handle() {
            let id = self.rules()?.snapshot_id(handle)?;
            return Ok(Some(Action::Await { id, begun: begun.map(|(spec, _)| spec) }));
        }
        // Without the finalizer, which it cannot get now, nothing would answer for the snapshot.
        let unguarded = meta.is_deleting() && !meta.has_finalizer(names::CONTENT_FINALIZER);
        let next = (!has(&names::SNAPSHOT_BEING_DELETED) && !unguarded).then(|| self.request());
        let (sought, sent, discarded) = match (begun, &next) {
            (Some((spec, taking)), _) => (spec, Some(taking.sent), taking.discarded),
            // Its VolumeSnapshot went first, so nothing will mark it as released. It has no snapshot to lose.
            (None, Some(Err(Problem::Unowned))) if meta.is_deleting() => return Ok(Some(Action::LetGo)),
            (None, Some(request)) => (request.clone()?.0, None, false),
            (None, None) => return Ok(None),
        };
        Ok(Some(Action::Take(Attempt { sought, sent, discarded, next })))
    }

    /// By our record, or else by the sidecar's mark and the class as it is now.
    fn begun(&self) -> Result<Option<(SnapshotSpec, Taking)>, Problem> {
        let Content { metadata: meta, spec, .. } = self.content;
        if spec.source.volume_handle.is_none() || MARKS.iter().all(|key| meta.annotation(key).is_none()) {
            return Ok(None);
        }
        let taking = match records::decode(meta, records::TAKING)? {
            Some(taking) => taking,
            None => {
                let class =
                    self.view.snapshot_classes.look_up(&Key::cluster(&spec.volume_snapshot_class_name))?;
                let parameters = class.map(|class| parameters::for_provider(&class.parameters));
                Taking { parameters: parameters.unwrap_or_default(), sent: 0, discarded: false }
            }
        };
        Ok(Some((self.spec(taking.parameters.clone())?, taking)))
    }

    fn request(&self) -> Result<(SnapshotSpec, Vec<String>), Problem> {
        let reference = &self.content.spec.volume_snapshot_ref;
        let snapshot = self.view.snapshots.look_up(&reference.key())?;
        if !snapshot.is_some_and(|owner| owner.metadata.uid == reference.uid && !owner.metadata.is_deleting())
        {
            return Err(Problem::Unowned);
        }
        let class = parameters::class(self.view, &self.content.spec.volume_snapshot_class_name)?;
        let spec = self.spec(parameters::for_provider(&class.parameters))?;
        let warnings = check(self.view, class.name(), &spec)?;
        Ok((spec, warnings))
    }

    fn spec(&self, parameters: Properties) -> Result<SnapshotSpec, Problem> {
        let (source, owner) = (&self.content.spec.source, &self.content.spec.volume_snapshot_ref);
        let handle = source.volume_handle.as_deref().filter(|_| !owner.uid.is_empty());
        let lacking = || Problem::Malformed("the content names no volume, or no VolumeSnapshot's UID".into());
        let volume = Volume {
            handle: handle.ok_or_else(lacking)?.into(),
            attributes: Properties::new(),
            mode: VolumeMode::default(),
            access: Access::ReadWriteOnce,
            read_only: false,
        };
        Ok(SnapshotSpec {
            name: self.content.snapshot_name(),
            disk: self.view.provider.disk_id(&volume)?,
            cluster_id: self.cluster_id.into(),
            owner: SnapshotOwner {
                namespace: owner.namespace.to_string(),
                name: owner.name.to_string(),
                content: self.content.name().into(),
            },
            parameters,
        })
    }

    fn rules(&self) -> Result<&dyn SnapshotRules, Problem> {
        self.view.snapshot_rules()
    }
}
