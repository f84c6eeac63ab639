//! The simulator as a subcommand.

use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{Arm, Config, Delays, NewVm};
use crate::program::Common;

#[derive(Debug, clap::Args)]
pub struct Program {
    /// A running VM; repeatable. A name such as pool/0 is an instance of a uniform scale set.
    #[arg(long = "vm", value_name = "NAME:SIZE[:ZONE]", value_parser = vm)]
    vms: Vec<NewVm>,
    #[command(flatten)]
    subscription: Subscription,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Subscription {
    #[arg(long, default_value_t = Config::default().location)]
    location: String,
    #[arg(long, default_value_t = Config::default().resource_group)]
    resource_group: String,
    /// A bearer token that needs no sign-in.
    #[arg(long)]
    token: Option<String>,
    #[command(flatten)]
    pub(crate) common: Common,
}

fn vm(text: &str) -> Result<NewVm> {
    let (name, rest) =
        text.split_once(':').context("expected NAME:SIZE[:ZONE], such as node:Standard_D4s_v5:1")?;
    let (size, zone) = rest.split_once(':').map_or((rest, None), |(size, zone)| (size, Some(zone)));
    Ok(match name.split_once('/') {
        Some((set, instance)) => {
            NewVm::uniform(set, instance.parse().context("an instance is a number")?, zone, size)
        }
        None => NewVm::new(name, zone, size),
    })
}

impl Subscription {
    pub(crate) fn config(&self) -> Result<Config> {
        let defaults = Config::default();
        Ok(Config {
            location: self.location.clone(),
            resource_group: self.resource_group.clone(),
            fixed_token: self.token.clone(),
            seed: self.common.seed,
            start: SystemTime::now().try_into()?,
            delays: Delays {
                latency: self.common.latency,
                ..self.common.delay.map_or(defaults.delays, Delays::all)
            },
            rates: defaults.rates.filter(|_| !self.common.no_throttle),
            staleness: self.common.staleness(),
            paging: self.common.paging(),
            ..defaults
        })
    }
}

impl Program {
    pub async fn run(self) -> Result<()> {
        let arm = Arm::new(self.subscription.config()?);
        for vm in self.vms {
            arm.add_vm(vm).context("cannot add a --vm")?;
        }
        self.subscription.common.serve(&arm).await
    }
}
