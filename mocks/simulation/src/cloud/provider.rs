//! The model cloud's pure rules.

use std::{collections::BTreeSet, sync::Arc};

use hawser_provider::*;

use super::{Flavour, modifier::tier_in};
use crate::{cluster::DRIVER, process::Process};

static IDENTITY: Driver =
    Driver { name: DRIVER, default_fs_type: None, has_topology: true, takes_secrets: false };

/// The cloud as one process reaches it.
#[derive(Clone)]
pub(crate) struct ModelProvider {
    pub(super) process: Arc<Process>,
    pub(super) account: AccountId,
    policy: Policy,
}

impl ModelProvider {
    pub(crate) fn of(process: &Arc<Process>) -> Self {
        Self {
            process: Arc::clone(process),
            account: AccountId::new("model"),
            policy: process.world.flavour.policy(),
        }
    }
}

impl Provider for ModelProvider {
    fn driver(&self) -> &Driver {
        &IDENTITY
    }

    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn account(&self, _: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(Arc::new(self.clone()))
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        tier_in(&spec.mutable_parameters)?;
        let mut place = places.candidates.first().ok_or_else(|| Error::invalid("there is no zone"))?;
        if let Some(Origin::Disk { reachable_from, .. }) = &spec.origin {
            let home = reachable_from.first().ok_or_else(|| Error::invalid("the source has no zone"))?;
            if places.node_labels.is_some() && place != home {
                return Err(Error::new(ErrorClass::WrongMachine, "a clone stays in its zone"));
            }
            place = home;
        }
        Ok(Plan { placement: vec![place.clone()], warnings: Vec::new() })
    }

    fn describe(&self, _: &DiskSpec, _: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let source = Source { handle: disk.id.to_string(), ..Source::default() };
        Ok(Description { source, reachable_from: disk.reachable_from.clone() })
    }

    fn explain_lost_disk(&self, _: &DiskSpec) -> Error {
        Error::unavailable("the disk was lost")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(DiskId::new(volume.handle.as_str()))
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        None
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }
}

impl AttachRules for ModelProvider {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        node.node_id
            .or(node.provider_id)
            .map(MachineId::new)
            .ok_or_else(|| Error::invalid("the node has no ID"))
    }

    fn check(&self, _: &Volume) -> Result<(), Error> {
        Ok(())
    }

    fn pick_device(&self, _: &DiskId, taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        if self.process.world.flavour == Flavour::Gce {
            return Ok(None);
        }
        let free =
            (0..64).map(|number| Device::new(number.to_string())).find(|device| !taken.contains(device));
        free.map(Some).ok_or_else(|| Error::new(ErrorClass::MachineFull, "no device is free"))
    }

    fn publish(&self, _: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        let device = attachment.device.as_ref().ok_or_else(|| Error::unavailable("no device is listed"))?;
        Ok([("device".into(), device.to_string())].into())
    }

    fn published_device(&self, published: &Properties) -> Option<Device> {
        published.get("device").map(|device| Device::new(device.as_str()))
    }
}
