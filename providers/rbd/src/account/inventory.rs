//! The images in every pool that the cluster uses.
//!
//! One command lists a pool. Marks take commands for each image, so they are read only for those that nothing names.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::{StreamExt, future::join_all, stream};
use hawser_provider::{
    Call, Disk, DiskId, DiskState, Error, Inventory, Owner, Premises, Size, Snapshot, SnapshotId,
    SnapshotState, Stock, Stocked,
};

use super::RbdAccount;
use crate::{
    ceph::{Client, Kind, Listed, Located, MOST_AT_ONCE, Optional, Pool},
    class, clients,
    ids::{Handle, Named, Target, Uuid, check_name},
    marks::{Entry, Identity, Marks},
    provider::{CLUSTER, POOL},
    topology::{self, CONSTRAINED_POOLS},
};

/// In one pool. Further images would only take as long to fail.
const MOST_FAILURES: usize = 8;

#[async_trait]
impl Inventory for RbdAccount {
    async fn stock(&self, call: Call<'_>, premises: Premises<'_>) -> Stock {
        let known = &Known::of(premises, self.ceph.cluster_name());
        let clusters =
            known.pools.iter().map(|(cluster, pools)| self.search_cluster(call, cluster, pools, known));
        let (mut stock, mut seen) = (Stock::default(), BTreeSet::new());
        for finding in join_all(clusters).await.into_iter().flatten() {
            match finding {
                // Two IDs in the configuration may lead to one cluster.
                Ok(found) if known.names(found.item.id.as_str()) || seen.insert(found.item.image.key()) => {
                    add(&mut stock, found);
                }
                Ok(_) => {}
                Err(error) => stock.failures.push(error),
            }
        }
        stock
    }

    /// A static volume can name any image, and any handle can have another ID for the cluster.
    fn alias(&self, id: &str) -> Option<String> {
        match Target::of_disk(&DiskId::new(id)).ok()? {
            Target::Journaled(handle) => Some(handle.uuid.to_string()),
            Target::Migrated(Named { pool, image, .. }) | Target::Static(Named { pool, image, .. }) => {
                Some(Uuid::ending(&image).map_or_else(|| format!("{pool}/{image}"), |uuid| uuid.to_string()))
            }
        }
    }
}

impl RbdAccount {
    async fn search_cluster(
        &self,
        call: Call<'_>,
        cluster: &str,
        wanted: &Pools,
        known: &Known<'_>,
    ) -> Vec<Result<Stocked<Found>, Error>> {
        let connect = async {
            let client = self.client(call, cluster)?;
            client.pools().await.map(|pools| (client, pools))
        };
        let (client, pools) = match connect.await {
            Ok(connected) => connected,
            Err(error) => return vec![Err(error)],
        };
        let mut findings = Vec::new();
        for pool in
            pools.iter().filter(|pool| wanted.names.contains(&pool.name) || wanted.ids.contains(&pool.id))
        {
            findings.extend(PoolSearch { client: &client, pool, known }.run().await);
        }
        findings
    }
}

#[derive(Default)]
struct Pools {
    names: BTreeSet<String>,
    ids: BTreeSet<u64>,
}

/// What the Kubernetes cluster tells, less whatever is malformed.
struct Known<'a> {
    us: Identity<'a>,
    /// By Ceph cluster.
    pools: BTreeMap<String, Pools>,
    ids: BTreeSet<&'a str>,
    prefixes: BTreeSet<&'a str>,
}

