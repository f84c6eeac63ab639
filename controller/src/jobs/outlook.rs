//! What the jobs would do next for an object, for those who only look. Housekeeping is left out.

use jiff::Timestamp;

use super::{attachment, provision, reclaim, resize, snapshot};
use crate::{
    cache::View,
    objects::{Claim, Content, Object, PersistentVolume, VolumeAttachment},
    problem::Problem,
    queue::Work,
    report::{Activity, Subject},
};

pub(crate) struct Outlook {
    pub(crate) activity: Activity,
    /// Where the events go.
    pub(crate) subject: Subject,
    pub(crate) since: Option<Timestamp>,
    /// What the cluster alone shows to be in the way.
    pub(crate) problem: Option<Problem>,
}

impl Outlook {
    pub(crate) fn of_claim(view: View<'_>, claim: &Claim, cluster_id: &str) -> Option<Self> {
        let key = claim.metadata.key();
        let provisioning = provision::pending(view, &key, cluster_id);
        provisioning.map(|work| Self::new(work, claim.metadata.asked_at())).or_else(|| {
            let since = claim.status.conditions.iter().filter_map(|condition| condition.since()).min();
            Some(Self::new(resize::pending(view, &key)?, since))
        })
    }

    pub(crate) fn of_volume(view: View<'_>, pv: &PersistentVolume) -> Option<Self> {
        let since = pv.status.last_phase_transition_time.time();
        Some(Self::new(reclaim::pending(view, &pv.metadata.key())?, since))
    }

    pub(crate) fn of_attachment(view: View<'_>, attachment: &VolumeAttachment) -> Option<Self> {
        let meta = attachment.meta();
        Some(Self::new(attachment::pending(view, &meta.key())?, meta.asked_at()))
    }

    pub(crate) fn of_content(view: View<'_>, content: &Content, cluster_id: &str) -> Option<Self> {
        let meta = content.meta();
        Some(Self::new(snapshot::pending(view, &meta.key(), cluster_id)?, meta.asked_at()))
    }

    pub(crate) fn all(view: View<'_>, cluster_id: &str) -> Vec<Self> {
        let claims = view.claims.values().filter_map(|claim| Self::of_claim(view, claim, cluster_id));
        claims
            .chain(view.volumes.values().filter_map(|pv| Self::of_volume(view, pv)))
            .chain(view.attachments.values().filter_map(|one| Self::of_attachment(view, one)))
            .chain(view.contents.values().filter_map(|content| Self::of_content(view, content, cluster_id)))
            .collect()
    }

    fn new<Step>(work: Work<Step>, since: Option<Timestamp>) -> Self {
        Self { activity: work.activity, subject: work.subject, since, problem: work.next.err() }
    }
}
