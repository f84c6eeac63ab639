//! Changes of disks and VMs, as `azure_mgmt_compute` words them. No other module knows that crate.
//!
//! Only `send` is used: awaiting a builder polls by repeating the request, and takes a failure for a success.
//! Reads do not come this way, since the crate's lists cannot be paced by the page.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azure_core_legacy::{
    self as legacy, Body, HttpClient, Request, Response, RetryOptions, StatusCode, TransportOptions,
    auth::{AccessToken, TokenCredential},
    error::ErrorKind,
    headers::{HeaderName, Headers},
};
use azure_mgmt_compute::{
    Client,
    models::{self, creation_data::CreateOption},
};
use bytes::Bytes;
use hawser_provider::Error;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::origin::CopySource;
use crate::{
    Config, ConfigError,
    ids::{DiskPath, Group, VmPath},
    manager::{self, Answer, Wire, errors::Failure},
    plan::{Blueprint, Update},
};

/// The versions that the crate sends, for reads to match.
pub(super) const DISK_API: &str = "2024-03-02";
pub(super) const VM_API: &str = "2024-07-01";

const OPERATION: HeaderName = HeaderName::from_static("azure-asyncoperation");

pub(super) struct Sdk(Client);

pub(super) struct Site<'a> {
    pub region: &'a str,
    pub zone: Option<&'a str>,
    pub edge_zone: Option<&'a str>,
}

pub(super) struct Attach {
    pub disk: String,
    pub lun: i32,
    pub caching: &'static str,
    pub encryption_set: Option<String>,
    pub write_accelerator: bool,
}

impl Sdk {
    pub(super) fn new(config: &Config, wire: Arc<Wire>) -> Result<Self, ConfigError> {
        let bridge = Arc::new(Bridge(wire));
        let builder = Client::builder(bridge.clone())
            .endpoint(config.endpoint.clone())
            .retry(RetryOptions::none())
            .transport(TransportOptions::new(bridge));
        builder.build().map(Self).map_err(|error| ConfigError(format!("resourceManagerEndpoint: {error}")))
    }

    pub(super) async fn create(
        &self,
        plan: &Blueprint,
        site: Site<'_>,
        source: Option<&CopySource>,
    ) -> Result<Answer, Failure> {
        let Blueprint { path: DiskPath { group, name }, performance, network, .. } = plan;
        let creation = models::CreationData {
            logical_sector_size: performance.sector_size,
            performance_plus: plan.performance_plus.then_some(true),
            source_resource_id: source.map(|source| source.id.clone()),
            ..models::CreationData::new(source.map_or(CreateOption::Empty, |_| CreateOption::Copy))
        };
        let mut properties = models::DiskProperties {
            disk_size_gb: source.is_none_or(|source| !source.keeps_size).then_some(plan.gib),
            disk_iops_read_write: performance.iops.map(Into::into),
            disk_m_bps_read_write: performance.mbps.map(Into::into),
            bursting_enabled: plan.bursting.then_some(true),
            max_shares: Some(plan.max_shares).filter(|shares| *shares > 1),
            network_access_policy: Some(named(network.policy)?),
            public_network_access: Some(named(network.public_access)?),
            disk_access_id: network.disk_access.clone(),
            ..models::DiskProperties::new(creation)
        };
        if let Some(encryption) = &plan.encryption {
            let (set, kind) = (encryption.set.clone(), named(encryption.kind)?);
            properties.encryption =
                Some(models::Encryption { disk_encryption_set_id: Some(set), type_: Some(kind) });
        }
        let resource =
            models::Resource { tags: Some(json!(plan.tags)), ..models::Resource::new(site.region.into()) };
        let disk = models::Disk {
            sku: Some(disk_sku(plan.sku.0)?),
            zones: site.zone.into_iter().map(Into::into).collect(),
            extended_location: site.edge_zone.map(|name| models::ExtendedLocation {
                name: Some(name.into()),
                type_: Some(models::ExtendedLocationType::EdgeZone),
            }),
            properties: Some(properties),
            ..models::Disk::new(resource)
        };
        answer(
            self.0.disks_client().create_or_update(&group.subscription, &group.name, name, disk).send().await,
        )
    }

    pub(super) async fn update(
        &self,
        DiskPath { group, name }: &DiskPath,
        Update { sku, gib, iops, mbps, tags }: Update,
    ) -> Result<Answer, Failure> {
        let properties = models::DiskUpdateProperties {
            disk_size_gb: gib,
            disk_iops_read_write: iops,
            disk_m_bps_read_write: mbps,
            ..Default::default()
        };
        let update = models::DiskUpdate {
            properties: Some(properties),
            tags: tags.map(|tags| json!(tags)),
            sku: sku.map(|sku| disk_sku(sku.0)).transpose()?,
        };
        answer(self.0.disks_client().update(&group.subscription, &group.name, name, update).send().await)
    }

