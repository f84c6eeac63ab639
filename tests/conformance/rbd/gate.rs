//! Who is let in, and who is fenced.

use hawser_mock_cloud::{
    ceph::{Image, Lock, Mirror},
    faults::{Effect, Fault},
};
use hawser_provider::{
    Access,
    Departure::{self, Clean, Unclean},
    DiskId, Error, ErrorClass, Visit,
};

use super::{
    bench::{Bench, CALL},
    spec_of,
};
use crate::world::clouds::rbd::{disk_spec, visit};

const ON_A: &str = "192.0.2.1:0/11";
const ON_B: &str = "192.0.2.2:0/22";

struct Gate {
    bench: Bench,
    disk: DiskId,
}

impl Gate {
    async fn with(edit: impl FnOnce(&mut Image)) -> Self {
        let bench = Bench::new();
        let disk = bench.create(&disk_spec("pvc-1", &[])).await.unwrap();
        bench.ceph.edit_image(&spec_of(&bench.ceph, disk.as_str()), edit).unwrap();
        Self { bench, disk }
    }

    async fn admit(&self, visit: &Visit) -> Result<(), Error> {
        self.bench.account.gatekeeper().unwrap().admit(CALL, &self.disk, visit).await
    }

    async fn dismiss(&self, node: &str, departure: Departure) -> Result<Vec<String>, Error> {
        self.bench.account.gatekeeper().unwrap().dismiss(CALL, &self.disk, &visit(node), departure).await
    }

    fn fenced(&self) -> Vec<String> {
        self.bench.ceph.blocklist().into_keys().collect()
    }
}

fn ours(image: &mut Image, node: &str, value: &str) {
    image.metadata.insert(format!(".rbd.hawser.dev/client/{node}"), value.into());
}

fn theirs(image: &mut Image, node: &str, value: &str) {
    image.metadata.insert(format!(".rbd.csi.ceph.com/clientAddress/{node}"), value.into());
}

#[tokio::test]
async fn a_watcher_keeps_out_all_but_its_own_node_and_shared_modes() {
    let gate = Gate::with(|image| {
        image.watchers.push(ON_A.into());
        image.mirror = Some(Mirror { is_primary: true, daemon: "192.0.2.9:0/9".into() });
    });
    let (gate, mut shared) = (gate.await, visit("b"));
    let error = gate.admit(&visit("b")).await.unwrap_err();
    assert!(error.class == ErrorClass::Conflict && error.cause.ends_with(ON_A), "{error:?}");
    assert_eq!(gate.admit(&Visit { addresses: vec![[192, 0, 2, 1].into()], ..visit("a") }).await, Ok(()));
    shared.volume.access = Access::ReadWriteMany;
    assert_eq!(gate.admit(&shared).await, Ok(()));
    assert_eq!(gate.bench.ceph.images()[0].locks, []);
}

#[tokio::test]
async fn a_check_that_fails_lets_nobody_in_or_out() {
    let gate = Gate::with(|_| ()).await;
    for check in ["rbd status", "rbd lock ls", "rbd image-meta list"] {
        let fault = gate.bench.ceph.inject(Fault::on(check, Effect::ServerError)).unwrap();
        assert!(gate.admit(&visit("a")).await.unwrap_err().cause.contains(check));
        assert!(gate.dismiss("a", Unclean).await.unwrap_err().cause.contains(check));
        fault.remove();
    }
}

#[tokio::test]
async fn an_old_kubelets_lock_holds_until_its_node_leaves() {
    let lock = Lock { id: "kubelet_lock_magic_a".into(), locker: "client.7".into(), address: ON_A.into() };
    let gate = Gate::with(|image| image.locks.push(lock)).await;
    assert_eq!(gate.admit(&visit("a")).await, Ok(()));
    assert_eq!(gate.dismiss("b", Clean).await, Ok(vec![]));
    assert!(gate.admit(&visit("b")).await.unwrap_err().cause.contains("kubelet of node a"));
    assert!(gate.dismiss("a", Unclean).await.unwrap_err().cause.contains("only its host, 192.0.2.1"));
    assert_eq!(gate.dismiss("a", Clean).await, Ok(vec![]));
    assert_eq!(gate.admit(&visit("b")).await, Ok(()));
}

#[tokio::test]
async fn c33_the_only_watcher_is_the_new_node_and_is_not_fenced() {
    let gate = Gate::with(|image| {
        ours(image, "a", ON_A);
        image.watchers.push(ON_B.into());
    });
    let gate = gate.await;
    for _ in 0..2 {
        assert_eq!(gate.dismiss("a", Unclean).await, Ok(vec![ON_A.into()]));
    }
    assert_eq!(gate.fenced(), [ON_A]);
}

#[tokio::test]
async fn c33_ceph_csis_record_leads_to_a_watcher_on_that_host_unless_another_node_has_the_host_too() {
    for is_reused in [false, true] {
        let gate = Gate::with(|image| {
            theirs(image, "a", "192.0.2.1:0/999");
            theirs(image, "b", if is_reused { "192.0.2.1" } else { "192.0.2.2" });
            image.watchers.extend([ON_A.into(), ON_B.into()]);
        });
        let gate = gate.await;
        for _ in 0..2 {
            assert_eq!(gate.dismiss("a", Unclean).await.ok(), (!is_reused).then(|| vec![ON_A.into()]));
        }
        assert_eq!(gate.fenced(), Vec::from_iter((!is_reused).then_some(ON_A)));
    }
}

#[tokio::test]
async fn a_record_that_was_left_behind_is_fenced_where_that_is_harmless_and_never_trusted_again() {
    let gate = Gate::with(|image| {
        ours(image, "a", ON_A);
        ours(image, "b", ON_B);
        ours(image, "c", "192.0.2.3:0/33 shared");
    });
    let gate = gate.await;
    assert_eq!(gate.admit(&visit("b")).await, Ok(()));
    assert_eq!(gate.fenced(), [ON_A, ON_B]);
    assert!(gate.dismiss("b", Unclean).await.unwrap_err().cause.contains("recorded no client"));
    assert_eq!(gate.dismiss("c", Clean).await, Ok(vec![]));
    assert!(gate.bench.ceph.images()[0].metadata.keys().all(|key| !key.starts_with(".rbd")));
}
