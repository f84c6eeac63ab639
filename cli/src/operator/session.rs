//! What every command begins with: the cluster, the drivers in it, and their clouds.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use hawser_controller::inspect::{Inspector, Served, cause_of};
use hawser_provider::Outline;
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use kube::{Api, Client, ResourceExt, api::ListParams, config::KubeConfigOptions};
use serde::Serialize;
use tokio::time::timeout;

use super::{page::Page, progress::Spinner};
use crate::{
    cluster,
    providers::{Clouds, Name},
    values,
};

/// A provider that looks for a metadata server finds none on a laptop.
const SET_UP: Duration = Duration::from_secs(10);
const QUIET_REPLY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// table or json
    #[arg(short, long, env = "HAWSER_OUTPUT", value_name = "FORMAT", default_value = "table", value_parser = values::choice::<Format>)]
    output: Format,

    /// The clouds to look at, separated by commas [default: those whose drivers the cluster has]
    #[arg(long, env = "HAWSER_PROVIDER", value_name = "NAME", value_delimiter = ',', value_parser = values::choice::<Name>)]
    provider: Vec<Name>,

    /// The controller's --cluster-id, if it has one
    #[arg(long, env = "HAWSER_CLUSTER_ID", value_name = "ID", value_parser = values::cluster_id)]
    cluster_id: Option<String>,

    /// Heed leases only in these namespaces, Hawser's and the vendor's, separated by commas [default: all]
    #[arg(long, env = "HAWSER_LEASE_NAMESPACES", value_name = "NAME", value_delimiter = ',', value_parser = values::namespace)]
    lease_namespaces: Vec<String>,

    #[command(flatten)]
    kubeconfig: cluster::Args,

    #[command(flatten)]
    kubectl: Kubectl,

    #[command(flatten)]
    clouds: Clouds,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(skip)]
struct Kubectl {
    /// Of the pod or claim for why and trash, and of the vendor's controller for upgrade
    #[arg(short, long, env = "HAWSER_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// The kubeconfig cluster [default: the context's]
    #[arg(long, env = "HAWSER_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,

    /// The kubeconfig user [default: the context's]
    #[arg(long, env = "HAWSER_USER", value_name = "NAME")]
    user: Option<String>,

    /// Impersonate this user
    #[arg(long = "as", env = "HAWSER_AS", value_name = "USER")]
    as_user: Option<String>,

    /// And this group; may be repeated
    #[arg(long, env = "HAWSER_AS_GROUP", value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
}

/// What a command may do, besides read the cluster.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub(super) reads_the_cloud: bool,
    pub(super) changes_the_cluster: bool,
}

pub(super) struct Session {
    pub(super) inspector: Inspector,
    pub(super) drivers: Vec<(Name, Outline)>,
    /// As given, if it was.
    pub(super) namespace: Option<String>,
    pub(super) spinner: Spinner,
    format: Format,
}

impl Needs {
    pub(super) const BOTH_HALVES: Self = Self { reads_the_cloud: true, changes_the_cluster: false };
}

impl Args {
    pub(super) async fn open(self, needs: Needs) -> Result<Session> {
        let Kubectl { namespace, cluster, user, as_user, as_group } = self.kubectl;
        let mut config =
            self.kubeconfig.config_with(KubeConfigOptions { cluster, user, context: None }).await?;
        config.read_timeout = Some(QUIET_REPLY);
        if as_user.is_some() {
            (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (as_user, Some(as_group));
        }
        let server = config.cluster_url.to_string();
        let client = cluster::client(config)?;
        let reader = cluster::read_only(client.clone());
        let spinner = Spinner::start();
        spinner.show("Reading the cluster");
        reader.apiserver_version().await.map_err(|error| {
            anyhow!("cannot reach the Kubernetes API server at {server}: {}", cause_of(error))
        })?;

        let (mut drivers, mut served) = (Vec::new(), Vec::new());
        let names =
            if self.provider.is_empty() { detect(&reader, &self.clouds).await? } else { self.provider };
        for name in BTreeSet::from_iter(names) {
            let outline = self.clouds.outline(name)?;
            let provider = if needs.reads_the_cloud {
                spinner.show(&format!("Setting up {}", name.vendor().provider));
                let set_up = timeout(SET_UP, self.clouds.connect(name, &reader)).await;
                let set_up =
                    set_up.unwrap_or_else(|_| Err(anyhow!("it found no configuration within {SET_UP:?}")));
                set_up.map_err(|error| format!("{error:#}"))
            } else {
                Err("this command asks no cloud".into())
            };
            served.push(Served { outline: outline.clone(), provider });
            drivers.push((name, outline));
        }
        let client = if needs.changes_the_cluster { client } else { reader };
        let inspector = Inspector::open(client, self.cluster_id, served, spinner.listener()).await;
        let inspector = inspector
            .map_err(|error| with_advice(error.to_string()))?
            .heeding_leases_in(self.lease_namespaces);
        Ok(Session { inspector, drivers, namespace, spinner, format: self.output })
    }
}

impl Session {
    pub(super) fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub(super) fn print<T: Serialize>(&self, report: &T, draw: impl FnOnce(&T, &mut Page)) -> Result<()> {
        self.spinner.clear();
        let mut page = Page::default();
        if self.is_json() {
            page.json(report)?
        } else {
            draw(report, &mut page)
        }
        page.print()
    }
}

fn with_advice(failure: String) -> anyhow::Error {
    if failure.contains(" is forbidden: ") {
        anyhow!("{failure}. The role in Hawser's deploy/reader.yaml has the rights to read all that it needs")
    } else {
        anyhow!(failure)
    }
}

/// The providers that have a CSIDriver or a StorageClass.
async fn detect(client: &Client, clouds: &Clouds) -> Result<Vec<Name>> {
    let all = ListParams::default();
    let failure =
        |error| with_advice(format!("cannot tell which drivers the cluster has: {}", cause_of(error)));
    let drivers = Api::<CSIDriver>::all(client.clone()).list(&all).await.map_err(failure)?;
    let classes = Api::<StorageClass>::all(client.clone()).list(&all).await.map_err(failure)?;
    let present =
        drivers.iter().map(ResourceExt::name_any).chain(classes.into_iter().map(|class| class.provisioner));
    let present = BTreeSet::from_iter(present);
    let mut names = Vec::new();
    for name in Name::value_variants() {
        let Outline { driver, in_tree, .. } = clouds.outline(*name)?;
        if present.contains(driver.name) || in_tree.is_some_and(|in_tree| present.contains(in_tree.plugin()))
        {
            names.push(*name);
        }
    }
    let others = Vec::from_iter(present).join(", ");
    let others = if others.is_empty() { others } else { format!(", only {others}") };
    ensure!(
        !names.is_empty(),
        "the cluster has no driver that Hawser serves{others}. Pass --provider, and --rbd-driver-name for a renamed ceph-csi"
    );
    Ok(names)
}
