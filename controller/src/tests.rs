//! The whole controller, on the parts of the provider contract that the made-up cloud exercises.

mod abilities;
mod detach;
mod failover;
mod gate;
mod leases;
mod leftovers;
mod limits;
mod tags;
mod trash;

use std::{sync::Arc, time::Duration};

use hawser_mock_apiserver::{ApiServer, Kind};
use hawser_provider::{AttachmentState, DiskId, Error, PUBLISHED_SIZE, Scope, Size};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    testing::{
        FakeCloud,
        objects::{With, attachment, claim, class, csi_node, node, volume},
    },
    *,
};

const READ_LAG: Duration = Duration::from_secs(20);

struct World {
    api: ApiServer,
    cloud: FakeCloud,
    _controller: AbortOnDropHandle<Result<(), StartError>>,
}

impl World {
    fn new(cloud: FakeCloud, class: Value) -> Self {
        let api = ApiServer::new(1);
        api.spawn_storage_controllers();
        for (kind, object) in
            [(Kind::Node, node("a")), (Kind::CsiNode, csi_node("a", "m")), (Kind::StorageClass, class)]
        {
            api.create(kind, object).unwrap();
        }
        Self { _controller: start(&api, &cloud, 1), api, cloud }
    }

    /// With a cloud whose reads may be stale.
    fn set(adjust: impl FnOnce(&mut Settings)) -> Self {
        let (mut cloud, mut settings) = (FakeCloud::new(), settings());
        cloud.policy.read_lag = READ_LAG;
        settings.lease_duration = Duration::from_secs(15);
        adjust(&mut settings);
        let mut world = Self::new(cloud, class());
        let run = controller(&world.api, &world.cloud, 1, settings).run(std::future::pending());
        world._controller = AbortOnDropHandle::new(tokio::spawn(run));
        world
    }

    fn crash_and_restart(&mut self) {
        self._controller = start(&self.api, &self.cloud, 2);
    }

    async fn until<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        self.api.wait_for(what, Duration::from_secs(600), |_| probe()).await
    }

    fn claim(&self, name: &str) {
        self.api.create(Kind::Claim, claim(name).with(json!({"metadata": {"uid": null}}))).unwrap();
    }

    async fn volume_of(&self, claim: &str) -> String {
        let volume = || {
            Some(
                self.api.get(Kind::Claim, &format!("default/{claim}"))?["spec"]["volumeName"]
                    .as_str()?
                    .to_owned(),
            )
        };
        self.until("the claim to bind", volume).await
    }

    async fn attached(&self) -> Value {
        self.until("the attach", || {
            self.api.get(Kind::Attachment, "va").filter(|va| va["status"]["attached"] == true)
        })
        .await
    }

    async fn event(&self, text: &str) {
        let says = |event: &Value| event["message"].as_str().unwrap().contains(text);
        self.until(text, || self.api.list(Kind::Event).iter().any(says).then_some(())).await;
    }
}

fn start(api: &ApiServer, cloud: &FakeCloud, seed: u64) -> AbortOnDropHandle<Result<(), StartError>> {
    AbortOnDropHandle::new(tokio::spawn(controller(api, cloud, seed, settings()).run(std::future::pending())))
}

fn settings() -> Settings {
    Settings {
        lease_duration: Duration::from_secs(3),
        sidecar_namespaces: vec!["vendor".into()],
        ..Settings::default()
    }
}

fn controller(api: &ApiServer, cloud: &FakeCloud, seed: u64, settings: Settings) -> Controller {
    let env = Environment {
        client: api.client("hawser"),
        clock: Clock::starting_at(api.now()),
        random: Random::from_seed(seed),
    };
    Controller::new(env, settings, vec![Arc::new(cloud.clone())])
}

fn has_operation(object: Option<Value>, annotation: &str) -> Option<()> {
    object?["metadata"]["annotations"][annotation].as_str()?.contains("operation").then_some(())
}

