//! Tags, through Resource Manager's own API for them. Unlike an update of the disk, it names only those that change.

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, Operation, Properties, Reply, TagChanges, Tagger};
use reqwest::Method;
use serde_json::json;

use super::{Arm, actions, disk_record::DiskRecord, missing};
use crate::{
    manager::Request,
    plan::tags::{self, Difference},
};

#[async_trait]
impl Tagger for Arm {
    async fn retag(&self, call: Call<'_>, disk: &DiskId, changes: &TagChanges) -> Result<Reply, Error> {
        let record: DiskRecord = self.get(call, disk.as_str()).await?.ok_or_else(|| missing(disk))?;
        if record.is("Updating") {
            return Ok(Reply::Pending(Operation::new(disk.as_str())));
        }
        let current = record.current().tags;
        let difference = Difference::between(&current, changes);
        if difference.is_empty() {
            return Ok(Reply::AlreadySo);
        }
        tags::check_count(&difference.applied_to(current))?;
        // Removals go first, since they may make the room.
        for (operation, tags) in [("Delete", &difference.removed), ("Merge", &difference.set)] {
            if !tags.is_empty() && !self.patch_tags(call, disk, operation, tags).await? {
                break;
            }
        }
        Ok(Reply::Accepted)
    }
}

impl Arm {
    /// Whether Azure has finished. Until then the disk takes no other change.
    async fn patch_tags(
        &self,
        call: Call<'_>,
        disk: &DiskId,
        operation: &str,
        tags: &Properties,
    ) -> Result<bool, Error> {
        let url = self
            .wire
            .url(&format!("{disk}/providers/Microsoft.Resources/tags/default"), "api-version=2021-04-01");
        let body = json!({"operation": operation, "properties": {"tags": tags}});
        let request = Request::new(Method::PATCH, url).json(body.to_string());
        Ok(self.wire.change(call, &actions::UPDATE_TAGS, request).await?.status != 202)
    }
}
