//! The keys of the metadata on shares and snapshots. Azure allows only letters, digits and `_` in them.

/// The vendor's: the driver's name.
pub(crate) const CREATED_BY: &str = "createdBy";
/// The vendor's: a snapshot's name.
pub(crate) const INITIATOR: &str = "initiator";
pub(crate) const CLUSTER: &str = "hawser_cluster_id";
/// The volume that a share was made for.
pub(crate) const VOLUME: &str = "hawser_volume";
/// That volume's claim, as `<namespace>/<name>`.
pub(crate) const CLAIM: &str = "hawser_claim";
/// A second volume has been given the share, so that deleting either would lose the other's data.
pub(crate) const SHARED: &str = "hawser_shared";
