use std::{collections::BTreeSet, ops::Range, thread};

use crate::{
    Tracing, simulate,
    weather::Mishap,
    workload::{COPYING_DEEDS, DEEDS, LABEL_DEEDS, OUTAGE_DEEDS, TRASH_DEEDS},
};

const OUTCOMES: [&str; 14] = [
    "stale reads",
    "detaches forced",
    "snapshots sent",
    "snapshots sent to another region",
    "deletes of snapshots sent",
    "restores sent",
    "clones sent",
    "modifications sent",
    "modifications sent with a size",
    "nodes failed over",
    "taints lifted",
    "held volumes bound again",
    "deleted volumes bound again",
    "tags sent",
];

/// Returns the kinds of work and fault that came up.
fn all_pass(seeds: Range<u64>) -> BTreeSet<&'static str> {
    let mut seen = BTreeSet::new();
    for seed in seeds {
        let report = simulate(seed, Tracing::Off);
        assert!(report.violation.is_none(), "{}", simulate(seed, Tracing::On));
        seen.extend(report.counts.into_keys());
    }
    seen
}

#[test]
fn two_hundred_seeds_pass_and_every_kind_of_work_and_fault_comes_up() {
    let second_half = thread::spawn(|| all_pass(100..200));
    let mut seen = all_pass(0..100);
    seen.extend(second_half.join().unwrap());

    // The rarest come once in a hundred seeds, and any change to the controller deals them anew.
    let mut further = 200..1000;
    let deeds = [&DEEDS[..], &COPYING_DEEDS, &OUTAGE_DEEDS, &TRASH_DEEDS, &LABEL_DEEDS].concat();
    let deeds = deeds.iter().map(|(name, ..)| *name);
    for kind in deeds.chain(Mishap::ALL.map(Mishap::name)).chain(OUTCOMES) {
        while !seen.contains(kind) {
            let seed = further.next().unwrap_or_else(|| panic!("no run had {kind}"));
            seen.extend(all_pass(seed..seed + 1));
        }
    }
}

#[test]
fn a_seed_replays_exactly_whether_traced_or_not() {
    for seed in 0..3 {
        let mut traced = simulate(seed, Tracing::On);
        assert_eq!(traced, simulate(seed, Tracing::On));
        assert!(std::mem::take(&mut traced.trace).iter().any(|line| line.contains("takes the lease")));
        assert_eq!(traced, simulate(seed, Tracing::Off));
    }
}
