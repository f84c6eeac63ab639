//! Keystone: credentials that change, tokens that end, and several clouds.

use std::{sync::Arc, time::Duration};

use hawser_controller::Reason::ProvisioningFailed;
use hawser_mock_apiserver::Kind;
use hawser_mock_cloud::faults::{Effect, Fault};
use hawser_mock_cloud::openstack::{
    CREDENTIAL_ID, CREDENTIAL_SECRET, Config, OpenStack, PASSWORD, cloud_conf,
};
use hawser_provider::{Call, DiskName, ErrorClass, Secrets};
use parking_lot::Mutex;
use serde_json::json;

use super::{LOG_IN, World, provider, usual_conf, world_with};
use crate::{
    adapter::Adapter,
    world::{Cloud, STANDARD},
};

#[tokio::test]
async fn c37_a_password_that_changes_before_the_secret_does_locks_no_account() {
    const NEW: &str = r"new;dummy#pass\word";
    let password = Arc::new(Mutex::new(PASSWORD));
    let in_secret = Arc::clone(&password);
    let world = world_with(move |url| usual_conf(url).replace(PASSWORD, *in_secret.lock())).await;
    let node = world.node("a", 0);
    world.start();
    world.volume_on("before", &node).await;

    world.cloud.change_password(NEW);
    let claims = ["x", "y", "z"].map(|name| world.claim_on(name, &node));
    world.event("x", ProvisioningFailed, &["Keystone", "401", "not locked"]).await;
    let attempts = || world.writes().iter().filter(|write| write.request.key() == claims[0].key).count();
    let so_far = attempts();
    world.until("more attempts", || attempts() > so_far + 3).await;
    assert_eq!(world.calls_to(LOG_IN).len(), 2);

    *password.lock() = NEW;
    for claim in &claims {
        world.bound(claim).await;
    }
    assert_eq!((world.calls_to(LOG_IN).len(), world.cloud.is_locked_out()), (3, false));
    assert!(world.warnings().iter().all(|warning| !warning.contains("dummy")));
}

#[tokio::test]
async fn a_token_is_replaced_when_it_is_revoked_and_before_it_expires() {
    let cloud = OpenStack::simulator();
    let server = cloud.listen().await;
    let conf = format!(
        "[Global]\nauth-url = {}/identity\napplication-credential-id = {CREDENTIAL_ID}\n\
         application-credential-secret = {CREDENTIAL_SECRET}\ntenant-name = unused\n",
        server.url()
    );
    let account = provider(move || conf.clone()).account(&Secrets::default()).unwrap();
    let read = async || account.find(Call::UNPACED, &DiskName::new("pvc-1"), &[]).await.unwrap();
    let refused = || cloud.calls().iter().filter(|call| !call.succeeded()).count();
    tokio::join!(read(), read());
    cloud.revoke_tokens();
    read().await;
    assert_eq!((cloud.calls_to(LOG_IN).len(), refused()), (2, 1));

    let pass = async |minutes| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_mins(minutes)).await;
        tokio::time::resume();
    };
    // The old one serves while Keystone is down.
    cloud.add_fault(Fault::on(LOG_IN, Effect::ServerError).times(1));
    for (minutes, logins) in [(50, 3), (1, 4), (20, 4)] {
        pass(minutes).await;
        read().await;
        assert_eq!((cloud.calls_to(LOG_IN).len(), refused()), (logins, 2));
    }
}

#[tokio::test]
async fn c37_regions_that_share_a_user_share_its_rejection() {
    let cloud = OpenStack::simulator();
    let server = cloud.listen().await;
    cloud.change_password("another");
    let regions = ["a", "b", "c", "d"];
    let conf = regions
        .map(|name| format!("[Global \"{name}\"]\n{}region = {name}\n", cloud_conf(&server.url())))
        .concat();
    let provider = provider(move || conf.clone());
    for name in regions {
        let account = provider.account(&Secrets::from_iter([("cloud".into(), name.into())])).unwrap();
        let error = account.find(Call::UNPACED, &DiskName::new("pvc-1"), &[]).await.unwrap_err();
        assert_eq!(error.class, ErrorClass::Denied);
    }
    assert_eq!(cloud.calls_to(LOG_IN).len(), 1);
}

#[tokio::test]
async fn a_secret_picks_one_of_several_named_clouds() {
    let other = OpenStack::new(Config { seed: 7, ..Config::default() });
    let other_server = other.listen().await;
    let other_conf = cloud_conf(&other_server.url());
    let conf = move |url: &str| {
        format!("[Global \"east\"]\n{other_conf}{}", usual_conf(url).replace("[Global]", "[Global \"west\"]"))
    };
    let world: World = world_with(conf).await;
    let nodes = [world.node("a", 0), world.register("b", 0, &other.add_machine("az1"))];
    for name in ["west", "north"] {
        world
            .api
            .create(Kind::Secret, json!({"metadata": {"name": name}, "stringData": {"cloud": name}}))
            .unwrap();
        let mut parameters = json!({});
        for role in ["provisioner", "controller-publish"] {
            parameters[format!("csi.storage.k8s.io/{role}-secret-name")] = name.into();
            parameters[format!("csi.storage.k8s.io/{role}-secret-namespace")] = "default".into();
        }
        world.class(name, json!({"parameters": parameters}));
    }
    world.start();
    world
        .until("the limits in both clouds", || nodes.iter().all(|node| world.volume_limit(node).is_some()))
        .await;

    let volume = world.bound(&world.claim("data", "west")).await;
    world.detach(&world.attach(&volume, &nodes[0]).await).await;
    world.delete_claim(&volume.claim);
    world.gone(Kind::Volume, &volume.name).await;
    assert_eq!((world.cloud.volumes(), world.warnings()), (vec![], vec![]));

    for (class, cause) in [("north", "does not have"), (STANDARD, "names no cloud")] {
        world.claim(class, class);
        world.event(class, ProvisioningFailed, &[cause, r#"["east", "west"]"#]).await;
    }
    assert!(!other.calls().iter().any(OpenStack::is_change));
}
