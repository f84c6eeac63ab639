//! Our client against govmomi's vCenter simulator, and govmomi's client against ours.

mod vcsim;

use std::{slice, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use hawser_local_cluster::{Process, clean_command, wait_for};
use hawser_mock_cloud::vcenter::{Config, Delays, VCenter};
use hawser_provider::{
    Access, Account, Call, Change, ClaimName, Created, Device, Disk, DiskId, DiskName, DiskSpec, Error,
    ErrorClass, MachineId, Member, OperationState, Owner, Power, Premises, Presence, Reply, Segment, Size,
    SnapshotName, SnapshotOwner, SnapshotSpec, Volume, VolumeMode,
};

use self::vcsim::{Vcsim, program};

const CALL: Call<'static> = Call::UNPACED;

async fn ended(account: &dyn Account, reply: Result<Reply, Error>) -> Result<Result<(), Error>> {
    let Reply::Pending(operation) = reply? else { bail!("no task was started") };
    wait_for("the task", async || match account.poll(CALL, slice::from_ref(&operation)).await?.remove(0) {
        OperationState::Done => Ok(Ok(())),
        OperationState::Failed(error) => Ok(Err(error)),
        other => bail!("{other:?}"),
    })
    .await
}

async fn disk(account: &dyn Account, id: &DiskId) -> Result<Option<Disk>> {
    Ok(account.disks(CALL, slice::from_ref(id)).await?.remove(0).known()?)
}

#[tokio::test]
async fn our_client_works_with_govmomis_simulator() -> Result<()> {
    let vcsim = Vcsim::start().await?;
    only_a_trusted_certificate_gets_the_password(&vcsim).await?;
    a_volume_is_created_grown_and_deleted(&vcsim).await?;
    vms_tags_and_snapshots_are_read(&vcsim).await?;
    c30_c43_a_disk_outside_the_catalogue_is_found_by_its_path_and_attached(&vcsim).await
}

async fn only_a_trusted_certificate_gets_the_password(vcsim: &Vcsim) -> Result<()> {
    let (roots, other_roots) = (vcsim.file("ca.pem"), vcsim.file("other.pem"));
    let other_thumbprint = format!("thumbprint = {}", "AB".repeat(20));
    for (trust, refusal) in [
        (format!("thumbprint = {}", vcsim.get("thumbprint")), None),
        (format!("thumbprint = {}", vcsim.sha256), None),
        (format!("ca-file = {roots}"), None),
        (format!("ca-file = {roots}\n{other_thumbprint}"), None),
        ("insecure-flag = true".into(), None),
        (other_thumbprint, Some("does not have the configured thumbprint")),
        (format!("ca-file = {other_roots}"), Some("invalid peer certificate")),
        (String::new(), Some("invalid peer certificate")),
    ] {
        let found = vcsim.account(&trust)?.find(CALL, &DiskName::new("none"), &[]).await;
        match refusal {
            None => assert_eq!(found, Ok(vec![]), "{trust}"),
            Some(words) => {
                assert!(found.as_ref().is_err_and(|error| error.cause.contains(words)), "{trust}: {found:?}")
            }
        }
    }
    Ok(())
}

async fn a_volume_is_created_grown_and_deleted(vcsim: &Vcsim) -> Result<()> {
    let account = &*vcsim.account("insecure-flag = true")?;
    let spec = DiskSpec {
        name: DiskName::new("pvc-1"),
        claim: ClaimName { namespace: "default".into(), name: "data".into() },
        cluster_id: "cluster".into(),
        size: Size::from_gib(1),
        mode: VolumeMode::Filesystem,
        access: vec![Access::ReadWriteOnce],
        fs_type: None,
        parameters: [("storagepolicyname".into(), "vSAN Default Storage Policy".into())].into(),
        mutable_parameters: [].into(),
        origin: None,
    };
    let members = || vec![Member { machine: MachineId::new(vcsim.get("vm")), place: Segment::new() }];
    let create = async || account.create(Call::UNPACED.among(&members), &spec, &[], 1).await;
    let Created::Pending(operation) = create().await? else { bail!("no task was started") };
    ended(account, Ok(Reply::Pending(operation))).await??;
    let [made] = &account.find(CALL, &spec.name, &[]).await?[..] else { bail!("not one disk") };
    assert_eq!((made.size, create().await?), (spec.size, Created::Disk(made.id.clone())));

    let (disks, inventory) = (slice::from_ref(&made.id), account.inventory().context("no inventory")?);
    let stock = inventory.stock(CALL, Premises { cluster_id: "cluster", disks, ..Premises::default() }).await;
    let listed = Vec::from_iter(stock.disks.iter().map(|disk| (&disk.item.id, disk.item.size, &disk.owner)));
    assert_eq!(
        listed,
        [(&made.id, spec.size, &Owner::ThisCluster("label hawser.dev/cluster-id=cluster".into()))]
    );
    // This simulator is older than CNS's snapshots.
    assert!(stock.failures.iter().all(|error| error.cause.contains("CnsQuerySnapshots")), "{stock:?}");

    let larger = Size::from_gib(2);
    ended(account, account.resizer().context("no resizer")?.resize(CALL, &made.id, larger).await).await??;
    assert_eq!(disk(account, &made.id).await?.context("no disk")?.size, larger);
    // Its volumes are only entries in the catalogue.
    assert_eq!(account.delete(CALL, &made.id).await?, Reply::Accepted);
    assert_eq!(disk(&*vcsim.account("insecure-flag = true")?, &made.id).await?, None);
    Ok(())
}

async fn vms_tags_and_snapshots_are_read(vcsim: &Vcsim) -> Result<()> {
    let account =
        vcsim.account("insecure-flag = true\ndatacenters = DC0\n[Labels]\ntopology-categories = zone")?;
    let (attacher, held) = (account.attacher().context("no attacher")?, DiskId::new(vcsim.get("held")));
    let machines = [vcsim.get("vm"), "00000000-0000-4000-8000-000000000000"].map(MachineId::new);
    let [Presence::Present(machine), Presence::Absent] = &attacher.machines(CALL, &machines).await?[..]
    else {
        bail!("not the one VM")
    };
    assert_eq!((machine.slots, &machine.attachments[0].disk), (Some(60), &held));
    assert_eq!(machine.attachments[0].device, Some(Device::new("6000c291111122223333444444444444")));
    assert_eq!(
        attacher.power(CALL, &machines).await?,
        [Power::Running, Power::Uncertain].map(Presence::Present)
    );
    let surveyed =
        account.survey(CALL, slice::from_ref(&held)).await?.remove(0).known()?.context("no disk")?;
    assert_eq!(surveyed.attachments, machine.attachments);
    assert_eq!(disk(&*account, &held).await?.context("no disk")?.attachments, machine.attachments);

    let north = Segment::from([("topology.csi.vmware.com/zone".into(), "north".into())]);
    assert_eq!(
        attacher.places(CALL, &machines).await,
        Some(Ok(vec![Presence::Present(north), Presence::Absent]))
    );

    let spec = SnapshotSpec {
        name: SnapshotName::new("snapshot-1"),
        disk: DiskId::new(vcsim.get("free")),
        cluster_id: String::new(),
        owner: SnapshotOwner { namespace: String::new(), name: String::new(), content: String::new() },
        parameters: [].into(),
    };
    let snapshots = account.snapshotter().context("no snapshotter")?.find_snapshots(CALL, &spec).await?;
    assert!(
        matches!(&snapshots[..], [one] if one.taken_at.is_some() && one.size == Size::GIB),
        "{snapshots:?}"
    );
    Ok(())
}

async fn c30_c43_a_disk_outside_the_catalogue_is_found_by_its_path_and_attached(vcsim: &Vcsim) -> Result<()> {
    let (account, path) = (&*vcsim.account("insecure-flag = true")?, vcsim.get("path"));
    let (handle, mode, access) = (path.replace('[', "[pod/"), VolumeMode::Filesystem, Access::ReadWriteOnce);
    let volume = Volume { handle, attributes: [].into(), mode, access, read_only: false };
    let (changes, vm) =
        ([Change::Attach { disk: DiskId::new(path), volume, device: None }], MachineId::new(vcsim.get("vm")));
    let attacher = account.attacher().context("no attacher")?;
    // The registration, the attach, and then one too many: this simulator puts no disk on the VM.
    for expected in [Ok(()), Ok(()), Err(ErrorClass::Conflict)] {
        assert_eq!(
            ended(account, attacher.update(CALL, &vm, &changes).await).await?.map_err(|error| error.class),
            expected
        );
    }
    assert_eq!(Vec::from_iter(vcsim.records.paths.lock().keys()), [vcsim.get("free")]);
    assert_eq!(disk(account, &DiskId::new(path.replace(".vmdk", "-not.vmdk"))).await?, None);
    Ok(())
}

#[tokio::test]
async fn govmomis_client_works_with_our_simulator() -> Result<()> {
    let (program, dir) = (program()?, tempfile::tempdir()?);
    let config = Config { delays: Delays::all(Duration::from_millis(20)), ..Config::default() };
    let vcenter = VCenter::new(config.clone());
    vcenter.add_vm("zone-a", 4)?;
    let server = vcenter.serve().await?;
    let url =
        format!("http://{}:{}@{}/sdk", config.user.replace('@', "%40"), config.password, server.address());
    let mut command = clean_command(program);
    command.args(["drive", &url, &vcenter.vms()[0].reference]);
    let mut process = Process::spawn(command, dir.path().join("log"))?;
    ensure!(process.wait(Duration::from_secs(60)).await?.success(), "{}", process.log());

    let disk = vcenter.disk(process.log().trim()).context("no disk")?;
    assert_eq!((disk.mib, disk.is_listed, disk.holder, disk.policy.is_some()), (2048, false, None, true));
    Ok(())
}
