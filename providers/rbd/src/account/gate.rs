//! One writer for each image, without taking a lock on it.
//!
//! Watchers show who has an image open, but expire in a partition while the mapping stays. So a node that leaves
//! uncleanly is fenced, by what it recorded when it mapped the image.

use async_trait::async_trait;
use hawser_provider::{Access, Call, Departure, DiskId, Error, ErrorClass, Gatekeeper, Visit};

use super::RbdAccount;
use crate::{
    ceph::{Client, Image, Info, Lock, Optional},
    class,
    clients::{self, Address, Clue, Trace},
};

/// All that shows who holds an image.
struct Holders {
    watchers: Vec<Address>,
    traces: Vec<Trace>,
    locks: Vec<Lock>,
}

#[async_trait]
impl Gatekeeper for RbdAccount {
    async fn admit(&self, call: Call<'_>, disk: &DiskId, visit: &Visit) -> Result<(), Error> {
        class::refuse_encrypted(&visit.volume.attributes)?;
        let gone = || {
            Error::new(ErrorClass::NotFound, format!("disk {disk} does not exist in the cloud"))
                .advise("Restore it from a backup, or delete the claim")
        };
        let (client, located) = self.open(call, disk).await.optional()?.ok_or_else(gone)?;
        located.refuse_encrypted()?;
        let image = &located.image;
        let info = client.info(image).await.optional()?.ok_or_else(gone)?;
        if info.is_secondary() {
            let cause = format!("image {image} is a mirror of an image in another cluster");
            return Err(Error::new(ErrorClass::Conflict, cause).advise("Promote it first"));
        }
        if visit.volume.access.is_shared() {
            return Ok(());
        }
        let holders = Holders::of(&client, image, &info).await?;
        holders.require_none_but(visit, image)?;
        for Trace { key, node, clue } in &holders.traces {
            match *clue {
                Clue::Client { address, .. } if holders.watchers.contains(&address) => continue,
                // Its attachment may have gone without us. If it has unmapped, a fence does no harm.
                Clue::Client { address, is_shared: false } => client.fence(address).await?,
                // It must not pass for the mapping that the node is about to make.
                Clue::Client { .. } if *node == visit.node => {}
                Clue::Client { .. } | Clue::Host(_) => continue,
            }
            client.remove_metadata(image, key).await?;
        }
        Ok(())
    }

    async fn dismiss(
        &self,
        call: Call<'_>,
        disk: &DiskId,
        visit: &Visit,
        departure: Departure,
    ) -> Result<Vec<String>, Error> {
        let Some((client, located)) = self.open(call, disk).await.optional()? else { return Ok(Vec::new()) };
        let image = &located.image;
        let Some(info) = client.info(image).await.optional()?.filter(|info| !info.is_secondary()) else {
            return Ok(Vec::new());
        };
        let holders = Holders::of(&client, image, &info).await?;
        let doomed = match departure {
            Departure::Clean => Vec::new(),
            Departure::Unclean => holders.clients_of(visit, image)?,
        };
        for &address in &doomed {
            // The fence ends the watch that gave it away, and a repeat has to know it too.
            if holders.traces.iter().all(|it| matches!(it.clue, Clue::Host(_)) || it.node != visit.node) {
                let (key, value) = clients::record(&visit.node, address, true);
                client.set_metadata(image, &key, &value).await?;
            }
            client.fence(address).await?;
        }
        for lock in holders.locks.iter().filter(|lock| lock.node() == Some(&visit.node)) {
            client.unlock(image, lock).await?;
        }
        // After a fence the trace stays until the next admission, so that a repeat of this comes to the same end.
        if departure == Departure::Clean {
            for trace in holders.traces.iter().filter(|trace| trace.node == visit.node) {
                client.remove_metadata(image, &trace.key).await?;
            }
        }
        Ok(doomed.iter().map(Address::to_string).collect())
    }

