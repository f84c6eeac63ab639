//! What takes the `ceph` program: pools, the blocklist and the manager's tasks.

use std::time::Duration;

use hawser_provider::{Error, ErrorClass};
use serde::Deserialize;
use tokio::time::Instant;

use super::{Ceph, Client, Command, Image, Optional};
use crate::{clients::Address, ids::check_name};

/// IDs are never reused, but a pool can be renamed.
const LISTING_LASTS: Duration = Duration::from_secs(10);
/// Five years. Ceph's default is an hour, after which a client that is still running could write again.
const FENCE_SECONDS: u64 = 157_784_760;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Pool {
    #[serde(rename = "poolnum")]
    pub(crate) id: u64,
    #[serde(rename = "poolname")]
    pub(crate) name: String,
}

pub(super) struct Listing {
    at: Instant,
    pools: Vec<Pool>,
}

impl Ceph {
    /// By the last listing, which there is once an image of the cluster has been read.
    pub(crate) fn name_of_pool(&self, cluster: &str, id: u64) -> Option<String> {
        let lane = self.lanes.lock().get(cluster).cloned()?;
        let listing = lane.pools.lock();
        listing.as_ref()?.pools.iter().find(|pool| pool.id == id).map(|pool| pool.name.clone())
    }
}

impl Client<'_> {
    pub(crate) async fn pools(&self) -> Result<Vec<Pool>, Error> {
        let at = Instant::now();
        let pools: Vec<Pool> = self.read(Command::read("ceph osd lspools")).await?;
        *self.lane.pools.lock() = Some(Listing { at, pools: pools.clone() });
        Ok(pools)
    }

    pub(crate) async fn pool_named(&self, name: &str) -> Result<Option<Pool>, Error> {
        self.pool(|pool| pool.name == name).await
    }

    pub(crate) async fn pool_numbered(&self, id: u64) -> Result<Option<Pool>, Error> {
        self.pool(|pool| pool.id == id).await
    }

    /// Only a fresh listing says that there is none.
    async fn pool(&self, is_it: impl Fn(&Pool) -> bool + Send + Sync) -> Result<Option<Pool>, Error> {
        let known = {
            let listing = self.lane.pools.lock();
            let recent = listing.as_ref().filter(|listing| listing.at.elapsed() < LISTING_LASTS);
            recent.and_then(|listing| listing.pools.iter().find(|pool| is_it(pool)).cloned())
        };
        let found = match known {
            None => self.pools().await?.into_iter().find(is_it),
            known => known,
        };
        found.as_ref().map(|pool| check_name("pool", &pool.name)).transpose()?;
        Ok(found)
    }

    pub(crate) async fn fence(&self, client: Address) -> Result<(), Error> {
        self.change(Command::change("ceph osd blocklist add").operand(client).operand(FENCE_SECONDS)).await
    }

    /// `entry` has an ID for its name. The manager tries until the image's last clone has gone.
    pub(crate) async fn purge(&self, entry: &Image) -> Result<(), Error> {
        if self.add_task("ceph rbd task add trash remove", entry).await? {
            return Ok(());
        }
        let removed = self.change(Command::change("rbd trash rm").flag("no-progress").operand(entry)).await;
        removed.optional().map(drop).map_err(|error| match error.class {
            ErrorClass::Conflict => error.advise(
                "Delete the image's snapshots and clones, or give the user profile rbd on the manager, which can wait for that",
            ),
            _ => error,
        })
    }

    /// Returns whether the manager has taken it on.
    pub(crate) async fn flatten_later(&self, image: &Image) -> Result<bool, Error> {
        self.add_task("ceph rbd task add flatten", image).await
    }

    /// Adding one twice is harmless, and one that has nothing left to do counts as taken.
    async fn add_task(&self, task: &'static str, image: &Image) -> Result<bool, Error> {
        check_name("pool", &image.pool)?;
        match self.change(Command::change(task).operand(image)).await.optional() {
            Err(error) if matches!(error.class, ErrorClass::Denied | ErrorClass::Invalid) => Ok(false),
            other => other.map(|_| true),
        }
    }
}
