//! The provider: everything that is answered without asking Azure.

use std::{sync::Arc, time::Duration};

use hawser_azure::{Config, ConfigError};
use hawser_provider::{
    Account, AttachRules, Description, Disk, DiskId, DiskSpec, Driver, Error, InTree, MachineUpdates,
    Outline, Places, Plan, Policy, Provider, Ration, Secrets, Segment, SnapshotId, SnapshotRules,
    SnapshotSpec, TagRules, Volume,
};

use crate::{
    concerns,
    handle::{Handle, SharePath, SnapshotPath},
    in_tree::AzureFileSource,
    key::Pin,
    plan::{Blueprint, SnapshotPlan, marks},
    storage::{Manager, Storage},
};

pub(crate) static DRIVER: Driver =
    Driver { name: "file.csi.azure.com", default_fs_type: None, has_topology: false, takes_secrets: true };

pub(crate) static POLICY: Policy = Policy {
    // Each share takes a request, since Azure allows far fewer lists than reads.
    read_batch: 32,
    read_spacing: Duration::from_millis(500),
    read_lag: Duration::from_secs(15),
    request_deadline: Duration::from_secs(60),
    attach_deadline: Duration::ZERO,
    machine_updates: MachineUpdates::Parallel,
    details_on_machine: false,
};

/// Azure file shares, under one identity.
#[derive(Clone, Debug)]
pub struct AzureFiles {
    manager: Arc<Manager>,
}

impl AzureFiles {
    pub fn outline() -> Outline {
        Outline {
            attaches: false,
            concerns: concerns::of_volume,
            ..Outline::of_disks(DRIVER.clone(), &AzureFileSource)
        }
    }

    /// No token is asked for until the first request.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self { manager: Arc::new(Manager::new(config)?) })
    }
}

impl Provider for AzureFiles {
    fn driver(&self) -> &Driver {
        &DRIVER
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    /// A Secret says which storage account, and proves a right to it. Requests go under the controller's
    /// identity all the same.
    fn account(&self, secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        let pinned = (!secrets.is_empty()).then(|| Pin::of(secrets)).transpose()?;
        Ok(Arc::new(Storage::new(self.manager.clone(), pinned)))
    }

    fn plan(&self, spec: &DiskSpec, _places: Places<'_>) -> Result<Plan, Error> {
        let blueprint = Blueprint::new(spec, &self.manager.home)?;
        Ok(Plan { placement: vec![blueprint.site.to_segment()], warnings: blueprint.warnings })
    }

    fn describe(&self, spec: &DiskSpec, _placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let home = &self.manager.home;
        let source = Blueprint::new(spec, home)?.source(spec, home, SharePath::parse(disk.id.as_str())?);
        Ok(Description { source, reachable_from: Vec::new() })
    }

    fn explain_lost_disk(&self, _spec: &DiskSpec) -> Error {
        Error::unavailable("Azure made the share, and then it was gone")
            .advise("The storage account's activity log says who deleted it.")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(Handle::of_volume(&volume.handle, &volume.attributes)?.path(&self.manager.home)?.id())
    }

    fn placeless_id(&self, disk: &DiskId) -> Option<DiskId> {
        let mut path = SharePath::parse(disk.as_str()).ok().filter(|path| !path.account.group.is_empty())?;
        path.account.group.clear();
        Some(path.id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        None
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&AzureFileSource)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }

    /// Each of two overlapping creates could choose another storage account.
    fn create_is_repeatable(&self) -> bool {
        false
    }
}

impl TagRules for AzureFiles {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        marks::key_for_label(label)
    }

    /// Metadata is kept as HTTP headers, and an empty one might never be read back.
    fn check_tag_value(&self, value: &str) -> Result<(), Error> {
        if value.is_empty() { Err(Error::invalid("a share's metadata needs a value")) } else { Ok(()) }
    }
}

impl SnapshotRules for AzureFiles {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        Ok(SnapshotPlan::new(spec)?.warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotPath::of_handle(handle, &self.manager.home)?.id())
    }

    /// A snapshot goes by the second in which it was taken.
    fn ration(&self) -> Ration {
        Ration { count: 1, period: Duration::from_secs(1) }
    }
}
