//! Tags. GCE changes them by an operation, and the others at once.

use std::collections::BTreeMap;

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, Reply, TagChanges, TagRules, Tagger};

use super::{
    Cloud, Flavour, ModelProvider, Order, Truth,
    changes::{Work, handle, not_found},
};
use crate::{
    options::OWNER,
    weather::{Query, Weather},
};

/// A value that a label can have, and a tag cannot.
pub(crate) const UNFIT_VALUE: &str = "Red";

impl TagRules for ModelProvider {
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        if label == OWNER { Err(Error::invalid("it marks ownership")) } else { Ok(label.into()) }
    }

    fn check_tag_value(&self, value: &str) -> Result<(), Error> {
        if value == UNFIT_VALUE { Err(Error::invalid("it has a capital")) } else { Ok(()) }
    }
}

#[async_trait]
impl Tagger for ModelProvider {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        let (id, asked) = (disk.clone(), changes.clone());
        let look = self.read(call, Query::Disks, move |cloud, seen| cloud.already(seen.truth, &id, &asked));
        if let Some(reply) = look.await?? {
            return Ok(reply);
        }
        let (id, asked, order) = (disk.clone(), changes.clone(), Order::Tag(disk.clone(), changes.clone()));
        self.change(call, order, move |cloud, weather| cloud.retag(id, asked, weather)).await
    }
}

impl Cloud {
    /// The reply, if `truth` leaves nothing to send.
    fn already(&self, truth: &Truth, id: &DiskId, changes: &TagChanges) -> Result<Option<Reply>, Error> {
        let tags = &truth.disks.get(id).ok_or_else(|| not_found("disk"))?.tags;
        Ok(match self.running(|work| matches!(work, Work::Tag { disk, .. } if disk == id)) {
            Some(job) => Some(Reply::Pending(handle(job.number))),
            None => changes.iter().all(|(key, to)| tags.get(key) == to.as_ref()).then_some(Reply::AlreadySo),
        })
    }

    fn retag(&mut self, disk: DiskId, changes: TagChanges, weather: &Weather) -> Result<Reply, Error> {
        self.truth().disks.get(&disk).ok_or_else(|| not_found("disk"))?;
        if self.flavour == Flavour::Gce {
            return Ok(Reply::Pending(handle(self.begin(Work::Tag { disk, changes }, weather))));
        }
        self.edit_disk(&disk, |disk| apply(&changes, &mut disk.tags));
        Ok(Reply::Accepted)
    }
}

pub(super) fn apply(changes: &TagChanges, tags: &mut BTreeMap<String, String>) {
    for (key, value) in changes {
        match value {
            Some(value) => tags.insert(key.clone(), value.clone()),
            None => tags.remove(key),
        };
    }
}
