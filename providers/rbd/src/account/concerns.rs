//! What stands in the way of taking a volume over from ceph-csi.

use hawser_provider::{Call, Concern, DiskId, Error, Volume};

use super::RbdAccount;
use crate::{
    ceph::Lock,
    class,
    ids::{excerpt, is_set},
};

const NBD_ENDS: &str = "such a mapping dies with ceph-csi's node plugin";

/// As far as its attributes tell.
pub(crate) fn of_volume(Volume { attributes, .. }: &Volume) -> Vec<Concern> {
    let mut concerns = Vec::from_iter(class::refuse_encrypted(attributes).err().map(|_| encrypted()));
    match attributes.get("mounter").map_or("", String::as_str) {
        "rbd-nbd" => concerns.push(Concern::Drain(format!(
            "it is mapped with rbd-nbd, and {NBD_ENDS}. Drain its node before you stop that plugin, and keep the \
             plugin wherever the volume is used, since Hawser's does not stage it"
        ))),
        "" | "rbd" if is_set(attributes, "tryOtherMounters") => concerns.push(Concern::Drain(format!(
            "it has tryOtherMounters, so it may be mapped with rbd-nbd, and {NBD_ENDS}. Drain its node before you \
             stop that plugin"
        ))),
        "" | "rbd" => {}
        other => concerns.push(Concern::Warning(format!(
            "Hawser's node plugin does not stage a volume with the mounter {:?}. Keep ceph-csi's",
            excerpt(other)
        ))),
    }
    if attributes.get("mkfsOptions").is_some_and(|options| !options.is_empty()) {
        let text = "Hawser's node plugin does not stage a volume with mkfsOptions. Keep ceph-csi's";
        concerns.push(Concern::Warning(text.into()));
    }
    concerns
}

impl RbdAccount {
    /// Repeats nothing of [`of_volume`].
    pub(super) async fn concerns_of_image(
        &self,
        call: Call<'_>,
        disk: &DiskId,
        volume: &Volume,
    ) -> Result<Vec<Concern>, Error> {
        let (client, located) = self.open(call, disk).await?;
        let (image, mut concerns) = (&located.image, Vec::new());
        if located.refuse_encrypted().is_err() && class::refuse_encrypted(&volume.attributes).is_ok() {
            concerns.push(encrypted());
        }
        if client.info(image).await?.is_secondary() {
            concerns.push(Concern::Warning(format!(
                "image {image} is a mirror of an image in another cluster, so Hawser neither attaches nor deletes \
                 it. Promote it before it is used"
            )));
        }
        for node in client.locks(image).await?.iter().filter_map(Lock::node) {
            let node = excerpt(node);
            concerns.push(Concern::Drain(format!(
                "an old kubelet of node {node} has locked image {image}, which keeps it from every other node. \
                 Drain {node}, and once the image is unmapped there, remove any lock that stays with `rbd lock rm`"
            )));
        }
        Ok(concerns)
    }
}

fn encrypted() -> Concern {
    Concern::Blocker(
        "it is encrypted, and Hawser does not attach, grow, copy or delete an encrypted RBD volume. Copy its data \
         to a plain volume, or stay with ceph-csi"
            .into(),
    )
}
