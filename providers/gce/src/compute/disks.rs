//! Reading, finding and deleting disks.

use std::collections::{BTreeMap, BTreeSet};

use google_cloud_compute_v1::model::{self, disk::Status};
use hawser_provider::{
    Action, Attachment, AttachmentState, Call, Disk, DiskId, DiskName, DiskState, Error, ErrorClass, Reply,
    Segment, Size,
};
use http::Method;
use serde::Deserialize;

use super::{
    Compute,
    actions::{DELETE, GET_DISK, LIST_DISKS, SEARCH_DISKS},
    bulk::{self, Answer, Model},
    lists::Warning,
    operations::pending,
};
use crate::{
    ids::{self, Handle, Location, Resource, Site},
    plan::ZONE,
};

/// What a search of a whole project found, by name.
type Hits = BTreeMap<String, Vec<(Resource, model::Disk)>>;

/// One zone's or region's part of a search.
#[derive(Deserialize)]
pub(super) struct Scoped {
    disks: Option<Vec<model::Disk>>,
    warning: Option<Warning>,
}

impl Model for model::Disk {
    const COLLECTION: &str = "disks";

    fn get(location: &Location) -> &'static Action {
        GET_DISK.at(location)
    }

    fn list(location: &Location) -> &'static Action {
        LIST_DISKS.at(location)
    }

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl Compute {
    pub(super) async fn read_disks(
        &self,
        call: Call<'_>,
        ids: &[DiskId],
        trim: impl Fn(Disk) -> Disk,
    ) -> Vec<Answer<Disk>> {
        let handles: Vec<_> = ids.iter().map(|id| Handle::parse(id.as_str(), &self.home)).collect();
        let (mut placed, mut zoneless) = (Vec::new(), BTreeMap::<&str, BTreeSet<&str>>::new());
        for handle in handles.iter().flatten() {
            match handle {
                Handle::Placed(disk) => placed.push(disk.clone()),
                Handle::Zoneless { project, name } => _ = zoneless.entry(project).or_default().insert(name),
            }
        }
        let placed = self.read(call, placed, |at, disk| convert(&at.disk_id(), at, disk).map(&trim)).await;
        let mut searches = BTreeMap::new();
        for (project, names) in zoneless {
            searches.insert(project, self.search(call, project, &Vec::from_iter(names)).await);
        }

        let answer =
            |(id, handle): (&DiskId, &Result<Handle, Error>)| match handle.as_ref().map_err(Error::clone)? {
                Handle::Placed(at) => placed.of(at),
                Handle::Zoneless { project, name } => {
                    let hits = searches[project.as_str()].as_ref().map_err(Error::clone)?;
                    self.only_in_region(hits, name)?.map(|(at, disk)| convert(id, at, disk)).transpose()
                }
            };
        ids.iter().zip(&handles).map(answer).collect()
    }

    pub(super) async fn find_disks(
        &self,
        call: Call<'_>,
        name: &DiskName,
        hint: &[Segment],
    ) -> Result<Vec<Disk>, Error> {
        if !ids::is_name(name.as_str()) {
            return Ok(Vec::new());
        }
        let hits = match self.search(call, &self.home.project, &[name.as_str()]).await {
            Ok(hits) => hits,
            // An outage in one zone must not hold up a disk that is plainly there in another.
            Err(incomplete) => {
                let Some(location) = hinted(hint) else { return Err(incomplete) };
                let at = Site { project: self.home.project.clone(), location }.resource(name.as_str());
                let disk = self.get(call, &at).await.map_err(|_| incomplete)?;
                return Ok(vec![convert(&at.disk_id(), &at, &disk)?]);
            }
        };
        hits.get(name.as_str())
            .into_iter()
            .flatten()
            .map(|(at, disk)| convert(&at.disk_id(), at, disk))
            .collect()
    }

    pub(super) async fn delete_disk(&self, call: Call<'_>, id: &DiskId) -> Result<Reply, Error> {
        let Some(at) = self.locate(call, id).await? else { return Ok(Reply::AlreadySo) };
        let request = self.wire.request(Method::DELETE, &at.path("disks"), &[]);
        match bulk::found(self.send(call, DELETE.at(&at.site.location), request).await)? {
            Some(operation) => pending(&at.site, &operation).map(Reply::Pending),
            None => Ok(Reply::AlreadySo),
        }
    }

    /// Where the disk is. Only an ID without a zone takes a request.
    pub(super) async fn locate(&self, call: Call<'_>, id: &DiskId) -> Answer<Resource> {
        match Handle::parse(id.as_str(), &self.home)? {
            Handle::Placed(disk) => Ok(Some(disk)),
            Handle::Zoneless { project, name } => {
                let hits = self.search(call, &project, &[&name]).await?;
                Ok(self.only_in_region(&hits, &name)?.map(|(at, _)| at.clone()))
            }
        }
    }

    pub(super) async fn locate_existing(&self, call: Call<'_>, id: &DiskId) -> Result<Resource, Error> {
        let missing =
            || Error::new(ErrorClass::NotFound, format!("no zone of {} has {id}", self.home.region));
        self.locate(call, id).await?.ok_or_else(missing)
    }

    /// Looks in every zone and region, and fails unless each has answered.
    async fn search(&self, call: Call<'_>, project: &str, names: &[&str]) -> Result<Hits, Error> {
        let pick = |scopes: BTreeMap<String, Scoped>| placed(project, scopes);
        let (path, filter) = (format!("projects/{project}/aggregated/disks"), bulk::name_filter(names));
        let found = self.list(call, &SEARCH_DISKS, (&path, filter.as_deref()), pick).await?;
        let mut hits = Hits::new();
        for (at, disk) in BTreeMap::from_iter(found) {
            hits.entry(at.name.clone()).or_default().push((at, disk));
        }
        Ok(hits)
    }

    fn only_in_region<'a>(&self, hits: &'a Hits, name: &str) -> Answer<&'a (Resource, model::Disk)> {
        let near = |(at, _): &&(Resource, _)| matches!(&at.site.location, Location::Zone(zone) if ids::region_of(zone) == Some(&self.home.region));
        let near: Vec<_> = hits.get(name).into_iter().flatten().filter(near).collect();
        if near.len() > 1 {
            let zones: Vec<_> = near.iter().map(|(at, _)| at.site.location.name()).collect();
            let cause = format!(
                "the volume names no zone, and there is a disk {name} in each of {}",
                zones.join(", ")
            );
            return Err(Error::invalid(cause)
                .advise("Make a PersistentVolume that names the zone, or change the disks by hand."));
        }
        Ok(near.first().copied())
    }
}

