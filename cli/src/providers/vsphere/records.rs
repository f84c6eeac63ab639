//! The vSphere CSI driver's own objects.

use std::time::Duration;

use async_trait::async_trait;
use hawser_provider::{Error, ErrorClass};
use hawser_vsphere::{Migration, VendorRecords};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, PostParams},
};
use serde_json::{Value, json};

use crate::cluster::READ_ONLY;

const CLUSTER_ID: &str = "vsphere-csi-cluster-id";
const CLUSTER_ID_KEY: &str = "clusterID";
const DEADLINE: Duration = Duration::from_secs(30);
/// The object, its namespace or its CRD.
const MISSING: u16 = 404;
const EXISTS: u16 = 409;
/// A command that only reads does without the record, as the controller does where it cannot be stored.
const NOT_CREATED: &[u16] = &[MISSING, EXISTS, READ_ONLY];

pub(super) struct Records {
    namespaces: Api<Namespace>,
    config_maps: Api<ConfigMap>,
    migrations: Custom,
    homes: Custom,
}

impl Records {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self {
            namespaces: Api::all(client.clone()),
            config_maps: Api::namespaced(client.clone(), namespace),
            migrations: Custom::new(client, "CnsVSphereVolumeMigration", "cnsvspherevolumemigrations", None),
            homes: Custom::new(client, "CNSVolumeInfo", "cnsvolumeinfoes", Some(namespace)),
        }
    }

    async fn stored_cluster_id(&self) -> Result<Option<String>, Error> {
        let Some(stored) = ask("read the cluster's ID", &[MISSING], self.config_maps.get(CLUSTER_ID)).await?
        else {
            return Ok(None);
        };
        let id = stored.data.unwrap_or_default().remove(CLUSTER_ID_KEY).filter(|id| !id.is_empty());
        id.map(Some).ok_or_else(|| Error::invalid(format!("ConfigMap {CLUSTER_ID} has no {CLUSTER_ID_KEY}")))
    }

    /// Stores one for the vendor's driver to find, if its namespace exists.
    async fn new_cluster_id(&self) -> Result<String, Error> {
        let system = ask("read the kube-system namespace", &[], self.namespaces.get("kube-system")).await?;
        let id = system.and_then(|system| system.metadata.uid);
        let id = id.ok_or_else(|| Error::unavailable("the kube-system namespace has no UID"))?;
        let stored = ConfigMap {
            metadata: ObjectMeta { name: Some(CLUSTER_ID.into()), ..ObjectMeta::default() },
            data: Some([(CLUSTER_ID_KEY.into(), id.clone())].into()),
            immutable: Some(true),
            ..ConfigMap::default()
        };
        let params = PostParams::default();
        ask("store the cluster's ID", NOT_CREATED, self.config_maps.create(&params, &stored)).await?;
        Ok(self.stored_cluster_id().await?.unwrap_or(id))
    }
}

#[async_trait]
impl VendorRecords for Records {
    async fn cluster_id(&self) -> Result<String, Error> {
        let id = match self.stored_cluster_id().await {
            Ok(Some(id)) => Ok(id),
            Ok(None) => self.new_cluster_id().await,
            Err(error) => Err(error),
        };
        id.map_err(|error| {
            error.advise(format!(
                "Let Hawser get and create ConfigMap {CLUSTER_ID}, or set cluster-id in its config file"
            ))
        })
    }

    async fn migrations(&self) -> Result<Vec<Migration>, Error> {
        let params = ListParams::default();
        let list =
            ask("list the paths of in-tree volumes", &[MISSING], self.migrations.api.list(&params)).await?;
        let migration = |object: DynamicObject| {
            let field = |name: &str| object.data["spec"][name].as_str().map(str::to_owned);
            Some(Migration { path: field("volumepath")?, volume: field("volumeid")? })
        };
        Ok(list.into_iter().flatten().filter_map(migration).collect())
    }

    async fn add_migration(&self, Migration { path, volume }: &Migration) -> Result<(), Error> {
        // False only makes the vendor set the flag itself before it attaches the disk.
        let spec = json!({"volumepath": path, "volumeid": volume, "protectvolumefromvmdelete": false});
        self.migrations.add(volume, spec).await
    }

    async fn remove_migration(&self, volume: &str) -> Result<(), Error> {
        self.migrations.remove(volume).await
    }

    async fn add_home(&self, volume: &str, vcenter: &str) -> Result<(), Error> {
        self.homes.add(volume, json!({"volumeID": volume, "vCenterServer": vcenter})).await
    }

    async fn remove_home(&self, volume: &str) -> Result<(), Error> {
        self.homes.remove(volume).await
    }
}

/// A kind of custom resource that is named after its volume.
struct Custom {
    api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Custom {
    fn new(client: &Client, kind: &str, plural: &str, namespace: Option<&str>) -> Self {
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk("cns.vmware.com", "v1alpha1", kind),
            plural,
        );
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        Self { api, resource }
    }

    async fn add(&self, volume: &str, spec: Value) -> Result<(), Error> {
        let (object, params) =
            (DynamicObject::new(volume, &self.resource).data(json!({"spec": spec})), PostParams::default());
        let doing = format!("create {} {volume}", self.resource.kind);
        ask(&doing, NOT_CREATED, self.api.create(&params, &object)).await.map(drop)
    }

    async fn remove(&self, volume: &str) -> Result<(), Error> {
        let (doing, params) = (format!("delete {} {volume}", self.resource.kind), DeleteParams::default());
        ask(&doing, &[MISSING, READ_ONLY], self.api.delete(volume, &params)).await.map(drop)
    }
}

/// `None` for a refusal with one of the `harmless` codes.
async fn ask<T>(
    doing: &str,
    harmless: &[u16],
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>, Error> {
    let (class, why) = match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => return Ok(Some(answer)),
        Ok(Err(kube::Error::Api(status))) if harmless.contains(&status.code) => return Ok(None),
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => (ErrorClass::Denied, status.message),
        Ok(Err(error)) => (ErrorClass::Unavailable, error.to_string()),
        Err(_) => (ErrorClass::Unavailable, format!("no answer within {DEADLINE:?}")),
    };
    Err(Error::new(class, format!("cannot {doing} in Kubernetes: {why}")))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{Method, Request, Response};
    use kube::client::Body;

    use super::*;
    use crate::cluster::read_only;

    /// In a cluster that answers `code` for all but `kube-system`.
    fn records(code: u16) -> Records {
        let server = tower::service_fn(move |request: Request<Body>| async move {
            assert_eq!(request.method(), Method::GET);
            let (code, body) = match request.uri().path() {
                "/api/v1/namespaces/kube-system" => (200, json!({"metadata": {"uid": "system"}})),
                _ => (code, json!({"status": "Failure", "code": code})),
            };
            let body = Body::from(body.to_string().into_bytes());
            Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap())
        });
        Records::new(&read_only(Client::new(server, "default")), "vendor")
    }

    #[tokio::test]
    async fn a_command_that_only_reads_gets_the_controllers_answers_or_none() {
        let unrecorded = records(MISSING);
        assert_eq!(unrecorded.cluster_id().await, Ok("system".into()));
        let migration = Migration { path: "[ds] x.vmdk".into(), volume: "a".into() };
        assert_eq!(unrecorded.add_migration(&migration).await, Ok(()));
        assert_eq!(unrecorded.remove_migration("a").await, Ok(()));

        let forbidden = records(403);
        assert_eq!(forbidden.cluster_id().await.unwrap_err().class, ErrorClass::Denied);
        assert_eq!(forbidden.migrations().await.unwrap_err().class, ErrorClass::Denied);
    }
}
