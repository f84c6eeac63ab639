//! `hawser why`: the chain from a pod to its disk, and the link that blocks.

mod diagnose;
mod tags;
mod trail;
mod verdict;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde::Serialize;

use self::trail::{Start, Trail};
pub use self::verdict::{Evidence, Verdict};
use super::{Actor, InspectError, Inspector, Leadership, pods};
use crate::{
    kube_api::timely,
    objects::{Key, Object},
    problem::Problem,
};

const TRAILS_AT_ONCE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Pod { namespace: String, name: String },
    Claim { namespace: String, name: String },
    Volume(String),
    Attachment(String),
    Node(String),
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// One for each volume and each node that wants it.
    pub chains: Vec<Chain>,
    pub notes: Vec<String>,
    pub unread: Vec<String>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    pub links: Vec<Link>,
    /// `None` if nothing is in the way.
    pub verdict: Option<Verdict>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    pub part: Part,
    /// Empty for one that does not exist yet.
    pub name: String,
    pub state: String,
    pub health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Pod,
    Claim,
    Volume,
    Attachment,
    Node,
    Disk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Ok,
    /// It has yet to get there, for a cause in another link.
    Pending,
    /// For something that passes by itself.
    Waiting,
    Blocked,
    Unknown,
}

/// By driver. One whose leases cannot be read is left out.
type Leaders = Vec<(&'static str, Leadership)>;

impl Inspector {
    pub async fn why(&self, target: &Target) -> Result<Explanation, InspectError> {
        let (mut notes, mut leaders) = (Vec::new(), Leaders::new());
        let starts = self.starts(target, &mut notes).await?;
        for lens in self.lenses() {
            leaders.extend(lens.leadership().await.map(|leadership| (lens.driver(), leadership)));
        }
        (self.progress)("Asking the cloud");
        let follow = async |start| {
            let trail = Trail::follow(self, &leaders, start).await;
            let verdict = trail.diagnose().await;
            let chain = Chain { links: trail.links(verdict.as_ref()), verdict };
            (trail.lens.map(|lens| lens.driver()), trail.tag_notes().await, chain)
        };
        let followed: Vec<_> = stream::iter(starts).map(follow).buffered(TRAILS_AT_ONCE).collect().await;
        let (drivers, tag_notes, chains): (Vec<_>, Vec<_>, Vec<_>) = followed.into_iter().collect();
        notes.extend(BTreeSet::from_iter(tag_notes.concat()));
        for (driver, leadership) in leaders.iter().filter(|(driver, _)| drivers.contains(&Some(*driver))) {
            notes.extend(match leadership.acting {
                Actor::Hawser => None,
                Actor::Vendor => Some(format!("The vendor's controller acts for {driver}")),
                Actor::Both => {
                    Some(format!("Both Hawser and the vendor's controller act for {driver}. Stop one"))
                }
                Actor::Nobody => Some(format!("No controller acts for {driver}")),
            });
        }
        Ok(Explanation { chains, notes, unread: self.unread() })
    }

    async fn starts(&self, target: &Target, notes: &mut Vec<String>) -> Result<Vec<Start>, InspectError> {
        let missing = |kind, key: &Key| InspectError::NotFound(format!("{kind} {key}"));
        match target {
            Target::Pod { namespace, name } => {
                let pod =
                    timely(Api::<Pod>::namespaced(self.client.clone(), namespace).get_opt(name)).await?;
                let starts = Start::all_of(&pod.ok_or_else(|| missing("pod", &Key::new(namespace, name)))?);
                notes.extend(starts.is_empty().then(|| "The pod has no PersistentVolumeClaim".into()));
                Ok(starts)
            }
            Target::Claim { namespace, name } => {
                let key = Key::new(namespace, name);
                let claim = self.cache.claims.get(&key).ok_or_else(|| missing("claim", &key))?;
                Ok(self.starts_around(Some(key), &claim.spec.volume_name).await)
            }
            Target::Volume(name) => {
                let pv =
                    self.cache.volumes.named(name).ok_or_else(|| missing("volume", &Key::cluster(name)))?;
                let claim = self.cache.claim_of(pv).map(|claim| claim.metadata.key());
                Ok(self.starts_around(claim, name).await)
            }
            Target::Attachment(name) => {
                let attachment = self.cache.attachments.named(name);
                let attachment = attachment.ok_or_else(|| missing("attachment", &Key::cluster(name)))?;
                let pv = attachment.volume_name().and_then(|volume| self.cache.volumes.named(volume));
                let pv =
                    pv.ok_or_else(|| missing("the PersistentVolume of attachment", &Key::cluster(name)))?;
                let claim = self.cache.claim_of(pv).map(|claim| claim.metadata.key());
                let mut starts = self.starts_around(claim, pv.name()).await;
                starts.retain(|start| start.node.as_deref() == Some(attachment.node()));
                Ok(starts)
            }
            Target::Node(name) => {
                let starts = self.starts_on(name).await;
                if self.cache.nodes.named(name).is_none() && starts.is_empty() {
                    return Err(missing("node", &Key::cluster(name)));
                }
                notes.extend(starts.is_empty().then(|| "No volume is on the node, or wanted there".into()));
                for lens in self
                    .lenses()
                    .filter(|lens| lens.view.hosts.get(name).is_some_and(|it| it.node_id.is_none()))
                {
                    notes.push(format!("{}: {}", lens.driver(), Problem::NodeUnregistered(name.clone())));
                }
                Ok(starts)
            }
        }
    }

    /// Each pod of the claim, and each attachment of the volume that is for none of them.
    async fn starts_around(&self, claim: Option<Key>, volume: &str) -> Vec<Start> {
        let users = match &claim {
            Some(claim) => self.pods_using(claim).await,
            None => Vec::new(),
        };
        let start = Start { claim, volume: Some(volume.into()), ..Start::default() };
        let served = BTreeSet::from_iter(users.iter().filter_map(pods::node_of));
        let others = self.cache.attachments_of_volume(volume).filter(|one| !served.contains(one.node()));
        let others = others.map(|one| Start { node: Some(one.node().into()), ..start.clone() });
        let starts = Vec::from_iter(users.iter().map(|pod| start.clone().for_pod(pod)).chain(others));
        if starts.is_empty() { vec![start] } else { starts }
    }

    async fn starts_on(&self, node: &str) -> Vec<Start> {
        // Its name goes into a field selector.
        let is_known = self.cache.nodes.named(node).is_some();
        let users = if is_known { self.pods_on(node).await } else { Vec::new() };
        let mut starts = Vec::from_iter(users.iter().flat_map(Start::all_of));
        let attachments = self.cache.attachments.values().filter(|one| one.node() == node);
        for pv in attachments.filter_map(|one| self.cache.volumes.named(one.volume_name()?)) {
            let claim = self.cache.claim_of(pv).map(|claim| claim.metadata.key());
            if claim.is_none() || starts.iter().all(|start| start.claim != claim) {
                starts.push(Start {
                    pod: None,
                    claim,
                    volume: Some(pv.name().into()),
                    node: Some(node.into()),
                });
            }
        }
        starts
    }
}
