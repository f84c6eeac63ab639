use std::{sync::Arc, time::Duration};

use hawser_provider::{
    Account, AttachRules, Description, Disk, DiskId, DiskSpec, Driver, Error, InTree, MachineUpdates, Origin,
    Outline, Places, Plan, Policy, Provider, Ration, RetiredPlugin, Secrets, Segment, SnapshotId,
    SnapshotRules, SnapshotSpec, Source, TagRules, Volume,
};
use hawser_provider_common::ConfigError;

use crate::{
    Options,
    account::{RbdAccount, concerns},
    ceph::{Ceph, Kind},
    class::{self, Class},
    config::User,
    ids::{Handle, Target},
    topology::CONSTRAINED_POOLS,
};

/// The keys of a placement that are not node labels.
pub(crate) const CLUSTER: &str = "clusterID";
pub(crate) const POOL: &str = "pool";

const RETIRED: RetiredPlugin = RetiredPlugin {
    plugin: "kubernetes.io/rbd",
    field: "rbd",
    advice: "Set the volume to Retain, and write a static CSI volume for the same image",
};

pub struct Rbd {
    ceph: Arc<Ceph>,
    driver: Driver,
    policy: Policy,
}

impl Rbd {
    pub fn outline(options: &Options) -> Result<Outline, ConfigError> {
        Ok(Outline {
            driver: Driver {
                name: options.driver_name()?,
                default_fs_type: Some("ext4"),
                has_topology: !options.domain_labels.is_empty(),
                takes_secrets: true,
            },
            attaches: false,
            has_gate: true,
            in_tree: None,
            retired_plugin: Some(RETIRED),
            concerns: concerns::of_volume,
        })
    }

    pub fn new(options: Options) -> Result<Self, ConfigError> {
        let driver = Self::outline(&options)?.driver;
        let policy = Policy {
            // Each image takes commands of its own.
            read_batch: 8,
            read_spacing: Duration::from_millis(50),
            // Reads are never stale, but a write can still be on its way when its program is killed.
            read_lag: Duration::from_secs(15),
            // Our own deadline comes first, since its error names the cluster.
            request_deadline: options.deadline + Duration::from_secs(5),
            attach_deadline: options.deadline,
            machine_updates: MachineUpdates::Parallel,
            details_on_machine: false,
        };
        Ok(Self { ceph: Arc::new(Ceph::new(options)?), driver, policy })
    }
}

impl Provider for Rbd {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn account(&self, secrets: &Secrets) -> Result<Arc<dyn Account>, Error> {
        Ok(Arc::new(RbdAccount::new(Arc::clone(&self.ceph), User::from_secrets(secrets)?)))
    }

    fn plan(&self, spec: &DiskSpec, places: Places<'_>) -> Result<Plan, Error> {
        let class = Class::of(spec)?;
        self.ceph.cluster(class.cluster)?;
        let source = match &spec.origin {
            Some(Origin::Snapshot { id, .. }) => Handle::parse(id.as_str())?.cluster,
            Some(Origin::Disk { id, .. }) => Target::of_disk(id)?.cluster().into(),
            None => class.cluster.into(),
        };
        if source != class.cluster {
            let wanted = class.cluster;
            return Err(Error::invalid(format!(
                "the data source is in Ceph cluster {source:?}, not {wanted:?}"
            )));
        }
        // A selected node is served by its own place or not at all.
        let most = if places.node_labels.is_some() { 1 } else { usize::MAX };
        let site = class.site(&places.candidates[..most.min(places.candidates.len())])?;
        let mut placement = site.place;
        placement.extend([(CLUSTER.into(), class.cluster.into()), (POOL.into(), site.pool)]);
        Ok(Plan { placement: vec![placement], warnings: class::warnings(&spec.parameters) })
    }

    fn describe(&self, spec: &DiskSpec, placement: &[Segment], disk: &Disk) -> Result<Description, Error> {
        let (class, handle) = (Class::of(spec)?, Handle::parse(disk.id.as_str())?);
        let mut site = class.site(placement)?;
        // ceph-csi may have begun it in the pool of another zone.
        if let Some(pool) = self.ceph.name_of_pool(&handle.cluster, handle.pool).filter(|it| *it != site.pool)
        {
            site = class.site_in(pool, self.driver.name);
        }
        let namespace = self.ceph.cluster(&handle.cluster)?.rbd.rados_namespace;
        let mut attributes = spec.parameters.clone();
        // These would make the volume pass for some other image.
        attributes.retain(|key, _| ![CONSTRAINED_POOLS, "staticVolume", "migration"].contains(&key.as_str()));
        let own = [
            ("journalPool", site.pool.clone()),
            ("pool", site.pool),
            ("imageName", format!("{}{}", class.prefix, handle.uuid)),
            ("radosNamespace", namespace),
            ("dataPool", site.data_pool.unwrap_or_default()),
        ];
        for (key, value) in own.into_iter().filter(|(_, value)| !value.is_empty()) {
            attributes.insert(key.into(), value);
        }
        site.place.retain(|key, _| ![CLUSTER, POOL].contains(&key.as_str()));
        Ok(Description {
            source: Source { handle: handle.to_string(), attributes, read_only: false },
            reachable_from: Vec::from_iter(Some(site.place).filter(|place| !place.is_empty())),
        })
    }

    fn explain_lost_disk(&self, _spec: &DiskSpec) -> Error {
        Error::unavailable("the image was left unfinished").advise("Hawser has removed it, and makes another")
    }

    fn disk_id(&self, volume: &Volume) -> Result<DiskId, Error> {
        Ok(Target::of_volume(&volume.handle, &volume.attributes)?.disk_id())
    }

    fn attach_rules(&self) -> Option<&dyn AttachRules> {
        None
    }

    fn in_tree(&self) -> Option<&dyn InTree> {
        None
    }

    fn snapshot_rules(&self) -> Option<&dyn SnapshotRules> {
        Some(self)
    }

    fn tag_rules(&self) -> Option<&dyn TagRules> {
        Some(self)
    }

    fn has_gate(&self) -> bool {
        true
    }

    fn create_is_repeatable(&self) -> bool {
        false
    }

    fn retired_plugin(&self) -> Option<RetiredPlugin> {
        Some(RETIRED)
    }
}

impl SnapshotRules for Rbd {
    fn check_snapshot(&self, spec: &SnapshotSpec) -> Result<Vec<String>, Error> {
        let target = Target::of_disk(&spec.disk)?;
        class::prefix(&spec.parameters, Kind::Snapshot)?;
        let mut warnings = class::unknown(&spec.parameters, &[CLUSTER, "snapshotNamePrefix"]);
        let own = target.cluster();
        if spec.parameters.get(CLUSTER).is_some_and(|cluster| cluster != own) {
            warnings.push(format!("{CLUSTER} has no effect: the snapshot stays with its volume, in {own:?}"));
        }
        Ok(warnings)
    }

    fn snapshot_id(&self, handle: &str) -> Result<SnapshotId, Error> {
        Ok(SnapshotId::new(Handle::parse(handle)?.to_string()))
    }

    /// Ceph has no limit. This one keeps a burst within the room that is left above an image's most snapshots.
    fn ration(&self) -> Ration {
        Ration { count: 16, period: Duration::from_secs(1) }
    }
}
