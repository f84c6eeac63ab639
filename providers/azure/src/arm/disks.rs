//! Making, finding, growing and deleting disks.

use std::collections::BTreeSet;

use async_trait::async_trait;
use hawser_provider::{
    Call, Created, Disk, DiskId, DiskName, DiskSpec, Error, ErrorClass, Reply, Resizer, Segment, Size, Volume,
};

use super::{Arm, actions, disk_record::DiskRecord, sdk::Site};
use crate::{
    ids::DiskPath,
    placement,
    plan::{Blueprint, Update},
};

impl Arm {
    pub(super) async fn create_disk(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
    ) -> Result<Created, Error> {
        let plan = Blueprint::new(spec, &self.config)?;
        let (path, id) = (&plan.path, plan.path.id());
        // A PUT overwrites, so two volumes that want one name must not both find it free.
        let may_collide = !path.name.contains(spec.name.as_str());
        let _turn = if may_collide { Some(self.naming.lock().await) } else { None };
        match self.get::<DiskRecord>(call, &path.to_string()).await? {
            None => {}
            Some(disk) if !belongs_to(&disk, &spec.name) => {
                return Err(Error::invalid(format!(
                    "{path} already exists, and was not made for this volume"
                ))
                .advise("Put ${pv.metadata.name} in the class's diskName, or remove that parameter."));
            }
            Some(disk) if disk.is("Deleting") => {
                return Err(Error::new(
                    ErrorClass::Conflict,
                    format!("an earlier {path} is still being deleted"),
                ));
            }
            Some(_) => return Ok(Created::Disk(id)),
        }
        let zone = placement::zone(placement);
        let region =
            plan.location.as_deref().or(zone.map(|zone| zone.region)).unwrap_or(&self.config.location);
        let source = match &spec.origin {
            Some(origin) => Some(self.copy_source(call, origin, region, plan.gib).await?),
            None => None,
        };
        // The plan has the source's zone already, unless the source's volume does not name it.
        let source_zone = source.as_ref().and_then(|source| source.zone.as_deref());
        let site = Site {
            region,
            zone: source_zone.or(zone.map(|zone| zone.number)).filter(|_| !plan.sku.is_zone_redundant()),
            edge_zone: self.config.edge_zone.as_deref(),
        };
        let request = self.sdk.create(&plan, site, source.as_ref());
        Ok(match self.change(call, &actions::CREATE_DISK, None, request).await? {
            Reply::Pending(operation) => Created::Pending(operation),
            Reply::Accepted | Reply::AlreadySo => Created::Disk(id),
        })
    }

    pub(super) async fn find_disks(
        &self,
        call: Call<'_>,
        name: &DiskName,
        hint: &[Segment],
    ) -> Result<Vec<Disk>, Error> {
        let usual = DiskPath { group: self.config.group.clone(), name: name.to_string() };
        let hinted = placement::disk(hint);
        let first = hinted.as_ref().unwrap_or(&usual);
        let ours = |disk: &DiskRecord| belongs_to(disk, name);
        if let Some(disk) = self.get(call, &first.to_string()).await?.filter(ours) {
            return Ok(vec![disk.to_disk()]);
        }
        let mut found = Vec::new();
        if hinted.as_ref().is_none_or(|hinted| hinted.id() != usual.id()) {
            for subscription in
                BTreeSet::from([&usual, first].map(|path| path.group.subscription.to_lowercase()))
            {
                let all = format!("/subscriptions/{subscription}/providers/Microsoft.Compute/disks");
                let pick = |_: &str, disk: DiskRecord| ours(&disk).then(|| disk.to_disk());
                found.extend(self.list(call, &all, pick, usize::MAX).await?.into_values());
            }
        }
        Ok(found)
    }

    pub(super) async fn delete_disk(&self, call: Call<'_>, disk: &DiskId) -> Result<Reply, Error> {
        let path = DiskPath::parse(disk.as_str())?;
        self.remove(call, &actions::DELETE_DISK, self.sdk.delete(&path)).await
    }
}

#[async_trait]
impl Resizer for Arm {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let path = DiskPath::parse(disk.as_str())?;
        let record: DiskRecord = self.get(call, disk.as_str()).await?.ok_or_else(|| super::missing(disk))?;
        let gib = record.sku().gib(size)?;
        if record.is("Updating") {
            Ok(Reply::Accepted)
        } else if record.size() >= size {
            Ok(Reply::AlreadySo)
        } else {
            let update = Update { gib: Some(gib.max(record.gib())), ..Update::default() };
            self.change(call, &actions::UPDATE_DISK, None, self.sdk.update(&path, update)).await
        }
    }

    /// Even a block device has to be rescanned.
    fn needs_node(&self, _volume: &Volume) -> bool {
        true
    }
}

fn belongs_to(disk: &DiskRecord, volume: &DiskName) -> bool {
    disk.made_as() == Some(volume.as_str())
}
