//! The audit of what the vendor's controller and the in-tree plugin have made.

use hawser_controller::inspect::FindingKind::{self, *};
use hawser_mock_cloud::vcenter::VCenter;

use super::{Site, World, ZONED, failures::in_tree};
use crate::adapter::{Adapter, Attaches};

async fn with_no_controller() -> (World, Site) {
    let (world, site) = Site::world(VCenter::simulator(), ZONED).await;
    world.shut_down().await;
    (world, site)
}

/// As the vendor's controller makes one in this cluster.
fn add_ours(world: &World, number: u8, file: &str) -> String {
    let id = world.cloud.add_vendors_disk(&format!("pvc-00000000-0000-4000-8000-{number:012}"), 0);
    let marks = (Some("recorded".into()), file.into());
    world.cloud.edit_disk(&id, |disk| (disk.cluster_id, disk.file) = marks).unwrap();
    id
}

async fn findings(world: &World) -> Vec<(FindingKind, String)> {
    let audit = world.audit(VCenter::outline()).await;
    assert!(audit.unread.is_empty(), "{audit:#?}");
    audit.findings.into_iter().map(|found| (found.kind, found.object)).collect()
}

#[tokio::test]
async fn the_clusters_id_in_cns_marks_a_disk_and_the_snapshots_that_kubernetes_took() {
    let (world, _) = with_no_controller().await;
    let (ours, theirs) = (add_ours(&world, 1, "fcd/1.vmdk"), world.cloud.add_disk());
    world.cloud.edit_disk(&ours, |disk| disk.claim = Some(("shop".into(), "data".into()))).unwrap();
    let snapshot = world.cloud.add_snapshot(&ours, &format!("snapshot-1-{ours}")).unwrap();
    world.cloud.add_snapshot(&ours, "A backup program's").unwrap();
    world.cloud.add_snapshot(&theirs, "snapshot-2").unwrap();
    world.cloud.page_awkwardly();

    let audit = world.audit(VCenter::outline()).await;
    let expected = [
        (OrphanedDisk, &*ours, "CNS cluster ID recorded; made for shop/data"),
        (OrphanedSnapshot, &snapshot, "its disk has CNS cluster ID recorded; made as snapshot-1"),
    ];
    assert_eq!(
        Vec::from_iter(audit.findings.iter().map(|it| (it.kind, &*it.object, &*it.evidence))),
        expected
    );
}

#[tokio::test]
async fn an_in_tree_volumes_disk_is_no_orphan_with_or_without_its_record() {
    let (world, site) = with_no_controller().await;
    let moved = add_ours(&world, 1, "elsewhere/renamed.vmdk");
    site.records.paths.lock().insert(moved, "[pod/ds-zone-a] fcd/moved".into());
    in_tree(&world, "moved", "[ds-zone-a] fcd/moved.vmdk");
    add_ours(&world, 2, "fcd/unrecorded.vmdk");
    in_tree(&world, "unrecorded", "[pod/ds-zone-a] fcd/unrecorded");
    let plain = world.cloud.add_file("kubevols/plain.vmdk", "zone-a", 10 << 10).unwrap();
    in_tree(&world, "unregistered", &plain.path());
    let leaked = add_ours(&world, 3, "fcd/leaked.vmdk");

    assert_eq!(findings(&world).await, [(OrphanedDisk, leaked)]);
    assert_eq!(site.records.paths.lock().len(), 1);
}

#[tokio::test]
async fn no_disk_is_an_orphan_while_a_path_leads_nowhere() {
    let (world, _) = with_no_controller().await;
    let moved = add_ours(&world, 1, "elsewhere/renamed.vmdk");
    in_tree(&world, "moved", "[ds-zone-a] fcd/moved.vmdk");
    assert_eq!(findings(&world).await, [(MissingDisk, "pv/moved".into()), (UnattributedDisk, moved)]);
}
