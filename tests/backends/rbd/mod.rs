//! The RBD provider against a real Ceph cluster, as a user with `profile rbd` in one pool.

mod cluster;
mod script;

use std::slice;

use anyhow::{Context, Result, bail, ensure};
use hawser_local_cluster::wait_for;
use hawser_provider::{
    Call, Concern, Created, Departure, DiskId, DiskSpec, ErrorClass, Origin, Owner, Places, Premises,
    Presence, Properties, Provider, Reply, Size, SnapshotId, SnapshotState, Stocked, TagChanges,
};
use serde_json::Value;

use self::cluster::Cluster;
use crate::world::clouds::rbd::{cloned, disk_spec, properties, restored, snapshot_spec, visit};

const CALL: Call<'static> = Call::UNPACED;

/// The parts mostly wait, and share the cluster.
#[tokio::test]
async fn c33_c41_and_the_simulator_hold_on_a_real_cluster() -> Result<()> {
    let cluster = &Cluster::start().await?;
    tokio::try_join!(
        c33_a_second_writer_waits_until_the_first_is_fenced(cluster),
        c41_copies_of_copies_stay_readable(cluster),
        a_clone_outlives_its_source(cluster),
        tags_change_under_a_writer_that_has_the_lock(cluster),
        script::the_simulator_answers_as_ceph_does(cluster),
    )?;
    the_inventory_tells_whose_each_image_is(cluster).await?;
    assert_eq!(cluster.admin("rbd ls").await?, "");
    let objects = cluster.admin("rados --pool=rbd ls").await?;
    assert!(!objects.contains("csi.volume.") && !objects.contains("csi.snap."), "{objects}");
    for directory in ["csi.volumes.default", "csi.snaps.default"] {
        assert_eq!(cluster.admin(&format!("rados --pool=rbd listomapkeys {directory}")).await?, "");
    }
    // The manager comes back to a parent half a minute after its clones were in the way.
    let tasks = cluster.admin("ceph rbd task list").await?;
    for entry in cluster.admin("rbd trash ls").await?.lines() {
        assert!(tasks.contains(entry.split(' ').next().unwrap()), "no task purges {entry}");
    }
    Ok(())
}

async fn c33_a_second_writer_waits_until_the_first_is_fenced(cluster: &Cluster) -> Result<()> {
    let (account, gate) = (&cluster.account, cluster.account.gatekeeper().context("no gate")?);
    let (disk, image) = create(cluster, "fenced", None, 8).await?;
    gate.admit(CALL, &disk, &visit("a")).await?;
    let old = cluster.open(&image).await?;
    old.write("before").await?;
    let status: Value =
        serde_json::from_str(&cluster.admin(&format!("rbd status --format=json {image}")).await?)?;
    let client = status["watchers"][0]["address"].as_str().context("no watcher")?;
    assert!(gate.admit(CALL, &disk, &visit("b")).await.unwrap_err().cause.contains(client));
    assert_eq!(account.delete(CALL, &disk).await.unwrap_err().class, ErrorClass::Conflict);
    assert!(gate.dismiss(CALL, &disk, &visit("a"), Departure::Unclean).await.is_err());
    assert_eq!(gate.check_fence(CALL, &disk, &visit("a")).await.unwrap_err().class, ErrorClass::Conflict);

    // What the node plugin records, and what an old kubelet would have left.
    cluster.admin(&format!("rbd image-meta set {image} .rbd.hawser.dev/client/a {client}")).await?;
    gate.check_fence(CALL, &disk, &visit("a")).await?;
    cluster.admin(&format!("rbd lock add {image} kubelet_lock_magic_a")).await?;
    let concerns = account.concerns(CALL, &disk, &visit("a").volume).await?;
    assert!(matches!(&concerns[..], [Concern::Drain(text)] if text.contains("node a ")), "{concerns:?}");
    assert_eq!(gate.dismiss(CALL, &disk, &visit("a"), Departure::Unclean).await?, [client]);
    wait_for("the next node to be let in", async || Ok(gate.admit(CALL, &disk, &visit("b")).await?)).await?;
    assert!(old.write("stale!").await.is_err());
    assert_eq!(cluster.read(&image).await?, "before");

    account.resizer().context("no resizer")?.resize(CALL, &disk, mib(16)).await?;
    let read = account.disks(CALL, slice::from_ref(&disk)).await?.remove(0).known()?;
    assert_eq!(read.map(|disk| disk.size), Some(mib(16)));
    delete(cluster, &disk).await
}

