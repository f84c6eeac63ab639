//! What each vendor's own controller would write, for the tests that run on several clouds.

mod aws;
mod azure;
mod azure_files;
mod cinder;
mod gce;
mod rbd;
mod vsphere;

use std::time::Duration;

use anyhow::Result;
use hawser_local_cluster::rig::{Cloud, Disk};
use serde_json::Value;

use crate::support::Cluster;

/// Long enough for every intermediate state to be seen.
const CLOUD_DELAY: Duration = Duration::from_millis(200);

/// What the life cycle needs.
pub(crate) trait Quick: Cloud + Sized {
    /// A simulator that takes [`CLOUD_DELAY`] over every change.
    async fn quick() -> Result<Self>;

    /// Adds what the example class needs besides, such as a Secret, or rights that only this provider has.
    async fn prepare(_cluster: &Cluster<Self>) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Vendor: Quick {
    /// The topology key of its volumes.
    const ZONE_KEY: &str;
    const ATTACHER_FINALIZER: &str;
    const IN_TREE_PLUGIN: &str;
    /// The field of a volume that holds an in-tree source.
    const IN_TREE_FIELD: &str;
    /// The topology key of a new volume of an in-tree class.
    const TRANSLATED_ZONE_KEY: &str;

    /// A class's parameters, and the attributes that they give to `volume`: 2 GiB for claim `default/data`.
    fn parameters() -> Value;
    fn attributes(volume: &str) -> Value;

    /// The handle of the disk that was made for `volume`.
    fn handle(&self, volume: &str, disk: &Disk) -> String;

    fn attachment_metadata(disk: &Disk) -> Value;

    /// Asserts that the disk is marked as the vendor marks it, and as this cluster's.
    fn assert_marks(&self, disk: &Disk, volume: &str, cluster_id: &str) -> Result<()>;

    fn in_tree_parameters() -> Value;

    /// The source of an ext4 volume, as the in-tree plugin wrote it.
    fn in_tree_source(id: &str, zone: &str) -> Value;

    /// That source as Kubernetes translates it back, for a disk that a CSI driver made.
    fn translated_source(disk: &Disk) -> Value;

    /// The labels of such a volume.
    fn translated_labels(disk: &Disk) -> Value;
}

/// Makes a test of a generic function for each [`Vendor`]: AWS, Azure and GCE.
macro_rules! on_every_cloud {
    ($test:ident) => {
        mod $test {
            use hawser_local_cluster::rig;

            #[tokio::test]
            async fn aws() -> anyhow::Result<()> {
                super::$test::<rig::Aws>().await
            }

            #[tokio::test]
            async fn azure() -> anyhow::Result<()> {
                super::$test::<rig::Azure>().await
            }

            #[tokio::test]
            async fn gce() -> anyhow::Result<()> {
                super::$test::<rig::Gce>().await
            }
        }
    };
}
pub(crate) use on_every_cloud;
