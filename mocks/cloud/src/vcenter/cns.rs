//! The changes that Cloud Native Storage makes.

use super::front::Request;
use super::methods::POLICIES;
use super::model::{Disk, Snapshot};
use super::soap::{Error, Node, Result, id, nest, typed};
use super::world::World;

/// What a task is to do. A VM goes by its reference.
#[derive(Clone)]
pub(super) enum Work {
    /// The disk is there from the start, unfinished.
    Create {
        disk: String,
    },
    Refuse(Error),
    /// A query's `result` element, as of its start.
    Answer(String),
    Register {
        disk: String,
        cluster_id: String,
    },
    Attach {
        disk: String,
        vm: String,
    },
    Detach {
        disk: String,
        vm: String,
    },
    Extend {
        disk: String,
        mib: u64,
    },
    Delete {
        disk: String,
        with_file: bool,
    },
    Snapshot {
        disk: String,
        snapshot: String,
    },
    DeleteSnapshot {
        disk: String,
        snapshot: String,
    },
}

impl World {
    pub(super) fn change(&mut self, request: &Request) -> Result<String> {
        let body = &request.body;
        let [_, spec, rest @ ..] = &body.children[..] else { return Err(Error::invalid("specs")) };
        if rest.iter().any(|other| other.name == spec.name) {
            return Err(Error::invalid("CNS takes one volume at a time"));
        }
        let disk = || spec.need("volumeId.id").map(str::to_owned);
        let vm = |world: &Self| world.vm_at(spec.need("vm")?).map(|vm| vm.reference.clone());
        let work = match body.name.as_str() {
            "CnsCreateVolume" => self.begin_volume(spec)?,
            "CnsAttachVolume" => Work::Attach { disk: disk()?, vm: vm(self)? },
            "CnsDetachVolume" => Work::Detach { disk: disk()?, vm: vm(self)? },
            "CnsExtendVolume" => Work::Extend { disk: disk()?, mib: spec.number("capacityInMb")? },
            "CnsDeleteVolume" => {
                Work::Delete { disk: spec.need("id")?.into(), with_file: body.need("deleteDisk")? == "true" }
            }
            "CnsCreateSnapshots" => {
                let (id, disk, description) = (self.new_uuid(), disk()?, spec.need("description")?.into());
                let taken_at = jiff::Timestamp::now();
                self.snapshots.insert(
                    id.clone(),
                    Snapshot { id: id.clone(), disk: disk.clone(), description, is_made: false, taken_at },
                );
                Work::Snapshot { disk, snapshot: id }
            }
            _ => Work::DeleteSnapshot { disk: disk()?, snapshot: spec.need("snapshotId.id")?.into() },
        };
        Ok(self.submit(request, work))
    }

    fn begin_volume(&mut self, spec: &Node) -> Result<Work> {
        let (name, cluster_id) =
            (spec.need("name")?, spec.need("metadata.containerCluster.clusterId")?.to_owned());
        if name.len() > 80 || spec.need("volumeType")? != "BLOCK" {
            return Err(Error::invalid("createSpecs"));
        }
        if spec.need("metadata.containerCluster.vSphereUser")? != self.config.user {
            return Err(Error::invalid("vSphereUser"));
        }
        if let Some(disk) = spec.get("backingObjectDetails.backingDiskId") {
            return Ok(Work::Register { disk: disk.into(), cluster_id });
        }
        let (mib, policy) =
            (spec.number("backingObjectDetails.capacityInMb")?, spec.get("profile.profileId"));
        if policy.is_some_and(|policy| !POLICIES.iter().any(|(id, _)| *id == policy)) {
            return Err(Error::invalid("profile"));
        }
        let offered =
            spec.all("datastores").map(|one| Ok(self.inventory.get("Datastore", &one.text)?.name.clone()));
        let mut datastores = offered.collect::<Result<Vec<_>>>()?;
        if datastores.is_empty() {
            return Err(Error::invalid("datastores"));
        }
        if datastores.iter().any(|name| self.forbidden_datastores.contains(name)) {
            return Err(Error::denied("Datastore.FileManagement"));
        }
        let origin = match spec.at("volumeSource") {
            Some(source) => {
                let (disk, snapshot) =
                    (self.listed(source.need("volumeId.id")?)?, source.need("snapshotId.id")?);
                if disk.mib != mib || datastores != [disk.datastore.clone()] {
                    return Err(Error::invalid("a restore has its source's size and datastore"));
                }
                Some(self.snapshot(&disk.id, snapshot)?.handle())
            }
            None => None,
        };
        datastores.retain(|name| !self.full_datastores.contains(name));
        let Some(datastore) = datastores.iter().min() else {
            return Ok(Work::Refuse(Error::new("NoDiskSpace", "Insufficient disk space on datastore.")));
        };
        let labels = spec.at("metadata.entityMetadata").into_iter().flat_map(|entity| entity.all("labels"));
        let disk = Disk {
            is_made: false,
            keep_after_delete_vm: true,
            cluster_id: Some(cluster_id),
            labels: labels
                .filter_map(|label| Some((label.get("key")?.into(), label.get("value")?.into())))
                .collect(),
            policy: policy.map(Into::into),
            origin,
            ..self.new_disk(name, datastore, mib)
        };
        let id = disk.id.clone();
        self.disks.insert(id.clone(), disk);
        Ok(Work::Create { disk: id })
    }

