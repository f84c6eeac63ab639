//! `hawser audit`: where the cluster and the cloud disagree.
//!
//! The two are not read at one instant, so work in progress looks like disagreement. What is found is therefore
//! looked at again, and reported only if it still holds.

mod compare;
mod evidence;

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use self::{compare::Comparison, evidence::Evidence};
use super::{InspectError, Inspector};

/// From the first look at the cloud to the second. Most attaches and deletes take less.
const SECOND_LOOK: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Audit {
    pub time: Timestamp,
    pub cluster_id: String,
    pub checked: Vec<Checked>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub unread: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Checked {
    pub driver: &'static str,
    pub volumes: usize,
    /// Those that the cloud listed, of any cluster.
    pub disks: usize,
    pub snapshots: usize,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    pub kind: FindingKind,
    pub driver: &'static str,
    /// The cloud's ID, or an object as kubectl names it.
    pub object: String,
    pub bytes: Option<u64>,
    pub since: Option<Timestamp>,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    MissingDisk,
    MissingSnapshot,
    AttachedOnlyInCluster,
    AttachedOnlyInCloud,
    SizeDiffers,
    StuckFinalizer,
    OrphanedDisk,
    OrphanedSnapshot,
    UnattributedDisk,
    UnattributedSnapshot,
    HeldDisk,
}

impl FindingKind {
    /// What is unattributed may be anyone's, and in good use. What is held is meant to be.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::UnattributedDisk | Self::UnattributedSnapshot | Self::HeldDisk)
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::MissingDisk => "Restore the disk from a backup, or delete the claim",
            Self::HeldDisk => "It is billed until it expires. See hawser trash list",
            Self::MissingSnapshot => "Delete the VolumeSnapshot, since it cannot be restored",
            Self::AttachedOnlyInCluster => {
                "Run hawser why on the claim. Its pod has lost the disk, and needs a restart"
            }
            Self::AttachedOnlyInCloud => "Detach the disk in the cloud once nothing on that machine uses it",
            Self::SizeDiffers => "If the disk is the larger, raise the claim's request to its size",
            Self::StuckFinalizer => "Run hawser why on it. Removing a finalizer by hand can leak a disk",
            Self::OrphanedDisk | Self::OrphanedSnapshot => {
                "Delete it in the cloud if its data is not needed. The policy Retain leaves such things on purpose"
            }
            Self::UnattributedDisk | Self::UnattributedSnapshot => {
                "Nothing shows which cluster it belongs to, so another may be using it"
            }
        }
    }
}

impl Inspector {
    /// A finalizer is stuck once its object has been deleted for `stuck_after`.
    pub async fn audit(&mut self, stuck_after: Duration) -> Result<Audit, InspectError> {
        let (mut gathered, mut checked) = (Vec::new(), Vec::new());
        for lens in self.lenses() {
            let evidence = Evidence::gather(lens).await;
            let (disks, snapshots) = (evidence.disks.len(), evidence.snapshots.len());
            checked.push(Checked {
                driver: lens.driver(),
                volumes: lens.volumes().count(),
                disks,
                snapshots,
            });
            gathered.push(evidence);
        }
        let mut compared = self.compare(&gathered, stuck_after);
        if compared.iter().any(Comparison::rests_on_the_cloud) {
            let second_look = tokio::time::Instant::now() + SECOND_LOOK;
            self.refresh().await?;
            (self.progress)("Confirming the findings");
            tokio::time::sleep_until(second_look).await;
            for ((lens, evidence), first) in self.lenses().zip(&mut gathered).zip(&compared) {
                evidence.read_again(lens, &first.disks, &first.snapshots).await;
            }
            let identify = |finding: &Finding| (finding.kind, finding.driver, finding.object.clone());
            let suspected = BTreeSet::from_iter(compared.iter().flat_map(|it| &it.findings).map(identify));
            compared = self.compare(&gathered, stuck_after);
            compared
                .iter_mut()
                .for_each(|it| it.findings.retain(|found| suspected.contains(&identify(found))));
        }

        let notes = compared.iter_mut().filter_map(|comparison| comparison.note.take()).collect();
        let mut findings = Vec::from_iter(compared.into_iter().flat_map(|comparison| comparison.findings));
        findings.sort_by_key(|finding| (finding.kind, finding.since));
        let cluster_id = self.cluster_id.clone();
        Ok(Audit { time: self.now, cluster_id, checked, findings, notes, unread: self.unread() })
    }

    fn compare(&self, gathered: &[Evidence], stuck_after: Duration) -> Vec<Comparison> {
        self.lenses()
            .zip(gathered)
            .map(|(lens, evidence)| Comparison::of(lens, evidence, stuck_after))
            .collect()
    }
}
