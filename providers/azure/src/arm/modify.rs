//! Changing a disk's type, rates, tags and size in one update.

use std::time::Duration;

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, ErrorClass, Modification, Modifier, Operation, Reply};

use super::{Arm, actions, disk_record::DiskRecord, missing};
use crate::{ids::DiskPath, plan::Goal};

/// Azure counts a disk's changes by the day, and need not say when the next is allowed.
const RATIONED_RETRY: Duration = Duration::from_secs(600);

#[async_trait]
impl Modifier for Arm {
    async fn modify(&self, call: Call<'_>, disk: &DiskId, wanted: &Modification) -> Result<Reply, Error> {
        let (path, goal) = (DiskPath::parse(disk.as_str())?, Goal::new(wanted)?);
        let record: DiskRecord = self.get(call, disk.as_str()).await?.ok_or_else(|| missing(disk))?;
        if record.is("Updating") {
            return Ok(Reply::Pending(Operation::new(disk.as_str())));
        }
        let Some(update) = goal.update(&record.current())? else { return Ok(Reply::AlreadySo) };
        let request = self.sdk.update(&path, update);
        self.change(call, &actions::UPDATE_DISK, None, request).await.map_err(explain_ration)
    }
}

fn explain_ration(error: Error) -> Error {
    let text = error.cause.to_lowercase();
    let daily = ["24 hour", "24-hour", "per day", " a day"].iter().any(|phrase| text.contains(phrase));
    if !daily || !matches!(error.class, ErrorClass::Conflict | ErrorClass::Invalid) {
        return error;
    }
    Error::new(ErrorClass::Conflict, format!("Azure rations the changes of each disk ({error})"))
        .advise("Wait. The change is made by itself once Azure allows another.")
        .retry_after(error.retry_after.unwrap_or(RATIONED_RETRY))
}
