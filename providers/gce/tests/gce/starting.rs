//! Settings and tokens.

use hawser_gce::{Config, PersistentDisk};
use hawser_provider::{DiskId, ErrorClass, Provider};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{header, path},
};

use crate::rig::*;

fn only_token_url(server: &MockServer) -> Config {
    Config { token_url: Some(format!("{}/token", server.uri())), ..Config::default() }
}

#[tokio::test]
async fn the_metadata_server_gives_what_the_file_lacks() {
    let server = MockServer::start().await;
    let error = PersistentDisk::new(only_token_url(&server), options(&server)).await.unwrap_err().to_string();
    assert!(
        error.starts_with("no cloud config sets project-id") && error.ends_with("404 Not Found"),
        "{error}"
    );

    for (key, value) in [("project/project-id", "acme"), ("instance/zone", "projects/42/zones/us-central1-f")]
    {
        let reply =
            ResponseTemplate::new(200).insert_header("Metadata-Flavor", "Google").set_body_string(value);
        let asked =
            Mock::given(path(format!("/computeMetadata/v1/{key}"))).and(header("Metadata-Flavor", "Google"));
        asked.respond_with(reply).mount(&server).await;
    }
    let provider = PersistentDisk::new(only_token_url(&server), options(&server)).await.unwrap();
    let vague = volume(&DiskId::new("projects/UNSPECIFIED/regions/UNSPECIFIED/disks/d"), false);
    assert_eq!(provider.disk_id(&vague), Ok(id(REGION, "d")));
}

#[tokio::test]
async fn a_token_is_kept_until_it_expires_or_is_refused() {
    let rig = Rig::start().await;
    for reply in [token("expired", "2001-01-01T00:00:00Z"), token("revoked", "2999-01-01T00:00:00.5+01:00")] {
        Mock::given(path("/token")).respond_with(reply).up_to_n_times(1).mount(&rig.server).await;
    }
    let at = format!("{A}/disks/d");
    rig.once("DELETE", &at, running()).await;
    rig.once("DELETE", &at, running()).await;
    rig.once("DELETE", &at, refusal(401, "authError", "Invalid Credentials")).await;
    rig.on("DELETE", &at, running()).await;
    for expected in [None, None, Some(ErrorClass::Denied), None] {
        assert_eq!(rig.account.delete(CALL, &id(A, "d")).await.err().map(|error| error.class), expected);
    }

    let sent = rig.sent("DELETE").await;
    let bearers: Vec<_> = sent.iter().map(|request| &request.headers["authorization"]).collect();
    assert_eq!(bearers, ["Bearer expired", "Bearer revoked", "Bearer revoked", "Bearer lasting"]);
    let all = rig.server.received_requests().await.unwrap();
    let others: Vec<_> =
        all.iter().filter(|request| request.method != "DELETE").map(|request| &request.body).collect();
    assert_eq!(others, [b"hush"; 3]);
}

#[tokio::test]
async fn without_a_token_nothing_is_sent_and_nothing_is_quoted() {
    let rig = Rig::start().await;
    for (status, class) in
        [(403, ErrorClass::Denied), (503, ErrorClass::Unavailable), (200, ErrorClass::Denied)]
    {
        let reply = ResponseTemplate::new(status).set_body_string("\"hush\"");
        Mock::given(path("/token")).respond_with(reply).up_to_n_times(1).mount(&rig.server).await;
        let error = rig.account.delete(CALL, &id(A, "d")).await.unwrap_err();
        assert_eq!((error.class, error.may_have_happened), (class, false), "{error}");
        assert!(error.cause.contains("token-url") && !error.cause.contains("hush"), "{error}");
    }
    assert!(rig.sent("DELETE").await.is_empty());
}

/// Proxies come from the environment, so the requests are another process's.
#[tokio::test]
async fn no_proxy_sees_plain_http() {
    let proxy = MockServer::start().await;
    let mut other = std::process::Command::new(std::env::current_exe().unwrap());
    other.arg("a_token_is_kept_until_it_expires_or_is_refused").env("HTTP_PROXY", proxy.uri());
    let output = other.env_remove("NO_PROXY").env_remove("no_proxy").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}");
    assert!(proxy.received_requests().await.unwrap().is_empty());
}
