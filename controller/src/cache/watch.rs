//! One watch for each kind, feeding the cache.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use kube::Resource;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, mpsc};

use super::{
    Cache, Cached, Changed,
    feed::{Event, Feed},
};
use crate::{
    Environment,
    kube_api::ApiError,
    objects::{
        AttributesClass, Claim, Class, Content, CsiNode, Key, Node, PersistentVolume, SnapshotClass,
        VolumeAttachment, VolumeSnapshot,
    },
    tasks::Tasks,
};

const RETRY_FIRST: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(10);
/// How often an optional kind that is missing is looked for.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

/// The cache, kept current. Only the watches write to it.
pub(crate) struct SharedCache {
    cache: RwLock<Cache>,
    advanced: Notify,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Changed>>>,
    /// Kinds whose first list has not ended. For an optional kind, a failure ends it too.
    unlisted: AtomicUsize,
}

impl SharedCache {
    const KINDS: usize = 10;

    pub(crate) fn new(cache: Cache) -> Arc<Self> {
        Arc::new(Self {
            cache: RwLock::new(cache),
            advanced: Notify::new(),
            subscribers: Mutex::default(),
            unlisted: AtomicUsize::new(Self::KINDS),
        })
    }

    pub(crate) fn start(self: &Arc<Self>, env: &Environment, tasks: &Tasks) {
        let watches: [_; Self::KINDS] = [
            Self::follow::<Claim>,
            Self::follow::<PersistentVolume>,
            Self::follow::<VolumeAttachment>,
            Self::follow::<Node>,
            Self::follow::<CsiNode>,
            Self::follow::<Class>,
            Self::follow::<AttributesClass>,
            Self::follow::<VolumeSnapshot>,
            Self::follow::<Content>,
            Self::follow::<SnapshotClass>,
        ];
        for follow in watches {
            follow(Arc::clone(self), env.clone(), tasks);
        }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Cache> {
        self.cache.read()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.unlisted.load(Ordering::Acquire) == 0
    }

    pub(crate) fn subscribe(&self) -> mpsc::UnboundedReceiver<Changed> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.subscribers.lock().push(sender);
        receiver
    }

    pub(crate) async fn until(&self, condition: impl Fn(&Cache) -> bool) {
        loop {
            let advanced = self.advanced.notified();
            if condition(&self.read()) {
                return;
            }
            advanced.await;
        }
    }

    fn follow<K: Cached>(self: Arc<Self>, env: Environment, tasks: &Tasks) {
        tasks.spawn(async move {
            let (mut feed, mut listing) = (Feed::<K>::new(env.client.clone()), Listing::default());
            let mut pause = RETRY_FIRST;
            loop {
                let before = feed.position.clone();
                let outcome = feed.advance(|event| self.apply(event, &mut listing)).await;
                let got_further = feed.position.is_some() && feed.position != before;
                if got_further {
                    pause = RETRY_FIRST;
                }
                match outcome {
                    Ok(()) if got_further => {}
                    // A proxy may end every watch at once.
                    Ok(()) => tokio::time::sleep(RETRY_FIRST).await,
                    Err(error) if K::OPTIONAL && matches!(error.code, Some(403 | 404)) => {
                        feed.position = None;
                        if !(error.is_not_found() && feed.try_older_version()) {
                            self.do_without::<K>(&error, &mut listing);
                            tokio::time::sleep(LOOK_AGAIN).await;
                        }
                    }
                    Err(error) => {
                        if K::OPTIONAL {
                            self.stop_waiting_for(&mut listing);
                        }
                        tracing::warn!(kind = %K::Full::kind(&()), %error, "watch interrupted");
                        tokio::time::sleep(env.random.jitter(pause)).await;
                        pause = RETRY_MAX.min(pause * 2);
                        // A server that was restored from a backup may never accept our position. One that is
                        // overloaded would only suffer from a list.
                        if pause == RETRY_MAX && error.code != Some(429) {
                            feed.position = None;
                        }
                    }
                }
            }
        });
    }

    /// Objects that can no longer be followed are forgotten, so that nothing acts on how they once were.
    fn do_without<K: Cached>(&self, why: &ApiError, listing: &mut Listing) {
        let (mut cache, kind) = (self.cache.write(), K::Full::kind(&()));
        if std::mem::take(&mut K::table_mut(&mut cache).is_whole) || !listing.done_once {
            if why.is_not_found() {
                tracing::info!(%kind, "the cluster does not have this kind; it is used once it appears");
            } else {
                tracing::warn!(%kind, %why, "this kind is ignored until RBAC allows it to be listed and watched");
            }
        }
        for key in Vec::from_iter(K::table(&cache).keys().cloned()) {
            self.store::<K>(&mut cache, &key, 0, None);
        }
        drop(cache);
        self.stop_waiting_for(listing);
    }

