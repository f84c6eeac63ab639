use hawser_provider::{Error, ErrorClass, Provider, Reply};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

async fn tagged(tags: Value, status: u16) -> Azure {
    let (azure, mut disk) = (Azure::start().await, disk("d"));
    disk["tags"] = tags;
    azure.on("GET", "/d", ok(disk)).await;
    azure
        .on("PATCH", "/disks/d/providers/Microsoft.Resources/tags/default", ResponseTemplate::new(status))
        .await;
    azure
}

async fn retag(azure: &Azure, changes: Value) -> Result<Reply, Error> {
    azure
        .account
        .tagger()
        .unwrap()
        .retag(CALL, &disk_id("d"), &serde_json::from_value(changes).unwrap())
        .await
}

#[tokio::test]
async fn only_the_tags_that_differ_are_named() {
    let azure = tagged(json!({"Team": "a", "Old": "x", "empty": "", "other": "y"}), 200).await;
    assert_eq!(retag(&azure, json!({"team": "a", "empty": "", "absent": null})).await, Ok(Reply::AlreadySo));
    assert_eq!(retag(&azure, json!({"team": "A", "empty": "", "old": null})).await, Ok(Reply::Accepted));
    assert_eq!(
        Vec::from_iter(azure.sent("PATCH").await.iter().map(|sent| sent.body_json::<Value>().unwrap())),
        [
            json!({"operation": "Delete", "properties": {"tags": {"Old": "x"}}}),
            json!({"operation": "Merge", "properties": {"tags": {"Team": "A"}}}),
        ]
    );
}

#[tokio::test]
async fn a_full_disk_takes_a_tag_only_after_another_has_gone() {
    let azure = tagged(Value::from_iter((0..50).map(|number| (format!("t{number}"), "x"))), 202).await;
    let error = retag(&azure, json!({"t0": null, "a": "1", "b": "2"})).await.unwrap_err();
    assert_eq!((error.class, azure.sent("PATCH").await.len()), (ErrorClass::Invalid, 0));
    assert_eq!(retag(&azure, json!({"t0": null, "a": "1"})).await, Ok(Reply::Accepted));
    assert_eq!(azure.body("PATCH").await["operation"], "Delete");
}

#[tokio::test]
async fn a_label_cannot_stand_for_a_tag_that_has_a_meaning() {
    let azure = Azure::start().await;
    let key = |label| azure.provider.tag_rules().unwrap().tag_key(label).ok();
    assert_eq!(key("app.kubernetes.io/Name").as_deref(), Some("app.kubernetes.io-name"));
    for label in [
        "kubernetes.io/created-for-pv-name",
        "hawser.dev/cluster-id",
        "K8s-Azure-Created-By",
        "writeAcceleratorEnabled",
        "source_volume_id",
        "aks-managed-poolName",
        "a%b",
        "",
    ] {
        assert_eq!(key(label), None, "{label}");
    }
}
