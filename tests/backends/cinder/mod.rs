//! The controller against real Cinder, which checks its tokens with our Keystone and knows Hawser as a plain member
//! of the project. And OpenStack's own clients against our simulator.

mod gateway;
mod real;

use std::{rc::Rc, slice, sync::Arc, time::Duration};

use futures::future::join_all;
use hawser_cinder::{Cinder, Options};
use hawser_controller::{
    Reason::{ProvisioningFailed, VolumeDetachFailed, VolumeFailedDelete},
    Settings,
};
use hawser_local_cluster::{PATIENCE, Process};
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::openstack::{Config, OpenStack, PASSWORD, cloud_conf};
use hawser_provider::{Call, DiskId, Owner, Premises, Presence, Provider, Reply};
use http::Method;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use self::real::{Real, script};
use crate::world::{Node, Pace, STANDARD, Setup, Volume, life_cycle::live, text};

type World = crate::world::World<Real>;

#[tokio::test]
async fn openstacks_own_clients_drive_the_simulator() {
    let cloud = OpenStack::new(Config { delay: Duration::from_millis(50), max_page: 2, ..Config::default() });
    cloud.add_server("az1").unwrap();
    let (server, dir) = (cloud.serve().await.unwrap(), tempfile::tempdir().unwrap());
    let mut command = script("drive_simulator.py");
    command.args([&format!("{}/identity/v3", server.url()), PASSWORD]);
    let mut clients = Process::spawn(command, dir.path().join("log")).unwrap();
    assert!(clients.wait(PATIENCE).await.unwrap().success(), "{}", clients.log());
    assert_eq!(cloud.volumes().len(), 4);
}

/// One test, since Cinder is slow to start.
#[test]
fn the_controller_serves_volumes_of_real_cinder() {
    let for_servers = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (cloud, servers) = for_servers.block_on(Real::start());
    let conf = format!("[Global]\n{}", cloud_conf(&servers.keystone.url()));
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let world = World::around(cloud, setup(conf));
        let [a, b] = ["a", "b"].map(|name| world.node(name, 0));
        world.start();
        tokio::join!(a_life(&world, &a), a_shared_volume(&world, &a, &b));
        assert_eq!(world.warnings(), [""; 0]);
        tokio::join!(
            copies_after_lost_replies(&world, &a),
            refusals(&world),
            c29_a_leftover_attachment(&world, &b)
        );
        world.delete_everything().await;
        world.rest().await;
    });
}

fn setup(conf: String) -> Setup {
    let mut settings = Settings::default();
    (settings.read_lag, settings.retry_max) = (Some(Duration::from_secs(2)), Duration::from_secs(2));
    let (poll_least, poll_most) = (Duration::from_millis(100), Duration::from_millis(300));
    let providers = move || {
        let conf = conf.clone();
        let cinder = Cinder::new(move || hawser_cinder::Config::parse(conf.as_bytes()), Options::default());
        vec![Arc::new(cinder.unwrap()) as Arc<dyn Provider>]
    };
    Setup {
        seed: 1,
        pace: Pace { poll_least, poll_most, deadline: PATIENCE },
        settings,
        providers: Rc::new(providers),
    }
}

/// A volume type, and a class of the same name.
fn add_type(world: &World, name: &str, extra_specs: Value) {
    world.cloud.ask(
        Method::POST,
        "types",
        json!({"volume_type": {"name": name, "extra_specs": extra_specs}}),
    );
    world.class(name, json!({"parameters": {"type": name}}));
}

/// It grows while it is attached, which Cinder has to tell Nova.
async fn a_life(world: &World, node: &Node) {
    let mut handle = String::new();
    live(world, "data", node, async |volume| handle.clone_from(&volume.handle)).await;
    let event = json!({"name": "volume-extended", "server_uuid": node.machine, "tag": handle});
    assert_eq!(*world.cloud.gateway.events.lock(), [event]);
}

async fn a_shared_volume(world: &World, a: &Node, b: &Node) {
    add_type(world, "shared", json!({"multiattach": "<is> True"}));
    let fields = json!({"spec": {"accessModes": ["ReadWriteMany"], "volumeMode": "Block"}});
    let volume = world.bound(&world.claim_with("shared", "shared", fields)).await;
    let (first, second) = tokio::join!(world.attach(&volume, a), world.attach(&volume, b));
    world.detach(&first).await;
    assert_eq!(world.disk(&volume).machines(), [&b.machine]);
    world.detach(&second).await;
}

async fn copies_after_lost_replies(world: &World, node: &Node) {
    let (cloud, doomed) = (&world.cloud, &world.cloud.gateway.doomed);
    let (volume, attachment) = world.mounted("source", node).await;
    doomed.lock().push("/snapshots");
    let snapshot = world.snapshot("moment", &volume);
    let handle = world.ready(&snapshot).await;
    assert_eq!(
        Vec::from_iter(cloud.all("snapshots").iter().map(|snapshot| text(&snapshot["id"]))),
        [&handle]
    );

    doomed.lock().push("/volumes");
    let copies = [
        world.restore("restored", STANDARD, &snapshot, "20Gi"),
        world.clone_of("clone", STANDARD, &volume, "20Gi"),
    ];
    let copies = join_all(copies.iter().map(|claim| world.bound(claim))).await;
    assert_eq!(*doomed.lock(), [""; 0]);
    let all = cloud.all("volumes");
    for (copy, (field, source)) in
        copies.iter().zip([("snapshot_id", &handle), ("source_volid", &volume.handle)])
    {
        let named = Vec::from_iter(all.iter().filter(|found| found["name"] == copy.name));
        assert!(matches!(named[..], [found] if found[field] == *source && found["size"] == 20), "{named:?}");
    }
    a_read_of_many_pages(world, &[&volume, &copies[0], &copies[1]]).await;
    a_stocktaking(world, &volume, &handle).await;
    tags_come_and_go(world, &volume).await;

    world.detach(&attachment).await;
    world.delete_claim(&volume.claim);
    world.event(&volume.name, VolumeFailedDelete, &["Invalid volume", "as long as it has snapshots"]).await;
    world.delete_snapshot(&snapshot);
    world.snapshot_gone(&snapshot).await;
    world.gone(Kind::Volume, &volume.name).await;
}

