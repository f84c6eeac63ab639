//! Whether a mounted share answers.

use std::{collections::BTreeMap, io};

use parking_lot::Mutex;

use super::ANSWER_WITHIN;
use crate::{
    fault::Result,
    host::{Errand, Mount, Number},
    volumes::Stats,
};

pub(super) enum Health {
    Live(Stats),
    /// It answers with an error, as when the share was deleted or its key was changed.
    Dead(io::Error),
    Hung,
}

/// The probes that never came back, by filesystem. Each stands for the next, so a hung share costs few threads.
#[derive(Default)]
pub(super) struct Probes(Mutex<BTreeMap<Number, Errand<io::Result<Stats>>>>);

impl Probes {
    pub(super) fn health(&self, mount: &Mount) -> Result<Health> {
        if self.is_stuck(mount.device) {
            return Ok(Health::Hung);
        }
        let (point, device) = (mount.point.clone(), mount.device);
        let probe = Errand::start(move || {
            if Number::under(&point)? != device {
                return Err(io::Error::other("another mount hides it"));
            }
            // Unlike stat, this is never answered from a cache.
            Ok(Stats::of(&rustix::fs::statvfs(&point)?))
        })?;
        Ok(match probe.wait(ANSWER_WITHIN)? {
            Some(answer) => answer.map_or_else(Health::Dead, Health::Live),
            None => {
                self.0.lock().insert(device, probe);
                Health::Hung
            }
        })
    }

    fn is_stuck(&self, device: Number) -> bool {
        let mut probes = self.0.lock();
        probes.retain(|_, probe| probe.is_stuck());
        probes.contains_key(&device)
    }
}
