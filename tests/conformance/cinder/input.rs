//! Damaged handles and files, and replies that are garbled or endless.

use std::sync::Arc;

use axum::body::Body;
use hawser_mock_cloud::{
    openstack::{Config, OpenStack},
    server::Server,
};
use hawser_provider::{Account, Call, DiskId, DiskName, Error, ErrorClass, MachineId, Secrets, SnapshotId};
use serde_json::json;

use super::usual_conf;
use crate::{
    adapter::Adapter,
    input::{
        mangle::{is_inert, mangled},
        server::{Hostile, Target, cut_off, flood, whole},
    },
};

const CALL: Call<'static> = Call::UNPACED;
const ID: &str = "0f4c7a52-91be-4d36-8a0e-5b7c2d19e6f";

/// A sound Keystone, whose catalogue leads to a server that answers badly.
struct Client {
    account: Arc<dyn Account>,
    services: Hostile,
    _keystone: Server,
}

impl Client {
    async fn of(reply: impl Fn(&str, usize) -> (u16, Body) + Clone + Send + Sync + 'static) -> Self {
        let services = Hostile::start(Target::Everything, reply).await;
        let keystone =
            OpenStack::new(Config { services_at: Some(services.url.clone()), ..Config::default() })
                .listen()
                .await;
        let account = OpenStack::provider(&keystone.url()).account(&Secrets::default()).unwrap();
        Self { account, services, _keystone: keystone }
    }

    /// Why `count` volumes are unknown. It panics unless all are.
    async fn unknown(&self, count: usize) -> Error {
        let ids = Vec::from_iter((0..count).map(|number| DiskId::new(format!("{ID}{number}"))));
        let answers = self.account.disks(CALL, &ids).await.unwrap();
        Vec::from_iter(answers.into_iter().map(|answer| answer.known().expect_err("an answer"))).remove(0)
    }
}

#[tokio::test]
async fn a_garbled_reply_is_neither_absence_nor_success() {
    let html = "<!DOCTYPE html><html><body>Please sign in</body></html>";
    let no_route = r#"{"itemNotFound": {"code": 404, "message": "The resource could not be found."}}"#;
    let partial = r#"{"volume": {}, "volumes": [{}], "server": {}, "snapshot": {}}"#;
    for (status, text) in [
        (200, html),
        (404, html),
        (404, no_route),
        (200, "{\"a\": ["),
        (200, "{}"),
        (200, partial),
        (204, ""),
        (302, ""),
    ] {
        let client = Client::of(move |_, _| whole(status, text)).await;
        for count in [1, 5] {
            assert_eq!(client.unknown(count).await.class, ErrorClass::Unavailable, "{status} {text}");
        }
        let (account, id) = (&client.account, format!("{ID}0"));
        account.find(CALL, &DiskName::new("pvc-1"), &[]).await.expect_err(text);
        account.delete(CALL, &DiskId::new(&*id)).await.expect_err(text);
        account.snapshotter().unwrap().delete_snapshot(CALL, &SnapshotId::new(&*id)).await.expect_err(text);
        let mut machines = account.attacher().unwrap().machines(CALL, &[MachineId::new(id)]).await.unwrap();
        machines.remove(0).known().expect_err(text);
    }
    Client::of(|_, _| cut_off(r#"{"volumes": []}"#.into())).await.unknown(5).await;
}

#[tokio::test]
async fn an_endless_listing_or_reply_is_given_up() {
    let page = |marker: usize| {
        let link = json!({"rel": "next", "href": format!("https://elsewhere.test/volumes?marker={marker}")});
        whole(200, json!({"volumes": [], "volumes_links": [link]}).to_string())
    };
    let circular = Client::of(move |_, _| page(1)).await;
    assert!(circular.unknown(5).await.cause.ends_with("repeats a page"));
    assert_eq!(circular.services.requests().len(), 2);
    assert!(
        Client::of(move |_, count| page(count)).await.unknown(5).await.cause.ends_with("within 400 pages")
    );
    assert!(Client::of(|_, _| flood(200)).await.unknown(1).await.cause.ends_with("the limit of 32MiB"));
}

#[tokio::test]
async fn a_login_that_yields_no_token_is_not_a_rejection() {
    for (status, text) in [(201, "{}"), (404, r#"{"error": {"message": "no"}}"#), (200, "<html>")] {
        let keystone = Hostile::start(Target::Everything, move |_, _| whole(status, text)).await;
        let account = OpenStack::provider(&keystone.url).account(&Secrets::default()).unwrap();
        let error = account.delete(CALL, &DiskId::new(format!("{ID}0"))).await.unwrap_err();
        assert_eq!((error.class, error.may_have_happened), (ErrorClass::Unavailable, false), "{error}");
    }
}

#[test]
fn a_damaged_handle_or_config_is_refused_or_harmless() {
    let url = "http://127.0.0.1:1";
    let provider = OpenStack::provider(url);
    for handle in mangled(&format!("{ID}0"), 500) {
        match provider.snapshot_rules().unwrap().snapshot_id(&handle) {
            Ok(id) => assert!(is_inert(id.as_str()) && id.as_str().eq_ignore_ascii_case(&handle), "{handle}"),
            Err(error) => assert_eq!(error.class, ErrorClass::Invalid),
        }
    }
    for conf in mangled(&usual_conf(url), 500) {
        if let Err(error) = hawser_cinder::Config::parse(conf.as_bytes()) {
            assert!(!error.0.contains("dummy") && !error.0.contains('\n'), "{error}");
        }
    }
}
