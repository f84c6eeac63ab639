//! In place of a provider that could not be set up. It takes every handle and class at its word.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hawser_provider::{
    Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error, InTree,
    MachineId, MachineUpdates, NodeIdentity, Outline, Places, Plan, Policy, Properties, Provider, Ration,
    RetiredPlugin, Secrets, Segment, SnapshotId, SnapshotRules, SnapshotSpec, Volume,
};

static POLICY: Policy = Policy {
    read_batch: 1,
    read_spacing: Duration::ZERO,
    read_lag: Duration::ZERO,
    request_deadline: Duration::ZERO,
    attach_deadline: Duration::ZERO,
    machine_updates: MachineUpdates::Parallel,
    details_on_machine: false,
};

pub(super) struct StandIn(pub(super) Outline);

fn no_cloud() -> Error {
    Error::unavailable("the provider is not set up")
}

impl Provider for StandIn {
    fn driver(&self) -> &Driver {
        &self.0.driver
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, _: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Err(no_cloud())
    }

    fn plan(&self, _: &DiskSpec, _: Places<'_>) -> Result<Plan, Error> {
        Ok(Plan::default())
    }

    fn describe(&self, _: &DiskSpec, _: &[Segment], _: &Disk) -> Result<Description, Error> {
        Err(no_cloud())
    }

    fn explain_lost_disk(&self, _: &DiskSpec) -> Error {
        no_cloud()
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(DiskId::new(volume.handle.as_str()))
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        self.0.attaches.then_some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        self.0.in_tree
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn has_gate(&self) -> bool {
        self.0.has_gate
    }

    fn retired_plugin(&self) -> Option<RetiredPlugin> {
        self.0.retired_plugin
    }
}

impl AttachRules for StandIn {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        node.node_id.map(MachineId::new).ok_or_else(no_cloud)
    }

    fn check(&self, _: &Volume) -> Result<(), Error> {
        Ok(())
    }

    fn pick_device(&self, _: &DiskId, _: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        Err(no_cloud())
    }

    fn publish(&self, _: &Volume, _: &Attachment) -> Result<Properties, Error> {
        Err(no_cloud())
    }

    fn published_device(&self, _: &Properties) -> Option<Device> {
        None
    }
}

impl SnapshotRules for StandIn {
    fn check_snapshot(&self, _: &SnapshotSpec) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotId::new(handle))
    }

    fn ration(&self) -> Ration {
        Ration { count: 1, period: Duration::ZERO }
    }
}
