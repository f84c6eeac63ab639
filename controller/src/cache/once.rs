//! The cache as one list of each kind fills it, for a command that looks and ends.

use std::sync::Arc;

use hawser_provider::Provider;
use kube::Client;
use parking_lot::Mutex;

use super::{
    Cache, Cached,
    feed::{Event, Feed},
};
use crate::{
    kube_api::ApiError,
    objects::{
        AttributesClass, Claim, Class, Content, CsiNode, Node, PersistentVolume, SnapshotClass,
        VolumeAttachment, VolumeSnapshot,
    },
};

impl Cache {
    /// Also returns the refusals to list an optional kind. One that the cluster lacks is whole, and empty.
    pub(crate) async fn listed_once(
        client: &Client,
        providers: &[Arc<dyn Provider>],
    ) -> Result<(Self, Vec<ApiError>), ApiError> {
        let filling = Mutex::new((Self::new(providers), Vec::new()));
        futures::try_join!(
            list::<Claim>(client, &filling),
            list::<PersistentVolume>(client, &filling),
            list::<VolumeAttachment>(client, &filling),
            list::<Node>(client, &filling),
            list::<CsiNode>(client, &filling),
            list::<Class>(client, &filling),
            list::<AttributesClass>(client, &filling),
            list::<VolumeSnapshot>(client, &filling),
            list::<Content>(client, &filling),
            list::<SnapshotClass>(client, &filling),
        )?;
        Ok(filling.into_inner())
    }
}

async fn list<K: Cached>(client: &Client, filling: &Mutex<(Cache, Vec<ApiError>)>) -> Result<(), ApiError> {
    let mut feed = Feed::<K>::new(client.clone());
    let store = |event| {
        if let Event::<K>::Present(object) = event {
            filling.lock().0.set(&object.meta().key(), Some(object));
        }
    };
    loop {
        match feed.advance(store).await {
            Err(error) if K::OPTIONAL && error.is_not_found() && feed.try_older_version() => continue,
            Err(error) if K::OPTIONAL && error.code == Some(403) => filling.lock().1.push(error),
            Err(error) if !(K::OPTIONAL && error.is_not_found()) => return Err(error),
            _ => K::table_mut(&mut filling.lock().0).is_whole = true,
        }
        return Ok(());
    }
}
