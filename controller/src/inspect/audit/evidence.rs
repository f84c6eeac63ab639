//! The cloud's side of an audit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::join_all;
use hawser_provider::{
    AccountId, Disk, DiskId, Premises, Properties, Snapshot, SnapshotId, SnapshotState, Stock, Stocked,
};

use crate::{
    dispatch::Cloud,
    inspect::lens::{Lens, Sightings},
    jobs::{provision::parameters::Parameters, snapshot},
    names,
    objects::{Content, SecretRef},
};

#[derive(Default)]
pub(super) struct Evidence {
    /// What the cloud listed, each with the secret that it was listed under.
    pub(super) disks: BTreeMap<DiskId, (Stocked<Disk>, Option<SecretRef>)>,
    pub(super) snapshots: BTreeMap<SnapshotId, (Stocked<Snapshot>, Option<SecretRef>)>,
    /// What was read by its ID, which outranks the listing.
    sightings: Sightings,
    snapshots_exist: BTreeMap<SnapshotId, bool>,
}

/// What the cluster has under one secret.
#[derive(Default)]
struct Named {
    classes: Vec<Properties>,
    disks: Vec<DiskId>,
    snapshots: Vec<SnapshotId>,
}

impl Evidence {
    pub(super) async fn gather(lens: Lens<'_>) -> Self {
        let (mut evidence, named) = (Self::default(), named(lens));
        // Many secrets may lead to one account, which is listed once.
        let mut accounts = BTreeMap::<AccountId, (Arc<Cloud>, &Option<SecretRef>, Named)>::new();
        for (secret, own) in &named {
            let Some(cloud) = lens.cloud(secret.as_ref()).await else { continue };
            let (.., all) =
                accounts.entry(cloud.account().id().clone()).or_insert((cloud, secret, Named::default()));
            all.classes.extend_from_slice(&own.classes);
            all.disks.extend_from_slice(&own.disks);
            all.snapshots.extend_from_slice(&own.snapshots);
        }
        for (cloud, secret, Named { classes, disks, snapshots }) in accounts.values() {
            (lens.inspector.progress)(&format!("Listing the disks and snapshots of {}", lens.driver()));
            let premises = Premises { cluster_id: &lens.inspector.cluster_id, classes, disks, snapshots };
            let Stock { mut disks, mut snapshots, failures } = cloud.stock(premises).await;
            let is_misnamed = named_otherwise(cloud, &named);
            disks.retain(|it| !is_misnamed(it.item.id.as_str()));
            snapshots.retain(|it| !is_misnamed(it.item.id.as_str()));
            failures.into_iter().for_each(|failure| _ = lens.known::<()>(Err(failure)));
            let secret = || (*secret).clone();
            evidence.disks.extend(disks.into_iter().map(|it| (it.item.id.clone(), (it, secret()))));
            evidence.snapshots.extend(snapshots.into_iter().map(|it| (it.item.id.clone(), (it, secret()))));
        }

        // A listing that lacks a disk proves nothing.
        let disks =
            named.values().flat_map(|named| &named.disks).filter(|id| !evidence.disks.contains_key(id));
        let snapshots = named
            .values()
            .flat_map(|named| &named.snapshots)
            .filter(|id| !evidence.snapshots.contains_key(id));
        let (disks, snapshots) = (disks.cloned().collect(), snapshots.cloned().collect());
        evidence.read_again(lens, &disks, &snapshots).await;
        evidence
    }

