//! What is known of vSphere without asking it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{
    Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error, InTree,
    MachineId, MachineUpdates, NodeIdentity, Outline, Places, Plan, Policy, Properties, Provider, Ration,
    Secrets, Segment, SnapshotId, SnapshotRules, SnapshotSpec, Source, Volume,
};
use hawser_provider_common::{ConfigError, Reloading};

use crate::{
    account::Cns,
    config::{Config, Topology},
    ids::{self, Handle, SnapshotHandle},
    in_tree::VsphereVolume,
    plan::{MIGRATION, Order},
    records::VendorRecords,
};

pub(crate) const DRIVER: &str = "csi.vsphere.vmware.com";
pub(crate) const DISK_UUID: &str = "diskUUID";
const BLOCK_VOLUME: (&str, &str) = ("type", "vSphere CNS Block Volume");

const POLICY: Policy = Policy {
    // One query answers for any number of disks, so a verify round is one page.
    read_batch: 1 << 20,
    read_spacing: Duration::from_millis(200),
    read_lag: Duration::from_secs(60),
    request_deadline: Duration::from_secs(60),
    attach_deadline: Duration::from_mins(10),
    // A VM is reconfigured by one task at a time. With a second one waiting, it is never idle.
    machine_updates: MachineUpdates::Queued { at_once: 2, batch: 1, gather: Duration::ZERO },
    details_on_machine: false,
};

pub struct Vsphere {
    driver: Driver,
    topology: Topology,
    in_tree: VsphereVolume,
    account: Arc<Cns>,
}

impl Vsphere {
    pub fn outline() -> Outline {
        Outline::of_disks(driver(false), &VsphereVolume::USUAL)
    }

    /// `load` is called again while Hawser runs. The list of vCenters and the topology stay as they first were.
    pub fn new(
        load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static,
        records: Arc<dyn VendorRecords>,
    ) -> Result<Self, ConfigError> {
        let config = Arc::new(Reloading::new(load)?);
        let topology = config.current().topology.clone();
        let has_topology = !topology.is_empty();
        Ok(Self {
            driver: driver(has_topology),
            in_tree: VsphereVolume::new(&topology),
            account: Arc::new(Cns::new(config, records)?),
            topology,
        })
    }

    /// The part of a place that tags describe.
    fn tagged(&self, place: &Segment) -> Segment {
        let mut place = place.clone();
        place.retain(|key, _| self.topology.values().any(|label| label == key));
        place
    }
}

fn driver(has_topology: bool) -> Driver {
    Driver { name: DRIVER, default_fs_type: Some("ext4"), has_topology, takes_secrets: false }
}

impl Provider for Vsphere {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, _secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(self.account.clone())
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        let Order { is_in_tree, warnings, .. } = Order::new(spec)?;
        let mut place = places.candidates.first().map(|place| self.tagged(place)).unwrap_or_default();
        if self.driver.has_topology && place.is_empty() {
            let labels = Vec::from_iter(self.topology.values().map(String::as_str)).join(", ");
            return Err(Error::invalid(format!("the volume's place has none of the labels {labels}")));
        }
        place.extend(is_in_tree.then(|| (MIGRATION.into(), "true".into())));
        Ok(Plan { placement: Vec::from_iter((!place.is_empty()).then_some(place)), warnings })
    }

    fn describe(&self, spec: &DiskSpec, placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        if Order::new(spec)?.is_in_tree != matches!(Handle::parse(disk.id.as_str())?, Handle::Path(_)) {
            return Err(Error::invalid(format!("disk {} was not planned for this kind of class", disk.id)));
        }
        let mut reachable_from = disk.reachable_from.clone();
        if reachable_from.is_empty() {
            reachable_from
                .extend(placement.iter().map(|place| self.tagged(place)).filter(|tags| !tags.is_empty()));
        }
        let attributes = [(BLOCK_VOLUME.0.into(), BLOCK_VOLUME.1.into())].into();
        Ok(Description {
            source: Source { handle: disk.id.to_string(), attributes, read_only: false },
            reachable_from,
        })
    }

    fn explain_lost_disk(&self, spec: &DiskSpec) -> Error {
        Error::unavailable(format!("vCenter made volume {}, and no longer has it", spec.name))
            .advise("Look in vCenter's tasks for what deleted it")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(Handle::parse(&volume.handle)?.disk_id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&self.in_tree)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn create_is_repeatable(&self) -> bool {
        false
    }
}

impl AttachRules for Vsphere {
    /// Old node plugins registered the node's name.
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        let registered = node.node_id.and_then(ids::uuid).map(MachineId::new);
        registered.or_else(|| ids::machine_in(node.provider_id?)).ok_or_else(|| {
            Error::invalid(
                "neither the node's ID nor a spec.providerID of the form vsphere://UUID names a VM",
            )
        })
    }

    fn check(&self, volume: &Volume) -> Result<(), Error> {
        if volume.access.is_shared() { Err(ids::file_volumes()) } else { Ok(()) }
    }

    fn pick_device(&self, _disk: &DiskId, _taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        Ok(None)
    }

    fn publish(&self, _volume: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        let uuid = attachment.device.as_ref().ok_or_else(|| {
            Error::unavailable(format!(
                "the VM shows no UUID for disk {}, so the node cannot find it",
                attachment.disk
            ))
        })?;
        Ok([(BLOCK_VOLUME.0.into(), BLOCK_VOLUME.1.into()), (DISK_UUID.into(), uuid.to_string())].into())
    }

    fn published_device(&self, published: &Properties) -> Option<Device> {
        ids::wwn(published.get(DISK_UUID)?).map(Device::new)
    }
}

impl SnapshotRules for Vsphere {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        if let Handle::Path(_) = Handle::parse(spec.disk.as_str())? {
            return Err(Error::invalid("an in-tree vSphere volume cannot be snapshotted"));
        }
        Ok(spec
            .parameters
            .keys()
            .map(|key| format!("{key:?} is ignored: vSphere takes no parameters"))
            .collect())
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotHandle::parse(handle)?.id())
    }

    /// vSphere limits how many a disk has, and not how often they are taken.
    fn ration(&self) -> Ration {
        Ration { count: 60, period: Duration::from_mins(1) }
    }
}
