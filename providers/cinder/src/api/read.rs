//! Reads of one resource, of a listing, and of many resources by their IDs.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use futures::{StreamExt, stream};
use hawser_provider::{Call, Error, ErrorClass};
use serde::Deserialize;
use url::Url;

use super::{
    Client, Request, is_about,
    records::{Listed, Resource, Server},
};
use crate::ids::Uuid;

const PAGE: &str = "500";
const MOST_PAGES: usize = 400;
/// So few are always asked for one by one.
const FEW: usize = 3;
/// How many records of a listing cost the server about as much as one request.
const RECORDS_TO_A_REQUEST: usize = 20;
const GETS_AT_ONCE: usize = 16;

/// The answers to a read of many.
pub(crate) struct Found<T>(BTreeMap<Uuid, Result<Option<T>, Error>>);

impl<T> Found<T> {
    pub(crate) fn get(&self, id: &Uuid) -> Result<Option<&T>, Error> {
        match self.0.get(id) {
            Some(answer) => answer.as_ref().map(Option::as_ref).map_err(Error::clone),
            None => Err(Error::unavailable(format!("{id} was not read"))),
        }
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = &T> {
        self.0.values().flatten().flatten()
    }

    pub(crate) fn answers_mut(&mut self) -> impl Iterator<Item = &mut Result<Option<T>, Error>> {
        self.0.values_mut()
    }
}

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

impl Client {
    pub(crate) async fn one<T: Resource>(&self, call: Call<'_>, id: &Uuid) -> Result<Option<T>, Error> {
        let path = [T::MANY, id.as_str()];
        let request = Request { microversion: T::MICROVERSION, ..Request::get(T::SERVICE, T::GET, &path) };
        match self.fetch::<T>(call, request, T::ONE).await {
            Ok(found) if found.id() == id => Ok(Some(found)),
            Ok(_) => Err(Request::get(T::SERVICE, T::GET, &path).garbled("it is about something else")),
            Err(error) if is_about(&error, id) => Ok(None),
            Err(error) => Err(not_absence(error)),
        }
    }

    /// Neither service lists by IDs, so this takes whichever is cheaper: a request for each, or all that the
    /// project has. A listing can skip a record, so only a request for the resource itself proves it absent.
    pub(crate) async fn many<T: Resource>(&self, call: Call<'_>, wanted: BTreeSet<Uuid>) -> Found<T> {
        self.many_trusting(call, wanted, |_| true).await
    }

    /// For where a missing volume matters. When a cell does not answer, Nova lists its servers with none at all.
    pub(crate) async fn servers(&self, call: Call<'_>, wanted: BTreeSet<Uuid>) -> Found<Server> {
        self.many_trusting(call, wanted, |server: &Server| !server.volumes.is_empty()).await
    }

    async fn many_trusting<T: Resource>(
        &self,
        call: Call<'_>,
        mut wanted: BTreeSet<Uuid>,
        trusts_listed: fn(&T) -> bool,
    ) -> Found<T> {
        let mut found = BTreeMap::new();
        let last_listed = self.listed.lock().get(T::MANY).copied().unwrap_or(0);
        if wanted.len() > FEW.max(last_listed / RECORDS_TO_A_REQUEST) {
            let mut listed = 0;
            let keep = |record: T| {
                listed += 1;
                if trusts_listed(&record) {
                    found.extend(wanted.take(record.id()).map(|id| (id, Ok(Some(record)))));
                }
                if wanted.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            match self.scan(call, None, keep).await {
                Ok(()) => _ = self.listed.lock().insert(T::MANY, listed),
                Err(error) => {
                    found.extend(std::mem::take(&mut wanted).into_iter().map(|id| (id, Err(error.clone()))))
                }
            }
        }
        let gets = Vec::from_iter(wanted.iter().map(|id| self.one::<T>(call, id)));
        let answers: Vec<_> = stream::iter(gets).buffered(GETS_AT_ONCE).collect().await;
        found.extend(wanted.into_iter().zip(answers));
        Found(found)
    }

    /// A cloud may be set up to ignore `filter`, so `keep` has the last word.
    pub(crate) async fn list<T: Listed>(
        &self,
        call: Call<'_>,
        filter: Option<(&str, &str)>,
        keep: impl Fn(&T) -> bool + Send + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut kept = Vec::new();
        let visit = |record: T| {
            kept.extend(keep(&record).then_some(record));
            ControlFlow::Continue(())
        };
        self.scan(call, filter, visit).await?;
        Ok(kept)
    }

    pub(crate) async fn scan<T: Listed>(
        &self,
        call: Call<'_>,
        filter: Option<(&str, &str)>,
        mut visit: impl FnMut(T) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let (mut marker, mut seen) = (None::<String>, BTreeSet::new());
        loop {
            let mut query = vec![("limit", PAGE)];
            query.extend(filter.into_iter().chain(marker.as_deref().map(|marker| ("marker", marker))));
            let request = Request::get(T::SERVICE, T::LIST, T::LIST_PATH);
            let request = Request { query: &query, microversion: T::MICROVERSION, ..request };
            let answer = self.send(call, &request).await.map_err(not_absence)?;
            if request.open::<Vec<T>>(&answer, T::MANY)?.into_iter().try_for_each(&mut visit).is_break() {
                return Ok(());
            }
            let links: Option<Vec<Link>> = request.open(&answer, &format!("{}_links", T::MANY))?;
            let Some(next) = links.into_iter().flatten().find(|link| link.rel == "next") else {
                return Ok(());
            };
            // Only the marker is taken, since a link often names a host that is of no use from here.
            let next = marker_in(&next.href).ok_or_else(|| request.garbled("its next link has no marker"))?;
            if !seen.insert(next.clone()) {
                return Err(request.garbled("the listing repeats a page"));
            }
            if seen.len() == MOST_PAGES {
                return Err(request.garbled(&format!("the listing did not end within {MOST_PAGES} pages")));
            }
            marker = Some(next);
        }
    }
}

fn marker_in(link: &str) -> Option<String> {
    Some(Url::parse(link).ok()?.query_pairs().find(|(key, _)| key == "marker")?.1.into_owned())
}

/// Such as for a marker that was deleted between two pages. It is no answer about what was sought.
fn not_absence(error: Error) -> Error {
    match error.class {
        ErrorClass::NotFound => Error { class: ErrorClass::Unavailable, ..error },
        _ => error,
    }
}
