//! What has gone wrong for ceph-csi's users, with the real controller.

use std::time::Duration;

use hawser_controller::Reason;
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::{ceph::Ceph, faults::Effect};
use serde_json::json;

use super::{World, is_empty, provider_within, spec_of};
use crate::{
    adapter::{Adapter, setup},
    world::{LATE, SECRET, STANDARD},
};

pub(super) async fn c11_a_delete_resumes_from_the_trash() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    let fault = world.fail("ceph rbd task add trash remove", Effect::ServerError);
    world.delete_claim(&volume.claim);
    world.event(&volume.name, Reason::VolumeFailedDelete, &["trash remove", "Input/output error"]).await;
    assert!(world.cloud.images()[0].is_trashed && world.cloud.omaps().len() == 2);

    world.crash();
    fault.remove();
    world.start();
    world.gone(Kind::Volume, &volume.name).await;
    world.until("the image and the journal to go", || is_empty(&world.cloud)).await;
    world.rest().await;
}

pub(super) async fn c12_a_hung_create_names_its_cause_and_holds_up_nothing() {
    let ceph = Ceph::simulator();
    let server = ceph.listen().await;
    let world =
        World::around(ceph, setup(move || vec![provider_within(Duration::from_secs(3), &server.url())]));
    world.start();
    world.class("stuck", json!({"parameters": {"objectSize": "8192"}}));
    let hang = hawser_mock_cloud::faults::Fault::on("rbd create", Effect::Hang).when("object-size", "8192B");
    let hang = world.cloud.add_fault(hang);
    let stuck = world.claim("stuck", "stuck");
    world.soon("the create", hang.caught()).await;

    world.bound(&world.claim("other", STANDARD)).await;
    let words = ["`rbd create", "no answer from Ceph cluster ceph at ceph.invalid:6789 within 3s"];
    world.event("stuck", Reason::ProvisioningFailed, &words).await;
    hang.remove();
    world.bound(&stuck).await;
    assert_eq!((world.cloud.images().len(), world.cloud.omaps().len()), (2, 3));
    world.rest().await;
}

pub(super) async fn c14_a_volume_outlasts_its_class_and_waits_for_its_secret() {
    let (world, node) = World::running().await;
    let volume = world.volume_on("data", &node).await;
    world.class(LATE, json!({"parameters": {"csi.storage.k8s.io/provisioner-secret-name": "other"}}));
    world.api.delete(Kind::Secret, &format!("default/{SECRET}")).unwrap();
    // The controller keeps a Secret for a while.
    world.crash_and_restart();
    world.delete_claim(&volume.claim);
    world.event(&volume.name, Reason::VolumeFailedDelete, &["Secret default/cloud"]).await;
    assert_eq!(world.disk(&volume).gib, 10);

    world.store_secret();
    world.gone(Kind::Volume, &volume.name).await;
    world.until("the image and the journal to go", || is_empty(&world.cloud)).await;
}

pub(super) async fn c33_the_recorded_client_is_fenced_before_another_node_is_let_in() {
    const OLD: &str = "192.0.2.1:0/11";
    let (world, a) = World::running().await;
    let (volume, old) = world.mounted("data", &a).await;
    // Its watch has expired in the partition.
    let spec = spec_of(&world.cloud, &volume.handle);
    world.cloud.administer(&format!("rbd image-meta set {spec} .rbd.hawser.dev/client/a {OLD}")).unwrap();
    world.report_in_use(&a, &[&volume]);

    let denial = world.fail("ceph osd blocklist add", Effect::Deny);
    world.ask_detach(&old);
    let new = world.ask_attach(&volume, &world.node("b", 0));
    world.event("data", Reason::VolumeDetachFailed, &["blocklist", "denied"]).await;
    assert!(world.is_attached(&old) && !world.is_attached(&new));

    denial.remove();
    world.attached(&new).await;
    let blocklist = world.cloud.blocklist();
    assert!(blocklist.len() == 1 && blocklist[OLD] > 365 * 86_400, "{blocklist:?}");
    world.event("data", Reason::ClientFenced, &[OLD]).await;
    world.rest().await;
}

pub(super) async fn c33_a_node_that_recorded_nothing_waits_for_an_operator() {
    let (world, a) = World::running().await;
    let (volume, old) = world.mounted("data", &a).await;
    let spec = spec_of(&world.cloud, &volume.handle);
    world.cloud.edit_image(&spec, |image| image.watchers.push("192.0.2.2:0/22".into())).unwrap();
    world.remove_node(&a);
    world.ask_detach(&old);
    world.event("data", Reason::VolumeDetachFailed, &["cannot be fenced", "hawser.dev/unmapped=true"]).await;

    let vouch = json!({"metadata": {"annotations": {"hawser.dev/unmapped": "true"}}});
    world.api.patch(Kind::Attachment, &old.name, vouch).unwrap();
    world.gone(Kind::Attachment, &old.name).await;
    assert!(world.cloud.blocklist().is_empty());
}

pub(super) async fn an_in_tree_volume_is_refused_by_name() {
    let (world, _) = World::running().await;
    let source = json!({"monitors": ["ceph.invalid:6789"], "image": "old"});
    world.import_with("old", "old", json!({"spec": {"rbd": source}}));
    world.event("old", Reason::InTreeVolumeRefused, &["kubernetes.io/rbd", "static CSI volume"]).await;
    assert_eq!(world.cloud.calls(), []);
}
