//! Damaged handles, and replies that are garbled or endless.

use std::slice;

use hawser_mock_cloud::storage_accounts::StorageAccounts;
use hawser_provider::{
    Access, Call, DiskId, DiskName, ErrorClass, Secrets, Size, SnapshotId, Volume, VolumeMode,
};
use serde_json::json;

use crate::{
    adapter::Adapter,
    input::{
        mangle::{is_inert, mangled},
        server::{Hostile, Target, flood, whole},
    },
};

const CALL: Call<'static> = Call::UNPACED;
const SHARE: &str = "s/g/acct/pvc-00000000-0000-4000-8000-000000000001";
const TIME: &str = "2026-01-01T00:00:00.0000000Z";

#[tokio::test]
async fn a_damaged_handle_is_refused_or_means_only_itself() {
    let server = StorageAccounts::default().serve().await.unwrap();
    let provider = StorageAccounts::provider(&server.url());
    let disks = mangled("group#acct#data###shop#sub", 2000).map(|handle| {
        let (mode, access) = (VolumeMode::Filesystem, Access::ReadWriteMany);
        let volume = Volume { handle, attributes: Default::default(), mode, access, read_only: false };
        provider.disk_id(&volume).map(|id| id.to_string())
    });
    let handle = format!("group#acct#data###shop#{TIME}#sub");
    let snapshots = mangled(&handle, 2000).map(|handle| {
        provider.snapshot_rules().unwrap().snapshot_id(&handle).map(|id| id.as_str().replace('@', "-"))
    });
    let (accepted, refused): (Vec<_>, Vec<_>) = disks.chain(snapshots).partition(Result::is_ok);
    assert!(accepted.len() > 500 && refused.len() > 500);
    for id in accepted.into_iter().flatten() {
        assert!(id.split('/').count() == 4 && id.split('/').all(is_inert), "{id:?}");
    }
    for error in refused.into_iter().filter_map(Result::err) {
        assert!(error.class == ErrorClass::Invalid && !error.cause.contains(char::is_control), "{error:?}");
    }
}

#[tokio::test]
async fn a_garbled_reply_is_neither_absence_nor_leave_to_change() {
    let html = "<!DOCTYPE html><html><body>Please sign in</body></html>";
    let bare = r#"{"name": "data", "properties": {}, "value": [{}]}"#;
    let (id, snapshot) = (DiskId::new(SHARE), SnapshotId::new(format!("{SHARE}@{TIME}")));
    // It passes for an account, so that the share's own record is reached too.
    let parent = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/acct";
    let hollow =
        json!({"id": parent, "name": "data", "properties": {"provisioningState": "Succeeded"}}).to_string();
    for (status, text) in
        [(200, html), (404, html), (200, "{\"a\": ["), (200, "null"), (200, bare), (200, &*hollow), (204, "")]
    {
        let body = text.to_owned();
        let server = Hostile::start(Target::Api, move |_, _| whole(status, &body)).await;
        let account = StorageAccounts::provider(&server.url).account(&Secrets::default()).unwrap();
        let errors = [
            account.disks(CALL, slice::from_ref(&id)).await.unwrap().remove(0).known().err(),
            account.find(CALL, &DiskName::new("pvc-1"), &[]).await.err(),
            account.delete(CALL, &id).await.err(),
            account.resizer().unwrap().resize(CALL, &id, Size::GIB).await.err(),
            account.snapshotter().unwrap().delete_snapshot(CALL, &snapshot).await.err(),
        ];
        assert_eq!(
            errors.map(|error| error.map(|error| error.class)),
            [Some(ErrorClass::Unavailable); 5],
            "{text}"
        );
        assert!(server.requests().iter().all(|request| request.starts_with("GET")), "{text}");
    }
}

#[tokio::test]
async fn a_proxy_that_drops_the_snapshot_header_does_not_get_the_share_deleted() {
    let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/acct";
    let replies = [
        json!({"id": id, "properties": {"provisioningState": "Succeeded"}}),
        json!({"name": "data", "properties": {"shareQuota": 1}}),
    ];
    let server =
        Hostile::start(Target::Api, move |_, count| whole(200, replies[count.min(1)].to_string())).await;
    let account = StorageAccounts::provider(&server.url).account(&Secrets::default()).unwrap();
    let snapshot = SnapshotId::new(format!("{SHARE}@{TIME}"));
    let error = account.snapshotter().unwrap().delete_snapshot(CALL, &snapshot).await.unwrap_err();
    assert!(error.cause.contains("not about snapshot"), "{error}");
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn an_endless_reply_or_list_is_given_up() {
    let reply = |url: &str, count| match count {
        0 => flood(200),
        _ => whole(200, json!({"value": [], "nextLink": format!("{url}/next")}).to_string()),
    };
    let server = Hostile::start(Target::Api, reply).await;
    let account = StorageAccounts::provider(&server.url).account(&Secrets::default()).unwrap();
    for ending in ["the limit of 32MiB", "repeats a page"] {
        let error = account.find(CALL, &DiskName::new("pvc-1"), &[]).await.unwrap_err();
        assert!(error.cause.ends_with(ending), "{error}");
    }
}
