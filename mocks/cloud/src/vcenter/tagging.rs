//! The REST service for tags. Each cluster has its zone's, and a datastore may be preferred in a zone.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};

use super::soap::{Error, Result};
use super::world::World;

pub(super) const ACTIONS: [&str; 4] = ["session.create", "tag-association.list", "tag.get", "category.get"];
/// A category's ID ends in its number, and a tag's in that number and its own name.
const CATEGORY: &str = "urn:vmomi:InventoryServiceCategory:";
const TAG: &str = "urn:vmomi:InventoryServiceTag:";
const CATEGORIES: [&str; 2] = ["zone", "cns.vmware.topology-preferred-datastores"];

pub(super) fn action(request: &Request<Bytes>) -> Option<&'static str> {
    let path = request.uri().path().strip_prefix("/rest/com/vmware/cis/")?;
    match (request.method() == Method::POST, path.split("/id:").next()?, request.uri().query()) {
        (true, "session", None) => Some(ACTIONS[0]),
        (true, "tagging/tag-association", Some("~action=list-attached-tags-on-objects")) => Some(ACTIONS[1]),
        (false, "tagging/tag", None) => Some(ACTIONS[2]),
        (false, "tagging/category", None) => Some(ACTIONS[3]),
        _ => None,
    }
}

impl World {
    pub(super) fn rest(&mut self, action: &str, request: &Request<Bytes>) -> Result<Value> {
        let header =
            |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if action == "session.create" {
            let basic =
                STANDARD.decode(header("authorization").trim_start_matches("Basic ")).unwrap_or_default();
            let basic = String::from_utf8_lossy(&basic);
            let (user, password) = basic.split_once(':').unwrap_or_default();
            let session = self.authenticate(user, password)?;
            self.sessions.rest.insert(session.clone());
            return Ok(session.into());
        }
        if !self.sessions.rest.contains(header("vmware-api-session-id")) {
            return Err(Error::new("NotAuthenticated", "Authentication required."));
        }
        let id = request.uri().path().split_once("/id:").unwrap_or_default().1;
        let unknown = || Error::not_found(id);
        match action {
            "tag.get" => {
                let (category, name) =
                    id.strip_prefix(TAG).and_then(|tag| tag.split_once(':')).ok_or_else(unknown)?;
                Ok(json!({"id": id, "name": name, "category_id": format!("{CATEGORY}{category}")}))
            }
            "category.get" => {
                let name = id
                    .strip_prefix(CATEGORY)
                    .and_then(|number| CATEGORIES.get(number.parse::<usize>().ok()?));
                Ok(json!({"id": id, "name": name.ok_or_else(unknown)?}))
            }
            _ => {
                let body: Value =
                    serde_json::from_slice(request.body()).map_err(|_| Error::invalid("body"))?;
                let objects = body["object_ids"].as_array().ok_or_else(|| Error::invalid("object_ids"))?;
                let tagged =
                    |object: &Value| Some(json!({"object_id": object, "tag_ids": [self.tag_on(object)?]}));
                Ok(objects.iter().filter_map(tagged).collect())
            }
        }
    }

    fn tag_on(&self, object: &Value) -> Option<String> {
        let entity = self.inventory.get(object["type"].as_str()?, object["id"].as_str()?).ok()?;
        match entity.kind {
            "ClusterComputeResource" => Some(format!("{TAG}0:{}", entity.name)),
            "Datastore" if entity.zone.is_none() => {
                Some(format!("{TAG}1:{}", self.config.shared_is_preferred_in.as_ref()?))
            }
            _ => None,
        }
    }
}
