//! Lists and their `nextLink`.

use serde_json::{Value, json};

use super::error::{Error, Result};
use super::model::{key, respell_group};
use super::request::{Input, Reply};
use super::world::World;

const PAGE_SIZE: usize = 50;
const TOKEN: &str = "$skiptoken";

/// One page of the `items` in the request's scope. They come with their IDs, in the order of those.
pub(super) fn page<'a, T>(
    world: &World,
    input: &Input,
    items: impl Iterator<Item = (&'a str, T)>,
    render: impl Fn(T) -> Value,
) -> Result<Reply> {
    let scope = input.names.contains_key("resourceGroupName").then(|| key(&world.id_in(input, "")));
    let in_scope = items
        .map(|(id, item)| (key(id), (id, item)))
        .filter(|(key, _)| key.starts_with(scope.as_deref().unwrap_or_default()));
    page_by_key(world, input, in_scope, |(id, item)| {
        let mut value = render(item);
        value["id"] = respell_group(id, str::to_uppercase).into();
        value
    })
}

/// One page of `items`, which come in the order of their keys.
pub(crate) fn page_by_key<T>(
    world: &World,
    input: &Input,
    items: impl Iterator<Item = (String, T)>,
    render: impl Fn(T) -> Value,
) -> Result<Reply> {
    let (follows_empty, after) = input.get(TOKEN).map(decode).transpose()?.unwrap_or_default();
    let paging = world.config.paging;
    let empty = paging.empty_pages && !follows_empty;
    let size = if empty { 0 } else { paging.max_page.unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE) };
    let mut items = items.filter(|(key, _)| *key > after);
    let page: Vec<_> = items.by_ref().take(size).collect();
    let next = (empty || items.next().is_some()).then(|| {
        let last = page.last().map_or(&after, |(key, ..)| key);
        let mut query = input.query.clone();
        query.insert(TOKEN.to_owned(), hex::encode(format!("{empty} {last}")));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!("{}{}?{query}", input.origin, input.path)
    });
    let value = page.into_iter().map(|(_, item)| render(item));
    Ok(Reply::ok(json!({ "value": value.collect::<Value>(), "nextLink": next })))
}

/// Whether the last page was empty on purpose, and the last ID before it.
fn decode(token: &str) -> Result<(bool, String)> {
    let parse = || {
        let text = String::from_utf8(hex::decode(token).ok()?).ok()?;
        let (follows_empty, after) = text.split_once(' ')?;
        Some((follows_empty.parse().ok()?, after.to_owned()))
    };
    parse().ok_or_else(|| Error::invalid(format!("The value '{token}' of parameter '{TOKEN}' is invalid.")))
}
