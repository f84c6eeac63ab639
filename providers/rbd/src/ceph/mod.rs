//! Ceph's clusters, and the commands that one user sends to one of them.

mod command;
mod images;
mod journal;
mod monitors;
mod watchers;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hawser_provider::{Call, Error, ErrorClass, Password};
use hawser_provider_common::{ConfigError, Reloading, read_file};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::timeout};

use self::{command::Command, monitors::Listing};
pub(crate) use self::{
    images::{Image, Info, Listed, Shape},
    journal::{Kind, Located, Reservation},
    monitors::Pool,
    watchers::Lock,
};
use crate::{
    Invocation, Options, Runner,
    config::{Cluster, User, read_clusters},
    ids::{check_name, excerpt},
};

/// For each cluster, so that one that hangs does not hold up another.
pub(crate) const MOST_AT_ONCE: usize = 8;

pub(crate) struct Ceph {
    runner: Arc<dyn Runner>,
    clusters: Reloading<Vec<Cluster>>,
    ceph_conf: String,
    instance: String,
    cluster_name: Option<String>,
    deadline: Duration,
    lanes: Mutex<BTreeMap<String, Arc<Lane>>>,
}

/// What all users of a cluster share.
struct Lane {
    permits: Semaphore,
    pools: Mutex<Option<Listing>>,
}

impl Ceph {
    pub(crate) fn new(
        Options { config, ceph_conf, instance, cluster_name, deadline, runner, .. }: Options,
    ) -> Result<Self, ConfigError> {
        check_name("instance ID", &instance).map_err(|error| ConfigError(error.cause))?;
        let ceph_conf = ceph_conf.unwrap_or_else(|| "/dev/null".into());
        read_file(&ceph_conf)?;
        Ok(Self {
            runner,
            clusters: Reloading::new(move || read_clusters(&config))?,
            ceph_conf: ceph_conf.display().to_string(),
            instance,
            cluster_name: cluster_name.filter(|name| !name.is_empty()),
            deadline,
            lanes: Mutex::default(),
        })
    }

    pub(crate) fn cluster(&self, id: &str) -> Result<Cluster, Error> {
        let found = self.clusters.current().iter().find(|cluster| cluster.id == id).cloned();
        let cluster = found.ok_or_else(|| {
            Error::invalid(format!("there is no Ceph cluster {:?} in the configuration", excerpt(id)))
                .advise("Add it to config.json, which is read again without a restart")
        })?;
        cluster.check().map(|()| cluster)
    }

    /// That of the Kubernetes cluster.
    pub(crate) fn cluster_name(&self) -> Option<&str> {
        self.cluster_name.as_deref()
    }

    /// Of those that can be used.
    pub(crate) fn cluster_ids(&self) -> Vec<String> {
        self.clusters.current().iter().filter(|it| it.check().is_ok()).map(|it| it.id.clone()).collect()
    }

    pub(crate) fn client<'a>(
        &'a self,
        call: Call<'a>,
        user: &'a User,
        id: &str,
    ) -> Result<Client<'a>, Error> {
        let cluster = self.cluster(id)?;
        let new = || Arc::new(Lane { permits: Semaphore::new(MOST_AT_ONCE), pools: Mutex::default() });
        let lane = Arc::clone(self.lanes.lock().entry(id.into()).or_insert_with(new));
        Ok(Client { ceph: self, call, user, cluster, lane })
    }

    /// It takes no cluster and no key.
    pub(crate) async fn unmap(&self, device: &str) -> Result<(), Error> {
        let command =
            Command::change("rbd unmap").option("options", "noudev").operand(format!("/dev/{device}"));
        self.run(&command, &[], &Password::default(), "the kernel").await.map(drop)
    }

    async fn run(
        &self,
        command: &Command,
        login: &[String],
        key: &Password,
        whom: &str,
    ) -> Result<Vec<u8>, Error> {
        let args = command.args(&self.ceph_conf, login);
        let running = self.runner.run(Invocation { program: command.program(), args: &args, key });
        match timeout(self.deadline, running).await {
            Ok(Ok(output)) => command.judge(output),
            Ok(Err(error)) => Err(command.broke(&error)),
            Err(_) => Err(command.in_doubt(format!("had no answer from {whom} within {:?}", self.deadline))),
        }
    }
}

pub(crate) struct Client<'a> {
    pub(crate) call: Call<'a>,
    pub(crate) cluster: Cluster,
    ceph: &'a Ceph,
    user: &'a User,
    lane: Arc<Lane>,
}

impl Client<'_> {
    /// See [`Ceph::cluster_name`].
    pub(crate) fn cluster_name(&self) -> Option<&str> {
        self.ceph.cluster_name()
    }

    async fn run(&self, command: Command) -> Result<Vec<u8>, Error> {
        let monitors = self.cluster.monitors.join(",");
        let whom = format!("Ceph cluster {} at {monitors}", self.cluster.id);
        let login = [
            format!("--mon-host={monitors}"),
            format!("--id={}", self.user.id),
            "--keyfile=/proc/self/fd/0".into(),
            "--keyring=/dev/null".into(),
        ];
        let Ok(_permit) = timeout(self.ceph.deadline, self.lane.permits.acquire()).await else {
            return Err(Error::unavailable(format!("{whom} is too slow to answer earlier commands")));
        };
        self.call.send(&command.action, self.ceph.run(&command, &login, &self.user.key, &whom)).await
    }

    async fn change(&self, command: Command) -> Result<(), Error> {
        self.run(command).await.map(drop)
    }

    async fn read<T: DeserializeOwned>(&self, command: Command) -> Result<T, Error> {
        let name = command.action.name;
        let output = self.run(command.option("format", "json")).await?;
        serde_json::from_slice(&output).map_err(|_| garbled(name))
    }
}

fn garbled(command: &str) -> Error {
    Error::unavailable(format!("the output of `{command}` cannot be read"))
}

pub(crate) trait Optional<T> {
    /// `None` if Ceph says that there is no such thing.
    fn optional(self) -> Result<Option<T>, Error>;
}

impl<T> Optional<T> for Result<T, Error> {
    fn optional(self) -> Result<Option<T>, Error> {
        match self {
            Err(error) if error.class == ErrorClass::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}
