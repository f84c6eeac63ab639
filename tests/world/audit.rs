//! What must hold in every test: at each write, and once the work is done.

use std::{collections::BTreeSet, sync::Arc};

use hawser_mock_apiserver::{ApiServer, Change, Kind};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Cloud, Reach, Stage, World, clouds::handle, finalizers, objects::attached_handle, text};

/// Holds each change in the cluster against the cloud's true state at that instant.
pub(super) fn follow<C: Cloud>(api: &ApiServer, cloud: &C) -> Arc<Mutex<Vec<String>>> {
    let untruths = Arc::<Mutex<Vec<_>>>::default();
    let (mut changes, api, cloud, found) = (api.changes(), api.clone(), cloud.clone(), Arc::clone(&untruths));
    tokio::spawn(async move {
        while let Some(change) = changes.recv().await {
            let untruth = match change.kind {
                Kind::Attachment if C::REACH == Reach::Attached => about_attachment(&api, &cloud, &change),
                Kind::Volume => about_volume(&cloud, &change),
                _ => None,
            };
            found.lock().extend(untruth.map(|what| format!("{} at {}: {what}", change.key, api.now())));
        }
    });
    untruths
}

fn about_attachment<C: Cloud>(api: &ApiServer, cloud: &C, change: &Change) -> Option<String> {
    let before = change.before.as_deref()?;
    let handle = attached_handle::<C>(api, before)?;
    let holders = cloud.disk(&handle).map(|disk| disk.holders).unwrap_or_default();
    let recorded = text(&before["metadata"]["annotations"]["csi.alpha.kubernetes.io/node-id"]);
    let holder = holders.iter().find(|holder| holder.machine == recorded);
    let Some(after) = change.after.as_deref() else {
        return holder.map(|holder| format!("it went while the cloud shows {holder:?}"));
    };
    match (before["status"]["attached"] == true, after["status"]["attached"] == true) {
        (false, true) => {
            let device = C::published_device(&handle, &after["status"]["attachmentMetadata"]);
            let is_so =
                holder.is_some_and(|holder| holder.attached && Some(&holder.device) == device.as_ref());
            (!is_so).then(|| format!("it says attached as {device:?} while the cloud shows {holders:?}"))
        }
        (true, false) if after["metadata"]["deletionTimestamp"].is_null() => {
            Some("it lost `attached`".into())
        }
        _ => None,
    }
}

fn about_volume<C: Cloud>(cloud: &C, change: &Change) -> Option<String> {
    let volume = change.after.as_deref().or(change.before.as_deref())?;
    volume["metadata"]["annotations"].get("pv.kubernetes.io/provisioned-by")?;
    let (disk, size) = (cloud.disk(handle::<C>(&volume["spec"])?), &volume["spec"]["capacity"]["storage"]);
    let is_so = match (&change.before, &change.after) {
        (Some(before), Some(_)) if before["spec"]["capacity"]["storage"] == *size => true,
        (_, Some(_)) => disk
            .as_ref()
            .is_some_and(|disk| disk.stage == Stage::Usable && *size == *format!("{}Gi", disk.gib)),
        (_, None) => is_retained(volume) || disk.as_ref().is_none_or(|disk| disk.stage == Stage::Deleting),
    };
    let claim = if change.after.is_some() { format!("it offers {size}") } else { "it went".into() };
    (!is_so).then(|| format!("{claim} while the cloud shows {disk:?}"))
}

fn is_retained(volume: &Value) -> bool {
    volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
}

impl<C: Cloud> World<C> {
    /// The end of a test: nothing has leaked, the controller goes quiet, and everything can be deleted.
    pub(crate) async fn finish(&self) {
        self.rest().await;
        self.goes_quiet().await;
        self.delete_everything().await;
        self.assert_truthful();
    }

    /// A cheaper end: no work is left, and nothing has leaked.
    pub(crate) async fn rest(&self) {
        self.assert_truthful();
        self.idle().await;
        self.assert_no_leak();
        self.assert_truthful();
    }

    /// Waits until no object needs work, which also means that no retry is to come.
    pub(crate) async fn idle(&self) {
        self.until("a leader", || self.is_leading()).await;
        self.pass(1).await;
        self.until("the queues to empty", || self.metric("queue_depth") == 0.0).await;
    }

    pub(crate) fn assert_truthful(&self) {
        assert_eq!(*self.untruths.lock(), [""; 0]);
        assert_eq!(self.cloud.log().iter().find(|call| C::is_forced(call)), None);
        let is_bug = |warning: &&String| warning.contains("internal error:") || warning.contains("same step");
        assert_eq!(self.warnings().iter().find(is_bug), None);
    }

    /// As [`Cloud::provisioned`] spells them.
    fn disks_of_volumes(&self, chosen: impl Fn(&Value) -> bool) -> BTreeSet<String> {
        let volumes = self.api.list(Kind::Volume).into_iter().filter(chosen);
        volumes.filter_map(|volume| Some(self.cloud.disk(handle::<C>(&volume["spec"])?)?.handle)).collect()
    }

    fn assert_no_leak(&self) {
        let named = self.disks_of_volumes(|_| true);
        for disk in self.cloud.provisioned() {
            assert!(
                disk.stage == Stage::Deleting || named.contains(&*disk.handle),
                "no volume names {disk:?}"
            );
        }
        for claim in self.api.list(Kind::Claim) {
            assert!(!finalizers(&claim).iter().any(|name| name.starts_with("hawser.dev/")), "{claim}");
        }
    }

    /// Over a verify interval, nothing is changed or written but the confirmation of a new attachment.
    async fn goes_quiet(&self) {
        let since = self.now();
        tokio::time::sleep(self.setup.settings.verify_interval).await;
        self.pass(5).await;
        let mut writes = self.writes();
        writes.retain(|write| write.at > since);
        writes.retain(|write| self.get(Kind::Event, &write.request.key())["reason"] != "VolumeVerified");
        assert_eq!(Vec::from_iter(writes.iter().map(ToString::to_string)), [""; 0], "it keeps writing");
        assert_eq!(self.changes().iter().find(|call| call.at > since), None, "it keeps changing the cloud");
    }

    pub(crate) async fn delete_everything(&self) {
        let retained = self.disks_of_volumes(is_retained);
        for (kind, namespace) in [(Kind::Attachment, ""), (Kind::Claim, "default/"), (Kind::Volume, "")] {
            for object in self.api.list(kind) {
                self.api.delete(kind, &format!("{namespace}{}", text(&object["metadata"]["name"]))).unwrap();
            }
            self.until(&format!("every {kind:?} to go"), || self.api.list(kind).is_empty()).await;
        }
        let is_kept = |disk: &super::Disk| retained.contains(&*disk.handle) && disk.holders.is_empty();
        self.until("every disk to go", || self.cloud.provisioned().iter().all(is_kept)).await;
    }
}
