//! Copies a claim's chosen labels to its disk.

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{DiskId, Provider, Reply, TagChanges, TagRules};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::Context;
use crate::{
    cache::View,
    kube_api::Part,
    objects::{Claim, Key, Object, PersistentVolume},
    problem::Problem,
    queue::{Goal, Job, Work},
    records::{self, Tagged},
    report::{Activity, Reason, Success},
};

pub(super) struct Tags {
    pub(super) cx: Arc<Context>,
}

#[derive(Debug)]
pub(super) struct Step {
    pv: Arc<PersistentVolume>,
    claim: Arc<Claim>,
    disk: DiskId,
    record: Tagged,
    /// The record is stored, and the cloud is next.
    is_recorded: bool,
}

pub(super) struct Memory {
    last_sent: Option<Instant>,
}

impl Default for Memory {
    /// An earlier leader, or the task of the volume's last claim, may have sent a change just now.
    fn default() -> Self {
        Self { last_sent: Some(Instant::now()) }
    }
}

/// Why one of `labels` cannot be copied to the provider's disks, if one cannot.
pub fn check_copied_labels(provider: &dyn Provider, labels: &[String]) -> Result<(), String> {
    let (Some(rules), driver) = (provider.tag_rules(), provider.driver().name) else { return Ok(()) };
    let mut taken = BTreeMap::new();
    for label in labels {
        let key = rules
            .tag_key(label)
            .map_err(|error| format!("label {label} cannot be a tag of {driver}: {}", error.cause))?;
        if let Some(other) = taken.insert(key, label).filter(|other| *other != label) {
            return Err(format!("labels {other} and {label} would be one tag of {driver}"));
        }
    }
    Ok(())
}

fn decide(view: View<'_>, key: &Key, labels: &[String]) -> Option<Work<Step>> {
    let rules = view.provider.tag_rules().filter(|_| !labels.is_empty())?;
    let claim = view.claims.get(key).filter(|claim| !claim.metadata.is_deleting())?;
    let pv = view.bound_volume(claim).filter(|pv| pv.is_served_by(view.driver.name))?;
    let (disk, _) = view.disk_of(pv).ok()?;
    let mut wanted = wanted(rules, claim, labels);
    if !wanted.tags.is_empty() && view.volumes_naming(&disk).any(|other| other.name() != pv.name()) {
        wanted = Tagged { refused: vec!["another volume names the disk too".into()], ..Tagged::default() };
    }
    let goal = Goal::new(&claim.metadata.uid, &wanted.tags);
    let work = |next| Some(Work { activity: Activity::Tag, subject: claim.subject(), goal, next });
    let stored = match records::decode::<Tagged>(&pv.metadata, records::TAGS) {
        Ok(stored) => stored.unwrap_or_default(),
        Err(problem) => return work(Err(problem)),
    };

    // Only what we have written, or may have, is ever removed.
    let mut tags = TagChanges::from_iter(stored.tags.keys().map(|key| (key.clone(), None)));
    tags.extend(wanted.tags);
    let record = Tagged { pending: stored.pending || tags != stored.tags, tags, refused: wanted.refused };
    let is_recorded = record == stored;
    if is_recorded && !record.pending {
        return None;
    }
    // Some clouds take one change to a disk at a time, and a pod's comes first.
    let is_moving = view
        .attachments_of_volume(pv.name())
        .any(|one| !one.status.attached && one.status.attach_error.is_none());
    if is_recorded && is_moving {
        return work(Err(Problem::Attaching));
    }
    work(Ok(Step { pv: Arc::clone(pv), claim: Arc::clone(claim), disk, record, is_recorded }))
}

fn wanted(rules: &dyn TagRules, claim: &Claim, labels: &[String]) -> Tagged {
    let mut wanted = Tagged::default();
    for (label, value) in labels.iter().filter_map(|label| Some((label, claim.metadata.labels.get(label)?))) {
        match rules.check_tag_value(value).and_then(|()| rules.tag_key(label)) {
            Ok(key) => _ = wanted.tags.insert(key, Some(value.into())),
            Err(error) => wanted.refused.push(format!("label {label}={value}: {}", error.cause)),
        }
    }
    wanted
}

impl Job for Tags {
    const QUEUE: &'static str = "tag";
    type Step = Step;
    type Memory = Memory;

    fn decide(&self, key: &Key) -> Option<Work<Step>> {
        self.cx.look(|view| decide(view, key, &self.cx.settings.copied_labels))
    }

    async fn act(&self, step: &Step, memory: &mut Memory) -> Result<Option<Success>, Problem> {
        if step.is_recorded {
            self.retag(step, memory).await
        } else {
            self.record(step, memory).await.map(|()| None)
        }
    }
}

impl Tags {
    async fn record(
        &self,
        Step { pv, claim, record, .. }: &Step,
        memory: &mut Memory,
    ) -> Result<(), Problem> {
        let before = records::decode::<Tagged>(&pv.metadata, records::TAGS)?.unwrap_or_default();
        self.store(pv, record).await?;
        if !before.pending {
            memory.last_sent = None;
        }
        for refusal in record.refused.iter().filter(|refusal| !before.refused.contains(refusal)) {
            self.cx.report.note(
                &claim.subject(),
                Reason::TagRefused,
                &format!("Not copied to the disk: {refusal}"),
            );
        }
        Ok(())
    }

    async fn retag(
        &self,
        Step { pv, disk, record, .. }: &Step,
        memory: &mut Memory,
    ) -> Result<Option<Success>, Problem> {
        let (cx, dispatcher) = (&self.cx, &self.cx.dispatcher);
        // A read from before an earlier change could show the tags as they are now wanted.
        if let Some(at) = memory.last_sent.filter(|at| !dispatcher.has_settled(*at)) {
            sleep_until(at + dispatcher.policy().read_lag).await;
            return Ok(None);
        }
        let cloud = cx.cloud(pv.modify_secret().or_else(|| pv.gate_secret()).as_ref()).await?;
        cx.kube.confirm(&**pv).await?;
        let (reply, is_settled) =
            (cloud.retag(disk, &record.tags).await, dispatcher.turn(&cloud, disk).await.is_settled());
        if !matches!(reply, Ok(Reply::AlreadySo)) {
            memory.last_sent = Some(Instant::now());
        }
        match reply {
            Ok(Reply::AlreadySo) => {}
            Ok(Reply::Accepted) => return Ok(None),
            Ok(Reply::Pending(operation)) => {
                let outcome = cloud.outcome_of(&operation, &dispatcher.patience("tagging the disk")).await;
                memory.last_sent = Some(Instant::now());
                return outcome?.map(|()| None).map_err(Problem::from);
            }
            Err(error) if error.class == hawser_provider::ErrorClass::NotFound && !is_settled => {
                return Err(Problem::Confirming);
            }
            Err(error) => return Err(error.into()),
        }

        let mut confirmed = Tagged { pending: false, ..record.clone() };
        confirmed.tags.retain(|_, value| value.is_some());
        self.store(pv, &confirmed).await?;
        let tags = Vec::from_iter(
            confirmed.tags.iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?))),
        );
        let tags = if tags.is_empty() { "no tag from a label".into() } else { tags.join(", ") };
        Ok(Some(Success::new(Reason::VolumeTagged, format!("Disk {disk} has {tags}"))))
    }

    async fn store(&self, pv: &PersistentVolume, record: &Tagged) -> Result<(), Problem> {
        let text = (*record != Tagged::default()).then(|| records::encode(record));
        self.cx
            .kube
            .patch(pv, Part::Object, json!({"metadata": {"annotations": {records::TAGS: text}}}))
            .await
    }
}
