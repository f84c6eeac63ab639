//! A volume's calls, as kubelet makes them. The paths are the guest's.

use std::collections::BTreeMap;

use hawser_node::wire::csi::node_client::NodeClient;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use hawser_node::wire::csi::volume_capability::{AccessMode, AccessType, MountVolume};
use hawser_node::wire::csi::*;
use tonic::Status;
use tonic::transport::Channel;

use crate::machine::Guest;

#[derive(Clone)]
pub(crate) struct Volume<'a> {
    pub(crate) guest: &'a Guest,
    pub(crate) plugin: NodeClient<Channel>,
    pub(crate) name: &'static str,
    pub(crate) handle: String,
    pub(crate) attributes: BTreeMap<String, String>,
    pub(crate) secrets: BTreeMap<String, String>,
    pub(crate) access: AccessType,
    pub(crate) mode: Mode,
}

pub(crate) fn map(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// A filesystem for a pod with this `fsGroup`.
pub(crate) fn mounted(group: &str) -> AccessType {
    AccessType::Mount(MountVolume { volume_mount_group: group.into(), ..MountVolume::default() })
}

impl Volume<'_> {
    pub(crate) fn staging(&self) -> String {
        format!("/run/volumes/{}/globalmount", self.name)
    }

    pub(crate) fn target(&self) -> String {
        format!("/run/volumes/{}/pod", self.name)
    }

    pub(crate) async fn stage(&self) -> Result<(), Status> {
        self.guest.sh(&format!("mkdir -p {}", self.staging()));
        let request = NodeStageVolumeRequest {
            volume_id: self.handle.clone(),
            publish_context: BTreeMap::new(),
            staging_target_path: self.staging(),
            volume_capability: self.capability(),
            secrets: self.secrets.clone(),
            volume_context: self.attributes.clone(),
        };
        self.plugin.clone().node_stage_volume(request).await.map(drop)
    }

    pub(crate) async fn publish(&self) -> Result<(), Status> {
        let request = NodePublishVolumeRequest {
            volume_id: self.handle.clone(),
            staging_target_path: self.staging(),
            target_path: self.target(),
            volume_capability: self.capability(),
            volume_context: self.attributes.clone(),
            ..NodePublishVolumeRequest::default()
        };
        self.plugin.clone().node_publish_volume(request).await.map(drop)
    }

    /// Returns the target.
    pub(crate) async fn bring_up(&self) -> String {
        self.stage().await.unwrap();
        self.publish().await.unwrap();
        self.target()
    }

    pub(crate) async fn stats(&self) -> NodeGetVolumeStatsResponse {
        let request =
            NodeGetVolumeStatsRequest { volume_id: self.handle.clone(), volume_path: self.target() };
        self.plugin.clone().node_get_volume_stats(request).await.unwrap().into_inner()
    }

    pub(crate) async fn expand(&self, required_bytes: i64) -> i64 {
        let request = NodeExpandVolumeRequest {
            volume_id: self.handle.clone(),
            volume_path: self.target(),
            capacity_range: Some(CapacityRange { required_bytes }),
            staging_target_path: self.staging(),
            volume_capability: self.capability(),
        };
        self.plugin.clone().node_expand_volume(request).await.unwrap().into_inner().capacity_bytes
    }

    pub(crate) async fn take_down(&self) {
        let (mut plugin, volume_id) = (self.plugin.clone(), self.handle.clone());
        let unpublish =
            NodeUnpublishVolumeRequest { volume_id: volume_id.clone(), target_path: self.target() };
        plugin.node_unpublish_volume(unpublish).await.unwrap();
        let unstage = NodeUnstageVolumeRequest { volume_id, staging_target_path: self.staging() };
        plugin.node_unstage_volume(unstage).await.unwrap();
        self.assert_gone();
    }

    #[track_caller]
    pub(crate) fn assert_gone(&self) {
        assert_eq!(self.guest.sh(&format!("ls -A /run/volumes/{}", self.name)), "");
    }

    fn capability(&self) -> Option<VolumeCapability> {
        let access_mode = Some(AccessMode { mode: self.mode.into() });
        Some(VolumeCapability { access_type: Some(self.access.clone()), access_mode })
    }
}
