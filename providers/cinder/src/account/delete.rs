//! Deleting a volume, which Cinder would do while Nova still has it.

use std::{collections::BTreeMap, time::Duration};

use hawser_provider::{Call, Error, ErrorClass, Reply};
use tokio::{sync::Mutex, time::Instant};

use super::{Project, operations::Work, stuck};
use crate::{
    api::{Client, Request, Service, actions, is_about, records::Server},
    ids::Uuid,
};

/// An attach that is newer than this still shows in Cinder.
const LISTING_LASTS: Duration = Duration::from_secs(10);

/// The servers that Nova has each volume on. It cannot be asked by volume, so those who ask share a listing of servers.
#[derive(Default)]
pub(super) struct Holders(Mutex<Option<Listing>>);

struct Listing {
    at: Instant,
    servers: BTreeMap<Uuid, Vec<Uuid>>,
}

impl Holders {
    pub(super) async fn of(
        &self,
        api: &Client,
        call: Call<'_>,
        volume: &Uuid,
    ) -> Result<Option<Uuid>, Error> {
        for id in self.lately(api, call, volume).await? {
            if api.one::<Server>(call, &id).await?.is_some_and(|server| server.has(volume)) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    async fn lately(&self, api: &Client, call: Call<'_>, volume: &Uuid) -> Result<Vec<Uuid>, Error> {
        let mut listing = self.0.lock().await;
        if listing.as_ref().is_none_or(|listing| listing.at.elapsed() >= LISTING_LASTS) {
            let mut servers = BTreeMap::<_, Vec<_>>::new();
            for server in api.list(call, None, |server: &Server| !server.volumes.is_empty()).await? {
                for held in server.volumes {
                    servers.entry(held.id).or_default().push(server.id.clone());
                }
            }
            *listing = Some(Listing { at: Instant::now(), servers });
        }
        Ok(listing.as_ref().and_then(|listing| listing.servers.get(volume)).cloned().unwrap_or_default())
    }
}

impl Project {
    pub(super) async fn delete_volume(&self, call: Call<'_>, id: Uuid) -> Result<Reply, Error> {
        let Some(volume) = self.volume(call, &id).await? else { return Ok(Reply::AlreadySo) };
        match &*volume.status {
            "deleting" => return Ok(Work::Delete(id).pending()),
            "available" | "error" | "error_restoring" | "error_extending" => {}
            _ if volume.is_being_made() || volume.status == "in-use" => {
                return Err(Error::new(
                    ErrorClass::Conflict,
                    format!("volume {id} is {} in Cinder", volume.status),
                ));
            }
            _ => return Err(stuck::in_status(&volume)),
        }
        if let Some(server) = self.holders.of(&self.api, call, &id).await? {
            return Err(stuck::only_in_nova(&id, &server));
        }
        let path = ["volumes", id.as_str()];
        match self.api.begin(call, Request::delete(Service::Cinder, &actions::DELETE_VOLUME, &path)).await {
            Ok(()) => Ok(Work::Delete(id).pending()),
            Err(error) if is_about(&error, &id) => Ok(Reply::AlreadySo),
            Err(error) if error.class == ErrorClass::Conflict => {
                Err(error.advise("Cinder keeps a volume for as long as it has snapshots. Hawser deletes it once they have gone"))
            }
            Err(error) => Err(error),
        }
    }
}
