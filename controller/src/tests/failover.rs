//! Failover and held detaches, where a watch or a read is behind.

use std::collections::BTreeSet;

use hawser_mock_apiserver::{Fault, Requests, Verb};
use hawser_provider::{MachineId, Power};
use tokio::time::sleep;

use super::*;

const LONG: Duration = Duration::from_secs(60);

impl World {
    /// Attaches a new volume, under the claim's name, and returns its disk.
    async fn mount(&self, claim: &str, node: &str) -> String {
        self.claim(claim);
        let volume = self.volume_of(claim).await;
        self.api.create(Kind::Attachment, attachment(claim, &volume, node)).unwrap();
        let attached = || self.api.get(Kind::Attachment, claim).filter(|va| va["status"]["attached"] == true);
        self.until("the attach", attached).await;
        let in_use = [format!("kubernetes.io/csi/{}^{volume}", testing::DRIVER)];
        self.api.patch_status(Kind::Node, node, json!({"status": {"volumesInUse": in_use}})).unwrap();
        sleep(READ_LAG).await;
        volume
    }

    fn report(&self, node: &str, ready: &str) {
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": self.api.now()});
        self.api.patch_status(Kind::Node, node, json!({"status": {"conditions": [condition]}})).unwrap();
    }

    fn reads_show(&self, machine: &str, power: Option<Power>) {
        self.cloud.state().power.insert(MachineId::new(machine), power);
    }

    fn is_tainted(&self, node: &str) -> bool {
        self.api.get(Kind::Node, node).unwrap()["spec"]["taints"][0].is_object()
    }

    async fn until_tainted(&self, node: &str, is_tainted: bool) {
        self.until("the taint to change", || (self.is_tainted(node) == is_tainted).then_some(())).await;
    }
}

async fn lost_node(failover: bool) -> World {
    let world =
        World::set(|it| (it.failover, it.failover_max_nodes, it.hold_forced_detach) = (failover, 1, true));
    world.mount("va", "a").await;
    world.report("a", "Unknown");
    world
}

async fn two_lost_nodes() -> World {
    let world = lost_node(true).await;
    world.api.create(Kind::Node, node("b")).unwrap();
    world.api.create(Kind::CsiNode, csi_node("b", "n")).unwrap();
    world.mount("vb", "b").await;
    world.report("b", "Unknown");
    world.event("machine n is running").await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_back_for_a_moment_is_not_tainted_on_a_stale_read() {
    for is_missed_by_the_watch in [false, true] {
        let world = lost_node(true).await;
        world.event("machine m is running").await;
        if is_missed_by_the_watch {
            world.api.drop_watches();
        }
        world.report("a", "True");
        world.report("a", "Unknown");
        world.api.compact();
        world.reads_show("m", Some(Power::Off));
        sleep(READ_LAG * 9 / 10).await;
        assert!(!world.is_tainted("a"));
        world.until_tainted("a", true).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_is_not_tainted_for_its_last_machine() {
    let world = lost_node(true).await;
    world.api.set_watch_lag_of(Kind::CsiNode, LONG * 60);
    world.api.delete(Kind::CsiNode, "a").unwrap();
    world.api.create(Kind::CsiNode, csi_node("a", "next")).unwrap();
    world.reads_show("m", None);
    world.event("machine next is running").await;
    assert!(!world.is_tainted("a"));
}

#[tokio::test(start_paused = true)]
async fn any_one_disk_shows_that_a_machine_is_gone() {
    let world = lost_node(true).await;
    let deleted_with_it = world.mount("vb", "a").await;
    world.cloud.state().disks.remove(&DiskId::new(deleted_with_it));
    world.reads_show("m", None);
    world.until_tainted("a", true).await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_gone_proves_nothing_while_an_unknown_one_has_its_disk() {
    let world = lost_node(true).await;
    for disk in world.cloud.state().disks.values_mut() {
        disk.attachments.iter_mut().for_each(|held| held.machine = MachineId::new("the-true-one"));
    }
    world.reads_show("m", None);
    world.event("Cannot fail over: disk").await;
    assert!(!world.is_tainted("a"));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_detaches_names_its_cause_and_becomes_a_warning() {
    let world = two_lost_nodes().await;
    world.reads_show("m", Some(Power::Off));
    world.event("Waiting to fail over: attachment va has yet to leave").await;
    world.event("still losing their volumes: a").await;
    sleep(LONG * 6).await;
    world.event("Cannot fail over: attachment va has yet to leave").await;
    world.event("their volumes: a, and that has lasted minutes").await;
}

#[tokio::test(start_paused = true)]
async fn the_cap_counts_a_taint_that_the_watch_has_yet_to_show() {
    let world = two_lost_nodes().await;
    world.api.set_watch_lag_of(Kind::Node, LONG * 2);
    ["m", "n"].into_iter().for_each(|machine| world.reads_show(machine, Some(Power::Off)));
    sleep(LONG).await;
    assert_ne!(world.is_tainted("a"), world.is_tainted("b"));
}

#[tokio::test(start_paused = true)]
async fn the_cap_counts_a_taint_that_may_yet_land() {
    let world = two_lost_nodes().await;
    world.api.inject(Requests::to(Verb::Patch, Kind::Node), Fault::Fail(504));
    ["m", "n"].into_iter().for_each(|machine| world.reads_show(machine, Some(Power::Off)));
    sleep(READ_LAG).await;
    let journal = world.api.journal();
    let taints = journal.iter().filter(|entry| entry.request.body["spec"]["taints"].is_array());
    assert_eq!(BTreeSet::from_iter(taints.map(|entry| &entry.request.name)).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_taint_outlasts_a_detach_that_the_watch_has_yet_to_show() {
    let world = lost_node(true).await;
    world.reads_show("m", Some(Power::Off));
    world.until_tainted("a", true).await;
    world.api.set_watch_lag_of(Kind::Attachment, LONG);
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.report("a", "True");
    sleep(LONG / 2).await;
    assert!(world.is_tainted("a"));
    world.api.set_watch_lag(Duration::ZERO);
    world.api.patch_status(Kind::Node, "a", json!({"status": {"volumesInUse": null}})).unwrap();
    world.until_tainted("a", false).await;
    assert_eq!(world.api.get(Kind::Attachment, "va"), None);
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_is_held_though_its_node_was_back_before_anyone_looked() {
    let world = lost_node(false).await;
    world.api.delete(Kind::Attachment, "va").unwrap();
    world.report("a", "True");
    world.event("held").await;
    assert_eq!(world.cloud.calls_to("update").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_is_not_let_through_on_a_stale_read() {
    let world = lost_node(false).await;
    world.reads_show("m", Some(Power::Off));
    world.api.delete(Kind::Attachment, "va").unwrap();
    sleep(READ_LAG * 9 / 10).await;
    world.reads_show("m", Some(Power::Running));
    world.event("held").await;
    assert_eq!(world.cloud.calls_to("update").len(), 1);
}