    fn stop_waiting_for(&self, listing: &mut Listing) {
        if !std::mem::replace(&mut listing.done_once, true) {
            self.unlisted.fetch_sub(1, Ordering::Release);
        }
        self.advanced.notify_waiters();
    }

    fn apply<K: Cached>(&self, event: Event<K>, listing: &mut Listing) {
        let mut cache = self.cache.write();
        if matches!(event, Event::ListBegins | Event::ListEnds) {
            K::table_mut(&mut cache).listed_at = Some(tokio::time::Instant::now());
        }
        match event {
            Event::ListBegins => listing.missing = K::table(&cache).keys().cloned().collect(),
            Event::Present(object) => {
                let meta = object.meta();
                let (key, version) = (meta.key(), meta.version());
                listing.missing.remove(&key);
                let known = K::table(&cache).get(&key).map(|known| &known.meta().resource_version);
                if known != Some(&meta.resource_version) {
                    self.store(&mut cache, &key, version, Some(object));
                }
            }
            Event::Deleted(object) => {
                let meta = object.meta();
                self.store::<K>(&mut cache, &meta.key(), meta.version(), None);
            }
            Event::ListEnds => {
                for key in std::mem::take(&mut listing.missing) {
                    self.store::<K>(&mut cache, &key, 0, None);
                }
                K::table_mut(&mut cache).is_whole = true;
                self.stop_waiting_for(listing);
            }
        }
        drop(cache);
        self.advanced.notify_waiters();
    }

    fn store<K: Cached>(&self, cache: &mut Cache, key: &Key, version: u64, object: Option<K>) {
        let table = K::table_mut(cache);
        table.version = table.version.max(version);
        if let Some(changed) = cache.set(key, object) {
            self.subscribers.lock().retain(|subscriber| subscriber.send(changed.clone()).is_ok());
        }
    }
}

#[derive(Default)]
struct Listing {
    /// Cached objects that the list under way has not shown. At its end, they were deleted unseen.
    missing: BTreeSet<Key>,
    done_once: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{cache::feed::read, objects::Object};

    fn claim(name: &str, version: &str) -> Claim {
        let metadata = json!({"namespace": "db", "name": name, "resourceVersion": version});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"storageClassName": "fast"}})).unwrap()
    }

    #[test]
    fn a_relist_reports_what_changed_or_went_and_nothing_else() {
        let shared = SharedCache::new(Cache::default());
        let mut listing = Listing::default();
        let mut list = |claims: Vec<Claim>| {
            let items = claims.into_iter().map(Event::Present);
            for event in [Event::ListBegins].into_iter().chain(items).chain([Event::ListEnds]) {
                shared.apply(event, &mut listing);
            }
        };
        list(vec![claim("edited", "1"), claim("gone", "2"), claim("same", "3")]);
        let mut changes = shared.subscribe();
        list(vec![claim("edited", "4"), claim("same", "3")]);

        let heard = std::iter::from_fn(|| match changes.try_recv().ok()? {
            Changed::Claim(claim) => Some(claim.name().to_owned()),
            other => panic!("{other:?}"),
        });
        assert_eq!(heard.collect::<Vec<_>>(), ["edited", "gone"]);
        let cache = shared.read();
        let indexed: Vec<_> = cache.unbound_by_class.get("fast").map(|key| key.name.as_str()).collect();
        assert_eq!(indexed, ["edited", "same"]);
    }

    #[test]
    fn what_is_not_used_is_not_kept() {
        fn kept<K: Object>(spec: &Value) -> usize {
            let huge = "é".repeat(128 << 10);
            let annotations = json!({"example.com/note": huge, "volume.example.com/note": huge});
            let metadata = json!({"name": "a", "annotations": annotations, "managedFields": [huge]});
            let object = json!({"metadata": metadata, "spec": spec, "status": {"images": [huge]}});
            format!("{:?}", read::<K>(object.to_string().as_bytes()).unwrap()).len()
        }
        let (empty, bound) = (json!({}), json!({"volumeName": "pv"}));
        let sizes = [
            kept::<Claim>(&empty),
            kept::<Claim>(&bound),
            kept::<PersistentVolume>(&empty),
            kept::<VolumeAttachment>(&empty),
            kept::<Node>(&empty),
            kept::<CsiNode>(&empty),
            kept::<Class>(&empty),
        ];
        assert!(sizes.iter().all(|size| *size < 2000), "{sizes:?}");
    }
}
