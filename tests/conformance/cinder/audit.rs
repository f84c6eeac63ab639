//! What the inventory lists, and whose it says that is.

use hawser_cinder::{Cinder, Config, Options};
use hawser_mock_cloud::{
    faults::{Effect, Fault},
    openstack::OpenStack,
};
use hawser_provider::{Call, Owner, Premises, Provider, Secrets};

use super::{VENDOR_CLUSTER, usual_conf};
use crate::{
    adapter::{Adapter, Attaches},
    world::Cloud,
};

#[tokio::test]
async fn the_vendors_marks_count_and_one_failed_listing_hides_no_other() {
    let cloud = OpenStack::simulator();
    let (server, machine) = (cloud.listen().await, cloud.add_machine("az1"));
    let add = |name, cluster: Option<&str>, is_held| {
        let id = cloud.add_volume(name, "az1", 1).unwrap();
        cloud.mark(&id, cluster.map(|name| (VENDOR_CLUSTER, name)).as_slice()).unwrap();
        if is_held {
            cloud.plug(&id, &machine).unwrap();
        }
        id
    };
    let ours = add("a-ours", Some("prod"), true);
    add("b-theirs", Some("test"), false);
    add("c-spare", None, false);
    add("root", None, true);
    add("ephemeral-csi-1", Some("prod"), true);
    let backup = cloud.add_backup("snapshot-1", &ours).unwrap();
    cloud.mark(&backup, &[(VENDOR_CLUSTER, "prod")]).unwrap();
    cloud.add_backup("nightly", &ours).unwrap();
    cloud.page_awkwardly();
    cloud.add_fault(Fault::on("snapshots.list", Effect::Deny));

    let (conf, options) =
        (usual_conf(&server.url()), Options { cluster: "prod".into(), with_topology: true });
    let provider = Cinder::new(move || Config::parse(conf.as_bytes()), options).unwrap();
    let account = provider.account(&Secrets::default()).unwrap();
    let mut stock = account.inventory().unwrap().stock(Call::UNPACED, Premises::default()).await;

    stock.disks.sort_by_key(|disk| disk.made_as.clone());
    let mark = |name| format!("metadata {VENDOR_CLUSTER}={name}");
    let owners = [Owner::ThisCluster(mark("prod")), Owner::AnotherCluster(mark("test")), Owner::Unknown];
    assert_eq!(Vec::from_iter(stock.disks.iter().map(|disk| disk.owner.clone())), owners);
    let copies = Vec::from_iter(stock.snapshots.iter().map(|copy| (copy.item.id.as_str(), &copy.owner)));
    assert_eq!((copies, stock.failures.len()), (vec![(&*backup, &owners[0])], 1));
}
