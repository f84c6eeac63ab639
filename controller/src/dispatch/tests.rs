//! Time here is virtual.

use std::collections::BTreeSet;

use futures::{FutureExt, future::join_all};
use hawser_provider::{
    Action, AttachmentState, Budget, Call, Device, Effect, Machine, MachineId, Provider, Scope, Secrets,
};
use tokio::time::{advance, timeout};

use super::*;
use crate::{
    tasks::TaskScope,
    testing::{FakeCloud, disk, machine},
};

const MINUTE: Duration = Duration::from_secs(60);
const LAG: Duration = Duration::from_secs(30);

struct Rig {
    fake: FakeCloud,
    dispatcher: Arc<Dispatcher>,
    authority: Arc<Authority>,
    _scope: TaskScope,
}

impl Rig {
    /// With disks `0` to `29`.
    fn new() -> Self {
        Self::with_budget(100)
    }

    fn with_budget(percent: u32) -> Self {
        let (fake, scope) = (FakeCloud::new(), TaskScope::new(None));
        fake.state().disks.extend((0..30).map(|n| (id(n), disk(&n.to_string(), Vec::new()))));
        let authority = Arc::new(Authority::new(Instant::now() + 60 * MINUTE, None));
        let dispatcher = Dispatcher::start(
            "fake",
            fake.policy.clone(),
            percent,
            &authority,
            &Arc::new(Metrics::new()),
            scope.tasks(),
        );
        Self { fake, dispatcher, authority, _scope: scope }
    }

    async fn turn(&self, account: &str, disk: u32) -> Turn<'_> {
        let account = self.fake.account(&Secrets::from_iter([("account".into(), account.into())])).unwrap();
        self.dispatcher.turn(&self.dispatcher.cloud(account), &id(disk)).await
    }
}

fn id(n: u32) -> DiskId {
    DiskId::new(n.to_string())
}

#[tokio::test(start_paused = true)]
async fn reads_merge_into_full_batches_for_each_account() {
    let rig = Rig::new();
    let read = async |n| {
        rig.turn(if n < 25 { "one" } else { "two" }, n).await.read().await.unwrap().disk.unwrap().id
    };
    assert_eq!(join_all((0..30).map(read)).await, Vec::from_iter((0..30).map(id)));
    let mut calls = rig.fake.calls_to("disks");
    calls.sort();
    assert_eq!(calls, ["one disks 10", "one disks 10", "one disks 5", "two disks 5"]);
}