/// The disks on one page of a search, each with its place.
pub(super) fn placed(
    project: &str,
    scopes: BTreeMap<String, Scoped>,
) -> Result<Vec<(Resource, model::Disk)>, Error> {
    let mut disks = Vec::new();
    for (scope, listed) in scopes {
        listed.warning.iter().try_for_each(Warning::check)?;
        for disk in listed.disks.into_iter().flatten() {
            let path = format!("projects/{project}/{scope}/disks/{}", disk.name().unwrap_or_default());
            disks.push((Resource::parse(&path, "disks").ok_or_else(|| unreadable(&path, "name"))?, disk));
        }
    }
    Ok(disks)
}

pub(super) fn convert(id: &DiskId, at: &Resource, disk: &model::Disk) -> Result<Disk, Error> {
    let state = match &disk.status {
        Some(Status::Creating | Status::Restoring) => DiskState::Creating,
        Some(Status::Ready) => DiskState::Usable,
        Some(Status::Failed) => DiskState::Failed,
        Some(Status::Deleting) => DiskState::Deleting,
        // `UNAVAILABLE` passes, so it must not be taken for a failed disk, which may be deleted.
        Some(other) => return Err(Error::unavailable(format!("Compute Engine reports {id} as {other}"))),
        None => return Err(unreadable(id.as_str(), "status")),
    };
    let gib = disk
        .size_gb
        .and_then(|gib| u32::try_from(gib).ok())
        .ok_or_else(|| unreadable(id.as_str(), "size"))?;
    let zones = match &at.site.location {
        Location::Zone(zone) => vec![zone.as_str()],
        _ if disk.replica_zones.is_empty() => return Err(unreadable(id.as_str(), "zones")),
        _ => disk.replica_zones.iter().map(|link| ids::last_part(link)).collect(),
    };
    let attachment = |user: &String| {
        let instance = Resource::linked(user, "instances").ok_or_else(|| unreadable(id.as_str(), "users"))?;
        let (machine, state) = (instance.machine_id(), AttachmentState::Attached);
        Ok(Attachment { disk: id.clone(), machine, device: None, state, read_only: false })
    };
    Ok(Disk {
        id: id.clone(),
        size: Size::from_gib(gib),
        state,
        reachable_from: zones.into_iter().map(|zone| Segment::from([(ZONE.into(), zone.into())])).collect(),
        attachments: disk.users.iter().map(attachment).collect::<Result<_, Error>>()?,
    })
}

pub(super) fn type_of<'a>(at: &Resource, disk: &'a model::Disk) -> Result<&'a str, Error> {
    disk.r#type.as_deref().map(ids::last_part).ok_or_else(|| unreadable(&at.path("disks"), "type"))
}

pub(super) fn unreadable(resource: &str, field: &str) -> Error {
    Error::unavailable(format!("cannot read the {field} of {resource:?} in Compute Engine's reply"))
}

/// Where a placement puts a disk: in its one zone, or in the region of its two.
fn hinted(placement: &[Segment]) -> Option<Location> {
    let zone = placement.first()?.get(ZONE)?;
    match placement.len() {
        1 => Location::parse("zones", zone),
        _ => Location::parse("regions", ids::region_of(zone)?),
    }
}