impl<'a> Known<'a> {
    fn of(premises: Premises<'a>, name: Option<&'a str>) -> Self {
        let (disks, snapshots) = (premises.disks.iter(), premises.snapshots.iter());
        let ids = BTreeSet::from_iter(disks.map(DiskId::as_str).chain(snapshots.map(SnapshotId::as_str)));
        let mut pools = BTreeMap::<_, Pools>::new();
        for target in ids.iter().filter_map(|id| Target::of_disk(&DiskId::new(*id)).ok()) {
            let own = pools.entry(target.cluster().to_owned()).or_default();
            match target {
                Target::Journaled(handle) => own.ids.insert(handle.pool),
                Target::Migrated(named) | Target::Static(named) => own.names.insert(named.pool),
            };
        }
        let kinds = [Kind::Volume, Kind::Snapshot];
        let mut prefixes = BTreeSet::from(kinds.map(Kind::default_prefix));
        for parameters in premises.classes {
            prefixes.extend(kinds.into_iter().filter_map(|kind| class::prefix(parameters, kind).ok()));
            let Some(cluster) = parameters.get(CLUSTER) else { continue };
            let constrained = parameters.get(CONSTRAINED_POOLS).and_then(|text| topology::parse(text).ok());
            let constrained = constrained.into_iter().flatten().map(|pool| pool.pool_name);
            for pool in constrained.chain(parameters.get(POOL).cloned()) {
                pools.entry(cluster.clone()).or_default().names.insert(pool);
            }
        }
        Self { us: Identity { id: premises.cluster_id, name }, pools, ids, prefixes }
    }

    fn names(&self, id: &str) -> bool {
        self.ids.contains(id)
    }
}

struct Found {
    kind: Kind,
    /// A snapshot's has the same form as a volume's.
    id: DiskId,
    image: Listed,
}

fn unread(item: Found) -> Stocked<Found> {
    Stocked { item, made_as: None, made_for: None, created: None, owner: Owner::Unknown }
}

fn add(stock: &mut Stock, Stocked { item, made_as, made_for, created, owner }: Stocked<Found>) {
    let (Found { kind, id, image }, size) = (&item, Size::from_bytes(item.image.size));
    if *kind == Kind::Volume {
        let (id, state) = (id.clone(), DiskState::Usable);
        let item = Disk { id, size, state, reachable_from: Vec::new(), attachments: Vec::new() };
        return stock.disks.push(Stocked { item, made_as, made_for, created, owner });
    }
    let state = match image.has_own_snapshot {
        true => SnapshotState::Ready,
        false => SnapshotState::Failed(format!("image {} is unfinished", image.name)),
    };
    let handle = id.as_str().to_owned();
    let item = Snapshot { id: SnapshotId::new(handle.as_str()), handle, size, taken_at: created, state };
    stock.snapshots.push(Stocked { item, made_as, made_for, created, owner });
}

struct PoolSearch<'a> {
    client: &'a Client<'a>,
    pool: &'a Pool,
    known: &'a Known<'a>,
}

