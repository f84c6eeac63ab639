//! Datastores, policies, zones, several vCenters, and what a snapshot rules out.

use std::sync::Arc;

use hawser_controller::Reason::{ProvisioningFailed, VolumeResizeFailed};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::vcenter::{Config, Delays, Effect, Fault, Server, VCenter};
use hawser_provider::{Call, DiskId, MachineId, Presence, Provider, Secrets};
use hawser_vsphere::Vsphere;
use serde_json::{Value, json};

use super::{CONTINUE, CREATE, RETRIEVE, Site, World, ZONED, section};
use crate::{
    adapter::{Adapter, DELAY, setup},
    world::{Cloud, STANDARD, Volume, clouds::vsphere::Records, life_cycle::live, text},
};

fn vcenter(config: Config) -> VCenter {
    VCenter::new(Config { delays: Delays::all(DELAY), ..config })
}

async fn volume_of(world: &World, name: &str, parameters: Value) -> Volume {
    world.class(name, json!({"parameters": parameters}));
    world.bound(&world.claim(name, name)).await
}

async fn refused(world: &World, name: &str, parameters: Value, words: &str) {
    world.class(name, json!({"parameters": parameters}));
    let claim = world.claim(name, name);
    world.event(name, ProvisioningFailed, &[words]).await;
    world.delete_claim(&claim);
}

#[tokio::test]
async fn without_zones_a_volume_goes_on_a_datastore_that_every_node_reaches() {
    let cloud = vcenter(Config { shared_datastore: true, ..Config::default() });
    let (world, _) = Site::world(cloud, "[Global]\ncluster-id = configured\n").await;
    for node in [world.node("a", 0), world.node("b", 1)] {
        world.until("the node's limit", || world.volume_limit(&node) == Some(59)).await;
    }
    let volume = volume_of(&world, "gold", json!({"storagePolicyName": "Gold & Fast"})).await;
    let disk = world.cloud.disk(&volume.handle).unwrap();
    assert_eq!((&*disk.datastore, disk.cluster_id.as_deref()), ("shared", Some("configured")));
    assert!(disk.policy.unwrap().ends_with('2'));
    assert_eq!(world.get(Kind::Volume, &volume.name)["spec"]["nodeAffinity"], Value::Null);

    let url = |name| json!({"datastoreurl": format!("ds:///vmfs/volumes/{name}")});
    tokio::join!(
        refused(
            &world,
            "bronze",
            json!({"storagepolicyname": "Bronze"}),
            r#"no storage policy named "Bronze""#
        ),
        refused(&world, "local", url("ds-zone-a"), "mounted on every host of a node"),
        refused(&world, "typo", url("typo"), "have no datastore with the URL"),
    );
    world.cloud.set_forbidden("shared", true);
    refused(&world, "forbidden", url("shared"), "lacks Datastore.FileManagement on shared").await;
    assert_eq!((world.calls_to(CREATE).len(), world.calls_to("session.create").len()), (1, 0));
}

#[tokio::test]
async fn tags_give_each_node_its_place_and_each_volume_its_affinity() {
    let (world, _) =
        Site::world(vcenter(Config { shared_datastore: true, ..Config::default() }), ZONED).await;
    let node = world.node("b", 1);
    let key = format!("hawser.dev/place.{}", VCenter::DRIVER);
    let published = || {
        serde_json::from_str::<Value>(text(&world.get(Kind::Node, "b")["metadata"]["annotations"][&key])).ok()
    };
    let place = json!({"v": 1, "machine": node.machine, "place": {VCenter::ZONE_KEY: "zone-b"}});
    assert_eq!(world.until_some("the node's place", published).await, place);

    // CNS would refuse the whole list for the sake of this one.
    world.cloud.set_forbidden("ds-zone-b", true);
    let volume = volume_of(&world, "wide", json!({})).await;
    let terms =
        world.get(Kind::Volume, &volume.name)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
    let zones = terms.as_array().unwrap().iter().map(|term| text(&term["matchExpressions"][0]["values"][0]));
    assert_eq!(Vec::from_iter(zones), VCenter::ZONES);
}

#[tokio::test]
async fn policies_and_preferences_narrow_the_choice_of_datastores() {
    let shared_is_preferred_in = Some("zone-b".into());
    let cloud = vcenter(Config { shared_datastore: true, shared_is_preferred_in, ..Config::default() });
    let (world, _) = Site::world(cloud, ZONED).await;
    let datastore = |volume: Volume| world.cloud.disk(&volume.handle).unwrap().datastore;
    assert_eq!(datastore(world.volume_on("usual", &world.node("a", 0)).await), "ds-zone-a");
    assert_eq!(
        datastore(volume_of(&world, "gold", json!({"storagepolicyname": "Gold & Fast"})).await),
        "shared"
    );
    let misfit = json!({"storagepolicyname": "Gold & Fast", "datastoreurl": "ds:///vmfs/volumes/ds-zone-a/"});
    refused(&world, "misfit", misfit, "fits no datastore in reach: ds-zone-a").await;
    assert_eq!(datastore(world.volume_on("preferred", &world.node("b", 1)).await), "shared");
}

