//! Snapshots and clones, and the chains that they make.

use hawser_mock_cloud::{
    ceph::Ceph,
    faults::{Effect, Fault},
};
use hawser_provider::{DiskId, DiskSpec, Error, ErrorClass, Origin};

use super::{
    bench::{Bench, CALL},
    is_empty, spec_of,
};
use crate::world::clouds::rbd::{cloned, disk_spec, restored};

async fn create(bench: &Bench, name: &str, origin: Option<Origin>) -> Result<DiskId, Error> {
    bench.create(&DiskSpec { origin, ..disk_spec(name, &[("imageFeatures", "layering")]) }).await
}

/// The most ancestors that any image has. It panics if one of them, or its snapshot, is missing.
fn deepest(ceph: &Ceph) -> usize {
    let images = ceph.images();
    let depth = |image| {
        let parent_of = |image: &&hawser_mock_cloud::ceph::Image| {
            let (id, number) = image.parent.as_ref().filter(|_| !image.is_flat)?;
            let parent = images.iter().find(|other| other.id == *id).unwrap();
            assert!(parent.snapshots.iter().any(|snapshot| snapshot.id == *number));
            Some(parent)
        };
        std::iter::successors(Some(image), parent_of).count() - 1
    };
    images.iter().map(depth).max().unwrap_or(0)
}

#[tokio::test]
async fn c41_five_hundred_restores_outlive_their_snapshots() {
    let bench = Bench::new();
    let source = create(&bench, "source", None).await.unwrap();
    let mut disks = vec![source.clone()];
    for round in 0..500 {
        let snapshot = bench.snapshot(&format!("snapshot-{round}"), &source).await.unwrap();
        disks.push(create(&bench, &format!("copy-{round}"), restored(&snapshot)).await.unwrap());
        bench.delete_snapshot(&snapshot).await;
    }
    let images = bench.ceph.images();
    let trashed = images.iter().filter(|image| image.is_trashed).count();
    assert!(trashed <= 250 && images[0].snapshots.len() == trashed, "{trashed} are in the trash");
    assert_eq!((images.len() - trashed, deepest(&bench.ceph)), (501, 2));
}

#[tokio::test]
async fn c41_a_chain_through_the_trash_stays_short_and_leaves_nothing() {
    let bench = Bench::new();
    let mut last = create(&bench, "source", None).await.unwrap();
    for round in 0..20 {
        let name = format!("copy-{round}");
        let next = if round % 3 == 0 {
            create(&bench, &name, cloned(&last)).await.unwrap()
        } else {
            let snapshot = bench.snapshot(&name, &last).await.unwrap();
            let copy = create(&bench, &name, restored(&snapshot)).await.unwrap();
            bench.delete_snapshot(&snapshot).await;
            copy
        };
        bench.account.delete(CALL, &std::mem::replace(&mut last, next)).await.unwrap();
        assert!(deepest(&bench.ceph) <= 6, "round {round}");
    }
    bench.account.delete(CALL, &last).await.unwrap();
    assert!(is_empty(&bench.ceph), "{:?}", bench.ceph.images());
}

#[tokio::test]
async fn without_the_manager_a_chain_is_flattened_at_the_limit_and_a_parent_waits_for_its_clone() {
    let bench = Bench::new();
    for task in ["flatten", "trash remove"] {
        bench.ceph.inject(Fault::on(format!("ceph rbd task add {task}"), Effect::Deny)).unwrap();
    }
    let mut chain = vec![create(&bench, "source", None).await.unwrap()];
    for link in 0..4 {
        chain.push(create(&bench, &format!("copy-{link}"), cloned(&chain[link])).await.unwrap());
    }
    let error = create(&bench, "last", cloned(&chain[4])).await.unwrap_err();
    assert!(error.cause.ends_with("more than 8 ancestors") && !error.may_have_happened, "{error:?}");
    chain.push(create(&bench, "last", cloned(&chain[4])).await.unwrap());

    assert_eq!(bench.account.delete(CALL, &chain[0]).await.unwrap_err().class, ErrorClass::Conflict);
    for disk in chain.iter().rev() {
        bench.account.delete(CALL, disk).await.unwrap();
    }
    assert!(is_empty(&bench.ceph));
}

#[tokio::test]
async fn an_image_with_too_many_snapshots_takes_no_more() {
    let bench = Bench::new();
    let disk = create(&bench, "source", None).await.unwrap();
    let spec = spec_of(&bench.ceph, disk.as_str());
    (0..450).for_each(|number| bench.administer(&format!("rbd snap create {spec}@{number}")));
    let error = bench.snapshot("backup", &disk).await.unwrap_err();
    assert!(error.cause.contains("limit of 450 snapshots") && error.advice.unwrap().contains("snap ls"));
}
