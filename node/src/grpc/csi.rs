//! CSI's Identity and Node services.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use hawser_provider::{Reach, Size};
use tonic::{Request, Response, Result, Status};

use super::{
    change::{Change, Steps},
    requests,
};
use crate::{
    fault::Fault,
    host::{MountTable, mount},
    jobs::Jobs,
    own_node::OwnNode,
    volumes::{Amounts, Stats},
    wire::csi::{identity_server::Identity, node_server::Node, volume_usage::Unit, *},
};

pub(crate) struct Csi {
    node: Arc<OwnNode>,
    steps: Arc<Steps>,
    changes: Jobs<Change, Option<Size>>,
    /// Apart from changes, so that a long one does not hold up kubelet's metrics.
    readings: Jobs<PathBuf, Stats>,
}

impl Csi {
    pub(crate) fn new(node: Arc<OwnNode>, steps: Steps) -> Self {
        Self { node, steps: Arc::new(steps), changes: Jobs::default(), readings: Jobs::default() }
    }

    pub(crate) async fn drain(&self) {
        self.changes.drain().await;
    }

    /// The job logs its own outcome, since its caller may have gone.
    async fn change(&self, handle: &str, change: Change) -> Result<Option<Size>, Fault> {
        let (steps, volume) = (Arc::clone(&self.steps), handle.to_owned());
        let work = move |change: Change| {
            let _span = tracing::error_span!("job", call = change.name(), volume).entered();
            let started = Instant::now();
            steps
                .make(change, &volume)
                .inspect(|_| tracing::info!(took = ?started.elapsed(), "done"))
                .inspect_err(|fault| tracing::warn!(%fault, "failed"))
        };
        self.changes.run(handle, change, work).await
    }
}

