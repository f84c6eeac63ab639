//! The search for what a create has left.

use std::collections::BTreeMap;

use hawser_provider::{Call, Disk, Error, ErrorClass, Segment};

use super::{RbdAccount, examine};
use crate::{
    ceph::{Client, Kind, Pool},
    ids::{Target, check_name},
    provider::{CLUSTER, POOL},
};

impl RbdAccount {
    /// Looks where the hint says, or everywhere if it names no pool.
    pub(super) async fn search(
        &self,
        call: Call<'_>,
        name: &str,
        hint: &[Segment],
    ) -> Result<Vec<Disk>, Error> {
        if let Some((cluster, pool)) = hint.first().and_then(|place| place.get(CLUSTER).zip(place.get(POOL)))
            && check_name(POOL, pool).is_ok()
            && let Ok(client) = self.client(call, cluster)
            && let Some(pool) = client.pool_named(pool).await?
        {
            return search_pool(&client, &pool, name).await;
        }
        let mut findings = Vec::new();
        for cluster in self.ceph.cluster_ids() {
            let client = self.client(call, &cluster)?;
            match client.pools().await {
                Ok(pools) => {
                    for pool in pools.iter().filter(|pool| check_name(POOL, &pool.name).is_ok()) {
                        findings.push(search_pool(&client, pool, name).await);
                    }
                }
                Err(error) => findings.push(Err(error)),
            }
        }
        merged(findings)
    }
}

async fn search_pool(client: &Client<'_>, pool: &Pool, name: &str) -> Result<Vec<Disk>, Error> {
    let mut disks = Vec::new();
    for (handle, located) in client.reserved(pool, Kind::Volume, name).await? {
        disks.extend(examine(client, Target::Journaled(handle).disk_id(), &located).await?);
    }
    Ok(disks)
}

/// A user belongs to one cluster and a few pools, and has made nothing in the others. One who is shut out of all
/// has learnt nothing.
fn merged(findings: Vec<Result<Vec<Disk>, Error>>) -> Result<Vec<Disk>, Error> {
    let has_access = findings.iter().any(Result::is_ok);
    let mut disks = BTreeMap::new();
    for finding in findings {
        match finding {
            Err(error) if has_access && error.class == ErrorClass::Denied => {}
            other => disks.extend(other?.into_iter().map(|disk| (disk.id.clone(), disk))),
        }
    }
    Ok(disks.into_values().collect())
}
