//! Starts the jobs, and tells each what has changed.

use std::sync::Arc;

use super::{
    Context,
    attachment::Attachments,
    failover::Failover,
    limits::Limits,
    provision::Provision,
    reclaim::{self, Reclaim},
    resize::Resize,
    retired::Retired,
    snapshot::{Snapshots, in_tree::InTreeSnapshots},
    sources::Protection,
    tags::Tags,
    verify::{self, Watchlist},
};
use crate::{
    cache::{Changed, View},
    objects::{Claim, Content, Key, Object, PersistentVolume, SourceKey, VolumeSnapshot},
    queue::{self, Queue},
};

pub(crate) fn start(cx: Context) {
    let cx = Arc::new(cx);
    let (watchlist, limits) = (Arc::<Watchlist>::default(), Arc::new(Limits::new(&cx)));
    let router = Router {
        failover: Queue::new(&cx, Failover::new(&cx)),
        tags: Queue::new(&cx, Tags { cx: Arc::clone(&cx) }),
        provision: Queue::new(&cx, Provision::new(&cx)),
        reclaim: Queue::new(&cx, Reclaim { cx: Arc::clone(&cx) }),
        resize: Queue::new(&cx, Resize { cx: Arc::clone(&cx) }),
        attachments: Queue::new(&cx, Attachments::new(&cx, &watchlist, &limits)),
        snapshots: Queue::new(&cx, Snapshots::new(&cx)),
        in_tree_snapshots: Queue::new(&cx, InTreeSnapshots { cx: Arc::clone(&cx) }),
        clone_sources: Queue::new(&cx, Protection::new(&cx)),
        restore_sources: Queue::new(&cx, Protection::new(&cx)),
        limits: Arc::clone(&limits),
        cx: Arc::clone(&cx),
    };
    if cx.provider.attach_rules().is_some() {
        cx.tasks.spawn(verify::run(Arc::clone(&cx), watchlist, Arc::clone(&router.attachments)));
        cx.tasks.spawn(Arc::clone(&limits).run_rounds());
        cx.tasks.spawn(limits.run_due());
    }
    cx.tasks.spawn(reclaim::await_expiries(Arc::clone(&cx), Arc::clone(&router.reclaim)));
    cx.tasks.spawn(router.run());
}

/// Knows whose next step depends on what.
struct Router {
    cx: Arc<Context>,
    provision: Arc<Queue<Provision>>,
    reclaim: Arc<Queue<Reclaim>>,
    resize: Arc<Queue<Resize>>,
    attachments: Arc<Queue<Attachments>>,
    snapshots: Arc<Queue<Snapshots>>,
    in_tree_snapshots: Arc<Queue<InTreeSnapshots>>,
    clone_sources: Arc<Queue<Protection<Claim>>>,
    restore_sources: Arc<Queue<Protection<VolumeSnapshot>>>,
    failover: Arc<Queue<Failover>>,
    tags: Arc<Queue<Tags>>,
    limits: Arc<Limits>,
}

impl Router {
    async fn run(self) {
        let mut changes = self.cx.kube.cache.subscribe();
        // Attachments first: a pod is waiting behind each one that needs work.
        self.poke(&self.attachments, |view| view.attachments.keys().cloned().collect());
        self.poke(&self.provision, |view| view.claims.keys().cloned().collect());
        self.poke(&self.resize, |view| view.claims.keys().cloned().collect());
        self.poke(&self.reclaim, |view| view.volumes.keys().cloned().collect());
        self.poke(&self.clone_sources, |view| view.claims.keys().cloned().collect());
        self.poke(&self.restore_sources, |view| view.snapshots.keys().cloned().collect());
        self.poke(&self.in_tree_snapshots, |view| view.snapshots.keys().cloned().collect());
        self.poke(&self.snapshots, |view| view.contents.keys().cloned().collect());
        self.poke(&self.failover, |view| keys(view.cache.ailing_nodes()));
        self.poke(&self.tags, |view| view.claims.keys().cloned().collect());
        let retired = Retired::of(&self.cx).inspect(Retired::survey);
        while let Some(changed) = changes.recv().await {
            self.route(&changed);
            if let Some(retired) = &retired {
                retired.hear(&changed);
            }
        }
    }

