//! Labels as image metadata.

use hawser_controller::Reason::{TagRefused, VolumeTagged};
use hawser_mock_cloud::ceph::{Ceph, Lock};
use hawser_provider::{DiskId, DiskSpec, Error, ErrorClass, Properties, Provider, Reply};
use serde_json::json;

use super::{
    World,
    bench::{Bench, CALL},
    image_of, spec_of,
};
use crate::{
    adapter::Tags,
    world::clouds::rbd::{cloned, disk_spec, restored},
};

const TEAM: &str = "hawser.dev/label/team";

impl Tags for Ceph {
    fn tags_of(&self, handle: &str) -> Properties {
        image_of(self, handle).metadata
    }
}

async fn retag(bench: &Bench, disk: &DiskId, key: &str, value: Option<&str>) -> Result<Reply, Error> {
    bench.account.tagger().unwrap().retag(CALL, disk, &[(key.into(), value.map(Into::into))].into()).await
}

pub(super) async fn an_empty_value_is_left_off() {
    let mut world = World::new().await;
    world.setup.settings.copied_labels = vec!["team".into(), "tier".into()];
    let node = world.node("a", 0);
    world.start();
    let volume = world.volume_on("data", &node).await;
    let mut expected = world.cloud.tags_of(&volume.handle);
    world.label(&volume.claim, json!({"team": "blue", "tier": ""}));
    world.event("data", TagRefused, &["tier", "empty"]).await;
    world.event("data", VolumeTagged, &["blue"]).await;
    expected.insert(TEAM.into(), "blue".into());
    assert_eq!(world.cloud.tags_of(&volume.handle), expected);
    world.rest().await;
}

#[tokio::test]
async fn what_ceph_or_a_driver_acts_on_is_out_of_reach() {
    let bench = Bench::new();
    let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
    let (rules, before) = (bench.provider.tag_rules().unwrap(), bench.ceph.tags_of(disk.as_str()));
    for key in [
        "conf_rbd_qos_iops_limit",
        "rbd.csi.ceph.com/encrypted",
        "csi.ceph.com/cluster/name",
        "csi.storage.k8s.io/pv/name",
        "Hawser.dev/cluster-id",
        ".rbd.hawser.dev/client/a",
    ] {
        assert_eq!(rules.tag_key(key).unwrap_err().class, ErrorClass::Invalid, "{key}");
        for value in [Some("1"), None] {
            assert_eq!(retag(&bench, &disk, key, value).await.unwrap_err().class, ErrorClass::Invalid);
        }
    }
    assert_eq!(bench.ceph.tags_of(disk.as_str()), before);
    for label in ["rbd_qos_iops_limit", "notceph.com/team", "example.com/conf_x"] {
        assert_eq!(rules.tag_key(label), Ok(format!("hawser.dev/label/{label}")));
    }
}

#[tokio::test]
async fn a_copy_does_not_inherit_its_sources_tags() {
    let bench = Bench::new();
    let source = bench.create(&disk_spec("source", &[])).await.unwrap();
    assert_eq!(retag(&bench, &source, TEAM, Some("blue")).await, Ok(Reply::Accepted));
    let snapshot = bench.snapshot("backup", &source).await.unwrap();
    for (name, origin) in [("clone", cloned(&source)), ("restored", restored(&snapshot))] {
        let copy = bench.create(&DiskSpec { origin, ..disk_spec(name, &[]) }).await.unwrap();
        assert_eq!(bench.ceph.tags_of(copy.as_str()).get(TEAM), None, "{name}");
    }
    assert_eq!(retag(&bench, &source, TEAM, Some("blue")).await, Ok(Reply::AlreadySo));
}

#[tokio::test]
async fn a_tag_waits_while_the_owner_of_the_exclusive_lock_is_out_of_touch() {
    const OWNER: &str = "192.0.2.1:0/11";
    let bench = Bench::new();
    let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
    let spec = spec_of(&bench.ceph, disk.as_str());
    let lock =
        Lock { id: "auto 18446462598732840961".into(), locker: "client.7".into(), address: OWNER.into() };
    bench.ceph.edit_image(&spec, |image| image.locks.push(lock)).unwrap();
    assert!(retag(&bench, &disk, TEAM, Some("blue")).await.unwrap_err().cause.contains(OWNER));
    assert_eq!(bench.ceph.tags_of(disk.as_str()).get(TEAM), None);

    bench.ceph.edit_image(&spec, |image| image.watchers.push(OWNER.into())).unwrap();
    assert_eq!(retag(&bench, &disk, TEAM, Some("blue")).await, Ok(Reply::Accepted));
}
