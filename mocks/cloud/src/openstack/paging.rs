//! Listings, by `limit` and `marker`.

use serde_json::{Value, json};

use super::error::{Error, Result};
use super::request::{Request, text};
use super::world::World;

/// A full page links to another, which may be empty.
pub(super) fn page(world: &World, request: &Request, key: &str, mut all: Vec<Value>) -> Result<Value> {
    let limit = match request.param("limit") {
        "" | "0" => usize::MAX,
        limit => limit.parse().map_err(|_| Error::bad("limit param must be an integer"))?,
    };
    let limit = limit.min(world.config.max_page);
    if let Some(marker) = request.params.get("marker") {
        let position = all.iter().position(|item| item["id"] == *marker);
        all.drain(..=position.ok_or_else(|| Error::missing("Marker", marker))?);
    }
    all.truncate(limit);
    let mut page = json!({key: all});
    if let Some(last) = all.last().filter(|_| all.len() == limit) {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(request.query.iter().filter(|(name, _)| name != "marker"))
            .append_pair("marker", text(&last["id"]))
            .finish();
        let href = format!("{}{}?{query}", request.host, request.path);
        page[format!("{key}_links")] = json!([{"rel": "next", "href": href}]);
    }
    Ok(page)
}
