//! The provider: everything that is answered without asking EC2.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use aws_sdk_ec2::config::{Builder, IdentityCache};
use hawser_provider::{
    Account, AttachRules, Attachment, Description, Device, Disk, DiskId, DiskSpec, Driver, Error, ErrorClass,
    InTree, MachineId, MachineUpdates, NodeIdentity, Operation, Origin, Outline, Places, Plan, Policy,
    Properties, Provider, Ration, Secrets, Segment, Size, SnapshotId, SnapshotRules, SnapshotSpec, Source,
    TagRules, Volume,
};

use crate::{
    ConfigError, Options, devices,
    ec2::{self, Ec2, Growth, Task},
    environment, ids,
    in_tree::AwsElasticBlockStore,
    placement,
    plan::{self, Blueprint, SnapshotPlan},
    tags, volume_type,
};

pub(crate) static DRIVER: Driver = Driver {
    name: "ebs.csi.aws.com",
    default_fs_type: Some(plan::DEFAULT_FS_TYPE),
    has_topology: true,
    takes_secrets: false,
};

static POLICY: Policy = Policy {
    read_batch: ec2::MOST_FILTER_VALUES,
    // Just under a quarter of what a describe's bucket gains.
    read_spacing: Duration::from_millis(220),
    read_lag: Duration::from_secs(30),
    request_deadline: Duration::from_secs(30),
    attach_deadline: Duration::from_secs(90),
    machine_updates: MachineUpdates::Parallel,
    details_on_machine: false,
};

/// Where the node plugin looks for the device in what an attach publishes.
pub(crate) const DEVICE_PATH: &str = "devicePath";

/// Amazon EBS, in one region of one account.
#[derive(Clone, Debug)]
pub struct Ebs {
    ec2: Arc<Ec2>,
}

impl Ebs {
    pub fn outline() -> Outline {
        Outline::of_disks(DRIVER.clone(), &AwsElasticBlockStore)
    }

    /// Takes the region, the endpoint and the SDK's default chain of credentials from the environment.
    /// Credentials are not loaded until the first request, and are then kept until they near their expiry.
    pub async fn from_env(options: Options) -> Result<Self, ConfigError> {
        Self::build(environment::load().await?, options)
    }

    /// Takes everything from `config`, less the SDK's retries, timeouts and cache of credentials, so that
    /// nothing here sleeps or jitters. The credentials provider is asked on every request.
    pub fn new(config: Builder, options: Options) -> Result<Self, ConfigError> {
        Self::build(config.identity_cache(IdentityCache::no_cache()), options)
    }

    fn build(config: Builder, options: Options) -> Result<Self, ConfigError> {
        options.check()?;
        Ok(Self { ec2: Arc::new(Ec2::new(config, options)?) })
    }

    fn blueprint(&self, spec: &DiskSpec) -> Result<Blueprint, Error> {
        Blueprint::new(spec, self.ec2.options())
    }
}

impl Provider for Ebs {
    fn driver(&self) -> &Driver {
        &DRIVER
    }

    fn policy(&self) -> &Policy {
        &POLICY
    }

    fn account(&self, _secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(self.ec2.clone())
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        let mut warnings = self.blueprint(spec)?.warnings;
        let placement = match &spec.origin {
            Some(Origin::Disk { reachable_from, .. }) => placement::choose_beside(reachable_from, places)?,
            _ => placement::choose(places.candidates, &mut warnings),
        };
        placement::read(&placement)?;
        Ok(Plan { placement, warnings })
    }

    fn describe(&self, spec: &DiskSpec, _placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let source = Source {
            handle: disk.id.to_string(),
            attributes: self.blueprint(spec)?.attributes,
            read_only: false,
        };
        Ok(Description { source, reachable_from: disk.reachable_from.clone() })
    }

    fn explain_lost_disk(&self, spec: &DiskSpec) -> Error {
        let key = match self.blueprint(spec) {
            Ok(Blueprint { kms_key: Some(key), .. }) => format!("KMS key {key:?}"),
            _ if spec.origin.is_some() => "the KMS key of its source, or the account's default,".to_owned(),
            Ok(Blueprint { encrypted: true, .. }) => "the account's default KMS key for EBS".to_owned(),
            _ => "the account's default KMS key for EBS, if encryption by default is on,".to_owned(),
        };
        let cause = format!("EC2 accepted the volume and then dropped it; most likely {key} cannot be used");
        Error::new(ErrorClass::Denied, cause).advise(ec2::KMS_ADVICE)
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        ids::disk_id(&volume.handle)
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        Some(self)
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        Some(&AwsElasticBlockStore)
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }
}

impl TagRules for Ebs {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        tags::check_label_key(label, self.ec2.options()).map_err(Error::invalid)?;
        Ok(label.to_owned())
    }

    /// EC2 takes every value that a label can have.
    fn check_tag_value(&self, _value: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl SnapshotRules for Ebs {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        Ok(SnapshotPlan::new(spec, self.ec2.options())?.warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        ids::snapshot_id(handle)
    }

    fn ration(&self) -> Ration {
        Ration { count: 1, period: ec2::SNAPSHOT_INTERVAL }
    }
}

impl AttachRules for Ebs {
    fn machine_id(&self, node: NodeIdentity<'_>) -> Result<MachineId, Error> {
        ids::machine_id(node)
    }

    fn check(&self, volume: &Volume) -> Result<(), Error> {
        plan::check_access(volume.access, volume.mode)
    }

    fn pick_device(&self, _disk: &DiskId, taken: &BTreeSet<Device>) -> Result<Option<Device>, Error> {
        devices::pick(taken).map(Some)
    }

    fn readiness(&self, volume: &Volume) -> Option<Operation> {
        volume.attributes.get(plan::WAIT_FOR_INITIALIZATION).filter(|wait| *wait == "true")?;
        Some(Task::Initialization(self.disk_id(volume).ok()?).into())
    }

    /// A volume can show its new size while the modification is still running.
    fn growth(&self, disk: &DiskId, size: Size) -> Option<Operation> {
        let gib = volume_type::whole_gib(size).ok()?;
        Some(Task::Growth(Growth { disk: disk.clone(), gib, started: 0 }).into())
    }

    fn publish(&self, _volume: &Volume, attachment: &Attachment) -> Result<Properties, Error> {
        let Attachment { disk, machine, device, .. } = attachment;
        let device = device.as_ref().ok_or_else(|| {
            Error::unavailable(format!("EC2 reports no device name for {disk} on {machine}"))
        })?;
        Ok(Properties::from([(DEVICE_PATH.to_owned(), device.to_string())]))
    }

    fn published_device(&self, published: &Properties) -> Option<Device> {
        published.get(DEVICE_PATH).filter(|path| !path.is_empty()).map(|path| Device::new(path.as_str()))
    }
}
