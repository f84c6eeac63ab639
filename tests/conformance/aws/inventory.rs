//! What an audit makes of volumes that installers and other tools have tagged.

use hawser_mock_cloud::ec2::{Ec2, NewInstance, NewVolume};
use hawser_provider::{Call, Owner, Premises, Secrets, Stock};

use crate::{
    adapter::{Adapter, Attaches},
    world::Cloud,
};

const OURS: (&str, &str) = ("kubernetes.io/cluster/blue", "owned");

fn add(ec2: &Ec2, tags: &[(&str, &str)]) -> String {
    let tags = tags.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    ec2.create_volume(NewVolume { tags, ..NewVolume::new(Ec2::ZONES[0], 1) }).unwrap()
}

async fn stock(ec2: &Ec2) -> Stock {
    let server = ec2.listen().await;
    let account = Ec2::provider(&server.url()).account(&Secrets::default()).unwrap();
    let premises = Premises { cluster_id: "blue", ..Premises::default() };
    account.inventory().unwrap().stock(Call::UNPACED, premises).await
}

#[tokio::test]
async fn an_etcd_volume_with_the_clusters_tag_is_never_an_orphan() {
    let ec2 = Ec2::simulator();
    let machine = ec2.add_instance(NewInstance::new(Ec2::ZONES[0], "m5.large")).unwrap();
    ec2.plug(&add(&ec2, &[OURS]), &machine);
    let spare = add(&ec2, &[OURS]);
    let in_tree = add(&ec2, &[OURS, ("kubernetes.io/created-for/pv/name", "pvc-1")]);
    ec2.add_snapshot(1);

    let Stock { disks, snapshots, failures } = stock(&ec2).await;
    let owner = |id: &str| disks.iter().find(|it| it.item.id.as_str() == id).unwrap().owner.clone();
    assert_eq!((disks.len(), snapshots.len(), failures.len()), (2, 0, 0), "{disks:?} {failures:?}");
    assert_eq!(owner(&spare), Owner::Unknown);
    assert_eq!(owner(&in_tree), Owner::ThisCluster("tag kubernetes.io/cluster/blue=owned".into()));
}
