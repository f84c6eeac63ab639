//! The provider: everything that is answered without asking Azure.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{
    Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error, ErrorClass,
    InTree, MachineId, MachineUpdates, NodeIdentity, Origin, Outline, Places, Plan, Policy, Properties,
    Provider, Ration, Secrets, Segment, SnapshotId, SnapshotRules, SnapshotSpec, Source, TagRules, Volume,
};

use crate::{
    Config, ConfigError,
    arm::Arm,
    ids::{self, DiskPath, SnapshotPath},
    in_tree::AzureDiskSource,
    placement,
    plan::{self, Blueprint, SnapshotPlan},
    slots::LUNS,
};

pub(crate) static DRIVER: Driver =
    Driver { name: "disk.csi.azure.com", default_fs_type: None, has_topology: true, takes_secrets: false };

static POLICY: Policy = Policy {
    // A list costs the same however many of its entries are wanted.
    read_batch: 50_000,
    read_spacing: Duration::from_millis(500),
    read_lag: Duration::from_secs(15),
    request_deadline: Duration::from_secs(60),
    attach_deadline: Duration::from_secs(600),
    machine_updates: MachineUpdates::Queued {
        at_once: 1,
        batch: LUNS as usize,
        gather: Duration::from_millis(500),
    },
    details_on_machine: true,
};

/// Where the node plugin looks for the device in what an attach publishes.
pub(crate) const LUN: &str = "LUN";

/// Azure managed disks, under one identity.
#[derive(Clone, Debug)]
pub struct AzureDisk {
    arm: Arc<Arm>,
}

impl AzureDisk {
    pub fn outline() -> Outline {
        Outline::of_disks(DRIVER.clone(), &AzureDiskSource)
    }

    /// No token is asked for until the first request.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        Ok(Self { arm: Arc::new(Arm::new(config)?) })
    }
}

impl Provider for AzureDisk {
    fn driver(&self) -> &Driver {
        &DRIVER
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, _secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(self.arm.clone())
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        let Blueprint { location, path, sku, warnings, .. } = Blueprint::new(spec, &self.arm.config)?;
        let source = match &spec.origin {
            Some(Origin::Disk { reachable_from, .. }) if !sku.is_zone_redundant() => {
                placement::sole_zone(reachable_from)
            }
            _ => None,
        };
        Ok(Plan { placement: vec![placement::choose(places, location.as_deref(), source, &path)?], warnings })
    }

    fn describe(&self, spec: &DiskSpec, _placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let Blueprint { path, attributes, .. } = Blueprint::new(spec, &self.arm.config)?;
        // The plan has the ID in its original case.
        let path = if path.id() == disk.id { path } else { DiskPath::parse(disk.id.as_str())? };
        let source = Source { handle: path.to_string(), attributes, read_only: false };
        Ok(Description { source, reachable_from: disk.reachable_from.clone() })
    }

    fn explain_lost_disk(&self, spec: &DiskSpec) -> Error {
        let cause = "Azure accepted the disk and then failed to make it";
        let classes = [&spec.mutable_parameters, &spec.parameters];
        match classes.into_iter().find_map(|class| plan::attribute(class, "diskEncryptionSetID")) {
            Some(set) => {
                Error::new(ErrorClass::Denied, format!("{cause}; most likely {set:?} cannot be used")).advise(
                    "Check that the disk encryption set's identity may use its key, and that it is enabled.",
                )
            }
            None => Error::unavailable(cause).advise("The resource group's activity log has the reason."),
        }
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(DiskPath::parse(&volume.handle)?.id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&AzureDiskSource)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }
}

impl TagRules for AzureDisk {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        plan::tags::key_for_label(label)
    }

    /// Azure takes every value that a label can have.
    fn check_tag_value(&self, _value: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl SnapshotRules for AzureDisk {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        let plan = SnapshotPlan::new(spec)?;
        plan.first_in(&self.arm.config.location)?;
        Ok(plan.warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotPath::of_handle(handle, &self.arm.config.group)?.id())
    }

    fn ration(&self) -> Ration {
        Ration { count: 7, period: Duration::from_secs(300) }
    }
}

impl AttachRules for AzureDisk {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        ids::machine_id(node, &self.arm.config)
    }

    fn check(&self, volume: &Volume) -> Result<(), Error> {
        plan::caching(&volume.attributes)?;
        plan::check_access(volume.access, volume.mode, &volume.attributes)
    }

    fn pick_device(&self, _disk: &DiskId, taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        let free = (0..LUNS).map(|lun| Device::new(lun.to_string())).find(|lun| !taken.contains(lun));
        free.map(Some)
            .ok_or_else(|| Error::new(ErrorClass::MachineFull, format!("all {LUNS} LUNs are taken")))
    }

    fn publish(&self, _volume: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        let Attachment { disk, machine, device, .. } = attachment;
        let lun = device
            .as_ref()
            .ok_or_else(|| Error::unavailable(format!("Azure reports no LUN for {disk} on {machine}")))?;
        Ok([(LUN.to_owned(), lun.to_string())].into())
    }

    fn published_device(&self, published: &Properties) -> Option<Device> {
        Some(Device::new(published.get(LUN)?.parse::<u32>().ok()?.to_string()))
    }
}
