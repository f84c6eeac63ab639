//! Lists. Every page comes from the snapshot that the first page saw.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::request::Query;
use crate::store::Store;
use crate::stored::Stored;
use crate::{Refusal, Request, refusal};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page {
    api_version: &'static str,
    kind: String,
    metadata: BTreeMap<&'static str, String>,
    items: Vec<Item>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Item {
    BuiltIn(Stored),
    /// It keeps its `apiVersion` and `kind`.
    Custom(Value),
}

pub(crate) fn page(store: &Store, request: &Request, query: &Query) -> Result<Page, Refusal> {
    let (revision, after, limit) = match (query.continue_token.as_str(), query.revision) {
        // Version 0 is served whole from the watch cache, and is as stale as that is.
        ("", Some(0)) => (store.visible_revision(request.kind), "", 0),
        ("", oldest) => (store.revision().max(oldest.unwrap_or(0)), "", query.limit),
        (token, None | Some(0)) => {
            let (revision, after) =
                parse_token(token).ok_or_else(|| refusal::bad_request("invalid continue token"))?;
            (revision, after, query.limit)
        }
        (_, Some(_)) => return Err(refusal::bad_request("resourceVersion is not allowed with continue")),
    };
    let limit = if limit == 0 { usize::MAX } else { limit };
    // One more shows whether another page follows.
    let mut items =
        store.snapshot(request.kind, revision, after, limit.saturating_add(1), |key| request.selects(key))?;

    let mut metadata = BTreeMap::from([("resourceVersion", revision.to_string())]);
    if items.len() > limit {
        items.truncate(limit);
        metadata.insert("continue", format!("{revision}:{}", items[limit - 1].0));
    }
    // As on a real server, a page may come out short, or empty.
    items.retain(|(_, object)| {
        let has = |(pointer, wanted): &(String, String)| {
            object.tree(request.kind).pointer(pointer).is_some_and(|value| value == wanted.as_str())
        };
        query.required.iter().all(has)
    });
    let traits = request.kind.traits();
    let item = |object: Stored| match request.kind {
        kind if kind.is_custom() => Item::Custom(Value::clone(&object.tree(kind))),
        _ => Item::BuiltIn(object),
    };
    Ok(Page {
        api_version: traits.api_version,
        kind: format!("{}List", traits.kind),
        metadata,
        items: items.into_iter().map(|(_, object)| item(object)).collect(),
    })
}

fn parse_token(token: &str) -> Option<(u64, &str)> {
    let (revision, after) = token.split_once(':')?;
    Some((revision.parse().ok()?, after))
}
