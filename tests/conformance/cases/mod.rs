//! The cases, and how they are run.

mod absences;
mod audit;
mod bulk;
mod copies;
mod failover;
mod faults;
mod in_tree;
mod life;
mod repeats;
mod tags;
mod takeover;
mod trash;

use std::{
    marker::PhantomData,
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, StocksOut, Tags, Tunes};

/// The cases mostly wait, so they run at once: each on a thread of its name, with a runtime and a world of its own.
#[must_use]
pub(crate) struct Cases<C> {
    wanted: String,
    begun: Vec<(String, JoinHandle<()>)>,
    cloud: PhantomData<C>,
}

impl<C: Attaches + StocksOut + Migrates + Copies + Tunes> Cases<C> {
    pub(crate) fn all() -> Self {
        let disks = Self::basic().attaching().stock_outs().in_tree().inline();
        disks.snapshots().restores_anywhere().clones().in_tree_snapshots().modification()
    }
}

impl<C: Adapter> Cases<C> {
    /// What every provider passes.
    pub(crate) fn basic() -> Self {
        let mut cases =
            Self { wanted: std::env::var("CASE").unwrap_or_default(), begun: Vec::new(), cloud: PhantomData }
                .and("life cycle", life::each_step_takes_one_change_and_leaves_an_event::<C>)
                .and("lost replies to changes", faults::the_reply_to_each_change_is_lost::<C>)
                .and("lost replies to reads", faults::replies_to_reads_are_lost::<C>)
                .and("denied changes", faults::each_change_is_denied::<C>)
                .and("denied reads", faults::reads_are_denied::<C>)
                .and("abandoned create", faults::a_claim_goes_while_its_create_is_unanswered::<C>)
                .and("missing disk", absences::a_missing_disk::<C>)
                .and("audit: disks", audit::each_disk_is_told_by_its_marks_and_nothing_is_changed::<C>)
                .and("trash", trash::a_held_disk_comes_back_or_expires::<C>)
                .and("audit: denied", audit::what_cannot_be_read_is_not_reported_as_missing::<C>)
                .and(
                    "takeover: half-made disk",
                    takeover::a_vendors_half_made_disk_is_adopted_from_any_zone::<C>,
                );
        // With slow replies, the first change ends between the repeat's own reads and its request.
        for latency in [Duration::ZERO, DELAY * 2 / 5, DELAY * 2 / 3] {
            let name = format!("every call repeated, with replies after {latency:?}");
            cases = cases.and(&name, move || repeats::every_call_can_be_repeated::<C>(latency));
        }
        for &step in C::STEPS {
            cases = cases.and(&format!("crash in {step:?}"), move || {
                faults::the_leader_crashes_before_the_reply::<C>(step)
            });
            if C::THROTTLES {
                cases = cases
                    .and(&format!("throttled {step:?}"), move || faults::a_change_is_throttled::<C>(step))
                    .and(&format!("throttled reads in {step:?}"), move || {
                        faults::reads_are_throttled::<C>(step)
                    });
            }
        }
        for &step in C::FAIL_LATE {
            cases = cases.and(&format!("late failure of {step:?}"), move || {
                faults::an_operation_fails_late::<C>(step)
            });
        }
        cases
    }

    /// Also for a cloud's own cases.
    pub(crate) fn and<F: Future<Output = ()>>(
        mut self,
        name: &str,
        case: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        if name.contains(&self.wanted) {
            let name = format!("{}: {name}", C::DRIVER);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let thread = thread::Builder::new().name(name.clone()).spawn(move || runtime.block_on(case()));
            self.begun.push((name, thread.unwrap()));
        }
        self
    }

    pub(crate) fn finish(self) {
        assert!(!self.begun.is_empty(), "no case has {:?} in its name", self.wanted);
        let failed =
            self.begun.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name));
        let failed = Vec::from_iter(failed);
        assert!(failed.is_empty(), "these cases failed: {failed:#?}");
    }
}

