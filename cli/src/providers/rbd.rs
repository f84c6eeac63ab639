use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use hawser_provider::{NodeRules, Outline, Provider};
use hawser_rbd::{DEFAULT_CONFIG, DEFAULT_DRIVER, DEFAULT_INSTANCE, Options, Rbd, RbdNode};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    shared: NodeArgs,

    /// ceph-csi's --instanceid, which names its journal
    #[arg(long, env = "HAWSER_RBD_INSTANCE_ID", value_name = "ID", default_value = DEFAULT_INSTANCE)]
    rbd_instance_id: String,

    /// ceph-csi's --clustername, which marks an image as this cluster's
    #[arg(long, env = "HAWSER_RBD_CLUSTER_NAME", value_name = "NAME")]
    rbd_cluster_name: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Ceph RBD")]
#[group(skip)]
pub(super) struct NodeArgs {
    /// ceph-csi's list of clusters
    #[arg(long, env = "HAWSER_RBD_CONFIG", value_name = "FILE", default_value = DEFAULT_CONFIG)]
    rbd_config: PathBuf,

    /// A ceph.conf with more settings for Ceph's programs
    #[arg(long, env = "HAWSER_RBD_CEPH_CONF", value_name = "FILE")]
    rbd_ceph_conf: Option<PathBuf>,

    /// ceph-csi's --drivername
    #[arg(long, env = "HAWSER_RBD_DRIVER_NAME", value_name = "NAME", default_value = DEFAULT_DRIVER)]
    rbd_driver_name: String,

    /// The node labels that make up the topology, separated by commas
    #[arg(long, env = "HAWSER_RBD_DOMAIN_LABELS", value_name = "LABELS", value_delimiter = ',')]
    rbd_domain_labels: Vec<String>,
}

impl Args {
    pub(super) fn outline(&self) -> Result<Outline> {
        Rbd::outline(&self.shared.options()).context("cannot set up Ceph RBD")
    }

    pub(super) fn connect(&self) -> Result<Arc<dyn Provider>> {
        let options = Options {
            instance: self.rbd_instance_id.trim().into(),
            cluster_name: self.rbd_cluster_name.as_deref().map(|name| name.trim().into()),
            ..self.shared.options()
        };
        Ok(Arc::new(Rbd::new(options).context("cannot set up Ceph RBD")?))
    }
}

impl NodeArgs {
    pub(super) fn rules(&self) -> Result<Arc<dyn NodeRules>> {
        Ok(Arc::new(RbdNode::new(self.options()).context("cannot set up Ceph RBD")?))
    }

    fn options(&self) -> Options {
        let labels =
            self.rbd_domain_labels.iter().map(|label| label.trim()).filter(|label| !label.is_empty());
        Options {
            config: self.rbd_config.clone(),
            ceph_conf: self.rbd_ceph_conf.clone(),
            driver: self.rbd_driver_name.trim().into(),
            domain_labels: labels.map(String::from).collect(),
            ..Options::default()
        }
    }
}
