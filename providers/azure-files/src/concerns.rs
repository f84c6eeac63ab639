//! What a vendor's volume says against a takeover.

use hawser_provider::{Concern, Volume};

use crate::{handle::Handle, plan::Mounting};

pub(crate) fn of_volume(volume: &Volume) -> Vec<Concern> {
    let handle = match Handle::of_volume(&volume.handle, &volume.attributes) {
        Ok(handle) => handle,
        Err(error) => return vec![Concern::Blocker(error.to_string())],
    };
    // How a share is mounted is nothing to the controller.
    let unmountable = Mounting::read(&volume.attributes).err().map(|error| {
        format!("{}. Hawser's controller serves the volume, but keep the vendor's node plugin", error.cause)
    });
    let homeless = handle.account.is_empty().then(|| {
        "it names no storage account, so Hawser can grow, snapshot or delete it only through a Secret that does"
            .to_owned()
    });
    unmountable.into_iter().chain(homeless).map(Concern::Warning).collect()
}

#[cfg(test)]
mod tests {
    use hawser_provider::{Access, VolumeMode};

    use super::*;
    use crate::{AzureFiles, fixtures::map};

    fn concerns(handle: &str, attributes: &[(&str, &str)]) -> Vec<Concern> {
        (AzureFiles::outline().concerns)(&Volume {
            handle: handle.into(),
            attributes: map(attributes),
            mode: VolumeMode::Filesystem,
            access: Access::ReadWriteMany,
            read_only: false,
        })
    }

    #[test]
    fn only_what_the_controller_cannot_serve_blocks_a_takeover() {
        const SHARE: &str = "g#acct#data###shop";
        assert_eq!(concerns(SHARE, &[("protocol", "nfs"), ("encryptInTransit", "false")]), []);
        assert_eq!(
            concerns(SHARE, &[("networkEndpointType", "privateEndpoint"), ("accountQuota", "200")]),
            []
        );

        let image = concerns("g#acct#data#disk.vhd##shop", &[("fsType", "ext4")]);
        assert!(matches!(&image[..], [Concern::Blocker(text)] if text.contains("VHD")), "{image:?}");

        let warns = |found: Vec<Concern>, word: &str| {
            assert!(matches!(&found[..], [Concern::Warning(text)] if text.contains(word)), "{found:?}");
        };
        for key in [
            "mountWithManagedIdentity",
            "mountWithWorkloadIdentityToken",
            "clientID",
            "encryptInTransit",
            "createFolderIfNotExist",
            "confidentialContainerLabel",
        ] {
            warns(concerns(SHARE, &[(&key.to_lowercase(), "true")]), key);
        }
        warns(concerns("by-hand", &[("shareName", "data")]), "no storage account");
    }
}