#[tokio::test(start_paused = true)]
async fn a_restart_resumes_a_recorded_operation_instead_of_repeating_it() {
    let mut world = World::new(FakeCloud::new(), class());
    world.claim("data");
    world
        .until("the create", || has_operation(world.api.get(Kind::Claim, "default/data"), records::INTENT))
        .await;
    world.crash_and_restart();
    world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
    world.until("the update", || has_operation(world.api.get(Kind::Attachment, "va"), records::TARGET)).await;
    world.crash_and_restart();

    assert_eq!(
        world.attached().await["status"]["attachmentMetadata"],
        json!({"lun": "0", PUBLISHED_SIZE: "1073741824"})
    );
    assert_eq!(world.cloud.calls_to("create").len(), 1);
    assert_eq!(world.cloud.calls_to("update").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_volumes_own_secret_selects_the_account_even_after_the_class_is_gone() {
    let parameters = json!({"csi.storage.k8s.io/secret-name": "${pvc.name}", "csi.storage.k8s.io/secret-namespace": "${pvc.namespace}"});
    let world = World::new(FakeCloud::new(), class().with(json!({"parameters": parameters})));
    let secret =
        json!({"metadata": {"namespace": "default", "name": "data"}, "data": {"account": "Ymx1ZQ=="}});
    world.api.create(Kind::Secret, secret.clone()).unwrap();
    world.claim("data");
    let volume = world.volume_of("data").await;

    world.api.delete(Kind::StorageClass, "fast").unwrap();
    world.api.delete(Kind::Secret, "default/data").unwrap();
    world.api.delete(Kind::Claim, "default/data").unwrap();
    world.event("Secret default/data cannot be read").await;
    assert_eq!(world.cloud.state().disks.len(), 1);

    world.api.create(Kind::Secret, secret).unwrap();
    world.until("the volume to go", || world.api.get(Kind::Volume, &volume).is_none().then_some(())).await;
    assert_eq!(
        [world.cloud.calls_to("create"), world.cloud.calls_to("delete")],
        [["blue create 1"], ["blue delete 1"]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stranger_that_reuses_the_recorded_address_is_sent_no_detach() {
    let mut cloud = FakeCloud::new();
    cloud.policy.read_lag = Duration::from_secs(20);
    let world = World::new(cloud, class());
    world.claim("data");
    world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
    world.attached().await;

    world.api.delete(Kind::CsiNode, "a").unwrap();
    world.api.create(Kind::CsiNode, csi_node("a", "elsewhere")).unwrap();
    world.cloud.state().generation += 1;
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.event("reads must catch up").await;
    world.event("whose machine has been replaced").await;
    assert_eq!(world.cloud.calls_to("update").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_reached_the_nodes_next_machine_is_detached_from_it() {
    let world = World::new(FakeCloud::new(), class());
    world.claim("data");
    world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
    world.until("the update", || has_operation(world.api.get(Kind::Attachment, "va"), records::TARGET)).await;
    world.cloud.state().generation += 1;
    world.attached().await;

    world.api.delete(Kind::Attachment, "va").unwrap();
    world
        .until("the attachment to go", || world.api.get(Kind::Attachment, "va").is_none().then_some(()))
        .await;
    assert!(world.cloud.state().disks.values().all(|disk| disk.attachments.is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_only_seemed_to_be_attaching_is_not_said_to_have_been_away() {
    let world = World::new(FakeCloud::new(), class());
    world.claim("data");
    world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
    world.attached().await;

    let show =
        |state| world.cloud.state().disks.values_mut().for_each(|disk| disk.attachments[0].state = state);
    show(AttachmentState::Attaching);
    let reads = world.cloud.calls_to("disks").len();
    world.until("a second look", || (world.cloud.calls_to("disks").len() > reads + 3).then_some(())).await;
    show(AttachmentState::Attached);
    world.event("The cloud confirms").await;
    assert!(world.api.list(Kind::Event).iter().all(|event| event["type"] == "Normal"));
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_operation_left_on_the_machine_is_withdrawn_however_healthy_it_looks() {
    let others = Error::invalid("bad disk").only(Scope::Disk(DiskId::new("another")));
    for (error, said) in [
        (Error::unavailable("the host failed"), "the host failed"),
        (others, "another disk in the same update"),
    ] {
        let mut world = World::new(FakeCloud::new(), class());
        world.claim("data");
        world.cloud.state().failures.insert(1, error);
        world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
        world
            .until("the update", || has_operation(world.api.get(Kind::Attachment, "va"), records::TARGET))
            .await;
        world.crash_and_restart();

        world.event(said).await;
        world.attached().await;
        assert_eq!(world.cloud.calls_to("update").len(), 3, "attach, withdraw, attach");
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_that_ends_in_doubt_and_leaves_nothing_is_tried_again() {
    let world = World::new(FakeCloud::new(), class());
    world.cloud.state().failures.insert(0, Error::unavailable("canceled").uncertain());
    world.claim("data");
    world
        .until("the create", || has_operation(world.api.get(Kind::Claim, "default/data"), records::INTENT))
        .await;
    world.cloud.state().drop_work_in_progress();
    world.volume_of("data").await;
    assert_eq!(world.cloud.calls_to("create").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_attachment_is_not_verified_while_its_machine_cannot_be_read() {
    let mut cloud = FakeCloud::new();
    cloud.policy.details_on_machine = true;
    let world = World::new(cloud, class());
    world.claim("data");
    world.api.create(Kind::Attachment, attachment("va", &world.volume_of("data").await, "a")).unwrap();
    world.attached().await;
    world.cloud.state().hides_machines = true;
    world.event("Cannot verify the attachment: denied").await;
    assert!(world.api.list(Kind::Event).iter().all(|event| event["reason"] != "VolumeVerified"));
}

#[tokio::test(start_paused = true)]
async fn a_placement_edited_to_point_elsewhere_hides_no_disk() {
    let mut world = World::new(FakeCloud::new(), class());
    world.claim("data");
    let stored = || world.api.get(Kind::Claim, "default/data");
    world.until("the create", || has_operation(stored(), records::INTENT)).await;
    let edited = stored().unwrap()["metadata"]["annotations"][records::INTENT]
        .as_str()
        .unwrap()
        .replace(r#""a""#, r#""z""#);
    world
        .api
        .patch(Kind::Claim, "default/data", json!({"metadata": {"annotations": {records::INTENT: edited}}}))
        .unwrap();
    world.api.delete(Kind::Claim, "default/data").unwrap();
    world.crash_and_restart();
    world.event("was deleted").await;
    assert!(world.cloud.state().disks.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_volume_held_back_by_another_of_the_same_disk_goes_on_without_its_backoff() {
    let world = World::new(FakeCloud::new(), class());
    world.claim("data");
    let name = world.volume_of("data").await;
    let spec = json!({"claimRef": null, "persistentVolumeReclaimPolicy": "Retain"});
    world.api.create(Kind::Volume, volume("twin", &name).with(json!({"spec": spec}))).unwrap();
    world.api.delete(Kind::Claim, "default/data").unwrap();
    let long_backoff = || world.api.list(Kind::Event).iter().any(|event| event["count"] == 8).then_some(());
    world.until("a long backoff", long_backoff).await;

    world.api.delete(Kind::Volume, "twin").unwrap();
    // Virtual time.
    tokio::time::sleep(Duration::from_secs(20)).await;
    assert!(world.cloud.state().disks.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_attaches_nothing_marks_attachments_at_once() {
    let mut cloud = FakeCloud::new();
    cloud.attaches = false;
    let world = World::new(cloud, class());
    world.api.create(Kind::Attachment, attachment("va", "any", "a")).unwrap();
    assert_eq!(world.attached().await["metadata"].get("finalizers"), None);
    assert_eq!(world.cloud.state().calls, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_outside_the_sidecar_namespaces_stops_nothing() {
    let world = World::new(FakeCloud::new(), class());
    let spec = json!({"holderIdentity": "tenant", "leaseDurationSeconds": 1_000_000});
    world
        .api
        .create(Kind::Lease, json!({"metadata": {"namespace": "default", "name": "fake-csi"}, "spec": spec}))
        .unwrap();
    world.claim("data");
    world.volume_of("data").await;
    assert_eq!(world.api.get(Kind::Lease, "default/fake-csi").unwrap()["spec"], spec);
}

#[tokio::test(start_paused = true)]
async fn a_panic_costs_one_claim_one_error() {
    let world = World::new(FakeCloud::new(), class());
    world.claim("panics");
    world.event("the provider has a bug").await;
    world.claim("data");
    world.volume_of("data").await;
    assert_eq!(world.api.list(Kind::Volume).len(), 1);
}

#[test]
fn every_reason_and_metric_is_in_the_manual() {
    for reason in Reason::ALL {
        assert!(include_str!("../../docs/events.md").contains(&format!("| `{reason}` |")), "{reason}");
    }
    let source = include_str!("report/metrics.rs");
    for name in
        source.split("register!(").filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
    {
        assert!(include_str!("../../docs/metrics.md").contains(&format!("`hawser_{name}")), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_size_that_reads_show_early_is_published_only_once_the_disk_has_it() {
    let world = World::new(FakeCloud::new(), class());
    world.claim("data");
    let volume = world.volume_of("data").await;
    world.api.create(Kind::Attachment, attachment("va", &volume, "a")).unwrap();
    let before = world.attached().await["status"].take();

    let (size, takes) = (Size::from_gib(50), Duration::from_secs(300));
    world.cloud.state().grow_from_outside(&DiskId::new(volume), size, takes);
    tokio::time::sleep(takes - Duration::from_secs(1)).await;
    let status = || world.api.get(Kind::Attachment, "va").unwrap()["status"].take();
    assert_eq!(status(), before);
    let is_published = || status()["attachmentMetadata"][PUBLISHED_SIZE] == "53687091200";
    world.until("the new size", || is_published().then_some(())).await;
}
