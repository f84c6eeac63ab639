//! The life of a VolumeSnapshot: its class, its content, and its deletion.

use serde_json::{Value, json};

use super::*;

const DEFAULT_CLASS: &str = "snapshot.storage.kubernetes.io/is-default-class";

/// A write, nothing to do, or the message for the snapshot's status.
type Step = Result<Option<Request>, String>;

impl<'a> Cluster<'a> {
    pub(super) fn snapshot_step(&self, snapshot: &Value) -> Option<Request> {
        if is_deleting(snapshot) {
            return self.delete(snapshot);
        }
        let class = match snapshot["spec"]["volumeSnapshotClassName"].as_str() {
            Some(name) => match self.get(Kind::SnapshotClass, "", name) {
                None => {
                    return status::warn(snapshot, &format!("there is no snapshot class {name}"), self.now);
                }
                class => class,
            },
            None if named_content(snapshot).is_some() => None,
            None => {
                return self
                    .pick_class(snapshot)
                    .unwrap_or_else(|why| status::warn(snapshot, &why, self.now));
            }
        };
        self.bind(snapshot, class).unwrap_or_else(|why| status::fail(snapshot, &why, self.now))
    }

    fn pick_class(&self, snapshot: &Value) -> Step {
        let driver = &csi_source(self.volume_of(self.claim_of(snapshot)?)?)?["driver"];
        let is_default = |class: &&Value| {
            class["metadata"]["annotations"][DEFAULT_CLASS] == "true" && class["driver"] == *driver
        };
        match self.all(Kind::SnapshotClass).filter(is_default).collect::<Vec<_>>()[..] {
            [class] => {
                let chosen = json!({"spec": {"volumeSnapshotClassName": meta(class, "name")}});
                Ok(Some(patch(Kind::Snapshot, snapshot, chosen)))
            }
            ref classes => Err(format!("{driver} has {} default snapshot classes", classes.len())),
        }
    }

    fn bind(&self, snapshot: &Value, class: Option<&Value>) -> Step {
        let content = self.content_of(snapshot)?;
        let is_bound = !snapshot["status"]["boundVolumeSnapshotContentName"].is_null();
        let deletes = content.is_some_and(|content| content["spec"]["deletionPolicy"] == "Delete");
        let protection = add_finalizer(Kind::Snapshot, snapshot, SOURCE_PROTECTION).or_else(|| {
            (is_bound && deletes).then(|| add_finalizer(Kind::Snapshot, snapshot, BOUND_PROTECTION))?
        });
        if protection.is_some() {
            return Ok(protection);
        }
        let is_ready = is_bound && snapshot["status"]["readyToUse"] == true;
        match (content, class) {
            (Some(content), _) if !points_at(content, snapshot) => {
                let mut spec = json!({"volumeSnapshotRef": {"uid": meta(snapshot, "uid")}});
                if let Some(class) = class {
                    spec["volumeSnapshotClassName"] = meta(class, "name").into();
                }
                Ok(Some(patch(Kind::SnapshotContent, content, json!({"spec": spec}))))
            }
            // A ready snapshot no longer follows its content.
            (Some(_), _) if is_ready => Ok(None),
            (Some(content), _) => Ok(status::copy(snapshot, content)),
            (None, Some(class)) if !is_ready && named_content(snapshot).is_none() => {
                self.create_content(snapshot, class)
            }
            (None, _) => Err("the VolumeSnapshotContent is missing".into()),
        }
    }

