//! GCE Persistent Disk.

mod copies;
mod disks;
mod labels;
mod operations;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use hawser_gce::{Options, PersistentDisk};
use hawser_mock_cloud::gce::{
    Call, Config, Delays, Fault, FaultHandle, Gce, InstanceStatus, Mode, NewDisk, NewInstance, Paging, Server,
};
use hawser_provider::{Power, Properties, Provider};
use serde_json::{Value, json};

use crate::{
    adapter::{Adapter, Attaches, Copies, DELAY, Migrates, PowersOff, Step, StocksOut, Tags, Tunes},
    world::Cloud,
};

type World = crate::world::World<Gce>;

const ATTACH: &str = "instances.attachDisk";
const DETACH: &str = "instances.detachDisk";

#[test]
fn conforms() {
    crate::cases::Cases::<Gce>::all().failover().tags().finish();
}

impl Adapter for Gce {
    const READS: &[&str] = &[
        "disks.get",
        "disks.list",
        "disks.aggregatedList",
        "instances.get",
        "instances.list",
        "zoneOperations.get",
        "zoneOperations.list",
    ];
    const FAIL_LATE: &[Step] = &Step::ALL;

    fn simulator() -> Self {
        Self::new(Config { delays: Delays::all(DELAY), ..Config::default() })
    }

    async fn listen(&self) -> Server {
        self.serve().await.unwrap()
    }

    fn provider(endpoint: &str) -> Arc<dyn Provider> {
        let config = hawser_gce::Config {
            project_id: Some(Config::default().project),
            zone: Some(Self::ZONES[0].into()),
            token_url: Some(format!("{endpoint}/token")),
            token_body: None,
        };
        let metadata_host = endpoint.strip_prefix("http://").map(str::to_owned);
        let options = Options { endpoint: Some(endpoint.into()), metadata_host, ..Options::default() };
        let provider = PersistentDisk::new(config, options).now_or_never().expect("nothing to ask a server");
        Arc::new(provider.unwrap())
    }

    fn action(step: Step) -> &'static str {
        match step {
            Step::Create => "disks.insert",
            Step::Attach => ATTACH,
            Step::Resize => "disks.resize",
            Step::Detach => DETACH,
            Step::Delete => "disks.delete",
        }
    }

    fn add_fault(&self, fault: Fault) -> FaultHandle {
        self.inject(fault).unwrap()
    }

    fn fail_late(&self, step: Step, _disk: &str, words: &str) {
        self.fail_next_operation(Self::action(step), "INTERNAL_ERROR", words).unwrap();
    }

    fn delay_replies(&self, latency: Duration) {
        self.set_delays(Delays { latency, ..Delays::all(DELAY) });
    }

    fn add_disk(&self) -> String {
        self.create_disk(NewDisk::new(format!("old-{}", self.disks().len()), Self::ZONES[0], 10)).unwrap()
    }

    fn outline() -> hawser_provider::Outline {
        hawser_gce::PersistentDisk::outline()
    }

    fn add_vendors_disk(&self, volume: &str, zone: usize) -> String {
        let description =
            json!({"kubernetes.io/created-for/pv/name": volume, "storage.gke.io/created-by": Self::DRIVER});
        let disk = NewDisk::new(volume, Self::ZONES[zone], 10);
        self.create_disk(NewDisk {
            description: Some(description.to_string()),
            disk_type: "pd-standard".into(),
            ..disk
        })
        .unwrap()
    }

    fn remove_disk(&self, handle: &str) {
        self.delete_disk(handle).unwrap();
    }
}

impl Copies for Gce {
    const TAKE_SNAPSHOT: &str = "snapshots.insert";
    const DELETE_SNAPSHOT: &str = "snapshots.delete";

    fn snapshot_handles(&self) -> Vec<String> {
        self.snapshots().into_iter().map(|snapshot| snapshot.path).collect()
    }

    fn origin_of(&self, handle: &str) -> Option<String> {
        Some(self.disk(handle)?.source?.path)
    }
}

impl Attaches for Gce {
    const SMALL_SLOTS: usize = 15;
    const VERIFY_ROUND: &[&str] = &["disks.list", "instances.list"];
    const LIMIT_ROUND: &[&str] = &["instances.list"];

    fn page_awkwardly(&self) {
        self.set_paging(Paging { max_page: Some(2), empty_pages: true });
    }

    fn asks_for_a_later_page(call: &Call) -> bool {
        call.param("pageToken").is_some()
    }

    fn add_small_machine(&self) -> String {
        self.add_instance(NewInstance::new(Self::ZONES[0], "e2-small")).unwrap().path
    }

    fn remove_machine(&self, machine: &str) {
        self.delete_instance(machine).unwrap();
    }

    fn plug(&self, handle: &str, machine: &str) {
        self.attach_disk(handle, machine, name(handle), Mode::ReadWrite).unwrap();
    }

    fn unplug(&self, handle: &str, machine: &str) {
        self.detach_disk(handle, machine).unwrap();
    }
}

impl PowersOff for Gce {
    fn set_power(&self, machine: &str, power: Power) {
        let status = match power {
            Power::Running => InstanceStatus::Running,
            Power::Off => InstanceStatus::Terminated,
            Power::Asleep => InstanceStatus::Suspended,
            Power::Uncertain => InstanceStatus::Repairing,
        };
        self.set_status(machine, status).unwrap();
    }
}

impl Tags for Gce {
    fn tags_of(&self, handle: &str) -> Properties {
        self.disk(handle).unwrap().labels
    }
}

impl StocksOut for Gce {
    fn exhaust_zone(&self) {
        self.set_out_of_capacity(Self::ZONES[0], "pd-standard", true).unwrap();
    }
}

impl Migrates for Gce {
    const IN_TREE_PLUGIN: &str = "kubernetes.io/gce-pd";
    const REGION: &str = "us-central1";

    fn in_tree_source(handle: &str) -> Value {
        json!({"pdName": name(handle), "fsType": "ext4"})
    }

    fn inline_source(handle: &str) -> Value {
        json!({"volumeHandle": without_zone(handle), "volumeAttributes": {"partition": ""}})
    }
}

impl Tunes for Gce {
    const MODIFY: &str = "disks.update";
    const TUNABLE: &[(&str, &str)] = &[("type", "hyperdisk-balanced")];
    const FASTER: (&[(&str, &str)], u64) = (&[("iops", "4000")], 4000);

    fn iops_of(&self, handle: &str) -> Option<u64> {
        self.disk(handle)?.shape.iops
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

fn without_zone(handle: &str) -> String {
    format!("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/{}", name(handle))
}
