//! Volumes that the node maps. In place of Ceph, which this kernel may lack, the mapper attaches a simulated disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use hawser_mock_cloud::ec2::Ec2;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use hawser_provider::{COPIED_FROM, Enrolment, Error, Mapper, Mapping, NodeFacts, NodeRules, Reach, Segment};
use parking_lot::Mutex;

use crate::support::*;

struct Images {
    ec2: Ec2,
    driver: &'static str,
    machine: String,
    dev: PathBuf,
    /// Whether the last mapping was to be read-only, and shared.
    asked: Mutex<(bool, bool)>,
    /// An unmap reports success, and does nothing.
    clings: AtomicBool,
}

impl Images {
    fn device(&self) -> Option<PathBuf> {
        self.dev.join("sdf").canonicalize().ok()
    }
}

impl NodeRules for Images {
    fn driver(&self) -> &'static str {
        self.driver
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &[]
    }

    fn reach(&self) -> Reach<'_> {
        Reach::Mapped(self)
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        Ok(Enrolment { node_id: node.name.into(), topology: Segment::new(), machine: None, volume_limit: 0 })
    }
}

#[async_trait]
impl Mapper for Images {
    fn mount_point(&self, handle: &str, staging: &Path) -> PathBuf {
        staging.join(handle)
    }

    async fn map(&self, mapping: Mapping<'_>) -> Result<String, Error> {
        if mapping.secrets.expose("key") != Some("right") {
            return Err(Error::invalid("the key is wrong"));
        }
        *self.asked.lock() = (mapping.read_only, mapping.is_shared);
        fs::write(mapping.staging.join("note"), "").unwrap();
        if mapping.attributes.contains_key("slow") {
            return Err(Error::unavailable("no answer in time"));
        }
        if self.device().is_none() {
            self.ec2.attach_volume(mapping.handle, &self.machine, "/dev/sdf").unwrap();
        }
        Ok(self.mapped(mapping.handle, mapping.staging).await?.unwrap())
    }

    async fn mapped(&self, _: &str, _: &Path) -> Result<Option<String>, Error> {
        Ok(self.device().map(|device| device.file_name().unwrap().display().to_string()))
    }

    async fn unmap(&self, handle: &str, staging: &Path) -> Result<(), Error> {
        if self.device().is_some() && !self.clings.load(Ordering::SeqCst) {
            self.ec2.detach_volume(handle, &self.machine).unwrap();
        }
        let _ = fs::remove_file(staging.join("note"));
        Ok(())
    }
}

async fn node_with_an_image() -> (Node, Arc<Images>, Volume) {
    let mut node = Node::without_plugin(Hardware::AwsNitro).await;
    let cloud = &node.cloud;
    let images = Arc::new(Images {
        ec2: cloud.ec2().clone(),
        driver: cloud.driver,
        machine: cloud.machine.clone(),
        dev: cloud.guest.dev.clone(),
        asked: Mutex::default(),
        clings: AtomicBool::new(false),
    });
    let volume = Volume::new(&node, "pvc", cloud.create("pvc", 1)).secret("key", "right");
    node.embed(images.clone()).await;
    (node, images, volume)
}

fn point(volume: &Volume) -> PathBuf {
    volume.staging().join(&volume.handle)
}

#[test]
fn an_image_is_mapped_formatted_grown_and_unmapped_across_a_restart() {
    isolated(async {
        let (mut node, images, volume) = node_with_an_image().await;
        let volume = volume.fs("xfs");
        let target = volume.bring_up("pod").await;
        assert_eq!((&*mount_at(&point(&volume)).fs_type, *images.asked.lock()), ("xfs", (false, false)));
        fs::write(target.join("data"), "kept").unwrap();

        node.embed(images.clone()).await;
        volume.stage().await.unwrap();
        node.cloud.grow_on_ec2(&volume.handle, 2).await;
        assert_eq!(volume.expand("pod", 2 * GIB).await.unwrap(), 2 * GIB);
        assert!(volume.stats("pod").await.unwrap().usage[0].total as u64 > GIB);
        volume.take_down("pod").await;
        assert_eq!(images.device(), None);
        volume.unstage().await.unwrap();

        let readers = volume.mode(Mode::MultiNodeReaderOnly);
        assert_eq!(read(readers.bring_up("reader").await.join("data")), "kept");
        assert!(mount_at(&point(&readers)).has("norecovery") && *images.asked.lock() == (true, true));
    });
}

