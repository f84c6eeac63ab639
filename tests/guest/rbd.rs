//! Ceph RBD. Hawser's provider makes the images outside the guest, whose kernel maps them.

use std::fs;
use std::path::Path;

use anyhow::Context;
use hawser_local_cluster::wait_for;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use hawser_node::wire::csi::volume_capability::{AccessType, BlockVolume};
use hawser_provider::{
    Access, Call, ClaimName, Created, DiskId, DiskName, DiskSpec, Places, Provider, Secrets, Size, Source,
    VolumeMode,
};
use hawser_rbd::{Options, Rbd};

use crate::kubelet::{Volume, map, mounted};
use crate::machine::{Guest, HOST};
use crate::{beside, on_host};

const PORT: u16 = 7003;
const MIB: u64 = 1 << 20;

pub(crate) async fn run(guest: &Guest) {
    let ceph = guest.scratch.join("ceph");
    // Its daemons end with the PID namespace.
    on_host(&format!("'{}' up {} 6789 {HOST}", beside("../backends/rbd/ceph.sh").display(), ceph.display()));
    let (config, key) = (ceph.join("config.json"), fs::read_to_string(ceph.join("user.key")).unwrap());
    let secrets = map(&[("userID", "hawser"), ("userKey", key.trim())]);
    let for_provider: Secrets = secrets.clone().into_iter().collect();
    let provider = Rbd::new(Options { config: config.clone(), ..Options::default() }).unwrap();
    let (id, Source { handle, attributes, .. }) = create(&provider, &for_provider).await;
    let volume = Volume {
        guest,
        plugin: guest.plugin(PORT, &format!("--provider rbd --rbd-config {}", config.display())).await,
        name: "rbd",
        handle,
        attributes,
        secrets,
        access: mounted(""),
        mode: Mode::SingleNodeWriter,
    };
    let mappings = || guest.sh("ls /sys/bus/rbd/devices");

    let target = volume.bring_up().await;
    guest.sh(&format!("printf written >{target}/file"));
    let account = provider.account(&for_provider).unwrap();
    account.resizer().unwrap().resize(Call::UNPACED, &id, Size::from_bytes(128 * MIB)).await.unwrap();
    assert_eq!(volume.expand(128 * MIB as i64).await as u64, 128 * MIB);
    assert!(volume.stats().await.usage[0].total as u64 > 100 * MIB);
    volume.take_down().await;
    assert_eq!(mappings(), "");

    let readers = Volume { mode: Mode::MultiNodeReaderOnly, ..volume.clone() };
    assert_eq!(guest.sh(&format!("cat {}/file /sys/block/rbd0/ro", readers.bring_up().await)), "written1");
    readers.take_down().await;

    let raw = Volume { access: AccessType::Block(BlockVolume {}), ..volume.clone() };
    assert_eq!(guest.sh(&format!("blkid -p -o value -s TYPE {}", raw.bring_up().await)), "ext4");
    fence(&raw, &ceph).await;
    raw.take_down().await;

    let mut other = volume.clone();
    if let AccessType::Mount(mount) = &mut other.access {
        mount.fs_type = "xfs".into();
    }
    assert!(other.stage().await.unwrap_err().message().contains("holds ext4"));
    other.assert_gone();
    assert_eq!(mappings(), "");
    assert!(!guest.sh(&format!("cat /run/{PORT}.log")).contains(key.trim()));
}

/// The address that the plugin recorded is the kernel's, so blocklisting it stops the node's writes.
async fn fence(raw: &Volume<'_>, ceph: &Path) {
    let write = format!("dd if=/dev/zero of={} bs=4k seek=32767 count=1 oflag=direct", raw.target());
    raw.guest.sh(&write);
    on_host(&format!(
        r#"export CEPH_CONF={}/ceph.conf; client=$(rbd image-meta get {1} .rbd.hawser.dev/client/guest)
        rbd status {1} | grep -F "watcher=$client "; ceph osd blocklist add "$client" "#,
        ceph.display(),
        raw.attributes["imageName"]
    ));
    wait_for("writes to fail", async || raw.guest.try_sh(&write).err().context("they succeed"))
        .await
        .unwrap();
}

async fn create(provider: &Rbd, secrets: &Secrets) -> (DiskId, Source) {
    let spec = DiskSpec {
        name: DiskName::new("pvc-0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"),
        claim: ClaimName { namespace: "team".into(), name: "data".into() },
        cluster_id: "cluster".into(),
        size: Size::from_bytes(64 * MIB),
        mode: VolumeMode::Filesystem,
        access: vec![Access::ReadWriteOnce],
        fs_type: None,
        parameters: map(&[("clusterID", "test"), ("pool", "rbd"), ("imageFeatures", "layering")]),
        mutable_parameters: map(&[]),
        origin: None,
    };
    let placement = provider.plan(&spec, Places { candidates: &[], node_labels: None }).unwrap().placement;
    let account = provider.account(secrets).unwrap();
    let created = account.create(Call::UNPACED, &spec, &placement, 0).await.unwrap();
    assert!(matches!(created, Created::Disk(_)), "{created:?}");
    let disk = account.find(Call::UNPACED, &spec.name, &placement).await.unwrap().remove(0);
    (disk.id.clone(), provider.describe(&spec, &placement, &disk).unwrap().source)
}
