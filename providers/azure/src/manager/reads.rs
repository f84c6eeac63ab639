//! Reads of one resource, or of a list.

use futures::{StreamExt, stream};
use hawser_provider::{Action, Call, Error};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::{
    Request, Wire,
    errors::{self, Failure},
};

const AT_ONCE: usize = 8;
/// Ends a list whose links go round in a circle.
const MOST_PAGES: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

impl Wire {
    /// `None` if Azure says that there is no such thing.
    pub async fn fetch<T: DeserializeOwned + Send>(
        &self,
        call: Call<'_>,
        action: &Action,
        request: Request,
    ) -> Result<Option<T>, Error> {
        let attempt = async {
            match self.send(request).await {
                Ok(answer) => serde_json::from_slice(&answer.body)
                    .map(Some)
                    .map_err(|error| Failure::Unanswered(errors::root_cause(&error)).into_error(action)),
                Err(failure) if failure.is_not_found() => Ok(None),
                Err(failure) => Err(failure.into_error(action)),
            }
        };
        call.send(action, attempt).await
    }

    /// Gives each page to `take` for as long as that wants more, and returns how many there were. A list whose parent
    /// does not exist has none.
    pub async fn pages<T: DeserializeOwned + Send>(
        &self,
        call: Call<'_>,
        action: &Action,
        mut url: Url,
        mut take: impl FnMut(Vec<T>) -> bool,
    ) -> Result<usize, Error> {
        let broken = |why: &str| Error::unavailable(format!("{}: the list {why}", action.name));
        for pages in 1..=MOST_PAGES {
            let page: Page<T> = match self.fetch(call, action, Request::get(url.clone())).await? {
                Some(page) => page,
                None if pages == 1 => return Ok(0),
                None => return Err(broken("lost a page")),
            };
            let wants_more = take(page.value);
            let Some(link) = page.next_link.filter(|link| !link.is_empty() && wants_more) else {
                return Ok(pages);
            };
            let next = Url::parse(&link).map_err(|_| broken("has a malformed link"))?;
            if next == url {
                return Err(broken("repeats a page"));
            }
            url = next;
        }
        Err(broken(&format!("did not end within {MOST_PAGES} pages")))
    }
}

/// Runs several at a time, and keeps their order.
pub async fn together<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    stream::iter(work).buffered(AT_ONCE).collect().await
}
