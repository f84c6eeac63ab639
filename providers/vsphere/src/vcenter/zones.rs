//! The places that tags give to hosts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::{Call, Error, Segment};

use super::{
    VCenter,
    inventory::{Datastore, Inventory},
    tagging::Tag,
    xml::Ref,
};
use crate::config::Topology;

/// A datastore with such a tag is preferred in the zone of the tag's name.
const PREFERRED: &str = "cns.vmware.topology-preferred-datastores";

pub(crate) struct Zones {
    /// Only the hosts that have a tag of every category.
    places: BTreeMap<String, Segment>,
    preferences: BTreeMap<Ref, BTreeSet<String>>,
}

impl Zones {
    fn new(inventory: &Inventory, topology: &Topology, tags: &BTreeMap<Ref, Vec<Tag>>) -> Self {
        let place = |host: &Ref| {
            let nearest = |(category, label): (&String, &String)| {
                let mut above = inventory.lineage(host).filter_map(|object| tags.get(object)).flatten();
                Some((label.clone(), above.find(|(of, _)| of == category)?.1.clone()))
            };
            Some((host.id.clone(), topology.iter().map(nearest).collect::<Option<Segment>>()?))
        };
        let preferred = |(object, tags): (&Ref, &Vec<Tag>)| {
            let zones = tags.iter().filter(|(category, _)| category == PREFERRED);
            (object.clone(), zones.map(|(_, zone)| zone.clone()).collect())
        };
        Self {
            places: inventory
                .entities
                .keys()
                .filter(|object| object.kind == "HostSystem")
                .filter_map(place)
                .collect(),
            preferences: tags.iter().map(preferred).collect(),
        }
    }

    pub(crate) fn place_of(&self, host: &str) -> Option<&Segment> {
        self.places.get(host)
    }

    /// The live ones. `place` may leave out some labels.
    pub(crate) fn hosts_in(&self, inventory: &Inventory, place: &Segment) -> BTreeSet<String> {
        let is_in = |host: &&String| {
            self.place_of(host)
                .is_some_and(|own| place.iter().all(|(key, value)| own.get(key) == Some(value)))
        };
        inventory.live_hosts.iter().filter(is_in).cloned().collect()
    }

    /// Each place where every live host mounts the datastore.
    pub(crate) fn reach(&self, inventory: &Inventory, url: &str) -> Vec<Segment> {
        let mounts = BTreeSet::from_iter(inventory.with_url(url).flat_map(|datastore| &datastore.hosts));
        let mut places = BTreeMap::new();
        for (host, place) in inventory.live_hosts.iter().filter_map(|host| Some((host, self.place_of(host)?)))
        {
            *places.entry(place).or_insert(true) &= mounts.contains(host);
        }
        places.into_iter().filter(|(_, by_all)| *by_all).map(|(place, _)| place.clone()).collect()
    }

    pub(crate) fn prefers(&self, place: &Segment, datastore: &Datastore) -> bool {
        let zones = self.preferences.get(&datastore.reference);
        zones.is_some_and(|zones| place.values().any(|zone| zones.contains(zone)))
    }
}

impl VCenter {
    /// They are read again unless the last ones `suffice`.
    pub(crate) async fn zones(
        &self,
        call: Call<'_>,
        suffice: impl Fn(&Zones) -> bool + Send + Sync,
    ) -> Result<Arc<Zones>, Error> {
        let read = async {
            let inventory = self.inventory(call, |_| false).await?;
            let hosts = inventory.entities.keys().filter(|object| object.kind == "HostSystem");
            let datastores = inventory.datastores.iter().map(|datastore| &datastore.reference);
            let objects =
                BTreeSet::from_iter(hosts.flat_map(|host| inventory.lineage(host)).chain(datastores));
            let tags = self.tags_on(call, &Vec::from_iter(objects)).await?;
            Ok(Zones::new(&inventory, &self.topology, &tags))
        };
        self.zones.get(suffice, Box::pin(read)).await
    }

    /// By the last read of the tags, so that no attach depends on the tagging service.
    pub(crate) fn known_reach(&self, url: &str) -> Vec<Segment> {
        let known = self.zones.peek().zip(self.inventory.peek());
        known.map(|(zones, inventory)| zones.reach(&inventory, url)).unwrap_or_default()
    }

    pub(crate) fn untagged(&self, host: &str) -> Error {
        let categories = Vec::from_iter(self.topology.keys().map(String::as_str)).join(", ");
        Error::invalid(format!(
            "host {host} of vCenter {} lacks a tag in one of the categories {categories}",
            self.host()
        ))
        .advise("Tag the host, or a cluster, folder or datacenter that holds it")
    }
}
