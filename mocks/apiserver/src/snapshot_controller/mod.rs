//! What the cluster's snapshot-controller does, as a function from objects to writes.
//!
//! Read the [`KINDS`], send what [`decide`] returns, and repeat. A write that is refused needs no handling: the next
//! round decides again. Absent are group snapshots, templates in secrets' names, and events.

mod snapshot;
mod status;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::object::{self, finalizers, is_deleting, meta, text};
use crate::{ApiServer, Kind, Request, Verb};

/// The kinds that [`decide`] reads.
pub const KINDS: [Kind; 5] =
    [Kind::Snapshot, Kind::SnapshotContent, Kind::SnapshotClass, Kind::Claim, Kind::Volume];

const USER: &str = "snapshot-controller";
const CONTENT_PROTECTION: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
const BOUND_PROTECTION: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
const SOURCE_PROTECTION: &str = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection";
const CLAIM_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";

/// The next step for each object that needs one; empty once all is settled. `now` dates errors.
///
/// Each is a create, a delete or a JSON merge patch, which goes to the status subresource if [`Request::status`] is
/// set. Patches carry the resource version that was read, and deletes the UID.
pub fn decide<'a>(objects: impl IntoIterator<Item = (Kind, &'a Value)>, now: Timestamp) -> Vec<Request> {
    let objects = objects.into_iter().map(|(kind, object)| ((kind, key_of(object)), object)).collect();
    let cluster = Cluster { objects, now };
    let contents = cluster.all(Kind::SnapshotContent).filter_map(|content| cluster.content_step(content));
    let snapshots = cluster.all(Kind::Snapshot).filter_map(|snapshot| cluster.snapshot_step(snapshot));
    let claims = cluster.all(Kind::Claim).filter_map(|claim| cluster.claim_step(claim));
    contents.chain(snapshots).chain(claims).collect()
}

impl ApiServer {
    pub(crate) fn has_snapshots(&self) -> bool {
        let store = &self.lock().store;
        [Kind::Snapshot, Kind::SnapshotContent].into_iter().any(|kind| !store.all(kind).is_empty())
    }

    /// One round. Its writes are changes that bring the next.
    pub(crate) fn sync_snapshots(&self) {
        let state = &mut *self.lock();
        let of_kind = |kind| state.store.all(kind).values().map(move |object| (kind, object.tree(kind)));
        let objects: Vec<_> = KINDS.into_iter().flat_map(of_kind).collect();
        for request in decide(objects.iter().map(|(kind, object)| (*kind, &**object)), state.store.now()) {
            // A refusal is in the journal.
            let _ = state.write(&request, None);
        }
    }
}

struct Cluster<'a> {
    objects: BTreeMap<(Kind, String), &'a Value>,
    now: Timestamp,
}

impl<'a> Cluster<'a> {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &'a Value> {
        let from = self.objects.range((kind, String::new())..);
        from.take_while(move |((found, _), _)| *found == kind).map(|(_, object)| *object)
    }

    fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Value> {
        self.objects.get(&(kind, object::key(namespace, name))).copied()
    }

    fn content_step(&self, content: &Value) -> Option<Request> {
        let reference = |field| text(&content["spec"]["volumeSnapshotRef"][field]);
        if reference("uid").is_empty() {
            return None;
        }
        add_finalizer(Kind::SnapshotContent, content, CONTENT_PROTECTION).or_else(|| {
            let snapshot = self.get(Kind::Snapshot, reference("namespace"), reference("name"))?;
            (points_at(content, snapshot) && awaits_deletion(snapshot)).then(|| mark_deleted(content))?
        })
    }

    /// A claim is kept until each of its snapshots is ready or given up.
    fn claim_step(&self, claim: &Value) -> Option<Request> {
        let release = remove_finalizers(Kind::Claim, claim, &[CLAIM_PROTECTION])?;
        let needs_claim = |snapshot: &Value| {
            meta(snapshot, "namespace") == meta(claim, "namespace")
                && snapshot["spec"]["source"]["persistentVolumeClaimName"] == meta(claim, "name")
                && snapshot["status"]["readyToUse"] != true
                && (!is_deleting(snapshot) || has_finalizer(snapshot, SOURCE_PROTECTION))
        };
        (!self.all(Kind::Snapshot).any(needs_claim)).then_some(release)
    }
}

fn key_of(object: &Value) -> String {
    object::key(meta(object, "namespace"), meta(object, "name"))
}

fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    finalizers(object).any(|present| present == finalizer)
}

fn awaits_deletion(snapshot: &Value) -> bool {
    is_deleting(snapshot)
        && [SOURCE_PROTECTION, BOUND_PROTECTION].iter().any(|finalizer| has_finalizer(snapshot, finalizer))
}

fn names(content: &Value, snapshot: &Value, field: &str) -> bool {
    content["spec"]["volumeSnapshotRef"][field] == meta(snapshot, field)
}

fn points_at(content: &Value, snapshot: &Value) -> bool {
    ["namespace", "name", "uid"].iter().all(|field| names(content, snapshot, field))
}

fn patch(kind: Kind, object: &Value, mut body: Value) -> Request {
    body["metadata"]["resourceVersion"] = meta(object, "resourceVersion").into();
    let status = body.get("status").is_some();
    Request { status, ..Request::new(USER, Verb::Patch, kind, &key_of(object), body) }
}

fn add_finalizer(kind: Kind, object: &Value, finalizer: &str) -> Option<Request> {
    (!is_deleting(object) && !has_finalizer(object, finalizer)).then(|| {
        let all: Vec<_> = finalizers(object).chain([finalizer]).collect();
        patch(kind, object, json!({"metadata": {"finalizers": all}}))
    })
}

fn remove_finalizers(kind: Kind, object: &Value, unwanted: &[&str]) -> Option<Request> {
    finalizers(object).any(|finalizer| unwanted.contains(&finalizer)).then(|| {
        let rest: Vec<_> = finalizers(object).filter(|finalizer| !unwanted.contains(finalizer)).collect();
        patch(kind, object, json!({"metadata": {"finalizers": rest}}))
    })
}

fn is_marked_deleted(content: &Value) -> bool {
    !content["metadata"]["annotations"][BEING_DELETED].is_null()
}

fn mark_deleted(content: &Value) -> Option<Request> {
    let mark = || {
        patch(Kind::SnapshotContent, content, json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}}))
    };
    (!is_marked_deleted(content)).then(mark)
}
