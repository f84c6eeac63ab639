//! A volume's metadata.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::error::{Error, Result};
use super::request::Request;
use super::volumes::metadata;
use super::world::World;

/// The field of a reply that is sent as this header.
pub(super) const ETAG: &str = "etag";
const FIRST_WITH_ETAGS: u32 = 15;

pub(super) fn get(world: &mut World, request: &Request) -> Result<Value> {
    let current = &world.volume(request.param("volume"))?.metadata;
    Ok(json!({"metadata": current, ETAG: (request.version >= FIRST_WITH_ETAGS).then(|| etag(current))}))
}

pub(super) fn merge(world: &mut World, request: &Request) -> Result<Value> {
    let (given, current) = (given(request)?, &mut world.volume(request.param("volume"))?.metadata);
    current.extend(given);
    Ok(json!({"metadata": current}))
}

pub(super) fn replace(world: &mut World, request: &Request) -> Result<Value> {
    let (given, current) = (given(request)?, &mut world.volume(request.param("volume"))?.metadata);
    if request.version >= FIRST_WITH_ETAGS
        && !request.if_match.is_empty()
        && request.if_match != etag(current)
    {
        return Err(Error::new(412, "Precondition Failed"));
    }
    *current = given;
    Ok(json!({"metadata": current}))
}

fn given(request: &Request) -> Result<BTreeMap<String, String>> {
    request.body["metadata"].as_object().ok_or_else(|| Error::bad("'metadata' is a required property"))?;
    metadata(&request.body)
}

fn etag(metadata: &BTreeMap<String, String>) -> String {
    let mut hasher = DefaultHasher::new();
    metadata.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
