//! The datastores that a new volume may go on. CNS chooses among them.

use std::collections::BTreeSet;

use hawser_provider::{Call, Error, ErrorClass, Segment};

use super::Cns;
use crate::{
    ids::SnapshotHandle,
    plan::{MIGRATION, Order},
    vcenter::{Datastore, Inventory, Ref, VCenter},
};

pub(super) struct Site<'a> {
    pub(super) vcenter: &'a VCenter,
    pub(super) datastores: Vec<Ref>,
    pub(super) policy_id: Option<String>,
}

impl Cns {
    /// All those in the zone, since DRS can move a node to any. Without zones, those that run a node.
    async fn hosts(&self, call: Call<'_>, place: &Segment) -> Result<(&VCenter, BTreeSet<String>), Error> {
        if !self.vcenters.iter().any(VCenter::has_zones) {
            return self.hosts_of_nodes(call).await;
        }
        let mut doubt = None;
        for is_afresh in [false, true] {
            for vcenter in &self.vcenters {
                let hosts = async {
                    let zones = vcenter.zones(call, |_| !is_afresh).await?;
                    Ok::<_, Error>(zones.hosts_in(&*vcenter.inventory(call, |_| true).await?, place))
                };
                match hosts.await {
                    Ok(hosts) if hosts.is_empty() => {}
                    Ok(hosts) => return Ok((vcenter, hosts)),
                    Err(error) => doubt = Some(error),
                }
            }
            doubt.clone().map_or(Ok(()), Err)?;
        }
        Err(Error::new(
            ErrorClass::OutOfCapacity,
            format!("no host with a datastore has the tags of {}", describe(place)),
        ))
    }

    async fn hosts_of_nodes(&self, call: Call<'_>) -> Result<(&VCenter, BTreeSet<String>), Error> {
        let machines = BTreeSet::from_iter(call.members().into_iter().map(|member| member.machine));
        let (mut home, mut hosts) = (None, BTreeSet::new());
        for found in self.vms(call, &Vec::from_iter(machines)).await {
            if let Some((vcenter, vm)) = found? {
                home = Some(vcenter);
                hosts.extend(vm.host);
            }
        }
        let no_nodes =
            || Error::unavailable("no node's VM is known, so nothing says which datastores are in reach");
        Ok((home.ok_or_else(|| no_nodes().advise("Start the node plugin"))?, hosts))
    }

    pub(super) async fn place(
        &self,
        call: Call<'_>,
        order: &Order,
        placement: &[Segment],
    ) -> Result<Site<'_>, Error> {
        let mut place = placement.first().cloned().unwrap_or_default();
        place.remove(MIGRATION);
        let (vcenter, hosts) = self.hosts(call, &place).await?;
        let source = match &order.snapshot {
            Some(snapshot) => Some(self.datastore_to_restore_on(call, snapshot, order.mib).await?),
            None => None,
        };
        let is_default = order.is_in_tree && order.datastore_name.is_none() && order.policy.is_none();
        let url =
            order.datastore_url.clone().or(vcenter.server().migration_datastore_url.filter(|_| is_default));
        let wish = Wish { hosts, url, name: order.datastore_name.as_deref(), source };

