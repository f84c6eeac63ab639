//! Ceph RBD.

mod bench;
mod copies;
mod failover;
mod failures;
mod gate;
mod input;
mod inventory;
mod journal;
mod mapper;
mod tags;
mod upgrade;

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use hawser_local_cluster::rig::rbd;
use hawser_mock_cloud::{
    ceph::{Ceph, Config, Image},
    faults::{Fault, FaultHandle},
    server::Server,
};
use hawser_provider::Provider;
use hawser_rbd::{Invocation, Output, Rbd, Runner};
use serde_json::json;

use self::bench::Files;
use crate::{
    adapter::{Adapter, Copies, DELAY, Step},
    cases::Cases,
};

type World = crate::world::World<Ceph>;

#[test]
fn conforms() {
    let cases = Cases::<Ceph>::basic().snapshots().restores_anywhere().clones().tags();
    cases
        .and("C11 trash", failures::c11_a_delete_resumes_from_the_trash)
        .and("C12 hang", failures::c12_a_hung_create_names_its_cause_and_holds_up_nothing)
        .and("C14 secret", failures::c14_a_volume_outlasts_its_class_and_waits_for_its_secret)
        .and("C33 fence", failures::c33_the_recorded_client_is_fenced_before_another_node_is_let_in)
        .and("C33 no record", failures::c33_a_node_that_recorded_nothing_waits_for_an_operator)
        .and(
            "failover: C33 fence",
            failover::the_recorded_client_is_fenced_before_the_taint_and_the_volume_moves,
        )
        .and(
            "failover: C33 other volumes",
            failover::a_node_with_any_other_volume_is_neither_fenced_nor_tainted,
        )
        .and(
            "failover: C33 no record",
            failover::one_client_that_cannot_be_fenced_spares_the_others_and_the_node,
        )
        .and("failover: C33 back in time", failover::a_node_that_comes_back_in_time_is_left_alone)
        .and("failover: most nodes down", failover::nobody_is_fenced_while_most_nodes_are_down)
        .and("failover: C33 no period", failover::failover_alone_fences_nobody)
        .and("failover: C33 own taint", failover::the_taint_after_a_fence_is_no_word_that_the_machine_is_off)
        .and(
            "failover: C33 machine off",
            failover::another_drivers_taint_for_a_machine_that_is_off_counts_until_the_node_is_back,
        )
        .and("tags: empty value", tags::an_empty_value_is_left_off)
        .and("in-tree", failures::an_in_tree_volume_is_refused_by_name)
        .and("audit: static", inventory::an_image_that_a_static_volume_names_is_no_orphan)
        .and("audit: removed snapshot", inventory::a_snapshot_whose_image_was_removed_is_missing)
        .and("upgrade: C51 plan", upgrade::c51_the_plan_names_what_blocks_and_whom_to_drain)
        .and("upgrade: way back", upgrade::the_attachers_finalizer_stays_only_where_an_image_may_be_mapped)
        .finish();
}

/// Posts each command to a simulator.
struct Remote {
    http: reqwest::Client,
    endpoint: String,
    _files: Files,
}

#[async_trait]
impl Runner for Remote {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        let request = self.http.post(&self.endpoint).body(bench::encode(invocation));
        let reply = async { request.send().await?.bytes().await };
        bench::decode(&reply.await.map_err(io::Error::other)?)
    }
}

fn provider_within(deadline: Duration, endpoint: &str) -> Arc<dyn Provider> {
    let files = Files::new(json!([bench::cluster(rbd::CLUSTER_ID)]));
    let options = hawser_rbd::Options { deadline, ..files.options() };
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let runner = Arc::new(Remote { http, endpoint: endpoint.into(), _files: files });
    Arc::new(Rbd::new(hawser_rbd::Options { runner, ..options }).unwrap())
}

