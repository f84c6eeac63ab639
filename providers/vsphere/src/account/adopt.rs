//! Bringing a disk under CNS: a file that an in-tree volume names, or a disk that the catalogue has lost.

use hawser_provider::{Call, DiskId, Error, ErrorClass, Operation, OperationState};

use super::{Cns, locate::Located, tasks::Purpose};
use crate::{
    ids::{HAWSER_CLUSTER, Handle},
    plan::LONGEST_NAME,
    vcenter::{VCenter, Xml, methods, volume_manager},
};

impl Cns {
    /// For a change: it makes a first-class disk of a plain file.
    pub(super) async fn identify(&self, call: Call<'_>, disk: &DiskId) -> Result<Option<Located<'_>>, Error> {
        self.identify_handle(call, disk.as_str()).await
    }

    pub(super) async fn identify_handle(
        &self,
        call: Call<'_>,
        handle: &str,
    ) -> Result<Option<Located<'_>>, Error> {
        let path = match Handle::parse(handle)? {
            Handle::Id(id) => return self.locate_one(call, &id).await,
            Handle::Path(path) => path,
        };
        self.paths.look_up(&[&path]).await?;
        if let Some(id) = self.paths.id_of(&path)
            && let Some(located) = self.locate_one(call, &id).await?
        {
            return Ok(Some(located));
        }
        let Some((vcenter, datastore)) = self.locate_file(call, &path).await? else { return Ok(None) };
        // The file has just been seen, so a refusal must not pass for its absence.
        let id = vcenter.promote(call, &path, &datastore).await.map_err(|error| match error.class {
            ErrorClass::NotFound => Error { class: ErrorClass::Unavailable, ..error },
            _ => error,
        })?;
        self.paths.record(&path, handle, &id).await?;
        let unseen =
            || Error::unavailable(format!("{path} is registered as {id}, which no datastore shows yet"));
        self.locate_one(call, &id).await?.ok_or_else(unseen).map(Some)
    }

    pub(super) async fn require(&self, call: Call<'_>, disk: &DiskId) -> Result<Located<'_>, Error> {
        self.identify(call, disk).await?.ok_or_else(|| no_such_disk(disk))
    }

    /// Asks CNS to list a disk that it lacks, and returns the task. Its data and policy stay as they are.
    /// `None` says to go on: a query can miss a disk that CNS has just called registered.
    pub(super) async fn register(
        &self,
        call: Call<'_>,
        disk: &Located<'_>,
    ) -> Result<Option<Operation>, Error> {
        if disk.is_listed {
            return Ok(None);
        }
        let purpose = Purpose::Register(disk.id.clone());
        let earlier = self.journal.lock().last(&purpose);
        if let Some(earlier) = earlier {
            let outcome = match self.states(call, std::slice::from_ref(&earlier)).await.pop() {
                Some(OperationState::Running) => return Ok(Some(earlier)),
                Some(OperationState::Unknown(error)) => return Err(error),
                Some(OperationState::Failed(error)) => Err(error),
                Some(OperationState::Done) | None => Ok(None),
            };
            self.journal.lock().forget(&purpose);
            return outcome;
        }
        let mut name = disk.vcenter.disk(call, &disk.id, &disk.datastore(call).await?).await?.name;
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        let spec = Xml::new()
            .text("name", name)
            .text("volumeType", "BLOCK")
            .nest("metadata", self.metadata(disk.vcenter, None).await?)
            .typed(
                "backingObjectDetails",
                "CnsBlockBackingDetails",
                Xml::new().text("backingDiskId", &disk.id),
            );
        self.start(call, disk.vcenter, &methods::CREATE, purpose, volume_manager().nest("createSpecs", spec))
            .await
            .map(Some)
    }

    /// For a change whose caller would wait for its effect, and not ask again, after a first step.
    pub(super) async fn require_listed(&self, call: Call<'_>, disk: &Located<'_>) -> Result<(), Error> {
        if self.register(call, disk).await?.is_none() {
            return Ok(());
        }
        let cause = format!("CNS does not list disk {}, although it exists", disk.id);
        Err(Error::new(ErrorClass::Conflict, cause).advise("Hawser is registering it, and then goes on"))
    }

    /// The vendor's ID for the cluster, under which CNS knows it.
    pub(super) async fn cluster_id(&self) -> Result<String, Error> {
        match self.config.current().cluster_id.clone() {
            Some(id) => Ok(id),
            None => self.recorded_cluster_id.get_or_try_init(|| self.records.cluster_id()).await.cloned(),
        }
    }

    /// The cluster that owns a volume, under the vendor's ID for it. A new volume also has its name and Hawser's ID.
    pub(super) async fn metadata(&self, vcenter: &VCenter, new: Option<(&str, &str)>) -> Result<Xml, Error> {
        let (config, cluster_id) = (self.config.current(), &self.cluster_id().await?);
        let cluster = Xml::new()
            .text("clusterType", "KUBERNETES")
            .text("clusterId", cluster_id)
            .text("vSphereUser", vcenter.server().user)
            .text("clusterFlavor", "VANILLA")
            .each(&config.distribution, |xml, name| xml.text("clusterDistribution", name));
        let entity = |xml: Xml, (volume, hawser_id): (&str, &str)| {
            let entity = Xml::new()
                .text("entityName", volume)
                .nest("labels", Xml::new().text("key", HAWSER_CLUSTER).text("value", hawser_id))
                .text("clusterId", cluster_id)
                .text("entityType", "PERSISTENT_VOLUME");
            xml.typed("entityMetadata", "CnsKubernetesEntityMetadata", entity)
        };
        Ok(Xml::new()
            .nest("containerCluster", cluster.clone())
            .each(new, entity)
            .nest("containerClusterArray", cluster))
    }
}

pub(super) fn no_such_disk(disk: &DiskId) -> Error {
    Error::new(ErrorClass::NotFound, format!("neither CNS nor any datastore has disk {disk}"))
}