#[tonic::async_trait]
impl Identity for Csi {
    async fn get_plugin_info(
        &self,
        _: Request<GetPluginInfoRequest>,
    ) -> Result<Response<GetPluginInfoResponse>> {
        let vendor_version = concat!("hawser-", env!("CARGO_PKG_VERSION")).into();
        Ok(Response::new(GetPluginInfoResponse { name: self.steps.rules.driver().into(), vendor_version }))
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Result<Response<GetPluginCapabilitiesResponse>> {
        use plugin_capability::{Service, Type, VolumeExpansion, service, volume_expansion};

        let topology =
            Type::Service(Service { r#type: service::Type::VolumeAccessibilityConstraints.into() });
        let growth = Type::VolumeExpansion(VolumeExpansion { r#type: volume_expansion::Type::Online.into() });
        let kinds = self.node.has_topology().then_some(topology).into_iter().chain([growth]);
        let capabilities = kinds.map(|kind| PluginCapability { r#type: Some(kind) }).collect();
        Ok(Response::new(GetPluginCapabilitiesResponse { capabilities }))
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Result<Response<ProbeResponse>> {
        Ok(Response::new(ProbeResponse {}))
    }
}

#[tonic::async_trait]
impl Node for Csi {
    async fn node_stage_volume(
        &self,
        request: Request<NodeStageVolumeRequest>,
    ) -> Result<Response<NodeStageVolumeResponse>> {
        let request = request.into_inner();
        let staging = requests::path("staging_target_path", &request.staging_target_path)?;
        let handle = requests::handle(request.volume_id.clone())?;
        self.change(&handle, Change::Stage(request)).await.map_err(|fault| failed_mount(fault, &staging))?;
        Ok(Response::new(NodeStageVolumeResponse {}))
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Result<Response<NodeUnstageVolumeResponse>> {
        let request = request.into_inner();
        let handle = requests::handle(request.volume_id)?;
        let staging = requests::path("staging_target_path", &request.staging_target_path)?;
        let unstage =
            |even_if_busy| self.change(&handle, Change::Unstage { staging: staging.clone(), even_if_busy });
        match unstage(false).await {
            Err(Fault::Busy { .. }) if self.node.allows_busy_unstage(&handle).await => unstage(true).await?,
            outcome => outcome?,
        };
        Ok(Response::new(NodeUnstageVolumeResponse {}))
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Result<Response<NodePublishVolumeResponse>> {
        let request = request.into_inner();
        let target = requests::path("target_path", &request.target_path)?;
        let (handle, read_only) = (requests::handle(request.volume_id.clone())?, request.readonly);
        let publish =
            Change::Publish { volume: requests::as_staged(request)?, target: target.clone(), read_only };
        self.change(&handle, publish).await.map_err(|fault| match fault {
            // CSI prescribes this one's code, and kubelet knows of the mount that is in the way.
            Fault::OtherMode { .. } => fault.into(),
            _ => failed_mount(fault, &target),
        })?;
        Ok(Response::new(NodePublishVolumeResponse {}))
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Result<Response<NodeUnpublishVolumeResponse>> {
        let request = request.into_inner();
        let handle = requests::handle(request.volume_id)?;
        let target = requests::path("target_path", &request.target_path)?;
        self.change(&handle, Change::Unpublish { target }).await?;
        Ok(Response::new(NodeUnpublishVolumeResponse {}))
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Result<Response<NodeGetVolumeStatsResponse>> {
        let request = request.into_inner();
        let (handle, path) =
            (requests::handle(request.volume_id)?, requests::volume_path(&request.volume_path)?);
        let steps = Arc::clone(&self.steps);
        let stats = self.readings.run(&handle, path, move |path| steps.stats(&path)).await?;
        let usage = [(Unit::Bytes, stats.bytes), (Unit::Inodes, stats.inodes)];
        Ok(Response::new(NodeGetVolumeStatsResponse {
            usage: usage.into_iter().filter_map(|(unit, amounts)| Some(usage_of(unit, amounts?))).collect(),
            volume_condition: Some(VolumeCondition {
                abnormal: stats.trouble.is_some(),
                message: stats.trouble.unwrap_or_else(|| "the volume is in order".into()),
            }),
        }))
    }

    async fn node_expand_volume(
        &self,
        request: Request<NodeExpandVolumeRequest>,
    ) -> Result<Response<NodeExpandVolumeResponse>> {
        let request = request.into_inner();
        let (handle, path) =
            (requests::handle(request.volume_id)?, requests::volume_path(&request.volume_path)?);
        let required = u64::try_from(request.capacity_range.unwrap_or_default().required_bytes)
            .map_err(|_| Status::invalid_argument("required_bytes is negative"))?;
        let staging = Some(&request.staging_target_path).filter(|staging| !staging.is_empty());
        let staging = staging.map(|staging| requests::path("staging_target_path", staging)).transpose()?;
        let reached = self
            .change(&handle, Change::Expand { path, staging, required: Size::from_bytes(required) })
            .await?;
        Ok(Response::new(NodeExpandVolumeResponse {
            capacity_bytes: signed(reached.unwrap_or_default().bytes()),
        }))
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Result<Response<NodeGetCapabilitiesResponse>> {
        use node_service_capability::{Rpc, Type, rpc::Type as Call};

        let of_reach = match self.steps.rules.reach() {
            // A share grows on its server, and kubelet cannot change the owners of files on SMB.
            Reach::Shared(_) => Call::VolumeMountGroup,
            _ => Call::ExpandVolume,
        };
        let capabilities = [Call::StageUnstageVolume, Call::GetVolumeStats, of_reach, Call::VolumeCondition]
            .map(|rpc| NodeServiceCapability { r#type: Some(Type::Rpc(Rpc { r#type: rpc.into() })) });
        Ok(Response::new(NodeGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }

    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Result<Response<NodeGetInfoResponse>> {
        let enrolment =
            self.node.enrolment().await.ok_or_else(|| Status::unavailable("the Node has not been read"))?;
        Ok(Response::new(NodeGetInfoResponse {
            node_id: enrolment.node_id,
            max_volumes_per_node: enrolment.volume_limit.into(),
            accessible_topology: Some(Topology { segments: enrolment.topology })
                .filter(|topology| !topology.segments.is_empty()),
        }))
    }
}

/// Kubelet takes most codes to mean that nothing is mounted. It would never clean up, and the disk would be
/// detached from under the mount.
fn failed_mount(fault: Fault, point: &Path) -> Status {
    match MountTable::read() {
        Ok(table) if table.at(&mount::resolve(point)).is_none() => fault.into(),
        _ => Status::unavailable(fault.to_string()),
    }
}

fn usage_of(unit: Unit, Amounts { total, used, available }: Amounts) -> VolumeUsage {
    VolumeUsage { total: signed(total), used: signed(used), available: signed(available), unit: unit.into() }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
