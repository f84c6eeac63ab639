//! First-class disks as their datastores know them, whatever CNS's catalogue says.

use std::time::SystemTime;

use hawser_provider::{Call, Effect, Error, ErrorClass, Size};
use hawser_provider_common::http::unanswered;

use super::{
    VCenter,
    catalogue::mebibytes,
    fault::Failure,
    inventory::Datastore,
    methods::{LIST_DISKS, Method, QUERY_FILE, REGISTER_DISK, RETRIEVE_DISK, RETRIEVE_SNAPSHOTS, SET_FLAGS},
    xml::{Element, Xml},
};
use crate::ids::{self, DiskPath};

pub(crate) struct FirstClassDisk {
    pub(crate) name: String,
    pub(crate) size: Size,
    /// As vCenter spells it.
    pub(crate) path: String,
    pub(crate) outlives_its_vm: bool,
    pub(crate) created: Option<SystemTime>,
}

pub(crate) struct DiskSnapshot {
    pub(crate) id: String,
    pub(crate) description: String,
    pub(crate) taken_at: Option<SystemTime>,
}

impl DiskSnapshot {
    /// CNS and the datastores have its ID under different names.
    pub(super) fn of(snapshot: &Element, id_at: &str) -> Option<Self> {
        Some(Self {
            id: ids::uuid(snapshot.text(id_at)?)?,
            description: snapshot.text("description").unwrap_or_default().into(),
            taken_at: creation_time(snapshot),
        })
    }
}

fn creation_time(of: &Element) -> Option<SystemTime> {
    Some(of.text("createTime")?.parse::<jiff::Timestamp>().ok()?.into())
}

impl VCenter {
    /// Empty for a datastore that Hawser has no right to, unless it has seen a volume there.
    pub(crate) async fn disks_on(&self, call: Call<'_>, datastore: &Datastore) -> Result<Vec<String>, Error> {
        match self
            .ask(call, &LIST_DISKS, |login| Xml::on(&login.disks).refer("datastore", &datastore.reference))
            .await
        {
            Ok(reply) => Ok(reply.all("returnval").filter_map(|disk| ids::uuid(disk.text("id")?)).collect()),
            Err(failure) if failure.kind() == "NoPermission" && !self.has_used(datastore) => Ok(Vec::new()),
            Err(failure) => Err(failure.error),
        }
    }

    fn has_used(&self, datastore: &Datastore) -> bool {
        self.used_datastores.lock().iter().any(|url| datastore.has_url(url))
    }

    async fn ask_about(
        &self,
        call: Call<'_>,
        method: &Method,
        (id, datastore): (&str, &Datastore),
        flag: Option<&str>,
    ) -> Result<Element, Failure> {
        self.ask(call, method, |login| {
            let disk = Xml::on(&login.disks).id("id", id).refer("datastore", &datastore.reference);
            disk.each(flag, |xml, flag| xml.text("controlFlags", flag))
        })
        .await
    }

    pub(crate) async fn disk(
        &self,
        call: Call<'_>,
        id: &str,
        datastore: &Datastore,
    ) -> Result<FirstClassDisk, Error> {
        let reply = self.ask_about(call, &RETRIEVE_DISK, (id, datastore), None).await?;
        let config = reply.at("returnval/config").ok_or_else(|| self.garbled("a disk has no config"))?;
        Ok(FirstClassDisk {
            name: config.text("name").unwrap_or(id).into(),
            size: mebibytes(config.number("capacityInMB")),
            path: config.text("backing/filePath").unwrap_or_default().into(),
            outlives_its_vm: config.flag("keepAfterDeleteVm") == Some(true),
            created: creation_time(config),
        })
    }

    pub(crate) async fn keep_after_vm(
        &self,
        call: Call<'_>,
        id: &str,
        datastore: &Datastore,
    ) -> Result<(), Error> {
        self.ask_about(call, &SET_FLAGS, (id, datastore), Some("keepAfterDeleteVm")).await?;
        Ok(())
    }

    /// CNS has the same IDs for them, but only a task can ask it.
    pub(crate) async fn snapshots(
        &self,
        call: Call<'_>,
        id: &str,
        datastore: &Datastore,
    ) -> Result<Vec<DiskSnapshot>, Error> {
        let reply = self.ask_about(call, &RETRIEVE_SNAPSHOTS, (id, datastore), None).await?;
        let snapshot = |snapshot| DiskSnapshot::of(snapshot, "id/id");
        let snapshots = reply.at("returnval").and_then(|info| info.all("snapshots").map(snapshot).collect());
        snapshots.ok_or_else(|| self.garbled("a list of snapshots cannot be read"))
    }

    pub(crate) async fn has_file(
        &self,
        call: Call<'_>,
        path: &DiskPath,
        datastore: &Datastore,
    ) -> Result<bool, Error> {
        let asking = self.ask(call, &QUERY_FILE, |login| {
            let file = Xml::on(&login.files).text("name", path);
            file.each(&datastore.datacenter, |xml, datacenter| xml.refer("datacenter", datacenter))
        });
        match asking.await {
            Ok(_) => Ok(true),
            Err(failure) if failure.kind() == "FileLocked" => Ok(true),
            Err(failure) if failure.kind() == "FileNotFound" && datastore.is_accessible => Ok(false),
            Err(failure) => Err(failure.error),
        }
    }

    /// Makes a first-class disk of a file, unless it is one. Returns its ID.
    pub(crate) async fn promote(
        &self,
        call: Call<'_>,
        path: &DiskPath,
        datastore: &Datastore,
    ) -> Result<String, Error> {
        let mut url = self.server().url;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().push("folder").extend(path.file.split('/'));
        }
        url.query_pairs_mut()
            .append_pair("dcPath", &datastore.datacenter_path)
            .append_pair("dsName", &datastore.name);
        // A form's encoding writes a space as +, which not every part of vCenter reads as one.
        let query = url.query().map(|query| query.replace('+', "%20"));
        url.set_query(query.as_deref());

        let failure =
            match self.ask(call, &REGISTER_DISK, |login| Xml::on(&login.disks).text("path", &url)).await {
                Ok(reply) => {
                    let id = reply.text("returnval/config/id/id").and_then(ids::uuid);
                    return id.ok_or_else(|| unanswered(self.host(), Effect::Change, "a disk has no UUID"));
                }
                Err(failure) => failure,
            };
        let named = failure.fault.as_ref().and_then(|fault| ids::uuid(fault.detail.text("name")?));
        match (failure.kind(), named) {
            ("AlreadyExists", Some(id)) => Ok(id),
            // Some releases say any of these of a disk that is registered already.
            ("AlreadyExists" | "NotFound" | "FileNotFound" | "InvalidArgument", _) => {
                self.disk_at(call, path, datastore).await?.ok_or(failure.error)
            }
            _ => Err(failure.error),
        }
    }

    async fn disk_at(
        &self,
        call: Call<'_>,
        path: &DiskPath,
        datastore: &Datastore,
    ) -> Result<Option<String>, Error> {
        for id in self.disks_on(call, datastore).await? {
            match self.disk(call, &id, datastore).await {
                Ok(disk) if DiskPath::parse(&disk.path).as_ref() == Some(path) => return Ok(Some(id)),
                Err(error) if error.class != ErrorClass::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }
}
