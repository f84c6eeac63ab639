//! A volume's calls, with the paths that kubelet gives and the folders that it makes first.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hawser_mock_cloud::gce;
use hawser_node::wire::csi::node_client::NodeClient;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use hawser_node::wire::csi::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume};
use hawser_node::wire::csi::{
    CapacityRange, NodeExpandVolumeRequest, NodeGetVolumeStatsRequest, NodeGetVolumeStatsResponse,
    NodePublishVolumeRequest, NodeStageVolumeRequest, NodeUnpublishVolumeRequest, NodeUnstageVolumeRequest,
    VolumeCapability,
};
use sha2::{Digest, Sha256};
use tonic::Status;
use tonic::transport::Channel;

use super::{Cloud, Node, contents, run, scratch};

#[derive(Clone)]
pub(crate) struct Volume {
    pub(crate) handle: String,
    /// Its node in `dev`, as of the last attach.
    pub(crate) device: String,
    pub(crate) published: BTreeMap<String, String>,
    attributes: BTreeMap<String, String>,
    secrets: BTreeMap<String, String>,
    /// `None` for a raw block volume.
    filesystem: Option<MountVolume>,
    mode: Mode,
    /// That of its PersistentVolume.
    name: String,
    driver: &'static str,
    /// Empty unless it is one of the cloud's disks.
    file: PathBuf,
    kubelet: PathBuf,
    socket: PathBuf,
}

/// What is asked for.
impl Volume {
    pub(crate) fn new(node: &Node, name: &str, handle: String) -> Self {
        Self {
            file: node.cloud.disks.file(&handle).unwrap_or_default(),
            handle,
            device: String::new(),
            published: BTreeMap::new(),
            attributes: BTreeMap::new(),
            secrets: BTreeMap::new(),
            filesystem: Some(MountVolume { fs_type: "ext4".into(), ..MountVolume::default() }),
            mode: Mode::SingleNodeWriter,
            name: name.into(),
            driver: node.cloud.driver,
            kubelet: node.kubelet.clone(),
            socket: node.socket(),
        }
    }

    pub(crate) fn fs(mut self, fs_type: &str) -> Self {
        self.filesystem.get_or_insert_default().fs_type = fs_type.into();
        self
    }

    pub(crate) fn options(mut self, options: &[&str]) -> Self {
        self.filesystem.get_or_insert_default().mount_flags = options.iter().map(|&it| it.into()).collect();
        self
    }

    pub(crate) fn block(self) -> Self {
        Self { filesystem: None, ..self }
    }

    pub(crate) fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub(crate) fn attribute(mut self, key: &str, value: &str) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    pub(crate) fn secret(mut self, key: &str, value: &str) -> Self {
        self.secrets.insert(key.into(), value.into());
        self
    }

    pub(crate) fn published_size(mut self, bytes: u64) -> Self {
        self.published.insert(hawser_provider::PUBLISHED_SIZE.into(), bytes.to_string());
        self
    }
}

/// The disk, behind the plugin's back.
impl Volume {
    pub(crate) fn attach(&mut self, cloud: &Cloud) {
        self.published = cloud.attach(&self.handle);
        self.device = cloud.device(&self.handle).display().to_string();
    }

    /// The guest then reads its partition table again.
    pub(crate) fn reattach(&mut self, cloud: &Cloud) {
        cloud.detach(&self.handle);
        self.attach(cloud);
    }

    pub(crate) fn reattached_read_only(self, cloud: &Cloud) -> Self {
        cloud.detach(&self.handle);
        let published = cloud.attach_on_gce(&self.handle, gce::Mode::ReadOnly);
        Self { published, device: text(&cloud.device(&self.handle)), ..self }
    }

    /// Gives it a filesystem of its type, with `text` in the file `data`.
    pub(crate) fn holding(self, text: &str) -> Self {
        let (device, dir) = (&self.device, scratch().join("by-hand"));
        let (fs_type, dir) = (&self.filesystem.as_ref().unwrap().fs_type, dir.display());
        run(format!(
            "mkfs.{fs_type} -q {device}; mkdir -p {dir}; mount {device} {dir}; printf '{text}' >{dir}/data; umount {dir}"
        ));
        self
    }

    pub(crate) fn number(&self) -> u64 {
        fs::metadata(&self.device).unwrap().rdev()
    }

    /// Checks that not one byte of the disk changes.
    pub(crate) async fn untouched_by<T>(&self, work: impl Future<Output = T>) -> T {
        let bytes = || {
            File::open(&self.device).unwrap().sync_all().unwrap();
            contents(&self.file)
        };
        let before = bytes();
        let outcome = work.await;
        assert!(bytes() == before, "{} was written to", self.device);
        outcome
    }
}

/// The calls. As with kubelet, each has a connection of its own.
impl Volume {
    pub(crate) fn staging(&self) -> PathBuf {
        self.kubelet.join("plugins/kubernetes.io/csi").join(match self.filesystem {
            Some(_) => format!("{}/{}/globalmount", self.driver, hex::encode(Sha256::digest(&self.handle))),
            None => format!("volumeDevices/staging/{}", self.name),
        })
    }

