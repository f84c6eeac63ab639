use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::ArgAction;
use hawser_cinder::{Cinder, CinderNode, Config, Options};
use hawser_provider::{NodeRules, Provider};

#[derive(clap::Args)]
#[command(next_help_heading = "OpenStack Cinder")]
#[group(skip)]
pub(super) struct Args {
    /// The Cinder CSI driver's cloud configs, separated by commas; later ones override earlier ones
    #[arg(
        long,
        env = "HAWSER_CINDER_CLOUD_CONFIG",
        value_name = "FILE",
        value_delimiter = ',',
        default_value = "/etc/config/cloud.conf"
    )]
    cinder_cloud_config: Vec<PathBuf>,

    /// The cluster's name in the metadata of volumes and snapshots
    #[arg(long, env = "HAWSER_CINDER_CLUSTER", value_name = "NAME", default_value = "kubernetes", value_parser = cluster)]
    cinder_cluster: String,

    #[command(flatten)]
    topology: Topology,
}

#[derive(clap::Args)]
#[command(next_help_heading = "OpenStack Cinder")]
#[group(skip)]
pub(super) struct NodeArgs {
    /// More topology for the node to register, as key=value,key=value
    #[arg(
        long,
        env = "HAWSER_CINDER_ADDITIONAL_TOPOLOGY",
        value_name = "LABELS",
        value_delimiter = ',',
        value_parser = label
    )]
    cinder_additional_topology: Vec<(String, String)>,

    #[command(flatten)]
    topology: Topology,
}

#[derive(clap::Args)]
#[group(skip)]
struct Topology {
    /// Whether nodes and volumes have zones; the controller and the nodes must agree
    #[arg(long, env = "HAWSER_CINDER_WITH_TOPOLOGY", value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    cinder_with_topology: bool,
}

impl Args {
    pub(super) fn connect(&self) -> Result<Arc<dyn Provider>> {
        let paths = self.cinder_cloud_config.clone();
        let options = Options {
            cluster: self.cinder_cluster.clone(),
            with_topology: self.topology.cinder_with_topology,
        };
        Ok(Arc::new(Cinder::new(move || Config::load(&paths), options).context("cannot set up Cinder")?))
    }
}

impl NodeArgs {
    pub(super) fn rules(&self) -> Arc<dyn NodeRules> {
        Arc::new(CinderNode {
            with_topology: self.topology.cinder_with_topology,
            additional_topology: self.cinder_additional_topology.iter().cloned().collect(),
        })
    }
}

fn cluster(text: &str) -> Result<String, &'static str> {
    (text.chars().count() <= 255).then(|| text.into()).ok_or("Cinder takes up to 255 characters")
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected key=value")
}
