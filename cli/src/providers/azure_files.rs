use std::sync::Arc;

use anyhow::{Context, Result};
use hawser_azure_files::{AzureFiles, AzureFilesNode, PUBLIC_SUFFIX};
use hawser_provider::{NodeRules, Provider};

pub(super) async fn connect(azure: &super::azure::Args, client: &kube::Client) -> Result<Arc<dyn Provider>> {
    Ok(Arc::new(AzureFiles::new(&azure.config(client).await?)?))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Azure Files")]
#[group(skip)]
pub(super) struct NodeArgs {
    /// What ends the host names of storage accounts, unless a volume says otherwise
    #[arg(long, env = "HAWSER_AZURE_STORAGE_SUFFIX", value_name = "DOMAIN", default_value = PUBLIC_SUFFIX)]
    azure_storage_suffix: String,
}

impl NodeArgs {
    pub(super) fn rules(&self) -> Result<Arc<dyn NodeRules>> {
        Ok(Arc::new(
            AzureFilesNode::with_suffix(&self.azure_storage_suffix).context("--azure-storage-suffix")?,
        ))
    }
}