async fn c41_copies_of_copies_stay_readable(cluster: &Cluster) -> Result<()> {
    let snapshotter = cluster.account.snapshotter().context("no snapshotter")?;
    let mut chain = vec![create(cluster, "first", None, 8).await?];
    cluster.open(&chain[0].1).await?.write("chain!").await?;
    for round in 0..3 {
        let name = format!("round-{round}");
        let snapshot = snapshot(cluster, &name, &chain[round].0).await?;
        chain.push(create(cluster, &name, restored(&snapshot), 12).await?);
        if round == 2 {
            // With its ancestors in the trash, this snapshot is the fifth of a line.
            wait_for("the snapshot to be flattened", async || {
                let uuid = &snapshot.as_str()[snapshot.as_str().len() - 36..];
                ensure!(!cluster.admin(&format!("rbd info csi-snap-{uuid}")).await?.contains("parent:"));
                Ok(())
            })
            .await?;
        }
        snapshotter.delete_snapshot(CALL, &snapshot).await?;
        assert_eq!(snapshotter.snapshots(CALL, &[snapshot]).await?, [Presence::Absent]);
    }
    let check = async |(disk, image): &(DiskId, String)| {
        assert_eq!(cluster.read(image).await?, "chain!");
        delete(cluster, disk).await
    };
    futures::future::try_join_all(chain.iter().map(check)).await.map(drop)
}

async fn a_clone_outlives_its_source(cluster: &Cluster) -> Result<()> {
    let (source, image) = create(cluster, "source", None, 8).await?;
    let writer = cluster.open(&image).await?;
    writer.write("cloned").await?;
    let (clone, copy) = create(cluster, "clone", cloned(&source), 8).await?;
    writer.write("later!").await?;
    drop(writer);
    delete(cluster, &source).await?;
    assert_eq!(cluster.read(&copy).await?, "cloned");
    delete(cluster, &clone).await
}

async fn tags_change_under_a_writer_that_has_the_lock(cluster: &Cluster) -> Result<()> {
    let (disk, image) = create(cluster, "tagged", None, 8).await?;
    cluster.admin(&format!("rbd feature enable {image} exclusive-lock")).await?;
    let writer = cluster.open(&image).await?;
    writer.write("before").await?;
    assert!(cluster.admin(&format!("rbd lock ls {image}")).await?.contains(" auto "));
    let metadata = async || -> Result<Properties> {
        Ok(serde_json::from_str(
            &cluster.admin(&format!("rbd image-meta list --format=json {image}")).await?,
        )?)
    };
    let (marks, tagger) = (metadata().await?, cluster.account.tagger().context("no tagger")?);
    let rules = cluster.provider.tag_rules().context("no rules")?;
    let (team, centre) = (rules.tag_key("team")?, rules.tag_key("example.com/cost-centre")?);

    for values in [[Some("blue"), Some("4.2_a-B")], [Some("green"), None]] {
        let changes = TagChanges::from_iter(
            [&team, &centre].into_iter().cloned().zip(values.map(|it| it.map(Into::into))),
        );
        assert_eq!(tagger.retag(CALL, &disk, &changes).await?, Reply::Accepted);
        assert_eq!(tagger.retag(CALL, &disk, &changes).await?, Reply::AlreadySo);
        let mut expected = marks.clone();
        expected.extend(changes.into_iter().filter_map(|(key, value)| Some((key, value?))));
        assert_eq!(metadata().await?, expected);
    }
    writer.write("after!").await?;
    drop(writer);
    delete(cluster, &disk).await?;
    assert_eq!(
        tagger.retag(CALL, &disk, &[(team, None)].into()).await.unwrap_err().class,
        ErrorClass::NotFound
    );
    Ok(())
}

