//! Compares every attachment with the cloud, a page of disks to a call.
//!
//! A round changes nothing but a published size. What it doubts goes to the attachment's own job, which reads
//! again while it holds the disk's turn.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hawser_provider::{AttachRules, AttachmentState, Device, Disk, DiskId, MachineId};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Context,
    attachment::{
        Attachments,
        decide::{self, Wanted},
    },
    sizes::{Drift, Drifts},
};
use crate::{
    cache::View,
    dispatch::Urgency,
    objects::{Key, Object, SecretRef, VolumeAttachment},
    problem::{Holder, Problem},
    queue::Queue,
    report::{Activity, Reason, Success},
};

/// What passes between the rounds and the attachments' job.
#[derive(Default)]
pub(super) struct Watchlist {
    suspects: Mutex<BTreeSet<Key>>,
    /// Attachments that are new or were in trouble. Only for these is being found in place worth an event.
    expected: Mutex<BTreeSet<Key>>,
}

impl Watchlist {
    pub(super) fn is_suspect(&self, key: &Key) -> bool {
        self.suspects.lock().contains(key)
    }

    pub(super) fn expect(&self, key: &Key) {
        self.expected.lock().insert(key.clone());
    }

    pub(super) fn rechecked(&self, key: &Key, was_in_trouble: bool) {
        self.suspects.lock().remove(key);
        if was_in_trouble {
            self.expect(key);
        }
    }
}

/// Where a disk is, for an attachment that says it is attached.
#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    Attached,
    Gone,
    HeldBy(MachineId),
    Moved {
        actual: Device,
        published: Device,
    },
    Leaving,
    /// Or on its way back.
    Free,
}

impl Finding {
    /// `None` if nothing keeps the disk from its place.
    pub(crate) fn into_problem(self, view: View<'_>, wanted: &Wanted) -> Option<Problem> {
        let disk = wanted.disk.clone();
        Some(match self {
            Self::Attached | Self::Free => return None,
            Self::Gone => Problem::DiskGone(disk),
            Self::Moved { actual, published } => Problem::WrongDevice { disk, actual, published },
            Self::Leaving => Problem::BeingDetached(disk),
            Self::HeldBy(machine) => {
                let was_recorded = wanted.recorded.as_ref().is_some_and(|target| target.machine == machine);
                let why = match view.hosts.nodes_on(&machine).next() {
                    Some(node) => Holder::Node(node.into()),
                    None if was_recorded => Holder::Predecessor,
                    None => Holder::Outsider,
                };
                Problem::HeldElsewhere { disk, machine, why }
            }
        })
    }
}

pub(crate) fn examine(disk: Option<&Disk>, wanted: &Wanted, published: Option<&Device>) -> Finding {
    let Some(disk) = disk else { return Finding::Gone };
    // Even a shared disk waits for the node's former machine to let go.
    let former = wanted.recorded.as_ref().map(|target| &target.machine);
    let blocks = |machine: &&MachineId| {
        **machine != wanted.machine && (!wanted.volume.access.is_shared() || Some(*machine) == former)
    };
    if let Some(other) = disk.attachments.iter().map(|held| &held.machine).find(blocks) {
        return Finding::HeldBy(other.clone());
    }
    let Some(held) = disk.attachment_to(&wanted.machine) else { return Finding::Free };
    match (held.state, &held.device, published) {
        (AttachmentState::Detaching, ..) => Finding::Leaving,
        (_, Some(actual), Some(published)) if actual != published => {
            Finding::Moved { actual: actual.clone(), published: published.clone() }
        }
        (AttachmentState::Attaching | AttachmentState::Failed, ..) => Finding::Free,
        (AttachmentState::Attached, ..) => Finding::Attached,
    }
}

pub(super) async fn run(cx: Arc<Context>, watchlist: Arc<Watchlist>, queue: Arc<Queue<Attachments>>) {
    let Some(rules) = cx.provider.attach_rules() else { return };
    let mut drifts = Drifts::default();
    loop {
        tokio::time::sleep(cx.settings.verify_interval).await;
        let round = Round { cx: &cx, rules, watchlist: &watchlist, queue: &queue, started: Instant::now() };
        cx.run_round(Activity::Verify, Urgency::Background.applied_to(round.run(&mut drifts))).await;
    }
}

struct Round<'a> {
    cx: &'a Context,
    rules: &'a dyn AttachRules,
    watchlist: &'a Watchlist,
    queue: &'a Arc<Queue<Attachments>>,
    started: Instant,
}

/// Attachments of one account, by disk.
type Page = BTreeMap<DiskId, Vec<Arc<VolumeAttachment>>>;