#[tokio::test]
async fn high_density_raises_the_limit_of_a_vm() {
    let cloud = VCenter::simulator();
    let (server, vm) = (cloud.listen().await, MachineId::new(cloud.add_machine("zone-a")));
    let mut config = hawser_vsphere::Config::parse(section(&server.url()).as_bytes()).unwrap();
    config.high_density = true;
    let provider = Vsphere::new(move || Ok(config.clone()), Arc::<Records>::default()).unwrap();
    let account = provider.account(&Secrets::default()).unwrap();
    let machines = account.attacher().unwrap().machines(Call::UNPACED, &[vm]).await.unwrap();
    assert!(matches!(&machines[..], [Presence::Present(vm)] if vm.slots == Some(256)), "{machines:?}");
}

/// With one zone each.
async fn two_vcenters() -> ([VCenter; 2], [Server; 2], Site) {
    let with = |seed, zone: &str| vcenter(Config { seed, zones: vec![zone.into()], ..Config::default() });
    let clouds = [with(1, "zone-a"), with(2, "zone-c")];
    let servers = [clouds[0].listen().await, clouds[1].listen().await];
    let site = Site::new(section(&servers[0].url()) + &section(&servers[1].url()) + ZONED);
    (clouds, servers, site)
}

#[tokio::test]
async fn a_verify_round_is_one_query_for_each_vcenter_however_many_volumes_there_are() {
    let (clouds, _servers, site) = two_vcenters().await;
    let mut ids = Vec::new();
    for (cloud, zone) in clouds.iter().zip(["zone-a", "zone-c"]) {
        for _ in 0..120 {
            let vm = cloud.add_machine(zone);
            for id in ["a", "b", "c"].map(|name| cloud.add_volume(name, zone, 1024).unwrap()) {
                cloud.attach_disk(&id, &vm).unwrap();
                ids.push(DiskId::new(id));
            }
        }
    }
    let provider = site.provider();
    assert!(provider.policy().read_batch >= 1_000_000 && !provider.policy().details_on_machine);
    let account = provider.account(&Secrets::default()).unwrap();
    let disks = account.survey(Call::UNPACED, &ids).await.unwrap();
    assert!(disks.iter().all(|disk| matches!(disk, Presence::Present(disk) if disk.attachments.len() == 1)));
    for cloud in &clouds {
        let mut actions = Vec::from_iter(cloud.calls().into_iter().map(|call| call.action));
        let after_the_login = actions
            .split_off(actions.iter().rposition(|action| action == "CreateContainerView").unwrap() + 1);
        assert_eq!(after_the_login, [RETRIEVE, CONTINUE]);
    }

    clouds[1].add_fault(Fault::on_every_action(Effect::Throttle));
    let disks = account.survey(Call::UNPACED, &[ids[0].clone(), ids[719].clone()]).await.unwrap();
    assert!(matches!(disks[..], [Presence::Present(_), Presence::Unknown(_)]), "{disks:?}");
}

#[tokio::test]
async fn a_volume_lives_in_the_vcenter_of_its_zone_which_is_recorded_for_the_vendor() {
    let ([first, second], servers, site) = two_vcenters().await;
    let kept = site.clone();
    let world = World::around(second, setup(move || vec![kept.provider()]));
    world.start();
    let homes = || site.records.homes.lock().clone();
    let dwell =
        async |volume: &Volume| assert_eq!(homes(), [(volume.handle.clone(), servers[1].url())].into());
    live(&world, "data", &world.node("c", 2), dwell).await;
    assert_eq!((homes(), first.calls_to(CREATE), world.warnings()), ([].into(), vec![], vec![]));
}

#[tokio::test]
async fn what_a_snapshot_rules_out_is_named() {
    let limit = format!("{ZONED}[Snapshot]\nglobal-max-snapshots-per-block-volume = 1\n");
    let (world, _) = Site::world(VCenter::simulator(), &limit).await;
    let volume = world.volume_on("data", &world.node("a", 0)).await;
    let snapshot = world.snapshot("first", &volume);
    world.ready(&snapshot).await;

    world.snapshot("second", &volume);
    world.restore("larger", STANDARD, &snapshot, "20Gi");
    world.clone_of("clone", STANDARD, &volume, "10Gi");
    world.event("larger", ProvisioningFailed, &["only at its own size, which is 10Gi"]).await;
    world.event("clone", ProvisioningFailed, &["does not clone"]).await;
    world.until("the limit", || world.warnings().concat().contains("its limit of 1 snapshots")).await;
    world.request(&volume, "20Gi");
    world.event("data", VolumeResizeFailed, &["1 snapshot(s)"]).await;
    assert_eq!(
        Vec::from_iter(world.changes().into_iter().map(|call| call.action)),
        [CREATE, "CnsCreateSnapshots"]
    );
}
