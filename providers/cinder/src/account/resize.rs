//! Growing a volume.

use async_trait::async_trait;
use hawser_provider::{Call, DiskId, Error, ErrorClass, Reply, Resizer, Size, Volume};
use serde_json::json;

use super::{Project, attach::no_volume, operations::Work, stuck};
use crate::{
    api::{Request, Service, actions, records},
    ids::Uuid,
    plan,
};

#[async_trait]
impl Resizer for Project {
    async fn resize(&self, call: Call<'_>, disk: &DiskId, size: Size) -> Result<Reply, Error> {
        let (id, gib) = (Uuid::volume(disk.as_str())?, plan::gib(size)?);
        let volume = self.api.one::<records::Volume>(call, &id).await?.ok_or_else(|| no_volume(&id))?;
        let microversion = match &*volume.status {
            // Cinder does not say to what size, so any growth will do for now.
            "extending" => return Ok(Work::Extend(id, volume.size.saturating_add(1)).pending()),
            _ if volume.size >= gib => return Ok(Reply::AlreadySo),
            "available" => None,
            "in-use" => Some(self.microversion("3.42").ok_or_else(|| {
                Error::new(
                    ErrorClass::Conflict,
                    "with ignore-volume-microversion, an attached volume cannot grow",
                )
                .advise("Hawser grows it once no pod uses it")
            })?),
            _ => return Err(stuck::in_status(&volume)),
        };
        let (path, body) = (["volumes", id.as_str(), "action"], json!({"os-extend": {"new_size": gib}}));
        let request =
            Request { microversion, ..Request::post(Service::Cinder, &actions::EXTEND_VOLUME, &path, body) };
        self.api.begin(call, request).await?;
        Ok(Work::Extend(id, gib).pending())
    }

    /// Even a raw block device may need a rescan.
    fn needs_node(&self, _volume: &Volume) -> bool {
        true
    }
}