/// It sees the whole pool, so it runs alone.
async fn the_inventory_tells_whose_each_image_is(cluster: &Cluster) -> Result<()> {
    let ((used, _), (leaked, _), (theirs, image), _) = tokio::try_join!(
        create(cluster, "used", None, 8),
        create(cluster, "leaked", None, 12),
        create(cluster, "theirs", None, 8),
        cluster.admin("rbd create --size=4M by-hand"),
    )?;
    cluster.admin(&format!("rbd image-meta set {image} csi.ceph.com/cluster/name other")).await?;
    let taken = snapshot(cluster, "taken", &used).await?;

    let classes = &[properties(&[("clusterID", "test"), ("pool", "rbd")])];
    let premises = Premises { cluster_id: "cluster", classes, disks: slice::from_ref(&used), snapshots: &[] };
    let stock = cluster.account.inventory().context("no inventory")?.stock(CALL, premises).await;
    assert_eq!((stock.failures.len(), stock.disks.len(), stock.snapshots.len()), (0, 4, 1), "{stock:#?}");
    let listed = |id: &str| stock.disks.iter().find(|it| it.item.id.as_str() == id).context("not listed");
    let ours = &Owner::ThisCluster("metadata hawser.dev/cluster-id=cluster".into());
    let Stocked { item, made_as, made_for, created, owner } = listed(leaked.as_str())?;
    assert_eq!((item.size, owner), (mib(12), ours));
    assert_eq!((made_as.as_deref(), made_for.as_deref()), (Some("leaked"), Some("default/data")));
    assert!(created.context("no time")?.elapsed()?.as_secs() < 600);
    assert_eq!(listed(used.as_str())?.item.size, mib(8));
    assert!(matches!(listed(theirs.as_str())?.owner, Owner::AnotherCluster(_)));
    assert_eq!(listed("static/test/rbd/by-hand")?.owner, Owner::Unknown);
    let Stocked { item, owner, .. } = &stock.snapshots[0];
    assert_eq!((&item.id, &item.state, owner), (&taken, &SnapshotState::Ready, ours));

    cluster.account.snapshotter().context("no snapshotter")?.delete_snapshot(CALL, &taken).await?;
    tokio::try_join!(
        delete(cluster, &used),
        delete(cluster, &leaked),
        delete(cluster, &theirs),
        cluster.admin("rbd rm --no-progress by-hand"),
    )?;
    Ok(())
}

fn mib(count: u64) -> Size {
    Size::from_bytes(count << 20)
}

/// Also returns the image's name.
async fn create(
    cluster: &Cluster,
    name: &str,
    origin: Option<Origin>,
    size: u64,
) -> Result<(DiskId, String)> {
    let parameters = [("clusterID", "test"), ("imageFeatures", "layering"), ("objectSize", "1048576")];
    let spec = DiskSpec { origin, size: mib(size), ..disk_spec(name, &parameters) };
    let placement = cluster.provider.plan(&spec, Places::default())?.placement;
    let Created::Disk(id) = cluster.account.create(CALL, &spec, &placement, 1).await? else {
        bail!("no disk")
    };
    let disk = cluster.account.find(CALL, &spec.name, &placement).await?.pop().context("not found")?;
    assert_eq!((&disk.id, disk.size), (&id, spec.size));
    Ok((id, cluster.provider.describe(&spec, &placement, &disk)?.source.attributes["imageName"].clone()))
}

async fn snapshot(cluster: &Cluster, name: &str, disk: &DiskId) -> Result<SnapshotId> {
    let (snapshotter, spec) =
        (cluster.account.snapshotter().context("no snapshotter")?, snapshot_spec(name, disk));
    snapshotter.take_snapshot(CALL, &spec).await?;
    let snapshot = snapshotter.find_snapshots(CALL, &spec).await?.pop().context("not found")?;
    assert_eq!(snapshot.state, SnapshotState::Ready);
    assert!(snapshot.taken_at.context("no time")?.elapsed()?.as_secs() < 600);
    Ok(snapshot.id)
}

async fn delete(cluster: &Cluster, disk: &DiskId) -> Result<()> {
    let reply =
        wait_for("the image to be free", async || Ok(cluster.account.delete(CALL, disk).await?)).await?;
    assert_eq!(reply, Reply::Accepted);
    Ok(())
}