#[test]
fn c44_a_stage_that_fails_leaves_no_mapping_and_writes_nothing() {
    isolated(async {
        let (node, images, volume) = node_with_an_image().await;
        let file = node.cloud.disks.file(&volume.handle).unwrap();
        let mut escaping = volume.clone();
        escaping.handle = "../elsewhere".into();
        for (asked, word) in [
            (volume.clone().secret("key", "wrong"), "key is wrong"),
            (volume.clone().attribute(COPIED_FROM, "snapshot"), "restored or cloned"),
            (volume.clone().mode(Mode::MultiNodeReaderOnly), "read-only"),
            (volume.clone().mode(Mode::MultiNodeMultiWriter), "volumeMode: Block"),
            (escaping, "mount point"),
        ] {
            assert_ne!(refused(asked.stage().await, &[word]), Code::Unavailable);
            assert!(images.device().is_none() && contents(&file).is_empty());
        }
        assert!(!point(&volume).exists());

        // Only this code makes kubelet unstage it later.
        assert_eq!(
            refused(volume.clone().attribute("slow", "").stage().await, &["no answer"]),
            Code::Unavailable
        );
        assert!(volume.staging().join("note").exists());
        images.clings.store(true, Ordering::SeqCst);
        let copy = volume.attribute(COPIED_FROM, "snapshot");
        assert_eq!(refused(copy.stage().await, &["cloned", "still be mapped"]), Code::Unavailable);
        refused(copy.unstage().await, &["still mapped"]);
    });
}

#[test]
fn c47_a_vendors_mount_is_served_and_stays_mapped_while_it_is_in_use() {
    isolated(async {
        let (node, images, mut volume) = node_with_an_image().await;
        volume.attach(&node.cloud);
        let volume = volume.holding("theirs");
        run(format!("mkdir -p {0}; mount {1} {0}", point(&volume).display(), volume.device));
        assert_eq!(read(volume.publish("pod").await.unwrap().join("data")), "theirs");
        refused(volume.clone().fs("xfs").stage().await, &["already mounted"]);

        let container = Bystander::start("private");
        let elsewhere = scratch().join("by-hand");
        container
            .try_run(format!("mount --bind {} {}", point(&volume).display(), elsewhere.display()))
            .unwrap();
        volume.unpublish("pod").await.unwrap();
        refused(volume.unstage().await, &["still in use", "sleep"]);
        assert!(images.device().is_some());
        drop(container);
        volume.unstage().await.unwrap();
        assert!(images.device().is_none() && !volume.staging().exists());
    });
}

#[test]
fn c46_after_a_reboot_a_publish_fails_until_the_volume_is_staged_again() {
    isolated(async {
        let (node, _, volume) = node_with_an_image().await;
        fs::write(volume.bring_up("pod").await.join("data"), "kept").unwrap();
        run(format!("umount {} {}", volume.target("pod").display(), point(&volume).display()));
        node.cloud.detach(&volume.handle);
        refused(volume.publish("pod").await, &["not mapped"]);
        assert!(!volume.target("pod").exists());
        assert_eq!(read(volume.bring_up("pod").await.join("data")), "kept");
    });
}

#[test]
fn a_raw_image_is_bound_in_the_staging_folder_and_outlasts_its_last_pod() {
    isolated(async {
        let (node, images, volume) = node_with_an_image().await;
        let volume = volume.block().mode(Mode::MultiNodeMultiWriter);
        let target = volume.bring_up("pod").await;
        let number = |path: &Path| path.metadata().unwrap().rdev();
        assert_eq!([number(&point(&volume)), number(&target)], [number(&images.device().unwrap()); 2]);
        assert_eq!(*images.asked.lock(), (false, true));
        assert_eq!(volume.expand("pod", GIB).await.unwrap(), GIB);

        // The next image would take the number that the pod's bind leads to.
        refused(volume.unstage().await, &["still in use", "publish/pvc/pod"]);
        volume.take_down("pod").await;
        assert_eq!(images.device(), None);
        node.assert_nothing_is_mounted();
    });
}
