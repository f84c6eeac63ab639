//! Changes behind the programs' back, and the true state.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Error, Result};

use super::command::{Command, Spec};
use super::{Ceph, Image, Invocation, Place};

impl Ceph {
    /// Runs a command as the administrator, with no faults and no entry in the log. Spaces separate the words.
    pub fn administer(&self, line: &str) -> Result<String> {
        let mut words = line.split_whitespace().map(String::from);
        let invocation = Invocation {
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            key: String::new(),
        };
        let command = Command::parse(&invocation).map_err(Error::msg)?;
        Ok(self.lock().world.execute(&command)?)
    }

    /// For what no simulated command does, such as watching it. `spec` is as `rbd` takes it.
    pub fn edit_image(&self, spec: &str, edit: impl FnOnce(&mut Image)) -> Result<()> {
        edit(self.lock().world.open_mut(&Spec::parse(spec)?)?);
        Ok(())
    }

    pub fn add_namespace(&self, pool: &str, namespace: &str) {
        self.lock().world.namespaces.insert(Place { pool: pool.into(), namespace: namespace.into() });
    }

    pub fn set_key(&self, key: &str) {
        self.lock().key = key.into();
    }

    pub fn set_latency(&self, latency: Duration) {
        self.lock().config.latency = latency;
    }

    /// Those in the trash included.
    pub fn images(&self) -> Vec<Image> {
        self.lock().world.images.values().cloned().collect()
    }

    pub fn pool_id(&self, pool: &str) -> Option<u64> {
        self.lock().world.pools.get(pool).copied()
    }

    /// Every omap that has a key, by its object's place and name.
    pub fn omaps(&self) -> BTreeMap<(Place, String), BTreeMap<String, String>> {
        let mut omaps = self.lock().world.omaps.clone();
        omaps.retain(|_, omap| !omap.is_empty());
        omaps
    }

    /// Each client's address, and for how many seconds.
    pub fn blocklist(&self) -> BTreeMap<String, u64> {
        self.lock().world.blocklist.clone()
    }
}