    pub(crate) fn target(&self, pod: &str) -> PathBuf {
        self.kubelet.join(match self.filesystem {
            Some(_) => format!("pods/{pod}/volumes/kubernetes.io~csi/{}/mount", self.name),
            None => format!("plugins/kubernetes.io/csi/volumeDevices/publish/{}/{pod}", self.name),
        })
    }

    pub(crate) fn stage_request(&self) -> NodeStageVolumeRequest {
        let staging = self.staging();
        if !staging.exists() {
            fs::create_dir_all(&staging).unwrap();
        }
        if self.filesystem.is_some() {
            let data = serde_json::json!({"driverName": self.driver, "volumeHandle": self.handle});
            fs::write(staging.with_file_name("vol_data.json"), data.to_string()).unwrap();
        }
        NodeStageVolumeRequest {
            volume_id: self.handle.clone(),
            publish_context: self.published.clone(),
            staging_target_path: text(&staging),
            volume_capability: self.capability(),
            secrets: self.secrets.clone(),
            volume_context: self.attributes.clone(),
        }
    }

    pub(crate) async fn stage(&self) -> Result<(), Status> {
        self.client().node_stage_volume(self.stage_request()).await.map(drop)
    }

    pub(crate) async fn unstage(&self) -> Result<(), Status> {
        let request = NodeUnstageVolumeRequest {
            volume_id: self.handle.clone(),
            staging_target_path: text(&self.staging()),
        };
        self.client().node_unstage_volume(request).await.map(drop)
    }

    pub(crate) fn publish_request(&self, pod: &str) -> NodePublishVolumeRequest {
        fs::create_dir_all(self.target(pod).parent().unwrap()).unwrap();
        NodePublishVolumeRequest {
            volume_id: self.handle.clone(),
            publish_context: self.published.clone(),
            staging_target_path: text(&self.staging()),
            target_path: text(&self.target(pod)),
            volume_capability: self.capability(),
            readonly: false,
            volume_context: self.attributes.clone(),
        }
    }

    /// Returns the target.
    pub(crate) async fn publish(&self, pod: &str) -> Result<PathBuf, Status> {
        self.client().node_publish_volume(self.publish_request(pod)).await.map(|_| self.target(pod))
    }

    pub(crate) async fn publish_read_only(&self, pod: &str) -> Result<PathBuf, Status> {
        let request = NodePublishVolumeRequest { readonly: true, ..self.publish_request(pod) };
        self.client().node_publish_volume(request).await.map(|_| self.target(pod))
    }

    pub(crate) async fn unpublish(&self, pod: &str) -> Result<(), Status> {
        let request = NodeUnpublishVolumeRequest {
            volume_id: self.handle.clone(),
            target_path: text(&self.target(pod)),
        };
        self.client().node_unpublish_volume(request).await.map(drop)
    }

    fn stats_request(&self, pod: &str) -> NodeGetVolumeStatsRequest {
        NodeGetVolumeStatsRequest { volume_id: self.handle.clone(), volume_path: text(&self.target(pod)) }
    }

    pub(crate) async fn stats(&self, pod: &str) -> Result<NodeGetVolumeStatsResponse, Status> {
        Ok(self.client().node_get_volume_stats(self.stats_request(pod)).await?.into_inner())
    }

    /// Returns the new capacity.
    pub(crate) async fn expand(&self, pod: &str, bytes: u64) -> Result<u64, Status> {
        let request = NodeExpandVolumeRequest {
            volume_id: self.handle.clone(),
            volume_path: text(&self.target(pod)),
            capacity_range: Some(CapacityRange { required_bytes: bytes as i64 }),
            staging_target_path: text(&self.staging()),
            volume_capability: self.capability(),
        };
        Ok(self.client().node_expand_volume(request).await?.into_inner().capacity_bytes as u64)
    }

    /// Stages and publishes it, and returns the target.
    pub(crate) async fn bring_up(&self, pod: &str) -> PathBuf {
        self.stage().await.unwrap();
        self.publish(pod).await.unwrap()
    }

    pub(crate) async fn take_down(&self, pod: &str) {
        self.unpublish(pod).await.unwrap();
        assert!(!self.target(pod).exists(), "the target is still there");
        self.unstage().await.unwrap();
        // Kubelet's next step, which fails on a mount point or a folder with anything in it.
        if self.staging().exists() {
            fs::remove_dir(self.staging()).unwrap();
        }
    }

    pub(crate) fn client(&self) -> NodeClient<Channel> {
        NodeClient::new(Node::dial(&self.socket))
    }

    fn capability(&self) -> Option<VolumeCapability> {
        let access_type =
            self.filesystem.clone().map_or(AccessType::Block(BlockVolume {}), AccessType::Mount);
        Some(VolumeCapability {
            access_type: Some(access_type),
            access_mode: Some(AccessMode { mode: self.mode.into() }),
        })
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
