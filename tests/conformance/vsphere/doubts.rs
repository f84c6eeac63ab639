//! A vCenter that withholds something, or contradicts itself.

use hawser_controller::Reason::{VolumeDetachFailed, VolumeFailedDelete};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::vcenter::{Effect, Fault, VCenter};
use hawser_provider::{Call, DiskId, MachineId, Presence, Secrets};

use super::{Site, World, ZONED, failures::in_tree, section};
use crate::{
    adapter::Adapter,
    world::{Cloud, life_cycle::use_up},
};

const CALL: Call<'static> = Call::UNPACED;

#[tokio::test]
async fn a_lost_privilege_ends_no_detach_and_no_delete() {
    let (world, node) = World::running().await;
    let (volume, attachment) = world.mounted("data", &node).await;
    world.cloud.set_vm_forbidden(&node.machine, true).unwrap();
    world.ask_detach(&attachment);
    world.event("data", VolumeDetachFailed, &["NoPermission"]).await;
    world.cloud.set_vm_forbidden(&node.machine, false).unwrap();
    world.gone(Kind::Attachment, &attachment.name).await;

    world.cloud.edit_disk(&volume.handle, |disk| disk.is_listed = false).unwrap();
    world.cloud.set_forbidden("ds-zone-a", true);
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["Datastore.FileManagement"]).await;
    world.cloud.set_forbidden("ds-zone-a", false);
    world.gone(Kind::Volume, &volume.name).await;
    world.assert_truthful();
}

#[tokio::test]
async fn c30_a_disk_that_only_queries_miss_lives_its_life() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    // Longer than CNS takes, as the names are that the vendor gives to in-tree disks.
    world
        .cloud
        .edit_disk(&volume.handle, |disk| (disk.eludes_queries, disk.name) = (true, "é".repeat(50)))
        .unwrap();
    use_up(&world, &volume, &node, async |_| ()).await;
    world.assert_truthful();
}

#[tokio::test]
async fn c30_a_volume_that_only_the_catalogue_has_is_let_go() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    world.cloud.edit_disk(&volume.handle, |disk| disk.is_only_listed = true).unwrap();
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    let deletions = world.calls_to("CnsDeleteVolume");
    assert_eq!(Vec::from_iter(deletions.iter().map(|call| call.param("deleteDisk"))), [Some("false")]);
}

#[tokio::test]
async fn c43_a_disk_is_seen_on_a_vm_that_spells_its_path_otherwise() {
    let (world, site) = Site::world(VCenter::simulator(), ZONED).await;
    let (node, id, path) = (world.node("a", 0), world.cloud.add_disk(), "[ds-zone-a] by-name/x.vmdk");
    world.cloud.edit_disk(&id, |disk| disk.is_anonymous = true).unwrap();
    world.cloud.attach_disk(&id, &node.machine).unwrap();
    site.records.paths.lock().insert(id.clone(), path.into());
    let account = site.provider().account(&Secrets::default()).unwrap();
    for _ in 0..2 {
        let disk =
            account.survey(CALL, &[DiskId::new(path)]).await.unwrap().remove(0).known().unwrap().unwrap();
        assert_eq!(
            Vec::from_iter(disk.attachments.iter().map(|held| held.machine.as_str())),
            [&node.machine]
        );
    }
    assert_eq!(world.calls_to("RetrieveVStorageObject").len(), 1);

    let attachment = world.ask_attach(&in_tree(&world, "data", path), &node);
    world.until("the attachment", || world.is_attached(&attachment)).await;
    world.detach(&attachment).await;
    assert_eq!(world.cloud.disk(&id).unwrap().holder, None);
}

#[tokio::test]
async fn sessions_do_not_pile_up_while_a_service_refuses_them() {
    let cloud = VCenter::simulator();
    let (server, ids) = (cloud.listen().await, [DiskId::new(cloud.add_disk())]);
    let read_often = async || {
        let account = VCenter::provider(&server.url()).account(&Secrets::default()).unwrap();
        for _ in 0..5 {
            assert!(matches!(account.disks(CALL, &ids).await.unwrap()[..], [Presence::Unknown(_)]));
        }
    };
    let no_views = cloud.add_fault(Fault::on("CreateContainerView", Effect::ServerError));
    read_often().await;
    assert_eq!(cloud.sessions(), 0);
    no_views.remove();

    let before = cloud.calls_to("Login").len();
    cloud.add_fault(Fault::on("CnsQueryVolume", Effect::error(500, "NotAuthenticated", "")));
    read_often().await;
    assert_eq!((cloud.calls_to("Login").len() - before, cloud.sessions()), (2, 1));
}

#[tokio::test]
async fn c37_linked_vcenters_together_stay_short_of_a_lock_out() {
    let cloud = VCenter::simulator();
    let machines = [MachineId::new(cloud.add_machine("zone-a"))];
    cloud.set_password("changed");
    let servers = futures::future::join_all([(); 6].map(|()| cloud.listen())).await;
    let file = String::from_iter(servers.iter().map(|server| section(&server.url()))) + ZONED;
    let account = Site::new(file).provider().account(&Secrets::default()).unwrap();
    let read = account.attacher().unwrap().machines(CALL, &machines).await.unwrap();
    assert!(
        matches!(&read[..], [Presence::Unknown(error)] if error.cause.contains("InvalidLogin")),
        "{read:?}"
    );
    assert!(cloud.calls_to("Login").len() <= 2 && !cloud.is_locked_out());
}
