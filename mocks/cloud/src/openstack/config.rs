//! What a simulated cloud starts with.

use std::time::Duration;

use crate::bucket::Rate;

/// A member of [`PROJECT`]. Everything is in the domain `Default`.
pub const USER: &str = "hawser";
/// It has the roles `admin` and `service` too.
pub const ADMIN: &str = "admin";
/// Of both users, at first.
pub const PASSWORD: &str = "dummy#pass;word";
pub const PROJECT: &str = "simulated";
pub const PROJECT_ID: &str = "5e1f0a7c9b3d4e28a6c4d2b0f8e69a17";
/// An application credential of [`USER`].
pub const CREDENTIAL_ID: &str = "c4ed0e571a1d4b6f8a2c9e3b7d05f182";
pub const CREDENTIAL_SECRET: &str = "dummy-application-secret";
pub const MULTIATTACH_TYPE: &str = "multiattach";

pub(super) const DEFAULT_TYPE: &str = "__DEFAULT__";
pub(super) const REGION: &str = "RegionOne";

#[derive(Clone, Debug)]
pub struct Config {
    pub seed: u64,
    pub compute_zones: Vec<String>,
    /// The first is the default.
    pub storage_zones: Vec<String>,
    /// Nova's `cross_az_attach`.
    pub cross_zone_attach: bool,
    /// Cinder's `allow_availability_zone_fallback`.
    pub zone_fallback: bool,
    /// How long each change takes.
    pub delay: Duration,
    pub latency: Duration,
    /// For each service, as a gateway before it would have.
    pub rate: Option<Rate>,
    /// Cinder's `osapi_max_limit` and Nova's `max_limit`.
    pub max_page: usize,
    /// Nova's `max_disk_devices_to_attach`, less the root disk.
    pub volumes_per_server: usize,
    /// Nova lists every server with no volumes, as it does when a cell is too slow to name them.
    pub cell_is_slow: bool,
    pub quota_gib: Option<u64>,
    pub token_life: Duration,
    /// Keystone's `lockout_failure_attempts`.
    pub lockout_after: u32,
    /// Where the catalogue says that `/volume` and `/compute` are, if not here.
    pub services_at: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        let zones = Vec::from(["az1", "az2", "az3"].map(String::from));
        Self {
            seed: 0,
            compute_zones: zones.clone(),
            storage_zones: zones,
            cross_zone_attach: false,
            zone_fallback: false,
            delay: Duration::from_secs(3),
            latency: Duration::ZERO,
            rate: Some(Rate::new(500, 100.0)),
            max_page: 1000,
            volumes_per_server: 25,
            cell_is_slow: false,
            quota_gib: None,
            token_life: Duration::from_hours(1),
            lockout_after: 3,
            services_at: None,
        }
    }
}

/// The keys of a `[Global]` section that log in to the simulator at `url`.
pub fn cloud_conf(url: &str) -> String {
    format!(
        "auth-url = {url}/identity/v3\nusername = {USER}\npassword = \"{PASSWORD}\"\ntenant-name = {PROJECT}\n\
         domain-name = Default\nregion = {REGION}\n"
    )
}
