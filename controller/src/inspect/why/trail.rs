//! The objects along one chain, and what each is like.

use std::sync::Arc;

use hawser_provider::{Disk, DiskId, DiskState};
use k8s_openapi::api::core::v1::Pod;

use super::{Health, Leaders, Link, Part, Verdict};
use crate::{
    inspect::{Inspector, Leadership, Lens, pods},
    kube_api,
    objects::{Claim, Key, NodeUse, Object, PersistentVolume, VolumeAttachment, zones},
};

/// What is known of a chain before it is followed.
#[derive(Clone, Default)]
pub(super) struct Start {
    pub(super) pod: Option<Arc<Pod>>,
    pub(super) claim: Option<Key>,
    pub(super) volume: Option<String>,
    pub(super) node: Option<String>,
}

impl Start {
    pub(super) fn all_of(pod: &Pod) -> Vec<Self> {
        pods::claims_of(pod)
            .map(|claim| Self { claim: Some(claim), ..Self::default() }.for_pod(pod))
            .collect()
    }

    pub(super) fn for_pod(self, pod: &Pod) -> Self {
        Self { pod: Some(Arc::new(pod.clone())), node: pods::node_of(pod).map(Into::into), ..self }
    }
}

pub(super) struct Trail<'a> {
    pub(super) inspector: &'a Inspector,
    /// `None` for a driver that is not being looked at.
    pub(super) lens: Option<Lens<'a>>,
    pub(super) leadership: Option<&'a Leadership>,
    pub(super) pod: Option<Arc<Pod>>,
    pub(super) claim_key: Option<Key>,
    pub(super) claim: Option<&'a Arc<Claim>>,
    pub(super) pv: Option<&'a Arc<PersistentVolume>>,
    pub(super) attachment: Option<&'a Arc<VolumeAttachment>>,
    pub(super) node: Option<String>,
    /// `None` if the Node is gone or cannot be read.
    pub(super) node_use: Option<NodeUse>,
    pub(super) disk_id: Option<DiskId>,
    /// The outer `None` is a disk that could not be read.
    pub(super) disk: Option<Option<Disk>>,
}

impl<'a> Trail<'a> {
    pub(super) async fn follow(inspector: &'a Inspector, leaders: &'a Leaders, start: Start) -> Self {
        let cache = &inspector.cache;
        let claim = start.claim.as_ref().and_then(|key| cache.claims.get(key));
        let volume = start.volume.as_deref().or(claim.map(|claim| &*claim.spec.volume_name));
        let pv = volume.and_then(|name| cache.volumes.named(name));
        let driver = match pv {
            Some(pv) => pv.spec.csi.as_ref().map(|csi| csi.driver.as_str()),
            None => claim
                .and_then(|claim| cache.classes.named(claim.class_name()))
                .map(|it| it.provisioner.as_str()),
        };
        let lens = driver.and_then(|driver| inspector.lens(driver));
        let node = start.node.or_else(|| claim.filter(|it| it.is_unbound())?.selected_node().map(Into::into));
        let attachment = pv.zip(node.as_ref()).and_then(|(pv, node)| {
            cache.attachments_of_volume(pv.name()).find(|attachment| attachment.node() == node)
        });
        let disk_id = lens.zip(pv).and_then(|(lens, pv)| Some(lens.view.disk_of(pv).ok()?.0));
        let disk = async {
            let (lens, id) = (lens?, disk_id.as_ref()?);
            lens.known(lens.cloud(lens.secret_of(pv?).as_ref()).await?.disk(id).await)
        };
        let node_use = async { inspector.node_use(node.as_ref()?).await };
        let (disk, node_use) = futures::join!(disk, node_use);
        let leadership = leaders.iter().find(|(driver, _)| lens.is_some_and(|lens| lens.driver() == *driver));
        Self {
            inspector,
            lens,
            leadership: leadership.map(|(_, leadership)| leadership),
            pod: start.pod,
            claim_key: start.claim,
            claim,
            pv,
            attachment,
            node,
            node_use,
            disk_id,
            disk,
        }
    }

    /// Whether Kubernetes makes a VolumeAttachment for such a volume.
    pub(super) fn needs_attachment(&self) -> bool {
        self.lens.is_some_and(|lens| lens.seat.outline.attaches || lens.seat.outline.has_gate)
    }

    pub(super) fn links(&self, verdict: Option<&Verdict>) -> Vec<Link> {
        let links = [
            self.pod.as_deref().map(pod_link),
            self.claim_key.as_ref().map(|key| self.claim_link(key)),
            Some(self.volume_link()),
            self.attachment_link(),
            self.node_link(verdict),
            self.disk_link(),
        ];
        let mark = |link: Link| match verdict {
            Some(verdict) if verdict.part == link.part => Link { health: verdict.health, ..link },
            _ => link,
        };
        links.into_iter().flatten().map(mark).collect()
    }

