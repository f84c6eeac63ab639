//! Tags keep no pod waiting, so what is amiss with them is a note and not a verdict.

use super::trail::Trail;
use crate::{
    objects::Object,
    records::{self, Tagged},
    report::Reason,
};

impl Trail<'_> {
    pub(super) async fn tag_notes(&self) -> Vec<String> {
        let (Some(claim), Some(pv)) = (self.claim, self.pv) else { return Vec::new() };
        let Ok(Some(Tagged { pending, refused, .. })) = records::decode(&pv.metadata, records::TAGS) else {
            return Vec::new();
        };
        let whose = claim.subject();
        let mut notes =
            Vec::from_iter(refused.iter().map(|why| format!("Not copied to the disk of {whose}: {why}")));
        if pending {
            let about = (&claim.metadata.key(), &*claim.metadata.uid);
            let failure =
                self.inspector.last_event(about, &[&Reason::VolumeTagFailed.to_string()], None).await;
            let failure = failure.map(|message| format!(". Last failure: {message}")).unwrap_or_default();
            notes.push(format!("The cloud has yet to confirm the tags of {whose}{failure}"));
        }
        notes
    }
}
