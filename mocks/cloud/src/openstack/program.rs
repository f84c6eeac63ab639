//! The simulator as a program, and the admin API for those who run it so.

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;

use super::{Config, Mishap, OpenStack};
use crate::program::Common;

/// The flags of `hawser-mock-cloud openstack`.
#[derive(clap::Args)]
pub struct Program {
    /// A running server in az1, az2 or az3; repeatable.
    #[arg(long = "server", value_name = "ZONE")]
    servers: Vec<String>,
    /// A zone of Cinder's; repeatable [default: az1, az2 and az3]
    #[arg(long = "storage-zone", value_name = "NAME", value_delimiter = ',')]
    storage_zones: Vec<String>,
    /// Lets a server attach a volume of another zone.
    #[arg(long)]
    cross_zone_attach: bool,
    #[command(flatten)]
    common: Common,
}

impl Program {
    pub async fn run(self) -> Result<()> {
        let (common, defaults) = (&self.common, Config::default());
        ensure!(
            common.staleness().lag.is_zero(),
            "--stale-lag does not apply: OpenStack's reads are current"
        );
        ensure!(
            !common.paging().empty_pages,
            "--empty-pages does not apply: only OpenStack's last page can be empty"
        );
        let cloud = OpenStack::new(Config {
            seed: common.seed,
            storage_zones: if self.storage_zones.is_empty() {
                defaults.storage_zones
            } else {
                self.storage_zones
            },
            cross_zone_attach: self.cross_zone_attach,
            delay: common.delay.unwrap_or(defaults.delay),
            latency: common.latency,
            rate: defaults.rate.filter(|_| !common.no_throttle),
            max_page: common.paging().max_page.unwrap_or(defaults.max_page),
            ..defaults
        });
        for zone in &self.servers {
            cloud.add_server(zone).context("cannot add a --server")?;
        }
        common.serve(&cloud).await
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Doom {
    action: String,
    mishap: Mishap,
}

pub(super) fn admin(cloud: OpenStack) -> Router {
    let doom = async |State(cloud): State<OpenStack>, Json(doom): Json<Doom>| {
        cloud.doom_next(&doom.action, doom.mishap)
    };
    Router::new()
        .route("/volumes", get(async |State(cloud): State<OpenStack>| Json(cloud.volumes())))
        .route("/servers", get(async |State(cloud): State<OpenStack>| Json(cloud.servers())))
        .route("/snapshots", get(async |State(cloud): State<OpenStack>| Json(cloud.snapshots())))
        .route("/mishaps", post(doom))
        .with_state(cloud)
}