    pub(super) async fn delete(&self, DiskPath { group, name }: &DiskPath) -> Result<Answer, Failure> {
        answer(self.0.disks_client().delete(&group.subscription, &group.name, name).send().await)
    }

    pub(super) async fn attach_detach(
        &self,
        vm: &VmPath,
        attach: Vec<Attach>,
        detach: Vec<String>,
    ) -> Result<Answer, Failure> {
        let body = models::AttachDetachDataDisksRequest {
            data_disks_to_attach: attach.into_iter().map(to_attach).collect::<Result<_, _>>()?,
            data_disks_to_detach: detach.into_iter().map(models::DataDisksToDetach::new).collect(),
        };
        let VmPath { group: Group { subscription, name: group }, scale_set, name } = vm;
        if let Some(set) = scale_set {
            let instances = self.0.virtual_machine_scale_set_v_ms_client();
            answer(instances.attach_detach_data_disks(group, set, name, body, subscription).send().await)
        } else {
            let vms = self.0.virtual_machines_client();
            answer(vms.attach_detach_data_disks(group, name, body, subscription).send().await)
        }
    }
}

impl fmt::Debug for Sdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sdk").finish_non_exhaustive()
    }
}

fn to_attach(attach: Attach) -> Result<models::DataDisksToAttach, Failure> {
    let set = |id| models::DiskEncryptionSetParameters { sub_resource: models::SubResource { id: Some(id) } };
    Ok(models::DataDisksToAttach {
        disk_id: attach.disk,
        lun: Some(attach.lun),
        caching: Some(named(attach.caching)?),
        // The disk must outlive the VM.
        delete_option: Some(models::DeleteOption::Detach),
        disk_encryption_set: attach.encryption_set.map(set),
        write_accelerator_enabled: Some(attach.write_accelerator),
    })
}

fn disk_sku(name: &str) -> Result<models::DiskSku, Failure> {
    Ok(models::DiskSku { name: Some(named(name)?), tier: None })
}

/// A value of one of the crate's enumerations.
fn named<T: DeserializeOwned>(name: &str) -> Result<T, Failure> {
    serde_json::from_value(name.into()).map_err(|error| Failure::Unsent(Error::invalid(error.to_string())))
}

fn answer(sent: legacy::Result<impl Into<Response>>) -> Result<Answer, Failure> {
    let unworded = |error: legacy::Error| Failure::Unanswered(error.to_string());
    let response: Response = sent.map_err(|error| error.into_downcast().unwrap_or_else(unworded))?.into();
    let operation = response.headers().get_optional_string(&OPERATION);
    Ok(Answer { status: response.status().into(), operation, body: Bytes::new() })
}

/// Puts the crate on [`Wire`]. A refusal passes through it as an error of ours, which keeps the headers.
#[derive(Debug)]
struct Bridge(Arc<Wire>);

#[async_trait]
impl HttpClient for Bridge {
    async fn execute_request(&self, request: &Request) -> legacy::Result<Response> {
        let method =
            request.method().as_ref().parse().map_err(|e| legacy::Error::new(ErrorKind::Other, e))?;
        let body = match request.body() {
            Body::Bytes(json) if !json.is_empty() => without_nulls(json)?,
            _ => Bytes::new(),
        };
        let sent = self.0.send(manager::Request::new(method, request.url().clone()).json(body)).await;
        let answer = sent.map_err(|failure| legacy::Error::new(ErrorKind::Other, failure))?;
        let mut headers = Headers::new();
        if let Some(operation) = answer.operation {
            headers.insert(OPERATION, operation);
        }
        let status = StatusCode::try_from(answer.status).unwrap_or(StatusCode::Ok);
        Ok(Response::new(status, headers, Box::pin(futures::stream::empty())))
    }
}

/// [`Wire`] adds the real token.
#[async_trait]
impl TokenCredential for Bridge {
    async fn get_token(&self, _scopes: &[&str]) -> legacy::Result<AccessToken> {
        Ok(AccessToken::new("", OffsetDateTime::UNIX_EPOCH))
    }

    async fn clear_cache(&self) -> legacy::Result<()> {
        Ok(())
    }
}

/// The crate writes a disk's read-only times as nulls.
fn without_nulls(json: &[u8]) -> legacy::Result<Bytes> {
    let mut body: Value = serde_json::from_slice(json)?;
    if let Some(Value::Object(properties)) = body.get_mut("properties") {
        properties.retain(|_, value| !value.is_null());
    }
    legacy::to_json(&body)
}
