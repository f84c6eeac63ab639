//! Resource Manager's API for tags, on disks.

use serde::Deserialize;
use serde_json::json;

use super::checks::check_tags;
use super::disks;
use super::error::{Error, Result, ensure};
use super::model::{Tags, key};
use super::request::{Input, Reply};
use super::world::World;

#[derive(Deserialize)]
struct Body {
    operation: Operation,
    properties: Properties,
}

#[derive(Deserialize, PartialEq)]
enum Operation {
    Replace,
    Merge,
    Delete,
}

#[derive(Deserialize)]
struct Properties {
    tags: Tags,
}

pub(super) fn patch(world: &mut World, input: &Input) -> Result<Reply> {
    let Body { operation, properties } = input.json()?;
    let id = disks::id(world, input);
    let mut tags = world.disk(&id)?.tags.clone();
    ensure!(world.operations.running(&id).is_none(), Error::concurrent());
    if operation == Operation::Replace {
        tags.clear();
    }
    for (name, value) in properties.tags {
        let name = tags.keys().find(|other| other.eq_ignore_ascii_case(&name)).cloned().unwrap_or(name);
        if operation != Operation::Delete {
            tags.insert(name, value);
        } else if value.is_empty() || tags.get(&name) == Some(&value) {
            tags.remove(&name);
        }
    }
    check_tags(&tags)?;
    world.disks.update(&key(&id), world.now, |disk| disk.tags = tags.clone());
    Ok(Reply::ok(json!({
        "id": format!("{id}/providers/Microsoft.Resources/tags/default"),
        "name": "default",
        "type": "Microsoft.Resources/tags",
        "properties": { "tags": tags },
    })))
}
