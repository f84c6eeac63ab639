//! Bad classes, bad replies and bad clusters.

use std::{future, io, slice, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use hawser_provider::{Access, DiskId, DiskSpec, ErrorClass, Places, Presence, Provider, Size};
use hawser_rbd::{Invocation, Options, Output, Runner};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::{
    bench::{Bench, CALL, Direct, cluster},
    spec_of,
};
use crate::world::clouds::rbd::{disk_spec, properties, visit};

#[tokio::test]
async fn a_class_that_cannot_be_honoured_is_refused_by_name() {
    let bench = Bench::new();
    let plan = |spec: &DiskSpec| bench.provider.plan(spec, Places::default());
    for (key, value, words) in [
        ("encrypted", "True", "encrypted RBD volumes are not supported"),
        ("mounter", "rbd-nbd", "\"rbd-nbd\" is not supported"),
        ("imageFeatures", "layering,journaling", "needs rbd-nbd"),
        ("imageFeatures", "object-map", "needs exclusive-lock"),
        ("imageFeatures", "", "is not one of layering"),
        ("clusterID", "other", "no Ceph cluster \"other\""),
        ("pool", "--id=admin", "is not a name"),
        ("dataPool", "", "dataPool \"\" is not a name"),
        ("volumeNamePrefix", "other/", "volumeNamePrefix"),
        ("objectSize", "5000", "power of two"),
        ("stripeUnit", "4096", "go together"),
        ("stripeCount", "-1", "whole number"),
        ("mapOptions", "ro --id=admin", "no spaces"),
        ("mapOptions", "fuse:ro", "not krbd or nbd"),
        ("topologyConstrainedPools", "[]", "needs nodes with a topology"),
        ("topologyConstrainedPools", "{", "not a list of pools"),
    ] {
        let error = plan(&disk_spec("pvc-1", &[(key, value)])).unwrap_err();
        assert!(error.class == ErrorClass::Invalid && error.cause.contains(words), "{key}: {error:?}");
    }
    let plain = || disk_spec("pvc-1", &[]);
    for (spec, words) in [
        (DiskSpec { access: vec![Access::ReadWriteMany], ..plain() }, "needs volumeMode Block"),
        (DiskSpec { access: vec![Access::ReadOnlyMany], ..plain() }, "data source"),
        (DiskSpec { size: Size::from_bytes(u64::MAX), ..plain() }, "limit of 1Ei"),
        (DiskSpec { mutable_parameters: properties(&[("iops", "1")]), ..plain() }, "iops is refused"),
    ] {
        assert!(plan(&spec).unwrap_err().cause.contains(words), "{words}");
    }
    let warnings = plan(&disk_spec("pvc-1", &[("Pool", "x")])).unwrap().warnings;
    assert_eq!(warnings, ["The parameter \"Pool\" is unknown, and has no effect"]);
}

/// Replaces what one subcommand prints.
struct Garbling(Direct, Arc<Mutex<(&'static str, &'static [u8])>>);

#[async_trait]
impl Runner for Garbling {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        let (output, (word, text)) = (self.0.run(invocation).await?, *self.1.lock());
        Ok(if invocation.args[0] == word { Output { stdout: text.into(), ..output } } else { output })
    }
}

#[tokio::test(start_paused = true)]
async fn garbled_output_is_never_an_absence_or_a_free_image() {
    let garble = Arc::<Mutex<_>>::default();
    let bench = Bench::with(|ceph, options| Options {
        runner: Arc::new(Garbling(Direct(ceph.clone()), Arc::clone(&garble))),
        ..options
    });
    let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
    for text in [&b"{}"[..], b"null", b"\xff\0", b"[{\"pool", b"{\"watchers\":[{\"address\":\"?\"}]}"] {
        for word in ["osd", "listomapvals", "info", "status", "lock"] {
            *garble.lock() = (word, text);
            // The list of pools is kept for a while.
            tokio::time::advance(Duration::from_secs(60)).await;
            let error =
                bench.account.gatekeeper().unwrap().admit(CALL, &disk, &visit("a")).await.unwrap_err();
            assert!(error.cause.ends_with("cannot be read"), "{word}: {error:?}");
            assert_ne!(bench.account.disks(CALL, slice::from_ref(&disk)).await.unwrap(), [Presence::Absent]);
        }
    }
}

/// The cluster `hung` never answers.
struct Partitioned(Direct, Arc<Mutex<usize>>);

#[async_trait]
impl Runner for Partitioned {
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output> {
        if invocation.args.iter().any(|arg| arg.starts_with("--mon-host=hung")) {
            *self.1.lock() += 1;
            return future::pending().await;
        }
        self.0.run(invocation).await
    }
}

#[tokio::test(start_paused = true)]
async fn c12_a_hung_cluster_gets_eight_programs_and_delays_no_other() {
    let begun = Arc::<Mutex<usize>>::default();
    let bench = Bench::with(|ceph, options| Options {
        runner: Arc::new(Partitioned(Direct(ceph.clone()), Arc::clone(&begun))),
        ..options
    });
    bench.reconfigure(json!([cluster("hung"), cluster("ceph")])).await;
    let (stuck, start) = (disk_spec("stuck", &[("clusterID", "hung")]), Instant::now());
    let healthy = async {
        bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
        assert_eq!((start.elapsed(), *begun.lock()), (Duration::ZERO, 8));
    };
    let (errors, ()) = futures::join!(join_all((0..40).map(|_| bench.create(&stuck))), healthy);
    assert!(
        errors.into_iter().all(|it| it.unwrap_err().cause.contains("Ceph cluster hung at hung.invalid:6789"))
    );
    assert!(start.elapsed() <= 2 * Options::default().deadline);
}

#[tokio::test]
async fn a_damaged_handle_spoils_no_other_read_and_a_new_key_needs_no_restart() {
    let bench = Bench::new();
    let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
    let in_a_lost_pool = DiskId::new(disk.as_str().replace("0000000000000001", "0000000000000009"));
    let ids = [DiskId::new("static/ceph/rbd/--all"), in_a_lost_pool, disk.clone()];
    let read = bench.account.disks(CALL, &ids).await.unwrap();
    assert!(matches!(read[..], [Presence::Unknown(_), Presence::Absent, Presence::Present(_)]), "{read:?}");

    bench.ceph.set_key("bmV3");
    assert_eq!(bench.account.delete(CALL, &disk).await.unwrap_err().class, ErrorClass::Denied);
    assert!(spec_of(&bench.ceph, disk.as_str()).starts_with("rbd/csi-vol-"));
    let secrets = properties(&[("userID", "simulated"), ("userKey", "bmV3\r\n")]).into_iter().collect();
    bench.provider.account(&secrets).unwrap().delete(CALL, &disk).await.unwrap();
}