    /// Only our own plugin's record will do. One that [`Self::dismiss`] derives from a watcher would outlive the
    /// mapping, and pass for the next one that ceph-csi makes under the same attachment.
    async fn check_fence(&self, call: Call<'_>, disk: &DiskId, visit: &Visit) -> Result<(), Error> {
        if visit.volume.access == Access::ReadOnlyMany {
            return Ok(());
        }
        let Some((client, located)) = self.open(call, disk).await.optional()? else { return Ok(()) };
        let (image, node) = (&located.image, &visit.node);
        let Some(metadata) = client.metadata(image).await.optional()? else { return Ok(()) };
        let is_its_client = |it: &Trace| it.node == *node && matches!(it.clue, Clue::Client { .. });
        if clients::traces(metadata).iter().any(is_its_client) {
            return Ok(());
        }
        let cause = format!("node {node} has recorded no client of image {image}, so it cannot be fenced");
        Err(Error::new(ErrorClass::Conflict, cause)
            .advise("Power the machine off, and taint the node yourself"))
    }
}

impl Holders {
    async fn of(client: &Client<'_>, image: &Image, info: &Info) -> Result<Self, Error> {
        // Alone, since other commands watch the image while they run.
        let watchers = client.watchers(image, info).await?;
        let (metadata, locks) = futures::try_join!(client.metadata(image), client.locks(image))?;
        Ok(Self { watchers, traces: clients::traces(metadata), locks })
    }

    /// Each with its node.
    fn clues(&self) -> impl Iterator<Item = (&str, Clue)> {
        let of_locks =
            self.locks.iter().filter_map(|lock| Some((lock.node()?, Clue::Host(lock.address.host()))));
        self.traces.iter().map(|trace| (trace.node.as_str(), trace.clue)).chain(of_locks)
    }

    fn nodes_behind(&self, watcher: Address) -> impl Iterator<Item = &str> {
        self.clues().filter(move |(_, clue)| clue.covers(watcher)).map(|(node, _)| node)
    }

    fn require_none_but(&self, visit: &Visit, image: &Image) -> Result<(), Error> {
        if let Some(node) = self.locks.iter().filter_map(Lock::node).find(|node| *node != visit.node) {
            let error = Error::new(
                ErrorClass::Conflict,
                format!("the kubelet of node {node} has locked image {image}"),
            );
            return Err(
                error.advise("Once that node has unmapped it or is off, remove the lock with `rbd lock rm`")
            );
        }
        for &watcher in &self.watchers {
            let nodes = Vec::from_iter(self.nodes_behind(watcher));
            let whose = match nodes.first() {
                _ if nodes.contains(&visit.node.as_str()) => continue,
                None if visit.addresses.contains(&watcher.host()) => continue,
                None => String::new(),
                Some(node) => format!(" on node {node}"),
            };
            let error =
                Error::new(ErrorClass::Conflict, format!("image {image} is open at {watcher}{whose}"));
            return Err(error.advise(clients::WATCHER_ADVICE));
        }
        Ok(())
    }

    /// Whom to fence. A watcher counts only if it is on the host that this node recorded, and no other node did.
    fn clients_of(&self, visit: &Visit, image: &Image) -> Result<Vec<Address>, Error> {
        let (node, volume) = (visit.node.as_str(), &visit.volume);
        if volume.access == Access::ReadOnlyMany {
            return Ok(Vec::new());
        }
        let (mut clients, mut host) = (Vec::new(), None);
        for (_, clue) in self.clues().filter(|(whose, _)| *whose == node) {
            match clue {
                Clue::Client { address, .. } => clients.push(address),
                Clue::Host(address) => {
                    host = Some(address);
                    let is_its =
                        |it: &Address| clue.covers(*it) && self.nodes_behind(*it).all(|whose| whose == node);
                    clients
                        .extend(self.watchers.iter().copied().filter(|it| it.is_one_client() && is_its(it)));
                }
            }
        }
        clients.sort();
        clients.dedup();
        if !clients.is_empty() || volume.access.is_shared() {
            return Ok(clients);
        }
        let known = host.map_or("no client".into(), |host| format!("only its host, {host}"));
        let cause = format!(
            "node {node} may still have image {image} mapped, and recorded {known}, so it cannot be fenced"
        );
        Err(Error::new(ErrorClass::Conflict, cause).advise(
            "Power the machine off or blocklist it, then annotate the VolumeAttachment with hawser.dev/unmapped=true",
        ))
    }
}