    /// The content that the snapshot names or would be given, whoever made it.
    fn content_of(&self, snapshot: &Value) -> Result<Option<&'a Value>, String> {
        let (name, source) = match named_content(snapshot) {
            Some(name) => (name.to_owned(), "snapshotHandle"),
            None => (dynamic_name(snapshot), "volumeHandle"),
        };
        let Some(content) = self.get(Kind::SnapshotContent, "", &name) else { return Ok(None) };
        if content["spec"]["source"][source].is_null() {
            return Err(format!("the content {name} has no {source}"));
        }
        let is_reserved = named_content(snapshot).is_some()
            && ["namespace", "name"].iter().all(|field| names(content, snapshot, field))
            && text(&content["spec"]["volumeSnapshotRef"]["uid"]).is_empty();
        if is_reserved || points_at(content, snapshot) {
            Ok(Some(content))
        } else {
            Err(format!("the content {name} belongs to another snapshot"))
        }
    }

    fn create_content(&self, snapshot: &Value, class: &Value) -> Step {
        let claim = self.claim_of(snapshot)?;
        if !has_finalizer(claim, CLAIM_PROTECTION) {
            let protection = add_finalizer(Kind::Claim, claim, CLAIM_PROTECTION);
            return protection.map(Some).ok_or_else(|| "the source claim is being deleted".into());
        }
        let volume = self.volume_of(claim)?;
        let name = dynamic_name(snapshot);
        let mut content = json!({
            "apiVersion": Kind::SnapshotContent.api_version(), "kind": Kind::SnapshotContent.name(),
            "metadata": {"name": name},
            "spec": {
                "driver": class["driver"],
                "deletionPolicy": class["deletionPolicy"],
                "volumeSnapshotClassName": meta(class, "name"),
                "source": {"volumeHandle": csi_source(volume)?["volumeHandle"]},
                "sourceVolumeMode": volume["spec"]["volumeMode"],
                "volumeSnapshotRef": {
                    "apiVersion": Kind::Snapshot.api_version(), "kind": Kind::Snapshot.name(),
                    "namespace": meta(snapshot, "namespace"), "name": meta(snapshot, "name"),
                    "uid": meta(snapshot, "uid"), "resourceVersion": meta(snapshot, "resourceVersion"),
                },
            },
        });
        for part in ["name", "namespace"] {
            let given = &class["parameters"][format!("csi.storage.k8s.io/snapshotter-secret-{part}")];
            if given.is_string() {
                let key = format!("snapshot.storage.kubernetes.io/deletion-secret-{part}");
                content["metadata"]["annotations"][key] = given.clone();
            }
        }
        Ok(Some(Request::new(USER, Verb::Create, Kind::SnapshotContent, &name, content)))
    }

    fn claim_of(&self, snapshot: &Value) -> Result<&'a Value, String> {
        let name = text(&snapshot["spec"]["source"]["persistentVolumeClaimName"]);
        self.get(Kind::Claim, meta(snapshot, "namespace"), name)
            .ok_or_else(|| format!("there is no claim {name}"))
    }

    fn volume_of(&self, claim: &Value) -> Result<&'a Value, String> {
        let volume = self.get(Kind::Volume, "", text(&claim["spec"]["volumeName"]));
        let is_bound = |volume: &&Value| {
            claim["status"]["phase"] == "Bound" && volume["spec"]["claimRef"]["uid"] == meta(claim, "uid")
        };
        volume.filter(is_bound).ok_or_else(|| format!("the claim {} is not bound", meta(claim, "name")))
    }

    fn delete(&self, snapshot: &Value) -> Option<Request> {
        if !awaits_deletion(snapshot) {
            return None;
        }
        let bound = snapshot["status"]["boundVolumeSnapshotContentName"].as_str();
        let name = bound.map_or_else(|| dynamic_name(snapshot), str::to_owned);
        let content =
            self.get(Kind::SnapshotContent, "", &name).filter(|content| points_at(content, snapshot));
        match content {
            // The content's own step marks it.
            Some(content) if self.is_being_restored(snapshot) || !is_marked_deleted(content) => None,
            Some(content) if content["spec"]["deletionPolicy"] == "Delete" => {
                if is_deleting(content) {
                    return remove_finalizers(Kind::Snapshot, snapshot, &[SOURCE_PROTECTION]);
                }
                let options = json!({"preconditions": {"uid": meta(content, "uid")}});
                Some(Request::new(USER, Verb::Delete, Kind::SnapshotContent, &name, options))
            }
            _ => remove_finalizers(Kind::Snapshot, snapshot, &[SOURCE_PROTECTION, BOUND_PROTECTION]),
        }
    }

    fn is_being_restored(&self, snapshot: &Value) -> bool {
        self.all(Kind::Claim).any(|claim| {
            let source = &claim["spec"]["dataSource"];
            meta(claim, "namespace") == meta(snapshot, "namespace")
                && source["kind"] == Kind::Snapshot.name()
                && source["name"] == meta(snapshot, "name")
                && claim["status"]["phase"] == "Pending"
        })
    }
}

fn named_content(snapshot: &Value) -> Option<&str> {
    snapshot["spec"]["source"]["volumeSnapshotContentName"].as_str()
}

fn dynamic_name(snapshot: &Value) -> String {
    format!("snapcontent-{}", meta(snapshot, "uid"))
}

fn csi_source(volume: &Value) -> Result<&Value, String> {
    volume["spec"]
        .get("csi")
        .ok_or_else(|| format!("the volume {} is not a CSI volume", meta(volume, "name")))
}
