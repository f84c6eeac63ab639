//! The real `hawser node` on Debian's kernel in QEMU, against Samba, the kernel's NFS server and Ceph.
//!
//! It needs root, so only `make test-guest` runs it. It has mount, network and PID namespaces of its own, in which
//! the guest is the only other host. Emulation is slow, so every scenario shares one boot.
#![cfg(test)]

#[path = "../plugin/support/api.rs"]
mod api;
mod kubelet;
mod machine;
mod nfs;
mod rbd;
mod smb;

use std::env;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use futures::FutureExt;

use crate::machine::Guest;

/// Set for the run inside the namespaces, to its folder.
const SCRATCH: &str = "HAWSER_TEST_SCRATCH";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn shares_and_images_on_a_real_kernel() {
    let Some(scratch) = env::var_os(SCRATCH) else { return run_again() };
    let guest = Guest::boot(scratch.into()).await;
    let scenarios = [
        ("smb", smb::run(&guest).boxed_local()),
        ("nfs", nfs::run(&guest).boxed_local()),
        ("rbd", rbd::run(&guest).boxed_local()),
    ];
    let mut failed = Vec::new();
    for (name, scenario) in scenarios {
        let started = Instant::now();
        if AssertUnwindSafe(scenario).catch_unwind().await.is_err() {
            failed.push(name);
        }
        println!("{name} took {:?}", started.elapsed());
    }
    assert!(
        failed.is_empty(),
        "{failed:?} failed\n{}",
        guest.sh("tail -n 40 /run/*.log; dmesg | tail -n 40")
    );
}

fn run_again() {
    assert!(
        rustix::process::geteuid().is_root(),
        "this test makes namespaces: run `make test-guest` as root"
    );
    run(Command::new(beside("unpack.sh")).arg(unpacked()));
    let scratch = tempfile::Builder::new().prefix("hawser-").tempdir_in("/tmp").unwrap();
    let namespaces = "--pdeathsig KILL unshare --mount --net --pid --kill-child --mount-proc";
    run(Command::new("setpriv")
        .args(namespaces.split(' '))
        .arg(env::current_exe().unwrap())
        .arg("--nocapture")
        .env(SCRATCH, scratch.path()));
}

/// Where Debian's packages are.
fn unpacked() -> PathBuf {
    hawser_local_cluster::cache_home().unwrap().join("hawser/guest")
}

fn beside(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("guest").join(file)
}

#[track_caller]
fn run(command: &mut Command) {
    let status = command.status();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "{command:?}: {status:?}");
}

/// Runs a line of shell outside the guest.
#[track_caller]
fn on_host(line: &str) {
    run(Command::new("sh").args(["-ec", line]));
}
