//! What the vendor's controller and syncer keep in Kubernetes.

use async_trait::async_trait;
use hawser_provider::Error;

/// Hawser reads and writes these records as the vendor does, so that each can follow the other. Every method is
/// safe to repeat. Where a kind of record is not installed, there are none and writing one does nothing.
#[async_trait]
pub trait VendorRecords: Send + Sync + 'static {
    /// The cluster's name in CNS, for a config file that gives none. Once given, it never changes.
    async fn cluster_id(&self) -> Result<String, Error>;

    async fn migrations(&self) -> Result<Vec<Migration>, Error>;

    async fn add_migration(&self, migration: &Migration) -> Result<(), Error>;

    async fn remove_migration(&self, volume: &str) -> Result<(), Error>;

    /// Which of several vCenters has the volume.
    async fn add_home(&self, volume: &str, vcenter: &str) -> Result<(), Error>;

    async fn remove_home(&self, volume: &str) -> Result<(), Error>;
}

/// The ID of a disk that an in-tree volume names by its path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    /// As the volume spells it.
    pub path: String,
    pub volume: String,
}
