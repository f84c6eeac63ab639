//! New volumes. CNS makes one for every request, whatever its name, so each is looked for first.

use hawser_provider::{Call, Created, Disk, DiskId, DiskName, DiskSpec, Error, ErrorClass, Segment};

use super::{
    Cns,
    placement::Site,
    read::Breadth,
    tasks::{Purpose, Running},
};
use crate::{
    ids::{DiskPath, Handle},
    plan::{MIGRATION, Order},
    vcenter::{Filter, VCenter, Xml, methods, volume_manager},
};

impl Cns {
    pub(super) async fn create_volume(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
    ) -> Result<Created, Error> {
        let (order, name) = (Order::new(spec)?, spec.name.as_str());
        let Site { vcenter, datastores, policy_id } = self.place(call, &order, placement).await?;
        let purpose = Purpose::Create(name.into());
        // In this order, a task that ends meanwhile shows in one or the other.
        if let Running::Surely(operation) = self.running(call, vcenter, &purpose).await? {
            return Ok(Created::Pending(operation));
        }
        if let Some(made) = self.named(call, vcenter, name, order.is_in_tree).await?.pop() {
            return Ok(Created::Disk(made));
        }

        let volume = Xml::new()
            .text("name", name)
            .text("volumeType", "BLOCK")
            .each(&datastores, |xml, datastore| xml.refer("datastores", datastore))
            .nest("metadata", self.metadata(vcenter, Some((name, &spec.cluster_id))).await?)
            .typed(
                "backingObjectDetails",
                "CnsBlockBackingDetails",
                Xml::new().text("capacityInMb", order.mib),
            )
            .each(policy_id, |xml, id| {
                xml.typed("profile", "VirtualMachineDefinedProfileSpec", Xml::new().text("profileId", id))
            })
            .each(&order.snapshot, |xml, from| {
                let source = Xml::new().id("volumeId", &from.volume).id("snapshotId", &from.snapshot);
                xml.typed("volumeSource", "CnsSnapshotVolumeSource", source)
            });
        let arguments = volume_manager().nest("createSpecs", volume);
        self.start(call, vcenter, &methods::CREATE, purpose, arguments).await.map(Created::Pending)
    }

    /// A volume is in no catalogue until its task ends, so while that may be running there is no answer.
    pub(super) async fn find_volumes(
        &self,
        call: Call<'_>,
        name: &DiskName,
        hint: &[Segment],
    ) -> Result<Vec<Disk>, Error> {
        let (purpose, by_path) =
            (Purpose::Create(name.to_string()), hint.iter().any(|place| place.contains_key(MIGRATION)));
        let (mut ids, mut unfinished, mut doubt) = (Vec::new(), None, None);
        for vcenter in &self.vcenters {
            let looking = async {
                let running = self.running(call, vcenter, &purpose).await?;
                Ok::<_, Error>((running, self.named(call, vcenter, name.as_str(), by_path).await?))
            };
            match looking.await {
                Ok((running, made)) => {
                    unfinished = running.operation().or(unfinished);
                    ids.extend(made);
                }
                Err(error) => doubt = Some(error),
            }
        }
        let mut disks = Vec::new();
        for disk in self.read(call, &ids, Breadth::TheirDatastores).await {
            disks.extend(disk.known()?);
        }
        // No create is sent while another may have left a disk, so one that is found is the only one.
        match (doubt, unfinished) {
            _ if !disks.is_empty() => Ok(disks),
            (Some(error), _) => Err(error),
            (None, Some(task)) => {
                let error =
                    Error::new(ErrorClass::Conflict, format!("{task} may still be creating volume {name}"));
                Err(error.advise("Hawser waits for it to end, and starts no other"))
            }
            (None, None) => Ok(disks),
        }
    }

    /// It also leaves what the vendor needs to find each, and reads the zones that its volume will have.
    async fn named(
        &self,
        call: Call<'_>,
        vcenter: &VCenter,
        name: &str,
        by_path: bool,
    ) -> Result<Vec<DiskId>, Error> {
        let mut ids = Vec::new();
        for volume in vcenter.volumes(call, Filter::Name(name)).await? {
            if vcenter.has_zones() {
                vcenter.zones(call, |_| true).await?;
            }
            if self.vcenters.len() > 1 {
                self.records.add_home(&volume.id, vcenter.host()).await?;
            }
            let handle = if by_path {
                let datastore = vcenter.datastore_at(call, &volume.datastore_url).await?;
                let file = vcenter.disk(call, &volume.id, &datastore).await?.path;
                let path = DiskPath::parse(&file)
                    .ok_or_else(|| Error::unavailable(format!("disk {} has no path", volume.id)))?;
                self.paths.record(&path, &path.to_string(), &volume.id).await?;
                Handle::Path(path)
            } else {
                Handle::Id(volume.id)
            };
            ids.push(handle.disk_id());
        }
        Ok(ids)
    }
}
