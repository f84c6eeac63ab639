//! Each call of the provider's traits, asked again while its change is under way and once it is made.

use std::{collections::BTreeSet, slice, time::Duration};

use hawser_provider::{
    Access, Account, Call, Change, ClaimName, Created, DiskName, DiskSpec, Error, ErrorClass, Member,
    NodeIdentity, Operation, OperationState, Places, Presence, Reply, Segment, Size, Volume, VolumeMode,
};

use crate::{
    adapter::{Adapter, DELAY},
    world::{Reach, Stage, World},
};

const CALL: Call<'static> = Call::UNPACED;

pub(super) async fn every_call_can_be_repeated<C: Adapter>(latency: Duration) {
    let world = World::<C>::new().await;
    world.cloud.delay_replies(latency);
    let (cloud, provider) = (&world.cloud, (world.setup.providers)().remove(0));
    let account = &*provider.account(&world.secrets()).unwrap();

    let the_disk = || <[_; 1]>::try_from(cloud.provisioned()).expect("one disk")[0].clone();

    let (spec, zone) = (spec(C::CLASS_PARAMETERS), Segment::from([(C::ZONE_KEY.into(), C::ZONES[0].into())]));
    let node_id = cloud.add_machine(C::ZONES[0]);
    let provider_id = cloud.provider_id(&node_id);
    let node =
        NodeIdentity { node_id: Some(&node_id), provider_id: provider_id.as_deref(), labels: Some(&zone) };
    let machine = provider.attach_rules().map(|rules| rules.machine_id(node).unwrap());
    let members = || Vec::from_iter(machine.clone().map(|machine| Member { machine, place: zone.clone() }));
    let places =
        Places { candidates: if C::HAS_ZONES { slice::from_ref(&zone) } else { &[] }, node_labels: None };
    let placement = provider.plan(&spec, places).unwrap().placement;
    let create = async || {
        Ok(match account.create(Call::UNPACED.among(&members), &spec, &placement, 1).await? {
            Created::Pending(operation) => Reply::Pending(operation),
            Created::Disk(_) | Created::AttemptSpent => Reply::Accepted,
        })
    };
    let is_made = || cloud.provisioned().iter().any(|disk| disk.stage == Stage::Usable);
    thrice(&world, account, "create", create, is_made).await.unwrap();
    let found = account.find(CALL, &spec.name, &placement).await.unwrap();
    assert_eq!(account.find(CALL, &spec.name, &[]).await.unwrap(), found, "the hint changes what is found");
    let [disk] = found.try_into().expect("one disk");
    let source = provider.describe(&spec, &placement, &disk).unwrap().source;
    assert_eq!(cloud.disk(&source.handle), Some(the_disk()));

    let id = disk.id;
    let attaching = account.attacher().zip(machine.as_ref());
    assert_eq!(attaching.is_some(), C::REACH == Reach::Attached);
    if let Some((attacher, machine)) = attaching {
        let (handle, attributes) = (source.handle, source.attributes);
        let volume = Volume { handle, attributes, mode: spec.mode, access: spec.access[0], read_only: false };
        let device = provider.attach_rules().unwrap().pick_device(&id, &BTreeSet::new()).unwrap();
        let changes = [Change::Attach { disk: id.clone(), volume, device }];
        let attach = async || attacher.update(CALL, machine, &changes).await;
        let is_attached = || the_disk().holders.iter().any(|holder| holder.attached);
        let last = thrice(&world, account, "attach", attach, is_attached).await;
        assert_eq!(last.map_err(|error| error.class), Err(ErrorClass::Conflict));
        assert_eq!(the_disk().machines(), [&node_id]);
    }

    let resize = async |gib| account.resizer().unwrap().resize(CALL, &id, Size::from_gib(gib)).await;
    thrice(&world, account, "resize", async || resize(20).await, || the_disk().gib == 20).await.unwrap();
    ended(&world, account, resize(15).await).await.unwrap();
    assert_eq!(the_disk().gib, 20);

    if let Some((attacher, machine)) = attaching {
        let detach = async || attacher.update(CALL, machine, &[Change::Detach { disk: id.clone() }]).await;
        let last = thrice(&world, account, "detach", detach, || the_disk().holders.is_empty()).await;
        assert_eq!(last, Ok(Reply::AlreadySo));
    }

    let delete = async || account.delete(CALL, &id).await;
    let last = thrice(&world, account, "delete", delete, || cloud.provisioned().is_empty()).await;
    assert_eq!(last, Ok(Reply::AlreadySo));
    assert_eq!(account.disks(CALL, slice::from_ref(&id)).await, Ok(vec![Presence::Absent]));
    assert_eq!(account.find(CALL, &spec.name, &placement).await, Ok(Vec::new()));
    world.assert_truthful();
}

/// Asks, asks again at once, and asks once more when all has ended. Returns how that last one ended.
async fn thrice<C: Adapter>(
    world: &World<C>,
    account: &dyn Account,
    what: &str,
    ask: impl AsyncFn() -> Result<Reply, Error>,
    is_made: impl Fn() -> bool,
) -> Result<Reply, Error> {
    let (first, second) = (ask().await, ask().await);
    let second = ended(world, account, second).await;
    let first = ended(world, account, first).await;
    assert!(first.is_ok() || second.is_ok(), "{what}: {first:?}, then {second:?}");
    for error in [first, second].into_iter().filter_map(Result::err) {
        assert_eq!(error.class, ErrorClass::Conflict, "{what}, repeated at once: {error:?}");
    }
    world.until(&format!("the {what}"), &is_made).await;

    let last = ended(world, account, ask().await).await;
    tokio::time::sleep(DELAY * 2).await;
    assert!(is_made(), "a repeat undid the {what}");
    last
}

async fn ended<C: Adapter>(
    world: &World<C>,
    account: &dyn Account,
    reply: Result<Reply, Error>,
) -> Result<Reply, Error> {
    let Ok(Reply::Pending(operation)) = &reply else { return reply };
    let polling = async {
        while poll(account, operation).await == OperationState::Running {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    world.soon(operation.as_str(), polling).await;
    match poll(account, operation).await {
        OperationState::Done => reply,
        OperationState::Failed(error) => Err(error),
        other => panic!("{operation} had ended, and is now {other:?}"),
    }
}

async fn poll(account: &dyn Account, operation: &Operation) -> OperationState {
    account.poll(CALL, slice::from_ref(operation)).await.unwrap().remove(0)
}

fn spec(parameters: &[(&str, &str)]) -> DiskSpec {
    DiskSpec {
        name: DiskName::new("pvc-0b1c2d3e-0000-4000-8000-000000000001"),
        claim: ClaimName { namespace: "default".into(), name: "data".into() },
        cluster_id: "cluster".into(),
        size: Size::from_gib(10),
        mode: VolumeMode::Filesystem,
        access: vec![Access::ReadWriteOnce],
        fs_type: Some("ext4".into()),
        parameters: parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        mutable_parameters: Default::default(),
        origin: None,
    }
}
