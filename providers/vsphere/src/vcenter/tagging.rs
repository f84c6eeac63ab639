//! Tags, which have a REST service and a session of their own.

use std::collections::{BTreeMap, BTreeSet};

use hawser_provider::{Action, Call, Effect, Error, Password};
use hawser_provider_common::http::exchange;
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    VCenter,
    methods::{ATTACHED_TAGS, READ_CATEGORY, READ_TAG, TAGGING_LOGIN},
    soap::Wire,
    xml::Ref,
};

const ROOT: &str = "rest/com/vmware/cis";
const OBJECTS_AT_ONCE: usize = 1000;

/// A category's name, and the tag's.
pub(super) type Tag = (String, String);

#[derive(Deserialize)]
struct Wrapped<T> {
    value: T,
}

#[derive(Deserialize)]
struct Attached {
    object_id: Ref,
    tag_ids: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    category_id: String,
}

impl VCenter {
    pub(super) async fn tags_on(
        &self,
        call: Call<'_>,
        objects: &[&Ref],
    ) -> Result<BTreeMap<Ref, Vec<Tag>>, Error> {
        let wire = &self.login(call).await?.wire;
        let mut attached = Vec::<Attached>::new();
        for objects in objects.chunks(OBJECTS_AT_ONCE) {
            let url =
                wire.at(&format!("{ROOT}/tagging/tag-association?~action=list-attached-tags-on-objects"));
            let request = || wire.http.post(&url).json(&json!({"object_ids": objects}));
            attached.extend(
                self.rest::<Option<Vec<_>>>(call, wire, &ATTACHED_TAGS, request).await?.unwrap_or_default(),
            );
        }
        let ids = BTreeSet::from_iter(attached.iter().flat_map(|object| object.tag_ids.iter().flatten()));
        let (mut tags, mut categories) = (BTreeMap::new(), BTreeMap::<String, String>::new());
        for id in ids {
            let Named { name, category_id } = self.named(call, wire, &READ_TAG, "tag", id).await?;
            if !categories.contains_key(&category_id) {
                let category = self.named(call, wire, &READ_CATEGORY, "category", &category_id).await?;
                categories.insert(category_id.clone(), category.name);
            }
            tags.insert(id, (categories[&category_id].clone(), name));
        }
        let resolve =
            |object: &Attached| object.tag_ids.iter().flatten().map(|id| tags[id].clone()).collect();
        Ok(attached.iter().map(|object| (object.object_id.clone(), resolve(object))).collect())
    }

    async fn named(
        &self,
        call: Call<'_>,
        wire: &Wire,
        action: &Action,
        kind: &str,
        id: &str,
    ) -> Result<Named, Error> {
        if !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-".contains(&byte)) {
            return Err(self.garbled(&format!("the ID of a {kind} is no URN")));
        }
        let url = wire.at(&format!("{ROOT}/tagging/{kind}/id:{id}"));
        self.rest(call, wire, action, || wire.http.get(&url)).await
    }

    /// It logs in again, once, if the session has ended.
    async fn rest<T: DeserializeOwned + Send>(
        &self,
        call: Call<'_>,
        wire: &Wire,
        action: &Action,
        request: impl Fn() -> RequestBuilder + Sync,
    ) -> Result<T, Error> {
        let (server, mut is_renewed) = (self.server(), false);
        loop {
            let login = async {
                let request = wire.http.post(wire.at(&format!("{ROOT}/session")));
                let request = request.basic_auth(&server.user, Some(server.password.expose()));
                let mut unused = false;
                let logging_in = self.json::<String>(call, wire, &TAGGING_LOGIN, request, &mut unused);
                self.turnstile.pass(&server, logging_in).await.map(Password::new)
            };
            let (session, mut has_ended) = (self.tagging.get(&server, login).await?, false);
            let request = request().header("vmware-api-session-id", session.expose());
            let outcome = self.json(call, wire, action, request, &mut has_ended).await;
            if !has_ended || std::mem::replace(&mut is_renewed, true) {
                return outcome;
            }
            self.tagging.expire(&session).await;
        }
    }

    async fn json<T: DeserializeOwned + Send>(
        &self,
        call: Call<'_>,
        wire: &Wire,
        action: &Action,
        request: RequestBuilder,
        is_unauthorized: &mut bool,
    ) -> Result<T, Error> {
        let asking = async {
            let answer =
                exchange(&format!("the tagging service of {}", wire.name), Effect::Read, request).await?;
            *is_unauthorized = answer.status == StatusCode::UNAUTHORIZED;
            match serde_json::from_slice::<Wrapped<T>>(&answer.body) {
                Ok(wrapped) if answer.status.is_success() => Ok(wrapped.value),
                _ => Err(wire.refusal(Effect::Read, &answer)),
            }
        };
        call.send(action, asking).await
    }
}
