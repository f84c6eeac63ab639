//! Only one controller acts at a time.

use hawser_controller::Reason::ProvisioningSucceeded;
use hawser_mock_apiserver::{Fault, Kind, Requests};
use hawser_mock_cloud::ec2::{self, Effect};
use serde_json::json;

use super::{World, seconds};
use crate::world::{HAWSER, simulate, text};

const OWN: &str = "hawser-ebs-csi-aws-com";
const ATTACHER: &str = "external-attacher-leader-ebs-csi-aws-com";
/// Two thirds of the default lease.
const AUTHORITY: u64 = 10;

fn start_sidecar(world: &World) {
    world.api.create(Kind::Namespace, json!({"metadata": {"name": "vendor"}})).unwrap();
    let spec = json!({"holderIdentity": "sidecar", "leaseDurationSeconds": 120});
    world
        .api
        .create(Kind::Lease, json!({"metadata": {"namespace": "vendor", "name": ATTACHER}, "spec": spec}))
        .unwrap();
}

/// As `hawser upgrade rollback` gives it, or `apply` takes it back.
fn order(world: &World, stage: Option<&str>) {
    let order = stage.map(|stage| json!({"v": 1, "stage": stage}).to_string());
    let patch = json!({"metadata": {"annotations": {"hawser.dev/stand-down": order}}});
    let own = world.api.list(Kind::Lease).into_iter().find(|lease| lease["metadata"]["name"] == OWN).unwrap();
    world.api.patch(Kind::Lease, &format!("{}/{OWN}", text(&own["metadata"]["namespace"])), patch).unwrap();
}

