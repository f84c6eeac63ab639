//! Datastores, hosts and what contains them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::{Call, Error};

use super::{
    VCenter,
    methods::{HAS_PRIVILEGE, Service},
    properties::{Object, Query, Start},
    xml::{Element, Ref, Xml},
};

/// The value of a custom attribute with which administrators keep new volumes off a datastore.
const SUSPENDED: &str = "cns.vmware.com/datastoreSuspended";
const FILE_MANAGEMENT: &str = "Datastore.FileManagement";
const DEEPEST: usize = 64;

pub(crate) struct Inventory {
    pub(crate) datastores: Vec<Datastore>,
    /// Those that can use any datastore. One that is down should not keep volumes out of its zone.
    pub(crate) live_hosts: BTreeSet<String>,
    pub(super) entities: BTreeMap<Ref, Entity>,
}

pub(super) struct Entity {
    name: String,
    parent: Option<Ref>,
}

#[derive(Clone, Debug)]
pub(crate) struct Datastore {
    pub(crate) reference: Ref,
    pub(crate) name: String,
    pub(crate) url: String,
    /// Such as `VMFS` or `vsan`.
    pub(crate) kind: String,
    pub(crate) datacenter: Option<Ref>,
    /// With the folders that it is in.
    pub(crate) datacenter_path: String,
    /// Whether the config file names that datacenter.
    pub(crate) is_ours: bool,
    pub(crate) is_accessible: bool,
    pub(crate) takes_volumes: bool,
    /// Those that can write to it.
    pub(crate) hosts: BTreeSet<String>,
}

impl Datastore {
    /// The vendor's documents write URLs with and without the last slash.
    pub(crate) fn has_url(&self, url: &str) -> bool {
        self.url.trim_end_matches('/') == url.trim().trim_end_matches('/')
    }
}

impl Inventory {
    fn new(objects: &[Object], datacenters: &[String]) -> Self {
        let entity = |object: &Object| {
            let name = object.text("name").unwrap_or_default().into();
            (object.reference.clone(), Entity { name, parent: object.link("parent") })
        };
        let entities = objects.iter().map(entity).collect();
        let mut inventory = Self { datastores: Vec::new(), live_hosts: BTreeSet::new(), entities };
        inventory.datastores =
            objects.iter().filter_map(|object| inventory.datastore(object, datacenters)).collect();
        inventory.live_hosts =
            inventory.datastores.iter().flat_map(|datastore| datastore.hosts.clone()).collect();
        inventory
    }

    fn datastore(&self, object: &Object, datacenters: &[String]) -> Option<Datastore> {
        let summary = object.get("summary")?;
        let above =
            Vec::from_iter(self.lineage(&object.reference).skip_while(|step| step.kind != "Datacenter"));
        // The root folder is in no view, and in no path.
        let names = Vec::from_iter(
            above.iter().rev().filter_map(|step| Some(self.entities.get(step)?.name.as_str())),
        );
        let datacenter_path = names.join("/");
        let is_named = |given: &String| {
            [datacenter_path.as_str(), names.last().unwrap_or(&"")].contains(&given.trim_matches('/'))
        };
        let is_writable = |mount: &&Element| {
            ["mountInfo/mounted", "mountInfo/accessible"].iter().all(|flag| mount.flag(flag) != Some(false))
                && mount.text("mountInfo/accessMode") != Some("readOnly")
        };
        let is_accessible = summary.flag("accessible") == Some(true);
        Some(Datastore {
            reference: object.reference.clone(),
            name: summary.text("name")?.into(),
            url: summary.text("url").unwrap_or_default().into(),
            kind: summary.text("type").unwrap_or_default().into(),
            datacenter: above.first().map(|&datacenter| datacenter.clone()),
            is_ours: datacenters.is_empty() || datacenters.iter().any(is_named),
            is_accessible,
            takes_volumes: is_accessible
                && summary.text("maintenanceMode").is_none_or(|mode| mode == "normal")
                && !object.items("customValue").iter().any(|field| field.text("value") == Some(SUSPENDED)),
            hosts: object
                .items("host")
                .iter()
                .filter(is_writable)
                .filter_map(|mount| Some(mount.text("key")?.into()))
                .collect(),
            datacenter_path,
        })
    }

    /// The object itself, and then each that contains it.
    pub(super) fn lineage<'a>(&'a self, object: &'a Ref) -> impl Iterator<Item = &'a Ref> {
        std::iter::successors(Some(object), |step| self.entities.get(*step)?.parent.as_ref()).take(DEEPEST)
    }

    /// One for each datacenter that it is mounted in.
    pub(crate) fn with_url<'a>(&'a self, url: &'a str) -> impl Iterator<Item = &'a Datastore> {
        self.datastores.iter().filter(move |datastore| datastore.has_url(url))
    }
}

impl VCenter {
    /// It is read again unless the last one `suffices`.
    pub(crate) async fn inventory(
        &self,
        call: Call<'_>,
        suffices: impl Fn(&Inventory) -> bool + Send + Sync,
    ) -> Result<Arc<Inventory>, Error> {
        let read = async {
            let wanted = &[
                ("ManagedEntity", &["name", "parent"][..]),
                ("Datastore", &["summary", "host", "customValue"]),
            ];
            let query = Query {
                service: Service::Vim,
                wanted,
                from: Start::Session(|login| &login.inventory, "view"),
            };
            let objects = self.collect(call, query, Some).await?;
            // A datastore that is left out would make its disks look absent.
            let mut faults = objects.iter().filter_map(|object| object.fault.as_ref());
            match faults.find(|fault| fault.kind() != "NoPermission") {
                Some(fault) => Err(fault.error("reading the inventory")),
                None => Ok(Inventory::new(&objects, &self.server().datacenters)),
            }
        };
        self.inventory.get(suffices, Box::pin(read)).await
    }

    pub(crate) async fn datastore_at(&self, call: Call<'_>, url: &str) -> Result<Datastore, Error> {
        let inventory = self.inventory(call, |known| known.with_url(url).next().is_some()).await?;
        let found = inventory.with_url(url).max_by_key(|datastore| datastore.is_ours).cloned();
        found.ok_or_else(|| {
            Error::unavailable(format!("vCenter {} shows no datastore with the URL {url}", self.host()))
                .advise(format!("Give Hawser's user the privilege {FILE_MANAGEMENT} on it"))
        })
    }

    /// Those of `datastores` that Hawser may put files on. CNS refuses a list with any other in it.
    pub(crate) async fn permitted(
        &self,
        call: Call<'_>,
        datastores: &[&Datastore],
    ) -> Result<BTreeSet<Ref>, Error> {
        let reply = self
            .ask(call, &HAS_PRIVILEGE, |login| {
                Xml::on(&login.authorization)
                    .each(datastores, |xml, datastore| xml.refer("entity", &datastore.reference))
                    .text("sessionId", &login.key)
                    .text("privId", FILE_MANAGEMENT)
            })
            .await?;
        let granted =
            reply.all("returnval").filter(|one| one.flag("privAvailability/isGranted") == Some(true));
        Ok(granted.filter_map(|one| one.reference("entity")).collect())
    }
}
