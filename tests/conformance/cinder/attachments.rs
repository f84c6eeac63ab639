//! Nova and Cinder, when they disagree or give up, and volumes on several servers.

use hawser_controller::Reason::{VolumeAttachFailed, VolumeDetachFailed, VolumeFailedDelete};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::openstack::{MULTIATTACH_TYPE, Mishap};
use hawser_provider::{AttachmentState, Call, DiskId};
use serde_json::json;

use super::{ATTACH, DELETE, DETACH, World};
use crate::{
    adapter::{Adapter, RESOURCE_EXHAUSTED},
    world::{Cloud, STANDARD},
};

#[tokio::test]
async fn c29_a_detach_that_only_cinder_has_finished_is_waited_for() {
    let (world, node) = World::running().await;
    let (volume, attachment) = world.mounted("data", &node).await;
    world.cloud.doom_next(DETACH, Mishap::StaysInNova);
    world.ask_detach(&attachment);
    world
        .until("Cinder to finish", || world.cloud.volume(&volume.handle).unwrap().status == "available")
        .await;
    let reads = world.calls_to("servers.get").len();
    world.until("more polls", || world.calls_to("servers.get").len() > reads + 2).await;
    assert!(world.is_attached(&attachment));

    world.cloud.drop_mapping(&volume.handle, &node.machine).unwrap();
    world.gone(Kind::Attachment, &attachment.name).await;
    assert_eq!(world.calls_to(DETACH).len(), 1);
    world.rest().await;
}

#[tokio::test]
async fn c29_a_volume_that_stays_reserved_is_reported_with_its_repair() {
    let (world, node) = World::running().await;
    let (volume, attachment) = world.mounted("data", &node).await;
    let record = world.cloud.volume(&volume.handle).unwrap().attachments.remove(0).id;
    world.cloud.doom_next(DETACH, Mishap::StaysReserved);
    world.ask_detach(&attachment);
    world
        .event("data", VolumeDetachFailed, &["as reserved", &format!("volume attachment delete {record}")])
        .await;
    assert!(world.is_attached(&attachment));

    world.cloud.drop_attachment(&volume.handle, &node.machine).unwrap();
    world.gone(Kind::Attachment, &attachment.name).await;
    world.rest().await;
}

#[tokio::test]
async fn c29_a_volume_that_nova_still_has_is_not_deleted() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    world.cloud.plug(&volume.handle, &node.machine).unwrap();
    world.cloud.drop_attachment(&volume.handle, &node.machine).unwrap();
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["Nova still has", &node.machine]).await;
    assert_eq!(world.calls_to(DELETE), []);

    world.cloud.drop_mapping(&volume.handle, &node.machine).unwrap();
    world.gone(Kind::Volume, &volume.name).await;
    world.rest().await;
}

#[tokio::test]
async fn c29_an_attachment_that_only_cinder_has_does_not_pass_for_one() {
    let (world, node) = World::running().await;
    let volume = world.old_volume("data");
    world.cloud.plug(&volume.handle, &node.machine).unwrap();
    world.cloud.drop_mapping(&volume.handle, &node.machine).unwrap();
    let attachment = world.ask_attach(&volume, &node);
    world.event("data", VolumeAttachFailed, &["Nova does not have it", "volume attachment delete"]).await;

    world.cloud.drop_attachment(&volume.handle, &node.machine).unwrap();
    world.attached(&attachment).await;
    world.rest().await;
}

#[tokio::test]
async fn what_is_accepted_and_then_given_up_is_reported_and_tried_again() {
    let (world, node) = World::running().await;
    for action in [ATTACH, DETACH, DELETE] {
        world.cloud.doom_next(action, Mishap::Fails(String::new()));
    }
    let (volume, attachment) = world.mounted("data", &node).await;
    world.detach(&attachment).await;
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    world.event("data", VolumeAttachFailed, &["gave it up", "server event list"]).await;
    world.event("data", VolumeDetachFailed, &["gave it up"]).await;
    world.event(&volume.name, VolumeFailedDelete, &["could not carry it out"]).await;
    world.rest().await;
}