    fn claim_link(&self, key: &Key) -> Link {
        let Some(claim) = self.claim else { return link(Part::Claim, key, false, ["does not exist".into()]) };
        let (asked, has) = (
            claim.requested_size().ok(),
            claim.status.capacity.storage.as_ref().and_then(|it| it.size().ok()),
        );
        let size = match (has, asked) {
            (Some(has), Some(asked)) if has < asked => format!("{has}, growing to {asked}"),
            _ => has.or(asked).map(|size| size.to_string()).unwrap_or_default(),
        };
        let class = Some(claim.class_name()).filter(|it| !it.is_empty()).map(|it| format!("class {it}"));
        let facts = [phase(&**claim, &claim.status.phase), size, class.unwrap_or_default()];
        link(Part::Claim, key, claim.status.phase == "Bound", facts)
    }

    fn volume_link(&self) -> Link {
        let Some(pv) = self.pv else { return link(Part::Volume, "", false, ["none".into()]) };
        let driver =
            pv.spec.csi.as_ref().filter(|_| self.lens.is_none()).map(|csi| format!("driver {}", csi.driver));
        let policy = format!("policy {}", pv.spec.persistent_volume_reclaim_policy);
        let facts = [
            phase(&**pv, &pv.status.phase),
            zones(&pv.spec.node_affinity.places()),
            policy,
            driver.unwrap_or_default(),
        ];
        link(Part::Volume, pv.name(), true, facts)
    }

    fn attachment_link(&self) -> Option<Link> {
        let Some(attachment) = self.attachment else {
            let is_due =
                self.needs_attachment() && self.pod.as_deref().is_some_and(|pod| !pods::has_ended(pod));
            return is_due.then(|| link(Part::Attachment, "", false, ["none".into()]));
        };
        let state = match (attachment.metadata.is_deleting(), attachment.status.attached) {
            (true, _) => "detaching",
            (false, true) => "attached",
            (false, false) => "attaching",
        };
        Some(link(Part::Attachment, attachment.name(), state == "attached", [state.into()]))
    }

    fn node_link(&self, verdict: Option<&Verdict>) -> Option<Link> {
        let Some(name) = &self.node else {
            let is_due = self.pod.is_some() || verdict.is_some_and(|verdict| verdict.part == Part::Node);
            return is_due.then(|| link(Part::Node, "", false, ["none".into()]));
        };
        let Some(node) = self.inspector.cache.nodes.named(name) else {
            return Some(link(Part::Node, name, false, ["does not exist".into()]));
        };
        let is_ready = self.node_use.as_ref().is_none_or(NodeUse::is_ready);
        let readiness = self.node_use.as_ref().map_or("", |_| if is_ready { "Ready" } else { "NotReady" });
        let machine = self.lens.and_then(|lens| lens.view.hosts.get(name)?.machine.as_ref().ok());
        let machine = machine.and_then(|id| id.as_str().rsplit('/').next()).filter(|id| id != name);
        let facts =
            [readiness.into(), zones(&[node.metadata.labels.to_map()]), machine.unwrap_or_default().into()];
        Some(link(Part::Node, name, is_ready, facts))
    }

    fn disk_link(&self) -> Option<Link> {
        let Some(id) = &self.disk_id else {
            return self.pv.is_none().then(|| link(Part::Disk, "", false, ["none".into()]));
        };
        let disk = match &self.disk {
            None => {
                return Some(Link {
                    health: Health::Unknown,
                    ..link(Part::Disk, id, false, ["not read".into()])
                });
            }
            Some(None) => return Some(link(Part::Disk, id, false, ["does not exist".into()])),
            Some(Some(disk)) => disk,
        };
        let holders = Vec::from_iter(disk.attachments.iter().map(|held| {
            let node = self.lens.and_then(|lens| lens.view.hosts.nodes_on(&held.machine).next());
            format!("on {}", node.unwrap_or(held.machine.as_str()))
        }));
        let state = match disk.state {
            DiskState::Usable if holders.is_empty() && self.lens?.seat.outline.attaches => "free".into(),
            DiskState::Usable => holders.join(", "),
            other => format!("{other:?}").to_lowercase(),
        };
        let size = Some(disk.size).filter(|size| size.bytes() > 0).map(|size| size.to_string());
        let facts = [size.unwrap_or_default(), zones(&disk.reachable_from), state];
        Some(link(Part::Disk, id, disk.state == DiskState::Usable, facts))
    }
}

impl Inspector {
    pub(super) async fn node_use(&self, name: &str) -> Option<NodeUse> {
        let key = self.cache.nodes.named(name)?.metadata.key();
        kube_api::fetch(&self.client, &key)
            .await
            .map_err(|error| self.miss(format!("nodes: {error}")))
            .ok()?
    }
}

fn pod_link(pod: &Pod) -> Link {
    let phase = if pod.metadata.deletion_timestamp.is_some() { "Terminating" } else { pods::phase_of(pod) };
    link(Part::Pod, pods::key_of(pod), matches!(phase, "Running" | "Succeeded"), [phase.into()])
}

fn phase(object: &impl Object, phase: &str) -> String {
    if object.meta().is_deleting() { "Terminating" } else { phase }.into()
}

fn link<const N: usize>(part: Part, name: impl ToString, is_there: bool, facts: [String; N]) -> Link {
    let state = Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join(", ");
    Link { part, name: name.to_string(), state, health: if is_there { Health::Ok } else { Health::Pending } }
}