        let inventory = vcenter.inventory(call, |known| !wish.among(known).is_empty()).await?;
        let mut datastores = wish.among(&inventory);
        if datastores.is_empty() {
            return Err(wish.refusal(&inventory, &place));
        }
        let permitted = vcenter.permitted(call, &datastores).await?;
        narrow(&mut datastores, |one| permitted.contains(&one.reference)).map_err(|names| {
            Error::new(ErrorClass::Denied, format!("Hawser's user lacks Datastore.FileManagement on {names}"))
        })?;
        let mut policy_id = None;
        if let Some(name) = &order.policy {
            let (id, fitting) = vcenter.policy(call, name, &datastores).await?;
            narrow(&mut datastores, |one| fitting.contains(&one.reference)).map_err(|names| {
                Error::new(
                    ErrorClass::WrongMachine,
                    format!("storage policy {name:?} fits no datastore in reach: {names}"),
                )
            })?;
            policy_id = Some(id);
        }
        if vcenter.has_zones() {
            let zones = vcenter.zones(call, |_| true).await?;
            _ = narrow(&mut datastores, |one| zones.prefers(&place, one));
        }
        Ok(Site {
            vcenter,
            datastores: datastores.iter().map(|one| one.reference.clone()).collect(),
            policy_id,
        })
    }

    /// The URL of the snapshot's own, which is the only one that CNS restores on.
    async fn datastore_to_restore_on(
        &self,
        call: Call<'_>,
        handle: &SnapshotHandle,
        mib: u64,
    ) -> Result<String, Error> {
        let gone = || Error::new(ErrorClass::NotFound, format!("snapshot {} does not exist", handle.id()));
        let source = self.locate_one(call, &handle.volume).await?.ok_or_else(gone)?;
        source
            .snapshots(call)
            .await?
            .iter()
            .find(|snapshot| snapshot.id == handle.snapshot)
            .ok_or_else(gone)?;
        if source.size.bytes() >> 20 != mib {
            let cause = format!("vSphere restores a snapshot only at its own size, which is {}", source.size);
            return Err(Error::invalid(cause).advise("Request that size, and grow the volume afterwards"));
        }
        self.require_listed(call, &source).await?;
        Ok(source.datastore_url)
    }
}

/// If none would be left, all stay, and the error has their names.
fn narrow(datastores: &mut Vec<&Datastore>, keep: impl Fn(&Datastore) -> bool) -> Result<(), String> {
    if !datastores.iter().any(|datastore| keep(datastore)) {
        return Err(Vec::from_iter(datastores.iter().map(|datastore| datastore.name.as_str())).join(", "));
    }
    datastores.retain(|datastore| keep(datastore));
    Ok(())
}

/// What a datastore has to be.
struct Wish<'a> {
    hosts: BTreeSet<String>,
    url: Option<String>,
    name: Option<&'a str>,
    /// The URL of a snapshot's datastore.
    source: Option<String>,
}

impl Wish<'_> {
    fn is_named(&self, datastore: &Datastore) -> bool {
        self.url.iter().chain(&self.source).all(|url| datastore.has_url(url))
            && self.name.is_none_or(|name| datastore.name == name)
    }

    fn among<'a>(&self, inventory: &'a Inventory) -> Vec<&'a Datastore> {
        let live = Vec::from_iter(self.hosts.intersection(&inventory.live_hosts));
        // A datastore that spans datacenters is an object in each, with that datacenter's hosts.
        let is_shared = |datastore: &Datastore| {
            live.iter().any(|host| datastore.hosts.contains(*host))
                && live
                    .iter()
                    .all(|host| inventory.with_url(&datastore.url).any(|twin| twin.hosts.contains(*host)))
        };
        let fits = |datastore: &&Datastore| {
            datastore.is_ours && datastore.takes_volumes && self.is_named(datastore) && is_shared(datastore)
        };
        inventory.datastores.iter().filter(fits).collect()
    }

    fn refusal(&self, inventory: &Inventory, place: &Segment) -> Error {
        let criteria = [
            self.url.as_ref().map(|url| format!(" with the URL {url:?}")),
            self.name.map(|name| format!(" named {name:?}")),
            self.source.as_ref().map(|url| format!(" that has the snapshot ({url})")),
        ];
        let which = Vec::from_iter(criteria.into_iter().flatten()).join(" and");
        if !inventory.datastores.iter().any(|datastore| datastore.is_ours && self.is_named(datastore)) {
            return Error::invalid(format!("the configured datacenters have no datastore{which}"));
        }
        let hosts = if place.is_empty() { "of a node".into() } else { format!("in {}", describe(place)) };
        let class = if which.is_empty() { ErrorClass::OutOfCapacity } else { ErrorClass::WrongMachine };
        Error::new(class, format!("no datastore{which} takes volumes and is mounted on every host {hosts}"))
    }
}

fn describe(place: &Segment) -> String {
    Vec::from_iter(place.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
}