impl PoolSearch<'_> {
    async fn run(&self) -> Vec<Result<Stocked<Found>, Error>> {
        let listing = async { self.client.images(check_name(POOL, &self.pool.name)?).await };
        let images = match listing.await {
            Ok(images) => images,
            Err(error) => return vec![Err(error)],
        };
        let (mut findings, mut unnamed, mut has_sample) = (Vec::new(), Vec::new(), false);
        // No volume can have an image whose name is refused.
        for image in
            images.into_iter().filter(|it| !is_hidden(&it.name) && check_name("image", &it.name).is_ok())
        {
            let named = self.as_named(&image);
            // One image in use shows whether the audit was given the right cluster ID.
            let is_sample =
                !has_sample && matches!(&named[..], [only] if Handle::parse(only.id.as_str()).is_ok());
            has_sample |= is_sample;
            if named.is_empty() || is_sample {
                unnamed.push(image);
            } else {
                findings.extend(named.into_iter().map(unread).map(Ok));
            }
        }
        let mut examined = stream::iter(unnamed).map(|image| self.examine(image)).buffered(MOST_AT_ONCE);
        let mut failures = 0;
        while failures < MOST_FAILURES
            && let Some(outcome) = examined.next().await
        {
            // It may have been deleted since the listing.
            let outcome = outcome.optional().map(Option::flatten);
            failures += usize::from(outcome.is_err());
            findings.extend(outcome.transpose());
        }
        findings
    }

    /// Under each ID by which the cluster has it. Only the journal can place an image with an unknown prefix.
    fn as_named(&self, image: &Listed) -> Vec<Found> {
        let is_usual = |uuid: &Uuid| {
            image.name.strip_suffix(&uuid.to_string()).is_some_and(|it| self.known.prefixes.contains(it))
        };
        let kind = if image.has_own_snapshot { Kind::Snapshot } else { Kind::Volume };
        let journaled = Uuid::ending(&image.name).filter(is_usual).map(|uuid| (kind, self.journaled(uuid)));
        let by_name =
            [Target::Static, Target::Migrated].map(|target| (Kind::Volume, target(self.named(image))));
        let ids = journaled.into_iter().chain(by_name).map(|(kind, target)| (kind, target.disk_id()));
        let named = ids.filter(|(_, id)| self.known.names(id.as_str()));
        named.map(|(kind, id)| Found { kind, id, image: image.clone() }).collect()
    }

    /// `None` for a mirror's copy, and for an image that is open and has nothing of Kubernetes.
    async fn examine(&self, listed: Listed) -> Result<Option<Stocked<Found>>, Error> {
        let (client, us) = (self.client, self.known.us);
        let image = client.image(&self.pool.name, &listed.name);
        let marks = Marks(client.metadata(&image).await?);
        let (target, located) = match self.in_journal(&listed).await? {
            Some((uuid, located)) => (self.journaled(uuid), Some(located)),
            None => (Target::Static(self.named(&listed)), None),
        };
        let kind = located.as_ref().map_or(Kind::Volume, |located| located.kind);
        let mut found = Stocked {
            item: Found { kind, id: target.disk_id(), image: listed },
            made_as: located.as_ref().and_then(Located::name).map(Into::into),
            made_for: marks.made_for(kind),
            created: None,
            owner: marks.owner(us, None),
        };
        if found.owner != Owner::Unknown {
            return Ok(Some(found));
        }
        let info = client.info(&image).await?;
        if info.is_secondary() {
            return Ok(None);
        }
        found.created = info.created_at();
        if let (Target::Journaled(Handle { uuid, .. }), Some(located)) = (&target, &located)
            && let Some(name) = located.name()
            && client.directory_listing(located).await?.is_some()
        {
            found.owner = marks.owner(us, Some(Entry { kind, name, uuid }));
        }
        let is_foreign = !located.is_some_and(|it| it.is_recorded()) && !marks.are_of_kubernetes();
        if is_foreign || found.owner != Owner::Unknown {
            let watchers = client.watchers(&image, &info).await?;
            match &mut found.owner {
                _ if watchers.is_empty() => {}
                Owner::ThisCluster(mark) => *mark += &format!("; open at {}", clients::list(&watchers)),
                _ => return Ok(None),
            }
        }
        Ok(Some(found))
    }

    /// If a handle leads to it.
    async fn in_journal(&self, image: &Listed) -> Result<Option<(Uuid, Located)>, Error> {
        let Some(uuid) = Uuid::ending(&image.name) else { return Ok(None) };
        let mut kinds = [Kind::Volume, Kind::Snapshot];
        kinds.rotate_left(image.has_own_snapshot.into());
        for kind in kinds {
            let located = self.client.look_in(&self.pool.name, kind, &uuid).await?;
            if located.image.name == image.name {
                return Ok(Some((uuid, located)));
            }
        }
        Ok(None)
    }

    fn journaled(&self, uuid: Uuid) -> Target {
        Target::Journaled(Handle { cluster: self.client.cluster.id.clone(), pool: self.pool.id, uuid })
    }

    fn named(&self, image: &Listed) -> Named {
        Named {
            cluster: self.client.cluster.id.clone(),
            pool: self.pool.name.clone(),
            image: image.name.clone(),
        }
    }
}

/// It stands between a clone and its source, and goes with the clone.
fn is_hidden(image: &str) -> bool {
    image.strip_suffix("-temp").and_then(Uuid::ending).is_some()
}