fn holders(world: &World) -> Vec<String> {
    let identity =
        |lease: &serde_json::Value| text(&lease["spec"]["holderIdentity"]).split('_').next().unwrap().into();
    world.api.list(Kind::Lease).iter().map(identity).collect()
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_in_another_namespace_is_honoured_for_its_own_duration() {
    let (world, node) = World::running();
    start_sidecar(&world);
    let (claim, key) = (world.claim_on("data", &node), format!("vendor/{ATTACHER}"));
    world.pass(100).await;
    let renewal = json!({"spec": {"renewTime": format!("{:.6}", world.api.now())}});
    world.api.patch(Kind::Lease, &key, renewal).unwrap();
    world.pass(119).await;
    world.event("ebs.csi.aws.com", hawser_controller::Reason::LeaseHeld, &["is held by"]).await;
    assert!(world.cloud.calls().is_empty() && world.writes().len() == 1);
    assert_eq!(world.get(Kind::Lease, &key)["spec"]["holderIdentity"], "sidecar");

    world.bound(&claim).await;
    assert_eq!(holders(&world), [HAWSER; 5]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn told_to_await_an_upgrade_it_outwaits_a_vendor_but_not_an_empty_cluster() {
    for has_vendor in [true, false] {
        let (mut world, node) = World::running();
        world.crash();
        world.setup.settings.await_upgrade = true;
        if has_vendor {
            start_sidecar(&world);
        }
        world.start();
        let claim = world.claim_on("data", &node);
        if has_vendor {
            world.pass(600).await;
            assert!(!world.is_leading() && world.cloud.calls().is_empty());
            order(&world, None);
        }
        world.bound(&claim).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_starts_later_stops_the_leader_until_it_lets_go() {
    let (world, node) = World::running();
    world.idle().await;
    start_sidecar(&world);
    world.pass(4).await;
    let claim = world.claim_on("data", &node);
    world.pass(60).await;
    assert!(!world.is_leading() && world.changes().is_empty());
    world
        .api
        .patch(Kind::Lease, &format!("vendor/{ATTACHER}"), json!({"spec": {"holderIdentity": ""}}))
        .unwrap();
    world.bound(&claim).await;
    world.finish().await;
}

#[test]
fn a_leader_that_is_cut_off_sends_nothing_once_its_authority_has_lapsed() {
    for fault in [Fault::Hang, Fault::Fail(503)] {
        simulate(async {
            let (world, node) = World::running();
            // After this read the attach needs nothing more from the API.
            let read = world.fail_once("DescribeVolumes", Effect::Hold);
            let attachment = world.ask_attach(&world.old_volume("data"), &node);
            world.caught(&read).await;
            let outage = world.api.inject(Requests::all().user(HAWSER), fault);
            world.pass(AUTHORITY).await;
            read.remove();
            world.pass(60).await;
            assert!(!world.is_leading());
            assert_eq!(world.changes(), []);

            outage.remove();
            world.attached(&attachment).await;
            world.rest().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_only_after_a_leader_that_cannot_renew_has_stopped() {
    let (world, node) = World::running();
    world.idle().await;
    let standby = world.spawn_replica("hawser-standby");
    let outage = world.api.inject(Requests::all().user(HAWSER).kind(Kind::Lease), Fault::Hang);
    let (cut_off, mut claims) = (world.now(), Vec::new());
    for number in 0..20 {
        claims.push(world.claim_on(&format!("data-{number}"), &node));
        world.pass(1).await;
        assert!(!(world.is_leading() && standby.is_leading()));
    }
    for claim in &claims {
        world.bound(claim).await;
    }
    let writes = world.writes();
    let work_of = |user| {
        writes.iter().filter(move |write| write.request.user == user && write.request.kind != Kind::Event)
    };
    let took_over = work_of("hawser-standby").next().unwrap().at;
    let lapsed = cut_off + seconds(AUTHORITY);
    assert!(work_of(HAWSER).all(|write| write.at <= lapsed) && took_over > lapsed);
    assert!(world.changes().iter().all(|call| call.at <= lapsed || call.at >= took_over));
    assert_eq!(world.cloud.volumes().len(), 20);

    outage.remove();
    standby.shut_down().await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_graceful_shutdown_releases_the_leases_and_writes_its_events() {
    let (world, node) = World::running();
    world.api.set_latency(seconds(1) / 10..=seconds(1) / 10);
    world.volume_on("data", &node).await;
    assert_eq!(holders(&world), [HAWSER; 5]);
    world.shut_down().await;
    assert_eq!(holders(&world), [""; 5]);
    assert_eq!(world.events("data", ProvisioningSucceeded).len(), 1);

    let restarted = world.now();
    world.start();
    world.until("a leader", || world.is_leading()).await;
    assert!(world.now() < restarted + seconds(5));
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_with_a_change_unanswered_leaves_the_next_leader_in_doubt() {
    let (world, node) = World::running();
    let volume = world.old_volume("data");
    let attach = world.fail_once("AttachVolume", Effect::LandLate(seconds(25)));
    let attachment = world.ask_attach(&volume, &node);
    world.caught(&attach).await;
    world.shut_down().await;
    assert_eq!(holders(&world), [HAWSER; 5]);
    world.ask_detach(&attachment);
    world.start();
    world.gone(Kind::Attachment, &attachment.name).await;
    assert!(world.changes()[0].succeeded() && world.disk(&volume).holders.is_empty());
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_crashed_controller_does_nothing_more_and_its_leases_run_out() {
    let (world, node) = World::running();
    world.claim_on("data", &node);
    world.until("the create", || !world.changes().is_empty()).await;
    world.crash();
    let crashed = world.now();
    world.pass(5).await;
    assert!(world.api.journal().iter().all(|write| write.at <= crashed));
    assert!(world.cloud.calls().iter().all(|call| call.at <= crashed));
    world.start();
    world.until("a leader", || world.is_leading()).await;
    assert!(world.now() >= crashed + seconds(15));
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn told_to_stand_down_it_ends_a_begun_disk_lets_go_and_can_resume() {
    let (world, node) = World::running();
    let old = world.old_volume("old");
    let create = world.fail_once("CreateVolume", Effect::Hold);
    let begun = world.claim_on("begun", &node);
    world.caught(&create).await;
    order(&world, Some("finishing"));
    world.pass(8).await;
    let later = world.claim_on("later", &node);
    create.remove();
    world.bound(&begun).await;
    world.attached(&world.ask_attach(&old, &node)).await;
    world.pass(120).await;
    assert_eq!(world.cloud.volumes().len(), 2);
    for claim in [&begun, &later] {
        assert!(!world.get(Kind::Claim, &claim.key)["metadata"].to_string().contains("hawser.dev/"));
    }

    order(&world, Some("stopped"));
    world.pass(8).await;
    let stopped = world.now();
    world.shut_down().await;
    world.start();
    world.pass(120).await;
    assert!(!world.is_leading() && world.changes_since(stopped).is_empty());
    assert_eq!(holders(&world), ["", "", "", "", HAWSER]);

    order(&world, None);
    world.bound(&later).await;
    assert_eq!(holders(&world), [HAWSER; 5]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn told_to_finish_it_lets_go_of_a_claim_whose_disk_the_cloud_denies() {
    let (world, node) = World::running();
    let denied = world.cloud.inject(ec2::Fault::on("CreateVolume", Effect::Deny)).unwrap();
    let claim = world.claim_on("data", &node);
    world.caught(&denied).await;
    order(&world, Some("finishing"));
    world.pass(60).await;
    assert!(
        !world.get(Kind::Claim, &claim.key)["metadata"]["finalizers"].to_string().contains("hawser.dev/")
    );

    denied.remove();
    order(&world, None);
    world.bound(&claim).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn leases_that_were_left_to_expire_and_then_taken_come_back_together() {
    let (world, node) = World::running();
    let attach = world.fail_once("AttachVolume", Effect::Hang);
    world.ask_attach(&world.old_volume("data"), &node);
    world.caught(&attach).await;
    order(&world, Some("stopped"));
    world.pass(30).await;
    attach.remove();
    assert!(!world.is_leading());
    assert_eq!(holders(&world), [HAWSER; 5]);

    let taken = json!({"spec": {"holderIdentity": "sidecar", "leaseDurationSeconds": 120}});
    for lease in world.api.list(Kind::Lease).iter().filter(|lease| lease["metadata"]["name"] != OWN) {
        let key = format!("{}/{}", text(&lease["metadata"]["namespace"]), text(&lease["metadata"]["name"]));
        world.api.patch(Kind::Lease, &key, taken.clone()).unwrap();
    }
    order(&world, None);
    world.pass(119).await;
    assert!(!world.is_leading());
    world.pass(10).await;
    assert!(world.is_leading());
    world.finish().await;
}