/// Cinder's pages hold two.
async fn a_read_of_many_pages(world: &World, volumes: &[&Volume]) {
    let absent = DiskId::new("0f4c7a52-91be-4d36-8a0e-5b7c2d19e6f3");
    let ids = Vec::from_iter(volumes.iter().map(|volume| DiskId::new(&*volume.handle)));
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    let read = account.disks(Call::UNPACED, &[slice::from_ref(&absent), &ids].concat()).await.unwrap();
    assert!(
        matches!(
            read[..],
            [Presence::Absent, Presence::Present(_), Presence::Present(_), Presence::Present(_)]
        ),
        "{read:?}"
    );
}

async fn a_stocktaking(world: &World, volume: &Volume, snapshot: &str) {
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    let all = world.cloud.all("snapshots");
    let premises =
        Premises { cluster_id: text(&all[0]["metadata"]["hawser.dev/cluster-id"]), ..Premises::default() };
    let stock = account.inventory().unwrap().stock(Call::UNPACED, premises).await;
    assert_eq!(stock.failures, []);
    let disk = stock.disks.iter().find(|disk| disk.item.id.as_str() == volume.handle).unwrap();
    assert!(matches!(disk.owner, Owner::ThisCluster(_)) && disk.created.is_some(), "{disk:?}");
    assert_eq!((disk.made_for.as_deref(), disk.item.attachments.len()), (Some("default/source"), 1));
    let [copy] = &stock.snapshots[..] else { panic!("{stock:?}") };
    assert_eq!((copy.item.id.as_str(), &copy.owner, copy.created.is_some()), (snapshot, &disk.owner, true));
}

async fn tags_come_and_go(world: &World, volume: &Volume) {
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    let (tagger, disk) = (account.tagger().unwrap(), DiskId::new(&*volume.handle));
    let mut expected = world.cloud.volume(&volume.handle)["metadata"].take();
    for changes in [
        json!({"team": "blue", "example.com/cost-centre": "42", "empty": ""}),
        json!({"team": "green", "example.com/cost-centre": null}),
        json!({"team": null, "empty": null}),
    ] {
        let asked = serde_json::from_value(changes.clone()).unwrap();
        for reply in [Reply::Accepted, Reply::AlreadySo] {
            assert_eq!(tagger.retag(Call::UNPACED, &disk, &asked).await, Ok(reply), "{changes}");
        }
        let metadata = expected.as_object_mut().unwrap();
        metadata.extend(changes.as_object().unwrap().clone());
        metadata.retain(|_, value| !value.is_null());
        assert_eq!(world.cloud.volume(&volume.handle)["metadata"], expected);
    }
    a_stale_removal_is_refused(world, volume).await;
}

async fn a_stale_removal_is_refused(world: &World, volume: &Volume) {
    let account = (world.setup.providers)()[0].account(&world.secrets()).unwrap();
    let (tagger, disk) = (account.tagger().unwrap(), DiskId::new(&*volume.handle));
    let team = |value: Option<&str>| [("team".into(), value.map(Into::into))].into();
    tagger.retag(Call::UNPACED, &disk, &team(Some("blue"))).await.unwrap();
    *world.cloud.gateway.rival_metadata.lock() = Some(json!({"backup": "daily"}));
    let error = tagger.retag(Call::UNPACED, &disk, &team(None)).await.unwrap_err();
    assert!(error.cause.contains("412"), "{error}");
    assert_eq!(world.cloud.volume(&volume.handle)["metadata"]["backup"], "daily");
}

/// The last is C08: Cinder accepts the volume, and its scheduler then finds no place for it.
async fn refusals(world: &World) {
    world.class("untyped", json!({"parameters": {"type": "missing"}}));
    add_type(world, "nowhere", json!({"volume_backend_name": "missing"}));
    for (class, size, words) in [
        (STANDARD, "2000Gi", ["413 overLimit", "Raise the quota"]),
        ("untyped", "1Gi", ["404 itemNotFound", "type with name missing"]),
        ("nowhere", "1Gi", ["status error", "available weighted backend"]),
    ] {
        let claim =
            world.claim_with(class, class, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
        world.event(class, ProvisioningFailed, &words).await;
        world.delete_claim(&claim);
    }
}

async fn c29_a_leftover_attachment(world: &World, node: &Node) {
    let (volume, attachment) = world.mounted("stuck", node).await;
    let record =
        world.cloud.gateway.servers.lock().get_mut(&node.machine).unwrap().remove(&volume.handle).unwrap();
    world.ask_detach(&attachment);
    world.event("stuck", VolumeDetachFailed, &[&format!("volume attachment delete {record}")]).await;
    world.cloud.ask(Method::DELETE, &format!("attachments/{record}"), Value::Null);
    world.gone(Kind::Attachment, &attachment.name).await;
}
