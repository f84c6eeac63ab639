//! OpenStack Cinder.

mod attachments;
mod audit;
mod input;
mod logins;
mod tags;
mod tls;
mod volumes;

use std::{sync::Arc, time::Duration};

use hawser_cinder::{Cinder, Options};
use hawser_mock_cloud::{
    calls::Call,
    faults::{Fault, FaultHandle},
    openstack::{self, Config, Mishap, OpenStack, cloud_conf},
    server::Server,
};
use hawser_provider::{Power, Properties, Provider};
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, Step, StocksOut, Tags, setup},
    cases::Cases,
    world::{Cloud, clouds::cinder::PV_NAME},
};

type World = crate::world::World<OpenStack>;

const CREATE: &str = "volumes.create";
const ATTACH: &str = "servers.attach";
const DETACH: &str = "servers.detach";
const DELETE: &str = "volumes.delete";
const VENDOR_CLUSTER: &str = "cinder.csi.openstack.org/cluster";
const LOG_IN: &str = "tokens.create";

#[test]
fn conforms() {
    let disks = Cases::<OpenStack>::basic().attaching().stock_outs().in_tree().inline().failover().tags();
    disks.snapshots().restores_in_place(20).dependent_snapshots().clones().in_tree_snapshots().finish();
}

/// `conf` gives the cloud config, each time that it is read.
fn provider(conf: impl Fn() -> String + Send + Sync + 'static) -> Arc<dyn Provider> {
    Arc::new(
        Cinder::new(move || hawser_cinder::Config::parse(conf().as_bytes()), Options::default()).unwrap(),
    )
}

fn usual_conf(url: &str) -> String {
    format!(
        "[Global]\n{}[BlockStorage]\nnode-volume-attach-limit = {}\n",
        cloud_conf(url),
        OpenStack::SMALL_SLOTS
    )
}

/// With no nodes and no controller yet. `conf` is given the simulator's URL.
async fn world_with(conf: impl Fn(&str) -> String + Clone + Send + Sync + 'static) -> World {
    let cloud = OpenStack::simulator();
    let server = cloud.listen().await;
    let providers = move || {
        let (url, conf) = (server.url(), conf.clone());
        vec![provider(move || conf(&url))]
    };
    World::around(cloud, setup(providers))
}

impl Adapter for OpenStack {
    const READS: &[&str] =
        &["volumes.get", "volumes.list", "attachments.list", "zones.list", "servers.get", "servers.list"];
    /// Of the others, OpenStack tells a tenant no reason.
    const FAIL_LATE: &[Step] = &[Step::Create, Step::Resize];

    fn simulator() -> Self {
        Self::new(Config { delay: DELAY, ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        let conf = usual_conf(endpoint);
        provider(move || conf.clone())
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => CREATE,
            Step::Attach => ATTACH,
            Step::Resize => "volumes.extend",
            Step::Detach => DETACH,
            Step::Delete => DELETE,
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, step: Step, _disk: &str, words: &str) {
        self.doom_next(Self::action(step), Mishap::Fails(words.into()));
    }

    fn delay_replies(&self, latency: Duration) {
        self.configure(|config| config.latency = latency);
    }

    fn add_disk(&self) -> String {
        self.add_volume("old", Self::ZONES[0], 10).unwrap()
    }

    fn outline() -> hawser_provider::Outline {
        hawser_cinder::Cinder::outline()
    }

    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String {
        let id = self.add_volume(volume, Self::ZONES[zone], 10).unwrap();
        self.mark(&id, &[(VENDOR_CLUSTER, "kubernetes"), (PV_NAME, volume)]).unwrap();
        id
    }

    fn remove_disk(&self, handle: &str) {
        self.remove_volume(handle).unwrap();
    }
}

impl Copies for OpenStack {
    const TAKE_SNAPSHOT: &str = "snapshots.create";
    const DELETE_SNAPSHOT: &str = "snapshots.delete";

    fn snapshot_handles(&self) -> Vec<String> {
        self.snapshots().into_iter().map(|snapshot| snapshot.id).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        Some(self.volume(handle)?.origin?.1)
    }
}

impl Attaches for OpenStack {
    const SMALL_SLOTS: usize = 8;
    const VERIFY_ROUND: &[&str] = &["volumes.list", "servers.list"];
    const LIMIT_ROUND: &[&str] = &["servers.list"];

    /// Only the last page can be empty.
    fn page_awkwardly(&self) {
        self.configure(|config| config.max_page = 2);
    }

    fn asks_for_a_later_page(call: &Call) -> bool {
        call.param("marker").is_some()
    }

    /// The limit is the cloud config's, and the same for all.
    fn add_small_machine(&self) -> String {
        self.add_machine(Self::ZONES[0])
    }

    fn remove_machine(&self, machine: &str) {
        self.remove_server(machine).unwrap();
    }

    fn plug(&self, handle: &str, machine: &str) {
        OpenStack::plug(self, handle, machine).unwrap();
    }

    fn unplug(&self, handle: &str, machine: &str) {
        OpenStack::unplug(self, handle, machine).unwrap();
    }
}

impl PowersOff for OpenStack {
    fn set_power(&self, machine: &str, power: Power) {
        let power = match power {
            Power::Running => openstack::Power::Active,
            Power::Off => openstack::Power::Shutoff,
            Power::Asleep => openstack::Power::Suspended,
            Power::Uncertain => openstack::Power::PoweringOn,
        };
        Self::set_power(self, machine, power).unwrap();
    }
}

impl Tags for OpenStack {
    fn tags_of(&self, handle: &str) -> Properties {
        self.volume(handle).unwrap().metadata
    }
}

impl StocksOut for OpenStack {
    fn exhaust_zone(&self) {
        OpenStack::exhaust_zone(self, Self::ZONES[0]);
    }
}

impl Migrates for OpenStack {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/cinder";
    const REGION: &str = "RegionOne";

    fn in_tree_source(handle: &str) -> Value {
        json!({"volumeID": handle, "fsType": "ext4"})
    }

    fn inline_source(handle: &str) -> Value {
        json!({"volumeHandle": handle})
    }
}
