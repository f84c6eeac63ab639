//! Who holds an image.

use hawser_provider::Error;
use serde::Deserialize;

use super::{Client, Command, Image, Info, Optional, garbled};
use crate::clients::Address;

#[derive(Debug, Deserialize)]
pub(crate) struct Lock {
    id: String,
    locker: String,
    pub(crate) address: Address,
}

impl Lock {
    /// The node, if an old kubelet took it.
    pub(crate) fn node(&self) -> Option<&str> {
        self.id.strip_prefix("kubelet_lock_magic_")
    }

    /// It is that of the feature `exclusive-lock`, which clients pass among themselves.
    pub(crate) fn is_managed(&self) -> bool {
        self.id.starts_with("auto ")
    }
}

impl Client<'_> {
    /// Mirror daemons are left out. They are known as librbd knows them: they also watch `rbd_mirroring`.
    pub(crate) async fn watchers(&self, image: &Image, info: &Info) -> Result<Vec<Address>, Error> {
        #[derive(Deserialize)]
        struct Status {
            watchers: Vec<Watcher>,
        }
        #[derive(Deserialize)]
        struct Watcher {
            address: Address,
        }
        let status: Status = self.read(Command::read("rbd status").operand(image)).await?;
        let mut watchers = Vec::from_iter(status.watchers.iter().map(|watcher| watcher.address));
        if info.is_mirrored() && !watchers.is_empty() {
            let daemons = self.mirror_daemons(&image.pool).await?;
            watchers.retain(|watcher| !daemons.contains(watcher));
        }
        Ok(watchers)
    }

    async fn mirror_daemons(&self, pool: &str) -> Result<Vec<Address>, Error> {
        const NAME: &str = "rados listwatchers";
        let command = self.on_object(Command::read(NAME), pool, "rbd_mirroring");
        let output = self.run(command).await.optional()?.unwrap_or_default();
        let address = |line: &str| line.strip_prefix("watcher=")?.split(' ').next()?.parse().ok();
        String::from_utf8_lossy(&output)
            .lines()
            .map(address)
            .collect::<Option<_>>()
            .ok_or_else(|| garbled(NAME))
    }

    pub(crate) async fn locks(&self, image: &Image) -> Result<Vec<Lock>, Error> {
        self.read(Command::read("rbd lock ls").operand(image)).await
    }

    pub(crate) async fn unlock(&self, image: &Image, lock: &Lock) -> Result<(), Error> {
        let command = Command::change("rbd lock rm").operand(image).operand(&lock.id).operand(&lock.locker);
        self.change(command).await.optional().map(drop)
    }
}