    /// What then cannot be read is unknown, whatever was seen of it before.
    pub(super) async fn read_again(
        &mut self,
        lens: Lens<'_>,
        disks: &BTreeSet<DiskId>,
        snapshots: &BTreeSet<SnapshotId>,
    ) {
        let with_secret = |id: &DiskId| match lens.view.volumes_naming(id).next() {
            Some(pv) => (lens.secret_of(pv), id.clone()),
            None => (self.disks.get(id).and_then(|(_, secret)| secret.clone()), id.clone()),
        };
        let seen = lens.survey(disks.iter().map(with_secret)).await;
        self.sightings.retain(|id, _| !disks.contains(id));
        self.disks.retain(|id, _| !disks.contains(id) || seen.contains_key(id));
        self.sightings.extend(seen);

        let exists = async |id: &SnapshotId| {
            let secret = match lens.view.contents_naming(id).next() {
                Some(content) => secret_of(lens, content),
                None => self.snapshots.get(id).and_then(|(_, secret)| secret.clone()),
            };
            let read = lens.known(lens.cloud(secret.as_ref()).await?.snapshot(id).await)?;
            // A record can outlast the data, and a content that names it has nothing to restore.
            let is_named = lens.view.contents_naming(id).next().is_some();
            let is_hollow =
                |it: &Snapshot| matches!(it.state, SnapshotState::Failed(_)) && it.size.bytes() == 0;
            Some(read.is_some_and(|it| !(is_named && is_hollow(&it))))
        };
        for (id, answer) in snapshots.iter().zip(join_all(snapshots.iter().map(exists)).await) {
            self.snapshots_exist.remove(id);
            self.snapshots_exist.extend(answer.map(|exists| (id.clone(), exists)));
            if answer != Some(true) {
                self.snapshots.remove(id);
            }
        }
    }

    /// The outer `None` is a disk that could not be read.
    pub(super) fn disk(&self, id: &DiskId) -> Option<Option<&Disk>> {
        let listed = || Some(Some(&self.disks.get(id)?.0.item));
        self.sightings.get(id).map(Option::as_ref).or_else(listed)
    }

    pub(super) fn is_snapshot_gone(&self, id: &SnapshotId) -> bool {
        self.snapshots_exist.get(id) == Some(&false)
    }
}

pub(super) fn snapshot_of(lens: Lens<'_>, content: &Content) -> Option<SnapshotId> {
    let handle = content.handle().filter(|_| content.spec.driver == lens.driver())?;
    lens.view.snapshot_rules().ok()?.snapshot_id(handle).ok()
}

fn secret_of(lens: Lens<'_>, content: &Content) -> Option<SecretRef> {
    content.metadata.secret(names::SNAPSHOT_SECRET).filter(|_| lens.view.driver.takes_secrets)
}

/// Whether the cluster has a disk or snapshot only under another ID, perhaps with another account's secret.
fn named_otherwise<'a>(
    cloud: &'a Cloud,
    named: &'a BTreeMap<Option<SecretRef>, Named>,
) -> impl Fn(&str) -> bool + 'a {
    let alias = move |id: &str| cloud.account().inventory()?.alias(id);
    let ids = named.values().flat_map(|Named { disks, snapshots, .. }| {
        disks.iter().map(DiskId::as_str).chain(snapshots.iter().map(SnapshotId::as_str))
    });
    let (ids, aliases): (BTreeSet<_>, BTreeSet<_>) = ids.filter_map(|id| Some((id, alias(id)?))).unzip();
    move |id| !ids.contains(id) && alias(id).is_some_and(|alias| aliases.contains(&alias))
}

fn named(lens: Lens<'_>) -> BTreeMap<Option<SecretRef>, Named> {
    let (view, mut named) = (lens.view, BTreeMap::<_, Named>::new());
    for pv in lens.volumes() {
        let disk = pv.as_far_as_known().ok().and_then(|volume| view.provider.disk_id(&volume).ok());
        named.entry(lens.secret_of(pv)).or_default().disks.extend(disk);
    }
    for content in view.contents.values() {
        if let Some(id) = snapshot_of(lens, content) {
            named.entry(secret_of(lens, content)).or_default().snapshots.push(id);
        }
    }
    for class in view.classes.values().filter(|class| view.answers_to(&class.provisioner)) {
        let Ok(parameters) = Parameters::parse(&class.parameters) else { continue };
        let secret = parameters.fixed_controller_secrets().next().filter(|_| view.driver.takes_secrets);
        // Where each tenant has a Secret, only their volumes say which.
        if secret.is_some() || !(view.driver.takes_secrets && parameters.names_a_provisioner_secret()) {
            named.entry(secret).or_default().classes.push(parameters.for_provider);
        }
    }
    if named.is_empty() {
        named.insert(None, Named::default());
    }
    let snapshot_classes = view.snapshot_classes.values().filter(|class| class.driver == lens.driver());
    for parameters in snapshot_classes.map(|class| snapshot::parameters::for_provider(&class.parameters)) {
        named.values_mut().for_each(|named| named.classes.push(parameters.clone()));
    }
    named
}
