//! Annotations, finalizers and leases, under the names that Kubernetes and the CSI sidecars gave them.

pub(crate) const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub(crate) const BETA_STORAGE_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
pub(crate) const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const NODE_EXPANSION_NOT_REQUIRED: &str = "volume.kubernetes.io/node-expansion-not-required";
pub(crate) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub(crate) const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
pub(crate) const DELETION_SECRET: [&str; 2] = [
    "volume.kubernetes.io/provisioner-deletion-secret-name",
    "volume.kubernetes.io/provisioner-deletion-secret-namespace",
];
pub(crate) const MODIFY_SECRET: [&str; 2] = [
    "volume.kubernetes.io/controller-modify-secret-name",
    "volume.kubernetes.io/controller-modify-secret-namespace",
];
pub(crate) const ZONE: &str = hawser_provider::ZONE_LABEL;
pub(crate) const REGION: &str = "topology.kubernetes.io/region";
/// On an in-tree volume. The older one wins, as it does in Kubernetes.
pub(crate) const ZONE_LABELS: [&str; 2] = [hawser_provider::BETA_ZONE_LABEL, ZONE];
pub(crate) const ZONE_SEPARATOR: &str = "__";
pub(crate) const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
/// An operator puts it on an attachment.
pub(crate) const UNMAPPED: &str = "hawser.dev/unmapped";
/// An operator puts it on a class or a volume.
pub(crate) const HOLD_FOR: &str = "hawser.dev/hold-for";
/// A label of each volume that is held.
pub(crate) const HELD: &str = "hawser.dev/held";
/// On a held volume that is being deleted: the name of the one that a restore puts in its place.
pub(crate) const RESTORED_AS: &str = "hawser.dev/restored-as";
/// A label on each Node that has the record of a failover, so that they can be listed.
pub(crate) const FAILED_OVER: &str = "hawser.dev/failed-over";
pub(crate) const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The value of that taint, where it is ours.
pub(crate) const OUR_TAINT: &str = "hawser";
pub(crate) const PROVISIONER_IDENTITY: &str = "storage.kubernetes.io/csiProvisionerIdentity";
/// Attributes that say who made a volume and for whom. Nothing reads them, and they differ for each.
pub(crate) const BYLINES: [&str; 4] = [
    PROVISIONER_IDENTITY,
    "csi.storage.k8s.io/pv/name",
    "csi.storage.k8s.io/pvc/name",
    "csi.storage.k8s.io/pvc/namespace",
];
pub(crate) const PROVISIONER_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

pub(crate) const CLONE_SOURCE_FINALIZER: &str = "provisioner.storage.kubernetes.io/cloning-protection";
pub(crate) const RESTORE_SOURCE_FINALIZER: &str =
    "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";
/// The start of [`DriverNames::claim_finalizer`].
pub(crate) const PROVISIONING: &str = "hawser.dev/provisioning.";
/// The start of the class parameters that belong to Kubernetes.
pub(crate) const RESERVED: &str = "csi.storage.k8s.io/";

pub(crate) const SNAPSHOT_GROUP: &str = "snapshot.storage.k8s.io";
pub(crate) const CONTENT_FINALIZER: &str =
    "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
pub(crate) const SNAPSHOT_BEING_CREATED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-created";
pub(crate) const SNAPSHOT_BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";
pub(crate) const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";
pub(crate) const GROUP_SNAPSHOT_HANDLE: &str = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle";
pub(crate) const SNAPSHOT_SECRET: [&str; 2] = [
    "snapshot.storage.kubernetes.io/deletion-secret-name",
    "snapshot.storage.kubernetes.io/deletion-secret-namespace",
];

/// Of an object, in bytes.
pub(crate) const LONGEST_NAME: usize = 253;

/// Whether the cache keeps this annotation. A claim keeps its others too, until it has been provisioned.
pub(crate) fn is_storage_annotation(key: &str) -> bool {
    const READ: [&str; 13] = [
        STORAGE_PROVISIONER,
        BETA_STORAGE_PROVISIONER,
        BETA_STORAGE_CLASS,
        SELECTED_NODE,
        NODE_EXPANSION_NOT_REQUIRED,
        PRE_RESIZE_CAPACITY,
        PROVISIONED_BY,
        MIGRATED_TO,
        NODE_ID,
        SNAPSHOT_BEING_CREATED,
        SNAPSHOT_BEING_DELETED,
        ALLOW_MODE_CHANGE,
        GROUP_SNAPSHOT_HANDLE,
    ];
    key.starts_with("hawser.dev/")
        || READ.contains(&key)
        || [DELETION_SECRET, MODIFY_SECRET, SNAPSHOT_SECRET].as_flattened().contains(&key)
}

/// The names that depend on the driver.
#[derive(Clone, Debug)]
pub(crate) struct DriverNames {
    /// On a claim, while a disk may exist that no volume names.
    pub(crate) claim_finalizer: String,
    /// On an attachment and its volume.
    pub(crate) attacher_finalizer: String,
    /// On a Node.
    pub(crate) volume_limit: String,
    pub(crate) place: String,
    pub(crate) own_lease: String,
    /// Those of the provisioner, the attacher, the resizer and the snapshotter.
    pub(crate) sidecar_leases: [String; 4],
}

impl DriverNames {
    pub(crate) fn of(driver: &str) -> Self {
        let safe = sanitize(driver);
        Self {
            claim_finalizer: format!("{PROVISIONING}v1.{driver}"),
            attacher_finalizer: format!("external-attacher/{safe}"),
            volume_limit: format!("hawser.dev/volume-limit.{driver}"),
            place: format!("hawser.dev/place.{driver}"),
            own_lease: format!("hawser-{safe}"),
            sidecar_leases: [
                "",
                "external-attacher-leader-",
                "external-resizer-",
                "external-snapshotter-leader-",
            ]
            .map(|role| format!("{role}{safe}")),
        }
    }
}

/// The sidecars' way to fit a driver's name into an object's.
fn sanitize(driver: &str) -> String {
    let mut safe = driver.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if safe.ends_with('-') {
        safe.push('X');
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_the_sidecars() {
        let names = DriverNames::of("disk.csi.example.com");
        assert_eq!(names.attacher_finalizer, "external-attacher/disk-csi-example-com");
        assert_eq!(
            names.sidecar_leases,
            [
                "disk-csi-example-com",
                "external-attacher-leader-disk-csi-example-com",
                "external-resizer-disk-csi-example-com",
                "external-snapshotter-leader-disk-csi-example-com"
            ]
        );
        assert_eq!(sanitize("a/b."), "a-b-X");
    }
}
