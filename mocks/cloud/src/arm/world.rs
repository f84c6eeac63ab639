//! Everything that exists, and the passing of time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::config::Config;
use super::error::{Error, Result, ensure};
use super::model::{Disk, Snapshot, Vm, key};
use super::operations::Operations;
use super::rations::Rations;
use super::request::Input;
use crate::guest::hardware::Copies;
use crate::history::Store;

/// Resources are keyed by their lower-cased IDs.
pub(crate) struct World {
    pub(crate) config: Config,
    pub(crate) now: Duration,
    pub(crate) rng: Rng,
    /// When each issued token expires.
    pub(super) tokens: BTreeMap<String, Duration>,
    /// Each group's own spelling.
    pub(super) groups: BTreeMap<String, String>,
    pub(super) disks: Store<Disk>,
    pub(super) snapshots: Store<Snapshot>,
    pub(super) copies: Copies,
    pub(super) rations: Rations,
    pub(super) vms: Store<Vm>,
    pub(super) scale_sets: BTreeMap<String, ScaleSet>,
    pub(super) operations: Operations,
    pub(super) troubles: Troubles,
}

pub(super) struct ScaleSet {
    pub(super) id: String,
    pub(super) uniform: bool,
    pub(super) size: &'static str,
}

#[derive(Default)]
pub(super) struct Troubles {
    /// By zone and SKU.
    pub(super) stock_outs: BTreeSet<(Option<String>, &'static str)>,
    /// GiB by SKU.
    pub(super) quotas: BTreeMap<&'static str, u64>,
    /// The error of a resource's next operation to end.
    pub(super) doomed: BTreeMap<String, Error>,
    pub(super) offline_resize: BTreeSet<String>,
    pub(super) stuck_detaches: BTreeSet<String>,
}

impl AsMut<Self> for World {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl World {
    pub(crate) fn new(config: Config, rng: Rng) -> Self {
        Self {
            groups: [(key(&config.resource_group), config.resource_group.clone())].into(),
            config,
            now: Duration::ZERO,
            rng,
            tokens: BTreeMap::new(),
            disks: Store::new(),
            snapshots: Store::new(),
            copies: Copies::default(),
            rations: Rations::default(),
            vms: Store::new(),
            scale_sets: BTreeMap::new(),
            operations: Operations::new(),
            troubles: Troubles::default(),
        }
    }

    pub(crate) fn clock(&self) -> Timestamp {
        self.config.start.saturating_add(self.now).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn expire_tokens(&mut self) {
        self.tokens.values_mut().for_each(|expiry| *expiry = self.now);
    }

    pub(crate) fn set_client_secret(&mut self, secret: &str) {
        secret.clone_into(&mut self.config.client_secret);
        self.expire_tokens();
    }

    pub(super) fn disk(&self, id: &str) -> Result<&Disk> {
        self.disks.get(&key(id)).ok_or_else(|| Error::not_found(id))
    }

    pub(super) fn snapshot(&self, id: &str) -> Result<&Snapshot> {
        self.snapshots.get(&key(id)).ok_or_else(|| Error::not_found(id))
    }

    pub(super) fn vm(&self, id: &str) -> Result<&Vm> {
        self.vms.get(&key(id)).ok_or_else(|| Error::not_found(id))
    }

    /// Creates the group, or the default one, if need be. Returns its own spelling.
    pub(crate) fn ensure_group(&mut self, name: Option<&str>) -> String {
        let name = name.unwrap_or(&self.config.resource_group);
        self.groups.entry(key(name)).or_insert_with(|| name.to_owned()).clone()
    }

    /// The ID of a resource in the request's group.
    pub(super) fn id_in(&self, input: &Input, path: &str) -> String {
        let group = input.text("resourceGroupName");
        self.config.resource_id(self.groups.get(&key(group)).map_or(group, String::as_str), path)
    }

    /// Checks the subscription, group and location in a request's path.
    pub(super) fn check_scope(&self, input: &Input) -> Result<()> {
        if let Some(id) = input.names.get("subscriptionId") {
            ensure!(
                id.eq_ignore_ascii_case(&self.config.subscription_id),
                Error::new(
                    404,
                    "SubscriptionNotFound",
                    format!("The subscription '{id}' could not be found.")
                )
            );
        }
        if let Some(group) = input.names.get("resourceGroupName") {
            ensure!(
                self.groups.contains_key(&key(group)),
                Error::new(
                    404,
                    "ResourceGroupNotFound",
                    format!("Resource group '{group}' could not be found.")
                )
            );
        }
        input.names.get("location").map_or(Ok(()), |location| self.check_location(location))
    }

    pub(super) fn check_location(&self, location: &str) -> Result<()> {
        ensure!(location.replace(' ', "").eq_ignore_ascii_case(&self.config.location), {
            let message = format!("The provided location '{location}' is not available for resource type.");
            Error::new(400, "LocationNotAvailableForResourceType", message)
        });
        Ok(())
    }

    /// The name of a region that can hold a snapshot.
    pub(crate) fn region(&self, location: &str) -> Result<String> {
        let name = location.replace(' ', "");
        match self.config.other_locations.iter().find(|other| other.eq_ignore_ascii_case(&name)) {
            Some(other) => Ok(other.clone()),
            None => self.check_location(location).map(|()| self.config.location.clone()),
        }
    }

    pub(super) fn check_zone(&self, zone: Option<&str>) -> Result<()> {
        let Some(zone) = zone else { return Ok(()) };
        ensure!(self.config.zones.iter().any(|known| known == zone), {
            let (location, zones) = (&self.config.location, self.config.zones.join(","));
            let message =
                format!("The zone '{zone}' is not supported. The zones of '{location}' are '{zones}'.");
            Error::new(400, "InvalidAvailabilityZone", message)
        });
        Ok(())
    }
}

pub(super) fn guid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
