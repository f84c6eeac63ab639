//! Which clouds there are, and how each is set up from its flags.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "azure-files")]
mod azure_files;
#[cfg(feature = "cinder")]
mod cinder;
#[cfg(feature = "gce")]
mod gce;
#[cfg(feature = "rbd")]
mod rbd;
#[cfg(feature = "vsphere")]
mod vsphere;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use clap::ValueEnum;
use hawser_provider::{NodeRules, Outline, Provider};
use hawser_upgrade::Vendor;

use crate::{values, vendors};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Name {
    #[cfg(feature = "aws")]
    Aws,
    #[cfg(feature = "azure")]
    Azure,
    #[cfg(feature = "azure-files")]
    AzureFiles,
    #[cfg(feature = "cinder")]
    Cinder,
    #[cfg(feature = "gce")]
    Gce,
    #[cfg(feature = "rbd")]
    Rbd,
    #[cfg(feature = "vsphere")]
    Vsphere,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The clouds to serve, separated by commas: aws, azure, azure-files, cinder, gce, rbd, vsphere
    #[arg(
        long,
        env = "HAWSER_PROVIDER",
        value_name = "NAME",
        required = true,
        value_delimiter = ',',
        display_order = 0,
        value_parser = values::choice::<Name>
    )]
    provider: Vec<Name>,

    #[command(flatten)]
    clouds: Clouds,
}

impl Args {
    pub(crate) async fn connect(&self, client: &kube::Client) -> Result<Vec<Arc<dyn Provider>>> {
        let mut providers = Vec::new();
        for name in BTreeSet::from_iter(&self.provider) {
            providers.push(self.clouds.connect(*name, client).await?);
        }
        Ok(providers)
    }
}

/// How each cloud is reached.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Clouds {
    #[cfg(feature = "aws")]
    #[command(flatten)]
    aws: aws::Args,

    #[cfg(feature = "azure")]
    #[command(flatten)]
    azure: azure::Args,

    #[cfg(feature = "cinder")]
    #[command(flatten)]
    cinder: cinder::Args,

    #[cfg(feature = "gce")]
    #[command(flatten)]
    gce: gce::Args,

    #[cfg(feature = "rbd")]
    #[command(flatten)]
    rbd: rbd::Args,

    #[cfg(feature = "vsphere")]
    #[command(flatten)]
    vsphere: vsphere::Args,
}

impl Clouds {
    #[cfg_attr(not(any(feature = "azure", feature = "vsphere")), expect(unused_variables))]
    pub(crate) async fn connect(&self, name: Name, client: &kube::Client) -> Result<Arc<dyn Provider>> {
        match name {
            #[cfg(feature = "aws")]
            Name::Aws => self.aws.connect().await,
            #[cfg(feature = "azure")]
            Name::Azure => self.azure.connect(client).await,
            #[cfg(feature = "azure-files")]
            Name::AzureFiles => azure_files::connect(&self.azure, client).await,
            #[cfg(feature = "cinder")]
            Name::Cinder => self.cinder.connect(),
            #[cfg(feature = "gce")]
            Name::Gce => self.gce.connect().await,
            #[cfg(feature = "rbd")]
            Name::Rbd => self.rbd.connect(),
            #[cfg(feature = "vsphere")]
            Name::Vsphere => self.vsphere.connect(client).await,
        }
    }

    pub(crate) fn outline(&self, name: Name) -> Result<Outline> {
        Ok(match name {
            #[cfg(feature = "aws")]
            Name::Aws => hawser_aws::Ebs::outline(),
            #[cfg(feature = "azure")]
            Name::Azure => hawser_azure::AzureDisk::outline(),
            #[cfg(feature = "azure-files")]
            Name::AzureFiles => hawser_azure_files::AzureFiles::outline(),
            #[cfg(feature = "cinder")]
            Name::Cinder => hawser_cinder::Cinder::outline(),
            #[cfg(feature = "gce")]
            Name::Gce => hawser_gce::PersistentDisk::outline(),
            #[cfg(feature = "rbd")]
            Name::Rbd => self.rbd.outline()?,
            #[cfg(feature = "vsphere")]
            Name::Vsphere => hawser_vsphere::Vsphere::outline(),
        })
    }
}

impl Name {
    pub(crate) fn vendor(self) -> &'static Vendor {
        match self {
            #[cfg(feature = "aws")]
            Name::Aws => &vendors::aws::VENDOR,
            #[cfg(feature = "azure")]
            Name::Azure => &vendors::azure::VENDOR,
            #[cfg(feature = "azure-files")]
            Name::AzureFiles => &vendors::azure_files::VENDOR,
            #[cfg(feature = "cinder")]
            Name::Cinder => &vendors::cinder::VENDOR,
            #[cfg(feature = "gce")]
            Name::Gce => &vendors::gce::VENDOR,
            #[cfg(feature = "rbd")]
            Name::Rbd => &vendors::rbd::VENDOR,
            #[cfg(feature = "vsphere")]
            Name::Vsphere => &vendors::vsphere::VENDOR,
        }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct NodeArgs {
    /// The driver to serve: aws, azure, azure-files, cinder, gce, rbd or vsphere
    #[arg(long, env = "HAWSER_PROVIDER", value_name = "NAME", display_order = 0, value_parser = values::choice::<Name>)]
    provider: Name,

    #[cfg(feature = "azure-files")]
    #[command(flatten)]
    azure_files: azure_files::NodeArgs,

    #[cfg(feature = "cinder")]
    #[command(flatten)]
    cinder: cinder::NodeArgs,

    #[cfg(feature = "rbd")]
    #[command(flatten)]
    rbd: rbd::NodeArgs,
}

impl NodeArgs {
    pub(crate) fn rules(&self) -> Result<Arc<dyn NodeRules>> {
        Ok(match self.provider {
            #[cfg(feature = "aws")]
            Name::Aws => Arc::new(hawser_aws::EbsNode),
            #[cfg(feature = "azure")]
            Name::Azure => Arc::new(hawser_azure::AzureDiskNode),
            #[cfg(feature = "azure-files")]
            Name::AzureFiles => self.azure_files.rules()?,
            #[cfg(feature = "cinder")]
            Name::Cinder => self.cinder.rules(),
            #[cfg(feature = "gce")]
            Name::Gce => Arc::new(hawser_gce::PersistentDiskNode),
            #[cfg(feature = "rbd")]
            Name::Rbd => self.rbd.rules()?,
            #[cfg(feature = "vsphere")]
            Name::Vsphere => vsphere::node_rules(),
        })
    }
}
