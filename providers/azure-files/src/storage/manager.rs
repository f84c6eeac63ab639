//! The requests, and what is remembered between them.

use std::collections::BTreeMap;

use hawser_azure::{
    Config, ConfigError,
    shared::{Home, Request, Wire},
};
use hawser_provider::{Action, Call, Error, ErrorClass, Password, Reply};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    actions,
    records::{AccountRecord, ShareRecord},
};
use crate::handle::{AccountPath, SharePath, SnapshotPath};

const API: &str = "api-version=2024-01-01";

#[derive(Debug)]
pub(crate) struct Manager {
    pub home: Home,
    pub(super) wire: Wire,
    /// Held while a share is made under a name that another volume could want, and while its metadata is replaced.
    pub(super) naming: futures::lock::Mutex<()>,
    /// The quota of each share's last resize that got no answer, and when that was.
    pub(super) unanswered_resizes: Mutex<BTreeMap<SharePath, (u32, Instant)>>,
    /// When each share's last change of tags that got no answer was.
    pub(super) unanswered_retags: Mutex<BTreeMap<SharePath, Instant>>,
    /// The names of each share's snapshots. They never change, and each takes a request to learn.
    pub(super) snapshot_names: Mutex<BTreeMap<SharePath, BTreeMap<Timestamp, String>>>,
}

impl Manager {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            home: config.home().clone(),
            wire: Wire::new(config)?,
            naming: futures::lock::Mutex::default(),
            unanswered_resizes: Mutex::default(),
            unanswered_retags: Mutex::default(),
            snapshot_names: Mutex::default(),
        })
    }

    /// `more` continues the query.
    pub(super) fn request(&self, method: Method, path: &str, more: &str) -> Request {
        Request::new(method, self.wire.url(path, &format!("{API}{more}")))
    }

    pub(super) fn snapshot_request(&self, method: Method, path: &SnapshotPath, more: &str) -> Request {
        self.request(method, &path.share.resource(), more).with_header("x-ms-snapshot", path.moment())
    }

    pub(super) async fn write(
        &self,
        call: Call<'_>,
        action: &Action,
        (method, path): (Method, &str),
        body: &Value,
    ) -> Result<(), Error> {
        self.wire.change(call, action, self.request(method, path, "").json(body.to_string())).await.map(drop)
    }

    /// Deletes a share or a snapshot.
    pub(super) async fn remove(&self, call: Call<'_>, request: Request) -> Result<Reply, Error> {
        match self.wire.change(call, &actions::DELETE_SHARE, request).await {
            Ok(answer) if answer.status == 204 => Ok(Reply::AlreadySo),
            Ok(_) => Ok(Reply::Accepted),
            Err(error) if error.class == ErrorClass::NotFound => Ok(Reply::AlreadySo),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn account(
        &self,
        call: Call<'_>,
        path: &AccountPath,
    ) -> Result<Option<AccountRecord>, Error> {
        self.wire.fetch(call, &actions::GET_ACCOUNT, self.request(Method::GET, &path.resource(), "")).await
    }

    /// What `pick` makes of the accounts in the list that has `beside`.
    pub(super) async fn accounts<T>(
        &self,
        call: Call<'_>,
        beside: &AccountPath,
        pick: impl Fn(AccountRecord) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut kept = Vec::new();
        let take = |page: Vec<AccountRecord>| {
            kept.extend(page.into_iter().filter_map(&pick));
            true
        };
        self.wire.pages(call, &actions::LIST_ACCOUNTS, self.wire.url(&beside.list(), API), take).await?;
        Ok(kept)
    }

    /// One that is only kept for undeleting is gone.
    pub(super) async fn share(&self, call: Call<'_>, path: &SharePath) -> Result<Option<ShareRecord>, Error> {
        let found = self
            .wire
            .fetch(call, &actions::GET_SHARE, self.request(Method::GET, &path.resource(), ""))
            .await?;
        Ok(found.filter(ShareRecord::is_live))
    }

    /// What `pick` makes of an account's shares. `more` continues the query.
    pub(super) async fn shares<T>(
        &self,
        call: Call<'_>,
        (account, more): (&AccountPath, &str),
        pick: impl Fn(ShareRecord) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let url = self.wire.url(&format!("{}/shares", account.file_service()), &format!("{API}{more}"));
        let mut kept = Vec::new();
        let take = |page: Vec<ShareRecord>| {
            kept.extend(page.into_iter().filter_map(&pick));
            true
        };
        self.wire.pages(call, &actions::LIST_SHARES, url, take).await?;
        Ok(kept)
    }

    /// Each with the time at which it was made.
    pub(super) async fn keys(
        &self,
        call: Call<'_>,
        account: &AccountPath,
    ) -> Result<Vec<(Password, Option<Timestamp>)>, Error> {
        let request = self.request(Method::POST, &format!("{}/listKeys", account.resource()), "");
        // An error in reading it into a type could quote a key.
        let reply: Value = self.wire.fetch(call, &actions::LIST_KEYS, request).await?.unwrap_or_default();
        let keys = reply["keys"].as_array().into_iter().flatten().filter_map(|key| {
            let made = key["creationTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
            Some((Password::new(key["value"].as_str().filter(|value| !value.is_empty())?), made))
        });
        Ok(keys.collect())
    }
}
