//! The kernel and the programs of this machine.

mod device;
mod errand;
mod holders;
pub(crate) mod mount;
mod mount_options;
mod mount_table;
mod sysfs;
mod tool;

use std::{
    thread,
    time::{Duration, Instant},
};

pub(crate) use device::{Device, Number};
pub(crate) use errand::Errand;
pub(crate) use holders::holders;
pub(crate) use mount_options::MountOptions;
pub(crate) use mount_table::{Mount, MountTable};
pub(crate) use sysfs::{Block, Sysfs, printable};
pub(crate) use tool::Tool;

/// How long the kernel and udev get to catch up with a change. After that, kubelet's own retries take over.
const PATIENCE: Duration = Duration::from_secs(2);

/// Repeats `attempt` for a short while, until its outcome is `settled`.
pub(crate) fn patiently<T>(mut attempt: impl FnMut() -> T, settled: impl Fn(&T) -> bool) -> T {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(5));
    loop {
        let outcome = attempt();
        if settled(&outcome) || started.elapsed() > PATIENCE {
            return outcome;
        }
        thread::sleep(pause);
        pause = (pause * 2).min(PATIENCE / 8);
    }
}
