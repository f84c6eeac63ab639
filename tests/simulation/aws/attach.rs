//! Attaches that meet another holder, stale reads, a stuck device or a new machine.

use hawser_controller::Reason::{AttachesStuck, StrayAttachmentRemoved, VolumeAttachFailed, Waiting};
use hawser_mock_cloud::ec2::{Delays, Effect, StaleMode};

use super::{World, ZONES, seconds};
use crate::world::{Cloud, simulate, text};

#[tokio::test(start_paused = true)]
async fn c19_an_idle_node_of_the_cluster_is_made_to_let_go() {
    let (world, a) = World::running();
    let b = world.node("b", 0);
    let volume = world.old_volume("data");
    world.cloud.attach_volume(&volume.handle, &a.machine, "/dev/sdf").unwrap();
    world.attach(&volume, &b).await;
    assert_eq!(world.disk(&volume).machines(), [&b.machine]);
    world.event("data", StrayAttachmentRemoved, &["node a", &a.machine]).await;
    world.finish().await;
}

#[test]
fn c19_any_other_holder_is_named_and_left_alone() {
    for (case, words) in [("outsider", "outside this cluster"), ("in use", "node a"), ("not ready", "node a")]
    {
        simulate(async {
            let (world, a) = World::running();
            let b = world.node("b", 0);
            let volume = world.old_volume("data");
            world.cloud.attach_volume(&volume.handle, &a.machine, "/dev/sdf").unwrap();
            match case {
                "outsider" => world.remove_node(&a),
                "in use" => world.report_in_use(&a, &[&volume]),
                _ => world.set_ready(&a, false),
            }
            let attachment = world.ask_attach(&volume, &b);
            world.event("data", VolumeAttachFailed, &[&a.machine, words, "leaves it alone"]).await;
            world.pass(40).await;
            assert_eq!(world.changes(), [], "{case}");
            assert!(text(&world.error(&attachment, "attachError").await["message"]).contains(&a.machine));

            world.cloud.detach_volume(&volume.handle, &a.machine).unwrap();
            world.attached(&attachment).await;
            world.finish().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn two_attachments_of_one_disk_take_turns() {
    let (world, a) = World::running();
    let b = world.node("b", 0);
    let volume = world.old_volume("data");
    let both = [&a, &b].map(|node| world.ask_attach(&volume, node));
    let winner = world.until_some("a winner", || both.iter().position(|one| world.is_attached(one))).await;
    world.event("data", Waiting, &["has to be detached"]).await;
    world.pass(40).await;
    assert_eq!(world.changes().len(), 1);
    world.detach(&both[winner]).await;
    world.attached(&both[1 - winner]).await;
    world.finish().await;
}

#[test]
fn c22_a_stale_read_of_the_old_attachment_is_not_taken_for_the_new_one() {
    for mode in [StaleMode::Alternating, StaleMode::Random, StaleMode::Always] {
        simulate(async {
            let (world, node) = World::running();
            let volume = world.old_volume("data");
            let mut attachment = world.attach(&volume, &node).await;
            world.settle().await;
            world.lag_reads(6, mode);
            for _ in 0..3 {
                world.detach(&attachment).await;
                attachment = world.attach(&volume, &node).await;
                world.assert_truthful();
            }
            assert_eq!(
                world.cloud.calls_to("AttachVolume").iter().filter(|call| call.succeeded()).count(),
                4
            );
            world.settle().await;
            world.finish().await;
        });
    }
}

#[test]
fn c22_a_new_leader_does_not_take_the_old_attachment_for_the_new_one() {
    for (seed, mode) in [(1, StaleMode::Alternating), (2, StaleMode::Random)] {
        simulate(async {
            let (world, node) = World::running_from(seed);
            let volume = world.old_volume("data");
            let attachment = world.attach(&volume, &node).await;
            world.settle().await;
            world.detach(&attachment).await;
            world.shut_down().await;
            world.cloud.set_delays(Delays::default());
            world.lag_reads(20, mode);
            let attachment = world.ask_attach(&volume, &node);
            world.start();
            world.attached(&attachment).await;
            world.finish().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn c22_a_new_leader_is_not_misled_by_reads_that_turn_stale_after_its_attach() {
    let (world, node) = World::running();
    let volume = world.old_volume("data");
    let attachment = world.attach(&volume, &node).await;
    world.settle().await;
    world.detach(&attachment).await;
    world.shut_down().await;
    world.cloud.set_delays(Delays::default());
    let attach = world.fail_once("AttachVolume", Effect::Hold);
    let attachment = world.ask_attach(&volume, &node);
    world.start();
    world.caught(&attach).await;
    world.lag_reads(5, StaleMode::Always);
    attach.remove();
    world.attached(&attachment).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn c23_a_name_that_was_just_freed_is_not_reused() {
    let (world, node) = World::running();
    let first = world.attach(&world.old_volume("first"), &node).await;
    let freed = world.attached(&first).await;
    world.detach(&first).await;
    world.pass(65).await;
    let second = world.ask_attach(&world.old_volume("second"), &node);
    assert_ne!(world.attached(&second).await, freed);
    world.finish().await;
}

#[test]
fn c23_a_stuck_attach_is_undone_and_made_under_another_name() {
    for crash in [false, true] {
        simulate(async {
            let (world, node) = World::running();
            world.cloud.set_device_stuck(&node.machine, "/dev/xvdaa", true).unwrap();
            let attachment = world.ask_attach(&world.old_volume("data"), &node);
            if crash {
                world.until("the attach", || !world.changes().is_empty()).await;
                world.crash_and_restart();
            }
            assert_ne!(world.attached(&attachment).await, "/dev/xvdaa");
            world.event("data", VolumeAttachFailed, &["stuck", "undone"]).await;
            assert!(world.cloud.calls_to("DetachVolume")[0].at >= world.changes()[0].at + seconds(90));
            assert_eq!(world.status(&attachment).get("attachError"), None);
            world.assert_no_event("a", AttachesStuck);

            let next = world.ask_attach(&world.old_volume("next"), &node);
            world.attached(&next).await;
            assert_eq!(
                world.sent("AttachVolume", "Device").iter().filter(|name| *name == "/dev/xvdaa").count(),
                1
            );
            world.finish().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn c23_a_node_where_it_recurs_is_flagged() {
    let (world, node) = World::running();
    for device in ["/dev/xvdaa", "/dev/xvdab"] {
        world.cloud.set_device_stuck(&node.machine, device, true).unwrap();
    }
    let attachment = world.ask_attach(&world.old_volume("data"), &node);
    assert_eq!(world.attached(&attachment).await, "/dev/xvdac");
    world.event("a", AttachesStuck, &[&node.machine, "Drain"]).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn c23_a_stuck_attach_whose_attachment_is_deleted_is_undone() {
    let (world, node) = World::running();
    world.cloud.set_device_stuck(&node.machine, "/dev/xvdaa", true).unwrap();
    let volume = world.old_volume("data");
    let attachment = world.ask_attach(&volume, &node);
    world.pass(10).await;
    world.detach(&attachment).await;
    assert_eq!(world.disk(&volume).holders, []);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_error_reaches_the_status_at_once_and_success_clears_it() {
    let (world, node) = World::running();
    let denial = world.fail("AttachVolume", Effect::Deny);
    let attachment = world.ask_attach(&world.old_volume("data"), &node);
    let error = world.error(&attachment, "attachError").await;
    assert!(world.now() < world.changes()[0].at + seconds(1) && denial.count() == 1);
    assert_eq!(error["errorCode"], 7);
    let event = world.event("data", VolumeAttachFailed, &["denied", "Allow ec2:AttachVolume"]).await;
    assert_eq!(error["message"], event.message);

    denial.remove();
    world.attached(&attachment).await;
    assert_eq!(world.status(&attachment).get("attachError"), None);
    world.finish().await;
}

#[test]
fn an_attach_whose_reply_is_lost_is_made_once() {
    for effect in [Effect::LoseReply, Effect::LandLate(seconds(10)), Effect::Hold] {
        simulate(async {
            let (world, node) = World::running();
            world.fail_once("AttachVolume", effect);
            world.attach(&world.old_volume("data"), &node).await;
            world.pass(10).await;
            assert_eq!(world.changes().iter().filter(|call| call.succeeded()).count(), 1);
            world.rest().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_or_machine_is_reported_missing_only_when_the_cloud_says_so() {
    let (world, node) = World::running();
    let (lost, homeless) = (world.old_volume("lost"), world.old_volume("homeless"));
    world.cloud.delete_volume(&lost.handle).unwrap();
    let dead = world.node("dead", 0);
    world.cloud.terminate_instance(&dead.machine).unwrap();
    world.settle().await;
    world.pass(1).await;
    let reads = world.fail("DescribeInstances", Effect::ServerError);
    let attachments = [world.ask_attach(&lost, &node), world.ask_attach(&homeless, &dead)];
    assert_eq!(world.error(&attachments[1], "attachError").await["errorCode"], 14);
    reads.remove();

    world.event("lost", VolumeAttachFailed, &[&lost.handle, "does not exist"]).await;
    world.event("homeless", VolumeAttachFailed, &[&dead.machine, "does not exist"]).await;
    for attachment in &attachments {
        assert_eq!(world.error(attachment, "attachError").await["errorCode"], 5);
        world.detach(attachment).await;
    }
    world.finish().await;
}

#[test]
fn an_attach_that_was_never_reported_follows_the_node_to_its_new_machine() {
    for effect in [Effect::Hold, Effect::LandLate(seconds(25))] {
        simulate(async {
            let (world, old) = World::running();
            let volume = world.old_volume("data");
            let attach = world.fail_once("AttachVolume", effect);
            let attachment = world.ask_attach(&volume, &old);
            world.caught(&attach).await;
            world.crash();
            world.remove_node(&old);
            let new = world.register("a", 0, &world.cloud.add_machine(ZONES[0]));
            world.start();

            world.attached(&attachment).await;
            assert_eq!(world.disk(&volume).machines(), [&new.machine]);
            assert_eq!(world.sent("DetachVolume", "InstanceId")[0], old.machine);
            world.rest().await;
        });
    }
}

#[tokio::test(start_paused = true)]
async fn an_attach_is_not_reported_for_a_machine_that_the_node_has_left_meanwhile() {
    let (world, old) = World::running();
    let volume = world.old_volume("data");
    let attachment = world.ask_attach(&volume, &old);
    world.until("the attach", || !world.changes().is_empty()).await;
    world.remove_node(&old);
    let new = world.node("a", 0);
    world.attached(&attachment).await;
    assert_eq!(world.disk(&volume).machines(), [&new.machine]);
    world.finish().await;
}
