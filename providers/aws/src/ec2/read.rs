//! What bulk reads share: filters, paging, and matching a reply to the IDs asked for.

use std::{collections::BTreeMap, error::Error as StdError};

use aws_sdk_ec2::{
    error::{ProvideErrorMetadata, SdkError},
    types::Filter,
};
use hawser_provider::{Action, Call, Error};

use super::{errors::unreadable, request::send_or};

pub(crate) const MOST_FILTER_VALUES: usize = 200;

/// The largest page that every action here allows.
pub(super) const PAGE_SIZE: i32 = 500;

/// Only a server that never ends its listing comes near these.
const MOST_PAGES: usize = 200;
const MOST_ITEMS: usize = 10_000;

/// A page's items, if the reply had a list at all, and the token for the next page.
type Page<Item> = (Option<Vec<Item>>, Option<String>);

/// Matches `values` exactly: EC2 would take `*` and `?` as wildcards.
pub(super) fn filter(name: &str, values: &[&str]) -> Filter {
    let escape = |value: &&str| value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    Filter::builder().name(name).set_values(Some(values.iter().map(escape).collect())).build()
}

/// All the items of a listing. A page may be empty and still have a successor.
pub(super) async fn all_pages<Reply, Item, E, Request>(
    call: Call<'_>,
    action: &Action,
    request: impl Fn(Option<String>) -> Request,
    open: impl Fn(Reply) -> Page<Item> + Sync,
) -> Result<Vec<Item>, Error>
where
    Item: Send,
    E: ProvideErrorMetadata + StdError + 'static,
    Request: Future<Output = Result<Reply, SdkError<E>>> + Send,
{
    follow(action, |token| send_or(call, action, request(token), &open, |_| None)).await
}

/// [`all_pages`] for a caller that sends each page itself.
pub(super) async fn follow<Item, Sent: Future<Output = Result<Page<Item>, Error>>>(
    action: &Action,
    fetch: impl Fn(Option<String>) -> Sent,
) -> Result<Vec<Item>, Error> {
    follow_within(action, MOST_PAGES, MOST_ITEMS, fetch).await
}

/// [`follow`] for a listing that may be longer.
pub(super) async fn follow_within<Item, Sent: Future<Output = Result<Page<Item>, Error>>>(
    action: &Action,
    most_pages: usize,
    most_items: usize,
    fetch: impl Fn(Option<String>) -> Sent,
) -> Result<Vec<Item>, Error> {
    let mut all = Vec::new();
    let mut token = None;
    let broken = |why: &str| Err(Error::unavailable(format!("{}: the listing {why}", action.name)));
    for _ in 0..most_pages {
        let (items, next) = fetch(token.clone()).await?;
        all.extend(items.ok_or_else(|| unreadable(action, "list of results"))?);
        token = match next.filter(|next| !next.is_empty()) {
            None => return Ok(all),
            next if next == token => return broken("repeats a page"),
            _ if all.len() > most_items => return broken(&format!("did not end within {most_items} items")),
            next => next,
        };
    }
    broken(&format!("did not end within {most_pages} pages"))
}

/// A complete listing, by ID.
pub(super) struct Listing<T> {
    items: BTreeMap<String, T>,
    /// Set if an item had no ID. It could be any of those that seem absent.
    doubt: Option<Error>,
}

impl<T> Listing<T> {
    /// Of several items with one ID, the last is kept.
    pub(super) fn new(action: &Action, items: Vec<T>, id: impl Fn(&T) -> Option<&str>) -> Self {
        let mut listing = Self { items: BTreeMap::new(), doubt: None };
        for item in items {
            match id(&item).filter(|id| !id.is_empty()) {
                Some(id) => _ = listing.items.insert(id.to_owned(), item),
                None => listing.doubt = Some(unreadable(action, "ID for one of its items")),
            }
        }
        listing
    }

    pub(super) fn get(&self, id: &str) -> Result<Option<&T>, Error> {
        match (self.items.get(id), &self.doubt) {
            (None, Some(doubt)) => Err(doubt.clone()),
            (item, _) => Ok(item),
        }
    }
}
