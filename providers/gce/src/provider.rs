//! The provider: everything that is answered without asking Compute Engine.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{
    Access, Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error,
    ErrorClass, InTree, Machine, MachineId, MachineUpdates, NodeIdentity, Outline, Places, Plan, Policy,
    Properties, Provider, Ration, Secrets, Segment, SnapshotId, SnapshotRules, SnapshotSpec, Source,
    TagRules, Volume, VolumeMode,
};

use crate::{
    Config, ConfigError, Options,
    compute::{self, Compute},
    credentials::Tokens,
    ids::{self, Handle, Resource},
    in_tree::GcePersistentDisk,
    labels, machine_type,
    metadata::Metadata,
    plan::{self, Blueprint, SnapshotBlueprint},
    snapshot_ids::SnapshotHandle,
};

pub(crate) static DRIVER: Driver = Driver {
    name: "pd.csi.storage.gke.io",
    default_fs_type: Some("ext4"),
    has_topology: true,
    takes_secrets: false,
};

static POLICY: Policy = Policy {
    // A large read lists whole zones, so splitting it would only list them again.
    read_batch: 50_000,
    read_spacing: Duration::from_millis(250),
    read_lag: Duration::from_secs(15),
    request_deadline: Duration::from_secs(30),
    attach_deadline: Duration::from_secs(5 * 60),
    // Well short of what fills an instance's queue of operations.
    machine_updates: MachineUpdates::Queued { at_once: 8, batch: 1, gather: Duration::ZERO },
    details_on_machine: true,
};

/// Attributes that the vendor's node plugin expects an attach to pass on.
pub(crate) const DATA_CACHE: [&str; 2] = ["data-cache-size", "data-cache-mode"];

/// GCE Persistent Disk and Hyperdisk, under one set of credentials.
#[derive(Clone, Debug)]
pub struct PersistentDisk {
    compute: Arc<Compute>,
}

impl PersistentDisk {
    pub fn outline() -> Outline {
        Outline::of_disks(DRIVER.clone(), &GcePersistentDisk)
    }

    /// Asks the metadata server for the project and the zone if `config` lacks them. Credentials that are
    /// well-formed but wrong show on the first request.
    pub async fn new(config: Config, options: Options) -> Result<Self, ConfigError> {
        labels::check(&options.extra_labels).map_err(|why| ConfigError(format!("extra labels: {why}")))?;
        let metadata = Metadata::new(options.metadata_host.clone());
        let home = metadata.complete(&config).await?;
        let tokens = Tokens::new(&config, &metadata)?;
        Ok(Self { compute: Arc::new(Compute::new(home, tokens, options)?) })
    }

    fn handle(&self, text: &str) -> Result<Handle, Error> {
        Handle::parse(text, &self.compute.home)
    }

    fn blueprint(&self, spec: &DiskSpec) -> Result<Blueprint, Error> {
        Blueprint::new(spec, &self.compute.extra_labels)
    }

    fn local(&self, disk: &DiskId, machine: &MachineId) -> Result<Resource, Error> {
        Ok(self.handle(disk.as_str())?.seen_from(&Resource::instance(machine)?))
    }
}

impl Provider for PersistentDisk {
    fn driver(&self) -> &Driver {
        &DRIVER
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, _secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(self.compute.clone())
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        plan::choose(&self.blueprint(spec)?, places, &self.compute.home)
    }

    fn describe(&self, spec: &DiskSpec, placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let blueprint = self.blueprint(spec)?;
        let source = Source {
            handle: disk.id.to_string(),
            attributes: Properties::new(),
            read_only: blueprint.read_only,
        };
        Ok(Description {
            source,
            reachable_from: plan::affinity(&blueprint, placement, &disk.reachable_from),
        })
    }

    fn explain_lost_disk(&self, spec: &DiskSpec) -> Error {
        let cause = "Compute Engine accepted the disk, which then failed or vanished";
        match self.blueprint(spec).ok().and_then(|blueprint| blueprint.kms_key) {
            Some(key) => {
                Error::new(ErrorClass::Denied, format!("{cause}; most likely KMS key {key:?} cannot be used"))
                    .advise(compute::KMS_ADVICE)
            }
            None => Error::unavailable(cause),
        }
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(self.handle(&volume.handle)?.id())
    }

    fn placeless_id(&self, disk: &DiskId) -> Option<DiskId> {
        Some(self.handle(disk.as_str()).ok()?.without_zone()?.id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&GcePersistentDisk)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }
}

impl TagRules for PersistentDisk {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        labels::key_for(label, &self.compute.extra_labels).map_err(Error::invalid)
    }

    fn check_tag_value(&self, value: &str) -> Result<(), Error> {
        labels::check_value(value).map_err(Error::invalid)
    }
}

impl SnapshotRules for PersistentDisk {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        Ok(SnapshotBlueprint::new(spec, &self.compute.home)?.warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotHandle::parse(handle)?.id())
    }

    /// Images count too.
    fn ration(&self) -> Ration {
        Ration { count: 6, period: Duration::from_secs(60 * 60) }
    }
}

impl AttachRules for PersistentDisk {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        ids::machine_id(node)
    }

    fn localize(&self, disk: &DiskId, machine: &MachineId) -> DiskId {
        self.local(disk, machine).map_or_else(|_| disk.clone(), |disk| disk.disk_id())
    }

    /// The label leaves out the boot disk.
    fn slots(&self, machine: &Machine, labels: &Segment) -> Option<u32> {
        machine_type::labelled_limit(&machine.kind, labels).map(|volumes| volumes + 1).or(machine.slots)
    }

    fn check(&self, volume: &Volume) -> Result<(), Error> {
        if ids::is_multi_zone(&volume.handle) && !volume.read_only {
            return Err(Error::invalid(
                "a multi-zone volume can only be attached read-only: set csi.readOnly",
            ));
        }
        if volume.access == Access::ReadWriteMany && volume.mode != VolumeMode::Block && !volume.read_only {
            return Err(Error::invalid("access mode ReadWriteMany needs volumeMode Block"));
        }
        Ok(())
    }

    /// There is no choice to make: the name follows from the disk's.
    fn pick_device(&self, _disk: &DiskId, _taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        Ok(None)
    }

    fn publish(&self, volume: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        let Attachment { disk, machine, device, read_only, .. } = attachment;
        let unusable = |how: String| {
            Error::new(ErrorClass::Conflict, format!("{disk} is attached to {machine} {how}"))
                .advise("Stop whatever uses the disk on that instance and detach it; Hawser then attaches it properly.")
        };
        let device = device
            .as_ref()
            .ok_or_else(|| Error::unavailable(format!("{machine} does not list {disk} yet")))?;
        let expected = ids::device_name(&self.local(disk, machine)?);
        if device.as_str() != expected {
            return Err(unusable(format!(
                "as device {:?}, but the node plugin looks only for {expected:?}",
                device.as_str()
            )));
        }
        if *read_only != volume.read_only {
            let mode = |read_only| if read_only { "read-only" } else { "read-write" };
            return Err(unusable(format!(
                "{}, but the volume is {}",
                mode(*read_only),
                mode(volume.read_only)
            )));
        }
        let published = volume.attributes.iter().filter(|(key, _)| DATA_CACHE.contains(&key.as_str()));
        Ok(published.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn published_device(&self, _published: &Properties) -> Option<Device> {
        None
    }
}
