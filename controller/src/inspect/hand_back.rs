//! What has to end, and what has to go, before another controller has a driver to itself.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use hawser_provider::PUBLISHED_SIZE;
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Held, HeldState, InspectError, Inspector, Lens};
use crate::{
    jobs::{attachment::is_vouched_for, provision::has_its_volume},
    kube_api::{self, ApiError, Built, Part},
    names::OUT_OF_SERVICE,
    objects::{Claim, Node, Object, PersistentVolume, VolumeAttachment},
    records::{self, FailedOver},
};

const WRITES_AT_ONCE: usize = 12;
/// A write loses only to another writer of the same object.
const PASSES: usize = 8;

/// Work that Hawser has begun.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unfinished {
    pub object: String,
    pub what: &'static str,
    /// It keeps a finalizer that only Hawser removes. Any other work is in a form that a sidecar takes up.
    pub needs_hawser: bool,
}

/// One write that takes a mark of Hawser's off an object.
#[derive(Debug)]
pub struct Edit {
    pub description: String,
    request: Built,
}

impl Edit {
    fn new(object: &impl Object, what: &str, part: Part, patch: Value) -> Self {
        let description = format!("{what} from {}", object.subject());
        Self { description, request: kube_api::patch_request(object, part, patch) }
    }

    fn without_finalizer(object: &impl Object, finalizer: &str, annotations: Value) -> Self {
        let metadata =
            json!({"finalizers": object.meta().finalizers_without(finalizer), "annotations": annotations});
        Self::new(object, finalizer, Part::Object, json!({"metadata": metadata}))
    }
}

impl Inspector {
    pub fn unfinished(&self, driver: &str) -> Vec<Unfinished> {
        let Some(lens) = self.lens(driver) else { return Vec::new() };
        let view = lens.view;
        let work = |object: String, what, needs_hawser| Unfinished { object, what, needs_hawser };
        let claims = guarded_claims(lens).filter(|claim| !has_its_volume(view, claim));
        let claims = claims.map(|claim| work(claim.subject().to_string(), "its disk may be half made", true));
        let attachments = attachments(lens).filter_map(|one| {
            let (name, status) = (one.subject().to_string(), &one.status);
            let is_moving = one.metadata.annotation(records::TARGET).is_some()
                && (one.metadata.is_deleting() || !status.attached)
                && status.attach_error.is_none()
                && status.detach_error.is_none();
            if awaits_dismissal(lens, one) {
                return Some(work(name, "its node may still have the disk mapped", true));
            }
            is_moving.then(|| work(name, "its disk is being attached or detached", false))
        });
        let contents = view.contents.values().filter(|content| {
            let is_uncut =
                content.handle().is_none() && content.metadata.annotation(records::TAKING).is_some();
            content.spec.driver == driver && is_uncut
        });
        let contents =
            contents.map(|it| work(it.subject().to_string(), "its snapshot is being taken", false));
        claims.chain(attachments).chain(contents).collect()
    }

    /// What only a running Hawser would end, and no other controller is hindered by. Each says what to do.
    pub fn left_standing(&self, driver: &str) -> Vec<String> {
        self.lens(driver).map(|lens| [held_volumes(lens), tainted_nodes(lens)].concat()).unwrap_or_default()
    }

    /// The finalizers of Hawser's that guard nothing any more, and what would go stale without it.
    pub fn settled_marks(&self, driver: &str) -> Vec<Edit> {
        let Some(lens) = self.lens(driver) else { return Vec::new() };
        let (view, names) = (lens.view, lens.view.names);
        let settled = guarded_claims(lens).filter(|claim| has_its_volume(view, claim));
        let mut edits = Vec::from_iter(settled.map(|claim| {
            Edit::without_finalizer(claim, &names.claim_finalizer, json!({records::INTENT: null}))
        }));
        // Our node plugin would refuse a disk that the next controller has grown.
        let sized = attachments(lens).filter(|one| one.published_size().is_some());
        let no_size = json!({"status": {"attachmentMetadata": {PUBLISHED_SIZE: null}}});
        edits.extend(sized.map(|one| Edit::new(one, PUBLISHED_SIZE, Part::Status, no_size.clone())));

        // Behind a gate the vendor may have no attach step, and then nothing would remove the finalizer that we added.
        if view.provider.has_gate() {
            let finalizer = &names.attacher_finalizer;
            let is_to_go = |one: &VolumeAttachment| {
                let record = records::decode::<records::Admitted>(&one.metadata, records::ADMITTED);
                matches!(record, Ok(Some(record)) if !record.vendors) && !awaits_dismissal(lens, one)
            };
            let guests = attachments(lens).filter(|one| one.metadata.has_finalizer(finalizer));
            edits.extend(
                guests
                    .filter(|one| is_to_go(one))
                    .map(|one| Edit::without_finalizer(one, finalizer, json!({records::ADMITTED: null}))),
            );
            let volumes = lens.volumes().filter(|pv| {
                pv.metadata.has_finalizer(finalizer)
                    && view
                        .attachments_of_volume(pv.name())
                        .all(|one| !one.metadata.has_finalizer(finalizer) || is_to_go(one))
            });
            edits.extend(volumes.map(|pv| Edit::without_finalizer(&**pv, finalizer, json!({}))));
        }
        edits
    }

