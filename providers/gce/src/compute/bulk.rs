//! Reading many resources at a cost that follows pages, not resources.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use hawser_provider::{Action, Call, Error, ErrorClass, Presence, Reading};
use http::Method;
use serde::de::DeserializeOwned;

use super::Compute;
use crate::ids::{Location, Resource};

/// Up to this many in one zone or region are fetched one by one.
const FEW: usize = 3;
/// The most names in a filter, which keeps a URL near 2 kB.
pub(super) const MOST_NAMES: usize = 32;

/// `Ok(None)` is the cloud's word that there is no such thing.
pub(super) type Answer<T> = Result<Option<T>, Error>;

/// A kind of resource that a location has.
pub(super) trait Model: DeserializeOwned + Send {
    const COLLECTION: &str;
    /// How many wanted resources one list serves.
    const PER_LIST: usize = usize::MAX;

    fn get(location: &Location) -> &'static Action;

    fn list(location: &Location) -> &'static Action;

    fn name(&self) -> Option<&str>;
}

/// A filter that lets at least `names` through: just those if they are few, else all that start alike.
pub(super) fn name_filter(names: &[&str]) -> Option<String> {
    if names.len() <= MOST_NAMES {
        return Some(format!("name eq \"{}\"", names.join("|")));
    }
    let first = names.first()?;
    let shared = |name: &&str| name.bytes().zip(first.bytes()).take_while(|(a, b)| a == b).count();
    let prefix = first.get(..names.iter().map(shared).min()?)?;
    (!prefix.is_empty()).then(|| format!("name eq \"{prefix}.*\""))
}

/// The answers of [`Compute::read`].
pub(super) struct Answers<T> {
    /// Sorted.
    resources: Vec<Resource>,
    answers: Vec<Answer<T>>,
}

impl<T: Clone> Answers<T> {
    pub(super) fn of(&self, resource: &Resource) -> Answer<T> {
        let unread = |_| Error::unavailable(format!("{} was not read", resource.name));
        self.answers[self.resources.binary_search(resource).map_err(unread)?].clone()
    }
}

impl Compute {
    pub(super) async fn get<M: Model>(&self, call: Call<'_>, at: &Resource) -> Result<M, Error> {
        let request = self.wire.request(Method::GET, &at.path(M::COLLECTION), &[]);
        self.send(call, M::get(&at.site.location), request).await
    }

    /// Reads each zone or region on its own, so that a failure in one leaves the others known. Models are large,
    /// so each is converted as its page arrives.
    pub(super) async fn read<M: Model, T>(
        &self,
        call: Call<'_>,
        wanted: impl IntoIterator<Item = Resource>,
        convert: impl Fn(&Resource, &M) -> Result<T, Error>,
    ) -> Answers<T> {
        let resources = Vec::from_iter(BTreeSet::from_iter(wanted));
        let mut reads = Vec::new();
        for site in resources.chunk_by(|a, b| a.site == b.site) {
            reads.extend(site.chunks(M::PER_LIST).map(|group| self.read_group(call, group, &convert)));
        }
        Answers { answers: join_all(reads).await.into_iter().flatten().collect(), resources }
    }

    /// `group` is sorted, and of one site.
    async fn read_group<M: Model, T>(
        &self,
        call: Call<'_>,
        group: &[Resource],
        convert: &impl Fn(&Resource, &M) -> Result<T, Error>,
    ) -> Vec<Answer<T>> {
        if group.len() <= FEW {
            let models = join_all(group.iter().map(|at| self.get(call, at))).await;
            let answer = |(at, model)| found(model)?.map(|model| convert(at, &model)).transpose();
            return group.iter().zip(models).map(answer).collect();
        }
        let (site, names) = (&group[0].site, Vec::from_iter(group.iter().map(|at| at.name.as_str())));
        let pick = |models: Vec<M>| {
            let mut picked = Vec::new();
            for model in &models {
                // An item without a name could be any of those that seem absent.
                let nameless = || Error::unavailable("Compute Engine's list has an item without a name");
                if let Ok(position) = names.binary_search(&model.name().ok_or_else(nameless)?) {
                    picked.push((position, convert(&group[position], model)));
                }
            }
            Ok(picked)
        };
        let (path, filter) = (format!("{site}/{}", M::COLLECTION), name_filter(&names));
        match self.list(call, M::list(&site.location), (&path, filter.as_deref()), pick).await {
            Ok(picked) => {
                let mut picked = BTreeMap::from_iter(picked);
                (0..group.len()).map(|position| picked.remove(&position).transpose()).collect()
            }
            Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
        }
    }
}

pub(super) fn found<T>(reply: Result<T, Error>) -> Answer<T> {
    match reply {
        Err(error) if error.class == ErrorClass::NotFound => Ok(None),
        reply => reply.map(Some),
    }
}

/// The controller repeats a read that is throttled as a whole.
pub(super) fn unless_all_throttled<T>(
    answers: Vec<Result<T, Error>>,
) -> Result<Vec<Result<T, Error>>, Error> {
    let throttled =
        |answer: &Result<T, Error>| answer.as_ref().is_err_and(|error| error.class == ErrorClass::Throttled);
    match answers.first() {
        Some(Err(error)) if answers.iter().all(throttled) => Err(error.clone()),
        _ => Ok(answers),
    }
}

pub(super) fn reading<T>(answers: Vec<Answer<T>>) -> Reading<T> {
    Ok(unless_all_throttled(answers)?.into_iter().map(Presence::from).collect())
}
