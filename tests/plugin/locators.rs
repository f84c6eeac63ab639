//! vSphere's and Cinder's ways of telling disks apart. The disks are a simulated machine's SCSI ones, with what
//! sysfs shows of them rewritten.

use std::fs;

use serde_json::json;

use crate::support::*;

const VOLUME: &str = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d";
const OTHER: &str = "f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f";

/// What a disk says of itself.
enum Identity<'a> {
    Wwn(&'a str),
    ScsiSerial(&'a str),
    VirtioSerial(&'a str),
}

/// A blank disk that says it, wanted as the volume with the handle [`VOLUME`].
fn disk(node: &Node, identity: Identity<'_>) -> Volume {
    let mut volume = node.volume();
    let sys = node.cloud.sys(&volume.handle);
    for page in ["vpd_pg80", "vpd_pg83"] {
        fs::remove_file(sys.join("device").join(page)).unwrap();
    }
    let (file, bytes) = match identity {
        Identity::Wwn(hex) => {
            ("device/vpd_pg83", [&[0, 0x83, 0, 20, 1, 3, 0, 16], &*hex::decode(hex).unwrap()].concat())
        }
        Identity::ScsiSerial(text) => {
            ("device/vpd_pg80", [&[0, 0x80, 0, text.len() as u8], text.as_bytes()].concat())
        }
        Identity::VirtioSerial(text) => ("serial", text.into()),
    };
    fs::write(sys.join(file), bytes).unwrap();
    volume.handle = VOLUME.into();
    volume
}

/// A link from an earlier attach, which now leads to `wrong`.
fn mislead(node: &Node, link: &str, wrong: &Volume) {
    run(format!("ln -s {} {}/disk/by-id/{link}", wrong.device, node.cloud.guest.dev.display()));
}

async fn mounts_and_lets_go(volume: &Volume) {
    assert_eq!(mount_at(&volume.bring_up("pod").await).device, volume.number());
    volume.take_down("pod").await;
}

#[test]
fn c45_vsphere_goes_by_the_disks_own_wwn() {
    isolated(async {
        let mut node = Node::on_vsphere().await;
        node.place(json!({}));
        node.restart(&[]).await;
        let (wwn, other) = ("6000c29a0123456789abcdef00000001", "6000c29a0123456789abcdef00000002");
        let mut wrong = disk(&node, Identity::Wwn(other));
        mislead(&node, &format!("wwn-0x{wwn}"), &wrong);
        wrong.published.insert("diskUUID".into(), wwn.into());
        refused(wrong.untouched_by(wrong.stage()).await, &[wwn, other]);

        let mut right = disk(&node, Identity::Wwn(wwn));
        right.published = wrong.published.clone();
        wrong.untouched_by(mounts_and_lets_go(&right)).await;
    });
}

fn cinder_finds(identity: fn(&'static str) -> Identity<'static>) {
    isolated(async {
        let node = Node::without_plugin(Hardware::GceScsi).await;
        let mut node = node.serving("cinder", "cinder.csi.openstack.org");
        node.set_provider_id(&format!("openstack:///{OTHER}"));
        node.restart(&[]).await;
        let wrong = disk(&node, identity(OTHER));
        mislead(&node, &format!("virtio-{}", &VOLUME[..20]), &wrong);
        wrong.untouched_by(mounts_and_lets_go(&disk(&node, identity(VOLUME)))).await;
    });
}

#[test]
fn c45_cinder_accepts_virtios_shortened_serial() {
    cinder_finds(|id| Identity::VirtioSerial(&id[..20]));
}

#[test]
fn c45_cinder_reads_a_scsi_serial() {
    cinder_finds(Identity::ScsiSerial);
}
