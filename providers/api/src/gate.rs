//! Volumes that a node opens by itself, with no attach, and that still allow only one writer.

use std::net::IpAddr;

use async_trait::async_trait;

use crate::{Call, DiskId, Error, Volume};

/// One node's use of a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    /// The Node's name.
    pub node: String,
    /// Those in the Node's status. Empty once the Node is gone.
    pub addresses: Vec<IpAddr>,
    pub volume: Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// Kubelet reports the volume unused, or an operator vouches for that.
    Clean,
    /// The node still reports the volume in use, or is gone. It may have it open, though nothing shows that.
    Unclean,
}

/// Under the same terms as [`crate::Account`], except that an `Ok` is proof: the controller reads nothing back.
#[async_trait]
pub trait Gatekeeper: Send + Sync {
    /// Whether the node may open the disk. Someone else in the way is a `Conflict` that names them. A check that
    /// cannot be made is an error too.
    async fn admit(&self, call: Call<'_>, disk: &DiskId, visit: &Visit) -> Result<(), Error>;

    /// Succeeds once the node cannot write to the disk, or the disk is gone. Returns the clients that it had to
    /// fence. The node may never have been admitted, or only by a vendor's controller.
    async fn dismiss(
        &self,
        call: Call<'_>,
        disk: &DiskId,
        visit: &Visit,
        departure: Departure,
    ) -> Result<Vec<String>, Error>;

    /// Succeeds if an unclean [`Self::dismiss`] would stop every write of the node, even to a disk that is shared, and
    /// may be sent while its attachment lives on. It changes nothing.
    async fn check_fence(&self, _call: Call<'_>, _disk: &DiskId, _visit: &Visit) -> Result<(), Error> {
        Err(Error::invalid("this driver cannot fence a node that is still attached"))
    }
}