impl<C: Attaches> Cases<C> {
    pub(crate) fn attaching(self) -> Self {
        self.and("missing machine", absences::a_missing_machine::<C>)
            .and("full machine", absences::a_full_machine::<C>)
            .and("paging", bulk::small_and_empty_pages_hide_nothing::<C>)
            .and("audit: attachments", audit::one_sided_attachments_show_through_awkward_pages::<C>)
            .and("bulk verify", bulk::a_verify_round_takes_few_calls::<C>)
            .and("resize from outside", bulk::verify_publishes_a_size_that_was_changed_from_outside::<C>)
    }
}

impl<C: PowersOff> Cases<C> {
    pub(crate) fn failover(self) -> Self {
        self.and("failover: C18 off", failover::c18_only_a_machine_that_is_off_loses_its_volumes::<C>)
            .and("failover: C16 gone", failover::c16_a_machine_that_is_gone_loses_its_volumes::<C>)
            .and("failover: C17 held", failover::c17_a_forced_detach_is_held_until_the_machine_is_off::<C>)
    }
}

impl<C: Tags> Cases<C> {
    pub(crate) fn tags(self) -> Self {
        self.and("tags: labels", tags::chosen_labels_follow_the_claim_and_other_tags_stay::<C>)
            .and("tags: ownership", tags::no_label_can_stand_for_a_mark_of_ownership::<C>)
    }
}

impl<C: StocksOut> Cases<C> {
    pub(crate) fn stock_outs(self) -> Self {
        self.and("full zone", absences::a_zone_out_of_capacity::<C>)
    }
}

impl<C: Migrates> Cases<C> {
    pub(crate) fn in_tree(self) -> Self {
        self.and("C42 in-tree volume", in_tree::c42_an_in_tree_volume_is_attached_grown_and_deleted::<C>)
            .and("C42 in-tree class", in_tree::c42_an_in_tree_class_gives_an_in_tree_volume::<C>)
    }

    /// Where a pod's inline volume is attached.
    pub(crate) fn inline(self) -> Self {
        self.and("C42 inline volume", in_tree::c42_an_inline_volume_is_attached_and_detached::<C>)
    }
}

impl<C: Copies> Cases<C> {
    pub(crate) fn snapshots(self) -> Self {
        self.and("copies: retain", copies::a_snapshot_from_elsewhere_is_served_and_a_retained_one_stays::<C>)
            .and("audit: snapshots", audit::only_this_clusters_unnamed_snapshot_is_an_orphan::<C>)
            .and("copies: lost replies", copies::lost_replies_make_no_second_snapshot::<C>)
            .and(
                "copies: abandoned",
                copies::a_snapshot_and_its_class_go_while_the_request_is_unanswered::<C>,
            )
    }

    pub(crate) fn restores_anywhere(self) -> Self {
        self.and(
            "copies: restore",
            copies::a_snapshot_outlives_its_disk_and_is_restored_larger_in_another_zone::<C>,
        )
    }

    /// Where a snapshot stays with its disk, and a disk of 10 GiB is restored at `gib`.
    pub(crate) fn restores_in_place(self, gib: u32) -> Self {
        self.and("copies: restore", move || copies::a_snapshot_is_restored_beside_its_disk::<C>(gib))
    }

    /// Where a snapshot cannot outlive its disk.
    pub(crate) fn dependent_snapshots(self) -> Self {
        self.and("copies: dependent", copies::a_disk_stays_until_its_snapshot_has_gone::<C>)
    }

    pub(crate) fn clones(self) -> Self {
        self.and("copies: clone", copies::a_clone_is_made_beside_its_source::<C>)
    }
}

impl<C: Copies + Migrates> Cases<C> {
    pub(crate) fn in_tree_snapshots(self) -> Self {
        self.and("copies: in-tree", copies::an_in_tree_volume_is_snapshotted::<C>)
    }
}

impl<C: Tunes> Cases<C> {
    pub(crate) fn modification(self) -> Self {
        self.and("copies: C39 modify", copies::a_class_applies_at_creation_and_in_one_change_with_a_size::<C>)
    }
}