#[tokio::test(start_paused = true)]
async fn a_disk_has_one_turn_whatever_the_account() {
    let rig = Rig::new();
    let first = rig.turn("one", 0).await;
    advance(5 * MINUTE).await;
    assert!(timeout(MINUTE, rig.turn("two", 0)).await.is_err());
    assert!(rig.turn("two", 1).now_or_never().is_some());
    drop(first);
    assert!(rig.turn("two", 0).now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_machine_takes_one_merged_update_at_a_time_and_delays_no_other() {
    let (rig, start) = (Rig::new(), Instant::now());
    let detach = async |n| {
        rig.turn("one", n).await.detach(&MachineId::new(if n < 6 { "busy" } else { "other" })).await.unwrap();
        start.elapsed().as_secs()
    };
    assert_eq!(join_all((0..7).map(detach)).await, [0, 0, 0, 0, 5, 5, 0]);
    assert_eq!(rig.fake.calls_to("update"), ["one update 4", "one update 1", "one update 2"]);
}

#[tokio::test(start_paused = true)]
async fn an_update_waits_for_as_long_as_changes_keep_coming() {
    let rig = Rig::new();
    let detach = async |(n, millis)| {
        tokio::time::sleep(Duration::from_millis(millis)).await;
        rig.turn("one", n).await.detach(&MachineId::new("m")).await.unwrap();
    };
    join_all((0..).zip([0, 400, 800, 1400]).map(detach)).await;
    assert_eq!(rig.fake.calls_to("update"), ["one update 3", "one update 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_overtakes_the_retries_on_its_machine_and_shares_no_update_with_them() {
    let (rig, start) = (Rig::new(), Instant::now());
    let detach = async |n| {
        let (urgency, after) = if n < 12 { (Urgency::Retry, 0) } else { (Urgency::Pod, 1) };
        tokio::time::sleep(Duration::from_secs(after)).await;
        urgency.applied_to(rig.turn("one", n).await.detach(&MachineId::new("m"))).await.unwrap();
        start.elapsed().as_secs()
    };
    assert_eq!(join_all((0..13).map(detach)).await[12], 5);
    assert_eq!(rig.fake.calls_to("update"), [4, 1, 4, 4].map(|size| format!("one update {size}")));
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_pods_does_not_starve_a_retry_on_its_machine() {
    let rig = Rig::new();
    let detach = async |n| {
        let urgency = if n == 0 { Urgency::Retry } else { Urgency::Pod };
        urgency.applied_to(rig.turn("one", n).await.detach(&MachineId::new("m"))).await.unwrap();
    };
    join_all((0..21).map(detach)).await;
    assert_eq!(rig.fake.calls_to("update"), [4, 4, 4, 1, 4, 4].map(|size| format!("one update {size}")));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_waits_for_credentials_is_not_sent_once_the_leases_have_run_out() {
    let rig = Rig::new();
    let pacer = pacer::AccountPacer::new(Arc::clone(&rig.dispatcher.terms));
    let budget = Budget { bucket: "changes", burst: 1, per_second: 1.0 };
    let action = Action { name: "change", effect: Effect::Change, budget };
    advance(60 * MINUTE - Duration::from_secs(1)).await;
    let mut is_sent = false;
    let change = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        is_sent = true;
        Ok(())
    };
    assert!(Call::paced_by(&pacer).send(&action, change).await.unwrap_err().may_have_happened);
    assert!(!is_sent);
}

#[tokio::test(start_paused = true)]
async fn reads_that_can_wait_have_batches_of_their_own() {
    let rig = Rig::new();
    let read = async |(n, urgency): (u32, Urgency)| {
        urgency.applied_to(rig.turn("one", n).await.read()).await.unwrap()
    };
    join_all(
        (0..)
            .zip([Urgency::Retry, Urgency::Pod, Urgency::Background, Urgency::Retry, Urgency::Prompt])
            .map(read),
    )
    .await;
    let mut calls = rig.fake.calls_to("disks");
    calls.sort();
    assert_eq!(calls, ["one disks 2", "one disks 3"]);
}

#[tokio::test(start_paused = true)]
async fn the_budget_setting_scales_the_accounts_buckets_but_not_a_machines() {
    let budget = |bucket| Budget { bucket, burst: 8, per_second: 1.0 };
    let seconds_for_eight = async |account: Budget, machine: Budget| {
        let (pacer, start) =
            (pacer::AccountPacer::new(Arc::clone(&Rig::with_budget(50).dispatcher.terms)), Instant::now());
        let action = Action { name: "read", effect: Effect::Read, budget: account };
        for _ in 0..8 {
            Call::paced_by(&pacer).on("m", machine).send(&action, async { Ok(()) }).await.unwrap();
        }
        start.elapsed().as_secs()
    };
    let ample = Budget { burst: 100, ..budget("ample") };
    assert_eq!(seconds_for_eight(budget("account"), ample).await, 8);
    assert_eq!(seconds_for_eight(ample, budget("machine")).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_spoils_merged_updates_ends_up_failing_alone() {
    for (scope, rounds) in [(Scope::Disk(id(1)), 1), (Scope::Request, 4)] {
        let rig = Rig::new();
        rig.fake.state().spoilers.insert(id(1), scope);
        let mut failing = vec![0, 1, 2, 3];
        for _ in 0..rounds {
            let detach =
                async |n| rig.turn("one", n).await.detach(&MachineId::new("m")).await.err().map(|_| n);
            failing = join_all(failing.into_iter().map(detach)).await.into_iter().flatten().collect();
        }
        assert_eq!(failing, [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_change_ends_in_doubt_and_stops_nothing_else() {
    let rig = Rig::new();
    let hung = async { rig.turn("hangs", 0).await.delete(&|| true).await };
    let (hung, healthy) = tokio::join!(hung, async { rig.turn("one", 1).await.delete(&|| true).await });
    assert!(matches!(hung, Err(crate::problem::Problem::Cloud(error)) if error.may_have_happened));
    assert_eq!(healthy, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn no_change_leaves_once_it_is_unwanted_or_the_term_is_over() {
    let rig = Rig::new();
    assert!(rig.turn("one", 0).await.delete(&|| false).await.is_err());
    rig.authority.resign(MINUTE).await;
    assert!(timeout(MINUTE, rig.turn("one", 0).await.delete(&|| true)).await.is_err());
    assert_eq!(rig.fake.calls_to("delete"), [""; 0]);
}

async fn settled_roster() -> Roster {
    let roster = Roster::new(LAG);
    advance(LAG).await;
    roster
}

fn survey(machine: &Machine) -> Survey<'_> {
    Survey { machine, asked_at: Instant::now(), claimed: BTreeSet::new(), detach_pending: false, skip: 0 }
}

fn reserve(roster: &Roster, survey: &Survey<'_>, disk: &str) -> Result<String, NoRoom> {
    roster
        .reserve(survey, &DiskId::new(disk), None, &FakeCloud::new())
        .map(|device| device.unwrap().to_string())
}

#[tokio::test(start_paused = true)]
async fn slots_count_attaches_that_reads_do_not_show_yet() {
    let (roster, small) = (settled_roster().await, machine("m", 3, &["root"]));
    assert_eq!(
        ["x", "y", "z"].map(|disk| reserve(&roster, &survey(&small), disk)),
        [Ok("1".into()), Ok("2".into()), Err(NoRoom::Crowded)]
    );
    for (disk, device) in [("x", "1"), ("y", "2")] {
        roster.note(&small.id, &DiskId::new(disk), Some(Device::new(device)), Stage::Attached);
    }
    assert_eq!(reserve(&roster, &survey(&small), "z"), Err(NoRoom::Full));
}

#[tokio::test(start_paused = true)]
async fn a_machine_is_full_only_when_nothing_can_free_a_slot() {
    let mut full = machine("m", 2, &["root", "x"]);
    assert_eq!(
        reserve(&Roster::new(LAG), &survey(&full), "z"),
        Err(NoRoom::Crowded),
        "the last leader's detach"
    );
    let roster = settled_roster().await;
    assert_eq!(
        reserve(&roster, &Survey { detach_pending: true, ..survey(&full) }, "z"),
        Err(NoRoom::Crowded)
    );
    assert_eq!(reserve(&roster, &survey(&full), "z"), Err(NoRoom::Full));
    full.attachments[1].state = AttachmentState::Detaching;
    assert_eq!(reserve(&roster, &survey(&full), "z"), Err(NoRoom::Crowded));
    roster.note(&full.id, &DiskId::new("x"), None, Stage::Released);
    assert!(reserve(&roster, &survey(&full), "z").is_ok(), "the read is stale");
}

#[tokio::test(start_paused = true)]
async fn freed_names_rest_until_no_other_is_left_and_troubled_or_published_ones_are_never_used() {
    let (roster, roomy) = (settled_roster().await, machine("m", 99, &["a", "b", "c", "d"]));
    roster.note(&roomy.id, &DiskId::new("gone"), Some(Device::new("4")), Stage::Released);
    roster.set_aside(&roomy.id, Some(Device::new("5")));
    let survey = Survey { claimed: [Device::new("6")].into(), ..survey(&roomy) };
    assert_eq!(
        ["x", "y", "z"].map(|disk| reserve(&roster, &survey, disk)),
        [Ok("7".into()), Ok("4".into()), Err(NoRoom::Crowded)]
    );

    let require =
        |device| roster.reserve(&survey, &DiskId::new("z"), Some(&Device::new(device)), &FakeCloud::new());
    assert_eq!(require("0"), Err(NoRoom::DeviceInUse(Device::new("0"))));
    assert_eq!(require("6"), Ok(Some(Device::new("6"))));
}

#[tokio::test(start_paused = true)]
async fn a_disk_never_gets_the_device_that_it_has_just_left() {
    let (roster, empty) = (settled_roster().await, machine("m", 8, &[]));
    for lun in 0..8 {
        roster.note(&empty.id, &id(lun), Some(Device::new(lun.to_string())), Stage::Released);
    }
    assert_eq!(reserve(&roster, &survey(&empty), "0").as_deref(), Ok("1"));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_was_never_published_rests_too() {
    let (roster, empty) = (settled_roster().await, machine("m", 8, &[]));
    assert_eq!(reserve(&roster, &survey(&empty), "0").as_deref(), Ok("0"));
    roster.note(&empty.id, &id(0), None, Stage::Released);
    assert!(!roster.just_left_unnamed(&empty.id, &id(0)));
    assert_eq!(reserve(&roster, &survey(&empty), "0").as_deref(), Ok("1"));
    roster.retire(&empty.id, &id(0));
    assert_eq!(reserve(&roster, &survey(&empty), "0").as_deref(), Ok("2"));

    roster.note(&empty.id, &id(1), None, Stage::Released);
    assert!(roster.just_left_unnamed(&empty.id, &id(1)), "the last leader attached it");
    advance(LAG).await;
    assert!(!roster.just_left_unnamed(&empty.id, &id(1)));
}

#[tokio::test(start_paused = true)]
async fn an_account_is_forgotten_once_nothing_has_used_it_for_a_while() {
    let rig = Rig::new();
    let (idle, busy) = (Arc::downgrade(&rig.turn("idle", 0).await.cloud), rig.turn("busy", 1).await);
    tokio::time::sleep(ACCOUNT_MEMORY - MINUTE).await;
    assert!(idle.upgrade().is_some());
    tokio::time::sleep(3 * MINUTE).await;
    assert!(idle.upgrade().is_none());
    assert!(Arc::ptr_eq(&busy.cloud, &rig.turn("busy", 2).await.cloud));
}