    /// Removes [`Inspector::settled_marks`], and returns how many. It is the one thing here that writes, and is for
    /// when Hawser has stopped acting.
    pub async fn remove_settled_marks(&mut self, driver: &str) -> Result<usize, InspectError> {
        let mut removed = 0;
        for _ in 0..PASSES {
            self.refresh().await?;
            let edits = self.settled_marks(driver);
            if edits.is_empty() {
                return Ok(removed);
            }
            (self.progress)(&format!("Removing {} of Hawser's marks", edits.len()));
            let write =
                async |edit: Edit| match kube_api::send::<IgnoredAny>(&self.client, edit.request).await {
                    Err(error) if error.is_conflict() || error.is_not_found() => Ok(0),
                    outcome => outcome.map(|_| 1),
                };
            let writes = stream::iter(edits).map(write).buffer_unordered(WRITES_AT_ONCE);
            removed += writes.try_collect::<Vec<usize>>().await?.into_iter().sum::<usize>();
        }
        Err(ApiError::unanswered("Hawser's marks keep coming back. Is it still acting?").into())
    }
}

fn held_volumes(lens: Lens<'_>) -> Vec<String> {
    let is_held = |pv: &&Arc<PersistentVolume>| {
        Held::of(pv, lens.driver()).is_some_and(|held| held.state != HeldState::Deleting)
    };
    let held = Vec::from_iter(lens.volumes().filter(is_held));
    let advice = "See hawser trash list, and set the policy Delete on those that may go";
    let summary = format!("Held volumes no longer expire: {} of them. {advice}", held.len());
    let deleted = held.iter().filter(|pv| pv.metadata.is_deleting()).filter_map(|pv| {
        let (volume, (disk, _)) = (pv.subject(), lens.view.disk_of(pv).ok()?);
        Some(format!(
            "{volume} is held but deleted. Another controller lets it go and keeps disk {disk}, so \
             restore it first if it is needed"
        ))
    });
    (!held.is_empty()).then_some(summary).into_iter().chain(deleted).collect()
}

fn tainted_nodes(lens: Lens<'_>) -> Vec<String> {
    let is_its = |node: &&Arc<Node>| {
        let record = records::decode::<FailedOver>(&node.metadata, records::FAILOVER);
        node.has_our_taint() && matches!(record, Ok(Some(record)) if record.driver == lens.driver())
    };
    let describe = |name| {
        let command = format!("kubectl taint node {name} {OUT_OF_SERVICE}-");
        format!("Node {name} keeps Hawser's taint. Once it is back, run: {command}")
    };
    lens.view.ailing_nodes().filter(is_its).map(|node| describe(node.name())).collect()
}

fn guarded_claims(lens: Lens<'_>) -> impl Iterator<Item = &Claim> {
    let claims = lens.view.cache.claims.values().map(|claim| &**claim);
    claims.filter(move |claim| claim.metadata.has_finalizer(&lens.view.names.claim_finalizer))
}

fn attachments(lens: Lens<'_>) -> impl Iterator<Item = &VolumeAttachment> {
    lens.view
        .cache
        .attachments
        .values()
        .map(|one| &**one)
        .filter(move |one| one.spec.attacher == lens.driver())
}

/// Letting it go unchecked could give the disk two writers.
fn awaits_dismissal(lens: Lens<'_>, attachment: &VolumeAttachment) -> bool {
    let meta = &attachment.metadata;
    lens.view.provider.has_gate()
        && meta.is_deleting()
        && meta.has_finalizer(&lens.view.names.attacher_finalizer)
        && !is_vouched_for(attachment)
}
