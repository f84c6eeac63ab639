mod records;

use std::{env, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use hawser_provider::{NodeRules, Provider};
use hawser_vsphere::{Config, Vsphere, VsphereNode};

use self::records::Records;
use crate::values;

const USUAL_FILE: &str = "/etc/cloud/csi-vsphere.conf";
const USUAL_NAMESPACE: &str = "vmware-system-csi";

#[derive(clap::Args)]
#[command(next_help_heading = "vSphere")]
#[group(skip)]
pub(super) struct Args {
    /// The vSphere CSI driver's config [default: $VSPHERE_CSI_CONFIG, else /etc/cloud/csi-vsphere.conf]
    #[arg(long, env = "HAWSER_VSPHERE_CONFIG", value_name = "FILE")]
    vsphere_config: Option<PathBuf>,

    /// Where that driver keeps its cluster ID and its CNSVolumeInfo objects [default: vmware-system-csi]
    #[arg(long, env = "HAWSER_VSPHERE_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    vsphere_namespace: Option<String>,

    /// Count on 64 disks for each paravirtual SCSI controller, and not 15: true or false [default: false]
    #[arg(long, env = "HAWSER_VSPHERE_HIGH_DENSITY", value_name = "BOOL", hide_possible_values = true)]
    vsphere_high_density: Option<bool>,
}

impl Args {
    pub(super) async fn connect(&self, client: &kube::Client) -> Result<Arc<dyn Provider>> {
        let vendors = || env::var_os("VSPHERE_CSI_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = self.vsphere_config.clone().or_else(vendors).unwrap_or_else(|| USUAL_FILE.into());
        let high_density = self.vsphere_high_density.unwrap_or(false);
        let load = move || {
            let mut config = Config::read(&path)?;
            config.high_density = high_density;
            Ok(config)
        };
        let records = Records::new(client, self.vsphere_namespace.as_deref().unwrap_or(USUAL_NAMESPACE));
        Ok(Arc::new(Vsphere::new(load, Arc::new(records)).context("cannot set up vSphere")?))
    }
}

pub(super) fn node_rules() -> Arc<dyn NodeRules> {
    Arc::new(VsphereNode)
}
