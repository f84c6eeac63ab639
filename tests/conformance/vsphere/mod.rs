//! vSphere CNS.

mod audit;
mod doubts;
mod failures;
mod input;
mod placement;

use std::{sync::Arc, time::Duration};

use hawser_mock_cloud::vcenter::{self, Call, Config, Delays, Fault, FaultHandle, Paging, Server, VCenter};
use hawser_provider::{Power, Provider};
use hawser_vsphere::Vsphere;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, Step, StocksOut, setup},
    cases::Cases,
    world::{Cloud, clouds::vsphere::Records},
};

type World = crate::world::World<VCenter>;

const CREATE: &str = "CnsCreateVolume";
const ATTACH: &str = "CnsAttachVolume";
const RETRIEVE: &str = "RetrievePropertiesEx";
const CONTINUE: &str = "ContinueRetrievePropertiesEx";
const ZONED: &str = "[Labels]\ntopology-categories = zone\n";

#[test]
fn conforms() {
    let disks = Cases::<VCenter>::basic().attaching().stock_outs().in_tree().inline();
    disks.snapshots().restores_in_place(10).dependent_snapshots().failover().finish();
}

/// A config file's section for a simulator.
fn section(endpoint: &str) -> String {
    let Config { user, password, .. } = Config::default();
    format!("[VirtualCenter \"{endpoint}\"]\nuser = {user}\npassword = {password}\ndatacenters = dc\n")
}

/// What outlasts a controller.
#[derive(Clone)]
struct Site {
    file: Arc<Mutex<String>>,
    records: Arc<Records>,
}

impl Site {
    fn new(file: String) -> Self {
        Self { file: Arc::new(Mutex::new(file)), records: Arc::default() }
    }

    fn provider(&self) -> Arc<dyn Provider> {
        let file = Arc::clone(&self.file);
        let load = move || hawser_vsphere::Config::parse(file.lock().as_bytes());
        Arc::new(Vsphere::new(load, self.records.clone()).unwrap())
    }

    /// With a running controller. `more` follows the vCenter's section.
    async fn world(cloud: VCenter, more: &str) -> (World, Self) {
        let server = cloud.listen().await;
        let site = Self::new(section(&server.url()) + more);
        let kept = (site.clone(), server);
        let world = World::around(
            cloud,
            setup(move || {
                let (site, _server) = &kept;
                vec![site.provider()]
            }),
        );
        world.start();
        (world, site)
    }
}

impl Adapter for VCenter {
    const READS: &[&str] = &[RETRIEVE, "CnsQueryVolume"];
    const THROTTLES: bool = false;
    const FAIL_LATE: &[Step] = &Step::ALL;

    fn simulator() -> Self {
        Self::new(Config { delays: Delays::all(DELAY), ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        Site::new(section(endpoint) + ZONED).provider()
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => CREATE,
            Step::Attach => ATTACH,
            Step::Resize => "CnsExtendVolume",
            Step::Detach => "CnsDetachVolume",
            Step::Delete => "CnsDeleteVolume",
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, step: Step, _disk: &str, words: &str) {
        self.fail_next_task(Self::action(step), "CnsFault", words);
    }

    fn delay_replies(&self, latency: Duration) {
        self.set_delays(Delays { latency, task: DELAY });
    }

    /// Its file is named after it, so that an in-tree source can be made of its ID.
    fn add_disk(&self) -> String {
        let id = self.add_volume("old", Self::ZONES[0], 10 << 10).unwrap();
        self.edit_disk(&id, |disk| disk.file = format!("kubevols/{id}.vmdk")).unwrap();
        id
    }

    fn outline() -> hawser_provider::Outline {
        hawser_vsphere::Vsphere::outline()
    }

    /// The vendor's controller always has an ID for its cluster. This is the one that Kubespray gives to all.
    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String {
        let id = self.add_volume(volume, Self::ZONES[zone], 10 << 10).unwrap();
        self.edit_disk(&id, |disk| disk.cluster_id = Some("kubernetes-cluster-id".into())).unwrap();
        id
    }

    fn remove_disk(&self, handle: &str) {
        self.delete_disk(handle).unwrap();
    }
}

impl Copies for VCenter {
    const TAKE_SNAPSHOT: &str = "CnsCreateSnapshots";
    const DELETE_SNAPSHOT: &str = "CnsDeleteSnapshots";

    fn snapshot_handles(&self) -> Vec<String> {
        self.snapshots().iter().map(|snapshot| snapshot.handle()).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        self.disk(handle)?.origin
    }
}

impl Attaches for VCenter {
    const SMALL_SLOTS: usize = 15;
    const VERIFY_ROUND: &[&str] = &[RETRIEVE];
    const LIMIT_ROUND: &[&str] = &[RETRIEVE];

    fn page_awkwardly(&self) {
        self.set_paging(Paging { max_page: Some(2), empty_pages: true });
    }

    fn asks_for_a_later_page(call: &Call) -> bool {
        call.action == CONTINUE
    }

    fn add_small_machine(&self) -> String {
        self.add_vm(Self::ZONES[0], 1).unwrap()
    }

    fn remove_machine(&self, machine: &str) {
        self.destroy_vm(machine).unwrap();
    }

    fn plug(&self, handle: &str, machine: &str) {
        self.attach_disk(handle, machine).unwrap();
    }

    fn unplug(&self, handle: &str, machine: &str) {
        self.detach_disk(handle, machine).unwrap();
    }
}

impl PowersOff for VCenter {
    const ABSENT_IS_GONE: bool = false;

    fn set_power(&self, machine: &str, power: Power) {
        let shown = match power {
            Power::Running => vcenter::Power::On,
            Power::Asleep => vcenter::Power::Suspended,
            Power::Off | Power::Uncertain => vcenter::Power::Off,
        };
        // In this order, it is never off and connected on its way to being uncertain.
        self.set_vm_disconnected(machine, true).unwrap();
        self.set_vm_power(machine, shown).unwrap();
        self.set_vm_disconnected(machine, power == Power::Uncertain).unwrap();
    }
}

impl StocksOut for VCenter {
    fn exhaust_zone(&self) {
        self.set_full("ds-zone-a", true);
    }
}

impl Migrates for VCenter {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/vsphere-volume";
    const REGION: &str = "region";

    fn in_tree_source(handle: &str) -> Value {
        json!({"volumePath": format!("[pod/ds-zone-a] kubevols/{handle}.vmdk"), "fsType": "ext4"})
    }

    fn inline_source(handle: &str) -> Value {
        json!({"volumeHandle": format!("[ds-zone-a] kubevols/{handle}")})
    }
}