#[tokio::test]
async fn a_server_that_nova_finds_full_fails_the_pod() {
    let (world, node) = World::running().await;
    world.cloud.configure(|config| config.volumes_per_server = 1);
    world.attach(&world.old_volume("first"), &node).await;
    let refused = world.ask_attach(&world.old_volume("second"), &node);
    world
        .until("the refusal", || world.status(&refused)["attachError"]["errorCode"] == RESOURCE_EXHAUSTED)
        .await;
}

#[tokio::test]
async fn only_a_multi_attach_type_is_shared_and_never_by_two_writers_of_a_file_system() {
    let (world, a) = World::running().await;
    let b = world.node("b", 0);
    world.class("shared", json!({"parameters": {"type": MULTIATTACH_TYPE}}));
    let on_both = async |name: &str, class: &str, mode: &str| {
        let fields = json!({"spec": {"accessModes": ["ReadWriteMany"], "volumeMode": "Block"}});
        let mut volume = world.bound(&world.claim_with(name, class, fields)).await;
        // Such as the vendor's controller makes.
        if mode == "Filesystem" {
            let csi = &world.get(Kind::Volume, &volume.name)["spec"]["csi"];
            let fields = json!({"spec": {"accessModes": ["ReadOnlyMany"], "csi": csi}});
            volume = world.import_with(&format!("{name}-pv"), &volume.handle, fields);
        }
        (world.attach(&volume, &a).await, world.ask_attach(&volume, &b), volume)
    };
    let ((first, second, volume), (_, plain, _), (_, files, _)) = tokio::join!(
        on_both("block", "shared", "Block"),
        on_both("plain", STANDARD, "Block"),
        on_both("files", "shared", "Filesystem"),
    );
    for (attachment, words) in [(plain, "not multi-attach"), (files, "two writers")] {
        let error = world.error(&attachment, "attachError").await;
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    world.attached(&second).await;
    world.detach(&first).await;
    assert_eq!(world.disk(&volume).machines(), [&b.machine]);
    world.assert_truthful();
}

#[tokio::test]
async fn c29_a_multi_attach_volume_that_nova_still_has_elsewhere_gets_no_second_writer() {
    let (world, node) = World::running().await;
    world.class("shared", json!({"parameters": {"type": MULTIATTACH_TYPE}}));
    let (volume, other) = (world.bound(&world.claim("data", "shared")).await, world.cloud.add_machine("az1"));
    world.cloud.plug(&volume.handle, &other).unwrap();
    world.cloud.drop_attachment(&volume.handle, &other).unwrap();
    let attachment = world.ask_attach(&volume, &node);
    world.event("data", VolumeAttachFailed, &["Nova still has", &other]).await;
    assert_eq!(world.calls_to(ATTACH), []);

    world.cloud.drop_mapping(&volume.handle, &other).unwrap();
    world.attached(&attachment).await;
}

#[tokio::test]
async fn a_shelved_server_gives_up_its_volume() {
    let (world, node) = World::running().await;
    let attachment = world.attach(&world.old_volume("data"), &node).await;
    world.cloud.shelve(&node.machine).unwrap();
    world.detach(&attachment).await;
    assert_eq!(world.warnings(), [""; 0]);
}

#[tokio::test]
async fn a_listing_that_leaves_out_the_servers_volumes_is_not_believed() {
    let world = World::new().await;
    let disks = [(); 4].map(|()| {
        let disk = world.cloud.add_disk();
        world.cloud.plug(&disk, &world.cloud.add_machine("az1")).unwrap();
        DiskId::new(disk)
    });
    world.cloud.configure(|config| config.cell_is_slow = true);
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    for disk in account.disks(Call::UNPACED, &disks).await.unwrap() {
        assert_eq!(disk.known().unwrap().unwrap().attachments[0].state, AttachmentState::Attached);
    }
    assert_eq!(world.calls_to("servers.list").len(), 1);
}
