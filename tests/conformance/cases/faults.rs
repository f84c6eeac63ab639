//! Replies that are lost, requests that are refused and operations that fail.

use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::{Effect, FaultHandle};

use super::life::Life;
use crate::{
    adapter::{Adapter, Step},
    world::World,
};

pub(super) async fn the_reply_to_each_change_is_lost<C: Adapter>() {
    let mut life = Life::<C>::before(Step::Create).await;
    for &step in C::STEPS {
        let lost = life.world.fail_once(C::action(step), Effect::LoseReply);
        life.ask(step);
        life.done(step).await;
        assert_eq!(lost.count(), 1, "{step:?}");
    }
    life.end().await;
}

pub(super) async fn replies_to_reads_are_lost<C: Adapter>() {
    let mut life = Life::<C>::before(Step::Create).await;
    for &step in C::STEPS {
        let lost = Vec::from_iter(C::READS.iter().map(|read| life.world.fail_once(read, Effect::LoseReply)));
        life.ask(step);
        life.done(step).await;
        assert!(lost.iter().any(|fault| fault.count() > 0), "{step:?} was reported without a read");
        lost.iter().for_each(FaultHandle::remove);
    }
    life.end().await;
}

pub(super) async fn each_change_is_denied<C: Adapter>() {
    let mut life = Life::<C>::before(Step::Create).await;
    for &step in C::STEPS {
        denied(&mut life, step, &[C::action(step)]).await;
    }
    life.end().await;
}

pub(super) async fn reads_are_denied<C: Adapter>() {
    let mut life = Life::<C>::before(Step::Create).await;
    for &step in C::STEPS {
        denied(&mut life, step, C::READS).await;
    }
    life.end().await;
}

pub(super) async fn a_change_is_throttled<C: Adapter>(step: Step) {
    throttled::<C>(step, &[C::action(step)]).await;
}

pub(super) async fn reads_are_throttled<C: Adapter>(step: Step) {
    throttled::<C>(step, C::READS).await;
}

pub(super) async fn an_operation_fails_late<C: Adapter>(step: Step) {
    const CAUSE: &str = "The storage backend gave up";
    let mut life = Life::<C>::before(step).await;
    life.ask(step);
    life.world.cloud.fail_late(step, &life.disk(), CAUSE);
    life.hindered(step, &[CAUSE]).await;
    life.done(step).await;
    life.end().await;
}

/// The next leader knows of the change only what was recorded before it was sent.
pub(super) async fn the_leader_crashes_before_the_reply<C: Adapter>(step: Step) {
    let mut life = Life::<C>::before(step).await;
    let held = life.world.fail_once(C::action(step), Effect::Hold);
    life.ask(step);
    life.world.soon("the request", held.caught()).await;
    life.world.crash_and_restart();
    held.remove();
    life.done(step).await;
    life.end().await;
}

pub(super) async fn a_claim_goes_while_its_create_is_unanswered<C: Adapter>() {
    let (world, node) = World::<C>::running().await;
    let held = world.fail_once(C::action(Step::Create), Effect::Hold);
    let claim = world.claim_on("data", &node);
    world.soon("the request", held.caught()).await;
    assert_eq!(world.cloud.provisioned().len(), 1);
    world.crash();
    world.delete_claim(&claim);
    world.start();
    world.gone(Kind::Claim, &claim.key).await;
    world.until("the disk to go", || world.cloud.provisioned().is_empty()).await;
    world.rest().await;
}

/// The event gives the cloud's own code.
async fn denied<C: Adapter>(life: &mut Life<C>, step: Step, actions: &[&str]) {
    let faults = Vec::from_iter(actions.iter().map(|action| life.world.fail(action, Effect::Deny)));
    life.ask(step);
    let code =
        || Some(life.world.cloud.log().iter().find(|call| call.fault.is_some())?.error_code()?.to_owned());
    let code = life.world.until_some("a denial", code).await;
    life.hindered(step, &["denied", &code]).await;
    faults.iter().for_each(FaultHandle::remove);
    life.done(step).await;
}

/// A budget is slow for a while after a throttle, so each step has a world of its own.
async fn throttled<C: Adapter>(step: Step, actions: &[&str]) {
    let mut life = Life::<C>::before(step).await;
    let faults = Vec::from_iter(actions.iter().map(|action| life.world.fail(action, Effect::Throttle)));
    life.ask(step);
    life.hindered(step, &["throttled"]).await;
    faults.iter().for_each(FaultHandle::remove);
    life.done(step).await;
    life.end().await;
}