    /// Returns the task's `result` element.
    pub(super) fn finish(&mut self, work: &Work, doom: Option<Error>) -> String {
        if let Work::Answer(result) = work {
            return result.clone();
        }
        let outcome = doom.map_or_else(|| self.perform(work), Err);
        match (work, &outcome) {
            (Work::Create { disk }, Err(_)) => drop(self.disks.remove(disk)),
            (Work::Snapshot { snapshot, .. }, Err(_)) => drop(self.snapshots.remove(snapshot)),
            _ => {}
        }
        let kind = match work {
            Work::Create { .. } | Work::Register { .. } | Work::Refuse(_) => "CnsVolumeCreateResult",
            Work::Attach { .. } => "CnsVolumeAttachResult",
            _ => "CnsVolumeOperationResult",
        };
        let fields =
            outcome.map_or_else(|error| nest("fault", error.localized()), |disk| id("volumeId", &disk));
        typed("result", "CnsVolumeOperationBatchResult", typed("volumeResults", kind, fields))
    }

    /// Returns the volume's ID.
    fn perform(&mut self, work: &Work) -> Result<String> {
        let (disk, done) = match work {
            Work::Answer(_) => return Err(Error::invalid("a query changes no volume")),
            Work::Refuse(error) => return Err(error.clone()),
            Work::Create { disk } => {
                let made = self.disk_mut(disk)?;
                (made.is_made, made.is_first_class, made.is_listed) = (true, true, true);
                if let Some(origin) = made.origin.clone() {
                    self.copy_bytes(&origin, disk);
                }
                (disk, Ok(()))
            }
            Work::Register { disk, cluster_id } => {
                let found = self
                    .disks
                    .get_mut(disk)
                    .filter(|found| found.is_first_class)
                    .ok_or_else(|| Error::not_found(disk))?;
                if std::mem::replace(&mut found.is_listed, true) {
                    return Err(Error::new("CnsAlreadyRegisteredFault", "The volume is registered already.")
                        .with(id("volumeId", disk)));
                }
                found.cluster_id = Some(cluster_id.clone());
                (disk, Ok(()))
            }
            Work::Attach { disk, vm } => {
                let uuid = self.listed(disk).and(self.vm_at(vm))?.uuid.clone();
                (disk, self.plug(disk, &uuid))
            }
            Work::Detach { disk, vm } => {
                let vm = self.listed(disk).and(self.vm_at(vm))?.clone();
                if vm.snapshot.is_some() {
                    return Err(Error::new("CnsFault", "Invalid configuration for device '0'."));
                }
                (disk, self.unplug(disk, &vm.uuid))
            }
            Work::Extend { disk, mib } => {
                if *mib <= self.without_snapshots(disk)?.mib {
                    return Err(Error::invalid("capacityInMb"));
                }
                (disk, self.disk_mut(disk).map(|found| found.mib = *mib))
            }
            Work::Delete { disk, with_file } => {
                if self.without_snapshots(disk)?.holder.is_some() {
                    return Err(Error::new("ResourceInUse", "The resource 'volume' is in use."));
                }
                self.disk_mut(disk)?.is_listed = false;
                self.disks.retain(|id, _| !with_file || id != disk);
                (disk, Ok(()))
            }
            Work::Snapshot { disk, snapshot } => {
                self.listed(disk)?;
                self.snapshots.entry(snapshot.clone()).and_modify(|taken| taken.is_made = true);
                self.copy_bytes(disk, &format!("{disk}+{snapshot}"));
                (disk, Ok(()))
            }
            Work::DeleteSnapshot { disk, snapshot } => {
                self.listed(disk).and(self.snapshot(disk, snapshot))?;
                self.snapshots.remove(snapshot);
                (disk, Ok(()))
            }
        };
        done.map(|()| disk.clone())
    }

    fn listed(&self, disk: &str) -> Result<&Disk> {
        self.disks
            .get(disk)
            .filter(|found| found.is_listed && !found.is_only_listed)
            .ok_or_else(|| Error::not_found(disk))
    }

    fn without_snapshots(&self, disk: &str) -> Result<&Disk> {
        if self.snapshots.values().any(|snapshot| snapshot.disk == disk) {
            return Err(Error::new("CnsFault", "VSLM task failed"));
        }
        self.listed(disk)
    }

    fn snapshot(&self, disk: &str, id: &str) -> Result<&Snapshot> {
        let found = self.snapshots.get(id).filter(|snapshot| snapshot.disk == disk && snapshot.is_made);
        found.ok_or_else(|| Error::new("CnsSnapshotNotFoundFault", format!("Snapshot {id} was not found.")))
    }
}