impl Adapter for Ceph {
    const READS: &[&str] =
        &["rados getomapval", "rados listomapvals", "rbd info", "rbd status", "rbd trash ls"];
    const STEPS: &[Step] = &[Step::Create, Step::Resize, Step::Delete];
    const THROTTLES: bool = false;
    const FAIL_LATE: &[Step] = &[];

    fn simulator() -> Self {
        Self::new(Config { task_delay: DELAY, ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        provider_within(hawser_rbd::Options::default().deadline, endpoint)
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => "rbd create",
            Step::Attach | Step::Detach => "rbd status",
            Step::Resize => "rbd resize",
            Step::Delete => "rbd trash mv",
        }
    }

    fn changes_in_a_life() -> Vec<&'static str> {
        let create = [
            &["rados setomapval"; 4][..],
            &["rbd create"],
            &["rbd image-meta set"; 4],
            &["rados setomapval"],
        ];
        let delete = ["rbd trash mv", "ceph rbd task add trash remove", "rados rmomapkey", "rados rm"];
        [&create.concat()[..], &["rbd resize"], &delete].concat()
    }

    fn add_fault(&self, mut fault: Fault) -> FaultHandle {
        if let Some(action) =
            fault.action.as_ref().and_then(|action| action.strip_suffix(" csi.snaps.default"))
        {
            fault =
                Fault { action: Some(action.into()), ..fault.clone() }.when("object", "csi.snaps.default");
        }
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, step: Step, _disk: &str, _words: &str) {
        unreachable!("{step:?} is over when its command ends");
    }

    /// A step takes up to fifteen commands.
    fn delay_replies(&self, latency: Duration) {
        self.set_latency(latency / 4);
    }

    fn add_disk(&self) -> String {
        let name = format!("old-{}", self.images().len());
        self.administer(&format!("rbd create --size=10240M rbd/{name}")).unwrap();
        name
    }

    fn outline() -> hawser_provider::Outline {
        hawser_rbd::Rbd::outline(&Default::default()).unwrap()
    }

    fn add_vendors_disk(&self, volume: &str, _zone: usize) -> String {
        let uuid = format!("0b1c2d3e-0000-4000-8000-{:012x}", self.images().len());
        let image = format!("csi-vol-{uuid}");
        let run = |line: String| _ = self.administer(&line).unwrap();
        run(format!("rados setomapval --pool=rbd csi.volumes.default csi.volume.{volume} {uuid}"));
        run(format!("rbd create --size=10240M rbd/{image}"));
        let (handle, made) = rbd::volumes(self).into_iter().find(|(_, it)| it.name == image).unwrap();
        for (key, value) in [("volname", volume), ("imagename", &image), ("imageid", &made.id)] {
            run(format!("rados setomapval --pool=rbd csi.volume.{uuid} csi.{key} {value}"));
        }
        run(format!("rbd image-meta set rbd/{image} csi.storage.k8s.io/pv/name {volume}"));
        handle
    }

    fn remove_disk(&self, handle: &str) {
        self.administer(&format!("rbd rm {}", spec_of(self, handle))).unwrap();
    }
}

impl Copies for Ceph {
    const TAKE_SNAPSHOT: &str = "rados setomapval csi.snaps.default";
    const DELETE_SNAPSHOT: &str = "rados rmomapkey csi.snaps.default";

    fn snapshot_handles(&self) -> Vec<String> {
        rbd::snapshots(self).into_iter().map(|snapshot| snapshot.id).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        rbd::origin(self, &image_of(self, handle))
    }
}

fn image_of(ceph: &Ceph, handle: &str) -> Image {
    rbd::volumes(ceph).into_iter().find(|(own, _)| own == handle).expect("an image").1
}

/// As `rbd` takes it.
fn spec_of(ceph: &Ceph, handle: &str) -> String {
    let Image { place, name, .. } = image_of(ceph, handle);
    [place.pool, place.namespace, name].join("/").replace("//", "/")
}

fn is_empty(ceph: &Ceph) -> bool {
    ceph.images().is_empty() && ceph.omaps().is_empty()
}
