//! Tags that follow a claim's labels.

use hawser_provider::{DiskId, Error, Reply};

use crate::{
    support::{Scripted, map},
    xml::{ok, tags, volume, volumes},
};

async fn holding(has: &[(&str, &str)], then: &[&str]) -> Scripted {
    let read = volumes(&[volume("vol-1", "available") + &tags(has)]);
    Scripted::new([read].into_iter().chain(then.iter().map(|action| ok(action, "")))).await
}

async fn retag(ec2: &Scripted) -> Result<Reply, Error> {
    let changes = [("team".into(), Some("blue".into())), ("old".into(), None)].into();
    ec2.account.tagger().unwrap().retag(ec2.call(), &DiskId::new("vol-1"), &changes).await
}

#[tokio::test]
async fn only_the_tags_that_differ_are_named() {
    let ec2 = holding(&[("old", "1"), ("other", "2")], &["DeleteTags", "CreateTags"]).await;
    assert_eq!(retag(&ec2).await, Ok(Reply::Accepted));
    let resource = ("ResourceId.1", "vol-1");
    let expected = [
        map(&[("Action", "DeleteTags"), resource, ("Tag.1.Key", "old")]),
        map(&[("Action", "CreateTags"), resource, ("Tag.1.Key", "team"), ("Tag.1.Value", "blue")]),
    ];
    assert_eq!(ec2.requests().await[1..], expected);

    assert_eq!(retag(&holding(&[("team", "blue"), ("other", "2")], &[]).await).await, Ok(Reply::AlreadySo));
}

#[tokio::test]
async fn nothing_is_sent_for_a_volume_that_has_no_room() {
    let keys = Vec::from_iter((0..50).map(|n| format!("k{n}")));
    let mut has = Vec::from_iter(keys.iter().map(|key| (key.as_str(), "v")));
    let full = holding(&has, &[]).await;
    assert!(retag(&full).await.unwrap_err().cause.contains("51 tags"));
    assert_eq!(full.requests().await.len(), 1);

    has[0].0 = "aws:backup:source-resource";
    assert_eq!(retag(&holding(&has, &["CreateTags"]).await).await, Ok(Reply::Accepted));
}