#[derive(Default)]
struct Findings {
    mismatches: usize,
    drifted: Vec<Drift>,
    failure: Option<Problem>,
}

impl Round<'_> {
    /// A page that cannot be read is skipped, and fails the round once the others are done.
    async fn run(&self, drifts: &mut Drifts) -> Result<(), Problem> {
        let (mut pages, mut findings) = (BTreeMap::<Option<SecretRef>, Page>::new(), Findings::default());
        for attachment in self.attached() {
            tokio::task::coop::consume_budget().await;
            let Some((secret, disk)) = self.locate(&attachment) else { continue };
            let page = pages.entry(secret.clone()).or_default();
            page.entry(disk).or_insert_with(|| Vec::with_capacity(1)).push(attachment);
            if page.len() >= self.cx.dispatcher.policy().read_batch {
                self.compare(secret.as_ref(), std::mem::take(page), &mut findings).await;
            }
        }
        for (secret, page) in pages.into_iter().filter(|(_, page)| !page.is_empty()) {
            self.compare(secret.as_ref(), page, &mut findings).await;
        }
        let corrected = drifts.settle(self.cx, &findings.drifted, self.started).await;
        findings.failure.map_or(Ok(()), Err)?;
        self.cx.report.metrics.verified(self.cx.report.driver, findings.mismatches);
        corrected
    }

    /// Node by node, so that a page meets few machines. It also drops from the watchlist what has gone since.
    fn attached(&self) -> Vec<Arc<VolumeAttachment>> {
        let mut attached = self.cx.look(|view| {
            for list in [&self.watchlist.suspects, &self.watchlist.expected] {
                list.lock().retain(|key| view.attachments.get(key).is_some());
            }
            let ours = view.attachments.values().filter(|one| one.spec.attacher == view.driver.name);
            Vec::from_iter(ours.filter(|one| is_live(one)).cloned())
        });
        attached.sort_by(|a, b| a.node().cmp(b.node()));
        attached
    }

    /// The secret that selects the attachment's account, and its disk.
    fn locate(&self, attachment: &Arc<VolumeAttachment>) -> Option<(Option<SecretRef>, DiskId)> {
        self.cx.look(|view| {
            let Wanted { pv, disk, .. } = decide::wanted(view, self.rules, attachment).ok()?;
            Some((pv.publish_secret().filter(|_| view.driver.takes_secrets), disk))
        })
    }

    async fn compare(&self, secret: Option<&SecretRef>, page: Page, findings: &mut Findings) {
        let cloud = match self.cx.cloud(secret).await {
            Ok(cloud) => cloud,
            Err(problem) => {
                findings.failure = Some(problem);
                return;
            }
        };
        let (ids, attachments): (Vec<_>, Vec<_>) = page.into_iter().unzip();
        for (attachments, answer) in attachments.iter().zip(cloud.survey_disks(&ids).await) {
            tokio::task::coop::consume_budget().await;
            match answer {
                Ok(disk) => {
                    findings.mismatches +=
                        attachments.iter().filter(|one| self.is_amiss(one, disk.as_ref())).count();
                    let drifted = attachments.iter().filter_map(|one| Drift::of(one, &cloud, disk.as_ref()?));
                    findings.drifted.extend(drifted);
                }
                Err(error) => findings.failure = Some(error.into()),
            }
        }
    }

    fn is_amiss(&self, seen: &VolumeAttachment, disk: Option<&Disk>) -> bool {
        let Some(attachment) = self.cx.kube.latest(seen).filter(|now| is_live(now)) else { return false };
        let Ok(wanted) = self.cx.look(|view| decide::wanted(view, self.rules, &attachment)) else {
            return false;
        };
        let (key, published) = (attachment.meta().key(), attachment.published_device(self.rules));
        if examine(disk, &wanted, published.as_ref()) != Finding::Attached {
            if self.cx.dispatcher.is_in_flux(&wanted.disk) && !self.watchlist.is_suspect(&key) {
                return false;
            }
            self.watchlist.suspects.lock().insert(key.clone());
            self.queue.poke(&key);
            return true;
        }
        if self.watchlist.expected.lock().remove(&key) {
            let message = format!("The cloud confirms disk {} on node {}", wanted.disk, attachment.node());
            let subject = self.cx.look(|view| decide::subject(view, &attachment));
            let success = Success::new(Reason::VolumeVerified, message);
            self.cx.report.succeeded(Activity::Verify, &subject, success, self.started.elapsed());
        }
        false
    }
}

pub(crate) fn is_live(attachment: &VolumeAttachment) -> bool {
    attachment.status.attached && !attachment.metadata.is_deleting()
}
