//! What must hold of attributes classes. Each is named for the tier that it asks for.

use hawser_mock_apiserver::{Change as Write, Kind};
use hawser_provider::DiskId;

use super::{Rule, Verdict, Violation, require};
use crate::{
    cloud::Truth,
    cluster::{Claim, Cluster, text},
};

pub(super) fn change_is_recorded(disk: &DiskId, tier: &str, cluster: &Cluster) -> Verdict {
    for claim in cluster.claims_of(disk) {
        let is_so = claim.modifying && claim.target_class == tier;
        require!(is_so, Unrecorded, "making {disk} {tier} is not what {claim:?} records");
    }
    Ok(())
}

/// A class is true when it is written.
pub(super) fn written(write: &Write, cluster: &Cluster, cloud: &Truth) -> Verdict {
    let Some(after) = write.after.as_deref() else { return Ok(()) };
    // A restore only hands on the class that a volume has.
    let is_restored = match write.kind {
        Kind::Claim => cluster
            .claims
            .get(&text(&after["metadata"]["name"]))
            .is_some_and(|claim| claim.is_restored() && claim.capacity.bytes() == 0),
        _ => write.before.is_none() && !after["metadata"]["annotations"]["hawser.dev/trash"].is_null(),
    };
    if is_restored {
        return Ok(());
    }
    let (field, disk) = match write.kind {
        Kind::Claim => {
            let volume = cluster.volumes.get(&text(&after["spec"]["volumeName"]));
            ("/status/currentVolumeAttributesClassName", volume.map(|volume| volume.disk.clone()))
        }
        Kind::Volume => (
            "/spec/volumeAttributesClassName",
            after["spec"]["csi"]["volumeHandle"].as_str().map(DiskId::new),
        ),
        _ => return Ok(()),
    };
    let old = write.before.as_deref().and_then(|before| before.pointer(field));
    let new = after.pointer(field).filter(|new| Some(*new) != old);
    if let Some((class, disk)) = new.zip(disk.and_then(|id| cloud.disks.get(&id))) {
        require!(*class == disk.tier, Untruth, "{} gets the class {class}, of {disk:?}", write.key);
    }
    Ok(())
}

/// A change that the cloud may be working on is not dropped from the status. One that shows a refusal may be.
pub(super) fn seen_through(write: &Write) -> Verdict {
    let (Kind::Claim, Some(before), Some(after)) = (write.kind, &write.before, &write.after) else {
        return Ok(());
    };
    let (old, new) = (&before["status"], &after["status"]);
    let mut conditions = old["conditions"].as_array().into_iter().flatten();
    let is_open = old["modifyVolumeStatus"]["status"] == "InProgress"
        && !conditions.any(|condition| condition["type"] == "ModifyVolumeError");
    let target = &old["modifyVolumeStatus"]["targetVolumeAttributesClassName"];
    let successors = [
        &new["modifyVolumeStatus"]["targetVolumeAttributesClassName"],
        &new["currentVolumeAttributesClassName"],
    ];
    require!(
        !is_open || successors.contains(&target),
        Unrecorded,
        "{} forgets its change to {target}",
        write.key
    );
    Ok(())
}

/// A current class stays true, unless the claim says that it is changing, or its volume's last claim may have.
pub(super) fn agreement(cluster: &Cluster, cloud: &Truth) -> Verdict {
    let is_settled = |claim: &&Claim| {
        !claim.current_class.is_empty() && claim.target_class.is_empty() && !claim.is_restored()
    };
    for (id, disk) in &cloud.disks {
        for claim in cluster.claims_of(id).filter(is_settled) {
            require!(
                claim.current_class == disk.tier,
                Untruth,
                "{claim:?} has a disk of tier {:?}",
                disk.tier
            );
        }
    }
    Ok(())
}
