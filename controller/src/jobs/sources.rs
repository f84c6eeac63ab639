//! Keeps a snapshot or a claim from deletion while another claim is to be a copy of it.

use std::{marker::PhantomData, sync::Arc};

use serde_json::json;

use super::{Context, provision};
use crate::{
    cache::{Cached, View},
    kube_api::Part,
    names,
    objects::{Claim, Key, SourceKey, VolumeSnapshot},
    problem::Problem,
    queue::{Goal, Job, Work},
    report::{Activity, Success},
};

pub(super) trait Source: Cached {
    const QUEUE: &'static str;
    /// The provisioner sidecar's, which every driver shares.
    const FINALIZER: &'static str;

    fn source_key(key: Key) -> SourceKey;

    /// Whether this driver has its data. `None` if nothing says who has.
    fn is_ours(&self, view: View<'_>) -> Option<bool>;
}

impl Source for Claim {
    const QUEUE: &'static str = "clone-source";
    const FINALIZER: &'static str = names::CLONE_SOURCE_FINALIZER;

    fn source_key(key: Key) -> SourceKey {
        SourceKey::Claim(key)
    }

    fn is_ours(&self, view: View<'_>) -> Option<bool> {
        Some(view.bound_volume(self)?.is_served_by(view.driver.name))
    }
}

impl Source for VolumeSnapshot {
    const QUEUE: &'static str = "restore-source";
    const FINALIZER: &'static str = names::RESTORE_SOURCE_FINALIZER;

    fn source_key(key: Key) -> SourceKey {
        SourceKey::Snapshot(key)
    }

    fn is_ours(&self, view: View<'_>) -> Option<bool> {
        Some(view.content_of(self)?.spec.driver == view.driver.name)
    }
}

/// Asks the API server, since the cache can still show a finalizer that we have just removed.
pub(super) async fn confirm_protection(cx: &Context, copy: &Claim) -> Result<(), Problem> {
    let is_protected = match copy.source()? {
        None => true,
        Some(SourceKey::Claim(key)) => has_protection::<Claim>(cx, &key).await?,
        Some(SourceKey::Snapshot(key)) => has_protection::<VolumeSnapshot>(cx, &key).await?,
    };
    if is_protected { Ok(()) } else { Err(Problem::WatchBehind) }
}

async fn has_protection<K: Source>(cx: &Context, key: &Key) -> Result<bool, Problem> {
    Ok(cx.kube.fetch::<K>(key).await?.is_some_and(|source| source.meta().has_finalizer(K::FINALIZER)))
}

pub(super) struct Protection<K> {
    cx: Arc<Context>,
    kind: PhantomData<K>,
}

impl<K> Protection<K> {
    pub(super) fn new(cx: &Arc<Context>) -> Self {
        Self { cx: Arc::clone(cx), kind: PhantomData }
    }
}

fn decide<K: Source>(view: View<'_>, key: &Key) -> Option<Work<Arc<K>>> {
    let source = K::table(&view).get(key)?;
    let (meta, protected) = (source.meta(), source.meta().has_finalizer(K::FINALIZER));
    let mut copies = view.claims_copying(&K::source_key(key.clone()));
    let is_due = if protected {
        let is_waiting = |claim: &Arc<Claim>| claim.is_provisioning() || !claim.metadata.is_deleting();
        !copies.any(is_waiting) && source.is_ours(view).unwrap_or(meta.is_deleting())
    } else {
        copies.any(|claim| provision::is_wanted(view, claim))
            && !meta.is_deleting()
            && source.is_ours(view) == Some(true)
    };
    is_due.then(|| Work {
        activity: Activity::Protect,
        subject: source.subject(),
        goal: Goal::new(&meta.uid, protected),
        next: Ok(Arc::clone(source)),
    })
}

impl<K: Source> Job for Protection<K> {
    const QUEUE: &'static str = <K as Source>::QUEUE;
    /// A source that has the finalizer and should not, or the other way round.
    type Step = Arc<K>;
    type Memory = ();

    fn decide(&self, key: &Key) -> Option<Work<Arc<K>>> {
        self.cx.look(|view| decide(view, key))
    }

    async fn act(&self, source: &Arc<K>, (): &mut ()) -> Result<Option<Success>, Problem> {
        let meta = source.meta();
        let finalizers = if meta.has_finalizer(K::FINALIZER) {
            meta.finalizers_without(K::FINALIZER)
        } else {
            meta.finalizers_with(K::FINALIZER)
        };
        self.cx.kube.patch(&**source, Part::Object, json!({"metadata": {"finalizers": finalizers}})).await?;
        Ok(None)
    }
}
