//! What users do with snapshots, copies and attributes classes.

use hawser_mock_apiserver::Kind;
use serde_json::{Value, json};

use super::{Claim, Cloud, STANDARD, Volume, World, objects::merged, text};

/// A VolumeSnapshot.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub(crate) name: String,
    pub(crate) key: String,
    /// The name of its content, if that is made for it.
    pub(crate) content: String,
}

impl<C: Cloud> World<C> {
    /// Replaces any class of that name.
    pub(crate) fn snapshot_class(&self, name: &str, policy: &str, parameters: Value) {
        _ = self.api.delete(Kind::SnapshotClass, name);
        let parameters = merged(Self::with_secret(C::SNAPSHOT_PARAMETERS, &["snapshotter"]), parameters);
        let class = json!({"metadata": {"name": name}, "driver": C::DRIVER, "deletionPolicy": policy, "parameters": parameters});
        self.api.create(Kind::SnapshotClass, class).unwrap();
    }

    /// In a class that deletes.
    pub(crate) fn snapshot(&self, name: &str, of: &Volume) -> Snapshot {
        if self.api.get(Kind::SnapshotClass, STANDARD).is_none() {
            self.snapshot_class(STANDARD, "Delete", json!({}));
        }
        self.snapshot_in(name, STANDARD, of)
    }

    pub(crate) fn snapshot_in(&self, name: &str, class: &str, of: &Volume) -> Snapshot {
        let source = json!({"persistentVolumeClaimName": of.claim.name});
        self.ask_snapshot(name, json!({"volumeSnapshotClassName": class, "source": source}))
    }

    /// A content written by hand, and a VolumeSnapshot of the same name that asks for it.
    pub(crate) fn import_snapshot(&self, name: &str, handle: &str, policy: &str) -> Snapshot {
        let spec = json!({
            "driver": C::DRIVER,
            "deletionPolicy": policy,
            "source": {"snapshotHandle": handle},
            "volumeSnapshotRef": {"namespace": "default", "name": name},
        });
        let metadata = merged(json!({"name": name}), json!({"annotations": Self::secret_annotations()}));
        self.api.create(Kind::SnapshotContent, json!({"metadata": metadata, "spec": spec})).unwrap();
        let snapshot = self.ask_snapshot(name, json!({"source": {"volumeSnapshotContentName": name}}));
        Snapshot { content: name.into(), ..snapshot }
    }

    fn ask_snapshot(&self, name: &str, spec: Value) -> Snapshot {
        let created =
            self.api.create(Kind::Snapshot, json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        let content = format!("snapcontent-{}", text(&created["metadata"]["uid"]));
        Snapshot { name: name.into(), key: format!("default/{name}"), content }
    }

    pub(crate) fn content(&self, snapshot: &Snapshot) -> Value {
        self.get(Kind::SnapshotContent, &snapshot.content)
    }

    /// Returns its handle.
    pub(crate) async fn ready(&self, snapshot: &Snapshot) -> String {
        let is_ready = || self.get(Kind::Snapshot, &snapshot.key)["status"]["readyToUse"] == true;
        self.until(&format!("{} to be ready", snapshot.name), is_ready).await;
        text(&self.content(snapshot)["status"]["snapshotHandle"]).into()
    }

    pub(crate) fn delete_snapshot(&self, snapshot: &Snapshot) {
        self.api.delete(Kind::Snapshot, &snapshot.key).unwrap();
    }

    pub(crate) async fn snapshot_gone(&self, snapshot: &Snapshot) {
        self.gone(Kind::Snapshot, &snapshot.key).await;
        self.gone(Kind::SnapshotContent, &snapshot.content).await;
    }

    pub(crate) fn restore(&self, name: &str, class: &str, from: &Snapshot, size: &str) -> Claim {
        let source =
            json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": from.name});
        self.copy(name, class, source, size)
    }

    pub(crate) fn clone_of(&self, name: &str, class: &str, from: &Volume, size: &str) -> Claim {
        self.copy(name, class, json!({"kind": "PersistentVolumeClaim", "name": from.claim.name}), size)
    }

    fn copy(&self, name: &str, class: &str, source: Value, size: &str) -> Claim {
        let spec = json!({"dataSource": source, "resources": {"requests": {"storage": size}}});
        self.claim_with(name, class, json!({"spec": spec}))
    }

    pub(crate) fn attributes_class(&self, name: &str, parameters: &[(&str, &str)]) {
        let parameters = Value::from_iter(parameters.iter().copied());
        let class = json!({"metadata": {"name": name}, "driverName": C::DRIVER, "parameters": parameters});
        self.api.create(Kind::AttributesClass, class).unwrap();
    }

    /// One edit of the claim.
    pub(crate) fn retune(&self, volume: &Volume, class: Option<&str>, size: &str) {
        let spec = json!({"volumeAttributesClassName": class, "resources": {"requests": {"storage": size}}});
        self.api.patch(Kind::Claim, &volume.claim.key, json!({"spec": spec})).unwrap();
    }

    pub(crate) async fn retuned(&self, volume: &Volume, class: &str) {
        let is_current = || self.claim_status(&volume.claim)["currentVolumeAttributesClassName"] == class;
        self.until(&format!("{} to have class {class}", volume.claim.name), is_current).await;
        assert_eq!(self.claim_status(&volume.claim)["modifyVolumeStatus"], Value::Null);
        assert_eq!(self.get(Kind::Volume, &volume.name)["spec"]["volumeAttributesClassName"], class);
    }
}
