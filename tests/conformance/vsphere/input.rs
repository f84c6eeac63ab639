//! Damaged handles, and replies that make no sense.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
};
use hawser_mock_cloud::vcenter::VCenter;
use hawser_provider::{
    Access, Call, Change, DiskId, DiskName, ErrorClass, MachineId, Operation, OperationState, Presence,
    Secrets, Volume, VolumeMode,
};
use http::{Request, Response, request::Parts};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::RETRIEVE;
use crate::{
    adapter::Adapter,
    input::{
        mangle::mangled,
        server::{Hostile, Target, flood},
    },
    world::Cloud,
};

const CALL: Call<'static> = Call::UNPACED;
const UUID: &str = "0b1c2d3e-0000-4000-8000-000000000001";

/// What becomes of a good reply, given the name of its method.
type Damage = fn(&str, &str) -> (u16, String);

fn reply(method: &str, contents: &str) -> String {
    format!("<Envelope><Body><{method}Response>{contents}</{method}Response></Body></Envelope>")
}

const DAMAGES: [Damage; 8] = [
    |_, _| (500, "<Envelope><Body><Fault><detail><NotFoundFault/></detail></Fault></Body></Envelope>".into()),
    |_, _| (200, String::new()),
    |_, good| (200, good[..good.len() / 2].into()),
    |_, _| (200, "<html><body>Please log in</body></html>".into()),
    |_, _| (404, "Not Found".into()),
    |_, _| (200, reply("Another", "")),
    |_, _| (500, "<Envelope><Body><Fault/></Body></Envelope>".into()),
    |method, _| {
        let cursor = "<cursor><offset>0</offset><totalRecords>9</totalRecords></cursor>";
        (200, reply(method, &format!("<returnval><token>again</token>{cursor}</returnval>")))
    },
];

#[tokio::test]
async fn a_garbled_or_endless_reply_proves_nothing() {
    let (cloud, damage) = (VCenter::simulator(), Arc::<Mutex<Option<Damage>>>::default());
    let (vm, disk) = (cloud.add_machine("zone-a"), cloud.add_disk());
    cloud.attach_disk(&disk, &vm).unwrap();
    let current = Arc::clone(&damage);
    let relay = move |head: Parts, body: Bytes| async move {
        let mut response = cloud.handle(Request::from_parts(head, body)).await.unwrap();
        if let Some(damage) = *current.lock() {
            let (status, text) =
                damage(&cloud.calls().pop().unwrap().action, str::from_utf8(response.body()).unwrap());
            response = Response::builder().status(status).body(text.into()).unwrap();
        }
        response.map(Body::from)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let provider = VCenter::provider(&format!("http://{}", listener.local_addr().unwrap()));
    let _server = AbortOnDropHandle::new(tokio::spawn(
        axum::serve(listener, Router::new().fallback(relay)).into_future(),
    ));
    let account = provider.account(&Secrets::default()).unwrap();
    let (disks, machines, attacher) =
        ([DiskId::new(disk)], [MachineId::new(vm)], account.attacher().unwrap());
    assert!(matches!(account.disks(CALL, &disks).await.unwrap()[..], [Presence::Present(_)]));

    for (number, garble) in DAMAGES.into_iter().enumerate() {
        *damage.lock() = Some(garble);
        for read in [account.disks(CALL, &disks).await, account.survey(CALL, &disks).await] {
            assert!(matches!(read.as_deref(), Ok([Presence::Unknown(_)])), "{number}: {read:?}");
        }
        assert!(
            matches!(attacher.machines(CALL, &machines).await.as_deref(), Ok([Presence::Unknown(_)])),
            "{number}"
        );
        assert!(account.find(CALL, &DiskName::new("pvc-1"), &[]).await.is_err(), "{number}");
        assert!(account.delete(CALL, &disks[0]).await.is_err(), "{number}");
        let detach = attacher.update(CALL, &machines[0], &[Change::Detach { disk: disks[0].clone() }]).await;
        assert_eq!(detach.unwrap_err().class, ErrorClass::Unavailable, "{number}");
    }
}

#[tokio::test]
async fn a_flood_is_cut_off() {
    let server = Hostile::start(Target::Everything, |_, _| flood(200)).await;
    let account = VCenter::provider(&server.url).account(&Secrets::default()).unwrap();
    let error = account.delete(CALL, &DiskId::new(UUID)).await.unwrap_err();
    assert!(error.cause.contains("longer than the limit of 32MiB") && !error.may_have_happened, "{error:?}");
}

#[tokio::test]
async fn a_damaged_handle_names_no_other_disk_and_spoils_no_other_answer() {
    let cloud = VCenter::simulator();
    let (server, file) = (cloud.listen().await, cloud.add_file("kubevols/a.vmdk", "zone-a", 1024).unwrap());
    let provider = VCenter::provider(&server.url());
    let id_of = |handle: String| {
        let (mode, access) = (VolumeMode::Filesystem, Access::ReadWriteOnce);
        provider.disk_id(&Volume { handle, attributes: [].into(), mode, access, read_only: false }).ok()
    };
    let mut ids = vec![DiskId::new(cloud.add_disk()), DiskId::new("<nonsense>")];
    for id in mangled(&file.path(), 100).chain(mangled(UUID, 100)).filter_map(id_of) {
        assert_eq!(id_of(id.to_string()).as_ref(), Some(&id), "an ID is its own spelling");
        ids.push(id);
    }
    let account = provider.account(&Secrets::default()).unwrap();
    for (index, (id, disk)) in ids.iter().zip(account.disks(CALL, &ids).await.unwrap()).enumerate() {
        assert_eq!(
            matches!(disk, Presence::Present(_)),
            index == 0 || id.as_str() == file.path(),
            "{id}: {disk:?}"
        );
    }

    let operations =
        Vec::from_iter(mangled(&format!("task-1 vm-1@{}", server.url()), 100).map(Operation::new));
    assert!(
        account.poll(CALL, &operations).await.unwrap().iter().all(|state| *state == OperationState::Done)
    );
    assert!(cloud.calls_to(RETRIEVE).iter().all(|call| call.succeeded()));
    assert!(!cloud.calls().iter().any(VCenter::is_change));
}