    fn route(&self, changed: &Changed) {
        match changed {
            Changed::Claim(claim) => {
                self.poke_claim(&claim.meta().key());
                match claim.source() {
                    Ok(Some(SourceKey::Claim(source))) => self.clone_sources.poke(&source),
                    Ok(Some(SourceKey::Snapshot(source))) => self.poke_snapshot(&source),
                    _ => {}
                }
            }
            Changed::Volume(pv) => self.poke_around(pv),
            Changed::Attachment(attachment) => {
                self.attachments.poke(&attachment.meta().key());
                self.failover.poke(&Key::cluster(attachment.node()));
                if let Some(pv) = self.cx.look(|view| view.volume_of(attachment).cloned()) {
                    self.poke_around(&pv);
                }
            }
            Changed::Class(class) => {
                self.poke(&self.provision, |view| view.unbound_by_class.get(class.name()).cloned().collect());
                // Few classes have a holding period, and they rarely change.
                if class.metadata.annotation(crate::names::HOLD_FOR).is_some() {
                    self.poke(&self.reclaim, |view| {
                        keys(
                            view.cache
                                .volumes
                                .values()
                                .filter(|pv| pv.spec.storage_class_name == class.name()),
                        )
                    });
                }
            }
            Changed::AttributesClass(class) => {
                let claims =
                    |view: View<'_>| view.claims_by_attributes_class.get(class.name()).cloned().collect();
                self.poke(&self.provision, claims);
                self.poke(&self.resize, claims);
            }
            Changed::Snapshot(snapshot) => {
                self.poke_snapshot(&snapshot.meta().key());
                self.poke_copies(SourceKey::Snapshot(snapshot.meta().key()));
            }
            Changed::Content(content) => self.poke_content(content),
            Changed::SnapshotClass(class) => {
                self.poke(&self.in_tree_snapshots, |view| view.snapshots.keys().cloned().collect());
                self.poke(&self.snapshots, |view| {
                    view.unready_contents_by_class.get(class.name()).cloned().collect()
                });
            }
            Changed::Ailment(node) => self.failover.poke(&Key::cluster(node)),
            Changed::Host(node) => {
                self.failover.poke(&Key::cluster(node));
                self.limits.refresh(node);
                self.poke(&self.attachments, |view| keys(view.attachments_on(node)));
                self.poke(&self.provision, |view| {
                    [node, ""].into_iter().flat_map(|node| view.unbound_by_node.get(node)).cloned().collect()
                });
            }
        }
    }

    /// The volume, its claim, and all that shares its disk.
    fn poke_around(&self, pv: &PersistentVolume) {
        self.reclaim.poke(&pv.meta().key());
        if let Some(claim) = &pv.spec.claim_ref {
            self.poke_claim(&claim.key());
        }
        self.poke(&self.attachments, |view| keys(view.attachments_of_volume(pv.name())));
        if let Ok((disk, _)) = self.cx.look(|view| view.disk_of(pv)) {
            self.poke(&self.reclaim, |view| keys(view.volumes_naming(&disk)));
            self.poke(&self.tags, |view| keys(view.volumes_naming(&disk).filter_map(|pv| view.claim_of(pv))));
            self.poke(&self.attachments, |view| keys(view.attachments_of_disk(&disk)));
        }
    }

    fn poke_claim(&self, claim: &Key) {
        self.provision.poke(claim);
        self.resize.poke(claim);
        self.tags.poke(claim);
        self.clone_sources.poke(claim);
        self.poke_copies(SourceKey::Claim(claim.clone()));
        self.poke(&self.in_tree_snapshots, |view| view.snapshots_by_claim.get(claim).cloned().collect());
    }

    fn poke_snapshot(&self, snapshot: &Key) {
        self.restore_sources.poke(snapshot);
        self.in_tree_snapshots.poke(snapshot);
        self.poke(&self.snapshots, |view| view.contents_by_owner.get(snapshot).cloned().collect());
    }

    /// The content, its VolumeSnapshot, the claims that restore it, and all that shares its snapshot.
    fn poke_content(&self, content: &Content) {
        let owner = content.spec.volume_snapshot_ref.key();
        self.snapshots.poke(&content.meta().key());
        self.poke_snapshot(&owner);
        self.poke_copies(SourceKey::Snapshot(owner));
        let rules = self.cx.provider.snapshot_rules();
        if let Some(Ok(id)) = rules.zip(content.handle()).map(|(rules, handle)| rules.snapshot_id(handle)) {
            self.poke(&self.snapshots, |view| keys(view.contents_naming(&id)));
        }
    }

    fn poke_copies(&self, source: SourceKey) {
        self.poke(&self.provision, |view| keys(view.claims_copying(&source)));
    }

    /// The keys are collected first, because deciding takes the cache's lock again.
    fn poke<J: queue::Job>(&self, queue: &Arc<Queue<J>>, select: impl FnOnce(View<'_>) -> Vec<Key>) {
        for key in self.cx.look(select) {
            queue.poke(&key);
        }
    }
}

fn keys<'a, K: Object>(objects: impl Iterator<Item = &'a Arc<K>>) -> Vec<Key> {
    objects.map(|object| object.meta().key()).collect()
}
