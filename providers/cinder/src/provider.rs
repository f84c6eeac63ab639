//! What is known of Cinder without asking it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{
    Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error, InTree,
    MachineId, MachineUpdates, NodeIdentity, Outline, Places, Plan, Policy, Properties, Provider, Ration,
    Secrets, Segment, SnapshotId, SnapshotRules, SnapshotSpec, Source, TagRules, Volume,
};
use hawser_provider_common::{ConfigError, Reloading};

use crate::{
    Config,
    account::{Clouds, Project, key_for_label},
    ids::Uuid,
    in_tree::InTreeCinder,
    plan::{self, AFFINITY, ANTI_AFFINITY, Order, SnapshotOrder, Zoning},
};

pub(crate) const DRIVER: &str = "cinder.csi.openstack.org";
/// Without it, the vendor's node plugin leaves a copy's file system at the size of its source.
pub(crate) const RESIZE_REQUIRED: &str = "cinder.csi.openstack.org/resizeRequired";

const POLICY: Policy = Policy {
    // Cinder cannot list by IDs, so each batch may cost a listing of the project.
    read_batch: 5000,
    read_spacing: Duration::from_millis(250),
    // Reads are current. This covers a request that Nova is still passing on to the hypervisor.
    read_lag: Duration::from_secs(90),
    request_deadline: Duration::from_secs(60),
    attach_deadline: Duration::from_mins(10),
    // Nova works on one at a time for each server, and a request that waits behind many times out.
    machine_updates: MachineUpdates::Queued { at_once: 4, batch: 1, gather: Duration::ZERO },
    details_on_machine: false,
};

/// The vendor's flags.
#[derive(Clone, Debug)]
pub struct Options {
    /// Goes in the metadata of volumes and snapshots.
    pub cluster: String,
    pub with_topology: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { cluster: "kubernetes".into(), with_topology: true }
    }
}

/// OpenStack Cinder.
pub struct Cinder {
    driver: Driver,
    clouds: Arc<Clouds>,
}

impl Cinder {
    pub fn outline() -> Outline {
        Outline::of_disks(driver(false), &InTreeCinder)
    }

    /// `load` is called again from time to time, so that new credentials need no restart.
    pub fn new(
        load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static,
        options: Options,
    ) -> Result<Self, ConfigError> {
        let has_topology = options.with_topology;
        Ok(Self {
            driver: driver(has_topology),
            clouds: Arc::new(Clouds::new(Reloading::new(load)?, options)),
        })
    }
}

fn driver(has_topology: bool) -> Driver {
    Driver { name: DRIVER, default_fs_type: Some("ext4"), has_topology, takes_secrets: true }
}

impl Provider for Cinder {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(Arc::new(Project::new(&self.clouds, secrets.expose("cloud").unwrap_or_default().trim())?))
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        plan::plan(spec, places, self.clouds.zoning())
    }

    fn describe(&self, spec: &DiskSpec, placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let (order, mut attributes) = (Order::of(spec)?, Properties::new());
        for (key, volumes) in [("affinity", order.affinity), ("anti-affinity", order.anti_affinity)] {
            attributes.extend((!volumes.is_empty()).then(|| (key.into(), volumes.join(","))));
        }
        attributes.extend(spec.origin.is_some().then(|| (RESIZE_REQUIRED.into(), "true".into())));
        let reachable_from = match self.clouds.zoning() {
            Zoning::Ignored => placement.to_vec(),
            Zoning::Matched | Zoning::Off => disk.reachable_from.clone(),
        };
        Ok(Description {
            source: Source { handle: disk.id.to_string(), attributes, read_only: false },
            reachable_from,
        })
    }

    fn explain_lost_disk(&self, _spec: &DiskSpec) -> Error {
        Error::unavailable("Cinder accepted the volume, and then it failed or was deleted")
            .advise("Hawser tries again. `openstack volume message list` may give the reason")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(Uuid::volume(&volume.handle)?.disk_id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&InTreeCinder)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }

    fn create_is_repeatable(&self) -> bool {
        false
    }

    fn claim_annotations(&self) -> &[&str] {
        &[AFFINITY, ANTI_AFFINITY]
    }
}

impl AttachRules for Cinder {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        Ok(Uuid::of_node(node)?.machine_id())
    }

    /// Whether a volume can be shared depends on its type, which takes a read.
    fn check(&self, _volume: &Volume) -> Result<(), Error> {
        Ok(())
    }

    fn pick_device(&self, _disk: &DiskId, _taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        Ok(None)
    }

    fn publish(&self, _volume: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        Ok(attachment.device.iter().map(|device| ("DevicePath".into(), device.to_string())).collect())
    }

    /// The name is Nova's guess, and nodes go by the serial. So a volume that comes back under another has not moved.
    fn published_device(&self, _published: &Properties) -> Option<Device> {
        None
    }
}

impl TagRules for Cinder {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        key_for_label(label)
    }

    /// Cinder takes every value that a label can have.
    fn check_tag_value(&self, _value: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl SnapshotRules for Cinder {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        Ok(SnapshotOrder::of(&spec.parameters)?.warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(Uuid::snapshot(handle)?.snapshot_id())
    }

    /// Cinder sets none, so this only spreads a burst.
    fn ration(&self) -> Ration {
        Ration { count: 10, period: Duration::from_secs(10) }
    }
}
